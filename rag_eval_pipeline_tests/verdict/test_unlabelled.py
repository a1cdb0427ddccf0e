"""Six answers, each labelled on an old page. A commit puts other pages in their place."""

import pytest

from rag_eval_pipeline.records import Case, Reply, Source
from rag_eval_pipeline.verdict.unlabelled import (
    grades_like_labelled,
    known_grades,
    top_results,
    with_labels,
)
from rag_eval_pipeline_tests.support.assessors import grading

TOPICS = range(6)
TEXTS = {
    "old": "The answer.",
    "new": "The answer, updated.",
    "junk": "Off topic.",
    "odd": "Broken.",
}
DROP = {"metric": "nDCG@2", "max_drop": 0.02}


@pytest.fixture
def commit(project, repository):
    project.write(".gitignore", ".rag-eval\n")
    cases = [{"id": f"q{n}", "question": f"{n}?", "relevant": [f"old{n}"]} for n in TOPICS]
    project.write("cases.jsonl", cases)

    def run(kinds, *arguments, gates=(DROP,), **suite):
        held = dict.fromkeys(["old", "junk", *kinds])
        documents = [
            {"id": f"{kind}{n}", "text": f"{TEXTS[kind]} {n}"} for kind in held for n in TOPICS
        ]
        project.write("corpus.jsonl", documents)
        replies = [{"id": f"q{n}", "sources": [f"{kind}{n}" for kind in kinds]} for n in TOPICS]
        project.write("replies.jsonl", replies)
        project.configure(
            target={"type": "file", "path": "replies.jsonl"},
            metrics=["nDCG@2"],
            gates=list(gates),
            **grading(fully=["The answer"], failing=["Broken"]) | {"unlabelled": "assess"} | suite,
        )
        repository.git("add", ".")
        repository.commit()
        done = project.run(*arguments)
        return done, done.suite["gates"][0]

    return run


def test_a_failure_names_what_displaced_the_labelled_results(commit):
    commit(["old", "junk"])
    run, gate = commit(["new", "junk", "old"], unlabelled="count")
    assert (run.code, gate["displacing"], gate["displacing_new"]) == (1, 12, 6)
    said = "12 unlabelled results displaced labelled ones; 6 of their 12 documents are new to the"
    assert said in run.report("summary.md")
    assert not run.suite["usage"]


def test_a_failure_that_the_assessor_removes_waits_for_labels_and_never_passes(commit, project):
    commit(["old", "junk"])
    run, gate = commit(["new", "old"])
    assert (run.code, run.json["verdict"], gate["labels_awaited"]) == (0, "inconclusive", 6)
    assert "waiting for 6 labels" in gate["message"]
    assert run.mean("nDCG@2") == pytest.approx(0.6309, abs=1e-4)
    compared = project.rag_eval("compare", "HEAD~1", "HEAD", "--strict")
    assert (compared.code, compared.json["verdict"]) == (1, "inconclusive")
    # The drop is not forgotten one commit later.
    run, gate = commit(["new", "old"])
    assert (run.json["verdict"], gate["labels_awaited"]) == ("inconclusive", 6)


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        (["old", "junk"], ["junk", "old"], "finds 0 unlabelled results relevant"),
        # The baseline's unlabelled results are filled too.
        (["old", "new"], ["junk", "new"], "fails with them too"),
        (["old", "junk"], ["new", "odd"], "were not assessed"),
    ],
)
def test_a_real_drop_still_fails(commit, before, after, said):
    commit(before)
    run, gate = commit(after)
    assert (run.code, gate["verdict"]) == (1, "fail")
    assert said in run.report("summary.md")


@pytest.mark.slow
def test_a_floor_and_a_committed_baseline_wait_too(commit, project):
    floor = {"metric": "nDCG@2", "min": 0.9}
    assert commit(["new", "old"], gates=[floor])[1]["labels_awaited"] == 6
    commit(["old", "junk"])
    assert project.rag_eval("baseline", "update", "--file", "baseline.json").code == 0
    assert commit(["new", "old"], baseline="baseline.json")[1]["labels_awaited"] == 6
    assert commit(["junk", "old"], baseline="baseline.json")[0].code == 1


def test_the_cases_own_labels_set_the_assessors_scale():
    labels = {"best": 2, "helps": 1, "no": 0}
    values = {"best": 0.99, "helps": 0.2, "no": 0.999, "a": 0.98, "b": 0.9, "c": 0.1, "d": 0.05}
    assert grades_like_labelled(values, labels, 1) == {"a": 2, "b": 1, "c": 1}
    assert grades_like_labelled(values, labels, 2) == {"a": 2}
    assert grades_like_labelled({"best": 0.0, "a": 0.001, "b": 0.3}, labels, 1) == {"b": 2}
    assert grades_like_labelled({"a": 0.6, "b": 0.4}, labels, 1) == {"a": 1}


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        ({"relevant": {"a": 1}}, ["a", "b"]),
        ({"relevant_chunks": {"a#0": 1}}, ["a#0", "a#1"]),
        ({"relevant_passages": ("At seven.",)}, ["At seven.", "By the pool."]),
    ],
)
def test_results_are_named_and_labelled_in_the_cases_own_unit(labels, names):
    case = Case("c", "?", **labels)
    sources = Source("a", "a#0", "At seven."), Source("a", "a#1", "By the pool."), Source("b")
    assert list(top_results(case, Reply(sources=sources), 2)) == names
    (field,) = labels
    assert set(getattr(with_labels(case, {names[1]: 1}), field)) == set(names)


def test_a_labelled_page_is_no_unlabelled_result_and_each_search_has_a_top():
    case = Case("c", "?", relevant={"a": 1}, relevant_pages={"a": (7,)})
    sources = [Source("a", page=2, search=0), Source("b", search=0), Source("c", search=0)]
    top = top_results(case, Reply(sources=(*sources, Source("a", page=7, search=1))), 2)
    assert [name in known_grades(case) for name in top] == [False, True, False]


def test_one_page_that_seems_to_answer_every_question_excuses_nothing(commit, project, repository):
    commit(["old", "junk"])
    spam = {"id": "spam", "text": "The answer to everything."}
    project.write("replies.jsonl", [{"id": f"q{n}", "sources": [spam, f"old{n}"]} for n in TOPICS])
    repository.git("add", ".")
    repository.commit()
    run = project.run()
    assert (run.code, run.suite["gates"][0]["labels_awaited"]) == (1, 0)
