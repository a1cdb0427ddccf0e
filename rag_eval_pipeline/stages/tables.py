"""The tables that assets store as Parquet. Their columns are part of the store's format."""

from array import array
from collections.abc import Iterable, Mapping, Sequence, Sized
from itertools import accumulate, chain
from statistics import fmean
from typing import Any

import msgspec

from rag_eval_pipeline.metrics.ranking import searches_of
from rag_eval_pipeline.records import Outcome, Reply, Score
from rag_eval_pipeline.verdict.pairs import Pairs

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
