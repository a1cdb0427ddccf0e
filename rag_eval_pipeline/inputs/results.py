"""A file of results: the documented JSON Lines, or what Ragas, RAGChecker or a team wrote down."""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from rag_eval_pipeline.collector import collector_paused
from rag_eval_pipeline.errors import InputError, some_of
from rag_eval_pipeline.inputs import names
from rag_eval_pipeline.inputs.cells import as_data, as_list
from rag_eval_pipeline.inputs.checks import bare_question
from rag_eval_pipeline.inputs.column_names import LEFT_OVER, mapped_columns, name_key
from rag_eval_pipeline.inputs.formats.rows import (
    RawRow,
    id_text,
    is_blank,
    number_of,
    plain,
    scalar_text,
)
from rag_eval_pipeline.inputs.formats.tables import format_of
from rag_eval_pipeline.inputs.golden import relevance, values
from rag_eval_pipeline.inputs.golden.columns import flatten
from rag_eval_pipeline.inputs.golden.contents import is_prose
from rag_eval_pipeline.inputs.golden.files import UNREAD_FORMATS, CaseFiles, without_footers
from rag_eval_pipeline.inputs.golden.values import Cell
from rag_eval_pipeline.inputs.paths import column_value, root_of
from rag_eval_pipeline.inputs.problems import Problems, Unreadable
from rag_eval_pipeline.inputs.replies import (
    REPLY_SHAPE,
    amount,
    described_source,
    parse_id,
    parse_reply,
)
from rag_eval_pipeline.inputs.text import clean_text, first_line, read_lines
from rag_eval_pipeline.records import Reply, Turn

_REPLY_FIELDS = ("answer", "abstained", "sources", "contexts", "citations")
_BINARY = ("xlsx", "xlsm", "parquet", *UNREAD_FORMATS)
_TREC_LINE = re.compile(r"#|\S+\s+\S+\s+\S+\s+\d+(\.0)?\s+[-+.\de]+(\s+\S+)?$")
# Where Bedrock, RAGEval and MTRAG keep a part of the reply.
_PATHS = {
    "conversationTurns[-1].output.text": "answer",
    "conversationTurns[-1].output.retrievedPassages.retrievalResults[*].content.text": "contexts",
    "prediction.content": "answer",
    "prediction.references": "contexts",
    "predictions[0].text": "answer",
    **{path: field for field, paths in names.USAGE_PATHS.items() for path in paths if "." in path},
}
_LISTS = ("sources", "contexts")
_TEXTS = "(context|passage|chunk|node|text)s?"
_ROOTS = frozenset(map(root_of, _PATHS))
_NO_ERROR = (*values.NOTHING, "", "false", "0", "no")
_MARKER = re.compile(r"\[\d+\]")


@dataclass
class RecordedReply:
    """One question's reply, or the text of its `error`."""

    id: str | None
    question: str
    history: tuple[Turn, ...]
    reply: Reply | str


@dataclass
class ResultsFile:
    found: list[RecordedReply]
    columns: dict[str, str]
    """Each field, and the column that it was read from."""


def results_format(path: Path, named: str | None, problems: Problems) -> str:
    """`trec`, `jsonl` for any JSON, or a table's format. A run may have any extension."""
    kind = format_of(path, named)
    if kind in _BINARY or (named and kind not in ("json", "ndjson")):
        return kind
    first = first_line(path, problems)
    if kind not in ("yaml", "yml") and first.startswith(("{", "[")):
        return "jsonl"
    is_table = kind in ("yaml", "yml") or (kind in ("csv", "tsv") and not _is_run(path, problems))
    return kind if is_table else "trec"


def _is_run(path: Path, problems: Problems) -> bool:
    lines = (line.strip() for _, line in read_lines(path, problems))
    return bool(_TREC_LINE.match(next((text for text in lines if text[:1] not in ("", "#")), "#")))


