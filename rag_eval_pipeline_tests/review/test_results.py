"""Labelling retrieved results, from the queue to the next run."""

import msgspec
import pytest
import yaml

from rag_eval_pipeline.records import Case
from rag_eval_pipeline.review.queue import choices_for
from rag_eval_pipeline.review.session import View
from rag_eval_pipeline_tests.support.reviews import SIZE, card_of, grade


def documents(session):
    return [card.subject.document for card in session.state().waiting]


def test_labels_turn_the_verdict_as_a_run_would_and_ask_no_target(desk):
    assert desk.evaluate_both().verdict == "fail"
    for replies in (desk.project.root / "runs").iterdir():
        replies.unlink()
    stored = set((desk.project.store / "objects").iterdir())
    with desk.session() as session:
        assert session.state().outlook.verdict == "fail"
        # farN lies below the gate's cut-off. The assessor's favourite leads.
        assert documents(session)[0] == "new3"
        assert sorted(documents(session)) == [f"new{n}" for n in range(SIZE)]
        for card in session.state().waiting:
            grade(session, card, 1)
        assert not session.state().scored
        outlook = session.outlook()
        assert session.state().scored
    assert set((desk.project.store / "objects").iterdir()) == stored
    run = desk.rescore()
    assert outlook.verdict == run.suite["verdict"] == "pass"
    assert [gate.message for gate in outlook.gates] == [run.suite["gates"][0]["message"]]
    assert {(label.by, label.origin) for label in desk.labels()} == {("Ada", "person")}


def test_both_sides_are_queued_alike_and_a_label_counts_for_the_baseline_too(desk):
    gates = [{"metric": "nDCG@3", "max_worse": 0}]
    desk.configure(metrics=["nDCG@3"], gates=gates)
    desk.evaluate(lambda n: {"sources": [f"old{n}", f"far{n}", "far7"]})
    assert desk.evaluate(lambda n: {"sources": [f"old{n}", f"new{n}", "far7"]}).verdict == "pass"
    with desk.session() as session:
        cards = session.state().waiting
        # far7 has the same rank on both sides, so its label moves no gate.
        assert [card.subject.document for card in cards[-7:]] == ["far7"] * 7
        first = {card.subject.document: card for card in cards[:-7]}
        assert {"far0", "new0"} <= first.keys()
        shown = [msgspec.to_builtins(first[id_].shown) for id_ in ("far0", "new0")]
        assert str(shown[0]).replace("far0", "new0") == str(shown[1])
        grade(session, first["far0"], 1)
        assert session.outlook().verdict == "fail"
    assert desk.rescore().suite["gates"][0]["failing_cases"] == ["q0"]


def test_a_baseline_that_the_run_evaluated_is_found_without_asking_again(desk):
    desk.configure(baseline={"evaluate": True})
    base = desk.repository.commit()
    rows = [{"id": f"q{n}", "sources": [f"old{n}"]} for n in range(SIZE)]
    replies = desk.project.write(f"runs/{base}.jsonl", rows)
    desk.repository.git("checkout", "-q", "-b", "change")
    assert desk.evaluate(lambda n: {"sources": [f"new{n}"]}).baseline_sha == base
    replies.unlink()
    with desk.session() as session:
        state = session.state()
    assert (state.outlook.verdict, state.compared[-10:]) == ("fail", base[:10])


def test_a_skip_only_orders_the_queue_and_a_suggestion_is_noted(desk):
    desk.evaluate_both()
    with desk.session() as session:
        first, second = session.state().waiting[:2]
        assert session.suggestion(first.subject).verdict == "Relevant"
        assert session.suggestion(second.subject).verdict == "Not relevant"
        assert session.state(View(skipped=(second.id, first.id))).waiting[-2:] == [second, first]
        assert not desk.label_file.exists()
        grade(session, second, 0, hinted=True)
        assert [(label.id, label.grade, label.hinted) for label in desk.labels()] == [
            (second.id, 0, True)
        ]
        with pytest.raises(ValueError, match="not one of its grades"):
            grade(session, first, 2)


def test_any_label_can_be_found_opened_and_changed(desk):
    desk.evaluate_both()
    with desk.session("Bo") as session:
        for n in range(SIZE):
            grade(session, card_of(session, f"new{n}"), 1)
    desk.set_corpus(new1="Another text.")
    desk.set_cases(q2={"question": "Another question?"})
    desk.evaluate(lambda n: {"sources": [f"far{n}"]})
    with desk.session() as session:
        state = session.state(View(lines=3))
        assert ([entry.about for entry in state.history], state.older) == (
            ["new7", "new6", "new5"],
            5,
        )
        found = (session.state(View(search=f"NEW{n} bo")).history for n in range(3))
        plain, edited, gone = (session.card(entry.subject) for (entry,) in found)
        assert (plain.given.by, plain.mine, plain.shown.texts) == ("Bo", None, ("Text of new0.",))
        assert (edited.shown.texts, edited.given) == (("Another text.",), None)
        assert gone.shown.gone and gone.given.grade == 1
        for card in (plain, edited, gone):
            grade(session, card, 0)
            assert session.card(card.subject).given.grade == 0
    assert sorted(label.by for label in desk.labels()) == ["Ada"] * 3 + ["Bo"] * SIZE


