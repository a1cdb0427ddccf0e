"""From stored attempts to a scored side. No reply is scored twice in a run."""

from collections.abc import Collection, Mapping, Sequence
from statistics import fmean
from typing import Any

from msgspec.structs import replace

from rag_eval_pipeline.metrics.base import Metric, ScoringContext
from rag_eval_pipeline.metrics.scoring import score_cases, severity
from rag_eval_pipeline.records import Case, Score
from rag_eval_pipeline.stages.attempts.attempts import Attempts, Pool
from rag_eval_pipeline.stages.suite.suite import metrics_for
from rag_eval_pipeline.store.attempts import Manifest
from rag_eval_pipeline.verdict.comparison import Side, Yardstick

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
        """Those among the metrics of the yardsticks so far."""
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
