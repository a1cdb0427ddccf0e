"""Deciding, once for a whole golden set, which column is which field."""

import re
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import Any

from rag_eval_pipeline.errors import some_of
from rag_eval_pipeline.inputs import feedback, names
from rag_eval_pipeline.inputs.cells import as_data
from rag_eval_pipeline.inputs.column_names import LEFT_OVER, mapped_columns, name_key, value_under
from rag_eval_pipeline.inputs.formats.rows import RawRow, is_blank, number_of
from rag_eval_pipeline.inputs.golden import promptfoo
from rag_eval_pipeline.inputs.golden.contents import filled, look_at_unread, meaning_in, sample_of
from rag_eval_pipeline.inputs.golden.values import is_distractor
from rag_eval_pipeline.inputs.names import FOUND_OR_MEANT, RETRIEVAL_LABELS, SAID_OR_MEANT, Meaning
from rag_eval_pipeline.inputs.paths import column_paths, column_value, root_of, with_paths
from rag_eval_pipeline.inputs.problems import Problems, excerpt
from rag_eval_pipeline.records import DEMANDS

_OF_TRAFFIC = re.compile(r"(trace|session|user|conversation)id|timestamp")
_IMPORT = "`rag-eval cases import` makes cases from a log."


def flatten(
    rows: Iterable[RawRow], mapping: Mapping[str, str | None], notes: Problems
) -> list[RawRow]:
    """Rows with a column for each path in `mapping` and each known one; no empty rows."""
    given = column_paths(mapping, notes)
    roots, mapped = {root_of(path) for path in given}, {*mapping, *mapping.values()}

    @cache
    def steps(layout: tuple[str, ...]) -> tuple[list[str], list[str], bool]:
        wrappers = [
            name for name in layout if name in roots or names.WRAPPERS.fullmatch(name_key(name))
        ]
        known = [path for path in names.PATHS if root_of(path) in layout]
        return wrappers, known, any(map(promptfoo.is_assertion, layout))

    flattened = []
    for row in rows:
        wrappers, known, has_assertions = steps(tuple(row.values))
        values = with_paths(given, row, notes)
        for name in wrappers:
            values = _lifted(values, name, always=name in roots or name == "vars")
        for path in known:
            values = _with_known(values, path, mapping)
        values = promptfoo.with_assertions(values, mapped) if has_assertions else values
        if not all(map(is_blank, values.values())):
            flattened.append(row if values is row.values else row._replace(values=values))
    return flattened


def _lifted(values: dict[str, Any], name: str, always: bool) -> dict[str, Any]:
    """`vars: {question: …}` becomes `vars.question`. A text with its aliases stays one value."""
    inner = as_data(values[name])
    if not isinstance(inner, dict) or not inner:
        return values
    parts = {f"{name}.{key}": value for key, value in inner.items()}
    if not always and not any(names.meaning_of(part, own_text=False) for part in parts):
        return values
    order = (column for key in values for column in (parts if key == name else [key]))
    return {column: values[column] if column in values else parts[column] for column in order}


def _with_known(
    values: dict[str, Any], path: str, mapping: Mapping[str, str | None]
) -> dict[str, Any]:
    """Adds the column of a known layout's path, unless another column gives that field.

    If `columns` maps the field to the path's first key, the path's value replaces that key's.
    """
    field, root = names.PATHS[path], root_of(path)
    items = as_data(values.get(root))
    wanted = [item for item in items if not is_distractor(item)] if type(items) is list else items
    found = column_value({root: wanted}, path)
    found = [item for item in found if item is not None] if type(found) is list else found
    if found in (None, []):
        return values
    opposite = [b if a == root else a for a, b in mapping.items() if root in (a, b)]
    if opposite:
        return values | {root: found} if names.field_of(opposite[0] or "") == field else values
    is_given = any(names.field_of(name) == field for name in (*values, *mapping) if name != root)
    return values if is_given else values | {path: found}


@dataclass(frozen=True)
class ColumnPlan:
    """How each column of a golden set is read."""

    fields: dict[str, str]
    """Column to field."""
    left_over: list[str]
    guessed: dict[str, Meaning]
    """The columns that are read on the strength of a vague name."""


