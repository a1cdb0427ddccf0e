"""The git repository of the system under test. Nothing here changes its work tree."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rag_eval_pipeline.errors import ConfigError, RagEvalError

UNVERSIONED = "unversioned"
_DIRTY = "-dirty"
_HEXADECIMAL = re.compile(r"[0-9a-fA-F]{4,64}")
_FULL_SHA = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_SUBMODULE = re.compile(r"(?:^|\x00)160000 commit (\w+)\t([^\x00]+)")
_FETCH_TIMEOUT_S = 30
_VARIABLES = {"GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1", "LC_ALL": "C"}
# Git hooks export these, and they would point every command at the hook's repository.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")


class GitError(RagEvalError):
    """A git command failed."""


@dataclass(frozen=True)
class Commit:
    """What is evaluated: a commit, HEAD with uncommitted changes, or no commit at all."""

    sha: str | None
    dirty: bool = False

    @classmethod
    def of_key(cls, key: str) -> "Commit":
        return cls(None) if key == UNVERSIONED else cls(key.removesuffix(_DIRTY), _DIRTY in key)

    @property
    def key(self) -> str:
        """The name of its partition, and of its folders in the store."""
        return UNVERSIONED if self.sha is None else self.sha + (_DIRTY if self.dirty else "")

    @property
    def reproducible(self) -> bool:
        """Whether the key names one state of the system, so that results can be reused."""
        return self.sha is not None and not self.dirty


@dataclass(frozen=True)
class Repository:
    """Make one for each command or run: it remembers the commits that it has found."""

    root: Path
    _found: set[str] = field(default_factory=set, init=False, repr=False, compare=False)

    @classmethod
    def find(cls, folder: Path) -> "Repository | None":
        """The repository that holds `folder`, if there is one."""
        try:
            return cls(Path(cls(folder).run("rev-parse", "--show-toplevel")).resolve())
        except GitError as error:
            # Going on without git would file a real commit's results under "unversioned".
            if "dubious ownership" in error.cause:
                raise
            return None

    def run(
        self, *arguments: str, timeout: float | None = None, given: str = "", **variables: str
    ) -> str:
        inherited = {name: os.environ[name] for name in os.environ if name not in _HOOK_VARIABLES}
        try:
            done = subprocess.run(
                ["git", "-C", str(self.root), *arguments],
                env={**inherited, **_VARIABLES, **variables},
                input=given.encode(),
                capture_output=True,
                timeout=timeout,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise GitError(f"git {arguments[0]} did not run: {error}.", "Check git.") from error
        if done.returncode:
            said = re.sub(r"://[^/@\s]+@", "://", done.stderr.decode(errors="replace").strip())
            raise GitError(f"git {arguments[0]} failed in {self.root}: {said}")
        return done.stdout.decode(errors="replace").removesuffix("\n")

    def resolve(self, ref: str) -> str | None:
        """The full SHA of the commit that `ref` names."""
        if ref in self._found:
            return ref
        try:
            sha = self.run("rev-parse", "--verify", "-q", "--end-of-options", f"{ref}^{{commit}}")
        except GitError:
            return None
        self._found.add(sha)
        return sha

    def is_dirty(self) -> bool:
        changes = self.run("status", "--porcelain", "--untracked-files=no", GIT_OPTIONAL_LOCKS="0")
        return bool(changes)

    def subject(self, sha: str) -> str:
        return self.run("log", "-1", "--format=%s", sha, "--") if self.resolve(sha) else ""

    def first_parents(self, *revisions: str, limit: int | None = None) -> list[str]:
        """The first-parent history of `revisions` (as `git rev-list` reads them), newest first."""
        bound = [] if limit is None else [f"--max-count={limit}"]
        listed = self.run(
            "rev-list", "--first-parent", *bound, "--end-of-options", *revisions, "--"
        )
        return listed.split()

    def ancestry(self, commits: Iterable[str]) -> dict[str, tuple[str, list[str]]]:
        """The tree and the parents of those `commits` that are here, and of their ancestors."""
        given = "".join(f"{sha}\n" for sha in commits if _FULL_SHA.fullmatch(sha))
        listing = ("rev-list", "--ignore-missing", "--format=%H %T %P", "--stdin")
        # A partial clone would otherwise fetch each commit that it lacks.
        listed = self.run(*listing, given=given, GIT_NO_LAZY_FETCH="1") if given else ""
        rows = (line.split() for line in listed.splitlines() if not line.startswith("commit "))
        return {sha: (tree, parents) for sha, tree, *parents in rows}

    def refs_at(self, sha: str) -> list[str]:
        return self.run("for-each-ref", "--format=%(refname)", f"--points-at={sha}").split()

    def merge_base(self, *commits: str) -> str | None:
        try:
            return self.run("merge-base", *commits)
        except GitError:
            return None

    def parents(self, sha: str) -> list[str]:
        """As the commit records them, even where a shallow clone does not hold them."""
        header = self.run("cat-file", "commit", sha).partition("\n\n")[0]
        return re.findall(r"^parent (\w+)$", header, re.MULTILINE)

    def is_shallow(self) -> bool:
        return self.run("rev-parse", "--is-shallow-repository") == "true"

    def changes_any(self, before: str, after: str, globs: Sequence[str]) -> bool:
        patterns = [
            f":(top,glob){glob.removeprefix('./')}{end}" for glob in globs for end in ("", "/**")
        ]
        patterns = [pattern.replace("//", "/") for pattern in patterns]
        listing = ("diff", "--name-only", "--no-renames", before, after, "--", *patterns)
        return bool(self.run(*listing, GIT_LITERAL_PATHSPECS="0"))

    def changed_files(self, since: str, commit: Commit) -> list[str]:
        """Paths from the root, with uncommitted changes if `commit` stands for them."""
        until = [commit.sha] if commit.sha and not commit.dirty else []
        listing = ("diff", "--name-only", "-z", "--end-of-options", since, *until, "--")
        return self.run(*listing, GIT_OPTIONAL_LOCKS="0").split("\0")[:-1]

    def renames(self, since: str | None, within: str) -> dict[str, str]:
        """Old path to its path in the work tree, for files renamed after `since` (or ever)."""
        found = ("--find-renames", "--diff-filter=R", "--name-status", "-z")
        span = f"{since}..HEAD" if since else "HEAD"
        history = ("log", "--reverse", "--first-parent", "-m", "--format=", *found, span)
        latest: dict[str, str] = {}
        # Step by step, since a file that is edited later no longer looks like its old self.
        for step in (history, ("diff", *found, "HEAD")):
            for old, new in _pairs(self.run(*step, "--", within, GIT_OPTIONAL_LOCKS="0")):
                latest = {first: new if now == old else now for first, now in latest.items()}
                latest.setdefault(old, new)
        if since:
            direct = self.run("diff", *found, since, "--", within, GIT_OPTIONAL_LOCKS="0")
            latest = dict(_pairs(direct)) | latest
        return latest

    def remote(self) -> str | None:
        remotes = self.run("remote").split()
        return "origin" if "origin" in remotes else next(iter(remotes), None)

    def fetch(self, remote: str, branch: str) -> None:
        """Update one remote-tracking branch, also after a force-push."""
        refspec = f"+refs/heads/{branch}:refs/remotes/{remote}/{branch}"
        self.run("fetch", "--quiet", "--no-tags", remote, refspec, timeout=_FETCH_TIMEOUT_S)

    def branch_tip(self, branch: str) -> str | None:
        """The branch as the remote has it, unless the local one only adds to that."""
        remote = self.remote()
        shared = self.resolve(f"refs/remotes/{remote}/{branch}") if remote else None
        local = self.resolve(f"refs/heads/{branch}")
        if shared and local and self.merge_base(shared, local) == shared:
            return local
        return shared or local

    def relative(self, path: Path) -> str | None:
        """`path` as git spells it, or None if it lies outside the repository."""
        resolved = path.resolve()
        inside = resolved.is_relative_to(self.root)
        return resolved.relative_to(self.root).as_posix() if inside else None

    def matches_work_tree(self, sha: str, path: Path) -> bool:
        """Whether `path` holds on disk exactly what it holds in the commit, and nothing more."""
        name = self.relative(path)
        if name is None or self.resolve(sha) is None:
            return False
        return bool(self.run("ls-tree", "--full-tree", sha, "--", name)) and not (
            self.run("diff", "--name-only", sha, "--", name, GIT_OPTIONAL_LOCKS="0")
            or self.run("ls-files", "--others", "--directory", "--", name)
        )

    def export(self, sha: str, path: Path, destination: Path) -> Path | None:
        """Write a tracked file or folder, as it was at `sha`, to its place under `destination`.

        Returns None if the commit does not hold it, or a submodule within it lacks its commit.
        Checkout filters such as LFS apply, and `export-ignore` does not, so the files are those
        of a real checkout.
        """
        name = self.relative(path)
        if name is None or self.resolve(sha) is None:
            return None
        entry = self.run("ls-tree", "--full-tree", sha, "--", name)
        if not entry or (name != "." and entry.split()[1] == "commit"):
            return None
        destination.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            self.run(
                *("-c", f"core.hooksPath={os.devnull}", "-c", "core.sparseCheckout=false"),
                *("checkout", "--quiet", sha, "--", name),
                GIT_INDEX_FILE=str(Path(scratch) / "index"),
                GIT_DIR=self.run("rev-parse", "--absolute-git-dir"),
                GIT_WORK_TREE=str(destination),
            )
        listed = self.run("ls-tree", "-r", "-z", "--full-tree", sha, "--", name)
        for pinned, inner in _SUBMODULE.findall(listed):
            place = self.root / inner
            is_checked_out = (place / ".git").exists()
            if is_checked_out and not Repository(place).export(pinned, place, destination / inner):
                return None
        return destination / name


def _pairs(name_status: str) -> Iterator[tuple[str, str]]:
    fields = name_status.strip("\0\n").split("\0")
    return zip(fields[1::3], fields[2::3], strict=True)


def resolve_commit(repository: Repository | None, ref: str | None) -> Commit:
    """The commit that `ref` names; without one, HEAD as the work tree has it."""
    if repository and ref and _FULL_SHA.fullmatch(ref) and repository.resolve(ref) == ref:
        return Commit(ref)
    head = repository.resolve("HEAD") if repository else None
    if repository is None or head is None:
        if not ref or ref == UNVERSIONED:
            return Commit(None)
        if _HEXADECIMAL.fullmatch(ref):
            return Commit(ref)
        raise ConfigError(
            f"'{ref}' is not a commit SHA, and there is no git history to look it up in.",
            "Give a hexadecimal SHA, or point 'repo' at the system's repository.",
        )
    if not ref:
        return Commit(head, repository.is_dirty())
    if sha := repository.resolve(ref):
        return Commit(sha)
    if ref == head + _DIRTY:
        return Commit(head, dirty=True)
    if ref.endswith(_DIRTY):
        raise ConfigError(
            f"'{ref}' stands for uncommitted changes on a commit that is no longer HEAD.",
            "Evaluate a commit, or HEAD as it is now.",
        )
    raise ConfigError(
        f"The repository at {repository.root} has no commit '{ref}'.",
        "Fetch it, or point 'repo' at the repository of the system under test.",
    )
