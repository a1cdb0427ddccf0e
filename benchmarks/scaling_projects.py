"""The made-up projects behind scaling.py. Each comes from a fixed seed, at any size."""

import random
from dataclasses import replace

from rag_eval_pipeline.config import load_config
from rag_eval_pipeline.reports.model import SuiteSummary
from rag_eval_pipeline.stages.evaluation import Evaluation
from rag_eval_pipeline.stages.pipeline import STEPS, Pipeline
from rag_eval_pipeline.stages.suite.plan import TargetPlan
from rag_eval_pipeline_tests.support.projects import Project
from rag_eval_pipeline_tests.support.repositories import ScratchRepository

SUITE = "bench"
NO_DROP = [{"metric": "nDCG@10", "max_drop": 0.02}]
_SYLLABLES = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]
_WORDS = [first + second for first in _SYLLABLES for second in _SYLLABLES]


def sentence(seed: str, words: int = 12) -> str:
    return " ".join(random.Random(seed).choices(_WORDS, k=words)).capitalize() + "."


def paragraphs(number: int) -> list[str]:
    """Of the document that answers the case with this number, in its last paragraph."""
    return [sentence(f"{number} {part}", 20) for part in range(3)]


def case(number: int, **more: object) -> dict:
    question = paragraphs(number)[-1][:40].rpartition(" ")[0] + "?"
    return {"id": f"q{number}", "question": question, "relevant": [f"d{number}"], **more}


def reply(number: int, count: int, system: str, misses: float = 0.1, **more: object) -> dict:
    """Ten of `count` documents. All but a share of replies have the right one near the top."""
    draw = random.Random(f"{system} {number}")
    found = [(number + step) % count for step in draw.sample(range(1, count), 10)]
    if draw.random() >= misses:
        found[draw.randrange(2)] = number
    return {"id": f"q{number}", "sources": [f"d{one}" for one in found], **more}


def make_project(folder, count: int, cases: list[dict], **suite: object) -> Project:
    """`count` documents and the cases, in a new git repository. Replies come from a file."""
    project = Project(ScratchRepository(folder).root)
    documents = ({"id": f"d{n}", "text": "\n\n".join(paragraphs(n))} for n in range(count))
    project.write("corpus.jsonl", documents)
    project.write("cases.jsonl", cases)
    usual = {"target": {"type": "file", "path": "replies.jsonl"}, "gates": NO_DROP}
    return project.configure(name=SUITE, **(usual | {"metrics": ["nDCG@10"]} | suite))


def commit(project: Project, replies=()) -> str:
    project.write("replies.jsonl", replies)
    repository = ScratchRepository(project.root)
    repository.git("add", "replies.jsonl", "corpus.jsonl")
    return repository.commit()


def run(project: Project, target: TargetPlan | None = None, ref: str | None = None) -> SuiteSummary:
    """Every step of `rag-eval run`, reports and dashboard included, without Dagster's start-up."""
    with Evaluation(load_config(project.root)) as evaluation:
        pipeline, at, values = evaluation.suites[SUITE], evaluation.commit(ref), {}
        if target:
            pipeline = Pipeline(evaluation, replace(pipeline.plan, target=target))
        pipeline.check(at)
        for step in STEPS:
            if names := [asset.name for asset in step.assets if asset.needed(pipeline.plan)]:
                inputs = {name: values[name] for name in step.inputs if name in values}
                values |= dict.fromkeys(names, pipeline.run(step, at, inputs))
    if error := values["report"].error or values["report"].summary.errors:
        raise RuntimeError(error)
    return values["report"].summary
