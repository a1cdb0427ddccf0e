"""Serves a folder store's reports to this machine, since no site can link to a file."""

import signal
import subprocess
import sys
import threading
from functools import partial
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import quote
from zlib import crc32

_HOST = "127.0.0.1"


def served_link(root: Path, file: Path) -> str:
    """The address of a file of the store at `root`, while its reports are served."""
    return f"http://{_HOST}:{_port(root)}/{quote(file.relative_to(root).as_posix())}"


def start_serving(root: Path) -> "subprocess.Popen[bytes]":
    """A process that serves until its standard input is closed."""
    return subprocess.Popen([sys.executable, "-m", __name__, str(root)], stdin=subprocess.PIPE)


def _port(root: Path) -> int:
    """Always the same for one store, because links are written before anything serves them."""
    return 20_000 + crc32(bytes(root)) % 10_000


class _Reports(SimpleHTTPRequestHandler):
    """Only reports and the dashboard: the folder also holds replies, and Dagster's databases."""

    def send_head(self) -> Any:
        root, file = Path(self.directory), Path(self.translate_path(self.path))
        shown = file == root / "index.html" or any(
            file.is_relative_to(root / folder) for folder in ("reports", "monitoring")
        )
        # Another site can point a name of its own at this machine.
        ours = self.headers.get("Host", "").partition(":")[0] in (_HOST, "localhost")
        if ours and shown and file.is_file():
            return super().send_head()
        return self.send_error(HTTPStatus.NOT_FOUND, "No such report; it may have been pruned")

    def guess_type(self, path: Any) -> str:
        return f"text/{'html' if str(path).endswith('.html') else 'plain'}; charset=utf-8"

    def log_message(self, format: str, *args: Any) -> None:
        """The terminal belongs to Dagster."""


def _serve(root: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        server = ThreadingHTTPServer((_HOST, _port(root)), partial(_Reports, directory=str(root)))
    except OSError as error:
        sys.exit(
            f"Warning: reports cannot be served at port {_port(root)}: {error.strerror}. If the "
            "links to them do not open, use: rag-eval report"
        )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sys.stdin.read()


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
