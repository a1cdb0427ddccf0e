"""Verdicts, gates, and what every kind of rule offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import msgspec

from rag_eval_pipeline.config import GateConfig
from rag_eval_pipeline.metrics.base import Metric
from rag_eval_pipeline.records import Case
from rag_eval_pipeline.verdict.comparison import Pairing, has_tag
from rag_eval_pipeline.verdict.confirmation import Move
from rag_eval_pipeline.verdict.pairs import Pairs

Verdict = Literal["pass", "inconclusive", "fail", "error"]
_BEST_FIRST: tuple[Verdict, ...] = ("pass", "inconclusive", "fail", "error")


class GateResult(msgspec.Struct, kw_only=True):
    name: str
    metric: str | None
    blocking: bool
    verdict: Verdict
    message: str
    # Whether being inconclusive fails the run.
    strict: bool = False
    # The mean; for `each`, the value furthest on the wrong side; against a baseline, the drop.
    value: float | None = None
    cases: int = 0
    failing_cases: list[str] = []
    # The commit or file that the verdict was reached against.
    against: str | None = None
    margin: float | None = None
    largest_drop: float | None = None
    p_value: float | None = None
    cases_needed: int | None = None
    # Unlabelled results that passed a relevant one, and their documents that are new to the corpus.
    displacing: int = 0
    displacing_new: int = 0
    # With `unlabelled: assess`: the labels that would settle a failure that the assessor doubts.
    labels_awaited: int = 0
    # Case id to the checks that it broke, each with the offending text.
    reasons: dict[str, str] = {}
    # Why a `max_drop` is inconclusive. docs/verdict.md lists the kinds.
    kind: str | None = None
    # With `confirm`: the cases that are really worse, that vary by themselves, and that are
    # better, and for each of them a tally such as "passed 6 of 6 before, 0 of 6 now".
    confirmed: list[str] = []
    unstable: list[str] = []
    better: list[str] = []
    tallies: dict[str, str] = {}
    # With `confirm`: each worse or better case's score before and after, over all its replies.
    means: dict[str, tuple[float, float]] = {}
    # It is one of the default gates.
    default: bool = False
    # Of a failed gate: the commit at which its drop began, and how many commits just before that
    # one were not evaluated, and so may have brought it instead.
    since: str | None = None
    unevaluated: int = 0

    @property
    def stops_the_run(self) -> bool:
        tolerated = ("pass",) if self.strict else ("pass", "inconclusive")
        return self.blocking and self.verdict not in tolerated


@dataclass(frozen=True)
class Gate:
    """One entry of a suite's `gates`. Its verdict is the worst among its rules'."""

    config: GateConfig
    rules: tuple["Rule", ...]
    # None for a gate on the golden set or on a graph.
    metric: Metric[Any] | None = None
    # How many of the suite's gates share the chance of a false alarm.
    tests: int = 1
    # Its cases are asked again; or they are not, though the target could be.
    confirms: bool = False
    could_confirm: bool = False
    # Nobody asked for it, so it is left out where it has nothing to hold.
    is_default: bool = False
    # The metrics on which a gain can trade places with a loss on this one.
    peers: tuple[Metric[Any], ...] = ()
    # Which cases it holds, beside those that its tag picks.
    only: Callable[[Case], bool] | None = None

    @property
    def name(self) -> str:
        return self.config.name or self.description

    @property
    def is_optional(self) -> bool:
        """Whether a run may leave it out: a default gate, or one that only filters brought."""
        return self.is_default or bool(self.metric and not self.metric.is_named)

    @property
    def description(self) -> str:
        """Such as "nDCG@10 max_drop 0.02"."""
        words = [self.metric.name] if self.metric else []
        words += [] if self.config.percentile is None else [f"p{self.config.percentile:g}"]
        words += [f"{key} {limit:g}" for key, limit in self.config.limits.items()]
        words += ["each"] if self.config.each else []
        words += ["no worse"] if self.is_default else []
        words += [f"tag {self.config.tag}"] if self.config.tag else []
        return " ".join(words)

    @property
    def blocking(self) -> bool:
        if self.config.blocking is not None:
            return self.config.blocking
        # Likeness is not correctness, so it fails no build unasked.
        return not (self.metric and self.metric.family == "similarity" and self.metric.model_scored)

    @property
    def needs_baseline(self) -> bool:
        return any(rule.needs_baseline for rule in self.rules)

    def holds(self, pairing: Pairing) -> bool:
        """Whether the pairing's earlier side, which may be the anchor of other metrics, counts."""
        held = pairing.before.holds
        return held is None or (self.metric.name if self.metric else self.name) in held

    def covered(self, cases: Iterable[Case]) -> list[Case]:
        tag = self.config.tag
        return [case for case in filter(self.only, cases) if tag is None or has_tag(case, tag)]

    def covered_in(self, pairing: Pairing) -> Sequence[Case]:
        """As `covered`, with the cases that had the tag at the baseline."""
        cases = pairing.tagged(self.config.tag) if self.config.tag else pairing.yardstick.cases
        return list(filter(self.only, cases)) if self.only else cases

    def result(self, verdict: Verdict, message: str, **figures: Any) -> GateResult:
        return GateResult(
            name=self.name,
            metric=self.metric.name if self.metric else None,
            blocking=self.blocking,
            verdict=verdict,
            message=message,
            strict=self.config.strict,
            default=self.is_default,
            **figures,
        )


@dataclass(frozen=True)
class Doubt:
    """What more replies could still tell a rule."""

    # The cases that may have really moved, largest move first.
    open: Sequence[Move]
    # It lacks a bound on the mean.
    needs_repeats: bool = False
    # It has failed, and will stay so.
    is_firm: bool = False


class Rule(ABC):
    """One kind of gate. It reads its options from `gate.config`, and touches no store or target."""

    # The keys of a gate that turn the rule on.
    keys: ClassVar[tuple[str, ...]] = ()
    # Without a baseline the gate is inconclusive, and `apply` is not called.
    needs_baseline: ClassVar[bool] = False
    # It measures a drop in the gate's metric, so main is also held to its anchor by it.
    measures_drop: ClassVar[bool] = False
    # It makes a statistical test, and so can raise a false alarm.
    is_tested: ClassVar[bool] = False
    # What it looks at. `selftest` and `bisect` pick their gates by this.
    reads: ClassVar[Literal["scores", "golden set", "graph"]] = "scores"

    def check(self, gate: Gate, cases: Sequence[Case], min_grade: int, repeats: int) -> list[str]:
        """Before any work: raise if the gate can never pass or never fail, and return warnings."""
        return []

    def could_fail(self, gate: Gate, pairs: Pairs) -> bool:
        """Whether the gate would fail if every case that scores in `pairs.before` broke."""
        return True

    def doubt(self, gate: Gate, pairing: Pairing) -> Doubt | None:
        """For a gate that confirms: None if no further reply is worth its cost."""
        return None

    @abstractmethod
    def apply(self, gate: Gate, pairing: Pairing) -> GateResult:
        """The verdict on `pairing.after`, with a sentence that says why."""


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=_BEST_FIRST.index, default="pass")


def overall_verdict(gates: Iterable[GateResult], errors: Sequence[str]) -> Verdict:
    """A suite's verdict. Gates that do not block have no part in it."""
    return "error" if errors else worst(gate.verdict for gate in gates if gate.blocking)


def exit_code(verdict: Verdict, gates: Iterable[GateResult]) -> int:
    """2 could not evaluate; 1 a gate failed, or was inconclusive and strict; 0 otherwise."""
    return 2 if verdict == "error" else int(any(gate.stops_the_run for gate in gates))
