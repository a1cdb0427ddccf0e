"""One connection to an MCP server, made again when it is lost. Every failure is a `Fault`."""

import asyncio
import functools
import importlib
import json
import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rag_eval_pipeline.credentials.withheld import withhold
from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.targets.base import SampledText, SamplingRequest
from rag_eval_pipeline.targets.calls import (
    Caller,
    Fault,
    in_daemon_thread,
    size_fault,
    timeout_fault,
)
from rag_eval_pipeline.targets.live import timed
from rag_eval_pipeline.targets.mcp.options import ServerOptions
from rag_eval_pipeline.targets.mcp.schemas import Tool
from rag_eval_pipeline.targets.mcp.transports import SEEN, ServerPlace, network_fault, transport_to
from rag_eval_pipeline.targets.processes import log_ending
from rag_eval_pipeline.targets.reply_mapping import decoded

if TYPE_CHECKING:
    from mcp import Client, types


Sampler = Callable[[SamplingRequest], SampledText]


class SamplingCallback:
    """Keeps count of its failures, because a server may dress one up as an answer."""

    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler
        self.failures = 0
        self.last_failure = ""

    async def __call__(
        self, context: Any, params: "types.CreateMessageRequestParams"
    ) -> "types.CreateMessageResult | types.ErrorData":
        from mcp import types

        try:
            messages = tuple(
                (message.role, _text_of(message.content)) for message in params.messages
            )
            request = SamplingRequest(messages, params.system_prompt, params.max_tokens)
            sampled = await in_daemon_thread(lambda: self._sampler(request))
            content = types.TextContent(type="text", text=sampled.text)
        except Exception as error:
            self.failures += 1
            self.last_failure = withhold(f"{type(error).__name__}: {error}")
            # The reason stays here: it is about the evaluator's model and account.
            return types.ErrorData(code=types.INTERNAL_ERROR, message="Sampling failed.")
        return types.CreateMessageResult(
            role="assistant", content=content, model=sampled.model, stop_reason="endTurn"
        )


def scripted_sampler(name: str, folder: Path) -> Sampler:
    """`name` is module:function; the function takes a SamplingRequest and returns text."""
    module, _, attributes = name.partition(":")
    sys.path.insert(0, str(folder))
    try:
        importlib.invalidate_caches()
        function: Any = functools.reduce(
            getattr, attributes.split("."), importlib.import_module(module)
        )
    except Exception as error:
        raise ConfigError(
            f"sampling: {name} cannot be loaded: {type(error).__name__}: {error}.",
            "The module is looked for beside the configuration.",
        ) from error
    finally:
        sys.path.remove(str(folder))

    def sample(request: SamplingRequest) -> SampledText:
        written = function(request)
        return written if isinstance(written, SampledText) else SampledText(written, name)

    return sample


def _text_of(content: Any) -> str:
    blocks = content if isinstance(content, list) else [content]
    if others := [block.type for block in blocks if block.type != "text"]:
        raise ValueError(f"the request holds {others[0]} content, and only text is supported")
    return "\n".join(block.text for block in blocks)


_CLOSING_S = 8
_MOST_PAGES = 100
# JSON-RPC's codes for an unknown method and for wrong parameters.
_PERMANENT_CODES = (-32601, -32602)
_PARSE_ERROR = -32700


class _OpenClient:
    """The SDK's client must be opened and closed by one task, which this object owns."""

    def __init__(self, client: "Client") -> None:
        self.client = client
        self.seen: list[Fault] = []
        self.lost = False
        self.tools: asyncio.Future[dict[str, Tool]] = asyncio.get_running_loop().create_future()
        self._closing = asyncio.Event()
        self._task = asyncio.create_task(self._hold())

    async def close(self) -> None:
        self._closing.set()
        if self.tools.done() and not self.tools.cancelled():
            await asyncio.wait([self._task], timeout=_CLOSING_S)
        self._task.cancel()
        await asyncio.wait([self._task], timeout=_CLOSING_S)

    async def _hold(self) -> None:
        SEEN.set(self.seen)
        try:
            async with self.client:
                self.tools.set_result(await _list_tools(self.client))
                await self._closing.wait()
        except Exception as error:
            if not self.tools.done():
                self.tools.set_exception(error)
        finally:
            self.lost = True


