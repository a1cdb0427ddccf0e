"""TREC and BEIR judgments, joined with their topics."""

import dataclasses
import html
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from rag_eval_pipeline.errors import InputError, some_of
from rag_eval_pipeline.inputs import names
from rag_eval_pipeline.inputs.column_names import name_key, value_under
from rag_eval_pipeline.inputs.formats.json_files import listed_rows
from rag_eval_pipeline.inputs.formats.rows import RawRow, id_text, plain
from rag_eval_pipeline.inputs.formats.tables import TABLES, TREES, TableSettings, format_of
from rag_eval_pipeline.inputs.golden.build import GoldenSet
from rag_eval_pipeline.inputs.golden.relevance import grade_of
from rag_eval_pipeline.inputs.golden.values import text_of
from rag_eval_pipeline.inputs.names import TOPIC_IDS, TOPIC_TEXTS
from rag_eval_pipeline.inputs.passages import words
from rag_eval_pipeline.inputs.problems import Problems, Unreadable, excerpt
from rag_eval_pipeline.inputs.text import first_line, read_lines, read_text, tidy
from rag_eval_pipeline.records import Case

# The place in the file, the query, the document and the grade.
JudgmentLine = tuple[str, str, str, object]

_COLUMNS = {"query-id": "id", "corpus-id": "relevant", "score": "grades"}
_KNOWN = re.compile(r"arguana|quora", re.IGNORECASE)
# A corpus may have millions of documents. This many hold all of ArguAna.
_SAMPLE = 10_000
_TOPIC = re.compile(r"<top(?:ic)?\b([^>]*)>(.*?)</top(?:ic)?>", re.DOTALL | re.IGNORECASE)
_PART = re.compile(r"<(\w+)[^>]*>\s*(?:(?:Number|Topic|Description|Narrative):)?([^<]*)")


def _fields(line: str) -> list[str]:
    """A line is split at tabs if that makes a judgment, so that ids may hold spaces."""
    by_tab = [field for part in line.split("\t") if (field := part.strip().strip('"'))]
    is_mixed = re.match(r"\S+( +Q?0\s|\tQ?0 )", line)
    return by_tab if len(by_tab) in (3, 4) and not is_mixed else line.split()


def _lines(path: Path, problems: Problems) -> Iterator[tuple[int, list[str]]]:
    for number, line in read_lines(path, problems):
        if (text := tidy(line).rstrip("\x1a")) and not text.startswith("#"):
            yield number, _fields(text)


def _is_header(fields: list[str]) -> bool:
    return (
        len(fields) in (3, 4)
        and name_key(fields[0]) in ("queryid", "qid", "topic", "topicid")
        and names.field_of(fields[-2]) == "relevant"
        and (names.field_of(fields[-1]) == "grades" or name_key(fields[-1]) == "label")
        and not any(map(names.is_question, fields))
    )


def looks_like_judgments(path: Path, problems: Problems) -> bool:
    start = [fields for _, fields in islice(_lines(path, problems), 1)]
    return bool(start) and (
        _is_header(start[0])
        or (
            len(start[0]) in (3, 4)
            and re.fullmatch(r"[-−]?\d+(\.0+)?", start[0][-1]) is not None
            and " " not in start[0][0]
            and not any(map(names.is_question, start[0]))
        )
    )


def judgment_lines(path: Path, problems: Problems) -> Iterator[JudgmentLine]:
    """`query 0 document grade`, or BEIR's `query document grade` with or without its header."""
    width = 0
    for number, fields in _lines(path, problems):
        place = f"{path}, line {number}"
        if _is_header(fields):
            width = len(fields)
            continue
        width = width or (len(fields) if len(fields) in (3, 4) else 0)
        if len(fields) == width:
            yield place, fields[0], fields[-2], fields[-1]
        else:
            expected = "query, document, grade" if width == 3 else "query, 0, document, grade"
            problems.add(place, f"expected {expected}; found {excerpt(' '.join(fields))}")


def judged_cases(
    lines: Iterable[JudgmentLine], topics: Mapping[str, Case] | None, problems: Problems
) -> GoldenSet:
    """A case for each judged query, in the order of the judgments."""
    judged: dict[str, dict[str, int]] = {}
    for place, query, document, written in lines:
        try:
            grade = grade_of(written)
        except Unreadable as error:
            problems.add(place, str(error))
            continue
        earlier = judged.setdefault(query, {}).setdefault(document, grade)
        if earlier != grade:
            problems.add(place, f"'{document}' has two grades for '{query}', {earlier} and {grade}")
    if not judged:
        problems.raise_if_any()
        raise InputError(f"{problems.source} holds no cases.", "Add at least one judgment.")
    cases = [Case(query, "", relevant=relevant) for query, relevant in judged.items()]
    return with_topics(GoldenSet(cases, dict(_COLUMNS)), topics, problems)


