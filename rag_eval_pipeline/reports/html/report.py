"""report.html: one suite at one commit."""

import json
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from rag_eval_pipeline.graph.summary import (
    GraphSummary,
    TenantChange,
    TenantSummary,
    finding_lines,
    golden_lines,
    moved,
    turnover_lines,
)
from rag_eval_pipeline.reports import changes, wording
from rag_eval_pipeline.reports.changes import CaseMove
from rag_eval_pipeline.reports.headline import change_judged_by, headline, next_step, status
from rag_eval_pipeline.reports.html.case_data import case_data
from rag_eval_pipeline.reports.html.page import render_page
from rag_eval_pipeline.reports.model import SuiteReport, SuiteSummary, TagFigure
from rag_eval_pipeline.reports.wording import (
    CAUSES,
    FAMILIES,
    Rows,
    against_chance,
    for_people,
    meaning_of,
)
from rag_eval_pipeline.verdict.gates import GateResult, Verdict, worst
from rag_eval_pipeline.verdict.pairs import MetricChange
from rag_eval_pipeline.verdict.summary import MetricSummary

_WORST_CASES = 5
_WORST_FIRST = ("error", "fail", "inconclusive", "pass")
_STYLES = ("report", "metrics", "cases")
_SCRIPTS = (
    *("common", "address", "intervals"),
    *("case_search", "case_passages", "case_documents", "case_answers", "case_view", "case_list"),
)


def report_html(report: SuiteReport) -> bytes:
    summary, moved = for_people(report.summary), changes.moves(report)
    groups, embedded = _metric_groups(summary), case_data(report, moved)
    plots = {row.name: row.plot for group in groups for row in group.rows if row.plot}
    answered = any(row.before and row.before.answer for row in report.cases)
    libraries = ["chart"] * bool(plots) + ["diff"] * answered
    metrics = [
        {"name": name, "higher": metric.higher_is_better, "threshold": metric.threshold}
        for name, metric in summary.metrics.items()
    ]
    data = {
        "plots": plots,
        "metrics": metrics,
        "gates": {
            str(number): gate.metric
            for number, gate in enumerate(summary.gates)
            if gate.metric in summary.metrics
        },
        "patterns": {
            str(number): pattern.metric for number, pattern in enumerate(summary.patterns)
        },
        "compared": summary.comparison is not None,
        **msgspec.structs.asdict(embedded),
    }
    return render_page(
        "report.html",
        _STYLES,
        [*libraries, *_SCRIPTS],
        data,
        report=report,
        summary=summary,
        groups=groups,
        plots=list(plots.values()),
        embedded=len(embedded.cases),
        with_evidence=len(embedded.evidence),
        **_verdict(summary, report.commit_sha, moved),
        **_breakdowns(summary),
    )


def _verdict(summary: SuiteSummary, commit: str, moved: Sequence[CaseMove]) -> dict[str, Any]:
    def urgency(numbered: tuple[int, GateResult]) -> tuple[bool, int]:
        return not numbered[1].stops_the_run, _WORST_FIRST.index(numbered[1].verdict)

    comparison, sentence = summary.comparison, headline(summary, commit)
    worse = [move for move in moved if move.drop > 0]
    limited = ["Only some of the cases were asked, so this run is no baseline."] * summary.limited
    return {
        "headline": sentence,
        "status": status(summary),
        "errors": [error for error in summary.errors if wording.one_line(error) != sentence],
        "next_step": next_step(summary, commit),
        "warnings": [*changes.warnings_of(summary), *limited],
        "notes": [*(changes.change_notes(comparison) if comparison else ()), *summary.notes],
        "changed_files": changes.changed_files_line(summary),
        "provenance": wording.provenance(summary),
        "gates": sorted(enumerate(summary.gates), key=urgency),
        "worst": worse[:_WORST_CASES],
        "worse": len(worse),
        "better": len(moved) - len(worse),
    }


def _hardest_hit(summary: SuiteSummary) -> tuple[str, str, TagFigure] | None:
    """The tag whose cases account for most of a troubled gate's drop, with that metric."""
    troubled = (gate.metric or "" for gate in summary.gates if gate.verdict != "pass")
    name = next((name for name in troubled if name in summary.metrics), None)
    if name is None:
        return None
    sign = -1 if summary.metrics[name].higher_is_better else 1
    drops = {
        tag: sign * found.delta * found.scored
        for tag, figures in summary.tags.items()
        if (found := figures.metrics.get(name))
        and found.delta
        and figures.cases < summary.case_count
    }
    tag = max(drops, key=drops.__getitem__, default=None)
    return None if tag is None or drops[tag] <= 0 else (tag, name, summary.tags[tag].metrics[name])


