"""A commit as a repository of its own, which borrows objects from the user's and writes none."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from rag_eval_pipeline.credentials.withheld import withhold
from rag_eval_pipeline.errors import TargetError
from rag_eval_pipeline.git import GitError, Repository

_NO_HOOKS = ("-c", f"core.hooksPath={os.devnull}")
# What it takes to fetch what a clone may lack: a partial clone's files, LFS objects, submodules.
_LENT_SETTINGS = re.compile(r"(remote|http|credential|url|lfs|filter|protocol)\.")
_SUBMODULE_MODE = "160000"
_FETCH_TIMEOUT_S = 600


def check_out(
    source: Repository, sha: str, place: Path, *, dirty: bool = False, submodules: bool = True
) -> None:
    """With `dirty`, the tracked files are then made what they are in the source's work tree."""
    shared = Path(source.run("rev-parse", "--path-format=absolute", "--git-common-dir"))
    copy = _borrowing(source, shared, place)
    settings = _lent_settings(source, shared)
    copy.run(*_NO_HOOKS, "checkout", "--quiet", "--detach", sha, timeout=None, **settings)
    pinned = _submodules(copy)
    if dirty:
        _copy_changes(source, sha, place)
        pinned = _submodules(source)
    for path, commit in pinned.items() if submodules else ():
        working = Repository(source.root / path)
        in_use = (working.root / ".git").exists()
        stored = _stored_submodule(copy, shared, path)
        if dirty and in_use:
            check_out(working, working.run("rev-parse", "HEAD"), place / path, dirty=True)
        elif in_use and working.resolve(commit):
            check_out(working, commit, place / path)
        elif stored and stored.resolve(commit):
            check_out(stored, commit, place / path)
        else:
            _fetch_submodule(copy, path, settings)


def _borrowing(source: Repository, shared: Path, place: Path) -> Repository:
    place.mkdir(parents=True, exist_ok=True)
    copy, own = Repository(place), place / ".git"
    object_format = source.run("rev-parse", "--show-object-format")
    copy.run("init", "--quiet", "--template=", f"--object-format={object_format}")
    (own / "objects" / "info" / "alternates").write_bytes(os.fsencode(shared / "objects") + b"\n")
    if (shared / "shallow").exists():
        shutil.copyfile(shared / "shallow", own / "shallow")
    # Builds often take their version number from `git describe`.
    if tags := source.run("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags"):
        (own / "packed-refs").write_text(tags + "\n", encoding="utf-8")
    return copy


def _lent_settings(source: Repository, shared: Path) -> dict[str, str]:
    """As variables, since they may hold credentials that must not stay in the checkout."""
    listed = source.run("config", "--local", "--includes", "--list", "-z").split("\0")
    pairs = [("lfs.storage", str(shared / "lfs"))]
    for key, valued, value in (entry.partition("\n") for entry in listed):
        if _LENT_SETTINGS.match(key):
            pairs.append((key, value if valued else "true"))
    inherited = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    variables = {"GIT_CONFIG_COUNT": str(inherited + len(pairs))}
    for number, (key, value) in enumerate(pairs, inherited):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables


def _submodules(repository: Repository) -> dict[str, str]:
    """Path to commit, as the index has them."""
    entries = (entry.partition("\t") for entry in repository.run("ls-files", "-sz").split("\0"))
    return {path: kind.split()[1] for kind, _, path in entries if kind.startswith(_SUBMODULE_MODE)}


def _stored_submodule(copy: Repository, shared: Path, path: str) -> Repository | None:
    """Git keeps a submodule's history after it has left the work tree."""
    with suppress(GitError):
        for entry in copy.run("config", "--file=.gitmodules", "--list", "-z").split("\0"):
            named = re.fullmatch(rf"submodule\.(.+)\.path\n{re.escape(path)}", entry)
            if named and (shared / "modules" / named[1]).is_dir():
                return _StoredSubmodule(shared / "modules" / named[1])
    return None


class _StoredSubmodule(Repository):
    """A submodule's git folder, which may name a work tree that is gone."""

    def run(self, *arguments: str, timeout: float | None = None, **variables: str) -> str:
        places = {"GIT_DIR": str(self.root), "GIT_WORK_TREE": str(self.root)}
        return super().run(*arguments, timeout=timeout, **places | variables)


def _fetch_submodule(copy: Repository, path: str, settings: dict[str, str]) -> None:
    try:
        copy.run(
            *(*_NO_HOOKS, "submodule", "update", "--quiet", "--init", "--recursive", "--", path),
            timeout=_FETCH_TIMEOUT_S,
            **settings,
        )
    except GitError as error:
        raise TargetError(
            f"The submodule '{path}' is not on this machine as the commit has it, and could not "
            f"be fetched: {withhold(error.cause, 500)}",
            "Fetch it in your clone, or set 'submodules: false' under 'launch'.",
        ) from error


def _copy_changes(source: Repository, sha: str, place: Path) -> None:
    # Unlike `git diff`, this never refreshes the user's index.
    listed = source.run("diff-index", "--name-status", "--ignore-submodules", "-z", sha, "--")
    fields = listed.split("\0")[:-1]
    changes = dict(zip(fields[1::2], fields[::2], strict=True))
    # All are removed first, since a file may have taken the place of a folder.
    for name in changes:
        if (place / name).is_symlink() or (place / name).is_file():
            (place / name).unlink()
    for name, status in changes.items():
        if status != "D" and os.path.lexists(source.root / name):
            if (place / name).is_dir():
                shutil.rmtree(place / name)
            (place / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source.root / name, place / name, follow_symlinks=False)
