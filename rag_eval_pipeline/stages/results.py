"""What steps hand to each other. Large things stay in the store, named by their hash.

The names of these classes and the columns of these tables are part of the store's format.
"""

from array import array
from collections.abc import Iterable, Mapping, Sequence, Sized
from itertools import accumulate, chain
from statistics import fmean
from typing import Any

import msgspec

from rag_eval_pipeline.graph.summary import GraphCensus, GraphSummary
from rag_eval_pipeline.metrics.ranking import searches_of
from rag_eval_pipeline.records import Binding, IndexOrigin, Outcome, Reply, Score
from rag_eval_pipeline.reports.model import SuiteSummary
from rag_eval_pipeline.reports.wording import Rows
from rag_eval_pipeline.store.attempts import Manifest
from rag_eval_pipeline.store.ledger import Footing, Role, Terms
from rag_eval_pipeline.verdict.comparison import Comparison
from rag_eval_pipeline.verdict.gates import GateResult
from rag_eval_pipeline.verdict.pairs import Pairs
from rag_eval_pipeline.verdict.patterns.search import Pattern
from rag_eval_pipeline.verdict.summary import MetricSummary


class StageResult(msgspec.Struct, kw_only=True, tag=True):
    # Set where the step failed, or could not run because an earlier one did.
    error: str | None = None
    # Only for an error that is not the user's to mend.
    trace: str | None = None
    warnings: list[str] = []
    # A pyarrow table, stored beside the rest as Parquet.
    table: Any = None


class CasesResult(StageResult, kw_only=True):
    content: str
    count: int
    # The golden set's columns, as written, to the fields that they were read as.
    columns: dict[str, str] = {}
    limited: bool = False
    # The corpus that the labels were checked against.
    corpus: str | None = None


class CorpusResult(StageResult, kw_only=True):
    content: str
    documents: int
    # The cases that a data set brings, for a suite that names none.
    own_cases: CasesResult | None = None


class GroundTruthResult(StageResult, kw_only=True):
    # The cases with their reference answers, and the cases that they were made from.
    content: str = ""
    cases: str = ""
    corpus: str | None = None
    origins: dict[str, int] = {}
    export: str = ""


class MappingResult(StageResult, kw_only=True):
    corpus: str | None = None
    binding: Binding | None = None
    index: IndexOrigin | None = None
    counts: dict[str, int] = {}
    exports: dict[str, str] = {}


class RepliesResult(StageResult, kw_only=True):
    attempt: Manifest | None = None
    rescored: bool = False


class ScoresResult(StageResult, kw_only=True):
    attempt: Manifest | None = None
    rescored: bool = False
    # The suite's cases, and the version of them that was scored (with ground truth, for answers).
    cases: str = ""
    labels: str = ""
    metrics: dict[str, MetricSummary] = {}
    models: dict[str, dict[str, Any]] = {}


class GraphResult(StageResult, kw_only=True):
    census: GraphCensus | None = None


class ComparisonResult(StageResult, kw_only=True):
    attempt: str | None = None
    role: Role = "branch"
    gates: list[GateResult] = []
    baseline_sha: str | None = None
    baseline: Comparison | None = None
    anchor: Comparison | None = None
    inherited: list[str] = []
    graph: GraphSummary | None = None
    # The hash of the baseline's rows, for the report.
    earlier_rows: str | None = None
    # Only its key: holding the manifest would keep `prune` from removing its replies.
    baseline_attempt: str | None = None
    patterns: list[Pattern] = []
    notes: list[str] = []
    # What makes the verdict an error, though the gates could be applied.
    errors: list[str] = []
    notices: list[str] = []
    # Metric name to case id to why its score does not stand.
    voided: dict[str, dict[str, str]] = {}
    terms: Terms | None = None
    # The commit's failed entries that this verdict overturns.
    overturns: list[str] = []
    footing: Footing = msgspec.field(default_factory=Footing)
    # The calls that `confirm` spent.
    extra_calls: int = 0


class ReportResult(StageResult, kw_only=True):
    commit: str
    subject: str = ""
    summary: SuiteSummary
    # The cases that got worse, worst first: a header and a few rows.
    worst_cases: Rows | None = None
    markdown: str = ""
    link: str = ""
    # The new reports of other commits, whose standing this run has changed.
    restated: list["ReportResult"] = []


AnyResult = (
    CorpusResult
    | CasesResult
    | GroundTruthResult
    | MappingResult
    | RepliesResult
    | ScoresResult
    | GraphResult
    | ComparisonResult
    | ReportResult
)


Table = Any


