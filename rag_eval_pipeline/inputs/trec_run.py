"""A TREC run: query, Q0, document, rank, score, tag. Runs have millions of lines."""

import math
import operator
import re
import unicodedata
from collections.abc import Iterator
from itertools import groupby, repeat
from pathlib import Path
from typing import NamedTuple

from rag_eval_pipeline.collector import collector_paused
from rag_eval_pipeline.errors import InputError
from rag_eval_pipeline.inputs.problems import Problems
from rag_eval_pipeline.inputs.text import BYTE_ORDER_MARK, read_lines, read_text, tidy
from rag_eval_pipeline.records import Reply, Source

_SHAPE = "Each line should read: query Q0 document rank score tag, with no space in an id."
_FIELDS = 6
_NUMBER = re.compile(r"-?[\d.]+(e[-+]?\d+)?")
# Small enough that a block's fields stay in the processor's cache.
_BLOCK_CHARACTERS = 1 << 16


class _Columns(NamedTuple):
    queries: list[str]
    documents: list[str]
    scores: list[float]


@collector_paused()
def read_trec_run(path: Path, problems: Problems | None = None) -> dict[str, Reply]:
    """Results in trec_eval's order: by score, ties by descending id. Ranks are ignored."""
    results: dict[str, tuple[list[float], list[str]]] = {}
    for first_line, block in _blocks(read_text(path, problems)):
        columns, start = _regular(block) or _line_by_line(path, first_line, block), 0
        for query, lines in groupby(columns.queries):
            end = start + len(list(lines))
            scores, documents = results.setdefault(query, ([], []))
            scores += columns.scores[start:end]
            documents += columns.documents[start:end]
            start = end
    replies = {}
    for query in list(results):
        scores, documents = results.pop(query)
        if len(set(documents)) < len(documents):
            _refuse_repeated(path, query, problems)
        replies[query] = _in_order(scores, documents)
    return replies


def _blocks(text: str) -> Iterator[tuple[int, str]]:
    """Whole lines, with the number of the first."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Labels are read in the composed form too.
    text = unicodedata.normalize("NFC", text)
    start, number = 0, 1
    while start < len(text):
        end = text.find("\n", start + _BLOCK_CHARACTERS) + 1 or len(text)
        yield number, text[start:end].replace(BYTE_ORDER_MARK, "")
        number += text.count("\n", start, end)
        start = end


def _regular(block: str) -> _Columns | None:
    """A block in which every line has exactly the six fields is split in one go."""
    fields = block.split()
    if len(fields) != _FIELDS * block.count("\n") or "#" in block:
        return None
    if len(set(fields[1::_FIELDS])) != 1 or not "".join(fields[3::_FIELDS]).isdecimal():
        return None
    try:
        scores = list(map(float, fields[4::_FIELDS]))
    except ValueError:
        return None
    return (
        None if math.isnan(sum(scores)) else _Columns(fields[::_FIELDS], fields[2::_FIELDS], scores)
    )


def _line_by_line(path: Path, first_line: int, block: str) -> _Columns:
    columns = _Columns([], [], [])
    for number, line in enumerate(block.split("\n"), first_line):
        fields = line.split()
        if not fields or fields[0].startswith("#"):
            continue
        try:
            query, _, document, rank, written = fields[:5]
            score = float(written)
            # Swapped columns, or a space in an id, would put the rank in the score's place.
            if not float(rank).is_integer() or (fields[6:] and _NUMBER.fullmatch(fields[5])):
                raise ValueError
        except ValueError:
            raise InputError(f"{path}, line {number}: not a line of a TREC run.", _SHAPE) from None
        if math.isnan(score):
            raise InputError(f"{path}, line {number}: the score is not a number.", _SHAPE)
        columns.queries.append(query)
        columns.documents.append(document)
        columns.scores.append(score)
    return columns


def _in_order(scores: list[float], documents: list[str]) -> Reply:
    if any(map(operator.le, scores, scores[1:])):
        ordered = sorted(zip(scores, documents, strict=True), reverse=True)
        scores, documents = [score for score, _ in ordered], [document for _, document in ordered]
    return Reply(sources=tuple(map(Source, documents, repeat(None), repeat(None), scores)))


def _refuse_repeated(path: Path, query: str, problems: Problems | None) -> None:
    seen = set()
    for number, line in read_lines(path, problems):
        fields = tidy(line).split()
        if fields and fields[0] == query:
            if fields[2] in seen:
                raise InputError(
                    f"{path}, line {number}: query '{query}' lists '{fields[2]}' a second time.",
                    "Keep its best line, or give chunks as JSON Lines replies, which are folded.",
                )
            seen.add(fields[2])
