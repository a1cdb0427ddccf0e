import random

import pytest

from rag_eval_pipeline.config import DEFAULT_ASSESSOR, AssessorConfig
from rag_eval_pipeline.metrics.assessors import LocalAssessor, ModelAssessor
from rag_eval_pipeline.metrics.base import Passage, ScoringContext, Trial
from rag_eval_pipeline.metrics.table import make_metric
from rag_eval_pipeline.models.encoders import CrossEncoderReranker
from rag_eval_pipeline.records import Case, Document, Reply, Source, Turn
from rag_eval_pipeline.store.folder import FolderStore
from rag_eval_pipeline_tests.support.assessors import grading
from rag_eval_pipeline_tests.support.language_models import open_model
from rag_eval_pipeline_tests.support.projects import CASES

BARE = [{"id": case["id"], "question": case["question"]} for case in CASES]
POOL = "The pool opens at seven in the morning."
GYM = "Towels for the gym are at the front desk."


def judged(case, sources, depth):
    trial = Trial(case, Reply(sources=tuple(sources)))
    return make_metric(f"Judged@{depth}").measure([trial], ScoringContext())[0].value


def test_judged_counts_labels_of_any_grade_among_the_documents_returned():
    chance = random.Random(0)
    for _ in range(200):
        labels = {str(id_): chance.choice([0, 1, 2]) for id_ in chance.sample(range(12), 4)}
        returned = [str(chance.randrange(12)) for _ in range(chance.randrange(9))]
        top = sorted(set(returned), key=returned.index)[:5]
        expected = len(labels.keys() & top) / len(top) if top else 0
        assert judged(Case("c", "q", relevant=labels), map(Source, returned), 5) == expected


def test_judged_follows_labels_on_chunks_and_on_text():
    sources = [Source("a", "a#0", POOL), Source("a", "a#1", GYM)]
    assert judged(Case("c", "q", relevant_chunks={"a#1": 0}), sources, 10) == 0.5
    assert judged(Case("c", "q", relevant_passages=(POOL,)), sources, 10) == 0.5


def assessed(project, sources, *arguments, **suite):
    project.write("cases.jsonl", [{"id": "q", "question": "When does the pool open?"}])
    project.write("replies.jsonl", [{"id": "q", "sources": sources}])
    project.configure(
        corpus=None,
        target={"type": "file", "path": "replies.jsonl"},
        metrics=["assessed_relevance@3"],
        **grading(fully=["seven"], partly=["morning"], failing=["broken"]) | suite,
    )
    return project.run(*arguments)


@pytest.mark.parametrize(
    ("texts", "early", "gain"),
    [
        (["seven", "seven too", "seven again"], 1, 1 + 0.63093 + 0.5),
        (["seven", "towels"], 1, 1),
        (["towels", "morning", "seven"], 0.5 / 2 + 0.5 / 3, 0.5 * 0.63093 + 0.5),
        (["morning", "morning", "morning"], 0.5, 0.5),
        (["a", "b", "c", "seven"], 0, 0),
        ([None, "seven"], 1 / 2, 0.63093),
        ([], 0, 0),
    ],
)
def test_assessed_relevance_rewards_early_and_many_relevant_passages(tmp_path, texts, early, gain):
    model = open_model(tmp_path, grading(fully=["seven"], partly=["morning"])["llm"])
    context = ScoringContext(assessor=lambda: ModelAssessor(model))
    sources = tuple(Source(f"d{at}", text=text) for at, text in enumerate(texts))
    trial = Trial(Case("q", "When does the pool open?"), Reply(sources=sources))
    (found,) = make_metric("assessed_relevance@3").measure([trial], context)
    assert found.value == pytest.approx((early + gain / 2.13093) / 2, abs=1e-5)
    assert ("no known text" in str(context.warnings)) == (None in texts)


def test_a_run_gives_that_value_and_warns_of_a_result_without_text(project):
    run = assessed(project, [{"id": "a", "text": None}, {"id": "b", "text": "seven"}])
    assert run.mean("assessed_relevance@3") == pytest.approx(0.39804, abs=1e-5)
    assert "no known text" in run.stderr


def test_its_gate_blocks_unless_it_is_told_not_to(project):
    gate, sources = {"metric": "assessed_relevance@3", "min": 0.5}, [{"id": "a", "text": "towels"}]
    warned = assessed(project, sources, gates=[gate | {"blocking": False}])
    assert (warned.code, warned.suite["gates"][0]["verdict"]) == (0, "fail")
    assert assessed(project, sources, gates=[gate]).code == 1


def test_a_dry_run_counts_a_call_for_each_passage(project):
    (counts,) = assessed(project, [], "--dry-run").json["suites"].values()
    assert counts["assessor_calls"] == counts["model_calls_at_most"] == 3


def test_what_cannot_be_assessed_gets_no_number(project):
    assessed(project, [{"id": "a"}]).refused("no result's text is known")
    assessed(project, [{"id": "a", "text": "broken"}]).refused("out of order")
    assessed(project, [{"id": "a"}], llm=None).refused("'assessor: llm' needs a language model")


def test_a_passage_is_the_same_whether_its_text_comes_from_the_reply_or_the_corpus():
    case, corpus = Case("c", "q"), {"pool": Document("pool", POOL, "Pool")}
    forms = [Source("pool"), Source("pool", text=POOL), Source("pool", text=f"Pool\r\n{POOL} ")]
    assert {Passage.of(case, form, lambda: corpus).text for form in forms} == {f"Pool\n{POOL}"}
    assert Passage.of(case, Source("pool", "pool#3"), lambda: corpus) is None


@pytest.mark.slow
def test_the_cross_encoder_reads_long_texts_and_follow_ups_and_nothing_twice(tmp_path, monkeypatch):
    question, filler = "When does the pool open?", f"{GYM} " * 400
    passages = [
        Passage(question, POOL),
        Passage(question, f"{filler}\n{POOL}"),
        Passage("And the other one?", POOL, (Turn(question),)),
        Passage(question, GYM),
        Passage(question, filler),
        Passage("And the other one?", POOL),
    ]
    first = LocalAssessor(AssessorConfig(), store=FolderStore(tmp_path)).assess(passages)
    short, buried, follow_up, *irrelevant = (grade.value for grade in first)
    assert short > 0.9
    assert min(buried, follow_up) > 10 * max(irrelevant)
    read = []
    monkeypatch.setattr(
        CrossEncoderReranker, "logits", lambda _, pairs: read.extend(pairs) or [0.0] * len(pairs)
    )
    again = LocalAssessor(AssessorConfig(), store=FolderStore(tmp_path))
    assert again.assess([*passages, Passage(question, "New.")])[:-1] == first
    assert read == [(question, "New.")]


@pytest.mark.slow
def test_it_warns_of_a_target_that_reranks_with_the_same_model(project):
    project.write("cases.jsonl", BARE)
    project.configure(
        metrics=["assessed_relevance@10"], target={"type": "reference", "rerank": True}
    )
    run = project.run()
    assert run.mean("assessed_relevance@10") > 0.55
    assert "the assessor favours its results" in run.stderr
    assert "English" not in run.stderr


def test_other_languages_get_a_multilingual_model_or_a_warning_for_the_english_one():
    def in_german(**options):
        return LocalAssessor(AssessorConfig(**options), language=lambda: "de")

    assert "mmarco" in in_german().identity()["model"] and not in_german().warnings([], {})
    assert "made for English" in in_german(model=DEFAULT_ASSESSOR).warnings([], {})[0]
    assert LocalAssessor(AssessorConfig()).identity()["model"] == DEFAULT_ASSESSOR
