"""Where a commit stands in git: on a watched branch, or on its way to one."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rag_eval_pipeline.config import Config
from rag_eval_pipeline.git import Commit, Repository
from rag_eval_pipeline.history.ancestry import Ancestry
from rag_eval_pipeline.store.ledger import Role

# GitHub names each entry of a merge queue after its branch and the entry before it.
_QUEUE = re.compile(r"(?:^|/)gh-readonly-queue/(?P<branch>.+)/pr-\d+-(?P<after>[0-9a-f]+)$")


@dataclass(frozen=True)
class Place:
    # "main" stands for any watched branch.
    role: Role
    # The watched branch that the commit is on, or will join.
    branch: str
    # The commit that it is compared with, if that was evaluated.
    start: str | None
    # What `start` is, or why there is none.
    description: str


def watched_branches(config: Config, repository: Repository) -> list[str]:
    """Left at its default, `branches` also fits a repository whose main branch is master."""
    defaulted = "branches" not in config.model_fields_set
    if defaulted and not tips_of(repository, "main") and tips_of(repository, "master"):
        return ["master"]
    return list(config.branches)


def tips_of(repository: Repository, branch: str) -> list[str]:
    """The remote's, then the local one, and the commit that CI says it is building for it."""
    remote, variable = repository.remote(), os.environ.get
    refs = [*([f"refs/remotes/{remote}/{branch}"] if remote else []), f"refs/heads/{branch}"]
    # CI runners check out a bare commit, and say in variables which branch it belongs to.
    if variable("GITHUB_REF") == f"refs/heads/{branch}":
        refs.append(variable("GITHUB_SHA", ""))
    if variable("CI_COMMIT_BRANCH") == branch:
        refs.append(variable("CI_COMMIT_SHA", ""))
    return list(dict.fromkeys(filter(None, map(repository.resolve, filter(None, refs)))))


def place_of(
    commit: Commit,
    repository: Repository,
    ancestry: Ancestry,
    lines: dict[str, list[list[str]]],
    has_been_on: Callable[[str, str], bool],
) -> Place:
    """`lines` has each watched branch's first-parent history from each of its tips."""
    sha = commit.sha or ""
    parent = next(iter(ancestry.parents(sha)), None)
    on_line = (branch for branch, own in lines.items() if any(sha in line for line in own))
    if branch := next(on_line, None) or next((b for b in lines if has_been_on(sha, b)), None):
        if commit.dirty:
            return Place("branch", branch, sha, "the commit under the uncommitted changes")
        about = f"the previous commit on {branch}" if parent else "the commit has no parent here"
        return Place("main", branch, parent, about)
    named = _named_target(sha, repository, list(lines))
    if named and named[1] and (after := repository.resolve(named[1])) and after != sha:
        return Place("branch", named[0], after, "the entry before it in the merge queue")
    candidates = [named[0]] if named else list(lines)
    places = [_towards(sha, branch, repository, ancestry, lines[branch]) for branch in candidates]
    # Of several watched branches, it will join the one that it left last.
    return max(places, key=lambda place: len(ancestry.line(place.start)) if place.start else 0)


def _towards(
    sha: str, branch: str, repository: Repository, ancestry: Ancestry, lines: Sequence[list[str]]
) -> Place:
    members, own = {member for line in lines for member in line}, ancestry.line(sha)
    parents, tips = repository.parents(sha), [line[0] for line in lines]
    # CI merges a change into its branch's tip, and a queue merges each into the merge before it.
    below = next(
        (
            ancestor
            for ancestor in own
            if ancestor in members or len(ancestry.parents(ancestor)) < 2
        ),
        None,
    )
    if len(parents) > 1 and (below in members or _ci_merges(sha) or not tips):
        return Place("branch", branch, parents[0], "the first parent of the merge commit")
    if not tips:
        return Place("branch", branch, None, f"this clone has no branch '{branch}'")
    base = repository.merge_base(sha, *tips)
    if base == sha:
        # The branch has been merged since: take the commit that it started from.
        base = next((ancestor for ancestor in own if ancestor in members), None)
    if base is None:
        return Place(
            "branch", branch, None, f"the commit shares no history with {branch} in this clone"
        )
    return Place("branch", branch, base, f"the merge base with {branch}")


def _named_target(
    sha: str, repository: Repository, watched: Sequence[str]
) -> tuple[str, str] | None:
    """The watched branch that CI or a queue says the commit will join, and the entry before it."""
    variable = os.environ.get
    is_built = sha in (variable("GITHUB_SHA"), variable("CI_COMMIT_SHA"))
    refs = [variable("GITHUB_REF", "")] * is_built + repository.refs_at(sha)
    for found in filter(None, map(_QUEUE.search, refs)):
        if found["branch"] in watched:
            return found["branch"], found["after"]
    target = variable("GITHUB_BASE_REF") or variable("CI_MERGE_REQUEST_TARGET_BRANCH_NAME")
    return (target, "") if target and target in watched else None


def _ci_merges(sha: str) -> bool:
    variable = os.environ.get
    on_github = variable("GITHUB_SHA") == sha and variable("GITHUB_REF", "").endswith("/merge")
    merged = variable("CI_MERGE_REQUEST_EVENT_TYPE") in ("merged_result", "merge_train")
    return on_github or (merged and variable("CI_COMMIT_SHA") == sha)
