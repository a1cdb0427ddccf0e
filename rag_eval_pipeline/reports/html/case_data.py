"""The cases that the page embeds: worst first, in full as far as there is room, then in brief."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from rag_eval_pipeline.metrics.checks.steps import spelt
from rag_eval_pipeline.records import Step
from rag_eval_pipeline.reports.changes import (
    CaseMove,
    changed_unscored,
    fallen_first,
    ranks,
    worst_first,
)
from rag_eval_pipeline.reports.html.page import embed
from rag_eval_pipeline.reports.model import CaseRow, Excerpt, ShownPassage, SuiteReport
from rag_eval_pipeline.reports.wording import one_line

MOST_CASES = 5_000
MOST_BYTES = 14_000_000
# Passages take the room that the cases leave, and this much even where they leave none.
_LEAST_FOR_EVIDENCE = 500_000
_LONGEST_TEXT = 4_000
_MOST_LISTED = 10
_MOST_STEPS = 30
_LONGEST_ARGUMENTS = 300
_AROUND_A_QUOTE = 110
_REMARKS = ("unsupported", "missing")
# The questions of the brief cases share this many characters, within these limits for each.
_FOR_QUESTIONS, _SHORTEST, _LONGEST = 3_000_000, 30, 220
_DOCUMENTS_SHOWN = 10
_LONGEST_ID = 200
# Stands for any result that holds no labelled passage, so two of them are not the same one.
_NAMELESS = "(other)"


class _DocumentTable:
    """Numbers the documents, so that each id and title is in the page once."""

    def __init__(self, titles: Mapping[str, str]) -> None:
        self.entries: list[tuple[str, str]] = []
        self.size = 0
        self._titles = titles
        self._numbers: dict[str, int] = {}

    def number(self, id_: str) -> int:
        if id_ not in self._numbers:
            self._numbers[id_] = len(self.entries)
            self.entries.append((one_line(id_, _LONGEST_ID), self._titles.get(id_, "")))
            self.size += len(embed(self.entries[-1]))
        return self._numbers[id_]

    def rankings(self, row: CaseRow) -> dict[str, object]:
        """A rank is 0 where the document is not in that list, and -1 where it cannot be told."""
        earlier = row.before.returned if row.before else []
        now, then, expected = ranks(row.returned), ranks(earlier), set(row.expected)

        def listing(ids: Sequence[str], other: Mapping[str, int]) -> list[list[int]]:
            entries = []
            for id_ in ids[:_DOCUMENTS_SHOWN]:
                entry = [self.number(id_), -1 if id_ == _NAMELESS else other.get(id_, 0)]
                # Most results are neither expected nor in the other list, and so take less room.
                entries.append([*entry, 1] if id_ in expected else entry if entry[1] else entry[:1])
            return entries

        return {
            "expected": [
                (self.number(id_), then.get(id_, 0), now.get(id_, 0))
                for id_ in fallen_first(row)[:_DOCUMENTS_SHOWN]
            ],
            "expectedCount": len(row.expected),
            "returned": listing(row.returned, then),
            "returnedBefore": listing(earlier, now),
            "depth": (len(earlier), len(row.returned)),
        }


class _BriefCases:
    """The cases that the page has no room to show in full: a line for each, with its scores.

    Most cases share their tags, cause and outcomes with others, so each such kind is kept once.
    """

    def __init__(self, count: int) -> None:
        self._length = min(max(_FOR_QUESTIONS // max(count, 1), _SHORTEST), _LONGEST)
        self._kinds: dict[bytes, int] = {}

    def row(
        self, row: CaseRow, facets: Mapping[str, Any], scores: Mapping[str, Sequence[Any]]
    ) -> msgspec.Raw:
        """The case's id, question and kind, then each score's value and its value before."""
        outcomes = {name: outcome for name, (_, _, outcome) in scores.items()}
        kind = embed({**facets, "outcomes": list(outcomes.items()), "before": row.before and {}})
        number = self._kinds.setdefault(kind, len(self._kinds))
        values = (value and round(value, 6) for score in scores.values() for value in score[:2])
        return msgspec.Raw(embed([row.id, one_line(row.question, self._length), number, *values]))

    def with_kinds(self, rows: Sequence[msgspec.Raw]) -> msgspec.Raw:
        return msgspec.Raw(embed({"kinds": list(map(msgspec.Raw, self._kinds)), "rows": rows}))


class EmbeddedCases(msgspec.Struct):
    """The part of the page's data that is about cases, under the names that the scripts read."""

    cases: list[msgspec.Raw]
    # The other cases, so that every count on the page opens as many cases as it says.
    brief: msgspec.Raw
    # The id and title of each document that a case names by its number.
    documents: list[tuple[str, str]]
    # A case's place in `cases`, with its evidence.
    evidence: list[tuple[int, msgspec.Raw]]
    # The texts of the evidence, by their number in report.json.
    passages: dict[int, str]


