"""Whatever the history, a steady system 10 points under its branch's best level is failed.

benchmarks/histories.py runs many more, and shows that this fails without each of the rules.
"""

import pytest

from rag_eval_pipeline.history.onsets import onset_of
from rag_eval_pipeline.store.ledger import Onset
from rag_eval_pipeline_tests.support.history_machine import Histories, check_drawn_history


@pytest.fixture
def history():
    history = Histories()
    with history.stack:
        yield history


def standing(history, branch="main"):
    with history.workspace(tip := history.graph.tips[branch]) as workspace:
        return workspace.history("s").standings[tip]


def onset(history, branch="main"):
    with history.workspace(tip := history.graph.tips[branch]) as workspace:
        return onset_of(workspace.history("s"), tip)


def test_no_drawn_history_turns_a_worse_system_green():
    assert sum(map(check_drawn_history, range(25))) > 200


def test_a_branch_whose_first_run_failed_stays_held_to_the_commit_that_it_lost_to(history):
    history.begin(launched=True, gates="strict", now=False)
    for change, now in ((2, True), (0, False), (0, True), (0, True)):
        history.commit_on_main(change=change, now=now)
    assert standing(history).failed


def test_an_outage_does_not_make_a_steady_system_look_noisy(history):
    history.begin(launched=True, gates="strict", now=True)
    history.run_any_commit(back=0, how="outage", minutes=0)
    history.queue_two_changes(first=-2, second=0, lands=True)
    history.queue_two_changes(first=2, second=0, lands=True)
    assert standing(history).failed


def test_running_again_after_drift_does_not_fail_a_later_harmless_change(history):
    history.begin(launched=True, gates="default", now=True)
    history.queue_two_changes(first=2, second=-4, lands=True)
    history.the_world_drifts(cases=4)
    history.run_any_commit(back=0, how="again", minutes=0)
    history.queue_two_changes(first=0, second=0, lands=False)
    assert not standing(history, "queue").failed


def test_a_start_that_was_run_before_and_after_drift_is_not_taken_for_noisy(history):
    history.begin(launched=True, gates="default", now=True)
    history.queue_two_changes(first=2, second=2, lands=True)
    history.the_world_drifts(cases=2)
    history.run_any_commit(back=0, how="again", minutes=0)
    history.commit_on_a_feature(change=0, now=True)
    assert standing(history, "feature").shown.state == "pass"


def test_a_change_does_not_mend_a_branch_that_has_only_ever_been_red(history):
    history.begin(launched=True, gates="default", now=False)
    history.queue_two_changes(first=2, second=0, lands=True)
    history.commit_on_main(change=0, now=True)
    assert standing(history).failed


def test_a_gain_that_lands_on_a_red_branch_is_kept(history):
    history.begin(launched=True, gates="default", now=False)
    history.commit_on_main(change=1, now=True)
    history.commit_on_a_feature(change=-4, now=True)
    history.land_the_feature(how="fast-forward", now=False)
    history.commit_on_main(change=2, now=True)
    assert standing(history).failed


@pytest.mark.parametrize(("change", "stays_red"), [(0, False), (2, True)])
def test_an_acceptance_excuses_only_its_own_drop_from_a_commit_that_was_only_asked(
    history, change, stays_red
):
    history.begin(launched=True, gates="default", now=False)
    history.commit_on_main(change=2, now=True)
    history.commit_on_main(change=change, now=True)
    history.accept_a_commit(back=1)
    assert standing(history).failed == stays_red


def test_an_unevaluated_pull_shares_the_blame_for_losing_mains_only_evaluated_tip(history):
    history.begin(launched=False, gates="default", now=False)
    history.commit_on_main(change=-4, now=True)
    history.pull_and_push(change=0, now=False)
    history.commit_on_main(change=0, now=True)
    assert onset(history).unevaluated == 1


def test_changes_that_had_no_baseline_are_held_to_each_other_once_they_land(history):
    history.begin(launched=False, gates="default", now=False)
    history.commit_on_a_feature(change=0, now=True)
    history.commit_on_a_feature(change=2, now=True)
    history.land_the_feature(how="fast-forward", now=False)
    assert standing(history).failed


