"""Turns what history holds a commit to into stored replies: the baseline's and the anchors'."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from rag_eval_pipeline.errors import LostError, RagEvalError
from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.history.bars import ANY, Anchor
from rag_eval_pipeline.history.explaining import (
    is_first_on_branch,
    passed_over,
    too_shallow,
    why_no_baseline,
)
from rag_eval_pipeline.history.reading import Bearings, History
from rag_eval_pipeline.records import Request
from rag_eval_pipeline.stages.attempts.attempts import Attempts, Pool
from rag_eval_pipeline.stages.deciding.earlier_names import carry_history_over
from rag_eval_pipeline.stages.suite.plan import SuitePlan
from rag_eval_pipeline.store.attempts import Manifest
from rag_eval_pipeline.store.ledger import Role, Standing, Steadiness

_NEVER_RUN = Standing()
_EVERYTHING = frozenset({ANY})
_DRIFTS_REMEMBERED = 3


@dataclass
class HeldTo:
    role: Role
    # Why the baseline is the one that it is, or why there is none.
    because: str = ""
    baseline: Pool | Path | None = None
    passed_over: dict[str, str] = field(default_factory=dict)
    anchors: list[tuple[Anchor, Pool]] = field(default_factory=list)
    # Whether the anchors hold the commit itself. Otherwise they only show what it inherits.
    anchors_bind: bool = False
    # Oldest first. They anchor the cases that were added after an anchor.
    filling: list[Pool] = field(default_factory=list)
    # Where a change starts from a failed commit: the last commit before that one that served.
    last_good: Pool | None = None
    # Where earlier commits cannot be asked: a commit's level and its newest monitoring run.
    nights: dict[str, tuple[Pool, Pool]] = field(default_factory=dict)
    history: History | None = None
    bearings: Bearings | None = None
    first_on_branch: bool = False
    # The baseline is this very commit: as it was accepted, or at the level that is monitored.
    is_own: bool = False
    # Why the baseline is not the commit that it should be.
    unknown: str = ""
    # Why the clone shows nothing of what the store knows the branch to have earned.
    cut_off: str = ""
    notices: list[str] = field(default_factory=list)

    @property
    def standings(self) -> Mapping[str, Standing]:
        return self.history.standings if self.history else {}

    @property
    def line(self) -> list[str]:
        """The commit's start and that commit's first parents, newest first."""
        return self.bearings.line if self.bearings else []

    @property
    def pools(self) -> list[Pool]:
        every = (self.baseline, *(pool for _, pool in self.anchors), *self.filling, self.last_good)
        return [pool for pool in every if isinstance(pool, Pool)]

    def standing(self, sha: str) -> Standing:
        return self.standings.get(sha, _NEVER_RUN)

    def steadiness(self, commit: str | None = None) -> Steadiness:
        """What was known of the system at that commit; by default, at the one before this."""
        if commit is None and self.is_own and isinstance(self.baseline, Pool):
            commit = self.baseline.commit
        commit = commit or (self.bearings and self.bearings.bar.previous) or ""
        standing = self.standing(commit)
        return (
            standing.record(standing.verdicts[-1]).steadiness if standing.verdicts else Steadiness()
        )

    def attempts_to_decide(self, pool: Pool) -> Pool:
        """The commit's attempts since it was accepted, or since a run of it got through drift."""
        earlier = list(self._attempts_in_drift(pool))
        if self.is_own and isinstance(self.baseline, Pool):
            earlier += [attempt.id for attempt in self.baseline.attempts[:1]]
        later = tuple(attempt for attempt in pool.attempts if attempt.id > max(earlier, default=""))
        return replace(pool, attempts=later or pool.attempts[:1])

    def _attempts_in_drift(self, pool: Pool) -> Iterator[str]:
        """Their losses were the world's, and would count against the commit once it recovers."""
        standing = self.standing(pool.commit)
        for entry in standing.earned if self.history and len(pool.attempts) > 1 else ():
            run = self.history and self.history.runs.of(entry)
            attempt = standing.record(entry).attempt
            if run and run.level.drifted and attempt and attempt < pool.attempts[0].id:
                yield attempt


