"""rag-eval calibrate"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rag_eval_pipeline.cli import shared
from rag_eval_pipeline.cli.model_flags import model_options, show_usage
from rag_eval_pipeline.errors import ModelError, StoreError, counted

if TYPE_CHECKING:
    from rag_eval_pipeline.commands.calibrating import Agreement

_SHOWN = 5
_CORRECTNESS = "answer_correctness"
# For each kind of verdict: what a yes and a no are called, and then the two labels.
_WORDS = {
    _CORRECTNESS: ("passed", "failed", "correct", "wrong"),
    "faithfulness": ("passed", "failed", "faithful", "unfaithful"),
    "refusals": ("saw a refusal in", "missed", "a refusal", "no refusal"),
    "rubric": ("passed", "failed", "as meeting it", "as missing it"),
}


@click.command()
@click.argument(
    "file", type=click.Path(exists=True, dir_okay=False, path_type=Path), required=False
)
@shared.config_option
@click.option("--suite", metavar="NAME", help="Whose judge, where the suites' judges differ.")
@click.option("--metric", metavar="NAME", help="Measure the judge on this rubric of the suite.")
@model_options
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
    from rag_eval_pipeline.commands.calibrating import calibrate_judge
    from rag_eval_pipeline.commands.labelled_answers import read_labelled_answers
    from rag_eval_pipeline.commands.marked_answers import marked_answers
    from rag_eval_pipeline.review.stored_run import reviewed_suite

    if metric and not file:
        raise click.UsageError("--metric needs a FILE of labelled answers.")
    given = read_labelled_answers(file, metric) if file else None
    only = (suite,) if suite and not file else ()
    with shared.open_evaluation(config, suite=only, **flags) as evaluation:
        rows, warnings = given or marked_answers(reviewed_suite(evaluation, ()))
        # A variable alone must not have another judge measured than the one that a run uses.
        flags_name_judge = bool(flags["provider"] or flags["model"])
        result = calibrate_judge(evaluation, suite, rows, flags_name_judge, metric)
        unpublished = evaluation.open_store().unpublished()
    for task, agreement in result.agreements.items():
        _show(task, agreement)
        if agreement.judge and (doubt := agreement.calibration.doubt()):
            warnings.append(doubt if task == _CORRECTNESS else f"{task}: {doubt}")
    show_usage(result.usage)
    for warning in warnings:
        shared.show_warning(warning)
    parts = {task: _figures(agreement) for task, agreement in result.agreements.items()}
    correctness = parts.pop(_CORRECTNESS, {})
    document = {"format": 1, **correctness, **parts, "usage": result.usage, "warnings": warnings}
    shared.emit_json(document, output)
    if failures := [row for one in result.agreements.values() for row in one.failures]:
        failed = len({row["place"] for row in failures})
        raise ModelError(
            f"{failed:,} of {counted(len(rows), 'row')} could not be judged, so the "
            "figures leave them out and were not stored. "
            f"{failures[0]['place']}: {failures[0]['error']}"
        )
    if unpublished:
        raise StoreError(unpublished)


def _figures(agreement: "Agreement") -> dict[str, Any]:
    return {
        **agreement.calibration.figures(),
        "errors": len(agreement.failures),
        **({"judge": agreement.judge} if agreement.judge else {}),
        "disagreements": agreement.disagreements,
        "failures": agreement.failures,
    }


def _show(task: str, agreement: "Agreement") -> None:
    from rag_eval_pipeline.inputs.problems import excerpt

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
