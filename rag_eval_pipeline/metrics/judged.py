"""The metrics that a judge scores. All are in the answer layer, away from retrieval's numbers."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, StringConstraints

from rag_eval_pipeline.errors import ModelError, RagEvalError, StoreError
from rag_eval_pipeline.inputs.label_file import text_digest
from rag_eval_pipeline.metrics.answer_text import names_in, without_reasoning
from rag_eval_pipeline.metrics.base import (
    Documents,
    Exhibit,
    Judge,
    Measurement,
    Metric,
    MetricOptions,
    OptionsT,
    ScoringContext,
    Trial,
    why_no_question,
    why_no_reference,
)
from rag_eval_pipeline.metrics.calibration import load_calibration
from rag_eval_pipeline.metrics.points import COVERAGE
from rag_eval_pipeline.metrics.ranking import top_of_each
from rag_eval_pipeline.metrics.refusals import expects_refusal, is_refusal, why_unanswered
from rag_eval_pipeline.records import Case, Reply, Source, digest

OUTCOME, RUBRIC = "answer_outcome", "rubric"
# The metric whose question a reviewer answers.
REVIEWED_METRIC = "answer_correctness"
# In the `detail` of a score that a person gave: the judge's own value, or None if it had none.
JUDGED = "judged"
_NO_TEXT = "the reply has no source whose text is known, from the reply or the corpus"


def answer_digest(reply: Reply) -> str:
    return text_digest(reply.answer or "")


def persons_verdict(case: Case, reply: Reply) -> bool | None:
    """Whether a person marked exactly this answer correct; None if nobody has looked at it."""
    return case.reviewed_answers.get(answer_digest(reply)) if case.reviewed_answers else None


def as_reviewed(case: Case, reply: Reply, judged: Measurement) -> Measurement:
    """`judged`, unless a person has marked the answer."""
    correct = persons_verdict(case, reply)
    if correct is None:
        return judged
    note = f"A person marked this answer {'correct' if correct else 'wrong'}."
    if judged.value is not None and bool(judged.value) != correct:
        note += f" The judge did not agree. {judged.note}"
    return Measurement(
        float(correct), note=note.strip(), detail=judged.detail | {JUDGED: judged.value}
    )


class JudgedMetric(Metric[OptionsT]):
    """Shows each trial to the suite's judge, which grades it at the metric's `task`."""

    layer = "answer"
    family = "judged"
    model_scored = True
    default_threshold = 0.5
    task: ClassVar[str]
    # Whether `rag-eval calibrate` measures the judge at this task.
    calibrated: ClassVar[bool] = False

    @abstractmethod
    def exhibit(self, trial: Trial, context: ScoringContext) -> Exhibit | Measurement:
        """What to show the judge, or the measurement where no judge is needed."""

    def measure(self, trials: Sequence[Trial], context: ScoringContext) -> list[Measurement]:
        shown = [self.exhibit(trial, context) for trial in trials]
        exhibits = [exhibit for exhibit in shown if isinstance(exhibit, Exhibit)]
        verdicts = self.verdicts(exhibits, context)
        return [verdicts[found] if isinstance(found, Exhibit) else found for found in shown]

    def verdicts(
        self, exhibits: Sequence[Exhibit], context: ScoringContext
    ) -> dict[Exhibit, Measurement]:
        """What the judge makes of each exhibit. Equal ones are judged once."""
        if context.judge is None:
            raise ModelError(f"{self.name} cannot be scored without a judge.")
        judge = self.own_judge(context.judge())
        judge.check(self.task)
        self._describe(judge, context)
        distinct = list(dict.fromkeys(exhibits))
        return dict(zip(distinct, _assessed(judge, self.task, distinct), strict=True))

    def own_judge(self, suites_judge: Judge) -> Judge:
        """The judge that scores this metric."""
        return suites_judge

    def identity(self, judge: Judge) -> dict[str, Any]:
        """All that shapes its scores."""
        return judge.identity(self.task)

    def _describe(self, judge: Judge, context: ScoringContext) -> None:
        identity = context.models[self.name] = self.identity(judge)
        if not (self.calibrated and context.store):
            return
        try:
            calibration = load_calibration(context.store, identity, self.task)
        except StoreError as error:
            context.warn(self.name, f"the judge's calibration is not shown. {error.cause}")
            return
        if calibration:
            context.models[self.name] = identity | {"calibration": calibration.figures()}
            if doubt := calibration.doubt():
                context.warn(self.name, doubt)


def _assessed(judge: Judge, task: str, exhibits: Sequence[Exhibit]) -> list[Measurement]:
    """A text that the judge cannot handle is the error of its own case, and of no other."""
    try:
        return judge.assess(task, exhibits)
    except RagEvalError:
        raise
    except Exception as error:
        if len(exhibits) <= 1:
            why = f"the judge failed on this answer ({type(error).__name__}: {error})"
            return [Measurement.error(why) for _ in exhibits]
    middle = len(exhibits) // 2
    return _assessed(judge, task, exhibits[:middle]) + _assessed(judge, task, exhibits[middle:])


class AgainstReferences(JudgedMetric[MetricOptions]):
    """A refusal scores 0, unless the references are refusals too."""

    def why_not_applicable(self, case: Case, min_grade: int) -> str | None:
        return why_no_reference(case)

    def exhibit(self, trial: Trial, context: ScoringContext) -> Exhibit | Measurement:
        if why := why_unanswered(trial.reply):
            if expects_refusal(trial.case):
                return Measurement(1.0, note="The answer declines, as the reference does.")
            return Measurement(0.0, note=why)
        return _with_answer(trial, references=tuple(filter(str.strip, trial.case.answers)))


class AnswerCorrectness(AgainstReferences):
    """1 if the answer agrees with any one reference, else 0."""

    task = "answer_correctness"
    calibrated = True

    def measure(self, trials: Sequence[Trial], context: ScoringContext) -> list[Measurement]:
        # The judge grades reviewed answers too, so that its errors can be counted.
        judged = zip(trials, super().measure(trials, context), strict=True)
        return [as_reviewed(trial.case, trial.reply, found) for trial, found in judged]


class AnswerCoverage(AgainstReferences):
    """How much of a reference's points the answer states, less what it contradicts."""

    task = COVERAGE

    def own_judge(self, suites_judge: Judge) -> Judge:
        return suites_judge if self.is_named else suites_judge.unasked


