"""A run's summary, for people: the verdict and its reason first, and then a few figures."""

from collections.abc import Container, Iterable, Mapping, Sequence

from msgspec.structs import replace
from rich import box
from rich.table import Table

from rag_eval_pipeline.cli.shared import console, say, show_error, show_warning
from rag_eval_pipeline.errors import counted
from rag_eval_pipeline.graph.summary import summary_lines
from rag_eval_pipeline.reports.changes import (
    baseline_line,
    change_notes,
    change_table,
    changed_replies,
    notices_of,
    point_lines,
    reply_change_table,
    warnings_of,
)
from rag_eval_pipeline.reports.files import MAIN_KIND
from rag_eval_pipeline.reports.headline import headline, lead_lines, status, verdict_words
from rag_eval_pipeline.reports.model import RunSummary, SuiteSummary
from rag_eval_pipeline.reports.ranking import CaseChange
from rag_eval_pipeline.reports.wording import (
    Rows,
    cause_sentence,
    figure,
    follow_up_table,
    for_people,
    gate_verdict,
    measurements,
    metric_table,
    one_line,
    provenance,
    short_commit,
    signed,
)
from rag_eval_pipeline.verdict.comparison import Comparison
from rag_eval_pipeline.verdict.gates import GateResult, worst
from rag_eval_pipeline.verdict.summary import MetricSummary

