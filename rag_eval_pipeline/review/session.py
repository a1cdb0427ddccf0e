"""One sitting of one reviewer: what the page shows, and what its keys do."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated

import msgspec

from rag_eval_pipeline.credentials import redact
from rag_eval_pipeline.errors import InputError, RagEvalError
from rag_eval_pipeline.inputs.label_file import (
    Kind,
    Label,
    Reviewer,
    Subject,
    strongest,
    wording_of,
)
from rag_eval_pipeline.metrics.base import RELEVANT
from rag_eval_pipeline.records import digest
from rag_eval_pipeline.reports.wording import one_line
from rag_eval_pipeline.review.label_book import Change, LabelBook, OwnLabel, newest_of
from rag_eval_pipeline.review.outlook import Influence, Outlook, outlook_of
from rag_eval_pipeline.review.queue import Choices, Item, Queue, Shown, Suggestion, build_queue
from rag_eval_pipeline.review.results import passages_of, result_items
from rag_eval_pipeline.review.stored_run import ScoredRun, StoredRun
from rag_eval_pipeline.stages.suite.reviewed import label_path

_LONGEST_LINE = 200
# So many cards are sent ahead, to go on labelling while the server is away.
_AHEAD = 40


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
    """What the page gets of an item, with the labels that people have given it."""

    id: str
    subject: Subject
    shown: Shown
    # Why the item is open although it was labelled once.
    again: str | None = None
    given: Given | None = None
    mine: OwnLabel | None = None


class HistoryLine(msgspec.Struct):
    """A line of the _history_lines."""

    subject: Subject
    question: str
    # The document's id, or the start of the answer.
    about: str
    given: Given


def _card_of(subject: Subject, shown: Shown, labels: Sequence[Label], reviewer: Reviewer) -> Card:
    """`labels` may be all of the file's. A model's label is hidden: it could sway the person."""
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
        mine=OwnLabel.of(own) if own else None,
    )


def _why_again(subject: Subject, label: Label) -> str:
    changed = "reference" if subject.kind == "answer" else "text"
    changed = changed if label.asked == subject.asked else "question"
    return f"The {changed} has changed since {label.by} labelled this on {label.at:%Y-%m-%d}."


def _history_lines(
    labels: Iterable[Label], questions: Mapping[str, str], search: str
) -> Iterator[HistoryLine]:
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
            yield HistoryLine(label.subject, next(lines), next(lines), Given.among(given))


class View(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What one tab wants to see. A skip is only a part of this, so it cannot touch a label."""

    kind: Kind | None = None
    # The ids of the items to show last, in that order.
    skipped: tuple[str, ...] = ()
    # How many lines of the history, and words that they must hold.
    lines: Annotated[int, msgspec.Meta(ge=0)] = 20
    search: str = ""


class Count(msgspec.Struct):
    done: int
    open: int


class State(msgspec.Struct, kw_only=True):
    suite: str
    # Such as "1a2b3c against 4d5e6f".
    compared: str
    reviewer: str
    file: str
    choices: Choices
    counts: dict[Kind, Count]
    waiting: list[Card]
    # The first lines of the history, and how many more there are.
    history: list[HistoryLine]
    older: int
    began: Outlook
    outlook: Outlook
    # Whether `outlook` has seen every label.
    scored: bool
    warnings: list[str]


@dataclass(frozen=True)
class _Scoring:
    """What follows from one version of the label file."""

    version: tuple[int, ...]
    queue: Queue
    outlook: Outlook
    # The ids of the items that can still change a gate.
    deciding: set[str]


