"""When to stop: "settled" must hold whatever the labels that are still open."""

import random

import pytest

from rag_eval_pipeline_tests.support.reviews import SIZE, Desk, card_of, grade


def gate_of(session):
    (gate,) = session.outlook().gates
    return gate.verdict, gate.level, gate.open


def test_it_counts_down_to_settled_and_keeps_the_start(desk):
    desk.evaluate_both()
    with desk.session() as session:
        assert gate_of(session) == ("fail", "worse by 1.0000", SIZE)
        assert session.outlook().prospect == "8 open items can still change it."
        for card in session.state().waiting[:-1]:
            grade(session, card, 1)
        assert gate_of(session)[1:] == ("worse by 0.1250", 1) and not session.outlook().settled
        grade(session, session.state().waiting[0], 1)
        assert gate_of(session) == ("pass", "no change", 0) and session.outlook().settled
        assert session.state().began.gates[0].level == "worse by 1.0000"


def test_a_failure_that_no_label_can_undo_is_settled_while_items_are_open(desk):
    desk.configure(gates=[{"metric": "Hit@1", "max_worse": 1}])
    desk.evaluate_both()
    with desk.session() as session:
        grade(session, card_of(session, "new0"), 0)
        assert gate_of(session) == ("fail", "8 questions worse", SIZE - 1)
        grade(session, card_of(session, "new1"), 0)
        assert session.outlook().settled and len(session.state().waiting) == SIZE - 2


def test_a_result_that_both_sides_rank_alike_counts_only_where_they_differ_below_it(desk):
    desk.configure(metrics=["Hit@2"], gates=[{"metric": "Hit@2", "max_worse": 0}])
    desk.evaluate(lambda n: {"sources": [f"far{n}", f"old{n}"]})
    desk.evaluate(lambda n: {"sources": [f"far{n}", "new5" if n == 5 else f"old{n}"]})
    with desk.session() as session:
        first = {card.subject.document for card in session.state().waiting[:2]}
        assert (gate_of(session)[2], first) == (2, {"far5", "new5"})
        grade(session, card_of(session, "far5"), 1)
        assert gate_of(session) == ("pass", "0 questions worse", 0)


def test_results_that_cannot_be_shown_do_not_settle_it(desk):
    desk.configure(corpus=None)
    desk.evaluate_both()
    with desk.session() as session:
        assert not session.outlook().settled
        assert session.outlook().prospect.startswith("8 results could change it, but cannot be")


@pytest.mark.parametrize("seed", range(2))
def test_a_settled_gate_never_moves_again(project, repository, seed):
    chance, desk = random.Random(seed), Desk(project, repository, 8)
    gates = [
        {"metric": "nDCG@3", "max_drop": 0.2},
        {"metric": "Hit@2", "max_worse": 1},
        {"metric": "Recall@2", "max_worse": 2},
        {"metric": "MRR@3", "min": 0.65},
    ]
    desk.configure(metrics=[gate["metric"] for gate in gates], gates=gates)
    desk.set_cases(q0={"relevant": []})
    for _ in range(2):
        desk.evaluate(lambda n: {"sources": chance.sample([f"old{n}", f"new{n}", f"far{n}"], 3)})
    settled, early = {}, 0
    with desk.session() as session:
        while cards := session.state().waiting:
            grade(session, chance.choice(cards), chance.randint(0, 1))
            for gate in session.outlook().gates:
                if not gate.open:
                    settled.setdefault(gate.name, gate.verdict)
                    early += len(cards) > 1
                assert settled.get(gate.name, gate.verdict) == gate.verdict
    assert len(settled) == len(gates) and early
