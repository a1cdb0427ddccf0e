"""From stored attempts to scores, and the steps that score. No reply is scored twice in a run."""

from collections.abc import Collection, Mapping, Sequence
from statistics import fmean
from typing import Any

from msgspec.structs import replace

from rag_eval_pipeline.errors import RagEvalError, TargetError
from rag_eval_pipeline.metrics.base import Layer, Metric, ScoringContext
from rag_eval_pipeline.metrics.scoring import UNWRITTEN, score_cases, severity
from rag_eval_pipeline.records import Case, Outcome, Score
from rag_eval_pipeline.stages.attempts.attempts import Attempts, Pool
from rag_eval_pipeline.stages.results import (
    GroundTruthResult,
    RepliesResult,
    ScoresResult,
    read_scores,
    scores_table,
)
from rag_eval_pipeline.stages.suite.ground_truth import (
    ReferenceWriter,
    answer_labels,
    build_ground_truth,
)
from rag_eval_pipeline.stages.suite.plan import SuitePlan
from rag_eval_pipeline.stages.suite.suite import metrics_for
from rag_eval_pipeline.store.attempts import Manifest
from rag_eval_pipeline.verdict.comparison import Side, Yardstick
from rag_eval_pipeline.verdict.summary import MetricSummary, summarize

# Case id to score.
Column = dict[str, Score]