def baseline_file(plan: SuitePlan, chosen: str | None = None) -> Path | None:
    """The committed baseline that a run is held to, if any. `chosen` is its --baseline."""
    if chosen:
        return Path(chosen).absolute() if chosen.endswith(".json") else None
    named = plan.config.baseline.file
    return plan.folder / named.replace("{suite}", plan.name) if named else None


def find_baseline(attempts: Attempts, commit: Commit, current: Manifest | None = None) -> HeldTo:
    """What the commit is held to. Nothing is asked or written.

    Where an earlier commit ran against several systems, the one like `current`'s is taken.

    Raises LostError if the replies of the baseline or of an anchor are gone.
    """
    workspace, plan = attempts.workspace, attempts.suite.plan
    named, file = workspace.options.baseline, baseline_file(plan, workspace.options.baseline)
    history = workspace.history(plan.name, attempts.ledger.records)
    bearings = history.bearings(commit, workspace.commit(named) if named and not file else None)
    place = bearings.place
    held = HeldTo(place.role, place.description, history=history, bearings=bearings)
    if file:
        role: Role = "monitor" if workspace.options.monitor else "chosen" if named else place.role
        return replace(held, role=role, because="the committed baseline", baseline=file)
    own = held.standing(commit.key)
    if workspace.options.monitor:
        return _monitored(attempts, held, history, commit, current)
    if own.acceptance and not named:
        because = f"this commit as it was accepted: {own.record(own.acceptance).reason}"
        accepted = attempts.level(commit.key, own, current).first_alone()
        return replace(held, because=because, baseline=accepted, is_own=True)
    if sha := _nearest(held, bearings):
        held.baseline = attempts.level(sha, held.standing(sha), current)
        held.passed_over = passed_over(bearings, held.standings, sha)
        if held.passed_over:
            held.because = f"the nearest commit that can serve, in place of {place.description}"
        elif sha != place.start:
            held.because = f"the level that {place.branch} had before it was rewritten or merged"
    elif place.start and _was_asked(attempts, place.start):
        held.baseline = attempts.level(place.start, held.standing(place.start), current)
    else:
        held.first_on_branch = is_first_on_branch(history, bearings, commit)
        held.because = why_no_baseline(
            history, bearings, workspace.repository, attempts.store.location()
        )
    if shallow := too_shallow(history, bearings, workspace.repository):
        is_held = bearings.bar.previous or (held.baseline and place.role != "main")
        if is_held or workspace.options.allow_no_baseline:
            held.notices.append(shallow)
        else:
            held.cut_off = shallow
    if place.role == "branch" and sha:
        _hold_a_change(attempts, held, bearings, current)
    if place.role != "chosen":
        _add_anchors(attempts, held, bearings, commit, current)
    return held


def ask_what_is_missing(attempts: Attempts, commit: Commit, current: Manifest | None) -> HeldTo:
    """As `find_baseline`, after asking the commits that it needs, where they can be asked."""
    workspace, plan, notices = attempts.workspace, attempts.suite.plan, list[str]()
    if not (baseline_file(plan, workspace.options.baseline) or workspace.options.monitor):
        notices += carry_history_over(attempts, commit, current)
    asked: set[str] = set()
    sha: str | None
    while True:
        try:
            held = find_baseline(attempts, commit, current)
        except LostError as error:
            sha = error.commit
            if (
                not sha
                or sha in asked
                or not _may_ask(attempts)
                or not _ask(attempts, sha, notices)
            ):
                raise
            notices.append(f"The stored replies of {sha[:10]} were lost, so it was asked again.")
        else:
            sha = _missing_start(attempts, held)
            if not sha or sha in asked or not _ask(attempts, sha, notices):
                held.notices[:0] = notices
                return held
        asked.add(sha)


