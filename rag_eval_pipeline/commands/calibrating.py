"""Has a judge grade labelled answers, exactly as a run would, and keeps how well it did."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from rag_eval_pipeline.commands.labelled_answers import LabelledAnswer
from rag_eval_pipeline.errors import ConfigError, ModelError, suggest
from rag_eval_pipeline.metrics.base import Measurement, ScoringContext, Trial
from rag_eval_pipeline.metrics.calibration import (
    Calibration,
    measure_agreement,
    save_calibration,
)
from rag_eval_pipeline.metrics.judged import (
    RUBRIC,
    AnswerCorrectness,
    Faithfulness,
    Rubric,
    RubricOptions,
)
from rag_eval_pipeline.metrics.refusals import Phrases, is_refusal, with_refusal_settled
from rag_eval_pipeline.metrics.table import make_metric
from rag_eval_pipeline.records import Case, Reply, Source
from rag_eval_pipeline.stages.suite.models import SuiteModels
from rag_eval_pipeline.stages.suite.plan import plan_suites
from rag_eval_pipeline.stages.workspace import Workspace

REFUSALS = "refusals"
# What is measured, and the label of a row that it is measured against.
_LABELS = {
    AnswerCorrectness.task: "correct",
    Faithfulness.task: "faithful",
    REFUSALS: "refusal",
    RUBRIC: "meets",
}


@dataclass(frozen=True)
class Agreement:
    """How one kind of verdict compares with the labels."""

    calibration: Calibration
    # Each a labelled row, with the judge's reason or its failure.
    disagreements: list[dict[str, Any]]
    failures: list[dict[str, Any]]
    # Empty for refusals, which no judge decides.
    judge: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Calibrated:
    """By a metric's name or `REFUSALS`, for each kind of label that the rows have."""

    agreements: dict[str, Agreement]
    usage: dict[str, dict[str, int]]


def calibrate_judge(
    workspace: Workspace,
    suite: str | None,
    rows: Sequence[LabelledAnswer],
    flags_name_judge: bool,
    rubric_name: str | None = None,
) -> Calibrated:
    """A result is stored only if every row was judged: those that fail may be the hard ones."""
    entry = _entry(workspace, suite)
    config = workspace.config.suites[entry]
    models = SuiteModels(workspace, config, entry, flags_name_judge=flags_name_judge)
    models.speak_as([Case(row.place, row.question or row.answer, row.answers) for row in rows])
    context = ScoringContext(progress=workspace.progress, judge=lambda: models.open_judge())
    agreements = {}
    for task, label in _LABELS.items():
        if not (labelled := [row for row in rows if getattr(row, label) is not None]):
            continue
        trials = [_trial(row, config.refusal_phrases) for row in labelled]
        if task == REFUSALS:
            agreements[task] = _agreement(labelled, label, list(map(_refused, trials)), bool)
            continue
        metric: Any = make_metric(task)
        if task == RUBRIC:
            metric = _rubric(workspace, suite, rubric_name, labelled)
        found = _agreement(labelled, label, metric.measure(trials, context), metric.passes)
        agreements[task] = found = replace(found, judge=metric.identity(models.open_judge()))
        if not found.failures:
            save_calibration(workspace.open_store(), found.judge, found.calibration, task)
    return Calibrated(agreements, models.usage())


def _rubric(
    workspace: Workspace, suite: str | None, name: str | None, rows: Sequence[LabelledAnswer]
) -> Rubric:
    """The named rubric; else the rows' own; else the only one in the configuration."""
    plans = plan_suites(workspace.config, [suite] if suite else [])
    every = (metric for plan in plans for metric in plan.metrics.values())
    known = {metric.name: metric for metric in every if isinstance(metric, Rubric)}
    if name is None and (len(known) != 1 or any(row.rubric for row in rows)):
        name = RUBRIC
    known.setdefault(RUBRIC, Rubric(RUBRIC, RubricOptions()))
    if (metric := known.get(name or next(iter(known)))) is None:
        raise ConfigError(f"There is no rubric '{name}'.", suggest(name or "", known))
    if bare := [row.place for row in rows if not (metric.options.rubric or row.rubric)]:
        raise ConfigError(
            f"{bare[0]}: there is no rubric to grade the answer by.",
            "Name one of the suite's with --metric, or give each row a 'rubric'.",
        )
    return metric


def _trial(row: LabelledAnswer, phrases: Phrases) -> Trial:
    sources = tuple(Source(str(number), text=text) for number, text in enumerate(row.passages, 1))
    reply = with_refusal_settled(Reply(row.answer, sources=sources), phrases)
    return Trial(Case(row.place, row.question, row.answers, rubric=row.rubric or ""), reply)


def _refused(trial: Trial) -> Measurement:
    return Measurement(float(is_refusal(trial.reply)))


def _agreement(
    rows: Sequence[LabelledAnswer],
    label: str,
    verdicts: Sequence[Measurement],
    passes: Callable[[float], bool],
) -> Agreement:
    judged, disagreements, failures = [], [], []
    for row, verdict in zip(rows, verdicts, strict=True):
        shown = {name: value for name, value in vars(row).items() if value not in (None, ())}
        if verdict.status == "error":
            failures.append(shown | {"error": verdict.note, **verdict.detail})
            continue
        # An answer that claims nothing has no faithfulness, and no run fails it for that.
        said = verdict.value is None or passes(verdict.value)
        judged.append((row.question or row.place, getattr(row, label), said))
        if said != getattr(row, label):
            disagreements.append(shown | {"judged": said, "reason": verdict.note})
    if not judged:
        raise ModelError(f"No row could be judged. {failures[0]['place']}: {failures[0]['error']}")
    return Agreement(measure_agreement(judged), disagreements, failures)


def _entry(workspace: Workspace, chosen: str | None) -> str:
    suites = workspace.config.suites
    if chosen is not None:
        if chosen not in suites:
            raise ConfigError(
                f"{workspace.config.path} has no suite '{chosen}'.", suggest(chosen, suites)
            )
        return chosen
    first, *others = suites.values()
    if any((one.llm, one.judge) != (first.llm, first.judge) for one in others):
        raise ConfigError(
            "The suites have different judges.", f"Name one with --suite: {', '.join(suites)}."
        )
    return next(iter(suites))
