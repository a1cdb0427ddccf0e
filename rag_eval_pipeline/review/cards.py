"""What the page gets of an item, and of the labels that people have given."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime

import msgspec

from rag_eval_pipeline.inputs.label_file import Label, Reviewer, Subject, strongest
from rag_eval_pipeline.reports.wording import one_line
from rag_eval_pipeline.review.items import Shown
from rag_eval_pipeline.review.label_book import Mark, newest_of

_LONGEST_LINE = 200


class Given(msgspec.Struct):
    """The person's label that counts for a subject."""

    grade: int
    answer: str | None
    by: str
    at: datetime

    @classmethod
    def among(cls, labels: Iterable[Label]) -> "Given":
        label = strongest(labels)
        return cls(label.grade, label.answer, label.by, label.at)


class Card(msgspec.Struct, kw_only=True):
    id: str
    subject: Subject
    shown: Shown
    # Why it is open although it was labelled once.
    again: str | None = None
    given: Given | None = None
    mine: Mark | None = None


class Entry(msgspec.Struct):
    """A line of the history."""

    subject: Subject
    question: str
    # The document's id, or the start of the answer.
    about: str
    given: Given


def card_of(subject: Subject, shown: Shown, labels: Sequence[Label], reviewer: Reviewer) -> Card:
    """`labels` may be all of the file's. A model's label is not shown, lest it sway the person."""
    earlier = [
        label
        for label in labels
        if label.by_person
        and (label.asked == subject.asked or label.case == subject.case)
        and (label.kind, *label.place[2:]) == (subject.kind, *subject.place[2:])
    ]
    given = [label for label in earlier if label.id == subject.id]
    own = newest_of(reviewer, given)
    return Card(
        id=subject.id,
        subject=subject,
        shown=shown,
        again=_why_again(subject, strongest(earlier)) if earlier and not given else None,
        given=Given.among(given) if given else None,
        mine=Mark.of(own) if own else None,
    )


def _why_again(subject: Subject, label: Label) -> str:
    changed = "reference" if subject.kind == "answer" else "text"
    changed = changed if label.asked == subject.asked else "question"
    return f"The {changed} has changed since {label.by} labelled this on {label.at:%Y-%m-%d}."


def history(labels: Iterable[Label], questions: Mapping[str, str], search: str) -> Iterator[Entry]:
    """What people have labelled, newest first. `questions` are by the digest of their wording."""
    by_subject = defaultdict(list)
    for label in sorted(labels, key=lambda label: label.at, reverse=True):
        if label.by_person:
            by_subject[label.id].append(label)
    words = search.casefold().split()
    for given in by_subject.values():
        label = given[0]
        question, about = questions.get(label.asked, label.case), label.document or label.answer
        if all(word in f"{question} {about or ''} {label.by}".casefold() for word in words):
            lines = (one_line(text, _LONGEST_LINE) for text in (question, about or ""))
            yield Entry(label.subject, next(lines), next(lines), Given.among(given))
