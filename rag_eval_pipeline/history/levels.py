"""A run's level: its gated scores, case by case. Two runs that never met are compared by theirs.

That happens when commits are evaluated out of git's order, or git's order changes afterwards.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import msgspec

from rag_eval_pipeline.config import GateConfig
from rag_eval_pipeline.metrics.base import (
    Family,
    Layer,
    Measurement,
    Metric,
    MetricOptions,
    ScoringContext,
    Trial,
)
from rag_eval_pipeline.records import Case, Reply, Request, Score, digest
from rag_eval_pipeline.store.ledger import Steadiness
from rag_eval_pipeline.verdict.changes import labels_of
from rag_eval_pipeline.verdict.comparison import Pairing, Side, Yardstick
from rag_eval_pipeline.verdict.decide import Decision, decide
from rag_eval_pipeline.verdict.gates import Gate
from rag_eval_pipeline.verdict.pairs import Extra
from rag_eval_pipeline.verdict.rules.default import default_gate
from rag_eval_pipeline.verdict.rules.table import make_gate
from rag_eval_pipeline.verdict.statistics import group_of, units
from rag_eval_pipeline.verdict.steadiness import SAMPLE, is_noisy, is_steady

_DECIMALS = 6


class Column(msgspec.Struct, kw_only=True):
    """One metric's scale, and each case's scores, which are empty where it does not apply."""

    layer: Layer
    family: Family
    # None where the scale is open on that side.
    ends: tuple[float | None, float | None]
    higher_is_better: bool
    model_scored: bool
    # A digest of its options. Scores of other options are not compared.
    version: str
    scores: list[tuple[float, ...]]


class LevelGate(msgspec.Struct, kw_only=True, omit_defaults=True):
    name: str
    metric: str
    # Its `max_drop` and `max_worse`. A default gate has neither.
    limits: dict[str, int | float] = {}
    blocking: bool
    confirms: bool
    tests: int
    peers: list[str] = []
    # The places of its cases, where it does not hold them all.
    cases: list[int] | None = None


class Level(msgspec.Struct, kw_only=True):
    # For each case: its id, a digest of its question and labels, and the number of its group.
    cases: list[tuple[str, str, int]]
    columns: dict[str, Column]
    # The gates that measure a drop.
    gates: list[LevelGate]
    # The cases on which the run saw an earlier commit drift. The end of an outage is no drift.
    drifted: list[str] = []
    # The cases that made its gates fail.
    lost: list[str] = []

    @property
    def total(self) -> float:
        """Higher is better. It only orders the runs of one commit."""
        signs = ((1 if column.higher_is_better else -1, column) for column in self.columns.values())
        return sum(sign * fmean(own) for sign, column in signs for own in column.scores if own)


def level_of(decision: Decision) -> Level:
    cases, side = decision.yardstick.cases, decision.current
    groups = {at: n for n, unit in enumerate(units(map(group_of, cases)) or ()) for at in unit}
    metrics = {gate.metric.name: gate.metric for gate in decision.held if gate.metric}
    gates = []
    for gate, result in zip(decision.held, decision.gates, strict=True):
        # Scores alone cannot settle a gate that waits for labels.
        if gate.metric and not result.labels_awaited and any(r.measures_drop for r in gate.rules):
            covered = {case.id for case in gate.covered(cases)}
            places = [at for at, case in enumerate(cases) if case.id in covered]
            limits = gate.config.limits
            gates.append(
                LevelGate(
                    name=gate.name,
                    metric=gate.metric.name,
                    limits={key: limits[key] for key in ("max_drop", "max_worse") if key in limits},
                    blocking=gate.blocking,
                    confirms=gate.confirms,
                    tests=gate.tests,
                    peers=[peer.name for peer in gate.peers if peer.name in side.scores],
                    cases=places if len(places) < len(cases) else None,
                )
            )
    earlier = (pairing.before for pairing in decision.pairings)
    failed = (gate for gate in decision.gates if gate.verdict == "fail" and gate.against)
    return Level(
        cases=[
            (case.id, digest([Request.of(case).key, labels_of(case)])[:12], groups.get(at, at))
            for at, case in enumerate(cases)
        ],
        columns={
            name: _column(metric, cases, side)
            for name, metric in metrics.items()
            if name in side.scores
        },
        gates=[gate for gate in gates if gate.metric in side.scores],
        drifted=sorted({id_ for side in earlier if not side.was_down for id_ in side.drifted}),
        lost=sorted({id_ for gate in failed for id_ in gate.failing_cases}),
    )


def level_of_baseline(pairing: Pairing, own: Level) -> Level:
    """The earlier side, on the cases and metrics of `own`, which is the later side's level."""
    side, yardstick = pairing.before, pairing.yardstick
    cases = [case for case in yardstick.cases if case.id in side.replies]
    return Level(
        cases=[case for case in own.cases if case[0] in side.replies],
        columns={
            metric.name: _column(metric, cases, side)
            for metric in yardstick.metrics
            if metric.name in own.columns and metric.name in side.scores
        },
        gates=[],
    )


