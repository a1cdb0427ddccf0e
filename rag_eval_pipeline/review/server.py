"""Serves the review page to a browser on this machine that has its token, and to nothing else."""

import re
import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

import msgspec

from rag_eval_pipeline.credentials import redact
from rag_eval_pipeline.errors import ConfigError, RagEvalError
from rag_eval_pipeline.inputs.label_file import Subject
from rag_eval_pipeline.review.label_book import Change
from rag_eval_pipeline.review.session import ReviewSession, View

# A fixed port lets an open page find the server again after a restart.
DEFAULT_PORT = 8642
_PAGE = Path(__file__).parent / "page"
_FILES = {
    **{f"/{path.name}": path for path in _PAGE.iterdir() if path.suffix in (".js", ".css")},
    "/base.css": _PAGE.parents[1] / "reports/html/styles/base.css",
}
# What the page can ask for, each with the type of its body.
_CALLS: dict[str, tuple[Callable[[ReviewSession, Any], object], Any]] = {
    "/state": (ReviewSession.state, View),
    "/card": (ReviewSession.card, Subject),
    "/suggestion": (ReviewSession.suggestion, Subject),
    "/change": (ReviewSession.apply, Change),
}
_JSON = "application/json"
_NO_TOKEN = "Open the address that rag-eval review printed. It has a new token at each start."
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
# With any port, so that the page also works through an SSH tunnel.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?", re.IGNORECASE)
_LARGEST_BODY = 1 << 20


class ReviewServer(ThreadingHTTPServer):
    """Without a `port`: the default one, or any that is free if that is taken.

    Every user of the machine can reach the port, so only requests with the `token` are served.
    """

    def __init__(self, session: ReviewSession, port: int | None = None) -> None:
        self.session = session
        self.token = secrets.token_hex(24)
        for candidate in (DEFAULT_PORT, 0) if port is None else (port,):
            try:
                super().__init__(("127.0.0.1", candidate), _Handler)
                return
            except OSError as error:
                reason = error.strerror
        raise ConfigError(f"Cannot listen on port {port}: {reason}.", "Name another with --port.")

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/?token={self.token}"

    @contextmanager
    def opener(self, folder: Path) -> Iterator[Path]:
        """A private file that leads to `url`, since all users can read a browser's command line."""
        with tempfile.TemporaryDirectory(prefix="review-", dir=folder) as private:
            path = Path(private, "open.html")
            path.write_text(
                f'<!doctype html><meta http-equiv="refresh" content="0;url={self.url}">'
            )
            yield path


class _Handler(BaseHTTPRequestHandler):
    server: ReviewServer
    timeout = 30

    def do_GET(self) -> None:
        path = urlsplit(self.path).path
        # Scripts and styles are the same for everyone, and a module's imports carry no token.
        if self._is_foreign(opens_page=path == "/") or not (path in _FILES or self._has_token()):
            self._send(HTTPStatus.FORBIDDEN, _NO_TOKEN.encode(), "text/plain")
        elif path == "/":
            page = (_PAGE / "review.html").read_text(encoding="utf-8")
            page = page.replace("{review}", self.server.session.key)
            self._send(HTTPStatus.OK, page.encode(), "text/html")
        elif path in _FILES:
            media_type = "text/css" if path.endswith(".css") else "text/javascript"
            self._send(HTTPStatus.OK, _FILES[path].read_bytes(), media_type)
        else:
            self._refuse(HTTPStatus.NOT_FOUND, "There is no such page.")

    def do_POST(self) -> None:
        length, path = self.headers.get("Content-Length", ""), urlsplit(self.path).path
        if not length.isdecimal() or int(length) > _LARGEST_BODY:
            self._refuse(HTTPStatus.BAD_REQUEST, "it is too long")
            return
        # Closing a socket with a body unread would reset it, and the refusal would be lost.
        body, is_json = self.rfile.read(int(length)), self.headers.get_content_type() == _JSON
        if self._is_foreign() or not is_json or not self._has_token():
            self._refuse(HTTPStatus.FORBIDDEN, _NO_TOKEN)
        elif path not in _CALLS:
            self._refuse(HTTPStatus.NOT_FOUND, "There is no such page.")
        else:
            call, argument = _CALLS[path]
            self._answer(
                lambda: call(self.server.session, msgspec.json.decode(body, type=argument))
            )

    def log_message(self, format: str, *arguments: object) -> None:
        """The terminal is for the reviewer, not for a line about each request."""

    def _has_token(self) -> bool:
        given = parse_qs(urlsplit(self.path).query).get("token", [""])[0]
        return secrets.compare_digest(given.encode(), self.server.token.encode())

    def _is_foreign(self, opens_page: bool = False) -> bool:
        """Another name for this address, or a request that another site made the browser send."""
        host, origin = self.headers.get("Host", ""), self.headers.get("Origin")
        site = self.headers.get("Sec-Fetch-Site", "none")
        return (
            not _OWN_HOST.fullmatch(host)
            or origin not in (None, f"http://{host}")
            or not (opens_page or site in ("none", "same-origin"))
        )

    def _answer(self, work: Callable[[], object]) -> None:
        """400 tells the page to give a request up. After any other failure it keeps its labels."""
        try:
            self._send(HTTPStatus.OK, msgspec.json.encode(work()))
        except RagEvalError as error:
            self._refuse(HTTPStatus.SERVICE_UNAVAILABLE, str(error))
        except (ValueError, msgspec.DecodeError) as error:
            self._refuse(HTTPStatus.BAD_REQUEST, str(error))

    def _refuse(self, status: HTTPStatus, message: str) -> None:
        self._send(status, msgspec.json.encode({"error": redact(message)}))

    def _send(self, status: HTTPStatus, body: bytes, media_type: str = _JSON) -> None:
        own = {"Content-Type": f"{media_type}; charset=utf-8", "Content-Length": str(len(body))}
        # The reviewer may have reloaded the page or closed it.
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in (_HEADERS | own).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)
