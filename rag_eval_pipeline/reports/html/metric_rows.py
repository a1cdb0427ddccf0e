"""The metrics by family, each with what its small chart draws."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from rag_eval_pipeline.reports.headline import change_judged_by
from rag_eval_pipeline.reports.html.meanings import FAMILIES, meaning_of
from rag_eval_pipeline.reports.model import SuiteSummary
from rag_eval_pipeline.reports.wording import against_chance
from rag_eval_pipeline.verdict.gates import GateResult, Verdict, worst
from rag_eval_pipeline.verdict.pairs import MetricChange
from rag_eval_pipeline.verdict.summary import MetricSummary


class Plot(msgspec.Struct, kw_only=True):
    """A change where there is a baseline, and otherwise a mean."""

    value: float
    interval: tuple[float, float] | None
    is_change: bool
    higher_is_better: bool
    # The change beyond which a gate fails.
    margin: float | None = None
    mismatched: float | None = None
    # Plots with the same scale share an axis.
    scale: str


@dataclass(frozen=True)
class MetricRow:
    name: str
    meaning: str
    figures: MetricSummary
    change: MetricChange | None
    # The worst among its gates.
    verdict: Verdict | None
    scorer: str
    against_chance: str
    plot: Plot | None


@dataclass(frozen=True)
class MetricGroup:
    title: str
    meaning: str
    rows: list[MetricRow]


def metric_groups(summary: SuiteSummary) -> list[MetricGroup]:
    families = {
        family: [name for name, one in summary.metrics.items() if one.family == family]
        for family in dict.fromkeys([*FAMILIES, *(one.family for one in summary.metrics.values())])
    }
    return [
        MetricGroup(*FAMILIES.get(family, (family, "")), [_row(summary, name) for name in names])
        for family, names in families.items()
        if names
    ]


def _row(summary: SuiteSummary, name: str) -> MetricRow:
    figures = summary.metrics[name]
    change = summary.comparison.metrics.get(name) if summary.comparison else None
    gates = [gate for gate in summary.gates if gate.metric == name]
    scorer = _scorer(summary.models.get(name, {}), figures.family == "judged")
    plot = _plot(summary, name, change, gates)
    chance = against_chance(summary, name) if name in summary.matched else ""
    verdict = worst(gate.verdict for gate in gates) if gates else None
    return MetricRow(name, meaning_of(name), figures, change, verdict, scorer, chance, plot)


def _plot(
    summary: SuiteSummary, name: str, change: MetricChange | None, gates: list[GateResult]
) -> Plot | None:
    figures = summary.metrics[name]
    levels = [figures.mean or 0, *((change.before, change.after) if change else ())]
    own_scale = figures.family in ("speed", "cost", "own") or max(map(abs, levels)) > 1
    # So wide an interval, as from two cases, would shrink the plots that share its axis to dots.
    own_scale |= bool(change and change.interval and change.interval[1] - change.interval[0] >= 1)
    common: dict[str, Any] = {
        "higher_is_better": figures.higher_is_better,
        "scale": name if own_scale else "",
    }
    if change:
        margins = [
            one.margin for one in gates if one.margin is not None and change_judged_by(summary, one)
        ]
        margin = min(margins) * (-1 if figures.higher_is_better else 1) if margins else None
        return Plot(
            value=change.delta, interval=change.interval, is_change=True, margin=margin, **common
        )
    if summary.comparison or figures.mean is None:
        return None
    # Where refusals pull the mean down, the mark would make it look no better than chance.
    comparable = math.isclose(summary.matched.get(name, math.inf), figures.mean)
    chance = summary.mismatched[name] if comparable else None
    return Plot(
        value=figures.mean, interval=figures.interval, is_change=False, mismatched=chance, **common
    )


def _scorer(used: Mapping[str, Any], judged: bool) -> str:
    model = " ".join(str(used[key]) for key in ("provider", "model") if used.get(key))
    if not model:
        return ""
    if not judged:
        return f"Scored by {model}."
    found = used.get("calibration")
    if not found:
        return f"Judged by {model}, which was not measured against your labels."
    kappa, ends = found.get("kappa"), found.get("kappa_interval")
    agreement = "" if kappa is None else f", kappa {kappa:.2f}"
    agreement += f" ({ends[0]:.2f} to {ends[1]:.2f})" if ends else ""
    return (
        f"Judged by {model}: it agrees with {found['accuracy']:.0%} of {found['n']:,} labels"
        f"{agreement}."
    )
