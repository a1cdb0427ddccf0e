"""A result outside its case's filter is a broken check, with no setting."""

import pytest

from rag_eval_pipeline_tests.support.json_server import JsonServer

CORPUS = [
    {"id": "a1", "text": "Leave at Acme.", "metadata": {"tenant": "acme", "year": 2025}},
    {"id": "a2", "text": "Old leave.", "metadata": {"tenant": ["acme", "core"], "year": 2019}},
    {"id": "b1", "text": "Leave at Bolt.", "metadata": {"tenant": "bolt", "year": 2025}},
    {"id": "loose", "text": "Leave anywhere."},
]
ACME = {"tenant": "acme"}


def run(project, filters, sources, corpus=CORPUS, **suite):
    case = {"id": "q", "question": "Leave?", "relevant": ["a1"], "filters": filters}
    project.write("cases.jsonl", [case])
    project.write("corpus.jsonl", corpus or [])
    project.write("replies.jsonl", [{"id": "q", "sources": sources}])
    suite = {"target": {"type": "file", "path": "replies.jsonl"}, "gates": []} | suite
    return project.configure(corpus=corpus and "corpus.jsonl", **suite).run()


@pytest.mark.parametrize(
    ("filters", "sources", "broken"),
    [
        (ACME, ["a1", "a2"], None),
        ({"tenant": "ACME"}, ["a1"], None),
        ({"tenant": ["acme", "bolt"]}, ["a1", "b1"], None),
        (ACME, ["a1", "b1"], "source 2, 'b1', has tenant 'bolt'"),
        (ACME, ["a1", "loose"], "source 2, 'loose', has no tenant"),
        (ACME, [{"id": "b1", "metadata": ACME}], "has tenant 'bolt'"),
        ({"year": {"$gte": 2020}}, ["a1", "a2"], "'a2', has year"),
        ({"$and": [ACME, {"year": 2025}]}, ["a1", "b1"], "'b1', has tenant"),
    ],
)
def test_the_corpus_says_what_lies_outside(project, filters, sources, broken):
    finished = run(project, filters, sources)
    (gate,) = finished.suite["gates"]
    assert (finished.code, gate["verdict"]) == ((1, "fail") if broken else (0, "pass"))
    assert (broken or "keep to the filters of 1 case") in gate["message"]


@pytest.mark.parametrize("leak", [{"metadata": {"tenant": "bolt"}}, {"tenant": "bolt"}])
def test_the_reply_says_it_without_a_corpus(project, leak):
    finished = run(project, ACME, [{"id": "a1"}, {"id": "b1", **leak}], corpus=None)
    assert finished.code == 1 and "'b1', has tenant 'bolt'" in finished.stderr


@pytest.mark.parametrize("filters", [{"region": "eu"}, {"tenant": {"like": "ac%"}}])
def test_a_filter_that_cannot_be_checked_is_named_and_does_not_pass(project, filters):
    finished = run(project, filters, ["a1", "b1"])
    assert (finished.code, finished.suite["gates"]) == (0, [])
    assert f"the filter '{next(iter(filters))}' cannot be checked" in " ".join(
        finished.suite["warnings"]
    )
    assert finished.mean("checks") is None


def test_only_the_excused_filter_goes_unchecked(project):
    filters, checks = {"tenant": "acme", "year": 2025}, {"skip": ["filters.year"]}
    assert run(project, filters, ["a1", "a2"], checks=checks).code == 0
    assert run(project, filters, ["a1", "b1"], checks=checks).code == 1


def test_a_filter_that_is_not_sent_is_not_checked(project):
    with JsonServer(lambda call: (200, {"sources": ["b1"]})) as server:
        target = {"type": "http", "url": server.url, "body": {"q": "{question}"}}
        finished = run(project, ACME, [], target=target | {"ignore": ["filters"]})
    assert finished.code == 0 and "checks" not in finished.suite["metrics"]


def test_only_the_metadata_that_a_filter_names_is_stored(project):
    seen = "def seen(case, reply):\n    return 1, str(reply.sources[0].metadata)\n"
    project.write("mine.py", seen)
    sources = [{"id": "a1", "metadata": {"tenant": "acme", "owner": "Ada"}}]
    finished = run(project, ACME, sources, metrics=[{"name": "seen", "function": "mine.py:seen"}])
    assert finished.report()["cases"][0]["scores"]["seen"]["note"] == "{'tenant': 'acme'}"


@pytest.mark.parametrize(
    ("asked", "statement"),
    [
        ({"filters": ACME}, "Questions with the filter 'tenant' now get no results."),
        ({"history": ["Hello?"]}, "Questions with earlier turns now get no results."),
        ({}, "Searches now come back empty."),
    ],
)
def test_the_pattern_names_what_the_emptied_cases_share(project, repository, asked, statement):
    cases = [
        {"id": f"q{n}", "question": f"Leave {n}?", "relevant": ["a1"], **(asked if n < 14 else {})}
        for n in range(40)
    ]
    project.write("cases.jsonl", cases)
    project.write("corpus.jsonl", CORPUS)
    project.configure(target={"type": "file", "path": "replies.jsonl"})
    for emptied in (0, 14):
        replies = [{"id": f"q{n}", "sources": ["a1", "a2"] * (n >= emptied)} for n in range(40)]
        project.write("replies.jsonl", replies)
        repository.git("add", ".")
        repository.commit()
        finished = project.run()
    (pattern,) = finished.suite["patterns"]
    assert (finished.code, pattern["statement"]) == (1, statement)
    assert set(pattern["cases"]) == {f"q{n}" for n in range(14)}
