"""Drives a target through its life, as the pipeline does, without Dagster."""

import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import psutil
from msgspec.structs import replace

from rag_eval_pipeline.credentials.withheld import reveal
from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.progress import SILENT
from rag_eval_pipeline.records import Request
from rag_eval_pipeline.stages.suite.plan import plan_targets
from rag_eval_pipeline.store.folder import FolderStore
from rag_eval_pipeline.targets.base import TargetContext


@contextmanager
def prepared(target, folder=None, k=10, **context):
    (plan,) = plan_targets({"backoff": 0.001} | target, "target").values()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        store = FolderStore((folder or scratch) / ".rag-eval")
        context = {"commit": Commit(None), "repository": None} | context
        context = TargetContext(
            "suite",
            folder=folder or scratch,
            scratch=scratch,
            k=k,
            store=store,
            progress=SILENT,
            **context,
        )
        with closing(plan.kind(plan.options, context)) as made:
            made.check()
            made.preparation = made.prepare(None)
            yield made


def outcomes_of(target, *questions):
    """In the order of the questions, each text or a Request. Errors read as on a terminal."""
    requests = [Request(one, one) if isinstance(one, str) else one for one in questions]
    delivered = []
    target.ask(requests, delivered.append)
    assert len(delivered) == len(requests)
    shown = [
        replace(outcome, error=outcome.error and reveal(outcome.error)) for outcome in delivered
    ]
    return sorted(shown, key=lambda outcome: requests.index(outcome.request))


def ask(target, *questions, **settings):
    with prepared(target, **settings) as made:
        return outcomes_of(made, *questions)


def ask_one(target, question="Why?", **settings):
    return ask(target, question, **settings)[0]


def ids(outcome):
    assert outcome.error is None, outcome.error
    return [source.id for source in outcome.reply.sources]


def has_ended(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
