"""The options of an mcp target, and the presets for particular tools."""

import re
import shlex
from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from rag_eval_pipeline.credentials.withheld import withhold
from rag_eval_pipeline.credentials.written import refuse_written_secrets
from rag_eval_pipeline.errors import ConfigError, suggest
from rag_eval_pipeline.options import over
from rag_eval_pipeline.targets.calls import CallOptions, Fault
from rag_eval_pipeline.targets.fields import (
    AccessOptions,
    Address,
    FunctionName,
    VariableName,
    as_list,
    as_text,
    refuse_secrets_in_url,
)
from rag_eval_pipeline.targets.live import LiveOptions
from rag_eval_pipeline.targets.templates import check_template, placeholders

_NEXTCLOUD_SOURCE = {"text": "excerpt"}
_MOST_ROWS = 100
_ROWS_FOR_A_NOTE = 10


class ToolPreset:
    """What is known about a tool beyond its schema. This base class changes nothing."""

    reply: ClassVar[Mapping[str, Any]] = {}
    # False where `reply` is only a list of guesses, which a real result should replace.
    knows_the_result: ClassVar[bool] = False
    needs_sampling: ClassVar[bool] = False
    # Said when the server lacks the tool.
    if_missing: ClassVar[str] = ""

    def arguments(
        self, accepted: Mapping[str, Any], given: Mapping[str, Any], k: int
    ) -> dict[str, Any]:
        """Defaults. Those that this server's schema does not accept are left out afterwards."""
        return {}

    def adjust(self, result: Any, sent: Mapping[str, Any], k: int) -> Any:
        """The result as `reply` is to read it. Raises a `Fault` for a failure in disguise."""
        return result


class _SearchContext(ToolPreset):
    reply = {
        "sources": ["sources", "results", "chunks"],
        "source": {
            "id": ["source", "document_id", "doc_id", "id"],
            "chunk_id": ["chunk_id", "id"],
            "text": ["text", "content"],
        },
    }


class _NextcloudSearch(ToolPreset):
    reply = {"sources": "results", "source": _NEXTCLOUD_SOURCE}
    knows_the_result = True
    if_missing = "Start the server with ENABLE_SEMANTIC_SEARCH=true."

    def arguments(
        self, accepted: Mapping[str, Any], given: Mapping[str, Any], k: int
    ) -> dict[str, Any]:
        # Old releases cut at a score of 0.7 by default, which no fused score reaches.
        defaults = {"score_threshold": 0.0, "doc_types": ["note"], "granularity": "document"}
        if given.get("granularity", "granularity" in accepted):
            return defaults
        # Rows are chunks, and one long note can fill them all.
        return defaults | {"limit": max(k, min(_MOST_ROWS, _ROWS_FOR_A_NOTE * k))}

    def adjust(self, result: Any, sent: Mapping[str, Any], k: int) -> Any:
        rows = _rows(result, "results")
        if rows is None:
            return result
        if sent.get("granularity") != "chunk":
            best: dict[str, Any] = {}
            for row in rows:
                best.setdefault(str(row.get("id")), row)
            rows = list(best.values())[:k]
        return result | {"results": rows}


class _NextcloudAnswer(ToolPreset):
    reply = {
        "answer": "generated_answer",
        "source": _NEXTCLOUD_SOURCE,
        "metadata": {"model": "model_used"},
    }
    knows_the_result = True
    needs_sampling = True
    if_missing = "nextcloud-mcp-server had it up to 0.154.2; later releases only search."

    def arguments(
        self, accepted: Mapping[str, Any], given: Mapping[str, Any], k: int
    ) -> dict[str, Any]:
        return {"score_threshold": 0.0}

    def adjust(self, result: Any, sent: Mapping[str, Any], k: int) -> Any:
        rows = _rows(result, "sources")
        if rows is None:
            return result
        method = str(result.get("search_method"))
        if method == "semantic_sampling" and result.get("model_used"):
            return result | {"sources": rows}
        if method == "semantic_sampling" and not rows:
            return result | {"generated_answer": None, "abstained": True}
        raise Fault(
            f"The tool apologised in place of an answer ({withhold(method)}): "
            f"{withhold(str(result.get('generated_answer')))}",
            kind="permanent" if method.endswith(("unsupported", "declined")) else "transient",
        )


def _rows(result: Any, name: str) -> list[dict[str, Any]] | None:
    """Ids are unique only within a type, so file 812 must not pass for note 812."""
    rows = result.get(name) if isinstance(result, dict) else None
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        return None
    return [
        row
        if row.get("doc_type") in (None, "note")
        else row | {"id": f"{row['doc_type']}:{row.get('id')}"}
        for row in rows
    ]


