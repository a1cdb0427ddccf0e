"""What became of a question, in one order: right, then refused, then wrong."""

from collections.abc import Sequence

from rag_eval_pipeline.metrics.base import Measurement, ScoringContext, Trial
from rag_eval_pipeline.metrics.judged import AnswerCorrectness
from rag_eval_pipeline.metrics.refusals import is_refusal
from rag_eval_pipeline.records import Case

OUTCOME = "answer_outcome"


class AnswerOutcome(AnswerCorrectness):
    """1 for a right answer, 0.5 for a refusal and 0 for a wrong answer.

    An unanswerable question scores 1 if it is refused, and otherwise 0.
    """

    default_threshold = 1.0
    calibrated = False
    # `answer_correctness` and `false_answer` say why a case fails.
    advisory = True

    def why_not_applicable(self, case: Case, min_grade: int) -> str | None:
        return None if case.answerable is False else super().why_not_applicable(case, min_grade)

    def measure(self, trials: Sequence[Trial], context: ScoringContext) -> list[Measurement]:
        answerable = [trial for trial in trials if trial.case.answerable is not False]
        judged = iter(super().measure(answerable, context) if answerable else ())
        return [
            Measurement(float(is_refusal(trial.reply)))
            if trial.case.answerable is False
            else _placed(next(judged), is_refusal(trial.reply))
            for trial in trials
        ]


def _placed(correctness: Measurement, refused: bool) -> Measurement:
    if correctness.value is None:
        return correctness
    return Measurement(1.0 if correctness.value >= 0.5 else 0.5 * refused)
