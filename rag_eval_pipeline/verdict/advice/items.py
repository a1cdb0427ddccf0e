"""Sorts the failing cases by what stands in their way, and says what each remedy could win."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import msgspec

from rag_eval_pipeline.errors import counted
from rag_eval_pipeline.verdict.advice.obstacles import Kind, Obstacle, Search, Tracer, deepest_cited
from rag_eval_pipeline.verdict.comparison import Side, Yardstick
from rag_eval_pipeline.verdict.diagnosis import Cause, Documents, diagnose

# What was found, and the remedy. Equal gains stand in this order, which is the evidence's way.
_WORDS: dict[Kind, tuple[str, str]] = {
    "stale labels": (
        "the labels look stale: the evidence is not, or not only, where they say",
        "Checking the labels, and that the documents were read whole,",
    ),
    "missing from the corpus": ("the evidence is not in the corpus", "Adding its documents"),
    "found by keywords": (
        "a plain keyword search of the corpus finds evidence that was not retrieved",
        "A mended index, a keyword search or more results",
    ),
    "never retrieved": (
        "evidence was never retrieved",
        "Other embeddings, rewritten questions or more results",
    ),
    "cut by chunking": (
        "a chunk was retrieved that stops short of the evidence",
        "Larger chunks, or passing on their neighbours,",
    ),
    "ranked too low": ("the evidence is {where}", "Reranking"),
    "retrieved but not shown": (
        "the evidence is {where}, and the model was not shown it",
        "Passing on {depth}, or reranking,",
    ),
    "shown but refused": (
        "the system had the evidence and refused",
        "A prompt or threshold that refuses less",
    ),
    "shown but answered wrongly": (
        "the system had the evidence and answered wrongly",
        "A better prompt or model",
    ),
    "shown but scored low": (
        "the system had the evidence, and its answer scored low",
        "A better prompt or model",
    ),
    "should have refused": (
        "an unanswerable question was answered",
        "A prompt or threshold that refuses more",
    ),
}


class Advice(msgspec.Struct):
    """One thing to mend. No case is in two of a run's items."""

    kind: Kind
    statement: str
    cases: list[str]
    # The share of all cases that would turn to a pass if every one of `cases` were won.
    gain: float


def advise(
    yardstick: Yardstick,
    side: Side,
    causes: Mapping[str, Cause],
    documents: Documents,
    search: Search,
) -> list[Advice]:
    """Largest gain first. `causes` are those of `diagnose`, and `documents` the side's corpus."""
    causes = {**causes, **_behind_checks(yardstick, side, causes, documents)}
    tracer = Tracer(yardstick.min_grade, documents, search, deepest_cited(side.replies.values()))
    judged = side.scores.get("answer_correctness", {})
    by_kind: dict[Kind, dict[str, Obstacle]] = {kind: {} for kind in _WORDS}
    for case in yardstick.cases:
        if case.id in causes and (reply := side.replies[case.id]):
            is_right = case.id in judged and judged[case.id].value == 1
            if obstacle := tracer.obstacle(case, reply, causes[case.id], is_right):
                by_kind[obstacle.kind][case.id] = obstacle
    items = (_item(kind, own, len(yardstick.cases)) for kind, own in by_kind.items() if own)
    return sorted(items, key=lambda item: -item.gain)


def _behind_checks(
    yardstick: Yardstick, side: Side, causes: Mapping[str, Cause], documents: Documents
) -> dict[str, Cause]:
    """A broken check hides every other cause, though it often only follows from one."""
    cases = [case for case in yardstick.cases if causes.get(case.id) == "broke a check"]
    metrics = [metric for metric in yardstick.metrics if metric.family != "checks"]
    return diagnose(replace(yardstick, cases=cases, metrics=metrics), side, documents)


def _item(kind: Kind, obstacles: Mapping[str, Obstacle], total: int) -> Advice:
    ranks = sorted(obstacle.rank for obstacle in obstacles.values() if obstacle.rank)
    finding, remedy = _WORDS[kind]
    statement = (
        f"In {counted(len(obstacles), 'case')} {finding.format(where=_where(ranks))}. "
        f"{remedy.format(depth=counted(max(ranks, default=0), 'passage'))} could win up to "
        f"{math.ceil(100 * len(obstacles) / total)}% of all cases."
    )
    return Advice(kind, statement, list(obstacles), len(obstacles) / total)


def _where(ranks: Sequence[int]) -> str:
    if not ranks:
        return "below less relevant results"
    return f"at rank {ranks[0]}" if ranks[0] == ranks[-1] else f"at ranks {ranks[0]} to {ranks[-1]}"
