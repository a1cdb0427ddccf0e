"""The verdict in a sentence, what to do about it, and the lines of a failing test."""

from collections.abc import Sequence

from rag_eval_pipeline.errors import counted, some_of
from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.graph.summary import DIFF, DiffSummary
from rag_eval_pipeline.reports.changes import pattern_lines
from rag_eval_pipeline.reports.model import CaseRow, SuiteReport, SuiteSummary
from rag_eval_pipeline.reports.wording import (
    VERDICT_WORDS,
    figure,
    one_line,
    short_commit,
    with_questions,
)
from rag_eval_pipeline.verdict.gates import GateResult, Verdict
from rag_eval_pipeline.verdict.pairs import MetricChange
from rag_eval_pipeline.verdict.rules.golden_set import EVERY_CASE

_LONGEST = 240
_LONGEST_ERROR = 140
# For the metrics whose name says little: how many of which questions changed, and how.
_IN_PLAIN_WORDS = {
    "answer_correctness": "Answers got worse: {} that had a right answer no longer {} one",
    "answer_outcome": "Answers got worse: {} that had a right answer or a refusal now {} less",
    "false_answer": "Refusals got worse: {} that should be refused now {} an answer",
    "false_refusal": "Refusals got worse: {} that should be answered now {} a refusal",
}
_SUBJECTS = {"retrieval": "Retrieval", "answer": "Answers"}


def status(summary: SuiteSummary) -> tuple[Verdict, str]:
    """The verdict's colour and its word. A run in which any gate failed is never plain green."""
    if summary.verdict == "pass" and any(
        gate.verdict in ("fail", "error") for gate in summary.gates
    ):
        return "inconclusive", "Passed with warnings"
    return summary.verdict, VERDICT_WORDS[summary.verdict]


def verdict_words(summary: SuiteSummary) -> str:
    return summary.verdict + ", with warnings" * (status(summary)[0] != summary.verdict)


def headline(summary: SuiteSummary, commit: str = "") -> str:
    """The verdict in a sentence. With `commit`, a failure also says whether it began there."""
    if summary.errors:
        # The page gives a long error in full, below the headline.
        error = one_line(summary.errors[0])
        cause, stop, _ = error.partition(". ")
        return error if len(error) <= _LONGEST_ERROR else one_line(cause + stop, _LONGEST_ERROR)
    blocking = [gate for gate in summary.gates if gate.blocking]
    deciding = [gate for gate in blocking if gate.verdict == summary.verdict != "pass"]
    warning = [gate for gate in summary.gates if not gate.blocking and gate.verdict == "fail"]
    if summary.verdict != "fail" and warning:
        return f"{_what_failed(summary, warning)} That gate only warns."
    if not deciding:
        return _all_clear(summary, blocking)
    if summary.verdict == "fail":
        return " ".join(filter(None, (_what_failed(summary, deciding), onset(deciding, commit))))
    sentence = _own_words(summary, deciding[0])
    if summary.verdict == "inconclusive" and not any(gate.against for gate in deciding):
        sentence = "There is no baseline yet, so nothing was compared."
    if summary.verdict == "inconclusive" and any(gate.strict for gate in deciding):
        sentence += " Under 'strict', that fails the run."
    return sentence


def onset(failed: Sequence[GateResult], commit: str) -> str:
    """Whether the commit broke these gates or inherited that, in a sentence."""
    known = [gate for gate in failed if gate.since and commit]
    if (gate := max(known, key=lambda gate: gate.since == commit, default=None)) is None:
        return ""
    if gate.against == commit:
        return "This commit did better in an earlier run."
    others = f"{counted(gate.unevaluated, 'commit')} before it that had no run"
    if gate.since == commit:
        return (
            f"It began with this commit, or the {others}." if gate.unevaluated else "It broke here."
        )
    began = f"This is inherited: it began at {short_commit(gate.since or '')}"
    return f"{began}, or the {others}." if gate.unevaluated else f"{began}."


