"""Marking answers and questions, and what that does to the judge's figures."""

import random
from statistics import fmean

import pytest

from rag_eval_pipeline.review.session import View
from rag_eval_pipeline.verdict.corrected_mean import Marks, correct
from rag_eval_pipeline_tests.support.reviews import Desk, card_of, grade

JUDGED = {
    "metrics": ["answer_correctness"],
    "gates": [{"metric": "answer_correctness", "max_worse": 0, "blocking": True}],
}


def answering(project, repository, size, **suite):
    desk = Desk(project, repository, size, **JUDGED | suite)
    desk.set_cases(lambda n: {"answers": [f"{n}"]})
    return desk


@pytest.mark.parametrize("baseline", [None, "baseline.json"])
def test_a_persons_verdict_replaces_the_judges_on_both_sides(project, repository, baseline):
    desk = answering(project, repository, 4)
    desk.evaluate(lambda n: {"answer": f"It is surely {n}."})
    project.rag_eval("calibrate").refused("no answer that a person has marked")
    if baseline:
        project.rag_eval("baseline", "update", "--file", baseline)
        desk.configure(**JUDGED, baseline=baseline)
    summary = desk.evaluate(lambda n: {"answer": "Two." if n == 2 else f"It is surely {n}."})
    assert summary.verdict == "fail"
    with desk.session() as session:
        cards = session.state().waiting
        texts = {card.shown.texts[0]: card for card in cards}
        assert set(list(texts)[:2]) == {"Two.", "It is surely 2."} and len(cards) == 5
        assert session.suggestion(texts["Two."].subject).verdict == "Wrong"
        grade(session, texts["Two."], 1)
        # Both sides gave this answer, so calling it wrong is no drop.
        grade(session, texts["It is surely 0."], 0)
        assert session.outlook().verdict == "pass"
    run = desk.rescore()
    assert (run.suite["verdict"], run.mean("answer_correctness")) == ("pass", 0.75)
    score = run.report()["cases"][2]["scores"]["answer_correctness"]
    assert score["note"].startswith("A person marked this answer correct. The judge did not agree")

    calibrated = project.rag_eval("calibrate").json
    assert (calibrated["n"], calibrated["accuracy"]) == (2, 0)

    desk.set_cases(lambda n: {"answers": ["Twenty" if n == 2 else f"{n}"]})
    assert desk.rescore().mean("answer_correctness") == 0.5
    with desk.session() as session:
        again = [card.shown.texts for card in session.state().waiting if card.again]
        assert again == [("Two.",)]


def test_a_random_sample_corrects_the_mean_in_every_report(project, repository):
    desk = answering(project, repository, 60)
    # The judge passes every answer, and people pass every other one.
    summary = desk.evaluate(lambda n: {"answer": f"It is surely {n}"})
    assert summary.metrics["answer_correctness"].corrected is None
    with desk.session() as session:
        marks = {card.id: int(card.shown.texts[0][-1]) % 2 for card in session.state().waiting[:30]}
        for card in session.state().waiting[:30]:
            grade(session, card, marks[card.id])
        sentence = session.outlook().corrected
    run = desk.rescore()
    found = run.suite["metrics"]["answer_correctness"]["corrected"]
    assert (found["sample"], found["cases"], found["judged"]) == (30, 60, 1)
    assert found["mean"] == pytest.approx(fmean(marks.values()))
    assert found["interval"][0] < 0.5 < found["interval"][1] < 0.8
    calibration = run.suite["models"]["answer_correctness"]["calibration"]
    assert (calibration["n"], calibration["false_pass_rate"]) == (30, 1)
    assert "little better than chance" in run.stderr
    for text in (run.stderr, run.report("summary.md").replace("\\", ""), run.report("report.html")):
        assert sentence in " ".join(text.split())

    # Only the answers that stayed the same are marked now, and they are no random sample.
    summary = desk.evaluate(lambda n: {"answer": f"It is surely {n}" if n % 2 else "No idea."})
    assert summary.metrics["answer_correctness"].corrected is None


def population(chance, size, right, false_pass, false_fail):
    people = [chance.random() < right for _ in range(size)]
    return [(one != (chance.random() < (false_fail if one else false_pass)), one) for one in people]


