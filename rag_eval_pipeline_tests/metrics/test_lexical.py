import json
from statistics import fmean

import pytest

from rag_eval_pipeline.metrics.base import Trial
from rag_eval_pipeline.metrics.similarity import ExactMatch, LexicalOptions, TokenF1
from rag_eval_pipeline.records import Case, Reply, Source
from rag_eval_pipeline_tests.support.prerequisites import shared_data
from rag_eval_pipeline_tests.support.similarity import measure, trial


@pytest.mark.parametrize(
    ("answer", "references", "exact", "f1"),
    [
        ("The  Eiffel Tower!", ["eiffel tower"], 1, 1),
        ("tower eiffel", ["eiffel tower"], 0, 1),
        ("red red red fox", ["red fox ran"], 0, 4 / 7),
        ("25 mg", ["2.5 mg"], 0, 0.5),
        ("18 °C", ["−18 °C"], 0, 0.5),
        ("35 days", ["3-5 days"], 0, 0.5),
        ("3–5 days", ["3-5 days."], 1, 1),
        ("12 cup", ["1/2 cup"], 0, 0.5),
        ("5", [".5"], 0, 0),
        ("25", ["2,5"], 0, 0),
        ("$1,000.", ["1000"], 1, 1),
        ("COVID-19", ["covid19"], 1, 1),
        ("another", ["other"], 0, 0),
        ("the", ["Paris", "a"], 0, 0),
        ("A.", ["a"], 1, 1),
        ("the", ["A"], 0, 0),
        ("?", ["."], 0, 0),
        ("九時。", ["九時"], 1, 1),
        ("l’aube", ["l'aube"], 1, 1),
        ("«Straße»…", ["strasse"], 1, 1),
        ("ＡＢＣ１２", ["abc12"], 1, 1),
        ("東京です", ["東京"], 0, 2 * 2 / (4 + 2)),
        ("2024年に開業", ["2024年"], 0, 2 * 2 / (5 + 2)),
        ("大阪", ["東京"], 0, 0),
        ("Hello! **Seven** [1]. I hope this helps!", ["Seven"], 1, 1),
        ("Seven", ["Seven.[rules.pdf#page=7]"], 1, 1),
        ("<think>Seven?</think>Eight", ["Seven"], 0, 0),
    ],
)
def test_values(answer, references, exact, f1):
    trials = [trial(answer, *references)]
    assert measure(ExactMatch, trials)[0].value == exact
    assert measure(TokenF1, trials)[0].value == pytest.approx(f1)


def test_the_best_reference_is_named_by_its_place_in_the_case():
    (found,) = measure(TokenF1, [trial("in May", " ", "June", "May", "may")])
    assert (found.value, found.detail) == (pytest.approx(2 / 3), {"reference": 2})


def test_no_answer_and_a_refusal_score_nothing():
    trials = [trial(answer, "", "no") for answer in (None, "", " \n")]
    found = measure(ExactMatch, [*trials, trial("no", "", "no", abstained=True)])
    assert [(one.value, one.detail) for one in found] == [(0, {"reference": 1})] * 4


@pytest.mark.parametrize(
    ("case", "why"),
    [
        (Case("c", "q"), "the case has no reference answer"),
        (Case("c", "q", (" ",)), "the case has no reference answer"),
        (Case("c", "q", ("Not known.",), answerable=False), "the case is unanswerable"),
        (Case("c", "q", ("Yes",)), None),
    ],
)
def test_applicability(case, why):
    assert TokenF1("token_f1", LexicalOptions()).why_not_applicable(case, 1) == why


def test_squads_own_rules_take_the_answer_as_it_came():
    trials = [trial("九時。", "九時"), trial("Hello! Seven", "seven"), trial("25", "2.5")]
    found = measure(TokenF1, trials, rules="squad")
    assert [one.value for one in found] == [0, pytest.approx(2 / 3), 1]


def test_the_id_of_a_source_in_brackets_is_a_citation():
    case, answer = Case("c", "q", ("Seven",)), "Seven [pool]"
    replies = Reply(answer, sources=(Source("pool"),)), Reply(answer, sources=(Source("gym"),))
    assert [one.value for one in measure(ExactMatch, [Trial(case, r) for r in replies])] == [1, 0]


def test_a_refusal_is_compared_with_a_reference_that_is_one():
    refusal = "The documents do not mention a sauna."
    assert measure(TokenF1, [trial(refusal, refusal, abstained=True)])[0].value == 1
    assert measure(TokenF1, [trial(refusal, "a sauna", abstained=True)])[0].value == 0


@pytest.mark.parametrize(
    ("system", "exact", "f1"), [("bert", 0.7411, 0.8018), ("bidaf-elmo", 0.6142, 0.6577)]
)
def test_the_figures_of_two_systems_on_squad(system, exact, f1):
    folder = shared_data("squad2")
    answers = json.loads((folder / "predictions" / f"{system}.json").read_bytes())
    rows = map(json.loads, (folder / "questions.jsonl").read_bytes().splitlines())
    trials = [trial(answers[row["id"]], *row["answers"]) for row in rows if row["answers"]]
    assert len(trials) == 5928
    for kind, expected in ((ExactMatch, exact), (TokenF1, f1)):
        assert (
            round(fmean(one.value for one in measure(kind, trials, rules="squad")), 4) == expected
        )
        assert fmean(one.value for one in measure(kind, trials)) == pytest.approx(
            expected, abs=1e-3
        )