def _what_failed(summary: SuiteSummary, failed: Sequence[GateResult]) -> str:
    """A sentence for the first gate of each kind: retrieval, answers, checks and the rest."""
    told: dict[str, tuple[GateResult, str]] = {}
    for gate in sorted(failed, key=lambda gate: not gate.default):
        if said := _fall(summary, gate):
            told.setdefault(said.partition(":")[0] if gate.default else "", (gate, said))
    if not told:
        return _own_words(summary, failed[0])
    sentences = [one_line(said, _LONGEST) for _, said in told.values()]
    gate, comparison = next(iter(told.values()))[0], summary.comparison
    if gate.default and comparison and gate.against == comparison.against:
        listing = (
            other for other in summary.gates if other.against == gate.against and other.blocking
        )
        every = {id_ for other in listing for id_ in other.failing_cases}
        if len(every) > len(gate.failing_cases):
            sentences.append(f"In all, {len(every):,} cases got worse.")
    return " ".join(sentences)


def _own_words(summary: SuiteSummary, gate: GateResult) -> str:
    """The gate's message, after a sentence that needs none of our terms."""
    subject = _subject(summary, gate)
    opening = {
        "fail": f"{subject} got worse." if gate.against else f"{subject} missed a limit.",
        "inconclusive": f"It is not clear whether {subject.lower()} got worse.",
    }.get(gate.verdict, f"{subject} could not be measured.")
    return f"{opening} {one_line(f'{gate.name}: {gate.message}', _LONGEST)}"


def _subject(summary: SuiteSummary, gate: GateResult) -> str:
    if (metric := summary.metrics.get(gate.metric or "")) is None:
        return "The suite"
    return {"speed": "Speed", "cost": "Cost"}.get(metric.family, _SUBJECTS[metric.layer])


def lead_lines(summary: SuiteSummary, commit: str) -> list[str]:
    """What follows the headline: what the worse cases share, where to look, and what to do."""
    return [*pattern_lines(summary), *filter(None, [next_step(summary, commit)])]


def next_step(summary: SuiteSummary, commit: str) -> str | None:
    """What to do about a failure. An error and an inconclusive gate have their own remedies."""
    failed = [gate for gate in summary.gates if gate.blocking and gate.verdict == "fail"]
    if summary.verdict != "fail" or not failed:
        return None
    if summary.monitoring:
        return "The commit is unchanged, so look at what it depends on: models, index and data."
    if any(gate.against is None for gate in failed):
        return "Mend the system. If the limit or the check is wrong, change that instead."
    began = next((gate.since for gate in failed if gate.since not in (None, commit)), None)
    if began and not any(gate.since == commit for gate in failed):
        return f"Mend or revert {short_commit(began)}; its report has the cause."
    if not Commit.of_key(commit).reproducible or summary.baseline_sha is None:
        return "Mend or revert the change."
    return (
        "Mend or revert the change. If the drop is meant, run: "
        f'rag-eval baseline accept {short_commit(commit)} --reason "…"'
    )


def change_judged_by(summary: SuiteSummary, gate: GateResult) -> MetricChange | None:
    """The change against the baseline, unless the gate judged a tag's cases or the anchor."""
    comparison = summary.comparison
    if comparison is None or gate.against != comparison.against:
        return None
    change = comparison.metrics.get(gate.metric or "")
    return change if change and change.cases == gate.cases else None