def test_replies_from_a_drift_that_has_passed_do_not_fail_their_commit(history):
    history.begin(launched=True, gates="strict", now=True)
    history.the_world_drifts(cases=4)
    history.commit_on_main(change=-1, now=True)
    history.run_any_commit(back=0, how="again", minutes=0)
    history.the_world_drifts(cases=0)
    history.run_any_commit(back=0, how="again", minutes=0)
    assert not standing(history).failed


def test_an_older_level_does_not_stand_in_for_cases_that_drifted(history):
    history.begin(launched=True, gates="strict", now=True)
    history.the_world_drifts(cases=4)
    history.commit_on_main(change=-2, now=True)
    history.force_push(rewords=False, change=-4, now=False)
    history.queue_two_changes(first=0, second=0, lands=True)
    assert not standing(history).failed


@pytest.mark.parametrize(("change", "stays_red"), [(0, False), (2, True)])
def test_a_baseline_that_had_an_outage_hides_no_loss_from_an_acceptance(history, change, stays_red):
    history.begin(launched=True, gates="default", now=False)
    history.commit_on_main(change=2, now=True)
    for how in ("outage", "again"):
        history.run_any_commit(back=1, how=how, minutes=0)
    history.commit_on_main(change=change, now=True)
    history.accept_a_commit(back=1)
    assert standing(history).failed == stays_red


def test_drift_that_one_change_saw_does_not_cost_a_later_change_its_gain(history):
    history.begin(launched=True, gates="strict", now=True)
    history.the_world_drifts(cases=4)
    history.queue_two_changes(first=0, second=0, lands=True)
    history.queue_two_changes(first=0, second=-2, lands=True)
    gain = history.graph.tips["main"]
    history.commit_on_main(change=2, now=True)
    with history.workspace(tip := history.graph.tips["main"]) as workspace:
        standings = workspace.history("s").standings
    assert (standings[gain].failed, standings[tip].failed) == (False, True)


def test_a_changes_gain_is_kept_though_unseen_drift_hides_it_from_the_anchor(history):
    history.begin(launched=True, gates="default", now=True)
    history.the_world_drifts(cases=4)
    history.commit_on_main(change=-2, now=False)
    history.queue_two_changes(first=-2, second=0, lands=True)
    for gates, change in (("lax", 4), ("default", 0)):
        history.change_the_suite(what=gates)
        history.commit_on_main(change=change, now=True)
    assert standing(history).failed


def test_a_gain_outlasts_the_backfill_of_the_commit_that_it_gained_on(history):
    history.begin(launched=True, gates="default", now=False)
    history.slide_within_the_margin(gain=4)
    history.run_any_commit(back=2, how="again", minutes=0)
    history.commit_on_main(change=0, now=True)
    assert standing(history).failed


def test_looser_gates_do_not_make_a_branch_forget_its_first_red_commit(history):
    history.begin(launched=True, gates="default", now=False)
    history.commit_on_main(change=2, now=True)
    history.slide_within_the_margin(gain=0)
    history.commit_on_main(change=0, now=True)
    assert standing(history).failed


def test_a_branch_cut_from_a_red_main_is_held_to_the_commit_that_main_lost_to(history):
    history.begin(launched=False, gates="default", now=False)
    history.commit_on_main(change=-2, now=True)
    history.force_push(rewords=True, change=1, now=True)
    history.commit_on_the_release_branch(change=2, now=True)
    with history.workspace(tip := history.graph.tips["release"]) as workspace:
        assert workspace.history("s").listing.standings[tip].failed


def test_a_changes_own_drop_stands_though_its_start_had_failed(history):
    history.begin(launched=True, gates="default", now=True)
    history.commit_on_main(change=-4, now=False)
    history.queue_two_changes(first=1, second=2, lands=True)
    assert standing(history).failed


def test_an_anchor_is_asked_today_though_the_commit_that_fills_it_in_was(history):
    history.begin(launched=True, gates="default", now=False)
    history.commit_on_main(change=-4, now=True)
    history.commit_on_main(change=0, now=True)
    history.change_the_suite(what="grow")
    history.the_world_drifts(cases=2)
    history.run_any_commit(back=2, how="again", minutes=0)
    for _ in range(2):
        history.commit_on_main(change=0, now=True)
    assert not standing(history).failed


