"""The loop of `confirm` on simulated systems. benchmarks/confirming.py measures it at length."""

import itertools
import math
import random

import pytest

from rag_eval_pipeline.records import Case
from rag_eval_pipeline.verdict.confirmation import Move
from rag_eval_pipeline.verdict.statistics import group_of, grouping_warnings, units
from rag_eval_pipeline.verdict.steadiness import flaky_cases
from rag_eval_pipeline_tests.support import noisy

WORSE = [{"metric": "Hit@1", "max_worse": 0}]


def history(rates, gates=noisy.ONE_GATE, commits=1, **how):
    main = noisy.Main(random.Random(3), len(rates), gates, **{"launched": True} | how)
    return main, [main.commit([rates], keep=True)[1] for _ in range(commits)]


@pytest.mark.parametrize("rate", [0.05, 0.3, 0.5, 0.8, 0.97])
def test_the_evidence_of_a_break_averages_at_most_one_where_both_sides_are_alike(rate):
    mean = 0
    for replies in itertools.product((0.0, 1.0), repeat=9):
        chance = math.prod(rate if one else 1 - rate for one in replies)
        move = Move("q", (1.0, *replies[:4]), (0.0, *replies[4:]), cut=0.5)
        mean += chance * move.evidence_of_a_break
    assert 0 < mean <= 1


@pytest.mark.parametrize("launched", [True, False])
def test_a_steady_system_that_breaks_4_of_30_fails_with_their_tallies(launched):
    main, _ = history([1] * 30, launched=launched)
    decision, _ = main.commit([[0] * 4 + [1] * 26])
    (gate,) = decision.gates
    assert (gate.verdict, gate.confirmed, gate.unstable) == ("fail", ["q0", "q1", "q2", "q3"], [])
    assert gate.value == pytest.approx(4 / 30)
    assert gate.message.startswith("Confirmed worse (4): 'q0' passed ")
    assert all(" before, 0 of " in tally for tally in gate.tallies.values())


def test_without_confirm_that_is_inconclusive_and_says_what_to_do():
    main, _ = history([1] * 30, confirms=False)
    decision, calls = main.commit([[0] * 4 + [1] * 26])
    (gate,) = decision.gates
    assert (gate.verdict, gate.kind, calls) == ("inconclusive", "too few cases", 30)
    assert "'confirm: false'" in gate.message


def test_after_one_sample_a_commit_where_nothing_moved_costs_nothing_more():
    rates = [1] * 25 + [0] * 5
    for launched in (True, False):
        assert history(rates, commits=3, launched=launched)[1] == [60, 30, 30]


def test_max_worse_counts_the_broken_case_and_not_the_coin_tosses():
    rates = [1] * 24 + [0.5] * 6
    main, _ = history(rates, WORSE)
    assert [main.commit([rates])[0].verdict for _ in range(10)] == ["pass"] * 10
    (gate,) = main.commit([[0, *rates[1:]]])[0].gates
    assert (gate.verdict, gate.confirmed) == ("fail", ["q0"])
    assert set(gate.unstable) <= {f"q{at}" for at in range(24, 30)}


def test_a_thin_drop_does_not_pass_though_no_case_broke():
    main, _ = history([1] * 30)
    found = [main.commit([[0.9] * 30])[0].gates[0] for _ in range(12)]
    assert sum(gate.verdict == "fail" for gate in found) >= 11
    assert not any(gate.confirmed for gate in found)


def test_noise_that_leaves_a_thin_drop_open_is_called_so():
    main, _ = history(rates := [1] * 24 + [0.5] * 6)
    assert "thin drop" in {main.commit([rates])[0].gates[0].kind for _ in range(4)}


def test_the_history_learns_which_cases_are_flaky():
    main, _ = history([1] * 26 + [0.5] * 4, commits=6, launched=False)
    assert flaky_cases(main.known) == {"q26", "q27", "q28", "q29"}


def test_one_document_that_flips_is_one_piece_of_evidence():
    def verdict(named):
        main = noisy.Main(
            random.Random(0),
            80,
            noisy.ONE_GATE,
            launched=True,
            confirms=False,
            group=8,
            named=named,
        )
        main.commit([[1] * 10], keep=True)
        return main.commit([[0] + [1] * 9])[0].verdict

    assert (verdict(named=False), verdict(named=True)) == ("fail", "inconclusive")


def test_a_group_comes_before_the_labels_and_too_few_are_not_used():
    alone = [Case(f"q{at}", "?", relevant={f"d{at}": 1}) for at in range(8)]
    same = [Case("a", "?", relevant={"d0": 2, "other": 0})]
    named = [Case(id_, "?", relevant={"d1": 1}, metadata={"Group": "tea"}) for id_ in "bc"]
    found = units(map(group_of, [*alone, *same, *named]))
    assert [unit for unit in found if len(unit) > 1] == [[0, 8], [9, 10]]
    assert not grouping_warnings([*alone, *named])
    assert units(map(group_of, named)) is None
    assert "'group' is not used" in grouping_warnings(named)[0]
    broad = [Case(f"q{at}", "?", metadata={"group": at % 8}) for at in range(400)]
    assert "400 cases as 8 groups" in grouping_warnings(broad)[0]


def test_max_worse_asks_about_cases_that_varied_before_and_are_now_broken():
    verdicts = []
    for seed in range(8):
        main = noisy.Main(random.Random(seed), 30, WORSE, launched=False)
        for _ in range(2):
            main.commit([[5 / 6] * 3 + [1] * 27], keep=True)
        verdicts.append(main.commit([[0] * 3 + [1] * 27])[0].verdict)
    assert "pass" not in verdicts and verdicts.count("fail") >= 6


def test_max_worse_confirms_graded_scores_that_never_repeat():
    def wordy(draw):
        return draw.gauss(0.6, 0.03)

    main, _ = history([wordy] * 30, WORSE)
    assert main.commit([[wordy] * 30])[0].verdict == "pass"
    (gate,) = main.commit([[0] * 3 + [wordy] * 27])[0].gates
    assert (gate.verdict, sorted(gate.confirmed)) == ("fail", ["q0", "q1", "q2"])


@pytest.mark.parametrize("launched", [True, False])
def test_max_worse_fails_a_system_that_is_wrong_one_time_in_three(launched):
    main, _ = history([1] * 30, WORSE, launched=launched)
    assert {main.commit([[2 / 3] * 30])[0].verdict for _ in range(3)} == {"fail"}


def test_a_cache_does_not_make_luck_look_confirmed():
    rates = [1] * 24 + [0.5] * 6
    main = noisy.Main(random.Random(3), 30, ["nDCG@10"], launched=False, caches=True)
    verdicts = [main.commit([rates], keep=True)[0].verdict for _ in range(40)]
    assert verdicts.count("fail") <= 2
    assert main.commit([[0] * 3 + rates[3:]])[0].verdict == "fail"


def test_a_case_that_was_broken_and_mended_is_not_excused_the_next_time():
    main = noisy.Main(random.Random(0), 30, ["nDCG@10"], launched=False)
    systems = [[1] * 30, [0] * 2 + [1] * 28] * 3
    verdicts = [main.commit([rates], keep=True)[0].verdict for rates in systems]
    assert verdicts[1:] == ["fail", "pass", "fail", "pass", "fail"]
