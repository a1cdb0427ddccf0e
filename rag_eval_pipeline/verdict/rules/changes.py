"""The rules over a change in one metric: `max_drop` and `max_worse`."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from statistics import fmean
from typing import Any, cast

from msgspec.structs import replace

from rag_eval_pipeline.errors import ConfigError, counted, some_of
from rag_eval_pipeline.metrics.base import TOLERANCE, Metric
from rag_eval_pipeline.records import Case
from rag_eval_pipeline.verdict.comparison import Pairing
from rag_eval_pipeline.verdict.confirmation import Sorting
from rag_eval_pipeline.verdict.gates import Doubt, Gate, GateResult, Rule, worst
from rag_eval_pipeline.verdict.pairs import Pairs
from rag_eval_pipeline.verdict.rules.drops import (
    INSTEAD,
    Look,
    Margins,
    RuleOutcome,
    max_drop_result,
)
from rag_eval_pipeline.verdict.statistics import FALSE_ALARMS, count_units

_ALWAYS_FEW, _MOST_STRANDED = 2, 0.1


class ChangeRule(Rule):
    """A rule over the pairs of one metric, which has to have some."""

    needs_baseline = measures_drop = True

    def pairs(self, gate: Gate, pairing: Pairing, *, reworded: bool = False) -> Pairs:
        metric = cast(Metric[Any], gate.metric)
        return pairing.pairs(metric, gate.covered_in(pairing), reworded=reworded)

    def apply(self, gate: Gate, pairing: Pairing) -> GateResult:
        """A reworded case can add to a drop, but an easier wording cannot make up for one."""
        metric = cast(Metric[Any], gate.metric)
        if metric.family == "retrieval" and (message := _ids_changed(pairing)):
            return gate.result("error", message, against=pairing.before.name)
        pairs = self.pairs(gate, pairing)
        result = self._on(gate, pairing, pairs)
        if pairing.before.reworded:
            wider = self._on(gate, pairing, self.pairs(gate, pairing, reworded=True))
            is_worse = worst([result.verdict, wider.verdict]) == wider.verdict != "error"
            if not pairs.ids or (is_worse and wider.failing_cases != result.failing_cases):
                return wider
        return result

    def _on(self, gate: Gate, pairing: Pairing, pairs: Pairs) -> GateResult:
        yardstick, against = pairing.yardstick, pairing.before.name
        if len(pairs.unscored) > yardstick.errors_allowed or (pairs.unscored and not pairs.ids):
            why = f"{counted(len(pairs.unscored), 'case')} cannot be scored at {against[:10]}"
            return gate.result("error", f"{why}: {pairs.unscored[0].note}.", against=against)
        if not pairs.ids:
            result = gate.result(
                "inconclusive" if gate.is_default else "error",
                f"No scored case is shared with {against[:10]}. Evaluate that commit on today's "
                "cases, or start anew with: rag-eval baseline accept HEAD --reason '…'.",
            )
        elif gate.confirms:
            result = replace(self._finding(gate, pairing, pairs).result)
        else:
            result = replace(self.unconfirmed(gate, pairing, pairs), better=pairs.better)
        result.against = against
        if yardstick.limited and result.verdict == "error":
            result.verdict = "inconclusive"
        if pairs.lost:
            result.message += (
                f" Cases that lost their score ({len(pairs.lost):,}) count as the worst value."
            )
        return result

    def doubt(self, gate: Gate, pairing: Pairing) -> Doubt | None:
        pairs = self.pairs(gate, pairing, reworded=bool(pairing.before.reworded))
        return self._finding(gate, pairing, pairs).doubt if pairs.ids else None

    def _finding(self, gate: Gate, pairing: Pairing, pairs: Pairs) -> RuleOutcome:
        if (key := (id(gate), type(self), len(pairs.ids))) not in pairing.memo:
            pairing.memo[key] = self.confirmed(gate, pairing, pairs)
        return cast(RuleOutcome, pairing.memo[key])

    @abstractmethod
    def unconfirmed(self, gate: Gate, pairing: Pairing, pairs: Pairs) -> GateResult:
        """From the first pass alone."""

    @abstractmethod
    def confirmed(self, gate: Gate, pairing: Pairing, pairs: Pairs) -> RuleOutcome:
        """With the replies that `confirm` has added so far."""


def look_at(gate: Gate, pairing: Pairing, pairs: Pairs) -> Look:
    """Gates that see the same pairs sort their cases once."""
    shares = 2 * gate.tests * pairing.comparisons
    if (key := (pairs.metric.name, tuple(pairs.ids), shares)) not in pairing.memo:
        pairing.memo[key] = Sorting(pairs, FALSE_ALARMS / shares)
    return Look(gate, pairs, pairing.memo[key], shares)


class MaxWorse(ChangeRule):
    """At most so many cases may score worse. With `confirm`, those that vary do not count."""

    keys = ("max_worse",)

    def confirmed(self, gate: Gate, pairing: Pairing, pairs: Pairs) -> RuleOutcome:
        return look_at(gate, pairing, pairs).max_worse()

    def could_fail(self, gate: Gate, pairs: Pairs) -> bool:
        return pairs.metric.worst is None or len(pairs.could_lose) > (gate.config.max_worse or 0)

    def unconfirmed(self, gate: Gate, pairing: Pairing, pairs: Pairs) -> GateResult:
        worse, allowed, count = pairs.worse, gate.config.max_worse or 0, len(pairs.ids)
        found = f"{len(worse):,} of {counted(count, 'case')} got worse ({allowed:,} allowed)"
        return gate.result(
            "fail" if len(worse) > allowed else "pass",
            f"{found}: {some_of(worse)}." if worse else f"{found}.",
            value=fmean(pairs.drops),
            cases=count,
            failing_cases=worse,
        )


class MaxDrop(ChangeRule):
    """The mean may fall by at most a margin. docs/verdict.md has the method."""

    keys = ("max_drop",)
    is_tested = True

    def confirmed(self, gate: Gate, pairing: Pairing, pairs: Pairs) -> RuleOutcome:
        return look_at(gate, pairing, pairs).max_drop(Margins.of(gate.config.max_drop or 0.0))

    def check(self, gate: Gate, cases: Sequence[Case], min_grade: int, repeats: int) -> list[str]:
        _check_gate_can_fail(gate, cases, min_grade, repeats)
        return []

    def unconfirmed(self, gate: Gate, pairing: Pairing, pairs: Pairs) -> GateResult:
        return max_drop_result(gate, pairs, gate.config.max_drop or 0.0, gate.tests)

    def could_fail(self, gate: Gate, pairs: Pairs) -> bool:
        losses, repeats = pairs.could_lose, max(map(len, pairs.before))
        return pairs.metric.worst is None or (
            sum(losses) / len(pairs.ids) > (gate.config.max_drop or 0.0) + TOLERANCE
            and len(losses) >= min(_cases_needed(gate, repeats), len(pairs.ids))
        )


def _ids_changed(pairing: Pairing) -> str | None:
    """A few documents may well be replaced. Past that, the baseline's scores mean nothing."""
    count, shared = len(pairing.stranded), len(pairing.shared)
    if count <= min(max(_ALWAYS_FEW, _MOST_STRANDED * shared), shared / 2):
        return None
    case_id, old = next(iter(pairing.stranded.items()))
    today = next(case for case in pairing.yardstick.cases if case.id == case_id)
    return (
        f"The ids have changed since {pairing.before.name[:10]}: for {counted(count, 'case')} it "
        f"returned ids that nothing has any more, such as '{old}' where the labels now have "
        f"'{next(iter(today.relevant or today.relevant_chunks))}'. Translate the old ids with "
        "'id_map', or start anew with: rag-eval baseline accept HEAD --reason '…'."
    )


