"""Git's graph of commits, continued from the ledger where this clone does not hold them."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from rag_eval_pipeline.git import Repository
from rag_eval_pipeline.store.ledger import Standing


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
                self._parents[sha] = list(filter(None, [next(nearest, None)]))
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
