"""Whether a metric's pairs show a drop: on one look, or with the replies that `confirm` added.

docs/verdict.md and docs/confirming.md have the method.
"""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from msgspec.structs import replace

from rag_eval_pipeline.errors import counted, some_of
from rag_eval_pipeline.metrics.base import TOLERANCE
from rag_eval_pipeline.verdict.confirmation import Move, Sorting, tally
from rag_eval_pipeline.verdict.gates import Doubt, Gate, GateResult, Verdict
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
            # The report's interval spans other questions too, and so may still hold zero.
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
    """The result of a gate that neither passes nor fails, with the reason and what to do."""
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
    broken = dataclasses.replace(pairs, after=[(worst,) * len(repeats) for repeats in pairs.after])
    if fmean(broken.drops) <= margin + TOLERANCE:
        return False
    p_value, level = broken.p_value(tests)
    return p_value <= level


_NAMED = 3
_MORE_CALLS = "Run it again, or raise 'max_calls' under 'confirm'."
# A p-value this far under its level is not worth another look.
_BEYOND_DOUBT = 50


@dataclass(frozen=True)
class Margins:
    """The drops in the mean that decide a gate."""

    # The gate fails if confirmed cases lose more than the first, or a test shows the second.
    confirmed: float
    tested: float
    # The gate passes where a drop beyond this is ruled out.
    ruled_out: float

    @classmethod
    def of(cls, margin: float) -> "Margins":
        return cls(margin, margin, margin)


@dataclass(frozen=True)
class RuleOutcome:
    result: GateResult
    # None where no further reply is worth its cost.
    doubt: Doubt | None = None


