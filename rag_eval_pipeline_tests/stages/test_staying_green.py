"""Roundabout ways in which a system that got worse might stay green, or a sound one turn red."""

import pytest

from rag_eval_pipeline_tests.support.histories import History

MAX_WORSE = {"metric": "Hit@1", "max_worse": 0}


@pytest.fixture
def history(project, repository):
    return History(project, repository)


def test_earlier_good_attempts_do_not_hide_a_break(history, project):
    history.configure(gates=[{"metric": "Hit@1", "min": 0.7}])
    sha, _ = history.evaluate()
    history.set_replies(sha, broken=range(10))
    finished = project.run()
    assert finished.code == 1 and "newest attempt alone" in finished.stderr


def test_reading_one_file_twice_is_no_new_evidence(history, project):
    history.evaluate()
    history.evaluate(broken=range(3))
    again = project.run()
    assert (again.json["verdict"], again.suite["comparison"]["attempts"]) == (
        "inconclusive",
        [1, 1],
    )


def test_acceptance_covers_what_was_accepted_and_no_more(history, project):
    history.configure(gates=[MAX_WORSE])
    sha, _ = history.evaluate(broken=[0])
    project.rag_eval("baseline", "accept", sha, "--reason", "Known")
    history.set_replies(sha, broken=[0, 1])
    assert project.run("--fresh").suite["gates"][0]["failing_cases"] == ["q1"]


def test_a_fast_forward_does_not_launder_a_failure(history, repository):
    history.configure(gates=[MAX_WORSE])
    history.evaluate(broken=[0])
    good, _ = history.evaluate()
    history.evaluate(broken=[0])
    repository.git("switch", "-q", "-c", "feature")
    assert history.evaluate(broken=[0])[1].code == 0
    repository.git("switch", "-q", "-C", "main")
    _, finished = history.evaluate(broken=[0])
    assert (finished.code, finished.suite["baseline_sha"]) == (1, good)


def test_rewording_most_cases_does_not_disarm_the_gate(history):
    history.evaluate()
    history.set_cases(range(20), **{f"q{n}": {"question": f"New {n}?"} for n in range(16)})
    _, finished = history.evaluate(broken=range(20))
    assert finished.code == 2 and "max_worse" in finished.stderr


def test_a_gate_on_cases_that_the_anchor_lacks_holds_them_all_the_same(history):
    history.evaluate()
    history.set_cases(range(21), q20={"tags": ["new"]})
    history.evaluate()
    history.configure(gates=[MAX_WORSE | {"tag": "new"}])
    assert history.evaluate()[1].json["verdict"] == "pass"
    assert history.evaluate(broken=[20])[1].suite["gates"][0]["failing_cases"] == ["q20"]


def test_a_score_that_is_lost_counts_against_a_minimum(history, project):
    history.set_cases(range(2))
    history.configure(gates=[{"metric": "citation_validity", "min": 1}])
    for answers, code in ((["Yes [1].", "Yes [1]."], 0), (["Yes [1].", "Yes."], 1)):
        rows = [
            {"id": f"q{n}", "answer": text, "sources": ["d0"]} for n, text in enumerate(answers)
        ]
        project.write(f"runs/{history.commit()}.jsonl", rows)
        assert project.run().code == code


def test_an_exact_baseline_notices_that_retrieval_vanished(history, project):
    history.set_cases([0], q0={"answerable": True})
    history.configure(metrics=None, gates=[], baseline={"file": "b.json", "exact": True})
    replies = f"runs/{history.commit()}.jsonl"
    project.write(replies, [{"id": "q0", "answer": "Yes.", "sources": ["d0"]}])
    project.rag_eval("baseline", "update")
    project.write(replies, [{"id": "q0", "answer": "Yes."}])
    assert project.run().code == 1
    assert "was written" in project.rag_eval("baseline", "update").stderr


def test_a_failed_case_counts_once_however_often_it_was_asked(project, repository):
    project.write(
        "system.py", "def ask(question):\n    assert 'tea' not in question\n    return 'x'\n"
    )
    target = {"type": "python", "function": "system:ask"}
    project.configure(target=target, metrics=["latency_ms"], repeats=2, max_errors=1)
    repository.commit()
    assert project.run().code == 0
    assert project.rag_eval("baseline", "accept", "HEAD", "--reason", "Known").code == 0


def test_a_limit_that_cannot_be_missed_is_pointed_out(project):
    assert (
        "not as a percentage" in project.configure(gates=[{"metric": "MRR", "max": 5}]).run().stderr
    )


def test_a_gate_with_a_limit_and_a_margin_gives_both_reasons(project, repository):
    history = History(
        project, repository, gates=[{"metric": "Hit@1", "min": 0.9, "max_drop": 0.02}]
    )
    history.evaluate()
    (gate,) = history.evaluate(broken=range(8))[1].suite["gates"]
    assert "below the minimum of 0.9" in gate["message"] and "Worse by 0.4000" in gate["message"]
    assert sorted(gate["failing_cases"]) == [f"q{n}" for n in range(8)]


def test_accepting_names_the_limits_that_go_on_failing(project, repository):
    history = History(project, repository, gates=[MAX_WORSE, {"metric": "Hit@1", "min": 0.9}])
    history.evaluate()
    history.evaluate(broken=range(8))
    said = project.rag_eval("baseline", "accept", "HEAD", "--reason", "Cheaper").stderr
    assert "still fail 'Hit@1 min 0.9'." in said


def test_compare_counts_a_case_that_moved_both_ways_as_worse(project, repository):
    history = History(project, repository, size=1, gates=[], metrics=["Hit@1", "Recall@10"])
    history.set_cases([0], q0={"relevant": ["a", "b"]})
    commits = [history.commit(), history.commit()]
    for sha, sources in zip(commits, (["a"], ["x", "a", "b"]), strict=True):
        project.write(f"runs/{sha}.jsonl", [{"id": "q0", "sources": sources}])
    found = project.rag_eval("compare", *commits).suite
    assert ([one["id"] for one in found["worse"]], found["better"]) == (["q0"], [])
