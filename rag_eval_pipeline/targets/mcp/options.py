"""The options of an mcp target."""

import re
import shlex
from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from rag_eval_pipeline.credentials.written import refuse_written_secrets
from rag_eval_pipeline.errors import ConfigError, suggest
from rag_eval_pipeline.options import over
from rag_eval_pipeline.targets.calls.options import CallOptions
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
from rag_eval_pipeline.targets.mapping.templates import check_template, placeholders
from rag_eval_pipeline.targets.mcp.presets import PRESETS, ToolPreset


def _words(given: Any) -> Any:
    return shlex.split(given) if isinstance(given, str) else given


def _variables(given: Any) -> Any:
    """A list of names passes those variables on."""
    if isinstance(given, str | list):
        return dict.fromkeys(map(str, as_list(given)))
    if isinstance(given, Mapping):
        return {name: as_text(one) for name, one in given.items()}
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
            re.search(r"://[^/\s]*:[^/\s$]+@", one or "")
            for one in (*self.command, *self.env.values())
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
    entries = [dict(one) if isinstance(one, Mapping) else {"tool": one} for one in listed]
    if "tool" in shared or not entries or not all(one.get("tool") for one in entries):
        raise ConfigError(
            "An mcp target takes either 'tool', or a list under 'tools'.",
            "For example: tools: [search, {tool: search, name: deep, arguments: {rerank: true}}]",
        )
    names = [re.sub(r"[^A-Za-z0-9_-]", "_", str(one.pop("name", one["tool"]))) for one in entries]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ConfigError(f"'tools' lists '{twice[0]}' twice.", "Give each entry a 'name'.")
    return {name: over(shared, one) for name, one in zip(names, entries, strict=True)}