@collector_paused()
def read_results(
    path: Path,
    kind: str,
    problems: Problems,
    columns: Mapping[str, str | None],
    sheet: str | None = None,
) -> ResultsFile:
    """`kind` is from `results_format`. All problems come in one InputError."""
    files = CaseFiles(columns, problems, sheet=sheet)
    rows = _json_rows(path, files) if kind == "jsonl" else files.file_rows(path, kind)
    rows = [*map(_with_known_paths, flatten(rows, columns, problems))]
    found = list(dict.fromkeys(name for row in rows for name in row.values))
    if not rows:
        problems.raise_if_any()
        return ResultsFile([], {})
    plan = _plan_columns(found, columns, problems)
    results = _ReplyRows(plan, problems).gather(rows)
    problems.raise_if_any()
    # A row with only an id is an empty reply. Rows with only unknown fields were likely misread.
    is_known = any(len(row.values) == 1 for row in rows if "id" in plan)
    is_known |= any(isinstance(result.reply, str) for result in results)
    if plan.keys().isdisjoint(_REPLY_FIELDS) and not is_known:
        raise InputError(
            f"No reply in {path} has an 'answer' or 'sources'; it has {some_of(found, 20)}.",
            f"Name them on the target, as in `columns: {{answer: NAME}}`. {REPLY_SHAPE}",
        )
    return ResultsFile(results, plan)


def _with_known_paths(row: RawRow) -> RawRow:
    if _ROOTS.isdisjoint(row.values):
        return row
    found = {path: column_value(row.values, path) for path in _PATHS if root_of(path) in row.values}
    found = {path: value for path, value in found.items() if value is not None}
    return row._replace(values=row.values | found)


def _json_rows(path: Path, files: CaseFiles) -> list[RawRow]:
    """A reply that was cut may end in half a character, which the reader of cases refuses."""
    problems = files.problems
    lines = [(number, line) for number, line in read_lines(path, problems) if line.strip()]
    items: list[tuple[str, Any]] = []
    first = lines[0][1].strip() if lines else ""
    if first.startswith("[") or (first.startswith("{") and not first.endswith("}")):
        try:
            whole = json.loads("\n".join(line for _, line in lines))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is not valid JSON: {error}.", REPLY_SHAPE) from None
        listed = whole if isinstance(whole, list) else [whole]
        items = [(f"{path}, item {number}", item) for number, item in enumerate(listed, 1)]
    else:
        for number, line in lines:
            try:
                items.append((f"{path}, line {number}", json.loads(line)))
            except (ValueError, RecursionError) as error:
                problems.add(f"{path}, line {number}", f"not JSON ({getattr(error, 'msg', error)})")
    if len(items) == 1 and _holds_many(items[0][1]):
        return files.file_rows(path, "json")
    for place, item in items:
        if not isinstance(item, dict):
            problems.add(place, "a reply should be an object")
    rows = [RawRow(place, item) for place, item in items if isinstance(item, dict)]
    return without_footers(rows, problems)


def _holds_many(tree: Any) -> bool:
    """Whether a lone object wraps the replies, or has them by column, rather than being one."""
    return isinstance(tree, dict) and not any(
        names.field_of(name) in ("id", "question") and not isinstance(value, list | dict)
        for name, value in tree.items()
    )


