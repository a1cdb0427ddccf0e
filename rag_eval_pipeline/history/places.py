"""Where a commit stands in git's graph: on a watched branch, or on its way to one."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from rag_eval_pipeline.config import Config
from rag_eval_pipeline.git import Commit, Repository
from rag_eval_pipeline.store.ledger import Role, Standing


class Ancestry:
    """A shallow clone lacks old commits, and any fresh clone lacks those that were pushed over."""

    def __init__(
        self, repository: Repository, tips: Iterable[str], recorded: Mapping[str, Standing]
    ):
        known = repository.ancestry(tips)
        self.in_clone: Collection[str] = known.keys()
        self._trees = {sha: tree for sha, (tree, _) in known.items()}
        self._parents = {sha: parents for sha, (_, parents) in known.items()}
        self._lines: dict[str, list[str]] = {}
        is_shallow = repository.is_shallow()
        for sha, standing in recorded.items():
            if sha not in known or (is_shallow and not self._parents[sha]):
                records = [standing.record(run) for run in standing.runs if run.role != "chosen"]
                earlier = (
                    ancestor
                    for record in records[::-1]
                    for ancestor in (*record.follows, record.baseline)
                )
                nearest = (
                    ancestor
                    for ancestor in earlier
                    if ancestor != sha and (ancestor in known or ancestor in recorded)
                )
                # Pruning leaves gaps in that chain, but keeps the anchors.
                held_to = (record.terms.anchors for record in records if record.terms)
                anchors = {anchor for own in held_to for anchor in own if anchor in recorded}
                parent = next(nearest, None)
                self._parents[sha] = [parent] if parent else sorted(anchors - {sha})
                self._trees.setdefault(
                    sha, next((record.tree for record in records if record.tree), "")
                )

    def parents(self, sha: str) -> Sequence[str]:
        return self._parents.get(sha, ())

    def tree(self, sha: str) -> str:
        return self._trees.get(sha, "")

    def line(self, sha: str) -> list[str]:
        """The commit and its first parents, newest first."""
        if sha not in self._lines:
            line = {sha: None}
            at = sha
            while (parents := self.parents(at)) and parents[0] not in line:
                line[at := parents[0]] = None
            self._lines[sha] = list(line)
        return self._lines[sha]

    def parents_first(
        self, tips: Iterable[str], more: Mapping[str, Sequence[str]]
    ) -> Iterator[str]:
        """Each ancestor of `tips` once, after its parents. `more` gives commits further parents."""
        seen: set[str] = set()
        stack = [(tip, False) for tip in tips]
        while stack:
            sha, is_ready = stack.pop()
            if is_ready:
                yield sha
            elif sha not in seen:
                seen.add(sha)
                stack.append((sha, True))
                stack += [(parent, False) for parent in (*more.get(sha, ()), *self.parents(sha))]


@dataclass
class Rewrites:
    """What a branch's line has taken over from evaluated commits that are not on it."""

    # A commit of the line, to the branch's earlier commits that it was pushed over.
    replaces: dict[str, list[str]] = field(default_factory=dict)
    # A commit of the line, to other branches' commits with the same tree, as after a squash.
    twins: dict[str, list[str]] = field(default_factory=dict)


def find_rewrites(
    ancestry: Ancestry, tip: str, former: Collection[str], others: Collection[str], is_whole: bool
) -> Rewrites:
    """`former` have been on the branch, and `others` have not. `is_whole` is no shallow clone."""
    line = ancestry.line(tip)[::-1]
    places = {sha: place for place, sha in enumerate(line)}
    by_tree: dict[str, list[int]] = {}
    for place, sha in enumerate(line):
        by_tree.setdefault(ancestry.tree(sha), []).append(place)
    reachable, found = set(ancestry.parents_first([tip], {})), Rewrites()
    # For each commit: the newest place on the line that it comes after.
    after: dict[str, int] = {}
    for sha in ancestry.parents_first([*former, *others], {}):
        inherited = max((after.get(parent, -1) for parent in ancestry.parents(sha)), default=-1)
        after[sha] = places.get(sha, inherited)
        if sha in places or not (sha in former or sha in others):
            continue
        # In a shallow clone, a commit that leads to none on the line may lie far behind it.
        tree = ancestry.tree(sha) if is_whole or inherited >= 0 else ""
        # Only the first commit with that tree: a later return to it is a revert.
        twin = next((at for at in by_tree.get(tree, ()) if tree and at > inherited), None)
        if sha in others:
            is_a_change = inherited < 0 or tree != ancestry.tree(line[inherited])
            if twin is not None and is_a_change:
                found.twins.setdefault(line[twin], []).append(sha)
        elif sha not in reachable:
            is_placed = inherited >= 0 or (is_whole and sha in ancestry.in_clone)
            place = twin if twin is not None else inherited + 1 if is_placed else len(line)
            if place < len(line):
                found.replaces.setdefault(line[place], []).append(sha)
            after[sha] = inherited if twin is None else twin
    return found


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