@dataclass(frozen=True)
class Look:
    """One gate's view of one comparison, with all the replies so far."""

    gate: Gate
    pairs: Pairs
    sorting: Sorting
    # Into how many parts the chance of a false alarm is split: among the gates, among the baseline
    # and the anchors, and between the two ways to fail, by confirmed cases and by the mean.
    shares: int

    def max_worse(self) -> RuleOutcome:
        """The gate passes only once neither the worse cases nor the mean are in doubt."""
        sorting, whole, allowed = self.sorting, self.pairs.with_repeats, self.gate.config.max_worse
        allowed, cases = allowed or 0, counted(len(whole.ids), "case")
        suspects = [move for move in sorting.worth_asking if move.drop > 0]
        unchecked = [] if sorting.is_noisy else [move for move in suspects if not move.varies]
        count = len(sorting.confirmed) + len(unchecked)
        message = f"{count:,} of {cases} got worse ({allowed:,} allowed)"
        if unchecked:
            message += f", {len(unchecked):,} of them with too few replies to confirm it"
        if sorting.unstable:
            message += f"; {len(sorting.unstable):,} more vary by themselves"
        is_firm = len(sorting.confirmed) > allowed
        if count > allowed:
            return RuleOutcome(
                self._result("fail", f"{message}."), Doubt(sorting.open, is_firm=is_firm)
            )
        # A mean that falls by more than the allowed cases could lose has taken more of them down.
        limit = allowed * (sorting.reach or max(map(abs, whole.drops))) / len(whole.ids)
        if found := self._failed_by_mean(limit):
            return found
        is_suspect = fmean(whole.drops) > limit and whole.shows_drop(FALSE_ALARMS)
        if is_suspect or len(sorting.confirmed) + len(suspects) > allowed:
            why = (
                f"{some_of(move.id for move in suspects)} may have"
                if suspects
                else "The mean may have"
            )
            said = f"{message}. {why} fallen too. {_MORE_CALLS}"
            result = self._result("inconclusive", said, kind="unconfirmed")
            return RuleOutcome(result, Doubt(suspects, needs_repeats=is_suspect))
        return RuleOutcome(self._result("pass", f"{message}."))

    def max_drop(self, margins: Margins, also_ask: Sequence[Move] = ()) -> RuleOutcome:
        """`also_ask` are the moves on other metrics that the margins rest on."""
        first, whole, sorting = self.pairs, self.pairs.with_repeats, self.sorting
        worth, cases = [*sorting.worth_asking, *also_ask], counted(len(first.ids), "case")
        if sorting.confirmed and sorting.confirmed_drop > margins.confirmed + TOLERANCE:
            chance = None if sorting.is_steady else sorting.p_value
            # Chance can move the other cases either way, so their mean says little of a break.
            said = (
                f"{seen_drop(whole)}."
                if sorting.is_steady
                else f"That is beyond chance ({chance_of(sorting.p_value)})."
            )
            if self.gate.config.max_drop is not None:
                said += f" They cost more than the margin of {margins.confirmed:g}."
            result = self._result("fail", said, margin=margins.confirmed, p_value=chance)
            return RuleOutcome(result, Doubt(worth, is_firm=True))
        if found := self._failed_by_mean(margins.tested):
            return found
        drop, limit = fmean(whole.drops), margins.ruled_out + TOLERANCE
        is_bounded = whole is not first or sorting.is_steady
        bound = sorting.largest_drop if is_bounded else first.largest_drop
        at_stake = sum(move.drop for move in (*sorting.confirmed, *worth) if move.drop > 0)
        could_fail = at_stake / len(first.ids) > margins.confirmed + TOLERANCE
        doubt = Doubt(worth) if could_fail or self.gate.is_default else None
        figures: dict[str, Any] = {"margin": margins.tested}
        if drop <= limit and not first.worse:
            moved = "got worse" if any(first.drops) else "moved"
            return RuleOutcome(self._result("pass", f"None of {cases} {moved}.", **figures), doubt)
        unchecked = sum(move.drop for move in sorting.unchecked) / len(first.ids)
        if drop <= limit and bound <= limit and unchecked <= margins.confirmed + TOLERANCE:
            said = f"{seen_drop(whole)}; a drop beyond {margins.ruled_out:g} is ruled out."
            return RuleOutcome(self._result("pass", said, largest_drop=bound, **figures), doubt)
        result = self._inconclusive(bound, margins)
        return RuleOutcome(result, Doubt(worth, needs_repeats=not sorting.is_steady))

    def _failed_by_mean(self, margin: float) -> RuleOutcome | None:
        whole = self.pairs.with_repeats
        if self.sorting.is_steady and not self.pairs.redrawn:
            # Each move is then confirmed, and has been counted.
            return None
        if fmean(whole.drops) <= margin + TOLERANCE or whole.clearly_no_drop:
            return None
        p_value, level = whole.p_value(self.shares)
        if p_value > level:
            return None
        beyond = f"beyond the margin of {margin:g} and " * (self.gate.config.max_drop is not None)
        said = f"{seen_drop(whole)}, {beyond}beyond chance ({chance_of(p_value)})."
        moved = {id_: drop for id_, drop in zip(whole.ids, whole.drops, strict=True) if drop}
        moves = [move for move in self.sorting.moves if move.id in moved]
        result = self._result("fail", said, margin=margin, p_value=max(p_value, 1e-300))
        result.failing_cases = list(dict.fromkeys([*result.confirmed, *whole.worse]))
        result.better = [id_ for id_ in moved if moved[id_] < 0 and id_ not in result.confirmed]
        means = {
            id_: (fmean(old), fmean(new))
            for id_, old, new in zip(whole.ids, whole.before, whole.after, strict=True)
        }
        result.means = {move.id: means[move.id] for move in moves} | {
            id_: result.means[id_] for id_ in result.confirmed
        }
        is_firm = p_value <= level / _BEYOND_DOUBT
        return RuleOutcome(result, Doubt(self.sorting.worth_asking, not is_firm, is_firm))

    def _inconclusive(self, bound: float, margins: Margins) -> GateResult:
        sorting, whole = self.sorting, self.pairs.with_repeats
        usual = inconclusive_result(self.gate, whole, bound, self.shares, margins.tested)
        kind, said = usual.kind, usual.message
        worse = [move for move in sorting.unchecked if move.drop > 0]
        if sorting.is_steady:
            kind = "traded places"
            said = (
                f"{seen_drop(whole)}, while {len(sorting.better):,} got better. Cases that trade "
                "places fail nothing: look at those that moved."
            )
        elif worse:
            kind = "unconfirmed"
            said = (
                f"{seen_drop(whole)}. {counted(len(worse), 'case')} got worse, with too few "
                f"replies to confirm it. {_MORE_CALLS}"
            )
        elif kind not in ("at the margin", "shared chance") or self.gate.is_default:
            kind, count = "thin drop", len(sorting.unstable)
            said = (
                f"{'That is within the margin' if sorting.confirmed else 'No case broke'}; "
                f"{count:,} {'is' if count == 1 else 'are'} unstable; a thin drop of up to "
                f"{bound:.4f} is not ruled out. More cases or calls would narrow that."
            )
        figures = {"margin": margins.tested, "largest_drop": usual.largest_drop}
        return self._result(
            "inconclusive", said, kind=kind, cases_needed=usual.cases_needed, **figures
        )

    def _result(self, verdict: Verdict, message: str, **figures: Any) -> GateResult:
        """With the sorted cases, and the confirmed ones leading the message."""
        sorting, metric = self.sorting, self.pairs.metric
        confirmed = [move.id for move in sorting.confirmed]
        tallies = {
            move.id: tally(move, metric)
            for move in (*sorting.confirmed, *sorting.better, *sorting.unstable)
        }
        named = "; ".join(f"'{id_}' {tallies[id_]}" for id_ in confirmed[:_NAMED])
        rest = f"; and {len(confirmed) - _NAMED:,} more" * (len(confirmed) > _NAMED)
        lead = f"Confirmed worse ({len(confirmed):,}): {named}{rest}. " * bool(confirmed)
        moved = [*sorting.confirmed, *sorting.better, *sorting.unchecked]
        result = self.gate.result(verdict, lead + message, **figures)
        return replace(
            result,
            value=fmean(self.pairs.with_repeats.drops),
            cases=len(self.pairs.ids),
            failing_cases=[move.id for move in moved if move.drop > 0],
            confirmed=confirmed,
            unstable=[move.id for move in sorting.unstable],
            better=[move.id for move in moved if move.drop < 0],
            tallies=tallies,
            means={move.id: move.means(metric) for move in moved},
        )