def _nearest(held: HeldTo, bearings: Bearings) -> str | None:
    """Off a watched branch even a failed commit serves: a change answers only for its own drop."""
    bar, start = bearings.bar, bearings.place.start
    usable = (sha for sha in bearings.line if held.standing(sha).usable)
    if bearings.place.role == "chosen":
        return next(usable, None)
    if bearings.place.role == "branch" and start in bearings.replay.rows:
        return start
    if bearings.place.role == "branch" and bar.is_red and bar.previous:
        return bar.previous
    # Where nothing else serves, a level that was once reached still holds.
    return bar.baseline or next((anchor.commit for anchor in bar.anchors), None)


def _hold_a_change(
    attempts: Attempts, held: HeldTo, bearings: Bearings, current: Manifest | None
) -> None:
    """For a change whose start has no sound run of its own."""
    start, bar, plan = bearings.place.start or "", bearings.bar, attempts.suite.plan
    nearest = held.baseline.commit if isinstance(held.baseline, Pool) else ""
    if nearest != start and _was_asked(attempts, start):
        held.baseline = attempts.level(start, _NEVER_RUN, current)
        held.passed_over, held.because = {}, bearings.place.description
        return
    if held.standing(nearest).failed and bar.baseline:
        held.last_good = attempts.level(bar.baseline, held.standing(bar.baseline), current)
    repository, paths = attempts.workspace.repository, plan.config.paths
    if nearest == start or repository is None or not held.passed_over:
        return
    if paths and repository.resolve(nearest) and not repository.changes_any(nearest, start, paths):
        return
    if after := bearings.next_evaluated:
        # The start lay between these two, so a change that is no worse than both has lost nothing.
        pool = attempts.level(after, held.standing(after), current)
        held.anchors, held.anchors_bind = [(Anchor(after, _EVERYTHING), pool)], True
    else:
        held.unknown = (
            f"But this change starts from {start[:10]}, which was not evaluated and may have been "
            "better. Run it again once that commit has been."
        )


def _add_anchors(
    attempts: Attempts, held: HeldTo, bearings: Bearings, commit: Commit, current: Manifest | None
) -> None:
    bar, plan, standings = bearings.bar, attempts.suite.plan, held.standings
    is_watched = bearings.place.role == "main"

    def level(sha: str) -> Pool:
        return attempts.level(sha, held.standing(sha), current)

    if not held.anchors_bind:
        try:
            held.anchors = [(anchor, level(anchor.commit)) for anchor in bar.anchors]
            held.filling = list(
                _filling(attempts, held, map(level, (s for _, s in bar.golden_sets)))
            )
        except LostError:
            # A change is not held to the anchors, so their loss costs only a remark.
            if is_watched:
                raise
        held.anchors_bind = is_watched
    if is_watched and current and not plan.can_ask_earlier_commits_today:
        held.anchors += _own_level(attempts, held, bearings, commit, current)
    if held.history and isinstance(held.baseline, Pool) and not plan.can_ask_earlier_commits_today:
        for sha in dict.fromkeys([*bar.drifted[-_DRIFTS_REMEMBERED:], held.baseline.commit]):
            nights = held.history.listing.monitors.get(sha, _NEVER_RUN)
            for entry in nights.verdicts[-1:] if sha in standings else ():
                record = nights.record(entry)
                night = (
                    attempts.night(entry, record)
                    if entry.state == "fail" or record.gained
                    else None
                )
                if night and night.attempts[0].id > (earned := level(sha)).attempts[0].id:
                    held.nights[sha] = earned, night


