"""Ordinary events that must not give exit 0 on a system that got worse."""

import itertools
import json
import shutil
from datetime import datetime, timedelta
from unittest import mock

import pytest

from rag_eval_pipeline_tests.support.histories import History
from rag_eval_pipeline_tests.support.projects import Project
from rag_eval_pipeline_tests.support.rag_service import RagService

STRICT = [{"metric": "Hit@1", "max_drop": 0.02}]
LAX = [{"metric": "Hit@1", "max_drop": 0.5}]
CRITICAL = [{"metric": "Hit@1", "max_worse": 0, "tag": "critical"}]


@pytest.fixture
def history(project, repository):
    return History(project, repository, size=100)


def level(finished):
    return finished.suite["comparison"]["metrics"]["Hit@1"]["before"]


def notices(finished):
    return " ".join(finished.suite["notices"])


def states(project):
    return [one["verdict"] for one in project.rag_eval("history").suite["commits"]]


def clock_ahead(minutes):
    class Fast(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + timedelta(minutes=minutes)

    return mock.patch("rag_eval_pipeline.store.documents.datetime", Fast)


class TestBothSidesAreFit:
    @pytest.mark.parametrize(("second", "flags"), [(100, []), (100, ["--fresh"]), (13, [])])
    def test_a_later_attempt_never_lowers_the_level(self, history, project, second, flags):
        main, _ = history.evaluate(broken=range(10))
        history.set_replies(main, broken=range(second))
        again = project.run(*flags)
        assert again.code == 1 and "This commit did better in an earlier run." in again.stderr
        worse, finished = history.evaluate(broken=range(35))
        assert (finished.code, level(finished)) == (1, 0.9)
        assert project.rag_eval("compare", main, worse).suite["gates"] == finished.suite["gates"]

    def test_an_outage_does_not_cost_main_an_improvement(self, history, project):
        history.evaluate(broken=range(35))
        better, _ = history.evaluate(broken=range(10))
        history.set_replies(better, broken=range(100))
        assert project.run().code == 1
        (gate,) = history.evaluate(broken=range(35))[1].suite["gates"]
        assert (gate["verdict"], gate["against"]) == ("fail", better)

    def test_a_first_run_in_an_outage_is_called_so_and_a_healthy_one_replaces_it(
        self, history, project
    ):
        main, first = history.evaluate(broken=range(100))
        assert "no drop from it could fail" in notices(first)
        history.set_replies(main, broken=range(10))
        assert "could fail" not in notices(project.run("--fresh"))
        assert level(history.evaluate(broken=range(35))[1]) == 0.9

    @pytest.mark.parametrize("laptop_first", [False, True])
    def test_another_address_does_not_replace_cis_attempt(self, history, project, laptop_first):
        def run_at(service, **variables):
            target = {"type": "http", "url": service.url, "body": {"q": "{question}"}}
            history.configure(target=target)
            return project.run(**variables)

        def answering(broken):
            number = lambda call: int(call.body["q"].split()[1][:-1])  # noqa: E731
            return lambda call: {"sources": ["x" if number(call) < broken else f"d{number(call)}"]}

        history.commit()
        with RagService(answering(10)) as staging, RagService(answering(50)) as laptop:
            for service in (laptop, staging) if laptop_first else (staging, laptop):
                run_at(service, CI=str(service is staging))
            history.commit()
            staging.respond = answering(35)
            finished = run_at(staging, CI="true")
        assert (finished.code, level(finished)) == (1, 0.9)

    @pytest.mark.parametrize("baseline", [None, "baseline.json"])
    def test_changed_ids_are_an_error_that_names_id_map(self, history, project, baseline):
        history.configure(baseline=baseline)
        history.commit(broken=range(10))
        project.rag_eval("baseline", "update") if baseline else project.run()
        history.set_cases(range(100), **{f"q{n}": {"relevant": [f"kb-{n}"]} for n in range(100)})
        rows = [{"id": f"q{n}", "sources": ["kb-x" if n < 60 else f"kb-{n}"]} for n in range(100)]
        project.write(f"runs/{history.commit()}.jsonl", rows)
        finished = project.run()
        assert finished.code == 2 and "'id_map'" in finished.suite["gates"][0]["message"]
        if not baseline:
            history.configure(id_map={"pattern": r"^d(\d+)", "replace": r"kb-\1"})
            mapped = project.run()
            assert (mapped.code, level(mapped)) == (1, 0.9)

    def test_a_few_replaced_documents_cannot_make_up_for_a_drop(self, history, project):
        history.evaluate()
        history.set_cases(range(100), **{f"q{n}": {"relevant": [f"new{n}"]} for n in range(8)})
        found = [*(f"new{n}" for n in range(8)), *["x"] * 8, *(f"d{n}" for n in range(16, 100))]
        rows = [{"id": f"q{n}", "sources": [id_]} for n, id_ in enumerate(found)]
        project.write(f"runs/{history.commit()}.jsonl", rows)
        finished = project.run()
        assert finished.code == 1 and "ids changed since the baseline" in notices(finished)

    @pytest.mark.parametrize("baseline", [None, "baseline.json"])
    @pytest.mark.parametrize(
        ("metric", "field"), [("retrieval_coverage", "text"), ("citation_validity", "quote")]
    )
    def test_a_field_that_is_gone_raises_no_score(self, history, project, metric, field, baseline):
        def replies(name, right):
            texts = ("It opens at seven." if n < right else "No such words." for n in range(20))
            return [
                {
                    "id": f"q{n}",
                    "answer": "Seven.",
                    "sources": [{"id": "pool", **({name: text} if name == "text" else {})}],
                    "citations": [
                        {"document_id": "pool", **({name: text} if name == "quote" else {})}
                    ],
                }
                for n, text in enumerate(texts)
            ]

        project.write("docs.jsonl", [{"id": "pool", "text": "The pool. It opens at seven."}])
        labels = {"relevant": ["pool"], "required_evidence": ["opens at seven"]}
        history.set_cases(range(20), **{f"q{n}": labels for n in range(20)})
        gates = [{"metric": metric, "max_drop": 0.02}]
        history.configure(gates, corpus="docs.jsonl", metrics=[metric], baseline=baseline)
        project.write(f"runs/{history.commit()}.jsonl", replies(field, right=16))
        if baseline:
            project.rag_eval("baseline", "update")
        assert project.run().mean(metric) == 0.8
        project.write(f"runs/{history.commit()}.jsonl", replies("renamed", right=0))
        finished = project.run()
        assert (finished.code, finished.mean(metric)) == (1, None)
        assert f".{field}', which the baseline's had" in notices(finished)


class TestStandings:
    @pytest.mark.parametrize("flags", [["--rescore"], ["--fresh"]])
    def test_laxer_gates_clear_no_failure(self, history, project, flags):
        good, _ = history.evaluate()
        bad, _ = history.evaluate(broken=range(20))
        history.configure(LAX)
        assert "still counts as failed" in notices(project.run("--commit", bad, *flags))
        history.configure(STRICT)
        _, finished = history.evaluate(broken=range(20))
        assert (finished.code, finished.suite["baseline_sha"]) == (1, good)

    def test_new_replies_that_pass_the_same_gates_do(self, history, project):
        history.evaluate()
        sha, _ = history.evaluate(broken=range(100))
        history.set_replies(sha)
        assert notices(project.run("--fresh")) == ""
        assert history.evaluate()[1].suite["baseline_sha"] == sha

    def test_a_fast_clock_outranks_nothing(self, history, project):
        good, _ = history.evaluate()
        with clock_ahead(10):
            sha, _ = history.evaluate()
        history.set_replies(sha, broken=range(20))
        assert project.run().code == 1
        assert states(project) == ["inconclusive", "fail"]
        assert project.rag_eval("compare", good, sha).code == 1
        assert history.evaluate(broken=range(20))[1].code == 1

    def test_renaming_the_suite_clears_nothing(self, history, project):
        good, _ = history.evaluate()
        history.evaluate(broken=range(20))
        history.configure(name="beverages")
        _, renamed = history.evaluate(broken=range(20))
        assert (renamed.code, renamed.suite["baseline_sha"]) == (1, good)
        assert "formerly: drinks" in notices(renamed)
        history.configure(name="beverages", formerly="drinks")
        assert notices(history.evaluate()[1]) == ""
        assert states(project) == ["inconclusive", "fail", "fail", "pass"]
        history.configure(name="fresh", formerly=[])
        assert history.evaluate(broken=range(20))[1].suite["baseline_sha"] is None

    def test_the_order_of_runs_does_not_matter(self, project, repository):
        history = History(project, repository)
        commits = [history.commit(broken=range(broken)) for broken in (8, 0, 8, 8)]
        for order in list(itertools.permutations(commits))[5::9]:
            shutil.rmtree(project.store, ignore_errors=True)
            for sha in order:
                project.run("--commit", sha)
            assert states(project) == ["inconclusive", "pass", "fail", "fail"], order
        report = project.rag_eval("report", commits[-1], "--export", "cases.csv")
        assert report.code == 0

    def test_a_failure_is_decided_again_under_its_own_gates(self, history, project):
        first, better, reverted = (history.commit(broken=range(n)) for n in (30, 10, 30))
        project.run("--commit", first)
        project.run("--commit", reverted)
        history.configure(LAX)
        said = project.run("--commit", better).stderr
        assert f"With this, {reverted[:10]} stands as: fail." in said
        assert states(project)[-1] == "fail"

    def test_small_drops_after_an_improvement_add_up(self, history):
        history.configure([{"metric": "Hit@1", "max_drop": 0.2}])
        history.evaluate(broken=range(50))
        best, _ = history.evaluate(broken=range(10))
        history.evaluate(broken=range(20))
        assert history.evaluate(broken=range(30))[1].code == 0
        (gate,) = history.evaluate(broken=range(40))[1].suite["gates"]
        assert (gate["verdict"], gate["against"]) == ("fail", best)


class TestWhatWasNotCompared:
    def test_each_case_is_anchored_where_main_first_scored_it(self, history):
        history.configure([{"metric": "Hit@1", "max_drop": 0.03}])
        history.set_cases(range(20))
        history.evaluate()
        history.set_cases(range(100))
        _, grown = history.evaluate()
        assert "Cases added, and so not compared (80)" in notices(grown)
        top = grown.report("summary.md").partition("## Gates")[0]
        assert "Cases added" in top and "Cases added" in grown.stderr.splitlines()[1]
        runs = [history.evaluate(broken=range(20, 20 + lost))[1] for lost in (3, 6)]
        assert [run.code for run in runs] == [0, 1]
        assert runs[1].suite["gates"][0]["message"].startswith("Against the anchor: Worse by 0.06")

    def test_a_shallow_clone_reaches_the_full_clones_verdict(self, history, project, tmp_path):
        def in_a_shallow_clone():
            clone = tmp_path / f"clone{history.commits}"
            history.repository.git("clone", "-q", "--depth=2", project.root.as_uri(), str(clone))
            history.configure(gates, top={"repo": str(clone)})
            return project.run(CI="true")

        gates = [{"metric": "Hit@1", "max_drop": 0.05}]
        history.configure(gates)
        # Neither the clone nor the ledger's records can tell where this commit lies.
        unseen = "a" * 40
        anchor, _ = history.evaluate()
        history.evaluate(broken=range(2))
        history.evaluate(broken=range(4))
        history.commit(broken=range(8))
        (gate,) = in_a_shallow_clone().suite["gates"]
        assert (gate["verdict"], gate["against"]) == ("fail", anchor)

        Project(project.root).write(
            f".rag-eval/verdicts/drinks/{unseen}/20200101T000000000000Z-0.pass.main.json",
            json.dumps({"timestamp": "2020-01-01T00:00:00Z", "attempt": None}),
        )
        history.commit()
        assert f"too shallow to place {unseen[:10]}" in notices(in_a_shallow_clone())

    @pytest.mark.parametrize("change", ["untag", "reword"])
    def test_critical_cases_cannot_be_taken_out_of_a_gates_sight(self, history, change):
        def cases(five):
            tagged = {f"q{n}": {"tags": ["critical"]} for n in range(10)}
            history.set_cases(range(100), **tagged | {f"q{n}": five(n) for n in range(5)})

        history.configure([*CRITICAL, {"max_removed": 0, "tag": "critical"}])
        cases(lambda n: {"tags": ["critical"]})
        history.evaluate()
        cases(lambda n: {} if change == "untag" else {"tags": ["critical"], "question": f"No. {n}"})
        _, finished = history.evaluate(broken=range(5))
        worse, removed = finished.suite["gates"]
        assert sorted(worse["failing_cases"]) == [f"q{n}" for n in range(5)]
        assert (finished.code, removed["verdict"]) == (1, "fail" if change == "untag" else "pass")
        said = "5 cases lost the tag 'critical'" if change == "untag" else "Cases reworded"
        assert said in notices(finished)

    def test_a_loosened_gate_is_listed_with_what_it_would_have_said(self, history, repository):
        history.evaluate()
        repository.git("switch", "-q", "-c", "feature")
        history.configure(LAX)
        _, finished = history.evaluate(broken=range(10))
        assert finished.code == 0
        assert "Gone: 'Hit@1 max_drop 0.02'. New: 'Hit@1 max_drop 0.5'." in notices(finished)
        assert "own gate 'Hit@1 max_drop 0.02' would have failed" in notices(finished)

    @pytest.mark.parametrize("baseline", [None, "baseline.json"])
    def test_mending_a_typo_in_a_case_without_an_id_removes_nothing(
        self, project, repository, baseline
    ):
        def with_question(question):
            project.write("cases.jsonl", [{"question": question, "relevant": ["tea"]}])
            repository.commit()

        gates = [{"max_removed": 0}, {"metric": "Hit@1", "max_worse": 0}]
        project.configure(metrics=["Hit@1"], gates=gates, baseline=baseline)
        with_question("How long is green tea steped?")
        project.rag_eval("baseline", "update") if baseline else project.run()
        with_question("How long is green tea steeped?")
        mended = project.run()
        assert (mended.json["verdict"], mended.suite["comparison"]["removed"]) == ("pass", [])
        with_question("Which drink is mild?")
        assert project.run().suite["gates"][0]["verdict"] == "fail"


class TestAWayOut:
    @pytest.mark.parametrize("lost", ["replies", "manifest"])
    def test_evaluating_a_lost_baseline_again_works(self, history, project, lost):
        good, _ = history.evaluate(broken=range(10))
        (manifest,) = project.store.glob(f"attempts/drinks/{good}/*/manifest.json")
        replies = project.store / f"objects/{json.loads(manifest.read_text())['replies']}.jsonl.gz"
        (replies if lost == "replies" else manifest).unlink()
        history.commit(broken=range(35))
        project.run().refused(f"rag-eval run --commit {good[:10]}")
        assert project.run("--commit", good[:10]).code == 0
        finished = project.run()
        assert (finished.code, level(finished)) == (1, 0.9)

    def test_accepting_a_drift_moves_the_level_all_the_way(self, history, project):
        history.configure([{"metric": "Hit@1", "max_worse": 0}])
        history.evaluate()
        sha, _ = history.evaluate()
        history.set_replies(sha, broken=[0])
        assert project.run().code == 1
        project.rag_eval("baseline", "accept", sha, "--reason", "The hosted model changed")
        assert history.evaluate(broken=[0])[1].json["verdict"] == "pass"