def _cases_needed(gate: Gate, repeats: int) -> int:
    """The smallest p-value is one over the number of ways to deal the replies to the two sides."""
    deals = math.comb(2 * repeats, repeats)
    return 1 if gate.confirms else math.ceil(math.log(gate.tests / FALSE_ALARMS, deals))


def _check_gate_can_fail(gate: Gate, cases: Sequence[Case], min_grade: int, repeats: int) -> None:
    """Raise for a blocking `max_drop` that would not fail even if every case broke."""
    metric, margin = gate.metric, gate.config.max_drop
    if metric is None or margin is None or not gate.blocking:
        return
    cause = f"The gate '{gate.name}' could not fail even if every case broke"
    if metric.highest is not None and margin >= metric.highest - metric.lowest:
        raise ConfigError(
            f"{cause}: {metric.name} cannot drop by more than {metric.highest - metric.lowest:g}.",
            "Give the margin on that scale, not as a percentage, or use 'max_worse'.",
        )
    count = count_units(
        [case for case in gate.covered(cases) if not metric.why_not_applicable(case, min_grade)]
    )
    needed = _cases_needed(gate, repeats)
    if 0 < count < needed:
        raise ConfigError(
            f"{cause}: its test needs {needed} cases to tell a drop from chance, and it has "
            f"{count}{' (a group counts as one)' * any(case.group for case in cases)}.",
            INSTEAD,
        )
