"""From rows to a golden set: reading each row as a case, and giving every case an id."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from msgspec.structs import replace

from rag_eval_pipeline.errors import InputError, some_of
from rag_eval_pipeline.inputs import names
from rag_eval_pipeline.inputs.column_names import name_key
from rag_eval_pipeline.inputs.formats.rows import RawRow, id_text, is_blank, plain
from rag_eval_pipeline.inputs.golden import case_checks, promptfoo, relevance, values
from rag_eval_pipeline.inputs.golden.case_checks import each_once
from rag_eval_pipeline.inputs.golden.columns import (
    ColumnPlan,
    flatten,
    plan_columns,
    without_logged_replies,
)
from rag_eval_pipeline.inputs.golden.contents import block_to_paste, suggested_fields
from rag_eval_pipeline.inputs.golden.values import Cell
from rag_eval_pipeline.inputs.labels import gathered_pages, note_patterns, pages_in
from rag_eval_pipeline.inputs.problems import Problems, Unreadable, Unrun
from rag_eval_pipeline.inputs.text import tidy
from rag_eval_pipeline.records import (
    DEMANDS,
    LABELS,
    LISTED_CHECKS,
    SINGLE_CHECKS,
    Case,
    Turn,
    digest,
)

Reader = Callable[[Any, Cell], Any]

_READERS: dict[str, Reader] = {
    "id": lambda value, _: tidy(id_text(value)),
    "question": values.conversation,
    "answers": values.answers,
    "relevant": relevance.documents,
    "relevant_chunks": partial(relevance.documents, id_keys=(*names.CHUNK_KEYS, "chunk")),
    "relevant_passages": values.passages,
    "required_evidence": values.phrases,
    "answerable": values.truth,
    "unanswerable": values.truth,
    "grades": relevance.grades,
    "history": values.turns,
    "filters": values.mapping,
    "tags": values.tags,
    "answer_origin": values.origin,
    # A check holds phrases or a limit, unless it has a reader of its own below.
    **dict.fromkeys(LISTED_CHECKS, case_checks.phrases),
    **dict.fromkeys(SINGLE_CHECKS, case_checks.limit),
    "must_match": case_checks.patterns,
    "must_not_match": case_checks.patterns,
    "forbidden": case_checks.documents,
    "must_call": case_checks.calls,
    "must_not_call": case_checks.calls,
    "json_schema": case_checks.schema,
    "assertions": promptfoo.checks,
    "rubric": case_checks.rubric,
}
_DEEPEVAL = {"expectedoutput", "actualoutput", "retrievalcontext"}


@dataclass(frozen=True)
class GoldenSet:
    """A golden set as it was read."""

    cases: list[Case]
    columns: dict[str, str] = dataclasses.field(default_factory=dict)
    """Each column as written, and the field that it was read as."""
    left_over: list[str] = dataclasses.field(default_factory=list)
    """The columns that were kept as metadata."""
    warnings: list[str] = dataclasses.field(default_factory=list)
    unrun: list[Unrun] = dataclasses.field(default_factory=list)
    doubt: InputError | None = None
    """Why the columns may be misread, with the block that would settle it."""
    unlabelled: InputError | None = None
    """The same for a set in which no label was found, although some column could be one."""

    def settled(self, needs_labels: bool = True) -> "GoldenSet":
        """Raises if the columns are in doubt. Call it before the cases are scored."""
        if doubt := self.doubt or (self.unlabelled if needs_labels else None):
            raise doubt
        return self


def build_cases(
    rows: Iterable[RawRow],
    columns: Mapping[str, str | None],
    problems: Problems,
    has_topics: bool = False,
) -> GoldenSet:
    """Raises an InputError that lists the problems of all rows, and those already gathered."""
    listed = flatten(rows, columns, problems)
    if not listed:
        problems.raise_if_any()
        raise InputError(f"{problems.source} holds no cases.", "Add at least one question.")
    plan = plan_columns(listed, columns, problems)
    read = set(plan.fields.values())
    # Judgments need no topics where the replies come from a file.
    asks = "question" in read or not ("id" in read and (has_topics or "grades" in read))
    if asks and "question" not in read:
        problems.raise_if_any()
        chats = [column for column, field in plan.fields.items() if field == "history"]
        raise InputError(
            f"In {problems.source}, none of the columns "
            f"({some_of([*plan.fields, *plan.left_over], 20)}) is recognised as the question.",
            block_to_paste(suggested_fields([*chats, *plan.left_over[:20]], listed), listed),
        )
    reader = _RowReader(plan, columns, asks, problems)
    rated = without_logged_replies(listed, plan.guessed, plan.left_over, problems)
    placed = [(row.place, case) for row in rated if (case := reader.read(row))]
    has_judgment_rows = "grades" in read or any(map(names.is_judged, plan.fields))
    has_judgment_rows |= names.has_row_for_each_result(plan.left_over)
    cases = _identified(placed, has_judgment_rows, problems)
    problems.raise_if_any()
    _note_alike_tags(cases, problems)
    note_patterns(cases, problems)
    within = {key for case in cases for key in case.metadata} - {*plan.left_over}
    for path in (f"metadata.{key}" for key in sorted(within) if names.field_of(key) in DEMANDS):
        if path not in plan.fields:
            problems.note(f"'{path}' is not run. To run it, map it with `columns`.")
    unlabelled = None
    if not read & {*LABELS, "answerable", "unanswerable"}:
        problems.note("no column is read as a label.")
        named = {name_key(name) for pair in columns.items() for name in pair if name}
        free = [column for column in plan.left_over if name_key(column) not in named]
        suggested = suggested_fields(free, listed)
        if {*suggested.values()} & {*LABELS}:
            cause = f"In {problems.source}, no column is recognised as a label."
            block = {c: f if f in LABELS else "metadata" for c, f in suggested.items()}
            unlabelled = InputError(cause, block_to_paste(block, listed))
    return GoldenSet(
        *(cases, plan.fields, plan.left_over, problems.warnings),
        unrun=problems.unrun,
        doubt=_doubt(problems, listed),
        unlabelled=unlabelled,
    )


def _doubt(problems: Problems, rows: list[RawRow]) -> InputError | None:
    if not problems.doubts:
        return None
    reasons = "".join(f"\n  '{column}': {why}." for column, (_, why) in problems.doubts.items())
    fields = {column: field for column, (field, _) in problems.doubts.items()}
    return InputError(
        f"In {problems.source}, it is not clear what some columns hold:{reasons}",
        block_to_paste(fields, rows),
    )


def _note_alike_tags(cases: list[Case], problems: Problems) -> None:
    """A gate on `critical` would pass over the case that is tagged `Critical`."""
    first: dict[str, str] = {}
    for tag in dict.fromkeys(tag for case in cases for tag in case.tags):
        if (other := first.setdefault(name_key(tag) or tag, tag)) != tag:
            problems.note(f"'{other}' and '{tag}' are two tags. If one is meant, spell it alike.")


class _RowReader:
    def __init__(
        self,
        plan: ColumnPlan,
        mapping: Mapping[str, str | None],
        needs_question: bool,
        problems: Problems,
    ) -> None:
        self._guessed = plan.guessed
        self._is_graded = "grades" in plan.fields.values()
        self._problems = problems
        self._needs_question = needs_question
        self._place = ""
        is_deepeval = any(name_key(name) in _DEEPEVAL for name in [*plan.fields, *plan.left_over])
        self._columns: dict[str, tuple[str, Reader, Cell]] = {}
        for column, field in plan.fields.items():
            key = name_key(column)
            cell = Cell(
                partial(self._note, column),
                column=column,
                unrun=self._unrun,
                plural=key.endswith("s") or key in ("relevant", "relevance"),
                joiner="|" if is_deepeval and key == "context" else None,
            )
            self._columns[column] = (field, _reader(column, field, mapping), cell)

    def _note(self, column: str, remark: str) -> None:
        self._problems.note(f"in '{column}', {remark}", self._place)

    def _unrun(self, kind: str, obstacle: str) -> None:
        self._problems.unrun.append(Unrun(kind, obstacle, self._place))

    def read(self, row: RawRow) -> Case | None:
        self._place = row.place
        found: dict[str, Any] = {}
        left_over: dict[str, Any] = {}
        whole = True
        for column, value in row.values.items():
            if is_blank(value):
                continue
            try:
                if column not in self._columns:
                    left_over[column] = plain(value, tidy)
                    continue
                field, reader, cell = self._columns[column]
                cell.flat = row.flat
                parsed = reader(value, cell)
                found[field] = _joined(found[field], parsed) if field in found else parsed
                if field == "relevant" and (type(value) is not str or "{" in value):
                    found.setdefault("pages", []).extend(relevance.pages(value, cell))
            except Unreadable as error:
                way_out = f"; if it is no label, set `columns: {{{column}: metadata}}`"
                self._problems.add(
                    row.place, f"'{column}': {error}{way_out * (column in self._guessed)}"
                )
                whole = False
        try:
            return self._case(found, left_over) if whole and (found or left_over) else None
        except Unreadable as error:
            self._problems.add(row.place, str(error))
            return None

    def _case(self, found: dict[str, Any], left_over: dict[str, Any]) -> Case:
        *earlier, last = found.get("question") or [None]
        question = last.question if last else ""
        judges = found.get("relevant") or found.get("relevant_chunks")
        if not question and (self._needs_question or not (judges and found.get("id"))):
            raise Unreadable("the case has no question")
        refuses = found.get("unanswerable")
        grades = found.get("grades")
        passages = found.get("relevant_passages", ())
        if self._is_graded and (judges or passages) and not grades:
            raise Unreadable("the grade is missing")
        if grades and passages and (not judges or len(grades) == len(passages)):
            graded = _graded([(passage, None) for passage in passages], grades)
            passages = [passage for passage, grade in graded.items() if grade > 0]
        relevant = _graded(found.get("relevant"), grades)
        # A column of pages belongs to the row's document, if it has only one.
        note = partial(self._problems.note, place=self._place)
        beside = pages_in(left_over, note) if left_over and len(relevant) == 1 else ()
        pages = [(name, beside) for name in relevant] if beside else found.get("pages")
        return Case(
            id=found.get("id", ""),
            question=question,
            answers=tuple(found.get("answers", ())),
            relevant=relevant,
            relevant_pages=gathered_pages(pages) if pages else {},
            relevant_chunks=_graded(found.get("relevant_chunks"), grades),
            relevant_passages=tuple(passages),
            required_evidence=tuple(found.get("required_evidence", ())),
            answerable=found.get("answerable") if refuses is None else not refuses,
            history=(*found.get("history", ()), *earlier),
            filters=found.get("filters", {}),
            tags=tuple(dict.fromkeys(found.get("tags", ()))),
            metadata=found["metadata"] | left_over if "metadata" in found else left_over,
            answer_origin=found.get("answer_origin", "given"),
            **case_checks.fields_of(found),
        )


def _reader(column: str, field: str, mapping: Mapping[str, str | None]) -> Reader:
    if field == "metadata":
        return partial(_named, "metadata")
    if field == "filters":
        # `columns: {filter.product: Produkt}` names the filter.
        pairs = [(left, right or "") for left, right in mapping.items()]
        named = [name for pair in pairs if column in pair for name in pair if name != column]
        name = next(filter(None, map(names.filter_name, [*named, column])), None)
        if name or names.field_of(column) != "filters":
            return partial(_one_filter, name or column)
    return _READERS[field]


def _one_filter(name: str, value: Any, cell: Cell) -> dict[str, Any]:
    return {} if cell.stands_empty(value, "filter") else _named(name, value, cell)


def _named(name: str, value: Any, cell: Cell) -> dict[str, Any]:
    """A mapping as it is, and any other value under the name."""
    found = plain(values.unpacked(value) if type(value) is str else value, tidy)
    return found if isinstance(found, dict) else {name: found}


def _joined(first: Any, second: Any) -> Any:
    """Numbered columns add to one list, and filter columns to one mapping."""
    if isinstance(first, dict):
        return second | first  # a case's own columns come before its defaults
    if isinstance(first, list) and not (first and isinstance(first[0], Turn)):
        return first + second
    raise Unreadable("another column already gives this field")


def _graded(judgments: list[relevance.Judgment] | None, grades: list[int] | None) -> dict[str, int]:
    if not judgments:
        return {}
    if grades is not None:
        if len(grades) != len(judgments):
            raise Unreadable(f"there are {len(judgments)} relevant ids but {len(grades)} grades")
        judgments = [(name, grade) for (name, _), grade in zip(judgments, grades, strict=True)] + [
            judgment for judgment in judgments if judgment[1] is not None
        ]
    graded: dict[str, int] = {}
    for name, given in judgments:
        grade = 1 if given is None else given
        if graded.setdefault(name, grade) != grade:
            raise Unreadable(f"'{name}' has two grades, {graded[name]} and {grade}")
    return graded


def derived_id(case: Case) -> str:
    """An id from what is asked alone, so that it survives reordering and edits to the labels."""
    return "q-" + digest([" ".join(case.question.split()), case.history, case.filters])[:12]


def _identified(
    placed: list[tuple[str, Case]], has_judgment_rows: bool, problems: Problems
) -> list[Case]:
    """The cases, in order, with ids. `placed` holds each with its place in the file."""
    first: dict[str, int] = {}
    cases: list[Case] = []
    places: list[str] = []
    twins: dict[str, list[int]] = {}
    for place, given in placed:
        case = given if given.id else replace(given, id=derived_id(given))
        index = first.setdefault(case.id, len(cases))
        if index < len(cases):
            if has_judgment_rows and _continues(cases[index], case):
                cases[index] = _with_judgments(cases[index], case, place, problems)
                continue
            if not given.id:
                problems.note("the question repeats an earlier one; both are kept.", place)
                twins.setdefault(case.id, [index]).append(len(cases))
            elif not problems.allows_duplicate_ids:
                problems.add(place, f"the id '{case.id}' is already used at {places[index]}")
        cases.append(case)
        places.append(place)
    for shared, indexes in twins.items():
        # Numbered by content and not by position, so that reordering changes nothing.
        for number, index in enumerate(sorted(indexes, key=lambda i: digest(cases[i]))[1:], 2):
            cases[index] = replace(cases[index], id=f"{shared}-{number}")
    return cases


def _continues(case: Case, row: Case) -> bool:
    """Whether the row only judges one more document for the case."""
    return (
        len(row.relevant) <= 1
        and len(row.relevant_chunks) <= 1
        and row.question.split() == case.question.split()
        and (row.history, row.filters) == (case.history, case.filters)
        and row.answers in ((), case.answers)
        and row.answerable in (None, case.answerable)
        and row.required_evidence in ((), case.required_evidence)
        and row.tags in ((), case.tags)
    )


def _with_judgments(case: Case, row: Case, place: str, problems: Problems) -> Case:
    if case.relevant_pages or row.relevant_pages:
        named = (
            (n, holder.relevant_pages.get(n, ())) for holder in (case, row) for n in holder.relevant
        )
        case = replace(case, relevant_pages=gathered_pages(named))
    for known, added in (
        (case.relevant, row.relevant),
        (case.relevant_chunks, row.relevant_chunks),
    ):
        for name, grade in added.items():
            if known is case.relevant and row.relevant_chunks:
                # A document is as relevant as its best chunk.
                known[name] = max(grade, known.get(name, grade))
            elif known.setdefault(name, grade) != grade:
                problems.add(place, f"'{name}' has two grades, {known[name]} and {grade}")
    for name in (name for name in DEMANDS if getattr(row, name) or getattr(row, name) == 0):
        old, new = getattr(case, name), getattr(row, name)
        if name in LISTED_CHECKS:
            new = each_once(old + new)
        elif (old or old == 0) and old != new:
            problems.add(place, f"the case already has another `{name}`")
        case = replace(case, **{name: new})
    if not row.relevant_passages:
        return case
    passages = dict.fromkeys(case.relevant_passages + row.relevant_passages)
    return replace(case, relevant_passages=tuple(passages))
