"""What teams do in git every day, on 40 cases and with no gate written."""

import json

import pytest

from rag_eval_pipeline_tests.support.deployed import failed
from rag_eval_pipeline_tests.support.histories import History
from rag_eval_pipeline_tests.support.repositories import ScratchRepository

POOR, GOOD = range(16), ()


def test_a_gain_that_is_lost_in_steps_fails_against_its_commit(deployed):
    deployed.configure(metrics=["Hit@1"], gates=[{"metric": "Hit@1", "max_drop": 0.15}])
    deployed.evaluate(POOR)
    best, _ = deployed.evaluate(GOOD)
    runs = [deployed.evaluate(range(wrong))[1] for wrong in (4, 8)]
    assert [run.code for run in runs] == [0, 1]
    assert (failed(runs[1])["against"], failed(runs[1])["value"]) == (best, pytest.approx(0.2))


def test_a_plain_pull_does_not_hide_mains_last_tip(deployed):
    start, _ = deployed.evaluate(POOR)
    gain, _ = deployed.evaluate(GOOD)
    deployed.git("reset", "-q", "--hard", start)
    deployed.commit(POOR)
    deployed.git("merge", "-q", "-m", "Merge branch 'main'", gain)
    assert failed(deployed.project.run())["against"] == gain
    assert gain in [row["commit"] for row in deployed.rows()]


@pytest.mark.parametrize("rewords", [True, False])
def test_a_force_push_lowers_nothing_even_in_a_fresh_clone(deployed, tmp_path, rewords):
    deployed.evaluate(POOR)
    gain, _ = deployed.evaluate(GOOD)
    deployed.git(
        *(
            ("commit", "-q", "--amend", "-m", "Reworded")
            if rewords
            else ("reset", "-q", "--hard", "HEAD~")
        )
    )
    deployed.commit(POOR)
    clone = ScratchRepository(tmp_path / "clone", clone_of=deployed.repository.root.as_uri())
    assert gain not in clone.git("rev-list", "--all")
    deployed.configure(top={"repo": str(clone.root)})
    assert failed(deployed.project.run())["against"] == gain


def test_an_experiment_that_was_never_pushed_raises_nothing(deployed):
    start, _ = deployed.evaluate(POOR)
    deployed.git("remote", "add", "origin", "https://git.example.com/team/system.git")
    deployed.git("update-ref", "refs/remotes/origin/main", start)
    deployed.evaluate(GOOD)
    deployed.git("reset", "-q", "--hard", start)
    assert deployed.evaluate(POOR)[1].json["verdict"] == "pass"


def test_a_release_branch_has_an_anchor_of_its_own(deployed):
    deployed.configure(top={"branches": ["main", "release"]})
    deployed.evaluate(POOR)
    deployed.git("switch", "-q", "-c", "release")
    fix, _ = deployed.evaluate(GOOD)
    deployed.git("switch", "-q", "-c", "backport")
    _, change = deployed.evaluate(POOR)
    assert (failed(change)["against"], change.suite["branch"]) == (fix, "release")
    deployed.git("switch", "-q", "release")
    assert failed(deployed.evaluate(POOR)[1])["against"] == fix
    deployed.git("switch", "-q", "main")
    assert deployed.evaluate(POOR)[1].json["verdict"] == "pass"


@pytest.mark.parametrize("method", ["merge", "squash"])
def test_a_queues_second_entry_may_not_undo_its_first(deployed, method):
    before, _ = deployed.evaluate(POOR)
    runs = []
    for number, wrong in enumerate((GOOD, POOR), 1):
        deployed.git("switch", "-q", "-c", f"change{number}", "main")
        deployed.commit(wrong)
        ref = f"gh-readonly-queue/main/pr-{number}-{before}"
        deployed.git("switch", "-q", "--detach", before)
        how = "--no-ff" if method == "merge" else "--squash"
        deployed.git("merge", "-q", "--no-commit", how, f"change{number}")
        first, before = before, deployed.repository.commit(message=f"Entry {number}")
        queue = {"GITHUB_SHA": before, "GITHUB_REF": f"refs/heads/{ref}"}
        runs.append(deployed.project.run(**queue if method == "squash" else {}))
    assert ([run.code for run in runs], failed(runs[1])["against"]) == ([0, 1], first)


class TestAChangesStart:
    def test_an_unevaluated_one_is_asked_where_it_can_be(self, project, repository):
        history = History(project, repository, size=40, gates=["default"])
        history.evaluate(broken=POOR)
        gain = history.commit()
        repository.git("switch", "-q", "-c", "feature")
        assert failed(history.evaluate(broken=POOR)[1])["against"] == gain

    def test_otherwise_the_change_waits_for_its_branchs_next_run(self, deployed):
        deployed.evaluate(POOR)
        gain = deployed.commit(GOOD)
        deployed.git("switch", "-q", "-c", "feature")
        change, unsure = deployed.evaluate(POOR)
        assert unsure.json["verdict"] == "inconclusive" and gain[:10] in unsure.stderr
        deployed.git("switch", "-q", "main")
        later, _ = deployed.evaluate(GOOD)
        assert failed(deployed.project.run("--commit", change, "--rescore"))["against"] == later

    def test_an_outage_there_excuses_nothing_but_a_real_fault_does(self, deployed):
        good, _ = deployed.evaluate(GOOD)
        deployed.evaluate(range(40))
        deployed.git("switch", "-q", "-c", "feature")
        assert failed(deployed.evaluate(POOR)[1])["against"] == good
        deployed.git("switch", "-q", "main")
        deployed.evaluate(POOR)
        deployed.git("switch", "-q", "-c", "partial-fix")
        assert deployed.evaluate(range(12))[1].code == 0


