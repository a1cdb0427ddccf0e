"""The rules over a change, where cases can be asked again. docs/confirming.md has the method."""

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
from rag_eval_pipeline.verdict.rules.drops import chance_of, inconclusive_result, seen_drop
from rag_eval_pipeline.verdict.statistics import FALSE_ALARMS

_NAMED = 3
_MORE_CALLS = "Run it again, or raise 'max_calls' under 'confirm'."
# A p-value this far under its level is not worth another look.
_BEYOND_DOUBT = 50


@dataclass(frozen=True)
class Margins:
    """The drops in the mean that decide a gate."""

    # Confirmed cases fail it beyond this, and any drop that a test shows beyond that.
    confirmed: float
    tested: float
    # It passes where a drop beyond this is ruled out.
    ruled_out: float

    @classmethod
    def of(cls, margin: float) -> "Margins":
        return cls(margin, margin, margin)


@dataclass(frozen=True)
class Ruling:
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

    def max_worse(self) -> Ruling:
        """It passes only once the worse cases, and the mean, have been cleared."""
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
            return Ruling(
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
            return Ruling(result, Doubt(suspects, needs_repeats=is_suspect))
        return Ruling(self._result("pass", f"{message}."))

    def max_drop(self, margins: Margins, also_ask: Sequence[Move] = ()) -> Ruling:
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
            return Ruling(result, Doubt(worth, is_firm=True))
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
            return Ruling(self._result("pass", f"None of {cases} {moved}.", **figures), doubt)
        unchecked = sum(move.drop for move in sorting.unchecked) / len(first.ids)
        if drop <= limit and bound <= limit and unchecked <= margins.confirmed + TOLERANCE:
            said = f"{seen_drop(whole)}; a drop beyond {margins.ruled_out:g} is ruled out."
            return Ruling(self._result("pass", said, largest_drop=bound, **figures), doubt)
        result = self._inconclusive(bound, margins)
        return Ruling(result, Doubt(worth, needs_repeats=not sorting.is_steady))

    def _failed_by_mean(self, margin: float) -> Ruling | None:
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
        return Ruling(result, Doubt(self.sorting.worth_asking, not is_firm, is_firm))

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
