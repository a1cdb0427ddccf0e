"""What differs between two sides apart from their scores: the cases, and the replies themselves."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import SequenceMatcher
from statistics import fmean

import msgspec

from rag_eval_pipeline.inputs.checks import fold
from rag_eval_pipeline.records import LABELS, Case, Reply, Request

# How alike two wordings are, at least, when one is the other mended.
_ALIKE = 0.6
_MOST_COMPARED = 10_000


def labels_of(case: Case) -> tuple[object, ...]:
    """What people labelled: answers that the pipeline wrote are left out."""
    answers = case.answers if case.answer_origin == "given" else ()
    first = [getattr(case, name) for name in LABELS[1:5]]
    later = [(name, label) for name in LABELS[5:] if (label := getattr(case, name))]
    # Committed baselines hold a digest of this, so a later label counts only where it is set.
    return (*first, answers, case.answerable is False, *later)


def reworded_cases(
    then: Sequence[Case],
    today: Sequence[Case],
    same_labels: Callable[[Case, Case], bool] = lambda old, new: labels_of(old) == labels_of(new),
) -> dict[str, Case]:
    """Today's id to the earlier case, for those that ask the same thing in other words.

    A case that kept its id needs the same labels or a like wording. One whose id changed with its
    wording, as a derived id does, needs both.
    """
    asked_then, asked_today = ({Request.of(case).key for case in side} for side in (then, today))
    left = {case.id: case for case in then if Request.of(case).key not in asked_today}
    found, unmatched = {}, []
    for case in today if left else ():
        if Request.of(case).key in asked_then:
            continue
        if (old := left.pop(case.id, None)) is None:
            unmatched.append(case)
        elif same_labels(old, case) or _likeness(old, case) >= _ALIKE:
            found[case.id] = old
    in_use = {case.id for case in today}
    gone = [case for case in left.values() if case.id not in in_use]
    for case in unmatched if len(unmatched) * len(gone) <= _MOST_COMPARED else ():
        fits = {old.id: _likeness(old, case) for old in gone if same_labels(old, case)}
        if fits and max(fits.values()) >= _ALIKE:
            found[case.id] = left[max(fits, key=fits.__getitem__)]
            gone.remove(found[case.id])
    return found


def _likeness(old: Case, new: Case) -> float:
    return SequenceMatcher(None, old.question.casefold(), new.question.casefold()).ratio()


# How many documents of a ranking are compared.
DEPTH = 10
_LARGEST_KEPT = 100


class ReplyChange(msgspec.Struct, kw_only=True, omit_defaults=True):
    """One case whose reply is not what it was. What did not change is left out."""

    id: str
    question: str
    # From 0 to 1. It only orders the changes.
    size: float
    # The share of the top documents that both sides returned; 1 where only their order changed.
    overlap: float | None = None
    # The first document, before and after. None where nothing was returned.
    top: tuple[str | None, str | None] | None = None
    # The share of their words that the two answers have in common.
    answer_overlap: float | None = None
    # True where it now refuses, and False where it no longer does.
    refuses: bool | None = None


class ReplyChanges(msgspec.Struct, kw_only=True):
    """Over the cases that have a reply on both sides. Each list has the largest change first."""

    cases: int
    changed: int
    # The mean over the cases with results; None if there are none.
    overlap: float | None
    # Case ids.
    new_top: list[str]
    changed_answers: list[str]
    new_refusals: list[str]
    ended_refusals: list[str]
    largest: list[ReplyChange]


def reply_changes(
    cases: Iterable[Case], before: Mapping[str, Reply | None], after: Mapping[str, Reply | None]
) -> ReplyChanges:
    """Chunks count as their documents. Letter case and spacing do not change an answer."""
    changes, compared, searched = [], 0, 0
    for case in cases:
        if (old := before.get(case.id)) and (new := after.get(case.id)):
            compared += 1
            searched += bool(old.sources or new.sources)
            if old != new and (change := _change(case, old, new)).size:
                changes.append(change)
    changes.sort(key=lambda change: -change.size)
    lost = sum(1 - change.overlap for change in changes if change.overlap is not None)
    return ReplyChanges(
        cases=compared,
        changed=len(changes),
        overlap=1 - lost / searched if searched else None,
        new_top=[change.id for change in changes if change.top],
        changed_answers=[change.id for change in changes if change.answer_overlap is not None],
        new_refusals=[change.id for change in changes if change.refuses],
        ended_refusals=[change.id for change in changes if change.refuses is False],
        largest=changes[:_LARGEST_KEPT],
    )


def _change(case: Case, old: Reply, new: Reply) -> ReplyChange:
    change, ranking, answer = ReplyChange(id=case.id, question=case.question, size=0.0), 0.0, 0.0
    first, second = _documents(old), _documents(new)
    if first != second:
        change.overlap = _overlap(first, second)
        # The overlap at every depth, so that a change near the top weighs more.
        depths = range(1, max(len(first), len(second)) + 1)
        ranking = 1 - fmean(_overlap(first[:depth], second[:depth]) for depth in depths)
    if first[:1] != second[:1]:
        change.top = next(iter(first), None), next(iter(second), None)
    if bool(old.abstained) != bool(new.abstained):
        change.refuses = bool(new.abstained)
        answer = 2.0 if new.abstained else 1.0
    elif old.answer != new.answer and not new.abstained:
        said, says = (fold(reply.answer or "").split() for reply in (old, new))
        if said != says:
            change.answer_overlap = _overlap(said, says)
            # The same words in another order are still a change.
            answer = max(1 - change.answer_overlap, 0.01)
    change.size = round((ranking + answer) / 3, 6)
    return change


def _documents(reply: Reply) -> list[str]:
    return list(dict.fromkeys(source.id for source in reply.sources or ()))[:DEPTH]


def _overlap(first: Sequence[str], second: Sequence[str]) -> float:
    return len({*first} & {*second}) / max(len({*first}), len({*second}))