_CHANGED_REPLIES = 5
_CASES_SHOWN = 15
# Up to this many metrics are all shown. The report always has every one.
_FEW_METRICS = 6
# Labels bring several metrics of each of these families, which mostly move together.
_ALIKE = ("retrieval", "grounding", "similarity")
STYLES = {
    "pass": "bold green",
    "inconclusive": "bold yellow",
    "fail": "bold red",
    "error": "bold red",
}


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> None:
    """The first `text_columns` hold text; the others hold figures."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for number, title in enumerate(header):
        table.add_column(
            title, justify="left" if number < text_columns else "right", overflow="fold"
        )
    for row in rows:
        table.add_row(*map(one_line, row))
    console().print(table)


def show_run(run: RunSummary, worst_cases: Mapping[str, Rows] | None = None) -> None:
    run = replace(run, suites={name: for_people(suite) for name, suite in run.suites.items()})
    _show_verdict(run)
    for name, suite in run.suites.items():
        console().print()
        cases = f", {counted(suite.case_count, 'case')}" if suite.case_count else ""
        say(f"at {short_commit(run.commit_sha or '')}{cases}", name, "bold")
        _show_suite(suite, run.commit_sha or "", (worst_cases or {}).get(name))


def show_comparison(comparison: Comparison, metrics: Container[str] | None = None) -> None:
    """With `metrics`, the table has only those, and the others that moved are named below it."""
    say(f"{baseline_line(comparison)}:")
    changes = comparison.metrics
    shown = {name: changes[name] for name in changes if metrics is None or name in metrics}
    moved = [name for name, change in changes.items() if change.worse or change.better]
    if not shown.keys().isdisjoint(moved):
        show_table(*change_table(replace(comparison, metrics=shown)))
    elif changes and not moved:
        say("No score moved.")
    if others := [f"{name} {signed(changes[name].delta)}" for name in moved if name not in shown]:
        say(f"Other metrics that moved: {', '.join(others)}.")
    for note in change_notes(comparison):
        say(note)
    if replies := changed_replies(comparison):
        show_table(*reply_change_table(replies, _CHANGED_REPLIES), text_columns=3)


def show_cases(title: str, changes: Sequence[CaseChange]) -> None:
    """A table of the cases that `compare` or `bisect` found to have moved."""
    if not changes:
        return
    rest = (
        f"; the first {_CASES_SHOWN} here, and all in the JSON"
        if len(changes) > _CASES_SHOWN
        else ""
    )
    say(f"{counted(len(changes), 'case')}{rest}", f"{title}:", "bold")
    rows = []
    for change in changes[:_CASES_SHOWN]:
        metric, values = max(
            change.metrics.items(), key=lambda named: abs(named[1][0] - named[1][1])
        )
        rows.append([change.id, one_line(change.question, 70), metric, *map(figure, values)])
    show_table(["Case", "Question", "Metric", "Before", "After"], rows, text_columns=3)


def show_gates(gates: Iterable[GateResult]) -> None:
    """Default gates that found the same share a line."""
    alike: dict[object, list[GateResult]] = {}
    for gate in gates:
        is_quiet = (
            gate.default and not gate.failing_cases and gate.verdict in ("pass", "inconclusive")
        )
        alike.setdefault(
            (gate.verdict, gate.blocking, gate.message) if is_quiet else gate.name, []
        ).append(gate)
    for gate, *others in alike.values():
        name = (
            f"{', '.join(other.metric or '' for other in (gate, *others))} no worse"
            if others
            else gate.name
        )
        style = STYLES[gate.verdict] if gate.blocking or gate.verdict == "pass" else "yellow"
        say(f"{name}: {gate.message}", gate_verdict(gate), style)


def _show_verdict(run: RunSummary) -> None:
    """The verdict, its reason, and what it does not cover. Several suites get a line each."""
    several = len(run.suites) > 1
    commit = run.commit_sha or ""
    tone = worst([run.verdict, *(status(suite)[0] for suite in run.suites.values())])
    reasons = {
        name: "" if suite.errors else headline(suite, commit) for name, suite in run.suites.items()
    }
    say(
        "" if several else "".join(reasons.values()),
        f"Verdict: {run.verdict}{', with warnings' * (tone != run.verdict)}.",
        STYLES[tone],
    )
    for name, suite in run.suites.items():
        if several:
            say(reasons[name], f"{name}: {verdict_words(suite)}.", STYLES[status(suite)[0]])
        for error in suite.errors:
            show_error(error)
        for notice in notices_of(suite):
            show_warning(notice)


def _show_suite(suite: SuiteSummary, commit: str, worst_cases: Rows | None) -> None:
    for line in [*point_lines(suite), *lead_lines(suite, commit)]:
        say(one_line(line))
    show_gates(
        sorted(suite.gates, key=lambda gate: (not gate.stops_the_run, gate.verdict == "pass"))
    )
    leading = _leading_metrics(suite)
    if suite.comparison:
        show_comparison(suite.comparison, leading)
    if worst_cases:
        say("The largest drops:")
        show_table(*worst_cases, text_columns=3)
    if suite.metrics:
        show_table(*metric_table(replace(suite, metrics=leading)))
        if rest := len(suite.metrics) - len(leading):
            say(f"The report has {counted(rest, 'more metric')}.")
    if suite.follow_ups:
        show_table(*follow_up_table(suite))
    if suite.causes:
        say(cause_sentence(suite))
    if suite.advice:
        say(suite.advice[0].statement, "Advice:", "bold")
    if suite.metrics:
        matched = {name: mean for name, mean in suite.matched.items() if name in leading}
        for line in [*measurements(replace(suite, matched=matched)), provenance(suite)]:
            say(line)
    for line in summary_lines(suite.graph) if suite.graph else ():
        say(line)
    for note in suite.notes:
        say(note)
    for warning in warnings_of(suite)[len(set(notices_of(suite))) :]:
        show_warning(warning)
    if MAIN_KIND in suite.reports:
        say(suite.reports[MAIN_KIND], "Report:", "bold")


def _leading_metrics(suite: SuiteSummary) -> dict[str, MetricSummary]:
    """Among metrics of one kind, those with a gate or with errors, or else the one most scored."""
    metrics = suite.metrics
    if len(metrics) <= _FEW_METRICS:
        return metrics
    gated = {gate.metric for gate in suite.gates}
    kinds: dict[object, list[str]] = {}
    for name, metric in metrics.items():
        kind = (metric.layer, metric.family) if metric.family in _ALIKE else name
        kinds.setdefault(kind, []).append(name)
    chosen = set()
    for names in kinds.values():
        # An exact match is too rare among long answers to stand for its kind.
        usual = max(names, key=lambda name: (name != "exact_match", metrics[name].scored))
        chosen.update([name for name in names if name in gated or metrics[name].errors] or [usual])
    return {name: metric for name, metric in metrics.items() if name in chosen}
