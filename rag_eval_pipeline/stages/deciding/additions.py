"""The replies that `confirm` added to a side, as scores."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rag_eval_pipeline.metrics.base import Metric
from rag_eval_pipeline.metrics.scoring import severity
from rag_eval_pipeline.stages.attempts.attempts import Pool
from rag_eval_pipeline.stages.deciding.scorer import Scorer
from rag_eval_pipeline.store.attempts import Addition, Manifest
from rag_eval_pipeline.verdict.comparison import Side, Yardstick
from rag_eval_pipeline.verdict.drift import OWN, Batch, with_batches


def comparison_name(pool: Pool, baseline: object) -> str:
    """What the replies that one comparison has paid for are stored under."""
    earlier = baseline.attempts[:1] if isinstance(baseline, Pool) else ()
    return ":".join(attempt.id for attempt in (*pool.attempts[:1], *earlier))


def with_additions(
    scorer: Scorer,
    side: Side,
    attempts: Sequence[Manifest],
    yardstick: Yardstick,
    today: str | None = None,
) -> Side:
    """`side` is `attempts`, scored. For an earlier side, `today` names the comparison at hand.

    Repeats that a commit took over from its baseline count only once it is the earlier side.
    """
    gates = scorer.suite.gates_with(yardstick.metrics)
    confirming = {gate.metric.name for gate in gates if gate.confirms and gate.metric}
    added = [
        (attempt, attempt.addition)
        for attempt in (scorer.attempts.additions(attempts) if confirming else ())
        if attempt.addition and (attempt.addition.serves or today is not None)
        # With parts of the work tree in their own commit's place, replies would look like drift.
        if not attempt.borrowed or attempts[0].borrowed
    ]
    if not added:
        return side if today is None else replace(side, newest=None)
    metrics = [metric for metric in yardstick.metrics if metric.name in confirming]
    own = {attempt.id for attempt in attempts}
    batches = [_batch(scorer, *pair, own, metrics, yardstick) for pair in added]
    side = with_batches(side, batches, yardstick, today or OWN)
    if today is not None:
        return replace(side, newest=None)
    scores = dict(side.scores)
    for metric in (metric for metric in yardstick.metrics if metric.worst_reply_counts):
        # A leak counts, whatever the reply was asked for.
        column = scores[metric.name] = dict(scores.get(metric.name, {}))
        for attempt, _ in added:
            for id_, score in scorer.score(attempt, metric, yardstick, yardstick.cases).items():
                if score.value == 0 and id_ in column:
                    column[id_] = max(column[id_], score, key=severity)
    newest = side.newest and with_additions(scorer, side.newest, attempts[:1], yardstick)
    return replace(side, scores=scores, newest=newest)


def _batch(
    scorer: Scorer,
    attempt: Manifest,
    addition: Addition,
    own: set[str],
    metrics: Sequence[Metric[Any]],
    yardstick: Yardstick,
) -> Batch:
    outcomes = scorer.attempts.replies(attempt).of(yardstick.cases)
    replies = {id_: found[0].reply for id_, found in outcomes.items() if found and found[0].reply}
    scores = {metric.name: _samples(scorer, attempt, metric, yardstick) for metric in metrics}
    is_own = addition.serves.partition(":")[0] in own
    return Batch(addition.kind, OWN if is_own else addition.serves, scores, replies)


def _samples(
    scorer: Scorer, attempt: Manifest, metric: Metric[Any], yardstick: Yardstick
) -> dict[str, tuple[float, ...]]:
    """As in the first pass, a reply that loses its score counts as the worst value."""
    outcomes = scorer.attempts.replies(attempt).of(yardstick.cases)
    asked = [
        case
        for case in yardstick.cases
        if outcomes[case.id] and not metric.why_not_applicable(case, yardstick.min_grade)
    ]
    found = {}
    for id_, score in scorer.score(attempt, metric, yardstick, asked).items():
        lost = [] if metric.worst is None else [metric.worst] * len(outcomes[id_])
        if score.status != "error" and (samples := (*score.samples, *lost[len(score.samples) :])):
            found[id_] = samples
    return found
