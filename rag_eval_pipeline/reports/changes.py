"""What changed against the baseline, in words and rows, and which cases to show first."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rag_eval_pipeline.errors import counted, some_of
from rag_eval_pipeline.metrics.base import SPENT
from rag_eval_pipeline.reports.model import CaseRow, SuiteReport, SuiteSummary
from rag_eval_pipeline.reports.wording import Rows, figure, interval, one_line, short_commit, signed
from rag_eval_pipeline.verdict.changes import DEPTH, ReplyChange, ReplyChanges
from rag_eval_pipeline.verdict.comparison import Comparison
from rag_eval_pipeline.verdict.pairs import SMALLEST_MOVE

_LISTED = 10
_FILES = 6
_POINTS_ON_A_TERMINAL = 5
_POINT_VERBS = {"contradicted": "now contradicts", "lost": "lost"}


@dataclass(frozen=True)
class CaseMove:
    """A case's change on one metric. A score that was lost has no `after`."""

    row: CaseRow
    metric: str
    before: float
    after: float | None
    drop: float
    # Such as "confirmed: passed 6 of 6 before, 0 of 6 now", if `confirm` sorted the case.
    asked_again: str = ""


def baseline_line(comparison: Comparison) -> str:
    why = f" ({comparison.because})" if comparison.because else ""
    cases = counted(comparison.shared, "shared case")
    return f"Against {short_commit(comparison.against)}{why}, on {cases}"


def change_table(comparison: Comparison) -> Rows:
    header = ["Metric", "Before", "After", "Change", "95% interval", "Cases", "Worse", "Better"]
    return header, [
        [
            *(name, figure(change.before), figure(change.after), signed(change.delta)),
            interval(change.interval, signed),
            *(f"{count:,}" for count in (change.cases, change.worse, change.better)),
        ]
        for name, change in comparison.metrics.items()
    ]


def notices_of(summary: SuiteSummary) -> Iterator[str]:
    """What a reviewer must not miss."""
    yield from summary.notices
    if summary.comparison and (removed := summary.comparison.removed):
        yield f"Cases removed from the golden set ({len(removed):,}): {some_of(removed, _LISTED)}."
    for drop in summary.inherited:
        branch = summary.branch or "main"
        yield f"Inherited from {branch}, and not counted against this commit: {drop}"


def pattern_lines(summary: SuiteSummary) -> list[str]:
    """What the worse cases have in common, and then the files to look in."""
    lines = [f"{pattern.statement} {pattern.support}" for pattern in summary.patterns]
    return [*lines, *filter(None, [changed_files_line(summary)])]


def changed_files_line(summary: SuiteSummary) -> str | None:
    """None unless cases got worse, since only then is there something to explain."""
    troubled = any(gate.verdict != "pass" and gate.failing_cases for gate in summary.gates)
    if not summary.changed_files or not (summary.patterns or troubled):
        return None
    shown = [one_line(path, 100) for path in summary.changed_files[:_FILES]]
    rest = summary.changed_file_count - len(shown)
    return f"Changed since the baseline: {', '.join(shown)}{f' and {rest:,} more' * bool(rest)}."


def warnings_of(summary: SuiteSummary) -> list[str]:
    """All warnings. The notices, which say what the verdict does not cover, come first."""
    return list(dict.fromkeys([*notices_of(summary), *summary.warnings]))


def change_notes(comparison: Comparison) -> Iterator[str]:
    if replies := changed_replies(comparison):
        yield reply_change_sentence(replies)
    if comparison.passed_over:
        commits = (f"{short_commit(sha)} ({why})" for sha, why in comparison.passed_over.items())
        listed = some_of(commits, _LISTED).replace("'", "")
        yield f"The change includes the commits in between: {listed}."
    for key, values in comparison.settings_changed.items():
        old, new = (one_line(json.dumps(value, ensure_ascii=False), 80) for value in values)
        yield f"The target's setting {key} changed from {old} to {new}."
    groups = {
        "Cases relabelled; both sides use today's labels": comparison.relabelled,
        "Cases to review, since their labelled documents changed": comparison.documents_changed,
    }
    for title, ids in groups.items():
        if ids:
            yield f"{title} ({len(ids):,}): {some_of(ids, _LISTED)}."


