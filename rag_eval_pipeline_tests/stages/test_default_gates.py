"""A suite with only cases and a target."""

import re

import pytest

from rag_eval_pipeline_tests.support.deployed import failed
from rag_eval_pipeline_tests.support.histories import History

REFUSAL = "I don't know."


def set_cases(deployed, size, **labels):
    rows = ({"id": f"q{n}", "question": f"Question {n}?"} for n in range(size))
    deployed.project.write(
        "cases.jsonl", [row | {k: f(n) for k, f in labels.items()} for n, row in enumerate(rows)]
    )


@pytest.mark.parametrize("size", [10, 1000])
def test_cases_that_trade_places_pass_and_breaks_alone_fail(deployed, size):
    set_cases(deployed, size, relevant=lambda n: [f"d{n}"])
    first = deployed.evaluate([0, 1], CI="true")[1]
    assert (first.code, first.json["verdict"]) == (0, "inconclusive")
    _, traded = deployed.evaluate([2, 3])
    gate = traded.suite["gates"][0]
    assert (traded.json["verdict"], gate["failing_cases"]) == ("pass", ["q2", "q3"])
    assert sorted(gate["better"]) == ["q0", "q1"]
    assert failed(deployed.evaluate([2, 3, 4])[1])["confirmed"] == ["q4"]


def test_with_no_baseline_they_never_stop_ci(deployed):
    deployed.commit()
    deployed.git("switch", "-q", "-c", "feature")
    assert deployed.evaluate((), CI="true")[1].code == 0


def test_an_empty_list_is_no_gate_and_default_can_be_added_to(deployed):
    deployed.configure(metrics=["Hit@1", "latency_ms"], gates=["default", {"max_removed": 0}])
    names = [gate["name"] for gate in deployed.evaluate()[1].suite["gates"]]
    assert names == ["max_removed 0", "Hit@1 no worse"]
    deployed.configure(gates=[])
    _, finished = deployed.evaluate(range(40))
    assert (finished.code, finished.suite["gates"]) == (0, [])


def test_they_see_as_deep_as_the_target_returns(deployed):
    deployed.reply = lambda n: {
        "sources": [*map(str, range(14)), *[f"d{n}"] * (n not in deployed.wrong)]
    }
    deployed.evaluate()
    assert failed(deployed.evaluate(range(3))[1])["metric"] == "Recall"


def test_a_field_that_vanishes_is_a_loss(deployed):
    deployed.evaluate()
    deployed.reply = lambda n: {"answer": "Yes."}
    assert "No reply has the field 'sources' any more" in failed(deployed.evaluate()[1])["message"]


def test_a_file_of_replies_is_held_by_a_test(project, repository):
    history = History(project, repository, size=40, gates=["default"])
    history.evaluate()
    assert [history.evaluate(broken=range(n))[1].json["verdict"] for n in (2, 10)] == [
        "inconclusive",
        "fail",
    ]


def test_a_steady_system_is_asked_little_more_than_once(deployed):
    for wrong in ([0, 1, 2, 3], [0, 1, 2, 3], [1, 2, 3, 4], [1, 2, 3, 4], [4], [4]):
        assert deployed.evaluate(wrong)[1].code == 0
    assert deployed.asked.total() <= 1.25 * 6 * 40


def test_outcomes_are_ordered_right_then_refused_then_wrong(deployed):
    def answering(right, refused):
        def reply(number):
            said = (
                REFUSAL
                if number in refused
                else f"It is {100 + number if number in right else 7} euros."
            )
            return {"answer": said}

        deployed.reply = reply
        return deployed.evaluate()[1]

    set_cases(
        deployed, 20, answerable=lambda n: n < 16, answers=lambda n: [f"{100 + n} euros"] * (n < 16)
    )
    answering(right=range(6), refused=range(8, 20))
    guessing = answering(right=range(6), refused=range(16, 20))
    gate, changes = failed(guessing), guessing.suite["comparison"]["metrics"]
    assert (gate["metric"], len(gate["failing_cases"])) == ("answer_outcome", 8)
    assert not any(change["better"] for change in changes.values())
    assert re.search(r">8 worse</a>, none better", guessing.report("report.html"))
    assert failed(answering(right=range(6), refused=range(8, 16)))["failing_cases"] == [
        f"q{n}" for n in range(16, 20)
    ]
    # A refusal in place of a wrong answer is a gain, but not in place of a right one.
    assert answering(right=range(6), refused=range(6, 20)).json["verdict"] == "pass"
    lost = answering(right=range(2), refused=range(2, 20))
    assert (
        "Answers got worse: 4 questions that had a right answer no longer get one." in lost.stderr
    )