def test_a_label_on_changed_text_is_shown_again(desk):
    desk.evaluate_both()
    with desk.session() as session:
        grade(session, card_of(session, "new1"), 1)
        grade(session, card_of(session, "new2"), 1)
    desk.set_corpus(new1="Another text.", new2="Text   of\r\nnew2.")
    run = desk.rescore()
    assert run.mean("Hit@1") == 2 / SIZE
    assert "1 label (in 'q1') on a document that has been edited" in str(run.suite["warnings"])
    with desk.session() as session:
        assert "new2" not in documents(session)
        card = card_of(session, "new1")
        assert card.shown.texts == ("Another text.",)
        assert card.again.startswith("The text has changed since Ada labelled this")
        grade(session, card, 0)
    run = desk.rescore()
    assert run.mean("Hit@1") == 1 / SIZE and "edited" not in run.stderr

    desk.set_cases(q2={"question": "Another question?"})
    summary = desk.evaluate(lambda n: {"sources": [f"new{n}"]})
    assert summary.metrics["Hit@1"].mean == 0
    assert "the labels of 'q2' do not count: the question changed" in str(summary.warnings)
    with desk.session() as session:
        assert card_of(session, "new2").again.startswith("The question has changed")


def test_a_person_outranks_the_golden_set_and_any_model(desk):
    desk.evaluate_both()
    with desk.session() as session:
        cards = [card_of(session, f"new{n}") for n in range(3)]
        grade(session, cards[0], 0)
    with desk.session("some-model", origin="model") as session:
        for card in cards:
            grade(session, card, 1)
        assert {"new1", "new2"} <= set(documents(session))
    desk.set_cases(q0={"relevant": ["old0", "new0"]}, q1={"relevant": {"old1": 1, "new1": 0}})
    run = desk.rescore()
    hits = [case["id"] for case in run.report()["cases"] if case["scores"]["Hit@1"]["value"]]
    assert hits == ["q2"]
    assert "1 label (in 'q2') from a model" in str(run.suite["warnings"])
    assert "1 label (in 'q0') in place of a different one in the golden set" in str(
        run.suite["warnings"]
    )


def test_a_case_labelled_by_chunk_gets_labels_on_chunks(desk):
    desk.set_cases(lambda n: {"relevant_chunks": [f"old{n}#0"]})

    def reply(chunk):
        return lambda n: {
            "sources": [{"id": f"old{n}", "chunk_id": f"old{n}#{chunk}", "text": "of"}]
        }

    desk.evaluate(reply(0))
    desk.evaluate(reply(1))
    with desk.session() as session:
        card = card_of(session, "old5")
        assert (card.shown.texts, card.shown.document) == (("of",), "Text of old5.")
        grade(session, card, 1)
    assert desk.labels()[0].chunk == "old5#1"
    run = desk.rescore()
    assert run.mean("Hit@1") == 1 / SIZE and "edited" not in run.stderr


def test_it_finds_the_replies_after_the_labels_are_committed_or_changed(desk):
    desk.project.rag_eval("review", "--export", "q.csv").refused("nothing to review", "run")
    desk.evaluate_both()
    with desk.session() as session:
        grade(session, card_of(session, "new0"), 1)
    desk.repository.commit({desk.label_file.name: desk.label_file.read_text()})
    for document in ("new1", "new2"):
        with desk.session() as session:
            assert session.run.commit.key == desk.sha
            grade(session, card_of(session, document), 1)
    assert desk.repository.git("diff", "--numstat").startswith("2\t0\t")


def test_two_suites_are_reviewed_as_compare_sets_them_against_each_other(project):
    suite = {"corpus": "corpus.jsonl", "cases": "cases.jsonl", "metrics": ["Hit@1"]}
    suite["gates"] = [{"metric": "Hit@1", "max_worse": 0}]
    project.configure()
    suites = {name: suite | {"target": {"type": "file", "path": f"{name}.jsonl"}} for name in "ab"}
    project.write("rag-eval.yaml", yaml.safe_dump({"suites": suites}))
    for name, first in (("a", "tea"), ("b", "cocoa")):
        ids = {"steep": first, "roast": "coffee", "pods": "cocoa"}
        project.write(f"{name}.jsonl", [{"id": id_, "sources": [ids[id_]]} for id_ in ids])
    project.run()
    project.rag_eval("review", "--export", "q.csv").refused("--suite: a, b")
    assert (
        project.rag_eval("review", "a", "b", "--export", "q.csv", "--no-assessor").json["rows"] == 1
    )
    sheet = project.root / "q.csv"
    sheet.write_text(sheet.read_text().replace(",,,", ",,1,", 1))
    assert project.rag_eval("compare", "a", "b").json["verdict"] == "fail"
    assert project.rag_eval("review", "a", "b", "--import", "q.csv").json["imported"] == 1
    assert project.rag_eval("compare", "a", "b").json["verdict"] == "pass"


@pytest.mark.parametrize(
    ("used", "min_grade", "expected"),
    [
        ([], 1, {0: "Not relevant", 1: "Relevant"}),
        ([2], 1, {0: "Not relevant", 1: "Relevant", 2: "Highly relevant"}),
        ([1, 3], 2, {0: "Not relevant", 1: "Related", 2: "Relevant", 3: "Highly relevant"}),
        ([10, 100], 1, {0: "Not relevant", 10: "Relevant", 100: "Highly relevant"}),
    ],
)
def test_results_are_graded_on_the_scale_of_the_golden_set(used, min_grade, expected):
    case = Case("c", "q", relevant={str(value): value for value in used})
    assert {one.grade: one.name for one in choices_for([case], min_grade)["result"]} == expected