def moves(report: SuiteReport) -> list[CaseMove]:
    """Each case's most telling move, worst first.

    In a layer that default gates hold, the cases that moved are those that its gates list. A drop
    comes before a gain, a confirmed one before another, the metric of a gate that did not pass
    before another, and a metric that decides the case before an advisory one.
    """
    summary = report.summary
    troubled = {gate.metric for gate in summary.gates if gate.verdict != "pass"}
    confirmed = {(gate.metric, id_) for gate in summary.gates for id_ in gate.confirmed}

    def weight(move: CaseMove) -> tuple[bool, ...]:
        decides = not move.row.scores[move.metric].advisory
        is_confirmed = (move.metric, move.row.id) in confirmed
        return move.drop > 0, is_confirmed, move.metric in troubled, decides

    def telling(move: CaseMove) -> tuple[object, ...]:
        return *weight(move), move.row.scores[move.metric].passed is False, abs(move.drop)

    reader = _MoveReader(summary)
    own = (list(reader.moves_of(row)) for row in report.cases)
    found = [max(listed, key=telling) for listed in own if listed]
    return sorted(found, key=lambda move: (*weight(move), move.drop), reverse=True)


def drops(report: SuiteReport) -> list[CaseMove]:
    """The moves of the cases that got worse, worst first."""
    return [move for move in moves(report) if move.drop > 0]


def move_table(listed: Sequence[CaseMove]) -> Rows:
    has_tallies = any(move.asked_again for move in listed)
    return ["Case", "Question", "Metric", "Before", "After", *["Asked again"] * has_tallies], [
        [
            *(one_line(move.row.id, 60), one_line(move.row.question, 80), move.metric),
            *(figure(move.before), "lost" if move.after is None else figure(move.after)),
            *[move.asked_again] * has_tallies,
        ]
        for move in listed
    ]


def _tallies(summary: SuiteSummary) -> dict[tuple[str | None, str], str]:
    """What asking again found, by metric and case. A gate that confirmed a case has the say."""
    return {
        (gate.metric, id_): f"{kind}: {gate.tallies[id_]}"
        for kind in ("unstable", "better", "confirmed")
        for gate in summary.gates
        for id_ in getattr(gate, kind)
        if id_ in gate.tallies
    }


class _MoveReader:
    """Finds a case's moves, leaving out those that the gates put down to noise."""

    def __init__(self, summary: SuiteSummary) -> None:
        metrics, comparison = summary.metrics, summary.comparison
        gates = [gate for gate in summary.gates if gate.against and gate.metric in metrics]
        guarded = {
            metrics[gate.metric or ""].layer for gate in gates if gate.default and gate.blocking
        }
        gated = {gate.metric for gate in summary.gates if gate.blocking}
        self.directions = {
            name: 1 if metric.higher_is_better else -1
            for name, metric in metrics.items()
            if metric.family not in SPENT and (name in gated or metric.layer not in guarded)
        }
        self.answering = {name for name, metric in metrics.items() if metric.layer == "answer"}
        self.turned_wrong = set(comparison.turned_wrong if comparison else ())
        self.tallies = _tallies(summary)
        # Where a gate has asked again, the first replies alone no longer say how a case moved.
        asked = [gate for gate in gates if comparison and gate.against == comparison.against]
        self.means = {
            (gate.metric, id_): both for gate in asked for id_, both in gate.means.items()
        }
        self.unstable = {(gate.metric, id_) for gate in gates for id_ in gate.unstable}
        self.sorted_whole = {
            gate.metric
            for gate in asked
            if gate.tallies and gate.cases >= metrics[gate.metric or ""].scored
        }

    def moves_of(self, row: CaseRow) -> Iterator[CaseMove]:
        for name, first in row.before.scores.items() if row.before else ():
            key = name, row.id
            is_noise = key in self.unstable or name in self.sorted_whole
            if (
                name not in self.directions
                or name not in row.scores
                or (is_noise and key not in self.means)
            ):
                continue
            value = row.scores[name].value
            before, after = (first, None) if value is None else self.means.get(key, (first, value))
            drop = 1.0 if after is None else self.directions[name] * (before - after)
            is_no_gain = drop < 0 and name in self.answering and row.id in self.turned_wrong
            if abs(drop) > SMALLEST_MOVE and not is_no_gain:
                yield CaseMove(row, name, before, after, drop, self.tallies.get(key, ""))


# The changes in the replies, in words and rows.


def changed_replies(comparison: Comparison | None) -> ReplyChanges | None:
    """None unless a reply changed."""
    replies = comparison.replies if comparison else None
    return replies if replies and replies.changed else None


