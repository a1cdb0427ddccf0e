"""Makes the calls that `confirm` plans, and stores their replies beside each side's attempt."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from rag_eval_pipeline.config import ConfirmConfig
from rag_eval_pipeline.credentials import redact
from rag_eval_pipeline.errors import RagEvalError, StoreError, counted
from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.records import Request
from rag_eval_pipeline.stages.attempts.attempts import Attempts, Pool
from rag_eval_pipeline.stages.attempts.replies import slot_of
from rag_eval_pipeline.stages.deciding.baselines import HeldTo
from rag_eval_pipeline.stages.deciding.sides import Contest, comparison_name
from rag_eval_pipeline.stages.suite.suite import Suite
from rag_eval_pipeline.store.attempts import Addition, Manifest, write_manifest
from rag_eval_pipeline.store.documents import unique_name
from rag_eval_pipeline.verdict.comparison import Yardstick
from rag_eval_pipeline.verdict.decide import Decision
from rag_eval_pipeline.verdict.gates import Gate
from rag_eval_pipeline.verdict.rounds import (
    Round,
    confirm,
    default_calls,
    needs_own_repeats,
)


@dataclass
class AskedAgain:
    calls: int = 0
    notes: list[str] = field(default_factory=list)
    # Sides that could not be asked.
    notices: list[str] = field(default_factory=list)


def most_calls(suite: Suite, gates: Sequence[Gate]) -> int:
    """The most calls that confirming one verdict of these `gates` may spend."""
    plan = suite.plan
    if suite.limited or not any(gate.confirms for gate in gates):
        return 0
    wish = plan.config.confirm
    if isinstance(wish, ConfirmConfig) and wish.max_calls is not None:
        return wish.max_calls
    return default_calls(len(suite.cases), plan.can_ask_earlier_commits)


def ask_again(
    contest: Contest, yardstick: Yardstick, decide: Callable[[int], Decision]
) -> AskedAgain:
    """Until the gates settle or the calls are spent. `decide` is told how many have been made."""
    scorer, pool, held = contest.scorer, contest.pool, contest.held
    most = most_calls(scorer.suite, scorer.suite.gates_with(yardstick.metrics))
    if scorer.workspace.options.rescore or not pool.attempts or not most:
        return AskedAgain()
    asker = _StoredAsker(contest, decide, most)
    # Later commits will be held to this one. A change without a baseline may begin the history.
    learns = (
        (held.role == "main" or (held.role == "branch" and bool(held.line) and not held.baseline))
        and not (held.is_own or isinstance(held.baseline, Path))
        and Commit.of_key(pool.commit).reproducible
    )
    stores_repeats = learns and not scorer.suite.plan.can_ask_earlier_commits
    if stores_repeats and not needs_own_repeats(asker.decide()):
        _take_over_repeats(scorer.attempts, held, pool.attempts[0])
    try:
        confirm(asker, learns=learns, stores_repeats=stores_repeats)
    finally:
        asker.release()
    note = f"Confirming made {counted(asker.spent, 'more call')}, of at most {most:,}."
    return AskedAgain(asker.spent, [note] * bool(asker.spent), asker.notices)


def _take_over_repeats(attempts: Attempts, held: HeldTo, own: Manifest) -> None:
    """Where nothing moved, the baseline's repeats stand for this commit in later comparisons."""
    earlier = held.baseline.attempts if isinstance(held.baseline, Pool) else ()
    for attempt in attempts.additions(earlier):
        if attempt.addition and attempt.addition.kind == "repeat":
            place = {"id": unique_name(after=[own.id]), "suite": own.suite, "commit": own.commit}
            taken = replace(attempt, **place, resumed=(), addition=Addition("repeat", own.id))
            write_manifest(attempts.store, taken)


class _StoredAsker:
    """One system runs at a time, since two commits may want the same port."""

    current = "the commit under test"

    def __init__(self, contest: Contest, decide: Callable[[int], Decision], most: int) -> None:
        self._decide = decide
        self._cases = {case.id: case for case in contest.scorer.suite.cases}
        self._sides = dict(self._askable(contest))
        self._running: tuple[Attempts, Commit] | None = None
        self._serves = comparison_name(contest.pool, contest.held.baseline)
        # Making the same comparison again does not spend the calls again.
        self.calls_left = most - sum(
            attempt.requests
            for attempts, lead in self._sides.values()
            for attempt in attempts.additions([lead])
            if attempt.addition and attempt.addition.serves == self._serves
        )
        self.spent = 0
        self.notices: list[str] = []

    def decide(self) -> Decision:
        return self._decide(self.spent)

    def can_ask(self, side: str) -> bool:
        return side in self._sides

    def ask(self, wanted: Round) -> None:
        # The system that is running goes first, which saves a launch.
        for side in sorted(wanted.calls, key=lambda side: self._system(side) != self._running):
            try:
                self._ask_side(side, wanted)
            except StoreError:
                raise
            except RagEvalError as error:
                name = self._sides.pop(side)[1].commit[:10]
                self.notices.append(redact(f"{name} could not be asked again. {error}"))

    def release(self) -> None:
        if self._running:
            (attempts, commit), self._running = self._running, None
            attempts.release(commit)

    def _system(self, side: str) -> tuple[Attempts, Commit]:
        attempts, lead = self._sides[side]
        return attempts, Commit.of_key(lead.commit)

    def _ask_side(self, side: str, wanted: Round) -> None:
        lead, (attempts, commit) = self._sides[side][1], self._system(side)
        if self._running != (attempts, commit):
            self.release()
            self._running = attempts, commit
        if attempts.check(commit).fingerprint() != lead.fingerprint:
            raise RagEvalError(
                "Its stored replies were made with other settings than today's.",
                f"Evaluate it anew with: rag-eval run --commit {lead.commit[:10]}.",
            )
        if not (requests := self._requests(attempts.suite, wanted.calls[side])):
            return
        self.calls_left -= sum(wanted.calls[side].values())
        self.spent += len(requests)
        made = attempts.ask(commit, requests, Addition(wanted.kind, lead.id, self._serves))
        if made.borrowed and not lead.borrowed:
            raise RagEvalError(made.borrowed)
        if 2 * made.errors > len(wanted.calls[side]):
            raise RagEvalError(f"{counted(made.errors, 'case')} got no reply.", "Run it again.")

    def _requests(self, suite: Suite, calls: Mapping[str, int]) -> list[Request]:
        """Cases that are worded alike share them."""
        every = (
            Request.of(self._cases[id_], suite.plan.repeats + turn)
            for turn in range(max(calls.values(), default=0))
            for id_, count in calls.items()
            if turn < count
        )
        return list(
            {slot_of(request, suite.plan.by_case_id): request for request in every}.values()
        )

    def _askable(self, contest: Contest) -> Iterator[tuple[str, tuple[Attempts, Manifest]]]:
        """A deployed system answers only for the commit that the user names."""
        scorer, pool, held = contest.scorer, contest.pool, contest.held
        commit = Commit.of_key(pool.commit)
        if commit == scorer.workspace.commit() or not scorer.attempts.why_not_askable(commit):
            yield self.current, (scorer.attempts, pool.attempts[0])
        attempts = (contest.other_suite or scorer).attempts
        plan = attempts.suite.plan
        if (
            plan.recorded
            or held.is_own
            or not (contest.other_suite or plan.can_ask_earlier_commits)
        ):
            return
        for lead in (lead for earlier in held.pools for lead in earlier.attempts[:1]):
            if not attempts.why_not_askable(Commit.of_key(lead.commit)):
                yield lead.commit, (attempts, lead)