class ReviewSession:
    """Any thread may call a session. One thread does all scoring, so no label waits for a score."""

    def __init__(
        self, run: StoredRun, reviewer: Reviewer, *, ordered_by_model: bool = True
    ) -> None:
        self.run = run
        self.reviewer = reviewer
        self.path = label_path(run.evaluation.config, run.pipeline.plan)
        # Names the browser's own copy of unsaved labels.
        self.key = digest([str(self.path.resolve()), reviewer])[:16]
        self.warnings: list[str] = []
        version, scored_run = self._version(), run.score()
        self.book = LabelBook(run.evaluation, run.pipeline.plan, scored_run.scorer.suite.corpus)
        self._compared = run.describe(scored_run)
        self._questions = {
            wording_of(case): case.question or case.id for case in scored_run.yardstick.cases
        }
        assessor = run.pipeline.models.open_assessor() if ordered_by_model else None
        self._results = result_items(scored_run, self.book.labels(), assessor, self.warnings)
        self._influence = Influence()
        self._latest = self._score(version, scored_run)
        self._began = self._latest.outlook
        self._scoring = ThreadPoolExecutor(1, "scoring")

    def close(self) -> None:
        self._scoring.shutdown(cancel_futures=True)

    @property
    def queue(self) -> Queue:
        return self._latest.queue

    def apply(self, change: Change) -> OwnLabel | None:
        """As `LabelBook.apply`. Raises ValueError for a label that can never be saved."""
        grades = [choice.grade for choice in self.queue.choices[change.subject.kind]]
        # A label that is put back may be from a time when the golden set had another scale.
        if change.mark and change.mark.at is None and change.mark.grade not in grades:
            raise ValueError(f"{change.mark.grade} is not one of its grades")
        in_the_way = self.book.apply(change, self.reviewer)
        return OwnLabel.of(in_the_way) if in_the_way else None

    def waiting(self, labels: Sequence[Label]) -> list[Item]:
        """The open items, those that can change a gate first."""
        latest = self._latest
        items = latest.queue.still_open(labels)
        return sorted(items, key=lambda item: item.subject.id not in latest.deciding)

    def state(self, view: View | None = None) -> State:
        """Returns at once. If labels have changed, the verdict follows in the background."""
        view, latest, labels = view or View(), self._latest, self.book.labels()
        scored = latest.version == self._version()
        if not scored:
            self._scoring.submit(self._rescore)
        still_open = self.waiting(labels)
        skipped = {id_: place for place, id_ in enumerate(view.skipped, 1)}
        waiting = [item for item in still_open if view.kind in (None, item.subject.kind)]
        waiting.sort(key=lambda item: skipped.get(item.subject.id, 0))
        entries = list(_history_lines(labels, self._questions, view.search))
        return State(
            suite=self.run.pipeline.plan.name,
            compared=self._compared,
            reviewer=self.reviewer.name,
            file=self.path.name,
            choices=latest.queue.choices,
            counts=_counts(labels, still_open),
            waiting=[
                _card_of(item.subject, item.shown, labels, self.reviewer)
                for item in waiting[:_AHEAD]
            ],
            history=entries[: view.lines],
            older=len(entries[view.lines :]),
            began=self._began,
            outlook=latest.outlook,
            scored=scored,
            warnings=self.warnings,
        )

    def card(self, subject: Subject) -> Card:
        """The card of any subject. A result that has been edited comes with today's text."""
        labels, items = self.book.labels(), self.queue.items
        edited = (item for item in items.values() if item.subject.place == subject.place)
        if item := items.get(subject.id) or next(edited, None):
            return _card_of(item.subject, item.shown, labels, self.reviewer)
        answers = [label.answer for label in labels if label.id == subject.id and label.answer]
        question = self._questions.get(subject.asked, subject.case)
        shown = Shown(question=question, texts=tuple(answers[:1]), gone=True)
        return _card_of(subject, shown, labels, self.reviewer)

    def outlook(self) -> Outlook:
        """The verdict with every label so far. It waits for the scoring."""
        self._scoring.submit(self._rescore).result()
        return self._latest.outlook

    def suggestion(self, subject: Subject) -> Suggestion:
        item = self.queue.items.get(subject.id)
        if item is None or subject.kind != "result":
            return (item and item.suggestion) or Suggestion("No model has a view on this one")
        assessor = self.run.pipeline.models.open_assessor()
        grades = self._scoring.submit(assessor.assess, passages_of(item)).result()
        best = max(grades, key=lambda grade: grade.value or 0.0)
        if best.value is None:
            return Suggestion("The assessor gave no grade", best.note)
        verdict = "Relevant" if best.value >= RELEVANT else "Not relevant"
        return Suggestion(
            verdict, best.note or f"It scores {best.value:.2f}, on a scale of 0 to 1."
        )

    def _version(self) -> tuple[int, ...]:
        """A value that changes whenever the label file does, whoever writes the file."""
        try:
            found = self.path.stat()
        except FileNotFoundError:
            return ()
        except OSError as error:
            raise InputError(f"{self.path} cannot be read: {error.strerror}.") from error
        return found.st_ino, found.st_mtime_ns, found.st_size

    def _score(self, version: tuple[int, ...], scored_run: ScoredRun) -> _Scoring:
        labels = self.book.labels()
        queue = build_queue(scored_run, labels, self._results)
        still_open = {item.subject.id: item for item in queue.still_open(labels)}
        subjects = [*(item.subject for item in still_open.values()), *queue.without_text]
        deciding = self._influence.by_gate(scored_run, subjects)
        outlook = outlook_of(scored_run, still_open, deciding)
        return _Scoring(version, queue, outlook, set().union(*deciding.values()))

    def _rescore(self) -> None:
        if (version := self._version()) == self._latest.version:
            return
        try:
            self._latest = self._score(version, self.run.score())
        except Exception as error:
            # The old verdict must not stay on the page as if it had seen the new labels.
            known = isinstance(error, RagEvalError)
            reason = str(error) if known else f"Unexpected {type(error).__name__}: {error}"
            outlook = Outlook(verdict="error", errors=[redact(reason)])
            self._latest = replace(self._latest, version=version, outlook=outlook)


def _counts(labels: Sequence[Label], still_open: Sequence[Item]) -> dict[Kind, Count]:
    by_people = {label.id: label.kind for label in labels if label.by_person}
    done, left = Counter(by_people.values()), Counter(item.subject.kind for item in still_open)
    kinds: tuple[Kind, ...] = ("result", "answer", "question")
    return {kind: Count(done[kind], left[kind]) for kind in kinds}
