"""The default gates: which metrics they guard, and the rule that needs no margin."""

import math
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import Any

from rag_eval_pipeline.config import GateConfig
from rag_eval_pipeline.errors import counted
from rag_eval_pipeline.metrics.assessed import Judged
from rag_eval_pipeline.metrics.base import SPENT, Metric
from rag_eval_pipeline.metrics.judged import OUTCOME
from rag_eval_pipeline.metrics.refusals import is_refusal
from rag_eval_pipeline.records import Case
from rag_eval_pipeline.verdict.comparison import Pairing
from rag_eval_pipeline.verdict.confirmation import Move, moves_of, reach_of
from rag_eval_pipeline.verdict.gates import Gate, GateResult
from rag_eval_pipeline.verdict.pairs import Pairs
from rag_eval_pipeline.verdict.rules.changes import ChangeRule, look_at
from rag_eval_pipeline.verdict.rules.drops import (
    Margins,
    RuleOutcome,
    chance_of,
    inconclusive_result,
    seen_drop,
)
from rag_eval_pipeline.verdict.statistics import FALSE_ALARMS, normal_quantile

# As shares of the metric's scale. Where no case broke, a drop up to the first is let through.
# A drop of the second fails, whatever was gained elsewhere; a judge's own mistakes double that.
_SLIGHT, _CLEAR = 0.02, 0.05
# Of the metrics that the labels bring, these tell all that the others do.
_GUARDED = (
    *("answer_correctness", OUTCOME, "answer_coverage", "false_answer", "false_refusal", "rubric"),
    *("nDCG", "retrieval_coverage", "citation_validity", "assessed_relevance"),
)
# With no cut-off it sees all that the target returns, however much that is.
WHOLE_LIST = "Recall"


class NoWorse(ChangeRule):
    """The net change may not be a loss. docs/verdict.md has the method."""

    is_tested = True

    def pairs(self, gate: Gate, pairing: Pairing, *, reworded: bool = False) -> Pairs:
        """A refusal has no citation or claim to score, and counts once, where refusals do."""
        pairs, replies = super().pairs(gate, pairing, reworded=reworded), pairing.after.replies
        refused = {id_ for id_ in pairs.lost if (reply := replies.get(id_)) and is_refusal(reply)}
        is_answer = pairs.metric.layer == "answer"
        return pairs.only(set(pairs.ids) - refused) if refused and is_answer else pairs

    def confirmed(self, gate: Gate, pairing: Pairing, pairs: Pairs) -> RuleOutcome:
        look = look_at(gate, pairing, pairs)
        peers = (pairing.pairs(metric) for metric in gate.peers)
        sortings = [
            look.sorting,
            *(look_at(gate, pairing, own).sorting for own in peers if own.ids),
        ]
        churn = max(sorting.churn / (sorting.reach or 1) ** 2 for sorting in sortings)
        margins = margins_for(
            pairs,
            len(pairing.shared),
            look.sorting.confirmed or look.sorting.unchecked,
            churn,
            gate.tests,
        )
        unsettled = (move for other in sortings[1:] for move in other.worth_asking if move.drop < 0)
        return look.max_drop(margins, list(unsettled) if look.sorting.confirmed else ())

    def unconfirmed(self, gate: Gate, pairing: Pairing, pairs: Pairs) -> GateResult:
        """With nobody to ask again, only a test can tell a drop from chance."""
        margins = margins_for(pairs, len(pairing.shared), moves_of(pairs), 0, gate.tests)
        drop, bound, seen = fmean(pairs.drops), pairs.largest_drop, seen_drop(pairs)
        figures: dict[str, Any] = {"value": drop, "cases": len(pairs.ids), "margin": margins.tested}
        figures |= {"failing_cases": pairs.worse}
        if not pairs.worse:
            moved = "got worse" if any(pairs.drops) else "moved"
            return gate.result(
                "pass", f"None of {counted(len(pairs.ids), 'case')} {moved}.", **figures
            )
        if drop > margins.confirmed and not pairs.clearly_no_drop:
            p_value, level = pairs.p_value(gate.tests * pairing.comparisons)
            if p_value <= level:
                said = f"{seen}, beyond chance ({chance_of(p_value)})."
                return gate.result("fail", said, p_value=p_value, **figures)
        if drop <= margins.confirmed and bound <= margins.ruled_out:
            said = f"{seen}; a drop beyond {margins.ruled_out:g} is ruled out."
            return gate.result("pass", said, largest_drop=bound, **figures)
        result = inconclusive_result(gate, pairs, bound, gate.tests, margins.tested)
        result.kind = "too few cases"
        result.message = f"{seen}; too few cases moved to tell that from chance."
        return result


def margins_for(
    pairs: Pairs, cases: int, moves: Iterable[Move], churn: float, tests: int
) -> Margins:
    """`churn` is the sum of the squared gains, on a scale of 1, in a suite of so many `cases`.

    Where a change only shuffles its cases, the losses mirror the gains. So the gains tell how large
    a net loss such a shuffle can bring. With no gain, that is none.
    """
    metric, count = pairs.metric, len(pairs.ids)
    # A metric with no top is measured by its own size.
    reach = reach_of(metric) or fmean(abs(fmean(own)) for own in pairs.before) or 1
    most = _CLEAR * (2 if metric.model_scored else 1) * max(cases, count) - 1e-6
    shuffle = normal_quantile(1 - FALSE_ALARMS / tests) * math.sqrt(2 * churn)
    traded = reach * min(shuffle, most) / count
    slight = max(_SLIGHT * reach, traded)
    has_broken = any(move.is_break(metric) for move in moves)
    return Margins(traded if has_broken else slight, slight, _CLEAR * reach)


def default_gates(metrics: Sequence[Metric[Any]], listed: bool) -> list[Gate]:
    """With `listed`, the suite has named its `metrics`, and each that measures quality is held."""

    def is_guarded(metric: Metric[Any]) -> bool:
        if listed:
            return metric.family not in (*SPENT, "checks") and not isinstance(metric, Judged)
        return metric.name == WHOLE_LIST or metric.name.partition("@")[0] in _GUARDED

    guarded = sorted(filter(is_guarded, metrics), key=_urgency)
    has_outcome = any(metric.name == OUTCOME for metric in guarded)
    return [
        default_gate(
            metric,
            [peer for peer in guarded if peer is not metric and _are_peers(metric, peer)],
            # Where the answers are judged, a refusal in place of a wrong answer is no loss.
            _has_no_reference if has_outcome and metric.name == "false_refusal" else None,
        )
        for metric in guarded
    ]


def default_gate(
    metric: Metric[Any],
    peers: Sequence[Metric[Any]] = (),
    only: Callable[[Case], bool] | None = None,
) -> Gate:
    config = GateConfig.model_construct(metric=metric.name)
    return Gate(config, (NoWorse(),), metric, is_default=True, peers=tuple(peers), only=only)


def _are_peers(metric: Metric[Any], peer: Metric[Any]) -> bool:
    """Whether a case that gains on `peer` can trade places with one that loses on `metric`."""
    # More answers gain on these, also where the answers are wrong.
    rewards_answering = peer.name in ("false_refusal", "abstention", "citation_validity", "cited")
    return peer.layer == metric.layer and peer.family != "similarity" and not rewards_answering


def _has_no_reference(case: Case) -> bool:
    return not any(map(str.strip, case.answers))


def _urgency(metric: Metric[Any]) -> int:
    """A headline tells of the first gate that fails."""
    name = metric.name.partition("@")[0]
    return _GUARDED.index(name) if name in _GUARDED else len(_GUARDED)
