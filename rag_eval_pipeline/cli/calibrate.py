"""rag-eval calibrate: has a judge grade labelled answers as a run would, and keeps its score."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import click

from rag_eval_pipeline.cli import shared
from rag_eval_pipeline.commands.labelled_answers import LabelledAnswer, read_labelled_answers
from rag_eval_pipeline.errors import (
    ConfigError,
    InputError,
    ModelError,
    StoreError,
    counted,
    suggest,
)
from rag_eval_pipeline.inputs.label_file import read_labels, wording_of
from rag_eval_pipeline.inputs.problems import excerpt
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
from rag_eval_pipeline.review.stored_run import reviewed_suite
from rag_eval_pipeline.stages.pipeline import Pipeline
from rag_eval_pipeline.stages.suite.models import SuiteModels
from rag_eval_pipeline.stages.suite.plan import plan_suites
from rag_eval_pipeline.stages.suite.reviewed import label_path
from rag_eval_pipeline.stages.workspace import Workspace

_REFUSALS = "refusals"
# What is measured, and the label of a row that it is measured against.
_LABELS = {
    AnswerCorrectness.task: "correct",
    Faithfulness.task: "faithful",
    _REFUSALS: "refusal",
    RUBRIC: "meets",
}
_SHOWN = 5
_CORRECTNESS = AnswerCorrectness.task
# For each kind of verdict: what a yes and a no are called, and then the two labels.
_WORDS = {
    _CORRECTNESS: ("passed", "failed", "correct", "wrong"),
    Faithfulness.task: ("passed", "failed", "faithful", "unfaithful"),
    _REFUSALS: ("saw a refusal in", "missed", "a refusal", "no refusal"),
    RUBRIC: ("passed", "failed", "as meeting it", "as missing it"),
}
_HARD_ONES = (
    "A review shows doubtful answers first, so the judge may look worse here than it is. Reports "
    "give its agreement on the random sample alone."
)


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
    """By a metric's name or `_REFUSALS`, for each kind of label that the rows have."""

    agreements: dict[str, Agreement]
    usage: dict[str, dict[str, int]]


def _calibrate_judge(
    workspace: Workspace,
    suite: str | None,
    rows: Sequence[LabelledAnswer],
    flags_name_judge: bool,
    rubric_name: str | None = None,
) -> Calibrated:
    """A result is stored only if every row was judged: the rows that fail may be the hard ones."""
    entry = _entry(workspace, suite)
    config = workspace.config.suites[entry]
    models = SuiteModels(workspace, config, entry, flags_name_judge=flags_name_judge)
    models.speak_as([Case(row.place, row.question or row.answer, row.answers) for row in rows])
    context = ScoringContext(progress=workspace.progress, judge=models.open_judge)
    agreements = {}
    for task, label in _LABELS.items():
        if not (labelled := [row for row in rows if getattr(row, label) is not None]):
            continue
        trials = [_trial(row, config.refusal_phrases) for row in labelled]
        if task == _REFUSALS:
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
    if any((other.llm, other.judge) != (first.llm, first.judge) for other in others):
        raise ConfigError(
            "The suites have different judges.", f"Name one with --suite: {', '.join(suites)}."
        )
    return next(iter(suites))


def _marked_answers(suite: Pipeline) -> tuple[list[LabelledAnswer], list[str]]:
    """The answers that people marked in a review, if their case has a reference; and warnings."""
    path = label_path(suite.workspace.config, suite.plan)
    texts = {(label.asked, label.text): label.answer for label in read_labels(path) if label.answer}
    rows = [
        LabelledAnswer(f"case '{case.id}'", case.question, case.answers, answer, correct)
        for case in suite.scorer().suite.cases
        for text, correct in case.reviewed_answers.items()
        if case.answers and (answer := texts.get((wording_of(case), text)))
    ]
    if not rows:
        raise InputError(
            f"{path} holds no answer that a person has marked.",
            "Mark some with rag-eval review, or give a FILE of labelled answers.",
        )
    return rows, [_HARD_ONES]


