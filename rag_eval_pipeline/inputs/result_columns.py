"""Which column of a results file holds which part of a reply."""

import re
from collections.abc import Callable, Mapping, Sequence

from rag_eval_pipeline.errors import InputError, some_of
from rag_eval_pipeline.inputs import names, usage
from rag_eval_pipeline.inputs.column_names import LEFT_OVER, mapped_columns, name_key
from rag_eval_pipeline.inputs.problems import Problems

# Where Bedrock, RAGEval and MTRAG keep a part of the reply.
PATHS = {
    "conversationTurns[-1].output.text": "answer",
    "conversationTurns[-1].output.retrievedPassages.retrievalResults[*].content.text": "contexts",
    "prediction.content": "answer",
    "prediction.references": "contexts",
    "predictions[0].text": "answer",
    **{path: field for field, paths in usage.USUAL.items() for path in paths if "." in path},
}
_LISTS = ("sources", "contexts")
_TEXTS = "(context|passage|chunk|node|text)s?"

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
    **{field: (_among(paths),) for field, paths in usage.USUAL.items()},
}


def plan_result_columns(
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
        labels = [c for c in free if _field_of(c) in _LISTS and c not in (*retrieved, *PATHS)]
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
    if names.is_answer(chosen) or chosen in PATHS:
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
    """The documented shape has no question. Beside its fields, `response` is the team's own."""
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
    for test in (lambda column: PATHS.get(column) == field, *tests):
        found = [column for column in free if test(column)]
        if len(found) > 1 and field in ("answer", "sources", "contexts"):
            raise InputError(
                f"In {problems.source}, {some_of(found, 10)} could each be the reply's `{field}`.",
                f"Choose with `columns: {{{field}: {found[0]}}}` on the target.",
            )
        if found:
            return found[0]
    return None
