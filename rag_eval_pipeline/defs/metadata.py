"""What each asset shows in the Dagster UI."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import singledispatch
from itertools import islice
from pathlib import Path
from typing import Any

import dagster as dg

from rag_eval_pipeline.commands.report_server import served_link
from rag_eval_pipeline.reports.changes import change_table
from rag_eval_pipeline.reports.files import MAIN_KIND
from rag_eval_pipeline.reports.markdown import escape, table
from rag_eval_pipeline.reports.wording import figure, one_line, short_commit
from rag_eval_pipeline.stages.pipeline import Pipeline
from rag_eval_pipeline.stages.publish.dashboard import DASHBOARD
from rag_eval_pipeline.stages.results import (
    CasesResult,
    ComparisonResult,
    CorpusResult,
    GraphResult,
    GroundTruthResult,
    MappingResult,
    RepliesResult,
    ReportResult,
    ScoresResult,
    StageResult,
)
from rag_eval_pipeline.store.base import Store
from rag_eval_pipeline.store.folder import FolderStore
from rag_eval_pipeline.verdict.summary import MetricSummary

Metadata = dict[str, Any]
_PREVIEW_ROWS = 10


def describe(result: StageResult, pipeline: Pipeline) -> Metadata:
    if result.error:
        return {"error": result.error}
    metadata = _particulars(result, pipeline)
    if result.table is not None:
        rows = result.table.slice(0, _PREVIEW_ROWS).to_pylist()
        metadata["dagster/row_count"] = result.table.num_rows
        metadata["preview"] = _preview(result.table.column_names, (row.values() for row in rows))
    if result.warnings:
        listed = "\n".join(f"- {escape(warning)}" for warning in result.warnings)
        metadata["warnings"] = dg.MetadataValue.md(listed)
    return metadata


def _preview(header: Sequence[str], rows: Iterable[Iterable[object]]) -> Any:
    cells = ([_cell(value) for value in row] for row in islice(rows, _PREVIEW_ROWS))
    return dg.MetadataValue.md(table(header, cells))


def _cell(value: object) -> str:
    if isinstance(value, list | tuple):
        return one_line(", ".join(map(_cell, value)), 120)
    return figure(value) if isinstance(value, float) or value is None else one_line(str(value), 120)


def _means(metrics: dict[str, MetricSummary]) -> Metadata:
    return {name: metric.mean for name, metric in metrics.items() if metric.mean is not None}


@singledispatch
def _particulars(result: StageResult, pipeline: Pipeline) -> Metadata:
    return {}


@_particulars.register
def _(result: CorpusResult, pipeline: Pipeline) -> Metadata:
    rows = (
        (document.id, document.title, document.text)
        for document in pipeline.workspace.open_archive().documents(result.content)
    )
    preview = _preview(["id", "title", "text"], rows)
    return {"documents": result.documents, "sha256": result.content, "preview": preview}


@_particulars.register
def _(result: CasesResult, pipeline: Pipeline) -> Metadata:
    cases = pipeline.workspace.open_archive().cases(result.content)
    rows = ((case.id, case.question, list(case.relevant), case.tags) for case in cases)
    return {
        "cases": result.count,
        "judgments": sum(len(case.relevant) + len(case.relevant_chunks) for case in cases),
        "unanswerable": sum(case.answerable is False for case in cases),
        "tags": dict(Counter(tag for case in cases for tag in case.tags).most_common(20)),
        "columns": result.columns,
        "sha256": result.content,
        "preview": _preview(["id", "question", "relevant", "tags"], rows),
    }


@_particulars.register
def _(result: GroundTruthResult, pipeline: Pipeline) -> Metadata:
    answered = (
        case for case in pipeline.workspace.open_archive().cases(result.content) if case.answers
    )
    rows = ((case.id, case.question, case.answers[0], case.answer_origin) for case in answered)
    return {
        **{f"answers: {origin}": count for origin, count in result.origins.items()},
        "export": dg.MetadataValue.path(result.export),
        "preview": _preview(["id", "question", "answer", "origin"], rows),
    }


@_particulars.register
def _(result: MappingResult, pipeline: Pipeline) -> Metadata:
    exports = {name: dg.MetadataValue.path(place) for name, place in result.exports.items()}
    return {**result.counts, "binding": result.binding, "index": result.index, **exports}


@_particulars.register
def _(result: RepliesResult, pipeline: Pipeline) -> Metadata:
    if result.attempt is None:
        return {}
    attempt = result.attempt
    return {"attempt": attempt.id, "requests": attempt.requests, "errors": attempt.errors}


@_particulars.register
def _(result: ScoresResult, pipeline: Pipeline) -> Metadata:
    rows = (
        [
            name,
            figure(metric.mean),
            *map(str, (metric.scored, metric.not_applicable, metric.errors)),
        ]
        for name, metric in result.metrics.items()
    )
    summary = table(["Metric", "Mean", "Scored", "Not applicable", "Errors"], rows)
    models = {"models": result.models} if result.models else {}
    shown = {"summary": dg.MetadataValue.md(summary), **models}
    return {
        **_means(result.metrics),
        **shown,
        "dashboard": _dashboard(pipeline.workspace.open_store()),
    }


@_particulars.register
def _(result: GraphResult, pipeline: Pipeline) -> Metadata:
    if result.census is None:
        return {}
    tenants = result.census.tenants
    rows = (
        (tenant.tenant, tenant.nodes, tenant.relations, tenant.placeholders, tenant.components)
        for tenant in tenants
    )
    return {
        "nodes": sum(tenant.nodes for tenant in tenants),
        "relations": sum(tenant.relations for tenant in tenants),
        "failures": len(result.census.failures),
        "report": dg.MetadataValue.path(
            pipeline.workspace.open_store().location(result.census.report)
        ),
        "preview": _preview(["tenant", "nodes", "relations", "placeholders", "components"], rows),
    }


@_particulars.register
def _(result: ComparisonResult, pipeline: Pipeline) -> Metadata:
    if result.baseline is None:
        return {"baseline": result.baseline_sha or "none"}
    return {
        "baseline": result.baseline.against,
        "shared cases": result.baseline.shared,
        "removed cases": len(result.baseline.removed),
        "summary": dg.MetadataValue.md(table(*change_table(result.baseline))),
        **{f"{name} change": change.delta for name, change in result.baseline.metrics.items()},
    }


@_particulars.register
def _(result: ReportResult, pipeline: Pipeline) -> Metadata:
    return {
        # An asset's overview shows its newest materialization, which may be an older commit's.
        "commit": result.commit,
        "subject": result.subject,
        "verdict": result.summary.verdict,
        **report_links(result, pipeline),
        "dashboard": _dashboard(pipeline.workspace.open_store()),
        "location": dg.MetadataValue.path(result.summary.reports[MAIN_KIND]),
        "summary": dg.MetadataValue.md(result.markdown),
        **_means(result.summary.metrics),
    }


def report_links(result: ReportResult, pipeline: Pipeline) -> Metadata:
    """The ways to the report's page. In a folder store, `open` works while `rag-eval ui` runs."""
    store, links = pipeline.workspace.open_store(), Metadata()
    if isinstance(store, FolderStore):
        page = Path(result.summary.reports[MAIN_KIND])
        links["open"] = dg.MetadataValue.url(served_link(store.root, page))
    # A browser follows no link from a site to a file, so that one is offered for copying.
    link = dg.MetadataValue.path if result.link.startswith("file:") else dg.MetadataValue.url
    command = f"rag-eval report {short_commit(result.commit)} --suite {pipeline.plan.name}"
    return links | {"report": link(result.link), "open with": command}


def _dashboard(store: Store) -> Any:
    if isinstance(store, FolderStore):
        return dg.MetadataValue.url(served_link(store.root, store.root / DASHBOARD))
    return dg.MetadataValue.url(store.link(DASHBOARD))
