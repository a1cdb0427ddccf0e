"""The queue: everything that can be labelled, in order, and what is still open of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from rag_eval_pipeline.inputs import label_file
from rag_eval_pipeline.inputs.feedback import REJECTED_ANSWER, TO_REVIEW
from rag_eval_pipeline.inputs.label_file import Label, Subject, text_digest, wording_of
from rag_eval_pipeline.metrics.judged import JUDGED, REVIEWED_METRIC, answer_digest
from rag_eval_pipeline.metrics.refusals import why_unanswered
from rag_eval_pipeline.records import Case, Reply, Score
from rag_eval_pipeline.review.items import (
    Choices,
    Item,
    Shown,
    Suggestion,
    Tier,
    choices_for,
    without_repeats,
)
from rag_eval_pipeline.review.stored_run import Standing
from rag_eval_pipeline.stages.suite.reviewed import references_digest
from rag_eval_pipeline.verdict.case_changes import labels_of
from rag_eval_pipeline.verdict.corrected_mean import SAMPLE_SIZE, Marks, in_sample_order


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


def build_queue(standing: Standing, labels: Sequence[Label], results: Sequence[Item]) -> Queue:
    """A question's new reference brings new answers to mark, so only `results` are made once."""
    suite = standing.scorer.suite
    found = [item for item in results if item.shown.texts]
    found += [*answer_items(standing, labels), *question_items(standing, labels)]
    items: dict[str, Item] = {}
    # Two cases with the same question share their labels, so one item serves both.
    for item in sorted(found, key=lambda item: item.tier):
        items.setdefault(item.subject.id, item)
    without_text = [item.subject for item in results if not item.shown.texts]
    return Queue(items, choices_for(suite.cases, suite.plan.config.min_grade), without_text)


# The questions that lack a right answer: those imported for review, then any without labels.


_PASSAGES = 2


def question_items(standing: Standing, labels: Sequence[Label]) -> Iterator[Item]:
    """Those with a label in the file come too, since it may be undone."""
    on_file = {label.asked for label in labels if label.kind == "question"}
    reworded = {label.case for label in labels if label.kind == "question"}
    graded = {(label.asked, label.document) for label in labels}
    for case in standing.scorer.suite.cases:
        imported, asked = TO_REVIEW in case.tags, wording_of(case)
        answer = _answer_to_offer(standing, case)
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
                found=_best_passages(standing, case),
            )
            tier = Tier.IMPORTED_QUESTIONS if imported else Tier.BARE_QUESTIONS
            yield Item(Subject(case=case.id, kind="question", asked=asked), shown, tier)


def _best_passages(standing: Standing, case: Case) -> tuple[str, ...]:
    """The first of each side's, where replies hold their text, sorted to hide which is whose."""
    replies = filter(None, (side.replies.get(case.id) for side in standing.sides))
    sources = (source for reply in replies for source in (reply.sources or ())[:_PASSAGES])
    return without_repeats(sorted((source.text or "").strip() for source in sources))


def _answer_to_offer(standing: Standing, case: Case) -> str | None:
    """Empty where every side refused, and None where none gives answers at all.

    A reference favours the side that wrote it, so the text's digest picks the side.
    """
    replies = [side.replies.get(case.id) for side in standing.sides]
    answering = [reply for reply in replies if reply and (reply.answer or reply.abstained)]
    answers = [(reply.answer or "").strip() for reply in answering if not why_unanswered(reply)]
    rejected = text_digest(str(case.metadata.get(REJECTED_ANSWER) or ""))
    offered = [answer for answer in answers if text_digest(answer) != rejected]
    return min(offered, key=text_digest, default="") if answering else None


# The answers for a person to mark: those that the judge may have wrong, and a random sample.


# A judge that gives a probability is unsure between these.
_UNSURE = 0.25, 0.75


def answer_items(standing: Standing, labels: Sequence[Label]) -> Iterator[Item]:
    """In the order of the random sample, so that marking more of them makes it larger.

    A case brings the answers of both sides, or a person would grade one and the judge the other.
    """
    marked = {(label.asked, label.text) for label in labels if label.kind == "answer"}
    for place, case in enumerate(sampled_cases(standing)):
        answers = {
            answer_digest(reply): (reply, side.scores[REVIEWED_METRIC][case.id])
            for side in reversed(standing.sides)
            if (reply := side.replies.get(case.id)) and case.id in side.scores[REVIEWED_METRIC]
        }
        lapsed = any(
            (wording_of(case), text) in marked and text not in case.reviewed_answers
            for text in answers
        )
        tier = _tier([score for _, score in answers.values()], place < SAMPLE_SIZE, lapsed)
        for text in sorted(answers):
            yield _item(case, *answers[text], tier)


def sampled_cases(standing: Standing) -> list[Case]:
    """The cases with an answer to mark, in the order of the random sample."""
    scores = standing.current.scores.get(REVIEWED_METRIC, {})
    return in_sample_order(
        case
        for case in standing.yardstick.cases
        if standing.current.replies.get(case.id)
        and case.id in scores
        and scores[case.id].status != "not_applicable"
    )


def _tier(scores: Sequence[Score], sampled: bool, lapsed: bool) -> Tier:
    """The sides' verdicts differ on a case that moves a gate; `lapsed` has a new reference."""
    marks = [Marks.of(score) for score in scores]
    judged = {one.judge for one in marks}
    counted = {one.judge if one.person is None else one.person for one in marks}
    if lapsed or None in judged or len(judged) > 1 or len(counted) > 1:
        return Tier.DOUBTFUL_ANSWERS
    if sampled:
        return Tier.SAMPLED_ANSWERS
    unsure = any(_UNSURE[0] < score.detail.get("probability", 0) < _UNSURE[1] for score in scores)
    return Tier.UNSURE_ANSWERS if unsure else Tier.OTHER_ANSWERS


def _item(case: Case, reply: Reply, score: Score, tier: Tier) -> Item:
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