def case_data(report: SuiteReport, moved: Sequence[CaseMove]) -> EmbeddedCases:
    by_case = {move.row.id: move for move in moved}
    troubled = [gate.failing_cases * (gate.verdict != "pass") for gate in report.summary.gates]
    gates = _numbers_by_case(troubled)
    patterns = _numbers_by_case(pattern.cases for pattern in report.summary.patterns)
    advice = {id_: item.kind for item in report.summary.advice for id_ in item.cases}
    rows, unscored = worst_first(report, moved), changed_unscored(report)

    def facets(row: CaseRow) -> dict[str, Any]:
        """What the list is filtered by."""
        move = by_case.get(row.id)
        change = move and ("worse" if move.drop > 0 else "better")
        found = {
            "tags": list(row.tags),
            "result": row.result,
            "cause": row.cause,
            "change": change or ("unscored" if row.id in unscored else None),
            "moved": move and move.metric,
            "gates": gates.get(row.id),
            "patterns": patterns.get(row.id),
            "advice": advice.get(row.id),
        }
        return _present(found)

    def in_brief(rest: Sequence[CaseRow]) -> list[msgspec.Raw]:
        return [
            brief.row(row, facets(row), {name: _score(row, name)[:3] for name in row.scores})
            for row in rest
        ]

    table, brief, cases = _DocumentTable(report.titles), _BriefCases(len(rows)), []
    last = in_brief(rows[MOST_CASES:])
    size = min(sum(map(len, last)), MOST_BYTES // 2)
    for row in rows[:MOST_CASES]:
        encoded = embed(_present(_case_view(row, table)) | facets(row))
        size += len(encoded)
        if size + table.size > MOST_BYTES:
            break
        cases.append(msgspec.Raw(encoded))
    room = max(MOST_BYTES - size - table.size, _LEAST_FOR_EVIDENCE)
    evidence, passages = _evidence_that_fits(rows[: len(cases)], report.passages, table, room)
    others = brief.with_kinds([*in_brief(rows[len(cases) : MOST_CASES]), *last])
    return EmbeddedCases(cases, others, table.entries, evidence, passages)


def _numbers_by_case(lists: Iterable[Sequence[str]]) -> dict[str, list[int]]:
    numbers: dict[str, list[int]] = {}
    for number, ids in enumerate(lists):
        for id_ in ids:
            numbers.setdefault(id_, []).append(number)
    return numbers


def _case_view(row: CaseRow, table: _DocumentTable) -> dict[str, Any]:
    before, alone = row.before, row.without_history
    return {
        "id": row.id,
        "question": _cut(row.question),
        "error": _cut(row.error),
        "scores": {name: _score(row, name) for name in row.scores},
        "rank": row.rank,
        "latency": row.latency_ms and round(row.latency_ms),
        **table.rankings(row),
        "answer": _cut(row.answer),
        "abstained": row.abstained,
        "references": [_cut(reference) for reference in row.references[:_MOST_LISTED]],
        "points": [[point.change, _cut(point.point)] for point in row.points[:_MOST_LISTED]],
        "origin": None if row.answer_origin == "given" else row.answer_origin,
        "citations": len(row.citations) or None,
        "excerpts": [_excerpt(excerpt, table) for excerpt in row.excerpts],
        "faults": next(
            filter(None, (score.detail.get("faults") for score in row.scores.values())), None
        ),
        "history": [
            [_cut(turn.question), _cut(turn.answer)] for turn in row.history[-_MOST_LISTED:]
        ],
        "steps": _steps(before.steps if before else None, row.steps),
        "alone": alone and {"answer": _cut(alone.answer or alone.error), "scores": alone.scores},
        "before": before
        and _present(
            {
                "answer": _cut(before.answer),
                "abstained": before.abstained,
                "cause": before.cause,
                "rank": before.rank,
            }
        ),
    }


def _steps(*sides: Sequence[Step] | None) -> list[list[str] | None] | None:
    """The baseline's steps and the commit's, if either side calls a tool."""

    def lines(steps: Sequence[Step]) -> list[str]:
        rest = len(steps) - _MOST_STEPS
        more = [f"… and {rest:,} more in report.json"] * (rest > 0)
        return [*(spelt(step, _LONGEST_ARGUMENTS) for step in steps[:_MOST_STEPS]), *more]

    return [None if steps is None else lines(steps) for steps in sides] if any(sides) else None


def _present(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value not in (None, [])}


def _excerpt(excerpt: Excerpt, table: _DocumentTable) -> list[object]:
    before, after = excerpt.before, excerpt.after
    if len(before) > _AROUND_A_QUOTE:
        before = f"…{before[-_AROUND_A_QUOTE:]}"
    if len(after) > _AROUND_A_QUOTE:
        after = f"{after[:_AROUND_A_QUOTE]}…"
    return [table.number(excerpt.document_id or ""), before, excerpt.quote, after, excerpt.found]


def _score(row: CaseRow, name: str) -> list[object]:
    """Value, value before, outcome, note and remarks, without the empty ones at the end."""
    score, before = row.scores[name], row.before.scores.get(name) if row.before else None
    outcome = {True: "pass", False: "fail", None: score.status}[score.passed]
    if outcome == "fail" and score.advisory:
        outcome = "advisory"
    cell: list[object] = [_rounded(score.value), _rounded(before), outcome]
    remarks = {
        kind: [_cut(str(remark)) for remark in found[:_MOST_LISTED]]
        for kind in _REMARKS
        if (found := score.detail.get(kind)) and isinstance(found, list | tuple)
    }
    if remarks or score.note:
        cell += [_cut(score.note), remarks] if remarks else [_cut(score.note)]
    return cell


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 8)


