"""Which commits of the watched branches have not been launched yet."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import msgspec

from rag_eval_pipeline.config import Config
from rag_eval_pipeline.errors import StoreError, TargetError
from rag_eval_pipeline.git import Commit, GitError, Repository
from rag_eval_pipeline.history.places import watched_branches
from rag_eval_pipeline.stages.suite.plan import SuitePlan
from rag_eval_pipeline.store.base import Store
from rag_eval_pipeline.store.ledger import Ledger, Standing

# Enough to cover a branch that is rewound; run keys cover anything older.
_REMEMBERED = 200
MOST_TRIES = 3


class Cursor(msgspec.Struct):
    config_version: str = ""
    tips: dict[str, str] = {}
    launched: list[str] = []
    # Launched commits that have no verdict yet.
    waiting: dict[str, "Waiting"] = {}


class Waiting(msgspec.Struct):
    branch: str
    suites: list[str]
    tries: int = 1


@dataclass
class Launch:
    branch: str
    suites: list[SuitePlan]


@dataclass
class NewCommits:
    # By SHA, oldest first.
    commits: dict[str, Launch]
    cursor: Cursor
    remarks: list[str]


def refreshed_tip(repository: Repository, branch: str, remarks: list[str]) -> str | None:
    if remote := repository.remote():
        try:
            repository.fetch(remote, branch)
        except GitError as error:
            remarks.append(f"Could not fetch {branch}; using what is known here. {error}")
    tip = repository.branch_tip(branch)
    if tip is None:
        remarks.append(f"There is no branch '{branch}'; check 'branches'.")
    return tip


def look_for_commits(
    repository: Repository,
    config: Config,
    plans: Sequence[SuitePlan],
    cursor: Cursor,
    config_version: str,
) -> NewCommits:
    """A branch seen for the first time, or under a changed configuration, gives only its tip."""
    if cursor.config_version != config_version:
        cursor = Cursor(config_version)
    found = NewCommits(
        {}, Cursor(config_version, dict(cursor.tips), waiting=dict(cursor.waiting)), []
    )
    branches = watched_branches(config, repository)
    for branch in branches:
        tip, seen = refreshed_tip(repository, branch, found.remarks), cursor.tips.get(branch)
        if tip is None or tip == seen:
            continue
        found.cursor.tips[branch] = tip
        # After a force-push the old tip may be gone, or may already contain the new one.
        seen = repository.resolve(seen) if seen else None
        arrived = (repository.first_parents(tip, f"^{seen}") if seen else []) or [tip]
        fresh = [sha for sha in arrived if sha not in cursor.launched and sha not in found.commits]
        if len(fresh) > (most := config.sensor.max_commits):
            found.remarks.append(
                f"{len(fresh)} commits arrived on {branch}; the newest {most} are evaluated."
            )
        deployed = tip if branch == branches[0] else None
        for plan in plans:
            for sha in _due(repository, plan, fresh[:most][::-1], seen, deployed, found.remarks):
                found.commits.setdefault(sha, Launch(branch, [])).suites.append(plan)
        for sha in reversed(fresh):
            if sha in found.commits:
                found.commits[sha] = found.commits.pop(sha)
    found.cursor.launched = [*cursor.launched, *found.commits][-_REMEMBERED:]
    return found


class Verdicts:
    """Which commits the store has a verdict on, under today's configuration of each suite."""

    def __init__(self, open_store: Callable[[], Store]) -> None:
        self._open_store = open_store
        self._standings: dict[str, dict[str, Standing]] = {}

    def lacking(self, sha: str, plans: Iterable[SuitePlan]) -> list[SuitePlan]:
        """The suites that have no verdict on the commit; all, if the store cannot be read."""
        try:
            return [plan for plan in plans if not self._has(sha, plan)]
        except StoreError:
            return list(plans)

    def _has(self, sha: str, plan: SuitePlan) -> bool:
        if plan.name not in self._standings:
            self._standings[plan.name] = Ledger(self._open_store(), plan.name).standings()
        standing = self._standings[plan.name].get(sha, Standing())
        runs = (standing.record(entry) for entry in standing.verdicts if entry.role != "chosen")
        return any(record.terms and record.terms.suite == plan.version for record in runs)


def refuse_unless_deployed(
    repository: Repository | None, plan: SuitePlan, commit: Commit, branch: str
) -> None:
    """A queued run may start after the branch, and so the deployed system, has moved on."""
    if repository is None or plan.follows_commit:
        return
    if repository.branch_tip(branch) != commit.sha:
        raise TargetError(
            f"{commit.key[:10]} is no longer the tip of {branch}, and the target of "
            f"'{plan.name}' cannot be launched at it.",
            "The newer tip is evaluated instead; give the target 'launch' to evaluate every "
            "commit.",
        )


def _due(
    repository: Repository,
    plan: SuitePlan,
    commits: Sequence[str],
    seen: str | None,
    deployed: str | None,
    remarks: list[str],
) -> Iterator[str]:
    """Which of `commits`, oldest first, the suite is evaluated at."""
    follows, paths = plan.follows_commit, plan.config.paths
    for sha in commits:
        if not follows and sha != deployed:
            remarks.append(
                f"'{plan.name}' skips {sha[:10]}: a target without 'launch' stands only for the "
                "main branch's tip."
            )
        elif paths and seen and not repository.changes_any(seen, sha, paths):
            remarks.append(f"'{plan.name}' skips {sha[:10]}: none of its paths changed.")
        else:
            seen = sha
            yield sha