class Faithfulness(JudgedMetric[MetricOptions]):
    """The support that the prompt's sources and earlier turns give the answer's weakest claim."""

    task = "faithfulness"
    calibrated = True
    lenient_without = ("sources.text",)

    def exhibit(self, trial: Trial, context: ScoringContext) -> Exhibit | Measurement:
        if why := why_unanswered(trial.reply):
            return Measurement.not_applicable(why)
        if passages := retrieved_texts(trial.reply.shown_sources, context.documents):
            turns = (
                f"{turn.question}\n\n{turn.answer or ''}".strip() for turn in trial.case.history
            )
            return _with_answer(trial, passages=(*passages, *turns))
        return Measurement.not_applicable(_NO_TEXT)


class AnswerRelevance(JudgedMetric[MetricOptions]):
    """1, 0.5 or 0, as the answer addresses the question fully, partly or not."""

    task = "answer_relevance"
    default_threshold = 1.0

    def why_not_applicable(self, case: Case, min_grade: int) -> str | None:
        return why_no_question(case)

    def exhibit(self, trial: Trial, context: ScoringContext) -> Exhibit | Measurement:
        if why := why_unanswered(trial.reply):
            return Measurement(0.0, note=why)
        return _with_answer(trial)


class ContextRelevanceOptions(MetricOptions):
    sources: int = Field(10, ge=1)
    """How many of the first sources are judged."""


class ContextRelevance(JudgedMetric[ContextRelevanceOptions]):
    """The share of the retrieved passages that help to answer the question."""

    task = "context_relevance"
    lenient_without = ("sources.text",)
    options_type = ContextRelevanceOptions
    # One passage in ten may be all that a question needs.
    default_threshold = 0.1

    def why_not_applicable(self, case: Case, min_grade: int) -> str | None:
        return why_no_question(case)

    def exhibit(self, trial: Trial, context: ScoringContext) -> Exhibit | Measurement:
        sources = trial.reply.sources
        if sources == ():
            return Measurement(0.0, note="nothing was retrieved")
        if passages := retrieved_texts(
            top_of_each(sources, self.options.sources), context.documents
        ):
            return Exhibit(trial.case.question, trial.case.history, passages=passages)
        return Measurement.not_applicable(_NO_TEXT)


def retrieved_texts(sources: Sequence[Source], documents: Documents) -> tuple[str, ...]:
    """Each source's own text, or else its document's; none twice, and no blank one."""
    texts = []
    for source in sources:
        if source.text and source.text.strip():
            texts.append(source.text)
        elif document := (documents() or {}).get(source.id):
            texts.append(f"{document.title}\n{document.text}")
    return tuple(
        dict.fromkeys(text.replace("\r\n", "\n").strip() for text in texts if text.strip())
    )


def _with_answer(
    trial: Trial, references: tuple[str, ...] = (), passages: tuple[str, ...] = ()
) -> Exhibit:
    """A language model reads Markdown and markers well, so only the reasoning is taken out."""
    case, answer = trial.case, without_reasoning((trial.reply.answer or "").replace("\r\n", "\n"))
    names = names_in(answer, trial.reply)
    return Exhibit(case.question, case.history, answer, references, passages, names)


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


class RubricOptions(MetricOptions):
    rubric: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)] | None = None
    """What an answer has to do. Without it, each case's own `rubric` is used."""
    show: list[Literal["references", "sources"]] = []
    """What the judge sees beside the question and the answer."""


class Rubric(JudgedMetric[RubricOptions]):
    """1 if the answer meets all of the rubric, else 0. A refusal is graded like any answer."""

    task = RUBRIC
    options_type = RubricOptions
    calibrated = True

    def why_not_applicable(self, case: Case, min_grade: int) -> str | None:
        return None if self.options.rubric or case.rubric else "the case has no rubric"

    def identity(self, judge: Judge) -> dict[str, Any]:
        """A calibration holds for one rubric."""
        return super().identity(judge) | {RUBRIC: digest(self.settings())[:8]}

    def exhibit(self, trial: Trial, context: ScoringContext) -> Exhibit | Measurement:
        case, reply = trial.case, trial.reply
        if reply.answer is None and not reply.abstained:
            return Measurement.error("the reply has no 'answer' field to grade")
        answer = without_reasoning((reply.answer or "").replace("\r\n", "\n"))
        if not answer and not reply.abstained:
            return Measurement(0.0, note="no answer")
        # With the name `rubric`, a case's own rubric adds to the suite's.
        own = case.rubric if self.name == RUBRIC else ""
        rubric = "\n".join(filter(None, (self.options.rubric, own)))
        shown = Exhibit(case.question, case.history, answer or "(It declines.)", rubric=rubric)
        if "references" in self.options.show:
            shown = replace(shown, references=case.answers)
        if "sources" in self.options.show:
            shown = replace(shown, passages=retrieved_texts(reply.sources or (), context.documents))
        return shown