@pytest.mark.parametrize(("change", "stays_red"), [(0, False), (2, True)])
def test_accepting_a_drop_from_before_a_drift_clears_those_that_only_inherited_it(
    history, change, stays_red
):
    history.begin(launched=True, gates="default", now=True)
    history.commit_on_main(change=2, now=True)
    history.the_world_drifts(cases=2)
    history.commit_on_main(change=change, now=True)
    history.accept_a_commit(back=1)
    assert standing(history).failed == stays_red


def test_a_drop_began_with_a_changes_first_commit_though_that_had_no_baseline(history):
    history.begin(launched=False, gates="default", now=False)
    history.commit_on_a_feature(change=2, now=True)
    first = history.graph.tips["feature"]
    history.evaluate(history.graph.tips["main"])
    history.commit_on_a_feature(change=0, now=True)
    assert onset(history, "feature").since == first


@pytest.mark.parametrize("change", [0, 1])
def test_a_first_run_in_an_outage_does_not_let_a_change_hide_what_it_inherits(history, change):
    history.begin(launched=True, gates="default", now=False)
    history.run_any_commit(back=0, how="outage", minutes=0)
    history.commit_on_main(change=change, now=True)
    history.queue_two_changes(first=2, second=0, lands=True)
    assert standing(history).failed


def test_a_branch_keeps_a_gain_over_an_anchor_that_only_main_had(history):
    history.begin(launched=False, gates="default", now=True)
    history.commit_on_main(change=-2, now=True)
    history.force_push(rewords=False, change=0, now=True)
    history.slide_within_the_margin(gain=4)
    history.commit_on_the_release_branch(change=0, now=True)
    assert standing(history, "release").failed


def test_running_again_after_drift_does_not_excuse_later_losses_as_a_shuffle(history):
    history.begin(launched=True, gates="default", now=True)
    history.commit_on_main(change=2, now=True)
    history.the_world_drifts(cases=4)
    history.run_any_commit(back=0, how="again", minutes=0)
    history.commit_on_main(change=-6, now=True)
    history.commit_on_main(change=2, now=True)
    assert standing(history).failed


def test_a_backfill_moves_the_onset_of_every_commit_that_inherits_it(history):
    history.begin(launched=False, gates="default", now=True)
    history.commit_on_main(change=2, now=False)
    cause = history.graph.tips["main"]
    for _ in range(3):
        history.commit_on_main(change=0, now=True)
    history.evaluate(cause)
    assert onset(history) == Onset(cause, unevaluated=0)


def test_a_gain_that_a_change_earned_outlasts_an_outage_on_main(history):
    history.begin(launched=False, gates="default", now=True)
    history.queue_two_changes(first=0, second=-4, lands=True)
    history.run_any_commit(back=0, how="outage", minutes=0)
    history.commit_on_main(change=2, now=True)
    assert standing(history).failed


@pytest.mark.parametrize(("gain", "drift", "change"), [(4, 0, 2), (2, 4, 0)])
def test_a_start_that_was_only_asked_keeps_its_gain_though_its_change_fails(
    history, gain, drift, change
):
    history.begin(launched=True, gates="default", now=True)
    history.commit_on_main(change=-gain, now=False)
    history.the_world_drifts(cases=drift)
    history.queue_two_changes(first=change, second=0, lands=True)
    history.commit_on_main(change=2, now=True)
    assert standing(history).failed


def test_a_branch_cut_after_a_force_push_is_held_to_what_main_had_earned(history):
    history.begin(launched=False, gates="default", now=True)
    history.commit_on_main(change=-2, now=True)
    history.force_push(rewords=False, change=0, now=True)
    history.commit_on_the_release_branch(change=0, now=True)
    assert standing(history, "release").failed


def test_a_drop_from_an_asked_start_began_with_the_change_that_landed(history):
    history.begin(launched=True, gates="default", now=True)
    history.commit_on_main(change=-2, now=False)
    history.commit_on_a_feature(change=2, now=True)
    cause = history.graph.tips["feature"]
    history.land_the_feature(how="fast-forward", now=False)
    history.commit_on_main(change=0, now=True)
    assert onset(history).since == cause
