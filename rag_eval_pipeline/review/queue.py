"""The queue: everything that can be labelled, in order. No item tells the two sides apart."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

import msgspec
from msgspec.structs import replace

from rag_eval_pipeline.inputs import label_file
from rag_eval_pipeline.inputs.feedback import REJECTED_ANSWER, TO_REVIEW
from rag_eval_pipeline.inputs.label_file import Kind, Label, Subject, text_digest, wording_of
from rag_eval_pipeline.metrics.judged import JUDGED, REVIEWED_METRIC, answer_digest
from rag_eval_pipeline.metrics.refusals import why_unanswered
from rag_eval_pipeline.records import Case, Reply, Score, Turn
from rag_eval_pipeline.review.stored_run import ScoredRun
from rag_eval_pipeline.stages.suite.reviewed import references_digest
from rag_eval_pipeline.verdict.changes import labels_of
from rag_eval_pipeline.verdict.corrected_mean import SAMPLE_SIZE, Marks, in_sample_order

_MOST_GRADES = 5
# How many of each side's passages are shown with a question that lacks an answer.
_PASSAGES = 2
# A judge that gives a probability is unsure between these.
_UNSURE = 0.25, 0.75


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
    """The texts that a reviewer sees of an item."""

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
    # The item was labelled in another review, so little more than the label is known.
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
    used = {grade for case in cases for grade in (case.relevant | case.relevant_chunks).values()}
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


@dataclass(frozen=True)
class Queue:
    # By the id of the subject, in order.
    items: dict[str, Item]
    choices: Choices
    # Results that lack a label, and cannot be shown.
    without_text: list[Subject]

    def still_open(self, labels: Sequence[Label]) -> list[Item]:
        """What no person has labelled on today's text. A question that was set aside needs none."""
        people = [label for label in labels if label.by_person]
        done = {label.id for label in people}
        set_aside = {
            label.asked
            for label in people
            if label.kind == "question" and label.grade != label_file.ANSWERED
        }
        return [
            item
            for id_, item in self.items.items()
            if id_ not in done and item.subject.asked not in set_aside
        ]


def build_queue(scored_run: ScoredRun, labels: Sequence[Label], results: Sequence[Item]) -> Queue:
    """A question's new reference brings new answers to mark, so only `results` are made once."""
    suite = scored_run.scorer.suite
    found = [item for item in results if item.shown.texts]
    found += [*_answer_items(scored_run, labels), *_question_items(scored_run, labels)]
    items: dict[str, Item] = {}
    # Two cases with the same question share their labels, so one item serves both.
    for item in sorted(found, key=lambda item: item.tier):
        items.setdefault(item.subject.id, item)
    without_text = [item.subject for item in results if not item.shown.texts]
    return Queue(items, choices_for(suite.cases, suite.plan.config.min_grade), without_text)


def _question_items(scored_run: ScoredRun, labels: Sequence[Label]) -> Iterator[Item]:
    """The questions that lack a right answer: those imported for review, and any without labels.

    A question with a label in the file comes too, since the label may be undone.
    """
    on_file = {label.asked for label in labels if label.kind == "question"}
    reworded = {label.case for label in labels if label.kind == "question"}
    graded = {(label.asked, label.document) for label in labels}
    for case in scored_run.scorer.suite.cases:
        imported, asked = TO_REVIEW in case.tags, wording_of(case)
        answer = _answer_to_offer(scored_run, case)
        # A grade on a result does not say what the right answer is.
        own = {id_: grade for id_, grade in case.relevant.items() if (asked, id_) not in graded}
        # A system that only searches has no use for references.
        bare = answer is not None and not any(labels_of(replace(case, relevant=own)))
        if case.question.strip() and (imported or bare or asked in on_file or case.id in reworded):
            shown = Shown(
                question=case.question,
                history=case.history,
                texts=(answer,) if answer else (),
                rejected=str(case.metadata.get(REJECTED_ANSWER) or ""),
                found=_best_passages(scored_run, case),
            )
            tier = Tier.IMPORTED_QUESTIONS if imported else Tier.BARE_QUESTIONS
            yield Item(Subject(case=case.id, kind="question", asked=asked), shown, tier)


