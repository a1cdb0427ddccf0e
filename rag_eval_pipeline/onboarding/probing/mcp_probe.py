"""Finds an MCP server's search tools, and asks each a few cases. It calls none that may write."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from rag_eval_pipeline.errors import ConfigError, RagEvalError, suggest
from rag_eval_pipeline.inputs.column_names import name_key, words_of
from rag_eval_pipeline.libraries import require
from rag_eval_pipeline.onboarding.probing.findings import PATIENCE, Checked, Probe, review
from rag_eval_pipeline.onboarding.probing.samples import Knowledge, Sample, names
from rag_eval_pipeline.onboarding.probing.shapes import infer_mapping
from rag_eval_pipeline.onboarding.probing.source_lists import SOURCE_NAMES
from rag_eval_pipeline.options import parse_options
from rag_eval_pipeline.records import Case, Request
from rag_eval_pipeline.targets.calls import Caller, Fault
from rag_eval_pipeline.targets.mcp.connection import Connection
from rag_eval_pipeline.targets.mcp.options import McpOptions, ServerOptions
from rag_eval_pipeline.targets.mcp.schemas import Arguments, Tool
from rag_eval_pipeline.targets.mcp.target import ResultReader, unwrapped
from rag_eval_pipeline.targets.mcp.transports import ServerPlace, check_secrets
from rag_eval_pipeline.targets.templates import Filling

_K = 10
_SEARCHES = frozenset(["search", "retrieve", "find", "lookup", "query", "ask", "answer"])
# What may stand before the verb in the name of a tool that does not say whether it writes.
_HARMLESS = names(
    "semantic vector hybrid keyword dense sparse bm25 fuzzy full text fulltext similarity rag kb "
    "knowledge base doc docs document documents note notes file files wiki context nc get"
)
_WRITES = re.compile(
    r"(?:add|append|clear|creat|delet|drop|edit|execut|ingest|insert|modif|mov|overwrit|publish"
    r"|purg|rebuild|reindex|remov|renam|replac|reset|sav|send|sql|updat|upload|upsert|writ)"
    r"(?:e|es|s|y|ies|ing)?"
)


@dataclass
class Survey:
    """What became of each tool of an MCP server."""

    probes: list[Probe] = field(default_factory=list)
    # Tools that look like searches but were left out, with the reason for each.
    skipped: dict[str, str] = field(default_factory=dict)
    tools: list[str] = field(default_factory=list)


def why_not_safe(tool: Tool) -> str | None:
    """None only if the server says that the tool is read-only, or all about it says "search"."""
    words = words_of(tool.name)
    if tool.read_only is False:
        return "the server does not mark it as read-only"
    if any(map(_WRITES.fullmatch, words)):
        return "its name suggests that it writes"
    if tool.read_only:
        return None
    first = next((word for word in words if word not in _HARMLESS), None)
    plain = first in _SEARCHES and not {"and", "or", "then"}.intersection(words)
    if plain and not any(map(_WRITES.fullmatch, words_of(tool.description))):
        return None
    return "it is not marked as read-only, and may write"


async def probe_mcp(
    server: dict[str, Any],
    place: ServerPlace,
    cases: Sequence[Case],
    chosen: Collection[str],
    knowledge: Knowledge,
) -> Survey:
    """`chosen` are tools that the user vouches for; without them, every safe search is asked."""
    options = parse_options(ServerOptions, server, "target")
    check_secrets(options)
    require("mcp", "An MCP target")
    connection = Connection(options, place)
    try:
        tools = await connection.open()
        for name in set(chosen) - tools.keys():
            raise ConfigError(f"The MCP server has no tool '{name}'.", suggest(name, tools))
        survey = Survey(tools=list(tools))
        for tool in tools.values():
            if not (tool.name in chosen if chosen else _is_search_like(tool)):
                continue
            if not chosen and (reason := why_not_safe(tool)):
                survey.skipped[tool.name] = f"{reason}; --tool {tool.name} asks it all the same"
                continue
            try:
                survey.probes.append(await _ask(connection, server, tool, cases, knowledge))
            except RagEvalError as error:
                survey.skipped[tool.name] = error.cause
        return survey
    finally:
        await connection.close()


async def _ask(
    connection: Connection,
    server: dict[str, Any],
    tool: Tool,
    cases: Sequence[Case],
    knowledge: Knowledge,
) -> Probe:
    own: dict[str, Any] = {"tool": tool.name}
    preset = parse_options(McpOptions, server | own, "target").tool_preset
    if preset.needs_sampling:
        raise ConfigError("it needs a language model to answer its sampling requests")
    arguments = Arguments(tool, {}, preset, _K)
    results: list[Sample] = []
    checked: list[Checked] = []
    for case in cases:
        sent = arguments.filled(Filling(Request(case.id, case.question), _K))
        try:
            result, _ = await Caller(PATIENCE).call(partial(connection.call, tool.name, sent))
        except Fault as fault:
            if not results:
                raise
            checked.append(Checked(case, fault))
            break
        results.append(Sample(case, preset.adjust(result, sent, _K)))
    notes: list[str] = []
    if not preset.knows_the_result:
        samples = [Sample(case, _as_shown(result)) for case, result in results]
        if isinstance(samples[0].document, str):
            notes.append(f"{tool.name} returns plain text, which is read as its answer.")
        own |= {"arguments": arguments.template, "reply": infer_mapping(samples, knowledge, notes)}
    reader = ResultReader(tool.name, parse_options(McpOptions, server | own, "target").reply)
    for case, result in results:
        try:
            checked.append(Checked(case, reader.read(result)))
        except Fault as fault:
            checked.append(Checked(case, fault))
    return review(own, checked, knowledge, notes)


def _as_shown(result: Any) -> Any:
    """One item on its own is how a list of one arrives without structured content."""
    document = unwrapped(result)
    if not isinstance(document, dict) or "id" not in document or "answer" in document:
        return document
    lists = {name_key(key): value for key, value in document.items() if isinstance(value, list)}
    has_objects = any(isinstance(item, dict) for values in lists.values() for item in values)
    return document if has_objects or SOURCE_NAMES.intersection(lists) else [document]


def _is_search_like(tool: Tool) -> bool:
    words = words_of(tool.name) + (words_of(tool.description) if tool.read_only else [])
    stems = {word.removesuffix("s") for word in words} | {w.removesuffix("es") for w in words}
    return not _SEARCHES.isdisjoint(stems) and tool.argument_for("question") is not None
