"""A reply with several searches: reading it, and scoring it."""

import math
import random

import pytest

from rag_eval_pipeline.inputs.replies import ReplyShapeError, parse_reply, parse_searches
from rag_eval_pipeline.metrics.base import ScoringContext, Trial
from rag_eval_pipeline.metrics.table import make_metric
from rag_eval_pipeline.records import Case, Reply
from rag_eval_pipeline.targets.reply_mapping import ReplyMapping
from rag_eval_pipeline.targets.reply_reader import ReplyReader
from rag_eval_pipeline_tests.support.json_server import JsonServer

MISSES = [f"x{at}" for at in range(10)]


def score(name, relevant, searches, min_grade=1, **labels):
    trial = Trial(
        Case("q", "?", relevant=relevant, **labels), Reply(sources=parse_searches(searches))
    )
    return make_metric(name).measure([trial], ScoringContext(min_grade))[0].value


def test_the_second_searchs_top_hit_counts_first_also_in_a_committed_baseline(project):
    steps = [{"query": "one", "results": MISSES}, {"query": "two", "results": ["tea", "x0"]}]
    project.write("cases.jsonl", [{"id": "q", "question": "Tea?", "relevant": ["tea"]}])
    with JsonServer(lambda call: (200, {"steps": steps})) as server:
        target = {"type": "http", "url": server.url, "reply": {"sources": "steps[*].results"}}
        project.configure(corpus=None, target=target, metrics=["Hit@10", "MRR"], baseline="b.json")
        assert project.rag_eval("baseline", "update").code == 0
        # New labels make the baseline's stored sources be scored again.
        project.write("cases.jsonl", [{"id": "q", "question": "Tea?", "relevant": ["tea", "mate"]}])
        finished = project.run()
    assert (finished.mean("Hit@10"), finished.mean("MRR")) == (1, 1)
    assert finished.suite["comparison"]["metrics"]["MRR"]["before"] == 1


def test_two_top_hits_share_first_place_without_exceeding_one():
    relevant, searches = {"a": 1, "b": 2}, [["a", "x"], ["b", "y"]]
    for name in ("Recall@1", "CappedRecall@1", "Precision@1", "nDCG@2", "MAP", "Judged@1"):
        assert score(name, relevant, searches) == 1, name
    both_second = [["x", "a"], ["y", "b"]]
    ideal = 2 + 1 / math.log2(3)
    assert score("nDCG@3", relevant, both_second) == pytest.approx((2 / math.log2(3) + 0.5) / ideal)
    assert score("Judged@2", relevant, both_second) == 0.5


def test_evidence_is_sought_in_the_top_of_every_search():
    searches = [[{"id": "a", "text": "no"}], [{"id": "b", "text": "at nine"}]]
    assert score("retrieval_coverage@1", {}, searches, required_evidence=("at nine",)) == 1


def test_random_searches_score_by_each_documents_best_rank():
    draw, pool = random.Random(0), list("abcdefghij")
    for _ in range(200):
        searches = [draw.sample(pool, draw.randint(0, 6)) for _ in range(draw.randint(2, 4))]
        grades = {id_: draw.randint(0, 2) for id_ in draw.sample(pool, 4)} | {draw.choice(pool): 2}
        k, least = draw.randint(1, 5), draw.randint(1, 2)
        ranks = [
            min((one.index(id_) + 1 for one in searches if id_ in one), default=math.inf)
            for id_, grade in grades.items()
            if grade >= least
        ]
        assert score("MRR", grades, searches, least) == pytest.approx(1 / min(ranks))
        assert score(f"Hit@{k}", grades, searches, least) == (min(ranks) <= k)
        found = sum(rank <= k for rank in ranks) / len(ranks)
        assert score(f"Recall@{k}", grades, searches, least) == pytest.approx(found)
        assert score(f"nDCG@{k}", grades, searches, least) <= 1 + 1e-9


A, B = [{"doc": "a"}, {"doc": "b"}], [{"doc": "a"}]


@pytest.mark.parametrize(
    ("options", "document", "searches"),
    [
        (
            {"sources": "tool_calls[*].hits[*]"},
            {"tool_calls": [{"hits": A}, {"hits": B}]},
            [0, 0, 1],
        ),
        (
            {"sources": "steps[?@.kind=='search'].hits"},
            {
                "steps": [
                    {"kind": "search", "args": n, "hits": one} for n, one in enumerate((A, [], B))
                ]
            },
            [0, 0, 2],
        ),
        (
            {"sources": "steps[*].hits", "searches": True},
            {"steps": [{"hits": A}, {"hits": B}]},
            [0, 0, 1],
        ),
        ({"searches": True}, {"sources": [A, B]}, [0, 0, 1]),
        # Each document's chunks, with the one query repeated, are one ranking.
        (
            {"sources": "docs[*].hits"},
            {"docs": [{"query": "q", "hits": one} for one in (A, B)]},
            [0] * 3,
        ),
        (
            {"sources": "searches[*].hits", "searches": False},
            {"searches": [{"hits": A}, {"hits": B}]},
            [0] * 3,
        ),
        # Results that each name a tool are one list too.
        (
            {"sources": "tool_results[*]"},
            {"tool_results": [{"doc": n, "tool": n} for n in "aba"]},
            [0] * 3,
        ),
    ],
)
def test_searches_are_told_from_groups(options, document, searches):
    reply = ReplyReader(ReplyMapping(source={"id": "doc"}, **options)).read(document, "It")
    assert [(one.id, one.search) for one in reply.sources] == list(
        zip("aba", searches, strict=True)
    )


def test_lists_of_lists_are_searches_unless_they_could_be_rows():
    assert [one.search for one in parse_reply({"sources": [["a", "b"], ["c"]]}).sources] == [
        0,
        0,
        1,
    ]
    for rest in ([], ["tea"], ["Tea", "url", "Its text."]):
        with pytest.raises(ReplyShapeError, match="searches or rows"):
            parse_reply({"sources": [["a", *rest], ["b", *rest]]})