@click.command()
@click.argument(
    "file", type=click.Path(exists=True, dir_okay=False, path_type=Path), required=False
)
@shared.config_option
@click.option("--suite", metavar="NAME", help="Whose judge, where the suites' judges differ.")
@click.option("--metric", metavar="NAME", help="Measure the judge on this rubric of the suite.")
@shared.model_options
@shared.output_option
def calibrate(
    file: Path | None,
    config: str | None,
    suite: str | None,
    metric: str | None,
    output: Path | None,
    **flags: Any,
) -> None:
    """Measure the judge, and the finding of refusals, against people's labels.

    FILE holds rows of question, answers (the references), answer and correct, as JSON Lines,
    JSON, CSV, YAML or a workbook. Rows with passages and faithful measure faithfulness, and rows
    with refusal measure refusals. Rows with meets measure a rubric. Later reports show the result
    beside that judge's scores. Without FILE, it takes the answers that were marked in
    `rag-eval review`.
    """
    if metric and not file:
        raise click.UsageError("--metric needs a FILE of labelled answers.")
    given = read_labelled_answers(file, metric) if file else None
    only = (suite,) if suite and not file else ()
    with shared.open_evaluation(config, suite=only, **flags) as evaluation:
        rows, warnings = given or _marked_answers(reviewed_suite(evaluation, ()))
        # A variable alone must not have another judge measured than the one that a run uses.
        flags_name_judge = bool(flags["provider"] or flags["model"])
        result = _calibrate_judge(evaluation, suite, rows, flags_name_judge, metric)
        unpublished = evaluation.open_store().unpublished()
    for task, agreement in result.agreements.items():
        _show_agreement(task, agreement)
        if agreement.judge and (doubt := agreement.calibration.doubt()):
            warnings.append(doubt if task == _CORRECTNESS else f"{task}: {doubt}")
    shared.show_usage(result.usage)
    for warning in warnings:
        shared.show_warning(warning)
    parts = {task: _figures(agreement) for task, agreement in result.agreements.items()}
    correctness = parts.pop(_CORRECTNESS, {})
    document = {"format": 1, **correctness, **parts, "usage": result.usage, "warnings": warnings}
    shared.emit_json(document, output)
    if failures := [row for agreement in result.agreements.values() for row in agreement.failures]:
        failed = len({row["place"] for row in failures})
        raise ModelError(
            f"{failed:,} of {counted(len(rows), 'row')} could not be judged, so the "
            "figures leave them out and were not stored. "
            f"{failures[0]['place']}: {failures[0]['error']}"
        )
    if unpublished:
        raise StoreError(unpublished)


def _figures(agreement: Agreement) -> dict[str, Any]:
    return {
        **agreement.calibration.figures(),
        "errors": len(agreement.failures),
        **({"judge": agreement.judge} if agreement.judge else {}),
        "disagreements": agreement.disagreements,
        "failures": agreement.failures,
    }


def _show_agreement(task: str, agreement: Agreement) -> None:
    found, judge = agreement.calibration, agreement.judge
    said_yes, said_no, label_yes, label_no = _WORDS[task]
    by = f"{judge['provider']}/{judge['model']}" if judge else "by their wording"
    shared.say(f"{by}, on {counted(found.n, 'answer')}", f"{task}:", "bold")
    kappa = "undefined"
    if found.kappa is not None and found.kappa_interval:
        low, high = found.kappa_interval
        kappa = f"{found.kappa:.3f} (95% interval {low:.3f} to {high:.3f})"
    shared.say(f"accuracy {found.accuracy:.1%}, kappa {kappa}")
    if found.false_pass_rate is not None:
        shared.say(f"It {said_yes} {found.false_pass_rate:.1%} of the answers labelled {label_no}.")
    if found.false_fail_rate is not None:
        shared.say(f"It {said_no} {found.false_fail_rate:.1%} of the answers labelled {label_yes}.")
    for row in agreement.disagreements[:_SHOWN]:
        verb = said_yes if row["judged"] else said_no
        shared.say(f"  {row['place']}: {verb} {excerpt(row['answer'])}. {row['reason']}".rstrip())
    if (more := len(agreement.disagreements) - _SHOWN) > 0:
        shared.say(f"  and {counted(more, 'more disagreement')}, which the JSON lists (--output).")
