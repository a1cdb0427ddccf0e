"""What a reviewer is shown, and the grades on offer. Nothing in it tells the two sides apart."""

from collections.abc import Iterable
from enum import IntEnum

import msgspec
from msgspec.structs import replace

from rag_eval_pipeline.inputs import label_file
from rag_eval_pipeline.inputs.label_file import Kind, Subject
from rag_eval_pipeline.records import Case, Turn

_MOST_GRADES = 5


class Tier(IntEnum):
    """The parts of the queue, in order."""

    DECIDING_RESULTS = 1
    EDITED_RESULTS = 2
    DOUBTFUL_ANSWERS = 3
    SAMPLED_ANSWERS = 4
    UNSURE_ANSWERS = 5
    IMPORTED_QUESTIONS = 6
    BARE_QUESTIONS = 7
    OTHER_RESULTS = 8
    OTHER_ANSWERS = 9


class Choice(msgspec.Struct, frozen=True):
    grade: int
    name: str


class Shown(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    question: str
    history: tuple[Turn, ...] = ()
    title: str = ""
    # The retrieved passages of one document, or one answer.
    texts: tuple[str, ...] = ()
    # The whole text, where only passages of it were retrieved.
    document: str = ""
    references: tuple[str, ...] = ()
    # No person wrote the references.
    drafted: bool = False
    # A logged reply that a user voted down.
    rejected: str = ""
    # Passages to write a question's answer from.
    found: tuple[str, ...] = ()
    # It was labelled in another review, so little more than the label is known.
    gone: bool = False


class Suggestion(msgspec.Struct, frozen=True):
    """A model's view, in a sentence or two."""

    verdict: str
    reason: str = ""


class Item(msgspec.Struct, frozen=True):
    subject: Subject
    shown: Shown
    tier: Tier
    # The judge's verdict on an answer. The assessor is asked for a result's only on request.
    suggestion: Suggestion | None = None


def with_grade(case: Case, document: str, chunk: str | None, grade: int) -> Case:
    if chunk:
        return replace(case, relevant_chunks={**case.relevant_chunks, chunk: grade})
    return replace(case, relevant={**case.relevant, document: grade})


def without_repeats(passages: Iterable[str]) -> tuple[str, ...]:
    """Where the sides cut a document differently, one's passage may lie within the other's."""
    distinct = dict.fromkeys(filter(None, passages))
    return tuple(text for text in distinct if sum(text in other for other in distinct) == 1)


Choices = dict[Kind, list[Choice]]


def choices_for(cases: Iterable[Case], min_grade: int) -> Choices:
    """Results are graded on the golden set's own scale, so that old and new labels weigh alike."""
    used = {grade for one in cases for grade in (one.relevant | one.relevant_chunks).values()}
    top = max(used | {min_grade})
    if top < _MOST_GRADES:
        grades = list(range(top + 1))
    else:
        relevant = sorted({grade for grade in used if grade >= min_grade} | {top})
        grades = sorted({0, relevant[0], relevant[len(relevant) // 2], top})
    below = [grade for grade in grades if 0 < grade < min_grade]
    names = ["Not relevant", *("Related", "Closely related", "Nearly enough")[: len(below)]]
    names += ["Relevant", "Highly relevant", "Essential", "Perfect"]
    return {
        "result": [Choice(grade, name) for grade, name in zip(grades, names, strict=False)],
        "answer": [Choice(label_file.WRONG, "Wrong"), Choice(label_file.RIGHT, "Correct")],
        "question": [
            Choice(label_file.USELESS, "Not a useful question"),
            Choice(label_file.ANSWERED, "This is the right answer"),
            Choice(label_file.UNANSWERABLE, "Cannot be answered"),
        ],
    }
