"""index.html: each metric over the commits of a branch."""

from collections.abc import Sequence
from datetime import datetime

import msgspec

from rag_eval_pipeline.reports.html.page import render_page
from rag_eval_pipeline.reports.wording import COUNTS, meaning_of
from rag_eval_pipeline.store.ledger import MetricFigures, State

MOST_COMMITS = 500


class CommitPoint(msgspec.Struct, kw_only=True):
    """The run that counts for a commit, or one of its monitoring runs."""

    subject: str
    timestamp: datetime
    state: State
    accepted: bool
    # Why it was accepted.
    reason: str = ""
    metrics: dict[str, MetricFigures]
    # A key in the store, and so a path from the dashboard.
    report: str | None
    # Of a failed commit: where its drop began.
    since: str | None = None
    monitoring: bool = False


class Line(msgspec.Struct):
    """Evaluated commits, oldest first."""

    name: str
    commits: list[str]
    # How the order was found, in words.
    order: str
    is_branch: bool = True


class SuiteHistory(msgspec.Struct):
    name: str
    lines: list[Line]
    points: dict[str, CommitPoint]


def dashboard_html(suites: Sequence[SuiteHistory], warnings: Sequence[str] = ()) -> bytes:
    """The same history gives the same bytes."""
    names = {name for suite in suites for point in suite.points.values() for name in point.metrics}
    data = {
        "suites": [_latest(suite) for suite in suites],
        "counts": COUNTS,
        "meanings": {name: meaning_of(name) for name in sorted(names)},
    }
    scripts = ["chart", "common", "trends", "dashboard"] if suites else ["common"]
    return render_page(
        "dashboard.html", ["dashboard"], scripts, data, suites=suites, warnings=warnings
    )


def _latest(suite: SuiteHistory) -> dict[str, object]:
    shown = [line.commits[-MOST_COMMITS:] for line in suite.lines]
    return {
        "name": suite.name,
        "lines": [
            msgspec.structs.asdict(line) | {"commits": last, "total": len(line.commits)}
            for line, last in zip(suite.lines, shown, strict=True)
        ],
        "points": {sha: suite.points[sha] for last in shown for sha in last},
    }