def _table(columns: Mapping[str, str], rows: Iterable[Sequence[Any]]) -> Table:
    import pyarrow as pa

    values = list(zip(*rows, strict=True)) or [()] * len(columns)
    arrays = map(_column, columns.values(), values)
    return pa.table(dict(zip(columns, arrays, strict=True)))


def _column(kind: str, values: Sequence[Any]) -> Any:
    """From Arrow's own buffers, since `pyarrow.array` imports pandas, a tenth of a small run."""
    import numpy as np
    import pyarrow as pa

    def bits(flags: Iterable[object]) -> Any:
        return np.packbits(np.fromiter(flags, bool), bitorder="little")

    def offsets(parts: Iterable[Sized]) -> Any:
        return array("i", accumulate(map(len, parts), initial=0))

    children = None
    if kind == "text":
        texts = [(value or "").encode() for value in values]
        type_, buffers = pa.string(), [offsets(texts), b"".join(texts)]
    elif kind == "numbers":
        lists = [value or () for value in values]
        type_, buffers = pa.list_(pa.float64()), [offsets(lists)]
        children = [_column("number", list(chain.from_iterable(lists)))]
    elif kind == "flag":
        type_, buffers = pa.bool_(), [bits(map(bool, values))]
    else:
        type_, code = {"count": (pa.int64(), "q"), "number": (pa.float64(), "d")}[kind]
        buffers = [array(code, [0 if value is None else value for value in values])]
    present = bits(value is not None for value in values)
    held = [pa.py_buffer(buffer) for buffer in (present, *buffers)]
    return pa.Array.from_buffers(type_, len(values), held, children=children)


def mapping_table(ids: Mapping[str, str]) -> Table:
    return _table({"document_id": "text", "target_id": "text"}, ids.items())


def retrieval_table(outcomes: Mapping[str, Sequence[Outcome]]) -> Table:
    """A row for each result, ranked within its search; without results, one row with no rank."""
    columns = {"case_id": "text", "repeat": "count", "rank": "count", "document_id": "text"}
    columns |= {"chunk_id": "text", "score": "number", "error": "text"}
    rows: list[tuple[Any, ...]] = []
    for case_id, repeats in outcomes.items():
        for repeat, outcome in enumerate(repeats):
            searches = searches_of((outcome.reply or Reply()).sources)
            rows += [
                (case_id, repeat, rank, source.id, source.chunk_id, source.score, None)
                for sources in searches
                for rank, source in enumerate(sources, 1)
            ] or [(case_id, repeat, None, None, None, None, outcome.error)]
    return _table(columns, rows)


def answers_table(outcomes: Mapping[str, Sequence[Outcome]]) -> Table:
    columns = {"case_id": "text", "repeat": "count", "question": "text", "answer": "text"}
    columns |= {"abstained": "flag", "citations": "count", "latency_ms": "number", "error": "text"}
    rows = (
        (
            *(case_id, repeat, outcome.request.question, reply.answer, reply.abstained),
            *(len(reply.citations), outcome.latency_ms, outcome.error),
        )
        for case_id, repeats in outcomes.items()
        for repeat, outcome in enumerate(repeats)
        for reply in [outcome.reply or Reply()]
    )
    return _table(columns, rows)


def scores_table(scores: Iterable[Score]) -> Table:
    columns = {"case_id": "text", "metric": "text", "status": "text", "value": "number"}
    columns |= {"samples": "numbers", "note": "text", "detail": "text"}
    rows = (
        (
            *(score.case_id, score.metric, score.status, score.value, score.samples, score.note),
            msgspec.json.encode(score.detail).decode() if score.detail else None,
        )
        for score in scores
    )
    return _table(columns, rows)


def changes_table(metrics: Iterable[Pairs]) -> Table:
    """`drop` is positive where the case got worse, whichever way the metric points."""
    columns = {"case_id": "text", "metric": "text"}
    columns |= {"before": "number", "after": "number", "drop": "number"}
    rows = (
        (case_id, pairs.metric.name, fmean(before), fmean(after), drop)
        for pairs in metrics
        for case_id, before, after, drop in zip(
            pairs.ids, pairs.before, pairs.after, pairs.drops, strict=True
        )
    )
    return _table(columns, sorted(rows, key=lambda row: -row[-1]))


def read_scores(table: Table) -> dict[str, dict[str, Score]]:
    """Metric name to case id to score."""
    scores: dict[str, dict[str, Score]] = {}
    if table is None:
        return scores
    for case_id, metric, status, value, samples, note, detail in zip(
        *table.to_pydict().values(), strict=True
    ):
        extra = msgspec.json.decode(detail) if detail else {}
        score = Score(case_id, metric, status, value, tuple(samples), note, extra)
        scores.setdefault(metric, {})[case_id] = score
    return scores
