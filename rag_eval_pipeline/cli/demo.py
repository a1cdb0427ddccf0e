"""rag-eval demo"""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from rag_eval_pipeline.cli import shared
from rag_eval_pipeline.cli.backfill import evaluate_each
from rag_eval_pipeline.cli.bisect import show_answer
from rag_eval_pipeline.cli.history import show_history
from rag_eval_pipeline.cli.shared import ProgressBars
from rag_eval_pipeline.commands.backfill import plan_backfill
from rag_eval_pipeline.commands.bisection import find_first_bad
from rag_eval_pipeline.commands.demo_repository import make_demo_repository
from rag_eval_pipeline.commands.history import read_history
from rag_eval_pipeline.config import load_config
from rag_eval_pipeline.errors import RagEvalError
from rag_eval_pipeline.reports.changes import pattern_lines
from rag_eval_pipeline.reports.files import DATA_KIND, MAIN_KIND
from rag_eval_pipeline.reports.model import SuiteReport
from rag_eval_pipeline.stages.evaluation import Evaluation
from rag_eval_pipeline.store.documents import read_document

# These belong to the user's own project, whose runs and CI summary the demo must stay out of.
_OWN_PROJECT = ("RAG_EVAL_HOME", "DAGSTER_HOME", "GITHUB_STEP_SUMMARY")


@click.command()
@click.argument("folder", required=False, type=click.Path(path_type=Path))
@shared.output_option
def demo(folder: Path | None, output: Path | None) -> None:
    """Make a small RAG service with a git history, and find the commit that made it worse.

    FOLDER must be new or empty; by default it is ./rag-eval-demo. No key or model is needed.
    """
    root = make_demo_repository(folder).root
    progress = ProgressBars(shared.console())
    with _apart(), Evaluation(load_config(root), progress=progress) as evaluation:
        planned, (suite,) = plan_backfill(evaluation, "main"), evaluation.suites
        shared.say(
            f"Made a help-centre RAG service with {len(planned)} commits in {root}. One of them "
            "made it worse. Each is now checked out, started, and asked the golden set.\n"
        )
        if any(run.verdict == "error" for run in evaluate_each(evaluation, planned)):
            raise RagEvalError("The demo's service could not be evaluated.", "The cause is above.")
        shared.say("")
        records = read_history(evaluation, suite, "main")
        show_history(suite, records)
        good = [one.commit for one in records if one.verdict == "pass"][-1:] or [records[0].commit]
        found = find_first_bad(evaluation, evaluation.commit(good[0]), planned[-1].commit)
        show_answer(found)
        culprit = next(one for one in records if one.commit == found.first_bad)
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
def _apart() -> Iterator[None]:
    hidden = {name: os.environ.pop(name) for name in _OWN_PROJECT if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(hidden)