class _ReplyRows:
    """Reads rows as results. A question may have a row for each of its sources."""

    def __init__(self, plan: Mapping[str, str], problems: Problems) -> None:
        self._plan, self._problems = plan, problems
        self._has_source_rows = "rank" in plan or names.has_row_for_each_result(plan.values())

    def gather(self, rows: Sequence[RawRow]) -> list[RecordedReply]:
        groups: dict[object, list[tuple[RecordedReply, RawRow]]] = {}
        for row in rows:
            try:
                result = self._result(row)
            except ValueError as error:
                way_out = "; `columns` on the target can name another column or a path"
                self._problems.add(row.place, f"{error}{way_out * ('question' in self._plan)}")
                continue
            key: object = result.id or id(row)
            if self._has_source_rows and not result.id:
                key = (bare_question(result.question), result.history)
            group = groups.setdefault(key, [])
            if group and not self._continues([known for known, _ in group], result):
                self._problems.add(row.place, f"a second reply to '{result.id or result.question}'")
            else:
                group.append((result, row))
        return [self._joined(group) if group[1:] else group[0][0] for group in groups.values()]

    def _continues(self, earlier: list[RecordedReply], result: RecordedReply) -> bool:
        """Whether the row only adds a source to the reply of the earlier ones."""
        replies = [part.reply for part in (*earlier, result) if isinstance(part.reply, Reply)]
        return (
            self._has_source_rows
            and len(replies) > len(earlier)
            and all(len(reply.sources or ()) <= 1 for reply in replies)
            and len({reply.answer for reply in replies if reply.answer}) <= 1
            and result.question in ("", earlier[0].question)
        )

    def _joined(self, group: list[tuple[RecordedReply, RawRow]]) -> RecordedReply:
        first = group[0][0]
        by = "rank" if "rank" in self._plan else "score" if "score" in self._plan else None
        if by:
            group = self._in_order(group, by)
        replies = [result.reply for result, _ in group if isinstance(result.reply, Reply)]
        answered = next((reply for reply in replies if reply.answer), replies[0])
        sources = tuple(source for reply in replies for source in reply.sources or ())
        first.reply = replace(answered, sources=sources)
        return first

    def _in_order(
        self, group: list[tuple[RecordedReply, RawRow]], by: str
    ) -> list[tuple[RecordedReply, RawRow]]:
        column, sign = self._plan[by], 1 if by == "rank" else -1
        order: list[float] = []
        for result, row in group:
            number = number_of(row.values.get(column))
            place = math.nan if number is None else sign * number
            if isinstance(result.reply, Reply) and not result.reply.sources:
                place = math.inf  # the row only gives the answer
            elif math.isnan(place) or (by == "rank" and place in order):
                self._problems.add(row.place, f"the source needs a number of its own in '{column}'")
            order.append(place)
        listed = [place for place in order if place != math.inf]
        if by == "score" and listed != sorted(listed):
            self._problems.note(
                f"sources are ordered by '{column}', highest first. To keep the file's order, "
                "set `columns: {score: null}` on the target."
            )
        return [group[at] for at in sorted(range(len(group)), key=order.__getitem__)]

    def _result(self, row: RawRow) -> RecordedReply:
        given = {field: row.values.get(column) for field, column in self._plan.items()}
        cell = Cell(lambda remark: self._problems.note(remark, row.place), flat=row.flat)
        *earlier, last = values.conversation(given.get("question") or "", cell) or [Turn("")]
        history = [] if is_blank(given.get("history")) else values.turns(given["history"], cell)
        case_id = None if is_blank(given.get("id")) else parse_id(_id(given["id"]), "the 'id'")
        if case_id is None and not last.question:
            raise Unreadable("the reply has no 'id', and no question to match it by")
        failure = given.get("error")
        if row.flat and str(failure).strip().casefold() in _NO_ERROR:
            failure = None
        reply = clean_text(str(failure)) if failure else self._reply(given, row, cell)
        return RecordedReply(case_id, last.question, (*history, *earlier), reply)

    def _reply(self, given: dict[str, Any], row: RawRow, cell: Cell) -> Reply:
        if cell.flat:  # a table has no null, no truth values and no lists
            given = {field: None if is_blank(value) else value for field, value in given.items()}
            if "answer" in given:
                given["answer"] = scalar_text(given["answer"])
            if given.get("abstained") is not None:
                given["abstained"] = values.truth(given["abstained"], cell)
            if isinstance(cited := as_data(given.get("citations")), str):
                cited = [name for name, _ in relevance.documents(cited, _plural(cell))]
            given["citations"] = cited
        # Any further field of the documented shape is read under its own name.
        rest = () if row.flat else row.values
        fields = {name: row.values[name] for name in rest if name_key(name) not in _REPLY_FIELDS}
        fields |= {name: plain(given.get(name)) for name in ("abstained", "citations")}
        sources = self._sources(given, cell)
        reply = parse_reply(fields | {"answer": given.get("answer"), "sources": sources})
        told = {name: amount(name, given[name]) for name in names.USAGE_PATHS if name in given}
        if isinstance(told.get("latency_ms"), str):
            cell.note(f"'{self._plan['latency_ms']}' is not a plain number, so it is not read.")
            del told["latency_ms"]
        if isinstance(thought := given.get("reasoning"), str):
            told["reasoning"] = clean_text(str(thought)) or None
        kept = {name: value for name, value in told.items() if value is not None}
        return replace(reply, metadata=kept) if kept else reply

    def _sources(self, given: dict[str, Any], cell: Cell) -> Any:
        column = self._plan.get("sources", "")
        if name_key(column) == "sources" and not cell.flat and given.get("contexts") is None:
            return given["sources"]  # as documented
        listed = [
            list(self._listed(given[field], field, cell))
            for field in ("sources", "contexts")
            if field in given and (cell.flat or given[field] is not None)
        ]
        if len(filled := [items for items in listed if _not_empty(items)]) < 2:
            return _not_empty(next(iter(filled), [])) if listed else None
        ids, texts = filled
        if len(ids) != len(texts):
            cell.note(
                f"'{self._plan['contexts']}' does not have one text for each of '{column}', so "
                "the sources have no texts."
            )
            return ids
        return _not_empty([text | source for source, text in zip(ids, texts, strict=True)])

    def _listed(self, value: Any, field: str, cell: Cell) -> Iterator[dict[str, Any]]:
        """A cell's sources in the documented shape."""
        key = name_key(self._plan[field])
        if is_blank(value) or cell.stands_empty(value, "source"):
            return
        # In a column of single ids, `[1]` is how the answer cites the row, and names no document.
        if self._has_source_rows and isinstance(value, str) and _MARKER.fullmatch(value.strip()):
            return
        found = values.unpacked(value)
        holds_ids = key.endswith(("id", "ids")) or (key == "sources" and not cell.flat)
        is_text = field == "contexts" or (not holds_ids and is_prose(found))
        if isinstance(found, str) and is_text:
            joiner = "|" if key == "retrievalcontext" and cell.flat else None  # DeepEval's
            found = values.texts(found, Cell(cell.note, key.endswith("s"), cell.flat, joiner))
        elif type(found) is str and not self._has_source_rows:
            found = [name for name, _ in relevance.documents(found, _plural(cell))]
        for item in as_list(found):
            if isinstance(item, dict):
                yield described_source(item)
            else:
                yield {"text": item} if is_text else {"id": _id(item)}


