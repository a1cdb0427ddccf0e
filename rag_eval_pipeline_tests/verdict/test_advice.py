import random

import pytest
from msgspec.structs import replace

from rag_eval_pipeline import evaluate
from rag_eval_pipeline.records import Citation, Reply, Source
from rag_eval_pipeline.stages.publish import keyword_search
from rag_eval_pipeline_tests.support.projects import CASES

PHRASE = "steeped for two minutes"
TEA = f"Green tea comes from China. It is {PHRASE}."
OTHERS = [
    {"id": f"other{at}", "text": f"Coffee of roast number {at} is ground."} for at in range(9)
]
CORPUS = [{"id": "tea", "text": TEA, "metadata": {"shelf": "tea"}}, *OTHERS]
CASE = {
    "question": "How long is green tea steeped?",
    "relevant": ["tea"],
    "required_evidence": [PHRASE],
    "answers": ["two minutes"],
}
METRICS = ["MRR", "retrieval_coverage", "token_f1", "abstention"]


def reply(rank, answer="It is a drink.", shown=None, text=TEA):
    """The tea document stands at `rank` among others, or with None nowhere."""
    sources = [Source(**document) for document in OTHERS]
    if rank:
        sources.insert(rank - 1, Source("tea", text=text))
    if shown:
        sources = [replace(source, in_prompt=at < shown) for at, source in enumerate(sources)]
    return Reply(answer, sources=tuple(sources))


def advice_for(given, corpus=CORPUS, metrics=METRICS, **labels):
    report = evaluate([CASE | labels], lambda question: given, corpus=corpus, metrics=metrics)
    assert not report.full.summary.errors
    return report.full.summary.advice


@pytest.mark.parametrize(
    ("kind", "given", "labels"),
    [
        ("ranked too low", reply(6, "two minutes"), {}),
        ("ranked too low", reply(3), {}),
        ("retrieved but not shown", reply(3, shown=2), {}),
        ("retrieved but not shown", reply(3, shown=2), {"must_contain": ["two"]}),
        ("shown but scored low", reply(3, shown=3), {}),
        ("shown but scored low", replace(reply(3), citations=(Citation("tea"),)), {}),
        ("shown but answered wrongly", reply(1, "For five minutes."), {}),
        ("shown but refused", reply(1, "I don't know."), {}),
        ("cut by chunking", reply(1, text="Green tea comes from China. It is steeped"), {}),
        ("cut by chunking", reply(1, text="two"), {"required_evidence": []}),
        ("found by keywords", reply(None), {}),
        ("never retrieved", reply(None), {"question": "When should sencha leave the pot?"}),
        ("never retrieved", reply(None), {"filters": {"$or": [{"shelf": "tea"}]}}),
        ("missing from the corpus", reply(None), {"relevant": [], "required_evidence": ["oolong"]}),
        ("stale labels", reply(1), {"required_evidence": ["steeped for three minutes"]}),
        ("stale labels", reply(1), {"relevant": ["other8"]}),
    ],
)
def test_a_case_is_put_where_its_evidence_stopped(kind, given, labels):
    metrics = ["Hit@3", *METRICS[1:]]
    assert [item.kind for item in advice_for(given, metrics=metrics, **labels)] == [kind]


def test_an_answer_to_an_unanswerable_question_should_have_been_refused():
    case = {"question": "Who grows mate?", "answerable": False}
    report = evaluate([case], lambda question: reply(1), metrics=["abstention"])
    assert [item.kind for item in report.full.summary.advice] == ["should have refused"]


def test_far_from_the_evidence_a_chunk_of_the_right_book_was_not_cut():
    book = [{"id": "tea", "text": "Cups are washed. " + "Rain fell all day. " * 400 + TEA}]
    given = {"answer": "No idea.", "sources": [{"id": "tea", "text": "Cups are washed."}]}
    assert [item.kind for item in advice_for(given, book)] == ["found by keywords"]


def test_what_better_evidence_cannot_win_gets_no_advice():
    assert advice_for(reply(1, "two minutes")) == []
    assert advice_for(reply(2, "two minutes"), must_not_contain=["minutes"]) == []
    assert advice_for({"answer": "A drink."}, metrics=["token_f1"]) == []


def test_no_index_is_built_without_need_or_of_a_large_corpus(monkeypatch):
    monkeypatch.setattr("rag_eval_pipeline.targets.reference.retriever.Retriever", None)
    assert advice_for(reply(6))[0].kind == "ranked too low"
    monkeypatch.setattr(keyword_search, "_MOST_CHARACTERS", 100)
    assert advice_for(reply(None))[0].kind == "never retrieved"


@pytest.mark.parametrize("seed", range(2))
def test_no_case_counts_twice_and_no_remedy_wins_more_than_its_bound(seed):
    draw = random.Random(seed)
    cases = [CASE | {"id": str(at), "question": f"{at} green tea"} for at in range(60)]
    ranks = [draw.choice([None, 1, 2, 3, 5, 8]) for _ in cases]
    refuses = [draw.random() < 0.3 for _ in cases]

    def run(shown=1, may_refuse=True, found_at=None):
        def target(question):
            at = int(question.split()[0])
            rank = ranks[at] or found_at
            knows = rank and rank <= shown and not (may_refuse and refuses[at])
            return reply(rank, "two minutes" if knows else "I don't know.", shown)

        report = evaluate(cases, target, corpus=CORPUS, metrics=METRICS)
        return report.full.summary.advice, {row.id for row in report.cases if row.result == "pass"}

    advice, passed = run()
    named = [id_ for item in advice for id_ in item.cases]
    assert sorted([*named, *passed]) == sorted(case["id"] for case in cases)
    gains = {item.kind: item.gain for item in advice}
    assert list(gains.values()) == sorted(gains.values(), reverse=True)
    assert gains["retrieved but not shown"] == (ranks.count(2) + ranks.count(3)) / 60
    remedies = {
        "retrieved but not shown": {"shown": 10},
        "shown but refused": {"may_refuse": False},
        "found by keywords": {"found_at": 1},
    }
    for kind, remedy in remedies.items():
        assert 0 < (len(run(**remedy)[1]) - len(passed)) / 60 <= gains[kind]


def test_a_green_run_shows_the_first_advice_and_its_report_all(project):
    ranks = {"steep": 4, "roast": 5, "pods": None}
    rows = [
        {"id": case["id"], "sources": [*"abcd"[: rank - 1], *case["relevant"]] if rank else ["a"]}
        for case in CASES
        for rank in [ranks[case["id"]]]
    ]
    project.write("replies.jsonl", rows)
    gates = [{"metric": "MRR", "min": 0.1}]
    target = {"type": "file", "path": "replies.jsonl"}
    project.configure(corpus=None, target=target, metrics=["MRR"], gates=gates)
    finished = project.run()
    first = "In 2 cases the evidence is at ranks 4 to 5. Reranking could win up to 67% of all cases"
    assert (finished.code, finished.suite["verdict"]) == (0, "pass")
    assert finished.suite["advice"][0] == {
        "kind": "ranked too low",
        "statement": f"{first}.",
        "cases": ["steep", "roast"],
        "gain": pytest.approx(2 / 3),
    }
    for text in (" ".join(finished.stderr.split()), finished.report("summary.md")):
        assert first in text and "never retrieved" not in text
    for kind in ("report.md", "report.html"):
        assert first in finished.report(kind) and "never retrieved" in finished.report(kind)