def plan_columns(
    rows: Sequence[RawRow], mapping: Mapping[str, str | None], problems: Problems
) -> ColumnPlan:
    layouts = dict.fromkeys(tuple(row.values) for row in rows)
    columns = list(dict.fromkeys(column for layout in layouts for column in layout))
    mapped = mapped_columns(mapping, columns, names.FIELDS, names.field_of, problems.source)
    taken = {_slot(field) for field in mapped.values()}
    if "no filters" not in mapped:
        taken.discard("filters")
    # Every column of checks counts, also beside a mapped one.
    taken -= {field for field in DEMANDS if f"no {field}" not in mapped}
    free = [column for column in columns if column not in mapped]
    guesses = {
        column: meaning
        for column in free
        if (meaning := meaning_in(column, columns, rows, problems))
        if _slot(meaning.field) not in taken or column == names.SHEET
    }
    if "question" not in {*mapped.values(), *(meaning.field for meaning in guesses.values())}:
        guesses |= _likely_question(free, guesses)
    candidates: dict[str, dict[str, Meaning]] = {}
    for column, meaning in _labels_only(guesses, free, rows, problems).items():
        candidates.setdefault(_slot(meaning.field), {})[column] = meaning

    recognised: dict[str, Meaning] = {}
    grades = candidates.pop("grades", {})
    for slot, rivals in candidates.items():
        recognised |= _settle(slot, rivals, rows, problems)
    fields = mapped | {column: meaning.field for column, meaning in recognised.items()}
    graded = {column: meaning for column, meaning in grades.items() if _grades(meaning, fields)}
    recognised |= _settle("grades", graded, rows, problems)
    fields |= {column: meaning.field for column, meaning in recognised.items()}

    fields = {
        column: fields[column] for column in columns if fields.get(column, LEFT_OVER) != LEFT_OVER
    }
    left_over = [column for column in columns if column not in fields]
    unread = [c for c in left_over if c not in mapped and not promptfoo.is_assertion(c)]
    look_at_unread(unread, fields.values(), taken, rows, problems)
    guessed = {column: meaning for column, meaning in recognised.items() if not meaning.clear}
    return ColumnPlan(fields, left_over, guessed)


def _slot(field: str) -> str:
    return "answerable" if field == "unanswerable" else field


def _likely_question(columns: list[str], guesses: dict[str, Meaning]) -> dict[str, Meaning]:
    """A lone `…_question`, or `text` beside labels. In a table of judgments that is a passage."""
    unknown = [column for column in columns if not names.meaning_of(column)]
    found = [column for column in unknown if name_key(column).endswith(("question", "query"))]
    is_graded = any(meaning.field == "grades" for meaning in guesses.values())
    if not is_graded and not any(map(names.is_judged, columns)) and not found:
        is_labelled = any(map(names.is_plain_label, guesses))
        found = [column for column in columns if is_labelled and name_key(column) == "text"]
    return {found[0]: Meaning("question", False, "text")} if len(found) == 1 else {}


def _settle(
    slot: str, rivals: dict[str, Meaning], rows: Sequence[RawRow], problems: Problems
) -> dict[str, Meaning]:
    """Of the columns that could hold one field, those that are read as that field."""
    clear = [column for column, meaning in rivals.items() if meaning.clear]
    chosen = {}
    for column, meaning in rivals.items():
        # Beside `ground_truth`, `answer` is an output; beside `answers` it could be anything.
        is_rival = meaning.key == "answer" and any(rivals[c].key == "answers" for c in clear)
        # Files of one folder, or parts of one file, may each have their own spelling.
        meets = (column in row.values and row.values.keys() & clear for row in rows)
        if meaning.clear or is_rival or not (clear and any(meets)):
            chosen[column] = meaning
        elif meaning.key == "turns":
            problems.doubt(column, "history", f"It holds a conversation beside {some_of(clear)}")
        elif slot == "answers":
            problems.note(
                f"{some_of(clear)} is read as the reference answer, and '{column}' is not."
            )
    for first, other in combinations(chosen, 2):
        apart = (is_blank(row.values.get(first)) or is_blank(row.values.get(other)) for row in rows)
        if slot in ("filters", "tags", *DEMANDS) or _are_numbered(first, other) or all(apart):
            continue
        shown = " and ".join(excerpt(next(filled(name, rows), ""), 30) for name in (first, other))
        problems.add(
            problems.source,
            f"the columns '{first}' and '{other}' could both be `{slot}` ({shown}); choose with "
            f"`columns: {{{slot}: {first}}}` or --column {shlex.quote(f'{slot}={first}')}",
        )
        return {first: chosen[first]}
    return chosen


def _are_numbered(column: str, other: str) -> bool:
    first, second = name_key(column), name_key(other)
    return first != second and first.rstrip("0123456789") == second.rstrip("0123456789")


def _grades(meaning: Meaning, fields: Mapping[str, str]) -> bool:
    """Whether the column grades the judged ids. Elsewhere a `score` is some past result."""
    by_id = [name for name, field in fields.items() if field in ("relevant", "relevant_chunks")]
    judged = by_id or [name for name, field in fields.items() if field == "relevant_passages"]
    # A row may judge one chunk and name its document.
    if len(judged) != 1 and not (len(judged) == 2 and all(map(names.is_judged, judged))):
        return False
    if meaning.key in ("score", "scores", "label") and "answers" in fields.values():
        return False
    if not by_id and meaning.key.startswith("score"):
        return False
    is_list = name_key(judged[0]).endswith("s") or judged[0] == "relevant"
    return meaning.key.endswith("s") or meaning.key.startswith("rel") or not is_list