class Connection:
    """Connects on first use. `sampler` answers the server's sampling requests."""

    def __init__(
        self, options: ServerOptions, place: ServerPlace, sampler: Sampler | None = None
    ) -> None:
        self._options = options
        self._place = place
        self.sampling = SamplingCallback(sampler) if sampler else None
        self._session: _OpenClient | None = None
        self._connecting = asyncio.Lock()

    async def tools(self) -> dict[str, Tool]:
        return (await self._connected()).tools.result()

    async def open(self) -> dict[str, Tool]:
        """Connect, with retries that a server which only hangs cannot stretch out."""
        options = self._options
        try:
            # On stdio the same limit applies further in, where the server's log is at hand.
            async with asyncio.timeout(options.start_timeout if options.url else None):
                return await Caller(options).call(self.tools)
        except TimeoutError:
            await self.close()
            raise Fault(
                f"The MCP server did not finish a handshake in {options.start_timeout:g} s.",
                "Check the URL, or raise 'start_timeout'.",
            ) from None

    async def call(self, tool: str, arguments: dict[str, Any]) -> tuple[Any, float]:
        """One try: the tool's result as data, and the milliseconds that it took."""
        session, name = await self._connected(), f"the tool '{tool}'"
        seen: list[Fault] = []
        SEEN.set(seen)
        failures = self.sampling.failures if self.sampling else 0
        try:
            async with asyncio.timeout(self._options.timeout):
                result, latency_ms = await timed(session.client.call_tool(tool, arguments))
        except Exception as error:
            self._refuse_if_sampling_failed(failures)
            raise self._fault(error, name, seen, session) from None
        self._refuse_if_sampling_failed(failures)
        texts = [block.text for block in result.content if block.type == "text"]
        if result.is_error:
            raise Fault(f"The tool '{tool}' failed: {withhold(' '.join(texts))}", kind="transient")
        if result.structured_content is None and result.content and not texts:
            # Read as an empty list, it would be scored as a search that found nothing.
            raise Fault(
                f"The tool '{tool}' returned only {result.content[0].type} content.",
                "Have it return structured content or text, or call it from a python target.",
            )
        document = _as_data(result, texts)
        size = len(json.dumps(document, ensure_ascii=False).encode(errors="replace"))
        if size > self._options.max_reply_bytes:
            raise size_fault(name, self._options)
        return document, latency_ms

    async def close(self) -> None:
        if session := self._session:
            self._session = None
            await session.close()

    async def _connected(self) -> _OpenClient:
        async with self._connecting:
            if self._session and not self._session.lost:
                return self._session
            # Only the handshake lets a server send sampling requests while a tool runs.
            if self.sampling and self._options.protocol == "auto":
                try:
                    return await self._connect("legacy")
                except Fault as fault:
                    if fault.kind != "permanent":
                        raise
            return await self._connect(self._options.protocol)

    async def _connect(self, mode: str) -> _OpenClient:
        from mcp import Client

        await self.close()
        _silence_the_sdk()
        options = self._options
        client = Client(
            transport_to(options, self._place),
            mode=mode,
            sampling_callback=self.sampling,
            cache=None,
            # The mapping decides what a result needs; real clients are as lenient.
            validate_tool_results=False,
        )
        session = self._session = _OpenClient(client)
        try:
            await asyncio.wait_for(
                session.tools, options.timeout if options.url else options.start_timeout
            )
        except Exception as error:
            await self.close()
            raise self._connecting_fault(error, session) from None
        return session

    def _connecting_fault(self, error: Exception, session: _OpenClient) -> Fault:
        url = self._place.deployed(self._options.url or "").partition("?")[0]
        if url:
            fault = self._fault(error, f"the MCP handshake with {url}", session.seen, session)
        elif _is_rejection(_innermost(error)):
            fault = self._fault(error, "the MCP handshake", session.seen, session)
        else:
            slow = f" within {self._options.start_timeout:g} s" * isinstance(error, TimeoutError)
            cause = f"The MCP server did not start{slow}.{log_ending(self._place.log)}"
            remedy = "Check 'command' and 'env', and that it speaks MCP on stdio."
            return Fault(cause, remedy, kind="fatal")
        if _is_rejection(_innermost(error)) and not session.seen:
            return Fault(fault.cause, fault.remedy, kind="permanent")
        return fault

    def _fault(self, error: Exception, call: str, seen: list[Fault], session: _OpenClient) -> Fault:
        from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

        inner = _innermost(error)
        if isinstance(inner, TimeoutError):
            return timeout_fault(f"The call to {call}", self._options)
        if isinstance(inner, SessionNotFoundError):
            session.lost = True
            return Fault(f"The server forgot the session during {call}.", kind="transient")
        if fault := (seen[-1] if seen else network_fault(inner.__cause__ or inner, call)):
            return fault
        if isinstance(inner, ConnectionClosedError) and not self._options.url:
            session.lost = True
            cause = f"The MCP server ended during {call}.{log_ending(self._place.log)}"
            return Fault(cause, kind="transient")
        code = inner.error.code if isinstance(inner, MCPError) else None
        if code == _PARSE_ERROR:
            # The SDK's message quotes scraps of the reply, which could be half of a secret.
            return Fault(f"The reply to {call} is not valid MCP.", kind="transient")
        return Fault(
            f"The call to {call} failed: {withhold(str(inner) or type(inner).__name__)}",
            kind="permanent" if code in _PERMANENT_CODES else "transient",
        )

    def _refuse_if_sampling_failed(self, failures_before: int) -> None:
        """The protocol does not say which call a request belongs to, so all in flight retry."""
        if self.sampling and self.sampling.failures != failures_before:
            cause = f"The server's sampling request failed: {self.sampling.last_failure}"
            raise Fault(cause, kind="transient") from None


async def _list_tools(client: "Client") -> dict[str, Tool]:
    tools, cursor = {}, None
    for _ in range(_MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            hints = tool.annotations
            read_only = hints.read_only_hint if hints else None
            if hints and hints.destructive_hint and not read_only:
                read_only = False
            tools[tool.name] = Tool(
                tool.name, tool.description or "", tool.input_schema, tool.output_schema, read_only
            )
        if not (cursor := page.next_cursor):
            break
    return tools


def _as_data(result: "types.CallToolResult", texts: list[str]) -> Any:
    """Without structured content, a list arrives as one block of text for each item."""
    if result.structured_content is not None:
        return result.structured_content
    items = [decoded(text) for text in texts]
    return items[0] if len(items) == 1 else items


def _innermost(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def _is_rejection(error: BaseException) -> bool:
    """Whether the server itself said no, as opposed to the connection failing."""
    from mcp.shared.exceptions import MCPError

    return type(error) is MCPError and error.error.code != _PARSE_ERROR


def _silence_the_sdk() -> None:
    """It logs tracebacks, with replies that are not redacted, for faults that are reported here."""
    for name in ("mcp.client", "mcp.shared", "client"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
