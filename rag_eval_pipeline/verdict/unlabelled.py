"""Results that no label covers. They count as irrelevant, which may be why a gate fails."""

from collections.abc import Container, Mapping
from math import inf

from msgspec.structs import replace

from rag_eval_pipeline.errors import counted
from rag_eval_pipeline.metrics.base import RELEVANT
from rag_eval_pipeline.metrics.ranking import (
    RankingMetric,
    grades_of,
    is_labelled_by_text,
    rank,
    searches_of,
)
from rag_eval_pipeline.records import Case, Reply, Source
from rag_eval_pipeline.verdict.comparison import Pairing
from rag_eval_pipeline.verdict.gates import Gate, GateResult

# How deep a metric without a cut-off, such as MRR, is looked into.
_USUAL_DEPTH = 10
# Two versions of one page are seldom further apart than this, as a ratio of odds.
_AS_GOOD = 1 / 3
# An assessor that sees nothing in a labelled result must not make every other one relevant.
_LEAST_VALUE = 0.01


def depth_of(gate: Gate) -> int | None:
    """How many results a gate on a ranking metric looks at; None for any other gate."""
    return gate.metric.depth or _USUAL_DEPTH if isinstance(gate.metric, RankingMetric) else None


def top_results(case: Case, reply: Reply | None, depth: int) -> dict[str, list[Source]]:
    """The top results in order, each under the name that a label on it has or would have.

    That is the id of a document, page or chunk, or the text where the case is labelled by text.
    Of several searches, all the first results come before any second one.
    """
    places: dict[str, int] = {}
    results: dict[str, list[Source]] = {}
    for search in searches_of(reply.sources if reply else None):
        own: dict[str, int] = {}
        for source in search:
            for name in rank(case, [source]).ids:
                if name is None and is_labelled_by_text(case):
                    name = source.text or source.id
                if name and own.setdefault(name, len(own)) < depth:
                    places[name] = min(own[name], places.get(name, depth))
                    results.setdefault(name, []).append(source)
    return {name: results[name] for name in sorted(places, key=places.__getitem__)}


def known_grades(case: Case) -> dict[str, int]:
    """The case's labels under the names of `top_results`, for sources with pages or without."""
    return {**grades_of(case), **rank(case, ()).grades}


def with_displacement(
    result: GateResult, gate: Gate, pairing: Pairing, new_documents: Container[str]
) -> GateResult:
    """The result, saying how many unlabelled results passed a relevant one since the baseline."""
    found = [
        source
        for case in gate.covered(pairing.yardstick.cases)
        for source in _displacing(case, pairing, depth_of(gate) or 0)
    ]
    if not found:
        return result
    documents = {source.id for source in found}
    new = sum(map(new_documents.__contains__, documents))
    text = f"{counted(len(found), 'unlabelled result')} displaced labelled ones"
    if new:
        verb = "is" if new == 1 else "are"
        text += f"; {new:,} of their {counted(len(documents), 'document')} {verb} new to the corpus"
    message = f"{result.message} {text}."
    return replace(result, message=message, displacing=len(found), displacing_new=new)


def _displacing(case: Case, pairing: Pairing, depth: int) -> list[Source]:
    replies = [side.replies.get(case.id) for side in (pairing.before, pairing.after)]
    if not all(replies):
        return []
    before, after = (top_results(case, reply, depth) for reply in replies)
    old, new = ({name: at for at, name in enumerate(top)} for top in (before, after))
    grades, least = known_grades(case), pairing.yardstick.min_grade
    fallen = [name for name in old if grades.get(name, 0) >= least]
    fallen = [name for name in fallen if new.get(name, inf) > old[name]]
    return [
        sources[0]
        for name, sources in after.items()
        if name not in grades
        and any(
            old.get(name, inf) > old[labelled] and new[name] < new.get(labelled, inf)
            for labelled in fallen
        )
    ]


def grades_like_labelled(
    values: Mapping[str, float], grades: Mapping[str, int], min_grade: int
) -> dict[str, int]:
    """Grades for the unlabelled among one case's results, from the assessor's `values`.

    Its values differ widely between questions, so the case's own labels set the scale: a result
    gets the highest grade whose weakest labelled result it about equals. Where no relevant result
    was returned, the assessor's own word counts.
    """
    weakest: dict[int, float] = {}
    for name, value in values.items():
        if (grade := grades.get(name, 0)) >= min_grade:
            weakest[grade] = min(value, weakest.get(grade, value))

    def earned(value: float) -> list[int]:
        if not weakest:
            return [min_grade] if value >= RELEVANT else []
        return [
            grade
            for grade, bar in weakest.items()
            if value >= _LEAST_VALUE and value * (1 - bar) >= _AS_GOOD * bar * (1 - value)
        ]

    found = ((name, earned(value)) for name, value in values.items() if name not in grades)
    return {name: max(own) for name, own in found if own}


def with_labels(case: Case, grades: Mapping[str, int]) -> Case:
    """The case with more labels, which are named as `top_results` names them."""
    if is_labelled_by_text(case):
        return replace(case, relevant_passages=(*case.relevant_passages, *grades))
    if case.relevant_chunks:
        return replace(case, relevant_chunks={**grades, **case.relevant_chunks})
    return replace(case, relevant={**grades, **case.relevant})


def after_assessing(result: GateResult, assessed: GateResult, count: int) -> GateResult:
    """A failure that the assessor's labels remove is inconclusive. It is never a pass.

    `assessed` is the gate under those labels, and `count` says how many of them its cases got.
    """
    if not count or assessed.verdict in ("fail", "error"):
        found = f"The assessor finds {counted(count, 'unlabelled result')} relevant"
        ending = (
            "fails with them too" if assessed.verdict == "fail" else "cannot be decided by them"
        )
        message = f"{found}, and the gate {ending}." if count else f"{found}."
        return replace(result, message=f"{result.message} {message}")
    message = (
        f"It is waiting for {counted(count, 'label')}: the assessor finds that many unlabelled "
        "results relevant, and with them the gate does not fail. Label them with `rag-eval "
        f"review`. By today's labels alone: {result.message}"
    )
    return replace(result, verdict="inconclusive", message=message, labels_awaited=count)