def _fall(summary: SuiteSummary, gate: GateResult) -> str | None:
    """What a failed gate found, in plain words. None where only its own message can say."""
    diff = summary.graph.diff if summary.graph else None
    if diff and diff.failures and gate.name == DIFF:
        return diff.failures[0] if diff.extracted else _graph_change(diff)
    if gate.reasons:
        # The gate's own message quotes the replies, which is too much for a headline.
        named = with_questions(some_of(gate.reasons), summary)
        return f"{counted(len(gate.reasons), 'case')} broke a check: {named}."
    metric, change = summary.metrics.get(gate.metric or ""), change_judged_by(summary, gate)
    count = len(gate.failing_cases) or (change.worse if change and (gate.value or 0) > 0 else 0)
    if metric is None or not gate.against or not count:
        return None
    than = (
        ""
        if summary.comparison and gate.against == summary.comparison.against
        else f", against {short_commit(gate.against)}"
    )
    if words := _IN_PLAIN_WORDS.get(gate.metric or ""):
        return f"{words.format(counted(count, 'question'), 'gets' if count == 1 else 'get')}{than}."
    subject = _subject(summary, gate)
    if gate.confirmed and gate.unstable and count == len(gate.confirmed):
        # The means would count the unstable cases as part of the fall.
        return (
            f"{subject} got worse: {gate.metric} is confirmed worse in {count:,} of "
            f"{counted(gate.cases, 'case')}{than}; {len(gate.unstable):,} more vary by themselves."
        )
    cases = f"{count:,} of {counted(gate.cases, 'case')} got worse"
    if change is None or (gate.value or 0) <= 0:
        return f"{subject} got worse: on {gate.metric}, {cases}{than}."
    return (
        f"{subject} got worse: {gate.metric} {'fell' if change.delta < 0 else 'rose'} from "
        f"{figure(change.before)} to {figure(change.after)}; {cases}."
    )


def _graph_change(diff: DiffSummary) -> str | None:
    nodes = [tenant.node_keys for tenant in diff.tenants if tenant.node_keys]
    relations = [tenant.relation_ids for tenant in diff.tenants if tenant.relation_ids]
    lost = _amounts(sum(keys.removed for keys in nodes), sum(ids.removed for ids in relations))
    gained = _amounts(sum(keys.added for keys in nodes), sum(ids.added for ids in relations))
    moves = [f"{verb} {what}" for verb, what in (("lost", lost), ("gained", gained)) if what]
    return f"The knowledge graph {', and '.join(moves)}." if moves else None


def _amounts(nodes: int, relations: int) -> str:
    named = ((nodes, "node"), (relations, "relation"))
    return " and ".join(counted(count, noun) for count, noun in named if count)


def _all_clear(summary: SuiteSummary, blocking: Sequence[GateResult]) -> str:
    if not blocking:
        sentence = "No gate can block this suite."
    elif not any(gate.default and gate.against for gate in blocking):
        sentence = "It is within every limit that you set."
    elif any(gate.failing_cases for gate in blocking):
        sentence = "Some cases moved, but on the whole it is no worse."
    else:
        sentence = "Nothing got worse."
    if others := sum(gate.verdict != "pass" for gate in summary.gates):
        sentence += f" {counted(others, 'non-blocking gate')} did not pass."
    return sentence


def describe_failures(report: SuiteReport) -> list[str]:
    """What went wrong, as lines for a failing test."""
    summary = report.summary
    stopping = [gate for gate in summary.gates if gate.stops_the_run]
    # The gate on every case would only repeat the lines of the cases.
    told = (gate for gate in stopping if gate.name != EVERY_CASE)
    lines = [*summary.errors, *(f"Gate '{gate.name}': {gate.message}" for gate in told)]
    named = {id_ for gate in stopping for id_ in gate.failing_cases}
    gated = {gate.metric for gate in stopping}
    for row in report.cases:
        misses = {name for name, score in row.scores.items() if score.passed is False}
        if row.id in named or misses & gated or row.result == "error":
            lines.append(_case_line(row, misses))
    return lines


def _case_line(row: CaseRow, misses: set[str]) -> str:
    parts = [row.error] if row.error else []
    for name, score in row.scores.items():
        if name in misses or (score.status == "error" and not row.error):
            parts.append(
                f"{name} {figure(score.value)}" + (f" ({score.note})" if score.note else "")
            )
    if row.passed.get("retrieval") is False and row.expected:
        parts.append(f"expected {some_of(row.expected)}, got {some_of(row.returned) or 'nothing'}")
    if row.passed.get("answer") is False and row.answer:
        parts.append(f"answered '{one_line(row.answer, 120)}'")
    return f"{row.id} ({one_line(row.question, 80)}): {row.cause or row.result}. {'; '.join(parts)}"
