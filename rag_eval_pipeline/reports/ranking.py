"""What `compare` found among its sides, and the words for it in the terminal and on the page."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from rag_eval_pipeline.errors import counted
from rag_eval_pipeline.reports.wording import figure, interval, signed
from rag_eval_pipeline.verdict.comparison import Comparison
from rag_eval_pipeline.verdict.gates import GateResult, Verdict
from rag_eval_pipeline.verdict.leaders import Field
from rag_eval_pipeline.verdict.summary import Latency


class Contender(msgspec.Struct, kw_only=True):
    """A suite or variant at a commit."""

    suite: str
    commit: str
    subject: str = ""
    # Those of its target's settings that are not the same on every side.
    settings: dict[str, Any]
    latency_ms: Latency | None
    # Gates that it fails by itself, with no baseline: the gate's name to the reason.
    failed_gates: dict[str, str]
    # It fails a blocking gate on `checks`. Unlike a poor score, that fails a sweep too.
    broke_checks: bool = False


class Ranking(msgspec.Struct, kw_only=True):
    """Several sides, scored by the same cases and metrics."""

    # The metric that orders the sides.
    metric: str
    # The side with the best mean on it, and those that cannot be told from that one.
    best: str
    tied: list[str]
    # Best first.
    sides: dict[str, Contender]
    metrics: dict[str, Field]
    # The worst among the sides. Only a broken check, or an error, is worse than a pass.
    verdict: Verdict = "pass"
    warnings: list[str]
    errors: list[str]
    # Where the HTML page is.
    page: str | None = None


class CaseChange(msgspec.Struct):
    id: str
    question: str
    # Metric name to its value before and after, for those that moved this way.
    metrics: dict[str, tuple[float, float]]


class HeadToHead(msgspec.Struct, kw_only=True):
    """The second of two sides, held to the first by its gates."""

    verdict: Verdict
    comparison: Comparison
    gates: list[GateResult]
    errors: list[str]
    notices: list[str]
    worse: list[CaseChange]
    better: list[CaseChange]


def gates_have_spoken(result: HeadToHead) -> bool:
    """Then the ranking's own test, which is another one, must not seem to overrule them."""
    return any(gate.verdict == "fail" or gate.p_value is not None for gate in result.gates)


def verdict_sentence(first: str, second: str, result: HeadToHead) -> str:
    blocking = [gate.verdict for gate in result.gates if gate.blocking]
    share = f"{blocking.count(result.verdict):,} of {counted(len(blocking), 'blocking gate')}"
    if result.verdict == "error":
        return f"{second} could not be compared with {first}."
    if not blocking:
        return f"No gate can block {second}."
    if result.verdict == "inconclusive":
        return f"{share} cannot tell whether {second} is worse than {first}."
    return f"{second} {'fails' if result.verdict == 'fail' else 'passes'} {share} against {first}."


def headline(ranking: Ranking) -> str:
    """It names a winner only where the cases show one, and never hides that one's failed gate."""
    failed = (
        f" But {ranking.best} fails a gate." if ranking.sides[ranking.best].failed_gates else ""
    )
    return _leader(ranking) + failed


def _leader(ranking: Ranking) -> str:
    field, metric = ranking.metrics[ranking.metric], ranking.metric
    two = len(field.sides) == 2
    if len(field.sides) == 1:
        return f"Only {ranking.best} has scores on {metric}."
    if not field.differs:
        return f"{'Both' if two else 'All'} sides score the same on {metric}."
    if not ranking.tied:
        return f"{ranking.best} is {'better' if two else 'best'} on {metric}."
    tied = _listed(ranking.tied) if two or field.at("behind") else "the others"
    return f"{ranking.best} has the best mean on {metric}, but {tied} cannot be told from it."


def findings(ranking: Ranking) -> Iterator[str]:
    """What else matters to someone who is about to choose."""
    field = ranking.metrics[ranking.metric]
    if ranking.errors:
        yield "Cases that could not be scored count as the worst. Mend the errors before choosing."
    for winner in field.sides:
        if behind := [name for name, placing in field.sides.items() if placing.beaten_by == winner]:
            ahead = "it" if winner == ranking.best else winner
            yield f"Behind {ahead}, beyond chance: {_listed(behind)}."
    change = field.sides[ranking.tied[0]].change if ranking.tied else None
    if change and (change.worse or change.better):
        yield (
            f"The nearest, {ranking.tied[0]}, differs by {signed(change.delta)} "
            f"({interval(change.interval, signed)}, uncorrected). It is worse on {change.worse:,} "
            f"and better on {change.better:,} of {counted(change.cases, 'case')}."
        )
    for name, other in ranking.metrics.items():
        if ranking.best in other.sides and (rival := other.sides[ranking.best].beaten_by):
            means = (figure(other.sides[side].mean) for side in (ranking.best, rival))
            yield f"On {name}, {ranking.best} is behind {rival}: {' against '.join(means)}."
    times = {name: ranking.sides[name].latency_ms for name in (ranking.best, *ranking.tied)}
    medians = {name: latency.p50 for name, latency in times.items() if latency}
    if ranking.tied and len(medians) == len(times):
        fastest = min(medians, key=medians.__getitem__)
        # A smaller gap may be the machine's load.
        if medians[fastest] * 1.5 + 20 < medians[ranking.best]:
            yield (
                f"Of those that cannot be told from it, {fastest} is the fastest: a median of "
                f"{milliseconds(medians[fastest])} against {milliseconds(medians[ranking.best])}."
            )


def gate_failures(ranking: Ranking) -> Iterator[str]:
    for name, side in ranking.sides.items():
        for gate, message in side.failed_gates.items():
            yield f"{name} fails the gate '{gate}': {message}"


def method(ranking: Ranking) -> str:
    return (
        f"Each side is tested against the others, case by case, corrected for {len(ranking.sides)} "
        "sides but not for the number of metrics. Intervals are at 95%, each for its own figure."
    )


def milliseconds(value: float) -> str:
    return f"{value:,.0f} ms" if value >= 10 else f"{value:.2g} ms"


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
