"""Makes the demo's git repository from the files in data/demo."""

import itertools
import json
import os
import shlex
import shutil
import sys
from pathlib import Path

from rag_eval_pipeline.config import CONFIG_NAME, bundled_config_path
from rag_eval_pipeline.config_yaml import read_yaml
from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.git import Repository

_USUAL_NAME = "rag-eval-demo"
_FILES = ("demo/service.py", "support/corpus.jsonl", "support/cases.yaml")
_START = "python3 service.py {port}"
# The user's own identity, signing key and hooks have no part in a made-up history.
_GIT_VARIABLES = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{role}_NAME": "rag-eval demo" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "demo@example.invalid" for role in ("AUTHOR", "COMMITTER")},
}


def make_demo_repository(given: Path | None) -> Repository:
    """In `given`, which must be new or empty; by default in a new folder under this one."""
    if shutil.which("git") is None:
        raise ConfigError("The demo needs git, which is not on the PATH.", "Install it.")
    folder, data = _new_folder(given), bundled_config_path().parent
    for name in _FILES:
        shutil.copyfile(data / name, folder / Path(name).name)
    start = json.dumps(_START.replace("python3", shlex.quote(sys.executable)), ensure_ascii=False)
    config = (data / "demo" / CONFIG_NAME).read_text("utf-8").replace(_START, start)
    (folder / CONFIG_NAME).write_text(config, "utf-8")
    repository, service = Repository(folder), folder / "service.py"
    _git(repository, "init", "--quiet", "--initial-branch=main")
    _commit(repository, "Answer questions from the help centre")
    for commit in read_yaml(data / "demo" / "commits.yaml"):
        for old, new in commit["edits"].items():
            service.write_text(service.read_text("utf-8").replace(old, new, 1), "utf-8")
        _commit(repository, commit["subject"])
    return repository


def _new_folder(given: Path | None) -> Path:
    numbered = (Path(f"{_USUAL_NAME}-{number}") for number in itertools.count(2))
    folder = given or next(
        one for one in itertools.chain([Path(_USUAL_NAME)], numbered) if not os.path.lexists(one)
    )
    try:
        if os.path.lexists(folder) and (not folder.is_dir() or any(folder.iterdir())):
            raise ConfigError(f"{folder} exists already.", "Name a new or empty folder.")
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(
            f"Cannot make {folder}: {error.strerror}.", "Name a folder that can be written."
        ) from error
    return folder.resolve()


def _commit(repository: Repository, subject: str) -> None:
    _git(repository, "add", "--force", ".")
    _git(repository, "commit", "--quiet", "--message", subject)


def _git(repository: Repository, *arguments: str) -> None:
    repository.run(*arguments, timeout=None, given="", **_GIT_VARIABLES)
