"""Whether a commit has really gained on a metric, so that its branch's anchor rises to it."""

import math
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from rag_eval_pipeline.metrics.base import TOLERANCE, Metric
from rag_eval_pipeline.verdict.comparison import Pairing
from rag_eval_pipeline.verdict.confirmation import Sorting, moves_of
from rag_eval_pipeline.verdict.decide import Decision
from rag_eval_pipeline.verdict.pairs import Pairs
from rag_eval_pipeline.verdict.rules.default import margins_for
from rag_eval_pipeline.verdict.statistics import FALSE_ALARMS

# Every commit is a chance to be lucky, and a lucky anchor fails the harmless commits after it.
_BY_CHANCE = 0.003


def gains_over(
    decision: Decision, anchors: Iterable[tuple[str, Collection[str]]]
) -> dict[str, list[str]]:
    """By metric, the anchors that the commit has gained on. Each comes with what it holds."""
    pairings = {
        pairing.before.name: pairing
        for pairing in (decision.baseline, *decision.anchors)
        if pairing
    }
    found: dict[str, list[str]] = {}
    for commit, held in anchors:
        pairing = pairings.get(commit)
        for metric in {gate.metric for gate in decision.held} if pairing else ():
            # Times move together within a run, so a quiet minute would look like a gain.
            is_held = metric and metric.name in held and metric.family != "speed"
            if pairing and metric and is_held and has_gained(pairing, metric):
                found.setdefault(metric.name, []).append(commit)
    return dict(sorted(found.items()))


def has_gained(pairing: Pairing, metric: Metric[Any]) -> bool:
    """It has if the way back would fail a default gate, and luck is ruled out."""
    pairs = pairing.pairs(metric)
    if not pairs.better:
        return False
    back = _way_back(pairs)
    forward = Sorting(pairs, FALSE_ALARMS)
    if not forward.is_steady:
        whole, sorting = back.with_repeats, Sorting(back, _BY_CHANCE)
        if sorting.confirmed and sorting.confirmed_drop > 0 and sum(whole.drops) > 0:
            return True
        return math.fsum(whole.drops) > 0 and whole.shows_drop(_BY_CHANCE)
    moves = [move for move in moves_of(back) if move.id not in pairs.redrawn]
    churn = sum(move.drop**2 for move in moves if move.drop < 0)
    churn += sum(move.drop**2 for move in forward.unstable) / 2
    margins = margins_for(back, len(pairing.shared), moves, churn / (forward.reach or 1) ** 2, 1)
    return sum(move.drop for move in moves) / len(back.ids) > margins.confirmed + TOLERANCE


def _way_back(pairs: Pairs) -> Pairs:
    old, new = pairs.extra
    turned = replace(pairs, before=pairs.after, after=pairs.before, extra=(new, old))
    # Only the way forward tells whether the system is steady.
    return replace(turned, agreeing=-1, was_steady=False)
