"""`max_drop` on one look at the pairs, and the words for a drop. docs/verdict.md has the method."""

import math
from dataclasses import replace
from statistics import fmean

from rag_eval_pipeline.errors import counted
from rag_eval_pipeline.metrics.base import TOLERANCE
from rag_eval_pipeline.verdict.gates import Gate, GateResult
from rag_eval_pipeline.verdict.pairs import Pairs
from rag_eval_pipeline.verdict.statistics import FALSE_ALARMS, cases_to_settle

INSTEAD = "Use 'max_worse', which needs no test, or add cases."
# Advice to write this many times as many cases helps nobody.
_OUT_OF_REACH = 100


def max_drop_result(gate: Gate, pairs: Pairs, margin: float, tests: int = 1) -> GateResult:
    drops, worse, count = pairs.drops, pairs.worse, len(pairs.ids)
    drop, bound, seen = fmean(drops), pairs.largest_drop, seen_drop(pairs)
    figures = {"value": drop, "cases": count, "failing_cases": worse, "margin": margin}
    if not worse:
        moved = "got worse" if any(drops) else "moved"
        return gate.result("pass", f"None of {counted(count, 'case')} {moved}.", **figures)
    figures["largest_drop"] = bound if math.isfinite(bound) else None
    if bound <= margin + TOLERANCE:
        return gate.result("pass", f"{seen}; a drop beyond {margin:g} is ruled out.", **figures)
    if drop > margin + TOLERANCE:
        p_value, level = pairs.p_value(tests)
        figures["p_value"] = p_value
        if p_value <= level:
            # The interval beside it spans other questions too, and so may still hold zero.
            repeated = any(len(repeats) > 1 for repeats in (*pairs.before, *pairs.after))
            beyond = "the noise between repeats" if repeated else "chance"
            message = f"{seen}, beyond the margin of {margin:g} and beyond {beyond}"
            return gate.result("fail", f"{message} ({chance_of(p_value)}).", **figures)
    deals = sum(
        math.log(math.comb(len(a) + len(b), len(a)))
        for a, b in zip(pairs.before, pairs.after, strict=True)
    )
    if gate.blocking and deals < math.log(tests / FALSE_ALARMS):
        message = (
            f"{seen}: with so few shared cases this gate could not fail even if every one broke. "
            "Use 'max_worse', evaluate the baseline on today's cases, or accept this commit."
        )
        return gate.result("error", message, **figures)
    if gate.blocking and not _could_fail(pairs, margin, tests):
        message = (
            f"{seen}, but the baseline scores on so few shared cases that this gate could not "
            f"fail even if every case broke. {INSTEAD}"
        )
        return gate.result("inconclusive", message, kind="could not fail", **figures)
    return inconclusive_result(gate, pairs, bound, tests, margin)


def inconclusive_result(
    gate: Gate, pairs: Pairs, bound: float, tests: int, margin: float | None = None
) -> GateResult:
    """Says which kind it is, and what to do."""
    margin = (gate.config.max_drop or 0.0) if margin is None else margin
    drop, seen = fmean(pairs.drops), seen_drop(pairs)
    p_value, level = (1.0, 0.0) if pairs.clearly_no_drop else pairs.p_value(tests)
    needed = cases_to_settle(pairs.unit_drops, margin, tests)
    needed = needed and math.ceil(needed * len(pairs.ids) / len(pairs.unit_drops))
    needed = needed if needed and needed <= _OUT_OF_REACH * len(pairs.ids) else None
    again = " Without 'confirm: false', the cases that moved are asked again." * gate.could_confirm
    if drop <= margin + TOLERANCE and p_value <= FALSE_ALARMS:
        kind = "at the margin"
        message = (
            f"{seen}: worse for certain, by about your margin of {margin:g}. Look at the cases "
            "that moved, and mend them or accept the commit; a smaller margin would fail it."
        )
    elif drop > margin + TOLERANCE and p_value <= level * gate.tests:
        kind = "shared chance"
        message = (
            f"{seen} ({chance_of(p_value)}). This gate alone would fail, but {gate.tests} gates "
            f"share the chance of a false alarm. Mark the lesser ones 'blocking: false'.{again}"
        )
    else:
        kind = "too few cases"
        advice = f"About {needed:,} cases would settle it." if needed else "It lies at the margin."
        message = f"{seen}; a drop of up to {bound:.4f} is not ruled out. {advice}{again}"
    return gate.result(
        "inconclusive",
        message,
        kind=kind,
        value=drop,
        cases=len(pairs.ids),
        failing_cases=pairs.worse,
        margin=margin,
        largest_drop=bound if math.isfinite(bound) else None,
        p_value=pairs.p_value(tests)[0]
        if drop > margin + TOLERANCE and not gate.confirms
        else None,
        cases_needed=needed,
    )


def seen_drop(pairs: Pairs) -> str:
    drop, groups = fmean(pairs.drops), f" in {len(pairs.units):,} groups" if pairs.units else ""
    cases = counted(len(pairs.ids), "case")
    return f"{'Worse' if drop > 0 else 'Better'} by {abs(drop):.4f} over {cases}{groups}"


def chance_of(p_value: float) -> str:
    return "p < 0.0001" if p_value < 1e-4 else f"p = {p_value:.4f}"


def _could_fail(pairs: Pairs, margin: float, tests: int) -> bool:
    worst = pairs.metric.worst
    if worst is None:
        return True
    broken = replace(pairs, after=[(worst,) * len(repeats) for repeats in pairs.after])
    if fmean(broken.drops) <= margin + TOLERANCE:
        return False
    p_value, level = broken.p_value(tests)
    return p_value <= level
