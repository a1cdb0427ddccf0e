"""rag-eval demo: makes a repository from the files in data/demo, and finds its regression."""

import itertools
import json
import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from rag_eval_pipeline.cli import shared
from rag_eval_pipeline.cli.backfill import evaluate_each, plan_backfill
from rag_eval_pipeline.cli.bisect import find_first_bad, show_answer
from rag_eval_pipeline.cli.history import commit_records, show_history
from rag_eval_pipeline.config import CONFIG_NAME, bundled_config_path, load_config
from rag_eval_pipeline.config_yaml import read_yaml
from rag_eval_pipeline.errors import ConfigError, RagEvalError
from rag_eval_pipeline.git import Repository
from rag_eval_pipeline.reports.changes import pattern_lines
from rag_eval_pipeline.reports.files import DATA_KIND, MAIN_KIND
from rag_eval_pipeline.reports.model import SuiteReport
from rag_eval_pipeline.stages.evaluation import Evaluation
from rag_eval_pipeline.store.documents import read_document

# These belong to the user's own project, whose runs and CI summary the demo must stay out of.
_OWN_PROJECT = ("RAG_EVAL_HOME", "DAGSTER_HOME", "GITHUB_STEP_SUMMARY")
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


@click.command()
@click.argument("folder", required=False, type=click.Path(path_type=Path))
@shared.output_option
def demo(folder: Path | None, output: Path | None) -> None:
    """Make a small RAG service with a git history, and find the commit that made it worse.

    FOLDER must be new or empty; by default it is ./rag-eval-demo. No key or model is needed.
    """
    root = make_demo_repository(folder).root
    progress = shared.ProgressBars(shared.console())
    with _apart_from_own_project(), Evaluation(load_config(root), progress=progress) as evaluation:
        planned, (suite,) = plan_backfill(evaluation, "main"), evaluation.suites
        shared.say(
            f"Made a help-centre RAG service with {len(planned)} commits in {root}. One of them "
            "made it worse. Each is now checked out, started, and asked the golden set.\n"
        )
        if any(run.verdict == "error" for run in evaluate_each(evaluation, planned)):
            raise RagEvalError("The demo's service could not be evaluated.", "The cause is above.")
        shared.say("")
        records = commit_records(evaluation, suite, "main")
        show_history(suite, records)
        good = [record.commit for record in records if record.verdict == "pass"][-1:] or [
            records[0].commit
        ]
        found = find_first_bad(evaluation, evaluation.commit(good[0]), planned[-1].commit)
        show_answer(found)
        culprit = next(record for record in records if record.commit == found.first_bad)
        report = evaluation.open_store().location(culprit.reports[MAIN_KIND])
        stored = read_document(evaluation.open_store(), culprit.reports[DATA_KIND], SuiteReport)
    for line in pattern_lines(stored.summary) if stored else ():
        shared.say(line)
    shared.say(str(root), "\nRepository:", "bold")
    shared.say(report, "Report:", "bold")
    _suggest(root, found.good[:10], found.first_bad[:10])
    document = {"repository": str(root), "first_bad": found.first_bad, "subject": found.subject}
    shared.emit_json({"format": 1, **document, "report": report, "commits": records}, output)


def _suggest(root: Path, good: str, bad: str) -> None:
    steps = {
        f"git show {bad}": "only one paragraph of each article is still indexed",
        f"rag-eval compare {good} {bad}": "every case that moved",
        "rag-eval selftest": "do the gates notice damaged replies?",
        "rag-eval ui": "these runs in Dagster",
        f"git revert --no-edit {bad} && rag-eval run": "main turns green again",
    }
    shared.say(f"\n  cd {shlex.quote(str(root))}", "Try next:", "bold")
    for command, effect in steps.items():
        shared.say(f"  {command:<{max(map(len, steps))}}  # {effect}")
    shared.say("For your own system: rag-eval init --url URL")


@contextmanager
def _apart_from_own_project() -> Iterator[None]:
    hidden = {name: os.environ.pop(name) for name in _OWN_PROJECT if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(hidden)


def make_demo_repository(given: Path | None) -> Repository:
    """Make it in `given`, which must be new or empty, or else in a new folder under this one."""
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
        path for path in itertools.chain([Path(_USUAL_NAME)], numbered) if not os.path.lexists(path)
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