def reply_change_sentence(changes: ReplyChanges) -> str:
    """Such as "Replies changed for 12 of 40 cases: a new top result for 11, …"."""
    groups = {
        "a new refusal": changes.new_refusals,
        "a new top result": changes.new_top,
        "another answer": changes.changed_answers,
        "an answer in place of a refusal": changes.ended_refusals,
    }
    listed = ", ".join(f"{what} for {len(ids):,}" for what, ids in groups.items() if ids)
    text = (
        f"Replies changed for {changes.changed:,} of {changes.cases:,} cases: "
        f"{listed or 'only below the top result'}."
    )
    if changes.overlap is not None and changes.overlap < 1:
        # Rounding must not claim that nothing differs.
        text += f" The top {DEPTH} documents overlap by {min(changes.overlap, 0.99):.0%}."
    return text


def reply_change_table(changes: ReplyChanges, count: int) -> Rows:
    """The `count` largest changes."""
    return ["Case", "Question", "What changed"], [
        [one_line(change.id, 60), one_line(change.question, 80), "; ".join(_phrases(change))]
        for change in changes.largest[:count]
    ]


def _phrases(change: ReplyChange) -> Iterator[str]:
    if change.refuses is not None:
        yield "now refuses" if change.refuses else "now answers"
    if change.top:
        old, new = (one_line(id_, 40) if id_ else "nothing" for id_ in change.top)
        yield f"top result {old} → {new}"
    if change.overlap is not None:
        yield "reordered" if change.overlap == 1 else f"results overlap by {change.overlap:.0%}"
    if change.answer_overlap is not None:
        yield "another answer"


def point_lines(summary: SuiteSummary) -> list[str]:
    """The worst few, such as: 'refund' lost the point “Monthly plans are not refunded.”"""
    worse = [change for change in summary.points if change.change in _POINT_VERBS]
    return [
        f"'{one_line(change.case, 60)}' {_POINT_VERBS[change.change]} the point "
        f"“{one_line(change.point, 160)}”"
        for change in worse[:_POINTS_ON_A_TERMINAL]
    ]


def point_table(report: SuiteReport, count: int) -> Rows:
    """The `count` worst changes, each beside both answers."""
    rows = {row.id: row for row in report.cases}
    cells = []
    for change in report.summary.points[:count]:
        row = rows[change.case]
        answers = (row.before.answer if row.before else None, row.answer)
        texts = (one_line(text or "", 400) for text in (change.point, *answers))
        cells.append([one_line(change.case, 60), change.change, *texts])
    return ["Case", "Change", "Point", "Answer before", "Answer now"], cells


# What comes first, where a report cannot hold everything.

_RESULT_ORDER = {"error": 0, "fail": 1, "pass": 2, "not scored": 3}


def worst_first(report: SuiteReport, moved: Sequence[CaseMove]) -> list[CaseRow]:
    """The cases that got worse, then those that a gate names, then errors and failures."""
    worse = {move.row.id: move.row for move in moved if move.drop > 0}
    troubled = (gate for gate in report.summary.gates if gate.verdict != "pass")
    named = {id_ for gate in troubled for id_ in gate.failing_cases}
    metrics = report.summary.metrics

    replies = changed_replies(report.summary.comparison)
    sizes = {change.id: change.size for change in replies.largest} if replies else {}

    def badness(row: CaseRow) -> tuple[float, ...]:
        misses = [
            abs((score.value or 0) - (metrics[name].threshold or 0))
            for name, score in row.scores.items()
            if score.passed is False and name in metrics and metrics[name].family != "speed"
        ]
        result = row.id not in named, _RESULT_ORDER[row.result]
        return *result, -len(misses), -sum(misses), -sizes.get(row.id, 0)

    rest = sorted((row for row in report.cases if row.id not in worse), key=badness)
    return [*worse.values(), *rest]


def changed_unscored(report: SuiteReport) -> set[str]:
    """The cases whose reply changed, and that have no score to say for better or for worse."""
    if (replies := changed_replies(report.summary.comparison)) is None:
        return set()
    changed = {change.id for change in replies.largest}.union(
        replies.new_top, replies.changed_answers, replies.new_refusals, replies.ended_refusals
    )
    return {row.id for row in report.cases if row.id in changed and row.result == "not scored"}


def fallen_first(row: CaseRow) -> list[str]:
    """The case's expected ids: those that fell in rank, then the others, each by its best rank."""
    now, then = ranks(row.returned), ranks(row.before.returned if row.before else [])

    def place(id_: str) -> tuple[bool, float]:
        old, new = then.get(id_, math.inf), now.get(id_, math.inf)
        return new <= old, min(old, new)

    return sorted(row.expected, key=place)


def ranks(ids: Sequence[str]) -> dict[str, int]:
    """From 1. An id that is listed twice has its better rank."""
    return {id_: rank for rank, id_ in reversed(list(enumerate(ids, 1)))}
