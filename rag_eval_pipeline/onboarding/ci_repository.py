"""What a pipeline must know about the repository: its main branch, LFS and submodules."""

import codecs
import json
from contextlib import suppress

from rag_eval_pipeline.config import Config, load_config
from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.git import GitError, Repository

_USUAL_NAMES = ("main", "master", "trunk", "develop")


def main_branch(config: Config, repository: Repository) -> str:
    """The configured one, else the remote's default, else one of a usual name, else this one."""
    if "branches" in config.model_fields_set:
        return config.branches[0]
    remote = f"refs/remotes/{repository.remote()}/"
    if default := _points_to(repository, f"{remote}HEAD"):
        return default.removeprefix(remote)
    usual = next(filter(repository.branch_tip, _USUAL_NAMES), None)
    return usual or _points_to(repository, "HEAD").removeprefix("refs/heads/") or "main"


def record_main_branch(config: Config, branch: str) -> None:
    """Add `branches` to the configuration's file, so that runs find the same main branch."""
    before, line = config.path.read_bytes(), f"branches: [{json.dumps(branch)}]"
    if not before.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        newline = b"\r\n" if b"\r\n" in before else b"\n"
        with suppress(ConfigError, OSError):
            config.path.write_bytes(before + newline + line.encode() + newline)
            if load_config(config.path).branches == [branch]:
                return
        # Such as a file that is one {…} mapping.
        with suppress(OSError):
            config.path.write_bytes(before)
    raise ConfigError(f"{config.path} does not name the main branch.", f"Add to it: {line}")


def uses_lfs(repository: Repository) -> bool:
    """Whether any .gitattributes, committed or not, sends files to Git LFS."""
    search = ("grep", "--untracked", "-q", "^[^#]*filter=lfs", "--", ":(glob)**/.gitattributes")
    try:
        repository.run(*search, GIT_LITERAL_PATHSPECS="0")
    except GitError:
        return False
    return True


def uses_submodules(repository: Repository) -> bool:
    return (repository.root / ".gitmodules").is_file()


def _points_to(repository: Repository, name: str) -> str:
    try:
        return repository.run("symbolic-ref", "-q", name)
    except GitError:
        return ""
