"""The labels that `rag-eval review` keeps beside a golden set, one JSON object a line.

The lines are sorted and never depend on each other, so two people's files merge by keeping the
lines of both.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from rag_eval_pipeline.errors import InputError
from rag_eval_pipeline.inputs.problems import Problems
from rag_eval_pipeline.inputs.text import read_lines, tidy
from rag_eval_pipeline.local_files import cache_folder, replacing
from rag_eval_pipeline.records import Case, Request, digest

SUFFIX = ".review-labels.jsonl"
Kind = Literal["result", "answer", "question"]
# The grades of an answer.
WRONG, RIGHT = 0, 1
# The grades of a question. One that is ANSWERED has its reference in the label's `answer`.
USELESS, ANSWERED, UNANSWERABLE = 0, 1, 2
_HIGHEST = {"answer": RIGHT, "question": UNANSWERABLE}
_MERGE_MARKS = ("<<<<<<<", "=======", ">>>>>>>", "|||||||")
_DIGITS = 12


class Subject(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    """What a label is about. It follows the question's wording, so a case may be renamed."""

    case: str
    kind: Kind
    document: str | None = None
    # Only in a case whose labels are on chunks.
    chunk: str | None = None
    # Digests: of the question; of the passage or the answer; of the answer's references.
    asked: str
    text: str = ""
    references: str = ""

    @property
    def place(self) -> tuple[str | None, ...]:
        """The same for every version of a result's text, and of an answer's references."""
        answer = self.text if self.kind == "answer" else None
        return self.kind, self.asked, self.document, self.chunk, answer

    @property
    def id(self) -> str:
        return digest([self.place, self.text, self.references])[:20]


class Label(Subject, frozen=True, omit_defaults=True, kw_only=True, forbid_unknown_fields=True):
    grade: Annotated[int, msgspec.Meta(ge=0)]
    # The answer that was graded, or the reference that a question was given.
    answer: str | None = None
    by: str
    origin: Literal["person", "model"]
    # The reviewer looked at the model's suggestion first.
    hinted: bool = False
    at: Annotated[datetime, msgspec.Meta(tz=True)]
    # Where it came from: a step on the page, or an exported sheet.
    step: str = ""
    sheet: str = ""
    # The values that earlier copies of the sheet gave.
    formerly: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.grade > _HIGHEST.get(self.kind, self.grade):
            raise ValueError(f"the highest grade of this kind is {_HIGHEST[self.kind]}")
        if self.kind == "result" and not self.document:
            raise ValueError("a result needs its `document`")
        if self.kind == "question" and self.grade == ANSWERED and not (self.answer or "").strip():
            raise ValueError("the right answer is missing")

    @property
    def by_person(self) -> bool:
        return self.origin == "person"

    @property
    def subject(self) -> Subject:
        return Subject(**_about(self))

    @property
    def version(self) -> str:
        """Tells this label from any other that the same reviewer gave the subject."""
        return self.step or digest([self.at, self.value])[:_DIGITS]

    @property
    def value(self) -> str:
        """What the label says: its grade, and for a question a digest of the right answer."""
        written = self.answer if self.kind == "question" else None
        return f"{self.grade} {text_digest(written)}" if written else str(self.grade)


def _about(subject: Subject) -> dict[str, Any]:
    return {name: getattr(subject, name) for name in Subject.__struct_fields__}


class Reviewer(msgspec.Struct, frozen=True):
    name: str
    origin: Literal["person", "model"] = "person"

    def label(
        self, subject: Subject, grade: int, answer: str | None = None, hinted: bool = False
    ) -> Label:
        """Raises ValueError for a grade that the subject cannot have."""
        return Label(
            **_about(subject),
            grade=grade,
            answer=answer,
            by=self.name,
            origin=self.origin,
            hinted=hinted,
            at=datetime.now(UTC),
        )

    def gave(self, label: Label) -> bool:
        return (label.by, label.origin) == (self.name, self.origin)


def wording_of(case: Case) -> str:
    """A digest of what the case asks. Judgments without topics have only their ids."""
    return Request.of(case).key[:_DIGITS] if case.question.strip() else digest(case.id)[:_DIGITS]


def text_digest(*texts: str) -> str:
    """A digest that ignores white space, line endings or the order of the texts."""
    return digest(sorted(" ".join(tidy(text).split()) for text in texts))[:_DIGITS]


def strongest(labels: Iterable[Label], text: str | None = None) -> Label:
    """The label that counts: a person's first, then one on today's `text`, then the newest."""
    return max(labels, key=lambda label: (label.by_person, label.text == text, label.at))


def read_labels(path: Path) -> list[Label]:
    """No labels where there is no file yet. All problems come in one InputError."""
    if not path.exists():
        return []
    problems, labels = Problems(str(path)), []
    decoder = msgspec.json.Decoder(Label)
    for number, line in read_lines(path, problems):
        place = f"{path}, line {number}"
        if line.startswith(_MERGE_MARKS):
            raise InputError(
                f"{place}: a merge was left unfinished.",
                "Keep the labels of both sides, and delete only git's marks.",
            )
        try:
            labels += [decoder.decode(line)] if line.strip() else []
        except msgspec.MsgspecError as error:
            problems.add(place, f"not a label: {error}")
    problems.raise_if_any()
    return labels


@contextmanager
def changing_labels(path: Path) -> Iterator[list[Label]]:
    """Yields the file's labels as a list to edit, and writes the file whole if the list changed.

    No other writer comes between the reading and the writing, so none loses a label.
    """
    from filelock import FileLock

    path = path.resolve()
    try:
        with FileLock(cache_folder("locks") / digest(str(path))):
            before = read_labels(path)
            yield (labels := list(before))
            if labels != before:
                with replacing(path) as draft, draft.open("wb") as file:
                    file.write(msgspec.json.Encoder().encode_lines(sorted(labels, key=_order)))
                    file.flush()
                    os.fsync(file.fileno())
    except OSError as error:
        raise InputError(
            f"{path} cannot be written: {error.strerror or error}.",
            "Make room or allow writing, or name another file with the suite's 'label_file'.",
        ) from error


def _order(label: Label) -> tuple[str, ...]:
    return label.case, *(part or "" for part in label.place), label.id, label.by
