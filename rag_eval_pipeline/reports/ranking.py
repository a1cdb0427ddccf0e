"""What `compare` found among its sides, in words and as a page."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from rag_eval_pipeline.errors import counted
from rag_eval_pipeline.reports.html.page import render_page
from rag_eval_pipeline.reports.wording import (
    VERDICT_WORDS,
    figure,
    interval,
    meaning_of,
    short_commit,
    signed,
)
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
    # The side fails a blocking gate on `checks`. Unlike a poor score, that fails a sweep too.
    broke_checks: bool = False


class SideRanking(msgspec.Struct, kw_only=True):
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
    """What the gates say of the second of two sides, with the first side as its baseline."""

    verdict: Verdict
    comparison: Comparison
    gates: list[GateResult]
    errors: list[str]
    notices: list[str]
    worse: list[CaseChange]
    better: list[CaseChange]


def gates_have_spoken(result: HeadToHead) -> bool:
    """If so, the ranking's own test is not shown: it is another test, and could contradict them."""
    return any(gate.verdict == "fail" or gate.p_value is not None for gate in result.gates)


def verdict_sentence(names: Sequence[str], result: HeadToHead) -> str:
    first, second = map(short_commit, names)
    blocking = [gate.verdict for gate in result.gates if gate.blocking]
    share = f"{blocking.count(result.verdict):,} of {counted(len(blocking), 'blocking gate')}"
    if result.verdict == "error":
        return f"{second} could not be compared with {first}."
    if not blocking:
        return f"No gate can block {second}."
    if result.verdict == "inconclusive":
        return f"{share} cannot tell whether {second} is worse than {first}."
    return f"{second} {'fails' if result.verdict == 'fail' else 'passes'} {share} against {first}."


def headline(ranking: SideRanking) -> str:
    """Names a winner only where the cases show one, and says so if the winner fails a gate."""
    failed = (
        f" But {ranking.best} fails a gate." if ranking.sides[ranking.best].failed_gates else ""
    )
    return _leader(ranking) + failed


def _leader(ranking: SideRanking) -> str:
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


def findings(ranking: SideRanking) -> Iterator[str]:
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


def gate_failures(ranking: SideRanking) -> Iterator[str]:
    for name, side in ranking.sides.items():
        for gate, message in side.failed_gates.items():
            yield f"{name} fails the gate '{gate}': {message}"


def method(ranking: SideRanking) -> str:
    return (
        f"Each side is tested against the others, case by case, corrected for {len(ranking.sides)} "
        "sides but not for the number of metrics. Intervals are at 95%, each for its own figure."
    )


def milliseconds(value: float) -> str:
    return f"{value:,.0f} ms" if value >= 10 else f"{value:.2g} ms"


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


# The page: one table of all sides, and each metric's intervals drawn to scale.


# What each mark says. The legend, the table and the plots all read it from here.
_MARKS = {
    "best": "best mean",
    "tied": "cannot be told from the best",
    "behind": "behind, beyond chance",
    "same": "the same in every case",
    "fail": "fails a gate",
}


@dataclass(frozen=True)
class _Whisker:
    """Places along a plot, as SVG lengths."""

    low: str
    point: str
    high: str


@dataclass(frozen=True)
class _DifferencePlot:
    """Each side's difference from the best, which lies at `zero`."""

    zero: str
    bars: dict[str, _Whisker]


def ranking_html(
    title: str, ranking: SideRanking, names: Sequence[str], result: HeadToHead | None
) -> bytes:
    """With two `names`, `result` is what the gates say of the second side against the first."""
    marks = {name: _marks(field) for name, field in ranking.metrics.items()}
    for gate in result.gates if result else ():
        if gate.verdict == "fail" and gate.metric in marks:
            # A gate can fail on cases that the test of the means cannot tell from chance.
            leading = {side: mark for side, mark in marks[gate.metric].items() if mark == "best"}
            marks[gate.metric] = leading | {names[1]: "fail"}
    used = {mark for own in marks.values() for mark in own.values()}
    settings = {
        name: {
            key: "–" if value is None else json.dumps(value, ensure_ascii=False).strip('"')
            for key, value in side.settings.items()
        }
        for name, side in ranking.sides.items()
    }
    return render_page(
        "ranking.html",
        styles=["report", "ranking"],
        scripts=["common"],
        data={},
        title=title,
        ranking=ranking,
        names=names,
        result=result,
        marks=marks,
        legend={mark: meaning for mark, meaning in _MARKS.items() if mark in used},
        headline=headline(ranking),
        verdict_sentence=result and verdict_sentence(names, result),
        findings=None if result and gates_have_spoken(result) else list(findings(ranking)),
        gate_failures=list(gate_failures(ranking)),
        method=method(ranking),
        milliseconds=milliseconds,
        verdict_words=VERDICT_WORDS,
        meaning_of=meaning_of,
        plots={name: _plot(field) for name, field in ranking.metrics.items()},
        settings=settings,
    )


def _marks(field: Field) -> dict[str, str]:
    return {name: side.place if field.differs else "same" for name, side in field.sides.items()}


def _plot(field: Field) -> _DifferencePlot:
    """Differences are drawn, not means: two means' intervals can overlap though one is behind."""
    figures = {}
    for name, placing in field.sides.items():
        delta = placing.change.delta if placing.change else 0.0
        low, high = (placing.change and placing.change.interval) or (delta, delta)
        figures[name] = low, delta, high
    lowest, highest = min(map(min, figures.values())), max(map(max, figures.values()))

    def place(value: float) -> str:
        share = (value - lowest) / (highest - lowest) if highest > lowest else 0.5
        return f"{3 + 94 * share:.1f}%"

    return _DifferencePlot(
        place(0), {name: _Whisker(*map(place, own)) for name, own in figures.items()}
    )
