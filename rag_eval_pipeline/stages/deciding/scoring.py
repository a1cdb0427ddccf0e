"""The `retrieval_metrics` and `answer_metrics` steps, and reading their tables back."""

from collections.abc import Mapping, Sequence
from typing import Any

from rag_eval_pipeline.errors import RagEvalError, TargetError
from rag_eval_pipeline.metrics.base import Layer, Metric, ScoringContext
from rag_eval_pipeline.metrics.scoring import UNWRITTEN
from rag_eval_pipeline.records import Outcome
from rag_eval_pipeline.stages.attempts.attempts import Pool
from rag_eval_pipeline.stages.deciding.scorer import Column, Scorer
from rag_eval_pipeline.stages.results import GroundTruthResult, RepliesResult, ScoresResult
from rag_eval_pipeline.stages.suite.ground_truth import (
    ReferenceWriter,
    answer_labels,
    build_ground_truth,
)
from rag_eval_pipeline.stages.suite.plan import SuitePlan
from rag_eval_pipeline.stages.tables import read_scores, scores_table
from rag_eval_pipeline.store.attempts import Manifest
from rag_eval_pipeline.verdict.comparison import Yardstick
from rag_eval_pipeline.verdict.summary import MetricSummary, summarize

# These read other parts of a reply, or say for themselves what it lacks.
_NEED_NO_FIELD = ("speed", "cost", "checks", "own")


def score_layer(
    scorer: Scorer, layer: Layer, replies: RepliesResult, truth: GroundTruthResult | None = None
) -> ScoresResult:
    """Score the newest attempt by today's labels. The answer layer needs the `truth`."""
    suite, attempt = scorer.suite, replies.attempt
    if attempt is None:
        raise RagEvalError("There are no replies to score.", "Materialize the whole suite.")
    labels = answer_labels(scorer.archive, suite, truth) if truth else suite.content
    yardstick, context = scorer.yardstick(labels), scorer.context(attempt)
    cases, outcomes = yardstick.cases, scorer.attempts.replies(attempt).of(yardstick.cases)
    metrics = [metric for metric in yardstick.metrics if metric.layer == layer]
    scores = {
        metric: list(scorer.score(attempt, metric, yardstick, cases, context).values())
        for metric in _worth_scoring(suite.plan, metrics, outcomes, context.warnings)
    }
    summaries = {
        metric.name: summarize(metric, cases, column, context.min_grade)
        for metric, column in scores.items()
    }
    _add_calibrations(summaries, context)
    return ScoresResult(
        attempt=attempt,
        rescored=replies.rescored,
        cases=suite.content,
        labels=labels,
        metrics=summaries,
        models=context.models,
        warnings=[*replies.warnings, *context.warnings, *(truth.warnings if truth else ())],
        table=scores_table(score for column in scores.values() for score in column),
    )


def _add_calibrations(summaries: Mapping[str, MetricSummary], context: ScoringContext) -> None:
    """Reviewed answers calibrate the judge, unless `rag-eval calibrate` has done so on more."""
    for name, summary in summaries.items():
        if summary.corrected and (judge := context.models.get(name)):
            calibration = summary.corrected.calibration
            if calibration.n > judge.get("calibration", {}).get("n", 0):
                context.models[name] = judge | {"calibration": calibration.figures()}
                if doubt := calibration.doubt():
                    context.warn(name, doubt)


def adopt_layers(
    scorer: Scorer, layers: Sequence[ScoresResult]
) -> tuple[Manifest | None, Yardstick]:
    """Give the scorer the steps' scores. Returns their attempt, and what they were scored by."""
    if not layers:
        return None, scorer.yardstick("")
    attempts = {layer.attempt.id: layer.attempt for layer in layers if layer.attempt}
    if len(attempts) != 1 or any(layer.cases != scorer.suite.content for layer in layers):
        raise RagEvalError(
            "The metric tables come from different attempts or different cases.",
            "Materialize the suite's assets together.",
        )
    scores: dict[str, Column] = {}
    for layer in layers:
        scores |= read_scores(layer.table)
    # The answer layer comes last, and its cases carry the reference answers.
    attempt, yardstick = attempts.popitem()[1], scorer.yardstick(layers[-1].labels, only=scores)
    scorer.adopt(attempt, yardstick, scores)
    return attempt, yardstick


def todays_yardstick(scorer: Scorer, pool: Pool) -> Yardstick:
    """What a run would score `pool` by, for the commands that read the store."""
    archive, suite, labels = scorer.archive, scorer.suite, scorer.suite.content
    if any(metric.layer == "answer" for metric in suite.metrics):
        writer = ReferenceWriter(archive.store, scorer.attempts.models, suite.plan.entry)
        labels = answer_labels(archive, suite, build_ground_truth(archive, suite, writer))
    yardstick, kept = scorer.yardstick(labels), []
    for layer in suite.plan.layers:
        outcomes = scorer.attempts.replies(pool.attempts[0]).of(yardstick.cases)
        metrics = [metric for metric in yardstick.metrics if metric.layer == layer]
        kept += [metric.name for metric in _worth_scoring(suite.plan, metrics, outcomes, [])]
    return scorer.yardstick(labels, only=kept)


def _worth_scoring(
    plan: SuitePlan,
    metrics: list[Metric[Any]],
    outcomes: Mapping[str, Sequence[Outcome]],
    warnings: list[str],
) -> list[Metric[Any]]:
    """A target that only searches, or only answers, is not given zeros that nobody asked for."""
    replies = [
        outcome.reply for repeats in outcomes.values() for outcome in repeats if outcome.reply
    ]
    reading = [metric for metric in metrics if metric.family not in _NEED_NO_FIELD]
    if not replies or not reading:
        return metrics
    if metrics[0].layer == "retrieval":
        field, given = "sources", any(reply.sources is not None for reply in replies)
    else:
        field = "answer"
        given = any(
            reply.answer is not None or reply.abstained or UNWRITTEN in reply.metadata
            for reply in replies
        )
        # This one judges only what was retrieved.
        given = given or all(metric.name == "context_relevance" for metric in reading)
    if given:
        return metrics
    named = [metric for metric in reading if metric.name in plan.metrics]
    if named and not plan.recorded:
        raise TargetError(
            f"No reply has the field '{field}', which {named[0].name} needs.",
            "If the target calls it something else, give its path under the target's 'reply'.",
        )
    effect = "each counts as empty" if named else f"the {metrics[0].layer} metrics are left out"
    remedy = f"If it has another name, set the target's 'reply.{field}', and run without --rescore."
    advice = "" if plan.recorded else f" {remedy}"
    warnings.append(f"No reply has the field '{field}', so {effect}.{advice}")
    return [metric for metric in metrics if metric in named or metric not in reading]