@pytest.mark.parametrize("shape", [(84, 0.5, 0.1, 0.1), (300, 0.9, 0.6, 0), (100, 0.3, 0.02, 0.02)])
def test_the_interval_covers_peoples_mean(shape):
    chance, covered = random.Random(0), []
    for _ in range(60):
        rows = population(chance, *shape)
        marks = [
            Marks(judge, person if at < 30 else None) for at, (judge, person) in enumerate(rows)
        ]
        low, high = correct(marks).interval
        covered.append(low - 1e-9 <= fmean(person for _, person in rows) <= high + 1e-9)
    assert fmean(covered) >= 0.9


def test_the_estimate_weighs_each_verdict_of_the_judge_by_how_often_it_was_right():
    sample = [Marks(True, True)] * 6 + [Marks(True, False)] * 2 + [Marks(False, False)] * 3
    sample += [Marks(False, True)]
    rest = [Marks(True, None)] * 20 + [Marks(False, None)] * 8
    assert correct(sample + rest).mean == pytest.approx((7 + 20 * 6 / 8 + 8 * 1 / 4) / 40)
    assert correct(sample).interval == (7 / 12, 7 / 12)
    assert correct(sample[:9] + rest) is None
    # Doubtful answers further on are no part of the sample.
    assert correct(sample + rest + [Marks(True, False)] * 5).sample == 12
    # A skipped one may be either.
    assert correct([Marks(True, None), *sample]).interval == (7 / 13, 8 / 13)


def test_imported_questions_get_a_reference_or_are_set_aside(desk):
    imported = {"relevant": [], "tags": ["to-review"], "metadata": {"rejected_answer": "Bad."}}
    desk.set_cases(q0=imported, q1=imported, q2=imported, q3=imported)
    desk.configure(metrics=["Hit@1", "exact_match", "abstention"], gates=[])
    desk.evaluate(
        lambda n: {"answer": "Bad." if n == 1 else f"Answer {n}.", "sources": [f"new{n}"]}
    )
    with desk.session() as session:
        cards = session.state().waiting
        assert [card.subject.kind for card in cards] == ["question"] * 4 + ["result"] * 8
        assert (cards[0].shown.texts, cards[0].shown.rejected) == (("Answer 0.",), "Bad.")
        assert cards[1].shown.texts == ()
        with pytest.raises(ValueError, match="right answer is missing"):
            grade(session, cards[1], 1)
        grade(session, cards[0], 1, answer="Answer 0.")
        grade(session, cards[1], 1, answer="Good.")
        grade(session, cards[2], 2)
        grade(session, cards[3], 0)
        assert {card.subject.document for card in session.state().waiting}.isdisjoint(
            {"new2", "new3"}
        )
    cases = desk.rescore().report()["cases"]
    assert [case["references"] for case in cases[:4]] == [["Answer 0."], ["Good."], [], []]
    assert [case["scores"]["exact_match"].get("value") for case in cases[:2]] == [1, 0]
    assert cases[2]["scores"]["abstention"]["value"] == 0


def test_it_says_how_many_answers_the_corrected_mean_and_the_gate_still_need(project, repository):
    desk = answering(project, repository, 40)
    desk.evaluate(lambda n: {"answer": f"It is surely {n}"})
    with desk.session() as session:
        assert session.outlook().sample == (
            "It needs 10 more answers of its random sample for a first figure, "
            "and 30 for the whole sample."
        )
        for count, sentence in ((10, "needs 20 more answers."), (20, "is complete.")):
            for card in session.state().waiting[:count]:
                grade(session, card, 1)
            assert session.outlook().sample == f"Its random sample {sentence}"
            assert session.outlook().corrected
    desk.evaluate(lambda n: {"answer": "No idea." if n == 3 else f"It is surely {n}"})
    with desk.session() as session:
        while not session.outlook().settled:
            card = session.state().waiting[0]
            assert card.shown.question == "Question 3?"
            grade(session, card, 1)
        assert session.outlook().verdict == "pass" and session.state().waiting


def test_a_bare_question_stays_until_it_has_an_answer_and_then_brings_answers(project, repository):
    desk = answering(project, repository, 2)
    desk.set_cases(q0={"relevant": []}, q1={"answers": ["1"]})
    desk.evaluate(lambda n: {"answer": "Surely.", "sources": [f"new{n}"]})
    with desk.session() as session:
        grade(session, card_of(session, "new0"), 0)
    with desk.session() as session:
        (card,) = session.state(View("question")).waiting
        grade(session, card, 1, answer="Zero.")
        session.outlook()
        answers = session.state(View("answer")).waiting
        assert {card.shown.references for card in answers} == {("Zero.",), ("1",)}
