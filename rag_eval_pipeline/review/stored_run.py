"""The stored replies under review, and their verdict by the labels as they are now."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from rag_eval_pipeline.errors import ConfigError, StoreError, TargetError
from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.records import Case, digest
from rag_eval_pipeline.reports.wording import short_commit
from rag_eval_pipeline.stages.attempts.attempts import Attempts, Pool
from rag_eval_pipeline.stages.deciding.baselines import HeldTo, find_baseline
from rag_eval_pipeline.stages.deciding.comparison import reach_verdict
from rag_eval_pipeline.stages.deciding.scorer import Scorer, todays_yardstick
from rag_eval_pipeline.stages.deciding.sides import Contest
from rag_eval_pipeline.stages.evaluation import Evaluation
from rag_eval_pipeline.stages.pipeline import Pipeline
from rag_eval_pipeline.stages.suite.cases import load_cases
from rag_eval_pipeline.stages.suite.suite import load_suite
from rag_eval_pipeline.stages.workspace import Archive, once
from rag_eval_pipeline.store.attempts import finished_attempts
from rag_eval_pipeline.verdict.comparison import Side, Yardstick
from rag_eval_pipeline.verdict.decide import Decision

# How far back to look for replies, as after committing the labels.
_ANCESTORS = 20


class _DraftArchive(Archive):
    """Keeps each version of the cases in memory, or every label would add one to the store."""

    def put_cases(self, cases: list[Case]) -> str:
        content = f"draft {digest(cases)}"
        self._cases[content] = cases
        return content

    def forget_drafts(self) -> None:
        self._cases = {key: cases for key, cases in self._cases.items() if "draft" not in key}


class ReviewEvaluation(Evaluation):
    @once
    def open_archive(self) -> _DraftArchive:
        return _DraftArchive(self.open_store(), self.new_scratch())


class _StoredAttempts(Attempts):
    """Cannot reach the target. A baseline that a run has evaluated is still found."""

    def system(self, commit: Commit) -> NoReturn:
        raise TargetError(
            f"There are no stored replies at {commit.key[:10]}, and a review asks no target.",
            f"Evaluate it first: rag-eval run --commit {commit.key[:10]}.",
        )


@dataclass(frozen=True)
class ScoredRun:
    """Both sides, scored by today's labels, and what a run would decide."""

    scorer: Scorer
    yardstick: Yardstick
    current: Side
    decision: Decision

    @property
    def baseline(self) -> Side | None:
        return self.decision.baseline.before if self.decision.baseline else None

    @property
    def sides(self) -> list[Side]:
        return [self.current, *([self.baseline] if self.baseline else ())]


class StoredRun:
    """One suite at one commit, against its baseline or against another side.

    `sides` is empty, or names two commits or two suites, as for `rag-eval compare`.
    """

    def __init__(self, evaluation: ReviewEvaluation, sides: Sequence[str] = ()) -> None:
        self.evaluation = evaluation
        self.pipeline = reviewed_suite(evaluation, sides)
        self._against: tuple[Pipeline, Commit] | None = None
        if not sides:
            self.commit = evaluated_commit(evaluation, self.pipeline.plan.name)
        elif _are_suites(evaluation, sides):
            self.commit = evaluated_commit(evaluation, self.pipeline.plan.name)
            self._against = evaluation.suites[sides[0]], self.commit
        else:
            self.commit = evaluation.commit(sides[1])
            self._against = self.pipeline, evaluation.commit(sides[0])

    def score(self) -> ScoredRun:
        """Reads the golden set and the label file afresh."""
        self.evaluation.open_archive().forget_drafts()
        scorer, other = self._scorer(self.pipeline), None
        pool = _pool(scorer, self.commit)
        if self._against:
            pipeline, commit = self._against
            other = None if pipeline is self.pipeline else self._scorer(pipeline)
            held = HeldTo("chosen", baseline=_pool(other or scorer, commit))
        else:
            held = find_baseline(scorer.attempts, self.commit, pool.attempts[0])
            pool = held.attempts_to_decide(pool)
        yardstick, graph = todays_yardstick(scorer, pool), None
        if observer := scorer.attempts.observer:
            before = held.baseline.commit if isinstance(held.baseline, Pool) else None
            graph = observer.stored_facts(self.commit, before)
        current = scorer.side(pool, yardstick, every_case=True)
        decision = reach_verdict(Contest(scorer, pool, held, other), yardstick, current, graph)
        return ScoredRun(scorer, yardstick, current, decision)

    def describe(self, scored_run: ScoredRun) -> str:
        """What is set against what, for a heading."""
        here = short_commit(self.commit.key) if self.commit.sha else "as last run"
        if self._against and self._against[0] is not self.pipeline:
            return f"against {self._against[0].plan.name}"
        if scored_run.baseline is None:
            return f"{here}, without a baseline"
        return f"{here} against {short_commit(scored_run.baseline.name)}"

    def _scorer(self, pipeline: Pipeline) -> Scorer:
        workspace, plan = self.evaluation, pipeline.plan
        cases = load_cases(workspace, plan, pipeline.corpus())
        suite = load_suite(
            workspace.open_archive(), plan, cases.corpus, cases.content, limited=cases.limited
        )
        return Scorer(_StoredAttempts(workspace, suite, pipeline.models, pipeline.observer))


