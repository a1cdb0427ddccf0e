"""Holds damaged replies to the gates, with the undamaged ones as their baseline."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

import msgspec

from rag_eval_pipeline.metrics.scoring import score_cases
from rag_eval_pipeline.stages.attempts.attempts import Pool
from rag_eval_pipeline.stages.deciding.scorer import Scorer, todays_yardstick
from rag_eval_pipeline.store.attempts import Manifest
from rag_eval_pipeline.verdict.comparison import Pairing, Side, Yardstick
from rag_eval_pipeline.verdict.damages import DAMAGES, OWN_DAMAGES, damaged
from rag_eval_pipeline.verdict.decide import decide
from rag_eval_pipeline.verdict.gates import Gate, GateResult
from rag_eval_pipeline.verdict.rounds import as_if_steady
from rag_eval_pipeline.verdict.rules.golden_set import Exact

Finding = Literal["fires", "cannot fire", "already fails", "error"]
_UNDAMAGED: dict[str, Finding] = {"fail": "already fails", "error": "error"}


class GateTest(msgspec.Struct, kw_only=True):
    name: str
    metric: str | None
    blocking: bool
    finding: Finding
    # What the gate says of the undamaged replies.
    undamaged: str
    caught: list[str] = []
    # Damages that left it nothing to score, which stops a run as an error.
    errored: list[str] = []
    # Damages that made its cases worse without failing it, each with the gate's own words.
    missed: dict[str, str] = {}


def gates_on_replies(gates: Sequence[Gate]) -> list[Gate]:
    return [gate for gate in gates if all(rule.reads != "graph" for rule in gate.rules)]


def try_gates(scorer: Scorer, pool: Pool) -> list[GateTest]:
    """Nothing is written to the ledger, and the damaged replies are not stored."""
    yardstick = todays_yardstick(scorer, pool)
    gates = gates_on_replies(scorer.suite.gates_with(yardstick.metrics))
    if not any(map(_is_exact, gates)):
        gated = {gate.metric.name for gate in gates if gate.metric}
        yardstick = replace(yardstick, metrics=[m for m in yardstick.metrics if m.name in gated])
    intact = scorer.side(pool.first_alone(), yardstick)
    undamaged = decide(gates, yardstick, intact, intact)
    gates, tests = undamaged.held, list(map(_untested, undamaged.gates))
    states = list(zip(gates, tests, strict=True))
    for damage, cases, side, tried in _trials(scorer, pool.attempts[0], yardstick, intact, states):
        decision = decide(gates, cases, as_if_steady(side), as_if_steady(intact))
        results = {result.name: result for result in decision.gates}
        for gate, test in states:
            if gate not in tried or (result := results.get(gate.name)) is None:
                continue
            if result.verdict == "fail":
                test.finding = "fires"
                test.caught.append(damage)
            elif result.verdict == "error":
                test.errored.append(damage)
            elif _was_harmed(gate, cases, intact, side):
                test.missed[damage] = f"{result.verdict}: {result.message}"
    return tests


def _untested(result: GateResult) -> GateTest:
    return GateTest(
        name=result.name,
        metric=result.metric,
        blocking=result.blocking,
        finding=_UNDAMAGED.get(result.verdict, "cannot fire"),
        undamaged=result.message,
    )


def _trials(
    scorer: Scorer,
    attempt: Manifest,
    yardstick: Yardstick,
    intact: Side,
    states: Sequence[tuple[Gate, GateTest]],
) -> Iterator[tuple[str, Yardstick, Side, list[Gate]]]:
    """Each damage, with the gates that it is tried on. `states` are read as they are filled in."""
    cases = list(yardstick.cases)
    outcomes = scorer.attempts.replies(attempt).of(cases)
    context = scorer.context(attempt)
    for name, damage in (DAMAGES | OWN_DAMAGES).items():
        tried = [gate for gate, test in states if _open(gate, test)]
        if name in OWN_DAMAGES:
            tried = [gate for gate in tried if _is_own(gate)]
        broken = damaged(outcomes, cases, damage)
        if broken == outcomes:
            continue
        scores = dict(intact.scores)
        for metric in yardstick.metrics:
            if any(
                _is_exact(gate) or (gate.metric and gate.metric.name == metric.name)
                for gate in tried
            ):
                column = score_cases(metric, cases, broken, context, attempt.k)
                scores[metric.name] = {score.case_id: score for score in column}
        yield name, yardstick, replace(intact, scores=scores), tried
    # No damage need touch what a function measures, so its gates are also tried on bad scores.
    if own := [gate for gate, test in states if _is_own(gate) and _open(gate, test)]:
        yield "worst scores", yardstick, _at_worst(intact, yardstick), own
    # A golden set cannot be empty, so one case stays: the one that the fewest tags would miss.
    kept = min(cases, key=lambda case: len(case.tags))
    guarding = [
        gate
        for gate, test in states
        if (gate.config.max_removed is not None or _is_exact(gate))
        and test.finding not in _UNDAMAGED.values()
    ]
    if guarding:
        yield "remove cases", replace(yardstick, cases=[kept]), intact, guarding


def _is_own(gate: Gate) -> bool:
    return gate.metric is not None and gate.metric.family == "own"


def _at_worst(side: Side, yardstick: Yardstick) -> Side:
    """With each function's scores at the bad end of its range; without one, at False or True."""
    scores = dict(side.scores)
    for metric in (metric for metric in yardstick.metrics if metric.family == "own"):
        worst = float(not metric.higher_is_better) if metric.worst is None else metric.worst
        scores[metric.name] = {
            id_: msgspec.structs.replace(score, value=worst, samples=(worst,) * len(score.samples))
            if score.samples
            else score
            for id_, score in scores[metric.name].items()
        }
    return replace(side, scores=scores)


def _is_exact(gate: Gate) -> bool:
    return any(isinstance(rule, Exact) for rule in gate.rules)


def _open(gate: Gate, test: GateTest) -> bool:
    costly = _is_exact(gate) or (gate.metric is not None and gate.metric.model_scored)
    return test.finding == "cannot fire" or (test.finding == "fires" and not costly)


def _was_harmed(gate: Gate, yardstick: Yardstick, intact: Side, side: Side) -> bool:
    if side is intact:
        return True
    pairing, covered = Pairing(yardstick, intact, side), gate.covered(yardstick.cases)
    return gate.metric is not None and bool(pairing.pairs(gate.metric, covered).worse)
