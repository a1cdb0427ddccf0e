"""Giving every case one id of its own."""

from msgspec.structs import replace

from rag_eval_pipeline.inputs.golden.case_checks import each_once
from rag_eval_pipeline.inputs.page_numbers import gathered
from rag_eval_pipeline.inputs.problems import Problems
from rag_eval_pipeline.records import DEMANDS, LISTED_CHECKS, Case, digest


def derived_id(case: Case) -> str:
    """An id from what is asked alone, so that it survives reordering and edits to the labels."""
    return "q-" + digest([" ".join(case.question.split()), case.history, case.filters])[:12]


def identify(
    placed: list[tuple[str, Case]], one_judgment_a_row: bool, problems: Problems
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
            if one_judgment_a_row and _continues(cases[index], case):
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
        named = ((n, one.relevant_pages.get(n, ())) for one in (case, row) for n in one.relevant)
        case = replace(case, relevant_pages=gathered(named))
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
        elif old and old != new:
            problems.add(place, f"the case already has another `{name}`")
        case = replace(case, **{name: new})
    if not row.relevant_passages:
        return case
    passages = dict.fromkeys(case.relevant_passages + row.relevant_passages)
    return replace(case, relevant_passages=tuple(passages))
