"""Calls one tool of an MCP server once a case."""

from collections.abc import Mapping
from typing import Any

from rag_eval_pipeline.credentials.withheld import withhold
from rag_eval_pipeline.errors import ConfigError, suggest
from rag_eval_pipeline.inputs.paths import NOT_FOUND, each_path, pick
from rag_eval_pipeline.libraries import require
from rag_eval_pipeline.records import Reply, Request
from rag_eval_pipeline.targets.base import TargetContext
from rag_eval_pipeline.targets.calls import Caller, Fault
from rag_eval_pipeline.targets.live import Answered, LiveTarget
from rag_eval_pipeline.targets.mcp.connection import Connection, scripted_sampler
from rag_eval_pipeline.targets.mcp.options import McpOptions, split_tools
from rag_eval_pipeline.targets.mcp.schemas import Arguments, check_result_mapping, reads_wrapper
from rag_eval_pipeline.targets.mcp.transports import ServerPlace, check_secrets
from rag_eval_pipeline.targets.reply_mapping import ReplyMapping, decoded
from rag_eval_pipeline.targets.reply_reader import ReplyReader
from rag_eval_pipeline.targets.templates import Filling, placeholders, read_secrets


class McpTarget(LiveTarget[McpOptions]):
    options_type = McpOptions
    carrying_remedy = 'Put "{history}" or "{filters.NAME}" in its \'arguments\''

    # Known once the server has listed its tools.
    _arguments: Arguments

    def __init__(self, options: McpOptions, context: TargetContext) -> None:
        super().__init__(options, context)
        self._reader = ResultReader(options.tool, options.reply)
        self._connection: Connection | None = None

    @classmethod
    def expand(cls, given: Mapping[str, Any]) -> Mapping[str, Mapping[str, Any]]:
        return split_tools(given)

    @classmethod
    def sends_case_id(cls, options: McpOptions) -> bool:
        return "case_id" in placeholders(options.arguments)

    def replayed_turns(self, request: Request) -> int:
        return len(self.to_replay(request, placeholders(self.options.arguments)))

    @property
    def carries_k(self) -> bool:
        return self._arguments.carries_k

    def check(self) -> None:
        require("mcp", "An MCP target")
        super().check()
        check_secrets(self.options)
        read_secrets(self.options.arguments)
        if self._server().sampling is None and self.options.tool_preset.needs_sampling:
            raise ConfigError(
                f"The tool '{self.options.tool}' has its client's language model write the "
                "answer, and none is configured.",
                "Configure one, or name a function under 'sampling'.",
            )

    def index_status(self, tool: str) -> Mapping[str, Any] | None:
        async def status() -> Any:
            if tool not in await self._server().tools():
                return None
            return unwrapped((await self._server().call(tool, {}))[0])

        result = self.loop.run(lambda: Caller(self.options).call(status))
        return result if isinstance(result, dict) else None

    def before_upload(self) -> None:
        # One on stdio is not started early, in case it reads its index on starting.
        if self.options.url:
            self.loop.run(self.open)

    async def open(self) -> None:
        options, preset = self.options, self.options.tool_preset
        tools = await self._server().open()
        if options.tool not in tools:
            nearest = suggest(options.tool, tools) if tools else "It lists none."
            raise ConfigError(
                f"The MCP server has no tool '{options.tool}'.",
                f"{preset.if_missing} {nearest}".strip(),
            )
        self._arguments = Arguments(tools[options.tool], options.arguments, preset, self.context.k)
        self._arguments.check(self.filling(Request("", "What is this question for?")))
        check_result_mapping(tools[options.tool], options.reply)

    def unsent(self, request: Request) -> list[str]:
        return self._arguments.unsent(request)

    async def answer(self, request: Request) -> Answered:
        async def send(filling: Filling) -> Answered:
            options, arguments = self.options, self._arguments.filled(filling)
            result, latency_ms = await self._server().call(options.tool, arguments)
            adjusted = options.tool_preset.adjust(result, arguments, self.context.k)
            return Answered(self._reader.read(adjusted), latency_ms)

        return await self.converse(request, placeholders(self._arguments.template), send)

    async def disconnect(self) -> None:
        if self._connection:
            await self._connection.close()

    def _server(self) -> Connection:
        """The first call loads the function under `sampling`. The connection opens on first use."""
        if self._connection is None:
            deployment, sampler = self.deployment, self.context.sampler
            if self.options.sampling:
                sampler = scripted_sampler(self.options.sampling, self.context.folder)
            place = ServerPlace(
                deployment.folder, self.log, deployment.environment, deployment.fill
            )
            self._connection = Connection(self.options, place, sampler)
        return self._connection


def unwrapped(result: Any) -> Any:
    """SDKs put a list or a text under `result`, and the text may be JSON in its turn."""
    if isinstance(result, dict) and list(result) == ["result"]:
        result = result["result"]
    return decoded(result) if isinstance(result, str) else result


class ResultReader:
    def __init__(self, tool: str, mapping: ReplyMapping) -> None:
        self._what = f"The result of the tool '{tool}'"
        self._mapping = mapping
        self._reader = ReplyReader(mapping)

    def read(self, result: Any) -> Reply:
        mapping = self._mapping
        document = result if reads_wrapper(mapping) else unwrapped(result)
        if isinstance(document, str) and mapping.answer != "$":
            # Prose could be an answer, passages or an error, and nothing says which.
            raise Fault(
                f"{self._what} is plain text: {withhold(document)}",
                "If that is its answer, set 'reply: {answer: $}'.",
            )
        return self._reader.read(
            [document] if self._is_one_source(document) else document, self._what
        )

    def _is_one_source(self, document: Any) -> bool:
        """Without structured content, a list of one item looks like the item."""
        mapping = self._mapping
        paths = each_path(mapping.sources)
        if not isinstance(document, dict) or not {"$", "sources"}.intersection(paths):
            return False
        others = [*each_path(mapping.answer), *(path for path in paths if path != "$"), "error"]
        ids = mapping.source.id or ("id", "document_id", "doc_id")
        # Beside a list of things with ids, an id is that of the search and not of a source.
        items = [item for value in document.values() if isinstance(value, list) for item in value]
        return (
            pick(others, document) is NOT_FOUND
            and pick(ids, document) is not NOT_FOUND
            and all(pick(ids, item) is NOT_FOUND for item in items)
        )
