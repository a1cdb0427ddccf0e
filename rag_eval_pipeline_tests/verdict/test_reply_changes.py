import pytest

from rag_eval_pipeline.records import Case, Reply, Source
from rag_eval_pipeline.verdict.changes import reply_changes


def reply(ids, answer="At seven.", abstained=None):
    return Reply(answer, abstained, tuple(map(Source, ids)))


def test_each_kind_of_change_is_found_and_the_largest_comes_first():
    after = {
        "same": reply("aabcd", " at  SEVEN."),
        "swapped low": reply("abdc"),
        "swapped high": reply("bacd"),
        "replaced": reply("wxyd"),
        "reworded": reply("abcd", "At eight."),
        "refuses": reply("abcd", "", abstained=True),
        "failed": None,
    }
    cases = [Case(id_, "?") for id_ in [*after, "added"]]
    found = reply_changes(cases, dict.fromkeys(after, reply("abcd")), after)
    order = ["refuses", "replaced", "reworded", "swapped high", "swapped low"]
    assert [change.id for change in found.largest] == order
    assert (found.cases, found.changed, found.overlap) == (6, 5, pytest.approx((5 + 1 / 4) / 6))
    assert (found.new_top, found.largest[1].top) == (["replaced", "swapped high"], ("a", "w"))
    assert (found.changed_answers, found.new_refusals) == (["reworded"], ["refuses"])


@pytest.mark.parametrize("labels", [{}, {"relevant": ["z"]}])
def test_a_run_and_compare_say_what_changed_where_no_score_moved(project, repository, labels):
    project.write("cases.jsonl", [{"id": id_, "question": f"{id_}?"} | labels for id_ in "pq"])
    project.configure(corpus=None, target={"type": "file", "path": "replies.jsonl"})
    project.write(".gitignore", ".rag-eval\n")
    for sources, answer in ((["a", "b"], "At seven."), (["b", "c"], "I don't know.")):
        rows = [{"id": "p", "sources": sources, "answer": answer}, {"id": "q", "sources": ["a"]}]
        project.write("replies.jsonl", rows)
        repository.git("add", ".")
        repository.commit()
        run = project.run()
        assert run.code == 0, run.stderr
    assert ("Nothing was scored" in run.stderr) == (not labels)
    assert run.suite["comparison"]["replies"]["new_refusals"] == ["p"]
    compared = project.rag_eval("compare", "HEAD~1", "HEAD")
    for text in (run.stderr, run.report("summary.md"), compared.stderr):
        words = " ".join(text.split())
        assert "1 of 2 cases: a new refusal for 1, a new top result for 1." in words
        assert "overlap by 75%" in words and "now refuses; top result a → b" in words