def test_a_failed_gate_that_only_warns_is_never_plain_green(deployed):
    deployed.configure(metrics=["Hit@1"], gates=[{"metric": "Hit@1", "min": 1, "blocking": False}])
    _, finished = deployed.evaluate([0])
    assert (finished.code, finished.json["verdict"]) == (0, "pass")
    assert "Verdict: pass, with warnings." in finished.stderr
    assert "# drinks: pass, with warnings" in finished.report("summary.md")
    assert '<section class="verdict inconclusive">' in finished.report("report.html")


def test_a_tag_is_the_same_in_any_case(deployed):
    set_cases(
        deployed, 10, relevant=lambda n: [f"d{n}"], tags=lambda n: ["Critical" if n else "critical"]
    )
    deployed.configure(gates=[{"metric": "Hit@1", "min": 1, "each": True, "tag": "critical"}])
    assert failed(deployed.evaluate([3])[1])["failing_cases"] == ["q3"]


def test_text_that_is_newly_returned_costs_no_coverage(deployed):
    deployed.project.write(
        "docs.jsonl",
        [{"id": f"d{n}", "text": "It opens at seven. Bring a towel."} for n in range(10)],
    )
    set_cases(deployed, 10, required_evidence=lambda n: ["opens at seven"])
    deployed.configure(corpus="docs.jsonl", metrics=["retrieval_coverage"])
    deployed.evaluate()

    def with_text(number):
        text = "Bring a towel." if number < 5 or number in deployed.wrong else "It opens at seven."
        return {"sources": [{"id": f"d{number}", "text": text}]}

    deployed.reply = with_text
    _, finished = deployed.evaluate()
    assert (finished.json["verdict"], finished.mean("retrieval_coverage")) == ("pass", 0.5)
    assert failed(deployed.evaluate([9])[1])["failing_cases"] == ["q9"]


def test_headline_gate_and_list_count_the_same_cases(deployed):
    def reply(number):
        is_wrong = number in deployed.wrong or (
            number >= 30 and (deployed.asked[number] + number) % 2
        )
        return {"sources": ["other" if is_wrong else f"d{number}"]}

    deployed.reply = reply
    deployed.evaluate()
    _, finished = deployed.evaluate(range(5))
    gate = failed(finished)
    change = finished.suite["comparison"]["metrics"][gate["metric"]]
    assert (len(gate["failing_cases"]), change["worse"], -change["delta"]) == (5, 5, gate["value"])
    assert "confirmed worse in 5 of 40 cases" in finished.stderr.splitlines()[0]
    assert "Cases that got worse (5)" in finished.report("summary.md")


def test_a_check_that_breaks_in_a_later_reply_fails_its_case(deployed):
    deployed.configure(metrics=["Hit@1"], checks={"must_not_contain": ["hunter2"]})
    set_cases(deployed, 10, relevant=lambda n: [f"d{n}"])
    deployed.reply = lambda n: {
        "sources": [f"d{n}"],
        "answer": "hunter2" * (n == 3 and deployed.asked[n] > 1) + ".",
    }
    _, finished = deployed.evaluate()
    row = finished.report()["cases"][3]
    assert (finished.code, row["cause"], row["scores"]["checks"]["passed"]) == (
        1,
        "broke a check",
        False,
    )
