"""One HTTP try: a whole reply within the limits, or a `Fault`.

Only this uses aiohttp. httpx2, which makes every other call, is too slow for benchmarks/asking.py.
"""

import asyncio
import json
import ssl
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from rag_eval_pipeline.credentials.withheld import withhold
from rag_eval_pipeline.targets.calls import (
    CallOptions,
    Fault,
    FaultKind,
    broken_fault,
    connect_fault,
    redirect_fault,
    size_fault,
    status_fault,
    timeout_fault,
)

CONNECT_S = 10
ERROR_BODY_BYTES = 65_536
LOOPBACK = ("127.0.0.1", "localhost", "::1")
_MOST_REDIRECTS = 5
_KEEPING_THE_METHOD = (307, 308)
_REDIRECTS = (301, 302, 303, *_KEEPING_THE_METHOD)
_LONGEST_HEADER = 65_536


@dataclass(frozen=True)
class HttpReply:
    status: int
    # Looked up in any letter case.
    headers: Mapping[str, str]
    text: str
    # Such as "POST http://host/query", for messages.
    call: str
    # For each part of the body: how many bytes had come with it, and after how many milliseconds.
    arrivals: Sequence[tuple[int, float]] = ()

    def json(self) -> Any:
        """The decoded body. A proxy's HTML page or half a document is a transient fault."""
        try:
            return json.loads(self.text)
        except (ValueError, RecursionError):
            raise self.fault("is not JSON", kind="transient") from None

    def fault(self, problem: str, remedy: str = "", kind: FaultKind = "permanent") -> Fault:
        """A fault in the body of this reply; `problem` reads like "is not JSON"."""
        cause = f"The reply (HTTP {self.status}) to {self.call} {problem}: {withhold(self.text)}"
        return Fault(cause, remedy, kind=kind, status=self.status)


class HttpTransport:
    """Sends `headers`, which may hold secrets, with every request. Use it on one event loop.

    Redirects are followed within the origin only. No cookies are kept, so that no call
    depends on an earlier one.
    """

    def __init__(self, options: CallOptions, headers: Mapping[str, str] | None = None) -> None:
        self._options = options
        self._headers = dict(headers or {})
        self._session: aiohttp.ClientSession | None = None
        self._proxy_for = cache(_proxy_for)

    async def send(
        self,
        method: str,
        url: str,
        *,
        body: Any = None,
        params: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        accept: Collection[int] = (),
        shown_url: str | None = None,
    ) -> HttpReply:
        """`body` is sent as JSON. Any status but 2xx and those in `accept` raises a `Fault`.

        Messages name `shown_url`, where `url` may hold a variable's value.
        """
        call = f"{method} {(shown_url or url).partition('?')[0]}"
        content = None if body is None else json.dumps(body, ensure_ascii=False).encode()
        sent = {"Content-Type": "application/json"} if content else {}
        sent = {
            name.title(): value
            for name, value in (sent | self._headers | {**(headers or {})}).items()
        }
        try:
            async with asyncio.timeout(self._options.timeout):
                address = URL(url).extend_query(_query(params)) if params else URL(url)
                reply = await self._exchange(method, address, sent, content, call)
        except aiohttp.ClientConnectorCertificateError as error:
            raise connect_fault(call, error.certificate_error) from None
        except aiohttp.ClientConnectorError as error:
            raise connect_fault(call, error.os_error) from None
        except aiohttp.ConnectionTimeoutError:
            raise connect_fault(call, f"no answer in {CONNECT_S} s") from None
        except TimeoutError:
            raise timeout_fault(call, self._options) from None
        except ValueError as error:
            cause = f"{call} cannot be sent: {withhold(str(error))}."
            raise Fault(cause, "Check the URL and headers.") from None
        except aiohttp.ClientResponseError as error:
            raise broken_fault(call, error.message) from None
        except (aiohttp.ClientError, OSError) as error:
            raise broken_fault(call, error) from None
        if not 200 <= reply.status < 300 and reply.status not in accept:
            wait = reply.headers.get("retry-after")
            raise status_fault(reply.status, call, reply.text, wait)
        return reply

    @property
    def is_open(self) -> bool:
        return self._session is not None

    async def close(self) -> None:
        if session := self._session:
            self._session = None
            await session.close()

    async def _exchange(
        self, method: str, url: URL, headers: Mapping[str, str], content: bytes | None, call: str
    ) -> HttpReply:
        self._session = self._session or _new_session()
        started = time.perf_counter()
        for _ in range(_MOST_REDIRECTS + 1):
            async with self._session.request(
                method,
                url,
                data=content,
                headers=headers,
                allow_redirects=False,
                proxy=self._proxy_for(url.scheme, url.host),
                ssl=certificates() if url.scheme == "https" else True,
            ) as response:
                status, location = response.status, response.headers.get("location")
                if status not in _REDIRECTS or not location:
                    return await self._read(response, call, started)
            onward = url.join(URL(location))
            keeps_method = method == "GET" or status in _KEEPING_THE_METHOD
            if not (keeps_method and _same_origin(url, onward)):
                raise redirect_fault(status, call, str(onward))
            url = onward
        raise Fault(f"{call} redirects in a circle.", "Check the URL.")

    async def _read(self, response: aiohttp.ClientResponse, call: str, started: float) -> HttpReply:
        limit = self._options.max_reply_bytes if response.ok else ERROR_BODY_BYTES
        body, arrivals = bytearray(), []
        async for chunk in response.content.iter_any():
            body += chunk
            arrivals.append((len(body), (time.perf_counter() - started) * 1000))
            if len(body) > limit:
                if response.ok:
                    raise size_fault(call, self._options)
                break
        text = _as_text(body, response.charset)
        return HttpReply(response.status, response.headers, text, call, arrivals)


def _as_text(body: bytearray, charset: str | None) -> str:
    try:
        # JSON is UTF-8 whatever the header says; the header decides only for other bytes.
        return body.decode("utf-8-sig")
    except UnicodeDecodeError:
        try:
            return body.decode(charset or "utf-8", "replace")
        except LookupError:
            return body.decode("utf-8", "replace")


@cache
def certificates() -> ssl.SSLContext:
    """SSL_CERT_FILE or SSL_CERT_DIR where set, and otherwise the operating system's."""
    import httpx2

    return httpx2.create_ssl_context()


def _new_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_S),
        max_field_size=_LONGEST_HEADER,
    )


def _proxy_for(scheme: str, host: str | None) -> str | None:
    """The client's own reading of the environment would also send credentials from ~/.netrc."""
    if not host or host in LOOPBACK or proxy_bypass(host):
        return None
    proxy = getproxies().get(scheme)
    return proxy and (proxy if "://" in proxy else f"http://{proxy}")


def _query(params: Mapping[str, Any]) -> list[tuple[str, str]]:
    """A list repeats its name, and what is not text is spelt as JSON."""
    return [
        (name, item if isinstance(item, str) else json.dumps(item, ensure_ascii=False))
        for name, value in params.items()
        for item in (value if isinstance(value, list) else [value])
        if item is not None
    ]


def _same_origin(asked: URL, onward: URL) -> bool:
    """The step from http to https on the usual ports counts as staying."""
    places = [(url.scheme, url.port) for url in (asked, onward)]
    stays = places[0] == places[1] or places == [("http", 80), ("https", 443)]
    return asked.host == onward.host and stays
