"""rag-eval prune: removes from the store the old commits that no verdict depends on."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path

import click
import msgspec

from rag_eval_pipeline.cli import shared
from rag_eval_pipeline.errors import ConfigError, StoreError, counted, some_of
from rag_eval_pipeline.git import UNVERSIONED, Commit
from rag_eval_pipeline.history.places import watched_branches
from rag_eval_pipeline.history.reading import Bearings, History
from rag_eval_pipeline.stages.publish.dashboard import DASHBOARD, rebuild_dashboard
from rag_eval_pipeline.stages.suite.plan import plan_suites
from rag_eval_pipeline.stages.workspace import Workspace
from rag_eval_pipeline.store.documents import FORMAT
from rag_eval_pipeline.store.pruning import Holding, Inventory, remove_keys

_RECENT = "recent"
_HOURS = {"h": 1, "d": 24, "": 24, "w": 7 * 24}
_LONGEST_RUN = timedelta(days=1)
_NEVER = datetime.min.replace(tzinfo=UTC)
# A commit, and why it stays.
Pin = tuple[str, str]


@dataclass(frozen=True)
class Policy:
    """A commit may go only if every limit that is set lets it."""

    older_than: timedelta | None = None
    keep: int | None = None
    unknown_commits: bool = False
    idle: bool = False


class SuitePruning(msgspec.Struct):
    removed: list[str]
    # Commit to why it stays.
    kept: dict[str, str]


class Pruning(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    dry_run: bool
    suites: dict[str, SuitePruning]
    keys: list[str]
    warnings: list[str]


def _prune_store(workspace: Workspace, policy: Policy, dry_run: bool) -> Pruning:
    """Everything is read and decided before anything is removed."""
    store, clone = workspace.open_store(), _Clone(workspace)
    plans = plan_suites(workspace.config, workspace.options.suite, variants=True)
    if problem := store.unpublished():
        raise StoreError(problem, "Nothing was removed.")
    inventory, suites, going = Inventory(store), {}, []
    for plan in plans:
        held = [holding for holding in inventory.holdings if holding.suite == plan.name]
        held.sort(key=lambda holding: holding.last_written or _NEVER, reverse=True)
        kept = _Keeper(workspace.history(plan.name), clone, policy).reasons(held)
        going += (removed := [holding for holding in held if holding.commit not in kept])
        suites[plan.name] = SuitePruning([holding.commit for holding in removed], kept)
    keys = inventory.keys_to_remove(going, policy.idle)
    if not dry_run:
        with workspace.progress.task("Removing", len(keys)) as advance:
            remove_keys(store, keys, advance)
        if going and store.exists(DASHBOARD):
            rebuild_dashboard(workspace)
    warnings = [f"{clone.gap} Every commit is kept."] if clone.gap else []
    return Pruning(dry_run=dry_run, suites=suites, keys=keys, warnings=warnings)


class _Clone:
    """What git knows, asked once for all suites."""

    def __init__(self, workspace: Workspace) -> None:
        self._config, self._repository = workspace.config, workspace.repository

    @cached_property
    def gap(self) -> str | None:
        """Why the baselines cannot be told from this clone, if they cannot."""
        if self._repository is None:
            return None
        if self._repository.is_shallow():
            return "This is a shallow clone; fetch the history with: git fetch --unshallow."
        for branch in watched_branches(self._config, self._repository):
            if self._repository.branch_tip(branch) is None:
                return f"This clone has no branch '{branch}'; fetch it, or correct 'branches'."
        return None

    @cached_property
    def known(self) -> set[str]:
        listed = self._repository.run("rev-list", "--all", "--reflog") if self._repository else ""
        return set(listed.split())

    @cached_property
    def tips(self) -> list[str]:
        """Of every branch, watched or not."""
        if self._repository is None:
            return []
        tips = self._repository.run("rev-parse", "--branches", "--remotes").split()
        return list(dict.fromkeys(filter(None, [*tips, self._repository.resolve("HEAD")])))


class _Keeper:
    """Finds the commits of one suite that must stay in the store."""

    def __init__(self, history: History, clone: _Clone, policy: Policy) -> None:
        self._history, self._clone, self._policy = history, clone, policy
        self._standings = history.standings
        self._now = datetime.now(UTC)

    def reasons(self, newest_first: Sequence[Holding]) -> dict[str, str]:
        """The commits that stay, each with the first reason that applies."""
        own = {
            holding.commit: reason
            for place, holding in enumerate(newest_first)
            if (reason := self._own_reason(holding, place))
        }
        pinned: dict[str, str] = {}
        for commit, reason in self._pins(own):
            pinned.setdefault(commit, reason)
        reasons = pinned | own
        return {
            holding.commit: reasons[holding.commit]
            for holding in newest_first
            if holding.commit in reasons
        }

    def _own_reason(self, holding: Holding, place: int) -> str | None:
        policy, standing = self._policy, self._standings.get(holding.commit)
        if standing and standing.acceptance:
            return "accepted"
        # Without its attempts, a failed commit could pass when it is run again.
        if standing and any(entry.state == "fail" for entry in standing.entries):
            return "failed"
        if "unfinished" in holding.keys:
            return "has an unfinished attempt"
        age = self._now - (holding.last_written or self._now)
        if place < (policy.keep or 0) or (policy.older_than and age < policy.older_than):
            return _RECENT
        asked, reported = (
            holding.written.get(folder, _NEVER) for folder in ("attempts", "reports")
        )
        reported = max(reported, holding.written.get("monitoring", _NEVER))
        if age < _LONGEST_RUN and (asked > reported or reported == _NEVER):
            return "may be in progress"
        if holding.commit == UNVERSIONED or holding.commit.endswith("-dirty"):
            return None
        if self._clone.gap:
            return "git history is missing"
        on_main = standing and any(entry.role == "main" for entry in standing.entries)
        if holding.commit not in self._clone.known and (on_main or not policy.unknown_commits):
            return "not in this clone"
        return None

    def _pins(self, kept: Iterable[str]) -> Iterator[Pin]:
        for tip in self._clone.tips:
            # Uncommitted changes on a tip stand for the commits that will follow it.
            for bearings in map(self._history.bearings, (Commit(tip), Commit(tip, dirty=True))):
                yield from self._held_to(bearings, "a branch")
                yield from ((sha, "tip or base of a branch") for sha in (*bearings.line[:1], tip))
        for commit in kept:
            standing, known = self._standings.get(commit), commit in self._clone.known
            entries = standing.entries if standing else ()
            # Against another baseline, or none, a verdict that was not a pass could become one.
            doubtful = [entry for entry in entries if entry.state != "pass" or not known]
            for entry in doubtful:
                if baseline := self._history.ledger.read(entry).baseline:
                    yield baseline, f"baseline of {commit[:10]}"
            if known and (doubtful or not entries):
                yield from self._held_to(self._history.bearings(Commit(commit)), commit[:10])

    def _held_to(self, bearings: Bearings, whose: str) -> Iterator[Pin]:
        bar = bearings.bar
        yield from ((anchor.commit, "anchor") for anchor in bar.anchors)
        yield from ((sha, "anchor") for sha in bar.others)
        is_change = bearings.place.role == "branch"
        for sha in filter(None, (bar.baseline, bar.previous if is_change else None)):
            yield sha, f"baseline of {whose}"


@click.command()
@shared.config_option
@shared.suite_option
@click.option("--older-than", metavar="AGE", help="Last evaluated this long ago: 36h, 90d or 8w.")
@click.option(
    "--keep",
    type=click.IntRange(0),
    metavar="N",
    help="Keep each suite's N last evaluated commits.",
)
@click.option("--dry-run", is_flag=True, help="Say what would go, and remove nothing.")
@click.option(
    "--unknown-commits",
    is_flag=True,
    help="Also remove commits that this clone lacks, such as those of squashed branches.",
)
@click.option(
    "--idle",
    is_flag=True,
    help="No run is in progress anywhere: also remove shared objects that nothing names.",
)
@shared.output_option
def prune(
    config: str | None,
    suite: tuple[str, ...],
    older_than: str | None,
    keep: int | None,
    dry_run: bool,
    unknown_commits: bool,
    idle: bool,
    output: Path | None,
) -> None:
    """Remove old commits from the store, each with all its attempts, verdicts and reports.

    Anchors, accepted and failed commits, and the baselines of branches always stay.
    """
    if older_than is None and keep is None:
        raise ConfigError(
            "Nothing says what is old.", "Give --older-than 90d, --keep 200, or both."
        )
    policy = Policy(None if older_than is None else _age(older_than), keep, unknown_commits, idle)
    with shared.open_evaluation(config, suite=suite) as evaluation:
        found = _prune_store(evaluation, policy, dry_run)
    verb = "Would remove" if dry_run else "Removed"
    for name, pruning in found.suites.items():
        total = len(pruning.removed) + len(pruning.kept)
        shared.say(
            f"{verb} {len(pruning.removed):,} of {counted(total, 'commit')}.", f"{name}:", "bold"
        )
        by_reason = defaultdict(list)
        for commit, reason in pruning.kept.items():
            by_reason[reason].append(commit[:10])
        by_reason.pop(_RECENT, None)
        for reason, commits in by_reason.items():
            shared.say(f"  Kept, {reason}: {some_of(commits)}")
    for warning in found.warnings:
        shared.show_warning(warning)
    shared.say(f"{verb} {counted(len(found.keys), 'file')}.")
    shared.emit_json(found, output)


def _age(given: str) -> timedelta:
    match = re.fullmatch(r"([0-9]{1,5}) ?([hdw]?)", given.strip().lower())
    if match is None:
        raise ConfigError(f"--older-than: '{given}' is not an age.", "Write 36h, 90d or 8w.")
    return timedelta(hours=int(match[1]) * _HOURS[match[2]])