def evaluated_commit(evaluation: Evaluation, suite: str) -> Commit:
    """The commit that is named; else the nearest one with replies; else the work tree's.

    Labelling changes a tracked file, and committing it makes a commit that nobody has run.
    """
    commit = evaluation.commit()
    if evaluation.options.commit or evaluation.repository is None or commit.sha is None:
        return commit

    def newest_attempt(candidate: Commit) -> str:
        found = finished_attempts(evaluation.open_store(), suite, candidate.key)
        return max((attempt.id for attempt in found), default="")

    head, *earlier = evaluation.repository.first_parents(commit.sha, limit=_ANCESTORS)
    nearest = max(commit, Commit(head), key=newest_attempt)
    return next(filter(newest_attempt, [nearest, *map(Commit, earlier)]), commit)


def command_for_report(evaluation: Evaluation, sides: Sequence[str]) -> str:
    """What to run for a report by the new labels. It asks the target only if no reply is stored."""
    suite, options = reviewed_suite(evaluation, sides).plan.name, evaluation.options
    words = ["compare", *sides] if sides else ["run"]
    if not sides or _are_suites(evaluation, sides):
        commit = evaluated_commit(evaluation, suite)
        if finished_attempts(evaluation.open_store(), suite, commit.key):
            words += [] if sides else ["--rescore"]
            words += ["--commit", short_commit(commit.key)] if commit.reproducible else []
    if len(evaluation.suites) > 1 or options.suite:
        words += [] if _are_suites(evaluation, sides) else ["--suite", suite]
    words += ["--baseline", options.baseline] if options.baseline else []
    return shlex.join(["rag-eval", *words])


def _are_suites(evaluation: Evaluation, sides: Sequence[str]) -> bool:
    return bool(sides) and all(name in evaluation.suites for name in sides)


def reviewed_suite(evaluation: Evaluation, sides: Sequence[str]) -> Pipeline:
    """The second of two suites, whose cases score both; else the only one with a target."""
    named = sides[1:] if _are_suites(evaluation, sides) else evaluation.suites
    suites = {
        name: evaluation.suites[name] for name in named if evaluation.suites[name].plan.target
    }
    if len(suites) != 1:
        raise ConfigError(
            f"A review is of one suite with cases, and there are {len(suites)}.",
            f"Name one with --suite: {', '.join(suites)}." if suites else "Add 'cases' to one.",
        )
    return next(iter(suites.values()))


def _pool(scorer: Scorer, commit: Commit) -> Pool:
    attempts, name = scorer.attempts, scorer.suite.plan.name
    if not finished_attempts(scorer.archive.store, name, commit.key):
        raise StoreError(
            f"There is nothing to review: the store has no replies of '{name}' at "
            f"{commit.key[:10] if commit.sha else 'this folder'}.",
            "Evaluate it first, with: rag-eval run.",
        )
    return attempts.pool(attempts.to_rescore(commit))