PRESETS: dict[str, ToolPreset] = {
    "nc_semantic_search": _NextcloudSearch(),
    "nc_semantic_search_answer": _NextcloudAnswer(),
    "search_context": _SearchContext(),
}


def _words(given: Any) -> Any:
    return shlex.split(given) if isinstance(given, str) else given


def _variables(given: Any) -> Any:
    """A list of names passes those variables on."""
    if isinstance(given, str | list):
        return dict.fromkeys(map(str, as_list(given)))
    if isinstance(given, Mapping):
        return {name: as_text(value) for name, value in given.items()}
    return given


class ServerOptions(CallOptions, AccessOptions):
    """How to reach the server."""

    url: Annotated[Address, AfterValidator(refuse_secrets_in_url)] | None = None
    """A server on streamable HTTP."""
    command: Annotated[tuple[str, ...], BeforeValidator(_words)] = ()
    """A server on stdio: the program and its arguments. No shell reads them."""
    env: Annotated[dict[VariableName, str | None], BeforeValidator(_variables)] = {}
    """Variables for a server on stdio: names to pass on, or names with their values."""
    protocol: Literal["auto", "legacy"] = "auto"
    """`legacy` forces the handshake of protocol versions before 2026-07-28."""
    start_timeout: float = Field(default=120, gt=0)
    """Seconds for the server to start, or to be reached, and list its tools."""

    @model_validator(mode="after")
    def _has_one_server(self) -> Self:
        if bool(self.url) == bool(self.command):
            raise ValueError("give 'url' for a server on HTTP, or 'command' for one on stdio")
        if self.url and self.env:
            raise ValueError("'env' is for a server on stdio; a launched one takes 'launch.env'")
        if self.command and (self.headers or self.token_env):
            raise ValueError("a server on stdio takes secrets through 'env', not through headers")
        if placeholders([self.url, self.headers]) - {"port", "commit", "suite"}:
            raise ValueError("one connection serves every case, so only 'arguments' can vary")
        flags = re.findall(r"--([\w-]+)[= ]([^-\s]\S*)", " ".join(self.command))
        refuse_written_secrets([self.env, dict(flags)])
        if any(
            re.search(r"://[^/\s]*:[^/\s$]+@", value or "")
            for value in (*self.command, *self.env.values())
        ):
            raise ValueError("a URL holds a password; write ${VARIABLE} in its place")
        return self


class McpOptions(ServerOptions, LiveOptions):
    tool: str
    """The tool to call. `tools` takes a list, and makes a suite of each."""
    preset: str | None = None
    """By default the one named like the tool, if there is one."""
    arguments: dict[str, JsonValue] = {}
    """Added to those that the tool's schema suggests for the question, k, history and filters."""
    sampling: FunctionName | None = None
    """module:function that answers the server's sampling requests, in place of a model."""

    @property
    def tool_preset(self) -> ToolPreset:
        return PRESETS.get(self.preset or "", ToolPreset())

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        name, tool = given.get("preset"), given.get("tool")
        if name is None or (name == "nextcloud" and str(tool) in PRESETS):
            name = tool if str(tool) in PRESETS else None
        if name is None:
            return given
        name = "nc_semantic_search" if name == "nextcloud" else str(name)
        if name not in PRESETS:
            known = ["nextcloud", *PRESETS]
            raise ValueError(f"there is no preset '{name}'. {suggest(name, known)}")
        return over({"tool": name, "reply": PRESETS[name].reply}, {**given, "preset": name})

    @model_validator(mode="after")
    def _arguments_can_be_sent(self) -> Self:
        refuse_written_secrets(self.arguments)
        # Where the arguments lack the question, the schema says which one takes it.
        check_template([self.arguments, "{question}"])
        return self


def split_tools(given: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    """`tools` lists names, or mappings of a `tool`, its own options and a `name` for its suite."""
    if "tools" not in given:
        return {"": given}
    shared = dict(given)
    tools = shared.pop("tools")
    listed = tools if isinstance(tools, list) else []
    entries = [dict(item) if isinstance(item, Mapping) else {"tool": item} for item in listed]
    if "tool" in shared or not entries or not all(entry.get("tool") for entry in entries):
        raise ConfigError(
            "An mcp target takes either 'tool', or a list under 'tools'.",
            "For example: tools: [search, {tool: search, name: deep, arguments: {rerank: true}}]",
        )
    names = [
        re.sub(r"[^A-Za-z0-9_-]", "_", str(entry.pop("name", entry["tool"]))) for entry in entries
    ]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ConfigError(f"'tools' lists '{twice[0]}' twice.", "Give each entry a 'name'.")
    return {name: over(shared, entry) for name, entry in zip(names, entries, strict=True)}
