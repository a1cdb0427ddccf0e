"""Stored attempts as the sides of a comparison: each earlier commit at the level that it earned."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rag_eval_pipeline.graph.summary import DIFF
from rag_eval_pipeline.metrics.base import Metric
from rag_eval_pipeline.metrics.scoring import score_cases, severity
from rag_eval_pipeline.stages.attempts.attempts import Pool
from rag_eval_pipeline.stages.deciding.baselines import HeldTo
from rag_eval_pipeline.stages.deciding.scorer import Scorer
from rag_eval_pipeline.store.attempts import Addition, Manifest
from rag_eval_pipeline.verdict import levels
from rag_eval_pipeline.verdict.baseline_file import read_baseline
from rag_eval_pipeline.verdict.changes import reworded_cases
from rag_eval_pipeline.verdict.comparison import Side, Yardstick
from rag_eval_pipeline.verdict.decide import Sides
from rag_eval_pipeline.verdict.drift import OWN, Batch, with_batches
from rag_eval_pipeline.verdict.fitness import without_gained_fields


@dataclass(frozen=True)
class Contest:
    """A commit's attempts, and what they are held to."""

    scorer: Scorer
    pool: Pool
    held: HeldTo
    # The suite whose replies the baseline's are, if that is another.
    other_suite: Scorer | None = None


@dataclass
class Remarks:
    notices: list[str]
    warnings: list[str]


def sides_of(
    contest: Contest, yardstick: Yardstick, current: Side, said: Remarks
) -> tuple[Sides, bool]:
    """The sides, and whether their anchors hold the commit. `current` is its pool, scored."""
    scorer, pool, held = contest.scorer, contest.pool, contest.held
    yardstick = replace(yardstick, steadiness=held.steadiness())
    current = with_additions(scorer, current, pool.attempts, yardstick)
    earlier = _Earlier(contest, yardstick, current, said)
    baseline = earlier.baseline()
    anchors, binds = list(earlier.anchors()), held.anchors_bind
    if baseline and held.last_good and not baseline.asked_today:
        good = earlier.level(held.last_good)
        if levels.was_in_an_outage(good, baseline, current, yardstick, earlier.gated):
            anchors, binds = [*anchors * binds, good], True
            said.notices.append(
                f"{baseline.name[:10]} failed in a way that this change does not, as in an outage. "
                f"So the change is also held to {good.name[:10]}."
            )
    context = scorer.context(pool.attempts[0] if pool.attempts else None)
    baseline = baseline and without_gained_fields(baseline, current, yardstick, context)
    anchors = [without_gained_fields(side, current, yardstick, context) for side in anchors]
    return Sides(yardstick, current, baseline, anchors), binds


class _Earlier:
    def __init__(
        self, contest: Contest, yardstick: Yardstick, current: Side, said: Remarks
    ) -> None:
        self.contest, self.held, self.scorer = contest, contest.held, contest.scorer
        self.yardstick, self.current, self.said = yardstick, current, said
        gated = {gate.metric for gate in self.scorer.suite.gates_with(yardstick.metrics)}
        scored = [metric for metric in yardstick.metrics if metric.family != "speed"]
        names = {metric.name for metric in gated if metric}
        self.gated = [metric for metric in yardstick.metrics if metric.name in names] or scored

    def baseline(self) -> Side | None:
        pool, scorer = self.held.baseline, self.contest.other_suite or self.scorer
        if isinstance(pool, Path):
            context = self.scorer.context(next(iter(self.contest.pool.attempts), None))
            phrases = self.scorer.suite.plan.config.refusal_phrases
            side = read_baseline(pool, self.yardstick, context, self.current, phrases)
            self.said.warnings += context.warnings
            return side
        if pool is None:
            return None
        side = self.level(pool, scorer)
        if (left_out := len(pool.attempts) - side.attempts) > 0 and not side.drifted:
            self.said.notices.append(
                "Attempts at the baseline that scored under the level that it earned were left "
                f"out: {left_out}."
            )
        if night := self._night(pool.commit):
            side = levels.combined(night, side)
            side = replace(side, origins={})
        return self._with_reworded(scorer, side, pool)

    def anchors(self) -> Iterator[Side]:
        """The anchors' sides. A case that was added later has its first score on the branch."""
        held, names = self.held, [DIFF, *(metric.name for metric in self.yardstick.metrics)]
        nights = [night for sha in held.nights if (night := self._night(sha))]
        drifted = {id_ for night in nights for id_ in night.drifted}
        for anchor, pool in held.anchors:
            is_baseline = isinstance(held.baseline, Pool) and held.baseline.commit == pool.commit
            holds = anchor.holds(names)
            if is_baseline or not holds:
                continue
            side = levels.combined(self.level(pool), *map(self.level, held.filling))
            replies = {id_: reply for id_, reply in side.replies.items() if id_ not in drifted}
            yield replace(side, replies=replies, holds=holds)

    def level(self, pool: Pool, scorer: Scorer | None = None) -> Side:
        """The first attempt earned the level. Later ones join unless they lower it."""
        scorer, yardstick, metrics = scorer or self.scorer, self.yardstick, self.gated
        today = comparison_name(self.contest.pool, self.held.baseline)

        def side_of(attempts: Sequence[Manifest], extended: Sequence[Manifest] = ()) -> Side:
            side = scorer.side(replace(pool, attempts=tuple(attempts)), yardstick)
            side = replace(side, steadiness=self.held.steadiness(pool.commit))
            return with_additions(scorer, side, extended or attempts, yardstick, today)

        if len(pool.attempts) < 2:
            return side_of(pool.attempts)
        alone = {attempt.id: side_of([attempt]) for attempt in pool.attempts}
        ids = levels.sound_attempts(alone, yardstick, metrics)
        sound = [attempt for attempt in pool.attempts if attempt.id in ids]
        for attempt in (pool.attempts[0], *sound):
            # Today's replies extend only the first attempt, but any may be of another world.
            if (today_only := side_of([attempt], pool.attempts)).drifted:
                return today_only
        earned = [attempt for attempt in sound if attempt.id <= pool.attempts[0].id]
        whole = side_of(sound)
        if (
            earned
            and earned != sound
            and levels.is_lower(whole, kept := side_of(earned), yardstick, metrics)
        ):
            # The later attempts still stand for the cases that only they were asked.
            return replace(levels.combined(kept, whole), origins={})
        return whole

    def _night(self, commit: str) -> Side | None:
        """That commit's newest monitoring run, if the commit under test shares its drift."""
        if commit not in self.held.nights:
            return None
        level, night = map(self.level, self.held.nights[commit])
        if not levels.shares_drift(level, night, self.current, self.yardstick, self.gated):
            return None
        return replace(night, drifted=levels.moved_cases(level, night, self.yardstick, self.gated))

    def _with_reworded(self, scorer: Scorer, side: Side, pool: Pool) -> Side:
        """The side, with the scores of its replies to the cases that have been reworded since."""
        yardstick = self.yardstick
        if len(side.replies) == len(yardstick.cases) or not pool.attempts:
            return side
        attempt, scores = pool.attempts[0], dict(side.scores)
        matched = reworded_cases(side.cases_then, yardstick.cases)
        outcomes = scorer.attempts.replies(attempt).of(matched.values())
        matched = {id_: old for id_, old in matched.items() if outcomes[old.id]}
        for metric in yardstick.metrics if matched else ():
            old = list(matched.values())
            column = score_cases(metric, old, outcomes, scorer.context(attempt), attempt.k)
            scores[metric.name] = {**scores[metric.name], **dict(zip(matched, column, strict=True))}
        return replace(side, scores=scores, reworded=matched)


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
