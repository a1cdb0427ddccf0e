"""A project with two evaluated commits, and ways of reviewing it."""

import threading
import uuid
from contextlib import closing, contextmanager

from rag_eval_pipeline.config import load_config
from rag_eval_pipeline.inputs.label_file import Reviewer, read_labels
from rag_eval_pipeline.review.label_book import Change, OwnLabel
from rag_eval_pipeline.review.server import ReviewServer
from rag_eval_pipeline.review.session import ReviewSession
from rag_eval_pipeline.review.stored_run import ReviewEvaluation, StoredRun
from rag_eval_pipeline.stages.evaluation import Evaluation
from rag_eval_pipeline.stages.pipeline import STEPS
from rag_eval_pipeline_tests.support.assessors import grading
from rag_eval_pipeline_tests.support.language_models import CORRECT, WRONG

SIZE = 8
# The judge passes what holds "surely", and the assessor likes the text of new3.
MODELS = grading(fully=["Text of new3"])
MODELS["llm"]["replies"][:0] = [
    {"task": "answer_correctness", "when": "surely", "reply": CORRECT},
    {"task": "answer_correctness", "reply": WRONG},
]


class Desk:
    """Case qN is labelled oldN. The second commit puts newN, which has no label, above it."""

    def __init__(self, project, repository, size=SIZE, **suite):
        self.project, self.repository, self.size = project, repository, size
        self.label_file = project.root / "cases.review-labels.jsonl"
        self.set_corpus()
        self.set_cases()
        self.configure(**suite)

    def configure(self, **suite):
        defaults = {
            "target": {"type": "file", "path": "runs/{commit}.jsonl"},
            "metrics": ["Hit@1"],
            "gates": [{"metric": "Hit@1", "max_drop": 0.02}],
        }
        self.project.configure(**(MODELS | defaults | suite))

    def set_corpus(self, **texts):
        ids = [f"{age}{n}" for age in ("old", "new", "far") for n in range(self.size)]
        rows = [{"id": id_, "text": texts.get(id_, f"Text of {id_}.")} for id_ in ids]
        self.project.write("corpus.jsonl", rows)

    def set_cases(self, every=lambda n: {}, **changed):
        cases = [
            {"id": f"q{n}", "question": f"Question {n}?", "relevant": [f"old{n}"]} | every(n)
            for n in range(self.size)
        ]
        self.project.write("cases.jsonl", [case | changed.get(case["id"], {}) for case in cases])

    def evaluate(self, reply):
        """Make a commit whose reply to qN is `reply(N)`. Returns the summary of its run.

        The steps are walked without Dagster, which saves most of a second each time.
        """
        self.sha = self.repository.commit()
        rows = [{"id": f"q{n}", **reply(n)} for n in range(self.size)]
        self.project.write(f"runs/{self.sha}.jsonl", rows)
        with Evaluation(load_config(self.project.root)) as evaluation:
            (pipeline,), values = evaluation.suites.values(), {}
            for step in STEPS:
                if names := [asset.name for asset in step.assets if asset.needed(pipeline.plan)]:
                    inputs = {name: values[name] for name in step.inputs if name in values}
                    values |= dict.fromkeys(names, pipeline.run(step, evaluation.commit(), inputs))
        return values["report"].summary

    def evaluate_both(self):
        self.evaluate(lambda n: {"sources": [f"old{n}", f"far{n}"]})
        return self.evaluate(lambda n: {"sources": [f"new{n}", f"old{n}"]})

    def rescore(self):
        return self.project.run("--rescore", "--commit", self.sha)

    def labels(self):
        return read_labels(self.label_file)

    @contextmanager
    def session(self, name="Ada", sides=(), origin="person"):
        with ReviewEvaluation(load_config(self.project.root)) as evaluation:
            run = StoredRun(evaluation, sides)
            with closing(ReviewSession(run, Reviewer(name, origin))) as session:
                yield session


def grade(session, card, value, **more):
    """As the page does it. Returns the new label."""
    answer = card.shown.texts[0] if card.subject.kind == "answer" else None
    mark = OwnLabel(uuid.uuid4().hex, value, **{"answer": answer} | more)
    assert session.apply(Change(card.subject, mark, card.mine and card.mine.version)) is None
    return mark


def card_of(session, document):
    (card,) = [card for card in session.state().waiting if card.subject.document == document]
    return card


@contextmanager
def serving(session, port=0):
    with ReviewServer(session, port) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