def _best_passages(scored_run: ScoredRun, case: Case) -> tuple[str, ...]:
    """Each side's first passages, sorted so that their order does not tell the side."""
    replies = filter(None, (side.replies.get(case.id) for side in scored_run.sides))
    sources = (source for reply in replies for source in (reply.sources or ())[:_PASSAGES])
    return without_repeats(sorted((source.text or "").strip() for source in sources))


def _answer_to_offer(scored_run: ScoredRun, case: Case) -> str | None:
    """Empty where every side refused, and None where none gives answers at all.

    A reference favours the side that wrote it, so the text's digest picks the side.
    """
    replies = [side.replies.get(case.id) for side in scored_run.sides]
    answering = [reply for reply in replies if reply and (reply.answer or reply.abstained)]
    answers = [(reply.answer or "").strip() for reply in answering if not why_unanswered(reply)]
    rejected = text_digest(str(case.metadata.get(REJECTED_ANSWER) or ""))
    offered = [answer for answer in answers if text_digest(answer) != rejected]
    return min(offered, key=text_digest, default="") if answering else None


def _answer_items(scored_run: ScoredRun, labels: Sequence[Label]) -> Iterator[Item]:
    """The answers for a person to mark: those that the judge may have wrong, and a random sample.

    They come in the order of the sample, so that each mark makes the sample larger. A case brings
    the answers of both sides, or a person would grade one side and the judge the other.
    """
    marked = {(label.asked, label.text) for label in labels if label.kind == "answer"}
    for place, case in enumerate(sampled_cases(scored_run)):
        answers = {
            answer_digest(reply): (reply, side.scores[REVIEWED_METRIC][case.id])
            for side in reversed(scored_run.sides)
            if (reply := side.replies.get(case.id)) and case.id in side.scores[REVIEWED_METRIC]
        }
        lapsed = any(
            (wording_of(case), text) in marked and text not in case.reviewed_answers
            for text in answers
        )
        tier = _answer_tier([score for _, score in answers.values()], place < SAMPLE_SIZE, lapsed)
        for text in sorted(answers):
            yield _answer_item(case, *answers[text], tier)


def sampled_cases(scored_run: ScoredRun) -> list[Case]:
    """The cases with an answer to mark, in the order of the random sample."""
    scores = scored_run.current.scores.get(REVIEWED_METRIC, {})
    return in_sample_order(
        case
        for case in scored_run.yardstick.cases
        if scored_run.current.replies.get(case.id)
        and case.id in scores
        and scores[case.id].status != "not_applicable"
    )


def _answer_tier(scores: Sequence[Score], sampled: bool, lapsed: bool) -> Tier:
    """`scores` are the sides'. A case is `lapsed` if its reference changed after it was marked."""
    marks = [Marks.of(score) for score in scores]
    judged = {mark.judge for mark in marks}
    counted = {mark.judge if mark.person is None else mark.person for mark in marks}
    if lapsed or None in judged or len(judged) > 1 or len(counted) > 1:
        return Tier.DOUBTFUL_ANSWERS
    if sampled:
        return Tier.SAMPLED_ANSWERS
    unsure = any(_UNSURE[0] < score.detail.get("probability", 0) < _UNSURE[1] for score in scores)
    return Tier.UNSURE_ANSWERS if unsure else Tier.OTHER_ANSWERS


def _answer_item(case: Case, reply: Reply, score: Score, tier: Tier) -> Item:
    subject = Subject(
        case=case.id,
        kind="answer",
        asked=wording_of(case),
        text=answer_digest(reply),
        references=references_digest(case),
    )
    shown = Shown(
        question=case.question or case.id,
        history=case.history,
        texts=(reply.answer or "",),
        references=case.answers,
        drafted=case.answer_origin != "given",
    )
    verdict = {True: "Correct", False: "Wrong", None: "The judge gave no verdict"}
    reason = "" if JUDGED in score.detail else score.note
    return Item(subject, shown, tier, Suggestion(verdict[Marks.of(score).judge], reason))