class Scorer:
    def __init__(self, attempts: Attempts) -> None:
        self.attempts = attempts
        self.suite = attempts.suite
        self.workspace = attempts.workspace
        self.archive = attempts.archive
        self._metrics = {metric.name: metric for metric in self.suite.metrics}
        self._columns: dict[tuple[str, Metric[Any], str], Column] = {}

    def yardstick(self, labels: str, only: Collection[str] | None = None) -> Yardstick:
        """The cases stored as `labels`, with the suite's metrics or `only` some of them."""
        plan, cases = self.suite.plan, self.archive.cases(labels) if labels else []
        # Written reference answers can call for more metrics than the golden set does.
        metrics = [
            self._metrics.setdefault(metric.name, metric)
            for metric in metrics_for(plan, cases)
            if only is None or metric.name in only
        ]
        allowed = plan.config.errors_allowed(len(cases))
        ids = self.archive.document_ids(self.suite.corpus) if self.suite.corpus else ()
        return Yardstick(
            cases, metrics, plan.config.min_grade, allowed, self.suite.limited, labels, ids
        )

    def metrics(self, names: Collection[str]) -> list[Metric[Any]]:
        """The named metrics, of those that `yardstick` has made so far."""
        return [metric for name, metric in self._metrics.items() if name in names]

    def context(self, attempt: Manifest | None) -> ScoringContext:
        return ScoringContext(
            self.suite.plan.config.min_grade,
            lambda: self.attempts.replies(attempt).read_documents() if attempt else None,
            self.archive.store,
            self.workspace.progress,
            judge=self.attempts.models.open_judge,
            assessor=self.attempts.models.open_assessor,
            language=self.attempts.models.find_language,
            target=attempt.target if attempt else {},
            matched_paths=lambda: self.attempts.replies(attempt).matched_paths if attempt else {},
        )

    def score(
        self,
        attempt: Manifest,
        metric: Metric[Any],
        yardstick: Yardstick,
        cases: Sequence[Case],
        context: ScoringContext | None = None,
    ) -> Column:
        """The attempt's scores on `cases`, which are some of the yardstick's."""
        column = self._column(attempt, metric, yardstick)
        if due := [case for case in cases if case.id not in column]:
            outcomes = self.attempts.replies(attempt).of(due)
            scores = score_cases(metric, due, outcomes, context or self.context(attempt), attempt.k)
            column.update((score.case_id, score) for score in scores)
        return {case.id: column[case.id] for case in cases}

    def adopt(self, attempt: Manifest, yardstick: Yardstick, scores: Mapping[str, Column]) -> None:
        """Take the scores that an earlier step stored."""
        for metric in yardstick.metrics:
            self._column(attempt, metric, yardstick).update(scores[metric.name])

    def side(self, pool: Pool, yardstick: Yardstick, *, every_case: bool = False) -> Side:
        """With `every_case`, a case that was not asked is an error, and is not just left out."""
        if not pool.attempts:
            return Side(pool.commit, (), {}, {})
        first, *others = pool.attempts
        outcomes = self.attempts.replies(first).of(yardstick.cases)
        cases = [case for case in yardstick.cases if every_case or outcomes[case.id]]
        side = Side(
            name=pool.commit,
            cases_then=self.archive.cases(first.cases),
            replies={id_: own[0].reply for id_, own in outcomes.items() if own},
            scores={
                metric.name: self.score(first, metric, yardstick, cases)
                for metric in yardstick.metrics
            },
            settings={**first.target, "k": first.k},
            failed_requests={
                id_: outcome.error
                for id_, own in outcomes.items()
                for outcome in own[::-1]
                if outcome.error
            },
        )
        return self._pooled(side, first, others, yardstick) if others else side

    def _pooled(
        self, alone: Side, first: Manifest, others: Sequence[Manifest], yardstick: Yardstick
    ) -> Side:
        """The others' replies join as repeats. Their failed requests are left out."""
        replies = dict(alone.replies)
        scores = {name: dict(column) for name, column in alone.scores.items()}
        # Two attempts that resumed the same unfinished one hold the same replies.
        seen = {
            (id_, outcome.asked_in, outcome.request.repeat)
            for id_, own in self.attempts.replies(first).of(yardstick.cases).items()
            for outcome in own
        }
        for attempt in others:
            outcomes, joining = self.attempts.replies(attempt).of(yardstick.cases), []
            for case in yardstick.cases:
                own = outcomes[case.id]
                slots = {(case.id, outcome.asked_in, outcome.request.repeat) for outcome in own}
                if own and all(outcome.reply for outcome in own) and seen.isdisjoint(slots):
                    joining.append(case)
                    seen |= slots
                    replies.setdefault(case.id, own[0].reply)
            for metric in yardstick.metrics:
                column, found = scores[metric.name], self.score(attempt, metric, yardstick, joining)
                if metric.worst_reply_counts:
                    # A leak counts even where another repeat of that attempt got no reply.
                    every = self.score(attempt, metric, yardstick, yardstick.cases)
                    found |= {id_: score for id_, score in every.items() if score.value == 0}
                for id_, score in found.items():
                    column[id_] = _joined(metric, column[id_], score) if id_ in column else score
        then = {
            case.id: case
            for attempt in reversed([first, *others])
            for case in self.archive.cases(attempt.cases)
        }
        return Side(
            *(alone.name, list(then.values()), replies, scores, alone.settings),
            attempts=1 + len(others),
            failed_requests=alone.failed_requests,
            newest=alone,
        )

    def _column(self, attempt: Manifest, metric: Metric[Any], yardstick: Yardstick) -> Column:
        # Only the answer layer's scores depend on which reference answers the cases have.
        labels = yardstick.labels if metric.layer == "answer" else ""
        return self._columns.setdefault((attempt.id, metric, labels), {})


def _joined(metric: Metric[Any], first: Score, other: Score) -> Score:
    if metric.worst_reply_counts:
        if other.value == 0 and first.value != 0:
            return replace(other, note=f"in an earlier attempt at this commit, {other.note}")
        return max(first, other, key=severity)
    if "error" in (first.status, other.status):
        return first if first.status == "error" else other
    samples = (*first.samples, *other.samples)
    return (
        replace(first, status="scored", value=fmean(samples), samples=samples) if samples else first
    )


# Metrics of these families need neither an answer nor sources, or report what a reply lacks.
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