class TestLevelsFollowTheTree:
    def squash(self, deployed):
        deployed.git("switch", "-q", "main")
        deployed.git("merge", "-q", "--squash", "feature")
        return deployed.repository.commit(message="Squashed")

    def test_an_accepted_change_stays_accepted_once(self, deployed):
        deployed.evaluate(GOOD)
        deployed.git("switch", "-q", "-c", "feature")
        change, _ = deployed.evaluate(POOR)
        deployed.project.rag_eval("baseline", "accept", change, "--reason", "Half the cost")
        self.squash(deployed)
        squashed = deployed.project.run()
        assert (squashed.json["verdict"], squashed.suite["baseline_sha"]) == ("pass", change)
        gain, _ = deployed.evaluate(GOOD)
        deployed.git("revert", "--no-edit", gain)
        deployed.wrong = set(POOR)
        assert failed(deployed.project.run())["against"] == gain

    def test_the_same_tree_is_still_asked_and_held_to_its_level(self, deployed):
        deployed.evaluate(POOR)
        deployed.git("switch", "-q", "-c", "feature")
        change, _ = deployed.evaluate(GOOD)
        self.squash(deployed)
        deployed.wrong = set(POOR)
        assert failed(deployed.project.run())["against"] == change


def test_each_failure_says_where_its_drop_began(deployed):
    deployed.evaluate(GOOD)
    levels = (range(8), range(8), POOR, POOR, range(8))
    commits, runs = zip(*map(deployed.evaluate, levels), strict=True)
    first, _, second, *_ = commits
    assert [failed(run)["since"] for run in runs] == [first, first, second, second, first]
    assert "It broke here." in runs[0].stderr.splitlines()[0]
    for shown in (runs[1].stderr, runs[1].report("summary.md"), runs[1].report("report.html")):
        assert f"This is inherited: it began at {first[:10]}." in shown
    assert [row["inherited"] for row in deployed.rows()[1:]] == [False, True, False, True, True]
    assert f'"since":"{second}"' in (deployed.project.store / "index.html").read_text()

    deployed.commit(range(20))
    _, unsure = deployed.evaluate(range(20))
    assert "It began with this commit, or the 1 commit before it that had no run." in unsure.stderr


def test_an_anchor_whose_replies_are_lost_is_an_error(deployed):
    anchor, first = deployed.evaluate(GOOD)
    deployed.evaluate(GOOD)
    store = deployed.project.store
    manifest = store / f"attempts/drinks/{anchor}/{first.suite['attempt']}/manifest.json"
    (store / f"objects/{json.loads(manifest.read_text())['replies']}.jsonl.gz").unlink()
    deployed.evaluate(GOOD)[1].refused(f"rag-eval run --commit {anchor[:10]}")


def test_accepting_the_cause_clears_those_that_inherited_it(deployed):
    deployed.evaluate(GOOD)
    cause, _ = deployed.evaluate(POOR)
    heir, _ = deployed.evaluate(POOR)
    ledger = {path: path.read_bytes() for path in deployed.project.store.glob("verdicts/*/*/*")}
    deployed.project.rag_eval("baseline", "accept", cause, "--reason", "Half the cost")
    row = deployed.rows()[-1]
    assert (row["commit"], row["verdict"], row["baseline"]) == (heir, "pass", cause)
    assert "# drinks: pass" in (deployed.project.store / row["reports"]["summary.md"]).read_text()
    assert all(path.read_bytes() == content for path, content in ledger.items())


def test_a_changes_later_commits_inherit_its_drop(deployed):
    deployed.evaluate(GOOD)
    deployed.git("switch", "-q", "-c", "change")
    commits, runs = zip(*map(deployed.evaluate, (GOOD, range(8), range(8), POOR)), strict=True)
    _, first, _, second = commits
    told = [(failed(run)["since"], failed(run)["unevaluated"]) for run in runs[1:]]
    assert told == [(first, 0), (first, 0), (second, 0)]
    (deployed.project.root / "change1").write_text("Edited")
    assert f"This is inherited: it began at {second[:10]}." in deployed.project.run().stderr


@pytest.mark.parametrize(("branch", "depth"), [("main", 1), ("main", 2), ("change", 1)])
def test_a_clone_too_shallow_to_see_the_earned_level_passes_nothing(
    deployed, tmp_path, branch, depth
):
    deployed.evaluate(GOOD)
    deployed.git("switch", "-q", "-C", branch)
    deployed.commit(POOR)
    deployed.commit(POOR)
    clone = tmp_path / "clone"
    deployed.git("clone", "-q", f"--depth={depth}", deployed.project.root.as_uri(), str(clone))
    deployed.configure(top={"repo": str(clone)})
    deployed.project.run().refused("too shallow", "fetch-depth: 0")
    assert deployed.project.run("--allow-no-baseline").json["verdict"] == "inconclusive"


def test_a_shallow_clone_finds_the_anchor_across_pruned_commits(deployed, tmp_path):
    deployed.configure(**(suite := {"gates": [{"metric": "Hit@1", "max_drop": 0.15}]}))
    anchor, _ = deployed.evaluate(GOOD)
    pruned, *_ = (deployed.evaluate(range(4))[0] for _ in range(4))
    assert pruned in deployed.project.rag_eval("prune", "--keep", 1).suite["removed"]
    deployed.commit(range(8))
    clone = tmp_path / "clone"
    deployed.git("clone", "-q", "--depth=2", deployed.project.root.as_uri(), str(clone))
    deployed.configure(**suite, top={"repo": str(clone)})
    assert failed(deployed.project.run())["against"] == anchor