def with_topics(
    golden: GoldenSet, topics: Mapping[str, Case] | None, problems: Problems
) -> GoldenSet:
    if topics is not None and (unknown := [c.id for c in golden.cases if c.id not in topics]):
        problems.add(problems.source, f"there is no topic for the judged {some_of(unknown)}")
    problems.raise_if_any()
    if topics is None:
        return dataclasses.replace(golden, warnings=problems.warnings)
    cases = [
        replace(case, question=topic.question, metadata=topic.metadata | case.metadata)
        for case in golden.cases
        for topic in [topics[case.id]]
    ]
    columns = golden.columns | {"topics": "question"}
    return dataclasses.replace(golden, cases=cases, columns=columns, warnings=problems.warnings)


def read_topics(path: Path, problems: Problems) -> dict[str, Case]:
    """The questions that go with judgments: TREC's tagged topics, BEIR's queries, or a table."""
    return topics_from(_rows(path, problems), problems)


def topics_from(rows: Iterable[RawRow], problems: Problems) -> dict[str, Case]:
    topics: dict[str, Case] = {}
    for row in rows:
        try:
            name = tidy(id_text(value_under(row.values, TOPIC_IDS)))
            question = text_of(value_under(row.values, TOPIC_TEXTS))
            metadata = plain(row.values.get("metadata"))
        except Unreadable as error:
            problems.add(row.place, str(error))
            continue
        topic = Case(name, question, metadata=metadata if isinstance(metadata, dict) else {})
        if not name or not question:
            problems.add(row.place, "a topic needs an id and a text")
        elif topics.setdefault(name, topic).question != question:
            problems.add(row.place, f"the topic '{name}' is given twice, with different texts")
    return topics


def _header_score(cells: Sequence[str]) -> int:
    row = dict.fromkeys(cells, True)
    return 2 * bool(value_under(row, TOPIC_IDS) and value_under(row, TOPIC_TEXTS))


def _rows(path: Path, problems: Problems) -> Iterator[RawRow]:
    kind = format_of(path)
    if kind in TREES:
        tree = TREES[kind](path, problems)
        if isinstance(tree, dict):
            tree = [
                {"id": name, **(topic if isinstance(topic, dict) else {"text": topic})}
                for name, topic in tree.items()
            ]
        return listed_rows(tree if isinstance(tree, list) else [tree], path, problems)
    if kind in TABLES and kind != "tsv":
        return TABLES[kind](path, TableSettings(_header_score, problems))
    first = first_line(path, problems)
    if first.startswith("<"):
        return _tagged(path, read_text(path, problems))
    if _header_score(first.split("\t")):
        return TABLES["tsv"](path, TableSettings(_header_score, problems))
    return (
        RawRow(f"{path}, line {number}", dict(zip(("id", "text"), parts, strict=False)))
        for number, line in read_lines(path, problems)
        if (parts := re.split(r"\t" if "\t" in line else r"[:\s]\s*", line.strip(), maxsplit=1))[0]
    )


def _tagged(path: Path, text: str) -> Iterator[RawRow]:
    """Classic topics close no inner tag, so an XML parser cannot read them."""
    line, position = 1, 0
    for topic in _TOPIC.finditer(text):
        line += text.count("\n", position, topic.start())
        position = topic.start()
        parts = dict(re.findall(r"""(\w+)=["']([^"']*)""", topic[1]))
        for tag, content in _PART.findall(topic[2]):
            parts.setdefault(tag.lower(), " ".join(html.unescape(content).split()))
        yield RawRow(f"{path}, line {line}", parts)
        # Topics say 051 where their judgments often say 51.
        if padded := re.fullmatch(r"0+(\d+)", parts.get("num", "")):
            yield RawRow(f"{path}, line {line}", parts | {"num": padded[1]})


def marking_own_documents(golden: GoldenSet, name: str, documents: Iterable[RawRow]) -> GoldenSet:
    """The cases, with `own_document` if the set's name or its first documents call for that.

    In ArguAna, a query is itself a document. Every system finds it first, and it is never
    relevant, so BEIR drops that result. In other sets, query 12 and document 12 are unrelated,
    and dropping the result would raise a score.
    """
    if not _KNOWN.search(name) and not _are_documents(golden, documents):
        return golden
    cases = [
        case if case.relevant.get(case.id, 0) > 0 else replace(case, own_document=case.id)
        for case in golden.cases
    ]
    return dataclasses.replace(golden, cases=cases)


def _are_documents(golden: GoldenSet, documents: Iterable[RawRow]) -> bool:
    """Whether most documents that have a query's id also have its words."""
    questions = {case.id: case.question for case in golden.cases}
    same = []
    for _, row, _ in islice(documents, _SAMPLE):
        if question := questions.get(str(value_under(row, ("id",)))):
            asked = set(words(question))
            texts = (row.get("text"), f"{row.get('title')} {row.get('text')}")
            written = [set(words(str(text))) for text in texts]
            same.append(any(len(asked & text) > len(asked | text) / 2 for text in written))
    return sum(same) > len(same) / 2
