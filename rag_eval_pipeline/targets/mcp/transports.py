"""The two ways to a server: streamable HTTP, and a process on stdio."""

import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from http.cookiejar import CookieJar, DefaultCookiePolicy
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx2

from rag_eval_pipeline.credentials.withheld import withhold
from rag_eval_pipeline.records import Request
from rag_eval_pipeline.targets.calls import (
    CallOptions,
    Fault,
    broken_fault,
    connect_fault,
    redirect_fault,
    size_fault,
    status_fault,
)
from rag_eval_pipeline.targets.fields import bearer
from rag_eval_pipeline.targets.mcp.options import ServerOptions
from rag_eval_pipeline.targets.processes import kill_group, passed_on
from rag_eval_pipeline.targets.templates import Filling, read_secrets
from rag_eval_pipeline.targets.transport import CONNECT_S, LOOPBACK, certificates

# The SDK sends each message in the context of its caller, who finds here what became of it.
SEEN: ContextVar[list[Fault]] = ContextVar("faults seen")
_READABLE = ("application/json", "text/event-stream")


def watched_client(
    url: str, headers: Mapping[str, str], options: CallOptions
) -> httpx2.AsyncClient:
    """`url` is for messages, so its `${NAME}`s are not filled."""
    call = f"POST {url.partition('?')[0]}"

    async def watch(response: httpx2.Response) -> None:
        if response.request.method != "POST":
            return
        seen, status = SEEN.get([]), response.status_code
        seen.clear()
        if isinstance(response.stream, httpx2.AsyncByteStream):
            too_large = size_fault(call, options)
            response.stream = _Limited(response.stream, options.max_reply_bytes, too_large, seen)
        if response.has_redirect_location:
            seen.append(redirect_fault(status, call, response.headers["location"]))
        elif response.is_error:
            await response.aread()
            wait = response.headers.get("retry-after")
            seen.append(status_fault(status, call, response.text, wait))
        elif status == 200 and not response.headers.get("content-type", "").startswith(_READABLE):
            await response.aread()
            cause = f"The reply (HTTP 200) to {call} is not MCP: {withhold(response.text)}"
            seen.append(Fault(cause, kind="transient"))

    return httpx2.AsyncClient(
        # Without compression, the size on the wire is the size in memory.
        headers=[
            (name.encode(), value.encode())
            for name, value in {"Accept-Encoding": "identity", **headers}.items()
        ],
        verify=certificates(),
        timeout=httpx2.Timeout(None, connect=CONNECT_S),
        limits=httpx2.Limits(max_connections=None),
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=())),
        trust_env=httpx2.URL(url).host not in LOOPBACK,
        event_hooks={"response": [watch]},
    )


def network_fault(error: BaseException | None, call: str) -> Fault | None:
    if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
        return connect_fault(call, error)
    return broken_fault(call, error) if isinstance(error, httpx2.RequestError) else None


class _Limited(httpx2.AsyncByteStream):
    def __init__(
        self, stream: httpx2.AsyncByteStream, limit: int, fault: Fault, seen: list[Fault]
    ) -> None:
        self._stream = stream
        self._left = limit
        self._fault = fault
        self._seen = seen

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            self._left -= len(chunk)
            if self._left < 0:
                self._seen.append(self._fault)
                raise httpx2.ReadError("too large")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


# The SDK keeps the process id to itself, and leaves the children of a server that exits in time.
_NOTING_THE_PID = ("/bin/sh", "-c", 'echo $$ > "$0"; exec "$@"')


@dataclass(frozen=True)
class ServerPlace:
    """Where a server on stdio runs."""

    folder: Path
    log: Path
    environment: Mapping[str, str] | None = None
    deployed: Callable[[str], str] = str


def check_secrets(options: ServerOptions) -> None:
    bearer(options.token_env)
    read_secrets([options.url, options.headers, options.env, list(options.command)])
    _passed_on(options)


def transport_to(options: ServerOptions, place: ServerPlace) -> Any:
    filling = Filling(Request("", ""), 0, place.deployed)
    return _http(options, filling) if options.url else _stdio(options, filling, place)


@asynccontextmanager
async def _http(options: ServerOptions, filling: Filling) -> AsyncIterator[Any]:
    from mcp.client.streamable_http import streamable_http_client

    url = filling.text(options.url or "", escape=lambda secret: quote(secret, safe=""))
    headers = bearer(options.token_env) | filling.texts(options.headers)
    async with (
        watched_client(filling.deployed(options.url or ""), headers, options) as client,
        streamable_http_client(
            url, http_client=client, max_sse_event_size=None, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


@asynccontextmanager
async def _stdio(
    options: ServerOptions, filling: Filling, place: ServerPlace
) -> AsyncIterator[Any]:
    from mcp import StdioServerParameters, stdio_client

    pid_file = place.log.with_suffix(".pid")
    words = [filling.text(word) for word in options.command]
    if os.name == "posix":
        words = [*_NOTING_THE_PID, str(pid_file), *words]
    given = {name: filling.text(value) for name, value in options.env.items() if value is not None}
    environment = {**(place.environment or {}), **_passed_on(options), **given}
    server = StdioServerParameters(
        command=words[0], args=words[1:], env=environment, cwd=place.folder
    )
    try:
        with place.log.open("a") as log:
            async with stdio_client(server, errlog=log) as streams:
                yield streams
    finally:
        with suppress(OSError, ValueError):
            kill_group(int(pid_file.read_text()))
            pid_file.unlink()


def _passed_on(options: ServerOptions) -> dict[str, str]:
    return passed_on([name for name, value in options.env.items() if value is None], "'env'")
