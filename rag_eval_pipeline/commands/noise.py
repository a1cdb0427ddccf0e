"""Asks one commit twice, and sets the two askings against each other."""

from dataclasses import replace

import msgspec

from rag_eval_pipeline.config import GateConfig
from rag_eval_pipeline.errors import RagEvalError, counted
from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.stages.deciding.confirming import most_calls
from rag_eval_pipeline.stages.deciding.scorer import Scorer, todays_yardstick
from rag_eval_pipeline.verdict.comparison import Pairing, Side, Yardstick
from rag_eval_pipeline.verdict.gates import Gate
from rag_eval_pipeline.verdict.noise import USUAL_MARGIN, AskingTerms, GateNoise, measure_noise
from rag_eval_pipeline.verdict.pairs import Pairs
from rag_eval_pipeline.verdict.rules.table import make_gate


class SuiteNoise(msgspec.Struct, kw_only=True):
    repeats: int
    gates: list[GateNoise] = []
    warnings: list[str] = []
    errors: list[str] = []


def ask_twice(scorer: Scorer, commit: Commit) -> SuiteNoise:
    """Both attempts stay in the store, and pool with the commit's others as repeats."""
    plan, attempts = scorer.suite.plan, scorer.attempts
    for metric in plan.metrics.values():
        metric.check()
    pools = [attempts.ask_in_full(commit).first_alone() for _ in range(2)]
    yardstick = todays_yardstick(scorer, pools[0])
    held = scorer.suite.gates_with(yardstick.metrics)
    gates = [gate for gate in held if gate.metric and (gate.config.limits or gate.is_default)]
    gates = gates or plan.together(_stand_ins(yardstick))
    gated = {gate.metric.name for gate in gates if gate.metric}
    yardstick = replace(
        yardstick, metrics=[metric for metric in yardstick.metrics if metric.name in gated]
    )
    first, second = (scorer.side(pool, yardstick) for pool in pools)
    found = SuiteNoise(repeats=plan.repeats)
    if plan.recorded:
        found.warnings.append(
            "The replies come from a file, which reads the same every time. These figures say "
            "nothing about the noise of the system that wrote it."
        )
    terms = AskingTerms(plan.repeats, most_calls(scorer.suite, gates), plan.can_ask_earlier_commits)
    own = {gate.name for gate in plan.gates}
    with scorer.workspace.progress.task("Simulating the gates", len(gates)) as advance:
        for gate in gates:
            try:
                pairs = _both_ways(gate, yardstick, first, second)
                if pairs.ids:
                    found.gates.append(measure_noise(gate, yardstick.cases, pairs, terms))
                elif not gate.is_default:
                    raise RagEvalError(f"'{gate.name}' scored no case, so its noise is unknown.")
            except RagEvalError as error:
                (found.errors if gate.name in own else found.warnings).append(str(error))
            advance(1)
    if not found.gates and not found.errors and not plan.gates:
        found.errors.append("No metric scored any case.")
    return found


def _stand_ins(yardstick: Yardstick) -> list[Gate]:
    """For a suite with `gates: []`. A metric with no top, such as a time, has no usual margin."""
    margins = ((metric, USUAL_MARGIN if metric.highest else 0) for metric in yardstick.metrics)
    return [
        make_gate(GateConfig(metric=metric.name, name=metric.name, max_drop=margin), metric)
        for metric, margin in margins
    ]


def _both_ways(gate: Gate, yardstick: Yardstick, first: Side, second: Side) -> Pairs:
    """Neither asking is the baseline: a score that only one of them has is a move either way."""
    if gate.metric is None:
        raise RagEvalError(f"'{gate.name}' has no metric.")
    cases = gate.covered(yardstick.cases)
    ways = Pairing(yardstick, first, second), Pairing(yardstick, second, first)
    pairs, back = (way.pairs(gate.metric, cases) for way in ways)
    failed = {score.case_id: score.note for score in (*pairs.unscored, *back.unscored)}
    if len(failed) > yardstick.errors_allowed:
        why = next(iter(failed.values()))
        raise RagEvalError(
            f"'{gate.name}': {counted(len(failed), 'case')} could not be scored: {why}"
        )
    lost = set(back.lost)
    for id_, new, old in zip(back.ids, back.before, back.after, strict=True):
        if id_ in lost:
            pairs.ids.append(id_)
            pairs.before.append(old)
            pairs.after.append(new)
    return pairs