def _cut(text: str | None) -> str | None:
    if text is None or len(text) <= _LONGEST_TEXT:
        return text
    return f"{text[:_LONGEST_TEXT]}… [{len(text) - _LONGEST_TEXT:,} more characters in report.json]"


def _evidence_that_fits(
    rows: Sequence[CaseRow], texts: Sequence[str], table: _DocumentTable, room: int
) -> tuple[list[tuple[int, msgspec.Raw]], dict[int, str]]:
    """`rows` are the page's cases, worst first, and `room` is in bytes."""
    cases, passages, limit, size = [], dict[int, str](), room + table.size, 0
    for index, row in enumerate(rows):
        if (evidence := row.evidence) is None:
            continue
        view = {
            "wanted": [_passage_view(passage, table) for passage in evidence.wanted],
            "returned": [_passage_view(passage, table) for passage in evidence.returned],
            "before": [_passage_view(passage, table) for passage in evidence.returned_before],
            "required": evidence.required,
            "missing": evidence.missing,
            "words": evidence.words,
        }
        encoded = embed(_present(view))
        numbers = (passage.text for passage in evidence.passages if passage.text is not None)
        new = {number: texts[number] for number in numbers if number not in passages}
        size += len(encoded) + len(embed(new))
        if size + table.size > limit:
            break
        cases.append((index, msgspec.Raw(encoded)))
        passages |= new
    return cases, passages


def _passage_view(passage: ShownPassage, table: _DocumentTable) -> dict[str, object]:
    view = {
        "document": table.number(passage.document_id),
        "text": passage.text,
        "chunk": passage.chunk_id,
        "rank": passage.rank,
        "score": passage.score,
        "whole": passage.from_corpus or None,
        "gone": passage.gone or None,
    }
    return _present(view)