def _column(metric: Metric[Any], cases: Sequence[Case], side: Side) -> Column:
    column, repeats = side.scores[metric.name], side.extra.get(metric.name, Extra()).repeats
    firsts = ((case.id, column[case.id].samples if case.id in column else ()) for case in cases)
    scores = (own and (*own, *repeats.get(id_, ())) for id_, own in firsts)
    return Column(
        layer=metric.layer,
        family=metric.family,
        ends=(metric.lowest if metric.lowest > float("-inf") else None, metric.highest),
        higher_is_better=metric.higher_is_better,
        model_scored=metric.model_scored,
        version=digest(metric.settings())[:8],
        scores=[tuple(round(value, _DECIMALS) for value in own) for own in scores],
    )


class _RecordedMetric(Metric[MetricOptions]):
    """The scale of a metric whose scores are already known."""

    def __init__(self, name: str, column: Column) -> None:
        super().__init__(name, MetricOptions())
        lowest, self.highest = column.ends
        self.lowest = float("-inf") if lowest is None else lowest
        self.higher_is_better = column.higher_is_better
        self.default_threshold = self.highest if self.higher_is_better else self.lowest
        vars(self).update(
            layer=column.layer, family=column.family, model_scored=column.model_scored
        )

    def measure(self, trials: Sequence[Trial], context: ScoringContext) -> list[Measurement]:
        return [Measurement.error("only its recorded scores are known")] * len(trials)


@dataclass(frozen=True)
class Recorded:
    """A run, as far as the ledger knows it."""

    commit: str
    level: Level
    steadiness: Steadiness


class Meeting:
    """A run set against earlier ones, on the cases that they were asked and scored alike."""

    def __init__(self, run: Recorded, earlier: Collection[Recorded]) -> None:
        self._run, level = run, run.level
        self.metrics = {
            name: _RecordedMetric(name, column) for name, column in level.columns.items()
        }
        known = [run.steadiness, *(other.steadiness for other in earlier)]
        steady = {
            name: SAMPLE
            for name, column in level.columns.items()
            if _is_steady(known, name, sum(map(bool, column.scores)))
        }
        cases = [Case(id_, id_, metadata={"group": group}) for id_, _, group in level.cases]
        agreeing = dict.fromkeys(level.columns, -1) | steady
        steadiness = msgspec.structs.replace(run.steadiness, agreeing=agreeing)
        self._yardstick = Yardstick(cases, list(self.metrics.values()), steadiness=steadiness)
        self._current = self.side(run)

    def side(self, other: Recorded, apart: Collection[str] = ()) -> Side:
        """The other run's scores, without the cases that are `apart`."""
        level, own = other.level, self._run.level
        theirs = {key: at for at, (_, key, _) in enumerate(level.cases)}
        places = {
            id_: theirs[key] for id_, key, _ in own.cases if key in theirs and id_ not in apart
        }
        scores = {
            name: {id_: _score(id_, name, column.scores[at]) for id_, at in places.items()}
            for name, column in level.columns.items()
            if name in own.columns and column.version == own.columns[name].version
        }
        cases = [case for case in self._yardstick.cases if case.id in places]
        return Side(other.commit, cases, dict.fromkeys(places, Reply()), scores)

    def pairing(self, earlier: Side) -> Pairing:
        return Pairing(self._yardstick, earlier, self._current)

    def decide(self, baseline: Side, anchors: Sequence[Side]) -> Decision:
        """The decision of the run's own gates against these sides."""
        gates = list(map(self._gate, self._run.level.gates))
        return decide(gates, self._yardstick, self._current, baseline, anchors)

    def is_worse(self, earlier: Side, metric: str, confirms: bool) -> bool:
        """Whether the run really lost anything on that metric, whatever its gates allow."""
        gate = replace(default_gate(self.metrics[metric]), confirms=confirms)
        return decide([gate], self._yardstick, self._current, earlier).verdict == "fail"

    def _gate(self, stored: LevelGate) -> Gate:
        metric, cases = self.metrics[stored.metric], self._run.level.cases
        config = GateConfig.model_construct(None, **stored.limits)
        gate = make_gate(config, metric) if stored.limits else default_gate(metric)
        ids = None if stored.cases is None else {cases[at][0] for at in stored.cases}
        return replace(
            gate,
            config=gate.config.model_copy(
                update={"name": stored.name, "blocking": stored.blocking}
            ),
            confirms=stored.confirms,
            tests=stored.tests,
            peers=tuple(self.metrics[name] for name in stored.peers if name in self.metrics),
            only=None if ids is None else lambda case: case.id in ids,
        )


def drift_seen(run: Recorded, *others: Recorded) -> set[str]:
    """The cases on which `run` cannot meet an earlier level, since these runs saw them drift.

    Drift does not excuse a case that `run` lost to a commit which was asked on the same day.
    """
    return {id_ for seen in (run, *others) for id_ in seen.level.drifted} - set(run.level.lost)


def _is_steady(known: Sequence[Steadiness], metric: str, cases: int) -> bool:
    """By the first run's own knowledge, as its verdict was; or else by what all the runs knew."""
    steady = [is_steady(steadiness, metric, cases) for steadiness in known]
    has_varied = any(is_noisy(steadiness, metric) for steadiness in known)
    return steady[0] or (any(steady) and not has_varied)


def _score(case_id: str, metric: str, samples: tuple[float, ...]) -> Score:
    if not samples:
        return Score(case_id, metric, "not_applicable")
    return Score(case_id, metric, "scored", fmean(samples), samples)