def _labels_only(
    guesses: dict[str, Meaning],
    columns: Collection[str],
    rows: Sequence[RawRow],
    problems: Problems,
) -> dict[str, Meaning]:
    """The guesses, without a system's own output. A column that may be either becomes a doubt."""
    signs = _signs_of_a_run(guesses, columns, rows)
    vague = {name: meant for name, meant in guesses.items() if not meant.clear}
    answers = [name for name, meant in guesses.items() if meant.field == "answers"]
    # Where the system's own answer or results have a column, the vague one is something else.
    said = [name for name in answers if SAID_OR_MEANT.fullmatch(guesses[name].key)]
    said = said if len(answers) == 1 and not any(map(names.is_answer, signs)) else []
    found = [name for name, meant in vague.items() if meant.field in RETRIEVAL_LABELS]
    if not signs:
        for name in (name for name in found if _has_scores(name, rows)):
            problems.doubt(name, vague[name].field, "Its entries have a retriever's scores")
        if said and any(vague[name].key == "contexts" for name in found):
            problems.note(
                f"'{said[0]}' and 'contexts' are read as labels. If they are a system's output, "
                "as in Ragas, the scores only compare the system with its past."
            )
        return guesses
    # People who grade each result make labels of them.
    is_graded = any(map(names.is_judged, columns)) and any(
        meant.field == "grades" and not meant.key.startswith("score") for meant in vague.values()
    )
    kept = dict(guesses)
    for name in said + ([] if is_graded or any(map(names.is_retrieved, columns)) else found):
        if name in found and FOUND_OR_MEANT.fullmatch(vague[name].key):
            problems.note(
                f"'{name}' is taken for what a system retrieved, since '{signs[0]}' comes from "
                f"one. If it is a label, set `columns: {{{kept.pop(name).field}: {name}}}`."
            )
        else:
            why = f"It may be a system's output, as '{signs[0]}' is"
            problems.doubt(name, guesses[name].field, why)
    return kept


def without_logged_replies(
    rows: Sequence[RawRow],
    guessed: Mapping[str, Meaning],
    others: Sequence[str],
    problems: Problems,
) -> Sequence[RawRow]:
    """Where users rated the replies, only a row with a thumbs-up keeps its reply as a label.

    `guessed` are the columns that were read by a vague name, and `others` were not read.
    """
    answers = [name for name, meant in guessed.items() if SAID_OR_MEANT.fullmatch(meant.key)]
    found = (n for n, m in guessed.items() if m.key == "source" or FOUND_OR_MEANT.fullmatch(m.key))
    # A table with a row for each judged document holds grades, and no feedback.
    if not (replies := [*answers, *found]) or any(map(names.is_judged, guessed)):
        return rows
    rated = [column for column in others if feedback.is_feedback(column, by_a_person=True)]
    # People who write a golden set rate its cases too.
    for column in (column for column in rated if name_key(column) not in ("rating", "stars")):
        votes = feedback.read_votes(column, (row.values.get(column) for row in rows))
        if any(vote is not None for vote in votes):
            problems.note(
                f"this is a log, since '{column}' holds users' feedback. So {some_of(replies)} "
                f"count as labels only in the rows with a thumbs-up ({votes.count(True):,} of "
                f"{len(rows):,}). {_IMPORT}"
            )
            return [_rated(*pair, replies, answers) for pair in zip(rows, votes, strict=True)]
    signs = [c for c in others if _OF_TRAFFIC.fullmatch(name_key(c)) or (answers and c in rated)]
    if signs:
        problems.note(
            f"this may be a log, since it has '{signs[0]}'. If {some_of(replies)} came from a "
            f"system, the scores only compare it with its past. {_IMPORT} If people wrote them, "
            "name them in `columns`."
        )
    return rows


def _rated(row: RawRow, liked: bool | None, replies: list[str], answers: list[str]) -> RawRow:
    if liked:
        return row._replace(values=row.values | {feedback.LABEL_ORIGIN: feedback.THUMBS_UP})
    kept = {name: value for name, value in row.values.items() if name not in replies}
    if liked is False and answers:
        kept[feedback.REJECTED_ANSWER] = row.values.get(answers[0])
    return row._replace(values=kept)


def _signs_of_a_run(
    guesses: dict[str, Meaning], columns: Collection[str], rows: Sequence[RawRow]
) -> list[str]:
    """The filled columns that a system wrote. `answer` is one where a row has a reference too."""
    references = [n for n, meant in guesses.items() if meant.field == "answers" and meant.clear]

    def is_sign(name: str) -> bool:
        if name in guesses and guesses[name].key == "answer":
            return any(name in row.values and row.values.keys() & references for row in rows)
        is_reply = names.is_answer(name) or names.is_retrieved(name)
        return is_reply or names.is_of_a_system(names.OF_A_RUN, name)

    return [name for name in columns if is_sign(name) and sample_of(name, rows)]


def _has_scores(column: str, rows: Sequence[RawRow]) -> bool:
    """A retriever gives its results scores with fractions. People give whole grades."""
    match sample_of(column, rows):
        case [[dict(first), *_], *_]:
            return bool(
                (number_of(value_under(first, ("score", "similarity", "distance"))) or 0) % 1
            )
    return False
