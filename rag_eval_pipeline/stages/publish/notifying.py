"""Posts once when a watched branch or a monitored system turns red, and once when it recovers."""

import json
import os
from collections.abc import Iterator
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import quote

from rag_eval_pipeline.config import NotifyConfig
from rag_eval_pipeline.history.reading import History
from rag_eval_pipeline.reports.files import DATA_KIND
from rag_eval_pipeline.reports.headline import headline
from rag_eval_pipeline.reports.model import SuiteReport
from rag_eval_pipeline.reports.wording import one_line
from rag_eval_pipeline.store.base import Store
from rag_eval_pipeline.store.documents import read_document
from rag_eval_pipeline.store.ledger import Entry

_TIMEOUT_S = 10
_RED = b"red"


def notify(config: NotifyConfig, store: Store, history: History, suite: str) -> Iterator[str]:
    """Yields a warning for each post that failed. The next run tries that post again."""
    for key, what, entry, is_red in _states(history):
        marker = f"notified/{suite}/{key}"
        if is_red == (store.get(marker) == _RED):
            continue
        text = f"{suite}: {what} is {'red' if is_red else 'green again'} at {entry.commit[:10]}."
        if is_red:
            text += f" {_reason(store, history, entry)}"
        if problem := _post(config.url_env, text):
            yield f"Nobody was notified that {what} is {'red' if is_red else 'green'}: {problem}."
        else:
            store.put(marker, _RED if is_red else b"green")


def _states(history: History) -> Iterator[tuple[str, str, Entry, bool]]:
    """For each watched branch and for monitoring: the newest run, and whether it is red."""
    for branch in history.branches:
        if sha := history.newest_on(branch):
            standing = history.standings[sha]
            is_red = standing.failed or not standing.usable
            yield f"branch-{quote(branch, safe='')}", branch, history.shown(sha)[0], is_red
    nights = (entry for standing in history.listing.monitors.values() for entry in standing.entries)
    if night := max(nights, key=lambda entry: entry.name, default=None):
        yield "monitoring", "the monitored system", night, night.state in ("fail", "error")


def _reason(store: Store, history: History, entry: Entry) -> str:
    """An error's own words stay out of it: they may quote a server."""
    key = history.ledger.read(entry).reports.get(DATA_KIND)
    report = read_document(store, key, SuiteReport) if key and entry.state == "fail" else None
    return headline(report.summary, entry.commit) if report else "It could not be evaluated."


def _post(variable: str, text: str) -> str | None:
    """What went wrong, if anything did. The address is a secret, so it is never repeated."""
    from urllib.request import Request, urlopen

    url = os.environ.get(variable, "").strip()
    if not url.startswith(("https://", "http://")):
        return f"the variable {variable} holds no http or https address"
    # Slack reads these three as markup, and <!channel> would call everyone.
    plain = one_line(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    body = json.dumps({"text": plain.replace("@", "@\u200b") if " @" in plain else plain}).encode()
    try:
        urlopen(
            Request(url, body, {"Content-Type": "application/json"}), timeout=_TIMEOUT_S
        ).close()
    except HTTPError as error:
        return f"the address in {variable} answered HTTP {error.code}"
    except (OSError, ValueError, HTTPException):
        return f"the address in {variable} could not be reached"
    return None
