"""report.html: one suite at one commit."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rag_eval_pipeline.graph.summary import (
    GraphSummary,
    TenantChange,
    TenantSummary,
    finding_lines,
    golden_lines,
    moved,
    turnover_lines,
)
from rag_eval_pipeline.reports import breakdowns, changes, wording
from rag_eval_pipeline.reports.case_names import for_people
from rag_eval_pipeline.reports.changes import Move
from rag_eval_pipeline.reports.headline import headline, next_step, status
from rag_eval_pipeline.reports.html.case_data import case_data
from rag_eval_pipeline.reports.html.meanings import CAUSES
from rag_eval_pipeline.reports.html.metric_rows import metric_groups
from rag_eval_pipeline.reports.html.page import render_page
from rag_eval_pipeline.reports.model import SuiteReport, SuiteSummary, TagFigure
from rag_eval_pipeline.reports.wording import Rows
from rag_eval_pipeline.verdict.gates import GateResult

_WORST_CASES = 5
_WORST_FIRST = ("error", "fail", "inconclusive", "pass")
_STYLES = ("report", "metrics", "cases")
_SCRIPTS = (
    *("common", "address", "intervals"),
    *("case_search", "case_passages", "case_documents", "case_answers", "case_view", "case_list"),
)


def report_html(report: SuiteReport) -> bytes:
    summary, moved = for_people(report.summary), changes.moves(report)
    groups, embedded = metric_groups(summary), case_data(report, moved)
    plots = {row.name: row.plot for group in groups for row in group.rows if row.plot}
    answered = any(row.before and row.before.answer for row in report.cases)
    libraries = ["chart"] * bool(plots) + ["diff"] * answered
    metrics = [
        {"name": name, "higher": one.higher_is_better, "threshold": one.threshold}
        for name, one in summary.metrics.items()
    ]
    data = {
        "plots": plots,
        "metrics": metrics,
        "gates": {
            str(number): gate.metric
            for number, gate in enumerate(summary.gates)
            if gate.metric in summary.metrics
        },
        "patterns": {str(n): pattern.metric for n, pattern in enumerate(summary.patterns)},
        "compared": summary.comparison is not None,
        "cases": embedded.cases,
        "brief": embedded.brief,
        "documents": embedded.documents,
        "evidence": embedded.evidence.cases,
        "passages": embedded.evidence.passages,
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
        with_evidence=len(embedded.evidence.cases),
        **_verdict(summary, report.commit_sha, moved),
        **_breakdowns(summary),
    )


def _verdict(summary: SuiteSummary, commit: str, moved: Sequence[Move]) -> dict[str, Any]:
    def urgency(numbered: tuple[int, GateResult]) -> tuple[bool, int]:
        return not numbered[1].stops_the_run, _WORST_FIRST.index(numbered[1].verdict)

    comparison, sentence = summary.comparison, headline(summary, commit)
    worse = [move for move in moved if move.drop > 0]
    limited = ["Only some of the cases were asked, so this run is no baseline."] * summary.limited
    return {
        "headline": sentence,
        "status": status(summary),
        "errors": [one for one in summary.errors if wording.one_line(one) != sentence],
        "next_step": next_step(summary, commit),
        "warnings": [*changes.warnings_of(summary), *limited],
        "notes": [*(changes.change_notes(comparison) if comparison else ()), *summary.notes],
        "without_comparison": _without_comparison(summary),
        "changed_files": changes.changed_files_line(summary),
        "provenance": wording.provenance(summary),
        "gates": sorted(enumerate(summary.gates), key=urgency),
        "worst": worse[:_WORST_CASES],
        "worse": len(worse),
        "better": len(moved) - len(worse),
    }


def _without_comparison(summary: SuiteSummary) -> str:
    """For a run that compared no cases."""
    if summary.graph and summary.graph.diff:
        return f"The graph is set against {wording.short_commit(summary.graph.diff.against)}"
    return "None, so nothing was compared"


def _hardest_hit(summary: SuiteSummary) -> tuple[str, str, TagFigure] | None:
    """The tag whose cases account for most of a troubled gate's drop, with that metric."""
    troubled = (gate.metric or "" for gate in summary.gates if gate.verdict != "pass")
    name = next((name for name in troubled if name in summary.metrics), None)
    if name is None:
        return None
    sign = -1 if summary.metrics[name].higher_is_better else 1
    drops = {
        tag: sign * found.delta * found.scored
        for tag, one in summary.tags.items()
        if (found := one.metrics.get(name)) and found.delta and one.cases < summary.case_count
    }
    tag = max(drops, key=drops.__getitem__, default=None)
    return None if tag is None or drops[tag] <= 0 else (tag, name, summary.tags[tag].metrics[name])


def _breakdowns(summary: SuiteSummary) -> dict[str, Any]:
    return {
        # What grew explains a red run better than what was always there.
        "causes": sorted(summary.causes.items(), key=lambda one: -max(one[1].change or 0, 0)),
        "cause_meanings": CAUSES,
        "hardest_hit": _hardest_hit(summary),
        "follow_ups": breakdowns.follow_up_table(summary),
        "anchor_table": summary.anchor and changes.change_table(summary.anchor),
        "measurements": list(wording.measurements(summary)),
        "settings": {
            key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            for key, value in summary.target.items()
            if value not in (None, "", {}, [])
        },
        "graph": summary.graph and graph_section(summary.graph),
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


def graph_section(graph: GraphSummary) -> GraphSection:
    faults, facts = [*map(str, graph.failures)], []
    changes = {one.tenant: one for one in graph.diff.tenants} if graph.diff else {}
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
        if change := changes.get(tenant.tenant):
            turnover = turnover_lines(change, tenant.findings is not None)
            lines += (_LONG_HASH.sub("…", line) for line in turnover)
        facts += [f"{tenant.tenant}: {line}" for line in lines] if len(tenants) > 1 else lines
    rows = [_row(tenant, changes.get(tenant.tenant)) for tenant in tenants if not tenant.findings]
    return GraphSection(graph.source, faults, (_HEADER, rows), facts)


def _row(tenant: TenantSummary, change: TenantChange | None) -> list[str]:
    counts = [f"{count:,}" for count in (tenant.nodes, tenant.relations, tenant.placeholders)]
    if change:
        counts = [moved(pair) for pair in (change.nodes, change.relations, change.placeholders)]
    orphans = sum(tenant.orphans_by_kind.values())
    return [tenant.tenant, *counts, f"{orphans:,}", f"{tenant.components:,}"]
