"""`rag-eval run --monitor`, what later commits make of it, and `notify`."""

import pytest

from rag_eval_pipeline_tests.support.deployed import failed
from rag_eval_pipeline_tests.support.rag_service import RagService, Raw

DRIFTED = set(range(12))


def night(deployed, wrong, **variables):
    deployed.wrong = set(wrong)
    return deployed.project.run("--monitor", **variables)


def test_a_night_is_a_point_in_time_that_leaves_its_commit_alone(deployed):
    sha, own = deployed.evaluate()
    nights = [night(deployed, wrong) for wrong in ((), DRIFTED, ())]
    assert [(run.code, run.mean("Hit@10")) for run in nights] == [(0, 1), (1, 0.7), (0, 1)]
    assert failed(nights[1])["value"] == pytest.approx(0.3)
    rows = [(row["monitoring"], row["verdict"]) for row in deployed.rows()]
    assert rows == [(False, "inconclusive"), (True, "pass"), (True, "fail"), (True, "pass")]
    assert (deployed.project.store / "index.html").read_text().count('"monitoring":true') == 3
    assert own.suite["reports"]["report.html"] in deployed.project.rag_eval(
        "report", sha, "--no-open"
    ).stderr.replace("\n", "")
    assert deployed.project.run().suite["comparison"] is None


def test_without_a_level_it_is_held_to_the_first_night(deployed):
    deployed.commit()
    runs = [night(deployed, wrong, CI="true") for wrong in ((), DRIFTED, DRIFTED)]
    assert [run.code for run in runs] == [0, 1, 1]
    assert all(row["monitoring"] for row in deployed.rows())


def test_a_drift_that_monitoring_saw_is_not_held_against_later_commits(deployed):
    deployed.evaluate()
    deployed.evaluate()
    night(deployed, DRIFTED)
    _, harmless = deployed.evaluate(DRIFTED)
    assert (harmless.code, len(harmless.suite["comparison"]["drifted"])) == (0, 12)
    assert deployed.evaluate(DRIFTED)[1].json["verdict"] == "pass"
    assert len(failed(deployed.evaluate(range(15))[1])["failing_cases"]) == 3


@pytest.mark.parametrize("wrong", [range(14), range(40)])
def test_a_night_in_an_outage_excuses_nothing(deployed, wrong):
    deployed.evaluate()
    night(deployed, range(40))
    assert deployed.evaluate(wrong)[1].code == 1


def test_without_monitoring_it_says_that_the_two_cannot_be_told_apart(deployed):
    deployed.evaluate()
    assert "cannot be told apart" in deployed.evaluate(DRIFTED)[1].stderr


def test_notify_posts_once_for_red_and_once_for_green(deployed):
    posts, is_down = [], False

    def receive(call):
        return Raw("no", 500) if is_down else posts.append(call.body["text"]) or {}

    deployed.configure(top={"notify": {"url_env": "ALERT_URL"}})
    with RagService(receive) as chat:
        hook = {"ALERT_URL": f"{chat.url}/T0/hunter2"}
        commits = [deployed.evaluate(wrong, **hook)[0] for wrong in ((), DRIFTED, DRIFTED, ())]
        assert [post.partition(".")[0] for post in posts] == [
            f"drinks: main is red at {commits[1][:10]}",
            f"drinks: main is green again at {commits[3][:10]}",
        ]
        assert "Retrieval got worse" in posts[0]
        is_down = True
        unheard = night(deployed, DRIFTED, **hook)
        assert unheard.code == 1 and "answered HTTP 500" in unheard.stderr
        assert "hunter2" not in unheard.stderr + unheard.stdout
        is_down = False
        for wrong in (DRIFTED, DRIFTED, ()):
            night(deployed, wrong, **hook)
    assert [post.partition(" at ")[0] for post in posts[2:]] == [
        "drinks: the monitored system is red",
        "drinks: the monitored system is green again",
    ]
    assert deployed.evaluate(DRIFTED, **hook)[1].code == 1
    assert deployed.evaluate((), **hook)[1].code == 0