def _not_empty(sources: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Tools write one empty context where nothing was found."""
    return [
        source for source in sources if not all(is_blank(v) or v == {} for v in source.values())
    ]


def _plural(cell: Cell) -> Cell:
    return Cell(cell.note, plural=True, flat=cell.flat)


def _id(value: Any) -> Any:
    return id_text(value) if isinstance(value, str) else value


Test = Callable[[str], object]


def _named(pattern: str) -> Test:
    compiled = re.compile(pattern)
    # `outputs.answer` is an answer, but the answer of `expected.answer` is a label.
    return lambda column: compiled.fullmatch(name_key(re.sub(r"^(in|out)puts?\.", "", column)))


def _among(paths: Sequence[str]) -> Test:
    return _named("|".join(map(name_key, paths)))


def _is_retrieved_text(column: str) -> bool:
    return names.is_retrieved(column) and bool(re.search(f"{_TEXTS}$", name_key(column)))


def _is_clear_question(column: str) -> bool:
    meaning = names.meaning_of(column)
    return bool(meaning and meaning.field == "question" and meaning.clear)


# For each field, its names from the surest down. `sources` are ids and `contexts` are texts.
_NAMES: dict[str, tuple[Test, ...]] = {
    "id": (
        lambda column: column == "id",
        *(_named(key) for key in ("id", "caseid", "queryid", "questionid", "qid")),
        lambda column: names.field_of(column) == "id",
    ),
    "question": (_is_clear_question, names.is_question, _named(".*(question|query)")),
    "history": (lambda column: names.field_of(column) == "history",),
    "answer": (names.is_answer, _named(f"{names.SAID_OR_MEANT.pattern}|reply|result|pred")),
    "sources": (
        lambda column: names.is_retrieved(column) and not _is_retrieved_text(column),
        _named("sources"),
        _named("(source)?(doc|document|file|url)s|(context|passage|chunk|node|doc|document)ids?"),
    ),
    "contexts": (_is_retrieved_text, _named("(source)?(context|passage|chunk|node)s?|ctxs")),
    "rank": (_named("rank|position"),),
    "score": (_named("score|similarity|grade"),),
    **{field: (_named(field),) for field in ("abstained", "citations", "error")},
    **{field: (_among(paths),) for field, paths in names.USAGE_PATHS.items()},
}


def _plan_columns(
    columns: Sequence[str], mapping: Mapping[str, str | None], problems: Problems
) -> dict[str, str]:
    """Field to column."""
    mapped = mapped_columns(mapping, columns, _NAMES, _field_of, problems.source)
    plan = {field: column for column, field in mapped.items() if field != LEFT_OVER}
    unmapped = [column for column in columns if column not in mapped]
    free = unmapped
    if not any(map(names.is_question, columns)):
        free = _documented_first(free)
    if retrieved := [column for column in free if names.is_retrieved(column)]:
        # Beside results that say so by their name, plain `context` or `sources` are labels.
        labels = [c for c in free if _field_of(c) in _LISTS and c not in (*retrieved, *_PATHS)]
        free = [column for column in free if column not in labels]
        if "sources" in map(name_key, labels):
            problems.note(f"'{retrieved[0]}' is read as what was retrieved, and 'sources' is not.")
    for field, tests in _NAMES.items():
        if field not in plan and (found := _best(field, tests, free, problems)):
            plan[field] = found
    if "answer" in plan and "answer" not in mapped.values():
        _note_other_answers(plan["answer"], unmapped, problems)
    return {field: column for field, column in plan.items() if column in columns}


def _note_other_answers(chosen: str, columns: Sequence[str], problems: Problems) -> None:
    """A reference that is taken for the reply would score as a perfect system."""
    meanings = {column: names.meaning_of(column) for column in columns if column != chosen}
    references = [c for c, meant in meanings.items() if meant and meant.field == "answers"]
    if names.is_answer(chosen) or chosen in _PATHS:
        others = [column for column in references if name_key(column) == "answer"]
    else:
        unknown = [column for column, meant in meanings.items() if not meant and not references]
        others = [c for c in unknown if re.search("answer|response|reply|output", name_key(c))]
    if others:
        problems.note(
            f"'{chosen}' is read as the system's answer, and '{others[0]}' is not. "
            "To choose, set `columns: {answer: NAME}` on the target."
        )


def _documented_first(columns: list[str]) -> list[str]:
    """Beside the documented `answer` and `sources`, a column such as `response` is not read."""
    keys = set(map(name_key, columns))
    rivals = {"answer"} & keys | (set(_LISTS) if "sources" in keys else set())
    own = [column for column in columns if name_key(column) not in ("answer", "sources")]
    unread = [c for c in own if _field_of(c) in rivals or (rivals and name_key(c) == "context")]
    return [column for column in columns if column not in unread]


def _field_of(name: str) -> str | None:
    if name in _NAMES:
        return name
    return next((f for f, tests in _NAMES.items() if any(test(name) for test in tests)), None)


def _best(field: str, tests: Sequence[Test], free: Sequence[str], problems: Problems) -> str | None:
    for test in (lambda column: _PATHS.get(column) == field, *tests):
        found = [column for column in free if test(column)]
        if len(found) > 1 and field in ("answer", "sources", "contexts"):
            raise InputError(
                f"In {problems.source}, {some_of(found, 10)} could each be the reply's `{field}`.",
                f"Choose with `columns: {{{field}: {found[0]}}}` on the target.",
            )
        if found:
            return found[0]
    return None