def _breakdowns(summary: SuiteSummary) -> dict[str, Any]:
    return {
        # What grew explains a red run better than what was always there.
        "causes": sorted(summary.causes.items(), key=lambda pair: -max(pair[1].change or 0, 0)),
        "cause_meanings": CAUSES,
        "hardest_hit": _hardest_hit(summary),
        "follow_ups": wording.follow_up_table(summary),
        "anchor_table": summary.anchor and changes.change_table(summary.anchor),
        "measurements": list(wording.measurements(summary)),
        "settings": {
            key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            for key, value in summary.target.items()
            if value not in (None, "", {}, [])
        },
        "graph": summary.graph and _graph_section(summary.graph),
    }


# What the report's graph section shows: faults first, then counts, then what came and went.

_MOST_TENANTS = 200
_HEADER = ["Tenant", "Nodes", "Relations", "Placeholders", "Orphans", "Components"]
_LONG_HASH = re.compile(r"(?<=[0-9a-f]{10})[0-9a-f]{22,}")


@dataclass(frozen=True)
class GraphSection:
    source: str
    faults: list[str]
    table: Rows
    facts: list[str]


def _graph_section(graph: GraphSummary) -> GraphSection:
    faults, facts = [*map(str, graph.failures)], []
    by_tenant = {change.tenant: change for change in graph.diff.tenants} if graph.diff else {}
    tenants = graph.tenants[:_MOST_TENANTS]
    if graph.diff:
        faults += graph.diff.failures
    if graph.golden:
        tally, *failing = golden_lines(graph.golden)
        faults, facts = faults + failing, [tally]
    for tenant in tenants:
        commonest = Counter(tenant.nodes_by_kind).most_common()
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in commonest)
        lines = [*finding_lines(tenant.findings)] if tenant.findings else []
        lines += [f"Nodes by kind: {kinds}."] if kinds else []
        if change := by_tenant.get(tenant.tenant):
            turnover = turnover_lines(change, tenant.findings is not None)
            lines += (_LONG_HASH.sub("…", line) for line in turnover)
        facts += [f"{tenant.tenant}: {line}" for line in lines] if len(tenants) > 1 else lines
    rows = [
        _tenant_row(tenant, by_tenant.get(tenant.tenant))
        for tenant in tenants
        if not tenant.findings
    ]
    return GraphSection(graph.source, faults, (_HEADER, rows), facts)


def _tenant_row(tenant: TenantSummary, change: TenantChange | None) -> list[str]:
    counts = [f"{count:,}" for count in (tenant.nodes, tenant.relations, tenant.placeholders)]
    if change:
        counts = [moved(pair) for pair in (change.nodes, change.relations, change.placeholders)]
    orphans = sum(tenant.orphans_by_kind.values())
    return [tenant.tenant, *counts, f"{orphans:,}", f"{tenant.components:,}"]


# The metrics by family, each with what its small chart draws.


class MetricPlot(msgspec.Struct, kw_only=True):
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
    # The worst verdict among the metric's gates.
    verdict: Verdict | None
    scorer: str
    against_chance: str
    plot: MetricPlot | None


@dataclass(frozen=True)
class MetricGroup:
    title: str
    meaning: str
    rows: list[MetricRow]


def _metric_groups(summary: SuiteSummary) -> list[MetricGroup]:
    families = {
        family: [name for name, metric in summary.metrics.items() if metric.family == family]
        for family in dict.fromkeys(
            [*FAMILIES, *(metric.family for metric in summary.metrics.values())]
        )
    }
    return [
        MetricGroup(
            *FAMILIES.get(family, (family, "")), [_metric_row(summary, name) for name in names]
        )
        for family, names in families.items()
        if names
    ]


def _metric_row(summary: SuiteSummary, name: str) -> MetricRow:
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
) -> MetricPlot | None:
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
            gate.margin
            for gate in gates
            if gate.margin is not None and change_judged_by(summary, gate)
        ]
        margin = min(margins) * (-1 if figures.higher_is_better else 1) if margins else None
        return MetricPlot(
            value=change.delta, interval=change.interval, is_change=True, margin=margin, **common
        )
    if summary.comparison or figures.mean is None:
        return None
    # Where refusals pull the mean down, the mark would make it look no better than chance.
    comparable = math.isclose(summary.matched.get(name, math.inf), figures.mean)
    chance = summary.mismatched[name] if comparable else None
    return MetricPlot(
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