def _filling(attempts: Attempts, held: HeldTo, pools: Iterator[Pool]) -> Iterator[Pool]:
    """The fewest of `pools` that give an anchor to each case that the baseline was asked."""

    def asked(pool: object) -> set[str]:
        stored = pool.attempts if isinstance(pool, Pool) else ()
        cases = (case for attempt in stored for case in attempts.archive.cases(attempt.cases))
        return {Request.of(case).key for case in cases}

    wanted = asked(held.baseline) & {Request.of(case).key for case in attempts.suite.cases}
    loose = {key for _, pool in held.anchors for key in wanted - asked(pool)}
    while loose and (pool := next(pools, None)):
        if own := asked(pool) & loose:
            loose -= own
            yield pool


def _own_level(
    attempts: Attempts, held: HeldTo, bearings: Bearings, commit: Commit, current: Manifest
) -> list[tuple[Anchor, Pool]]:
    """A commit that is itself an anchor is held to that level when it is run again."""
    after = bearings.replay.after[commit.key].anchors
    anchor = next((anchor for anchor in after if anchor.commit == commit.key), None)
    try:
        pool = anchor and attempts.level(commit.key, held.standing(commit.key), current)
    except LostError:
        return []
    earlier = [attempt for attempt in (pool.attempts if pool else ()) if attempt.id < current.id]
    if anchor is None or not earlier or earlier[0].fingerprint != current.fingerprint:
        return []
    return [(anchor, Pool(commit.key, tuple(earlier)))]


def _monitored(
    attempts: Attempts, held: HeldTo, history: History, commit: Commit, current: Manifest | None
) -> HeldTo:
    held = replace(held, role="monitor", is_own=True, because="this is its first monitoring run")
    own = held.standing(commit.key)
    if own.acceptance or own.earned:
        level = attempts.level(commit.key, own, current)
        return replace(held, baseline=level, because="the level that this commit earned")
    nights = history.listing.monitors.get(commit.key, _NEVER_RUN)
    pools = (attempts.night(entry, nights.record(entry)) for entry in nights.verdicts)
    if first := next(filter(None, pools), None):
        return replace(held, baseline=first, because="this commit's first monitoring run")
    return held


def _missing_start(attempts: Attempts, held: HeldTo) -> str | None:
    """The unevaluated commit that should be the baseline, if it may be asked."""
    start = held.bearings and held.bearings.place.start
    baseline = held.baseline.commit if isinstance(held.baseline, Pool) else held.baseline
    if not start or held.is_own or isinstance(baseline, Path):
        return None
    if baseline == start:
        return None if held.standing(start).usable or not _may_ask(attempts) else start
    # On a watched branch, a parent without a verdict may hold a drop that an ancestor would show.
    if held.role == "main" and any(held.standing(s).usable for s in held.line):
        return None
    is_worth_it = held.role == "branch" and baseline is not None
    return start if _may_ask(attempts, unless_refused=is_worth_it) else None


def _may_ask(attempts: Attempts, *, unless_refused: bool = False) -> bool:
    """Whether earlier commits may be asked: by default, only where the target has `launch`.

    With `unless_refused`, any target that follows the commit may, unless the suite forbids it.
    """
    options, plan = attempts.workspace.options, attempts.suite.plan
    if (wish := plan.config.baseline.evaluate) is None:
        launches = getattr(plan.target and plan.target.options, "launch", None) is not None
        wish = launches or (unless_refused and plan.follows_commit)
    return wish and not options.rescore and not options.limit and bool(plan.awaiting_baseline)


def _was_asked(attempts: Attempts, sha: str) -> bool:
    """Whether the commit has complete replies, even if no run has given it a verdict."""
    wish = attempts.suite.plan.config.baseline.evaluate
    return (
        wish is not False
        and attempts.suite.plan.follows_commit
        and bool(attempts.stored(Commit(sha)))
    )


def _ask(attempts: Attempts, sha: str, notices: list[str]) -> bool:
    try:
        attempts.ensure(attempts.workspace.commit(sha))
    except RagEvalError as error:
        notices.append(f"The baseline commit could not be evaluated first. {error}")
        return False
    return True
