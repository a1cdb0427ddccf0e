import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from rag_eval_pipeline.config import load_config
from rag_eval_pipeline.errors import StoreError
from rag_eval_pipeline.stages.publish.dashboard import rebuild_dashboard
from rag_eval_pipeline.stages.workspace import Workspace
from rag_eval_pipeline.store.ledger import Ledger, MetricFigures, Record
from rag_eval_pipeline_tests.support.pages import embedded, visible_text
from rag_eval_pipeline_tests.support.projects import Project
from rag_eval_pipeline_tests.support.repositories import ScratchRepository


def workspace_of(project):
    return Workspace(load_config(project.root))


def enter(workspace, sha, state="pass", role="main", baseline=None, suite="drinks"):
    record = Record(
        timestamp=datetime.now(UTC),
        attempt=None,
        baseline=baseline,
        reason="Cheaper" * (state == "accepted"),
        metrics={"MRR": MetricFigures(0.5, 3)},
        reports={"report.html": f"reports/{sha}/{state}.html"},
    )
    Ledger(workspace.open_store(), suite).add(sha, state, role, record)


def rebuilt(project):
    workspace = workspace_of(project)
    return workspace.open_store().get(rebuild_dashboard(workspace))


def lines(page):
    return {line["name"]: line["commits"] for line in embedded(page)["suites"][0]["lines"]}


def test_commits_come_in_gits_order_with_the_run_that_counts(project, repository):
    workspace = workspace_of(project.configure())
    first, second, third = (repository.commit(message=name) for name in "abc")
    repository.git("checkout", "-qb", "feature")
    aside = repository.commit()
    enter(workspace, third, "fail")
    enter(workspace, aside, role="branch")
    enter(workspace, first)
    for state in ("fail", "error", "accepted"):
        enter(workspace, second, state)
    page = rebuilt(project)
    assert lines(page) == {
        "main": [first, second, third],
        "every commit": [third, aside, first, second],
    }
    point = embedded(page)["suites"][0]["points"][second]
    assert (point["state"], point["accepted"], point["reason"]) == ("fail", True, "Cheaper")
    assert point["report"] == f"reports/{second}/fail.html"


def test_a_shallow_clone_or_none_keeps_the_order_that_others_saw(project, repository, tmp_path):
    top = {"store": str(tmp_path / "store")}
    workspace = workspace_of(project.configure(top))
    commits = [repository.commit(message=name) for name in "abc"]
    for sha in (commits[2], commits[0], commits[1]):
        enter(workspace, sha)
    rebuilt(project)
    commits += [repository.commit(message=name) for name in "de"]
    # The newer commit's run finishes first.
    enter(workspace, commits[4])
    enter(workspace, commits[3], baseline=commits[2])
    repository.git("clone", "-q", "--depth=1", repository.root.as_uri(), str(tmp_path / "shallow"))
    for folder in ("shallow", "no-git"):
        assert lines(rebuilt(Project(tmp_path / folder).configure(top))) == {"main": commits}


def test_a_stale_clone_keeps_newer_commits_and_a_rewritten_one_leaves_main(
    project, repository, tmp_path, monkeypatch
):
    top = {"store": str(tmp_path / "store")}
    workspace, first = workspace_of(project.configure(top)), repository.commit()
    stale = Project(ScratchRepository(tmp_path / "stale", repository.root).root).configure(top)
    second = repository.commit(message="Second")
    enter(workspace, first)
    enter(workspace, second)
    assert lines(rebuilt(stale)) == {"main": [first, second]}
    monkeypatch.setenv("GIT_COMMITTER_DATE", f"{int(datetime.now(UTC).timestamp()) + 60} +0000")
    repository.git("commit", "-q", "--amend", "--allow-empty", "-m", "Second, reworded")
    assert lines(rebuilt(project))["main"] == [first]


def test_it_heals_itself(project):
    workspace = workspace_of(project.configure())
    for sha in ("aaaa", "bbbb", "cccc"):
        enter(workspace, sha, role="branch")
    whole = rebuilt(project)
    for name in ("index.html", "dashboard.json"):
        (project.store / name).write_bytes(b'{"records": \xff')
    assert rebuilt(project) == whole
    (project.store / "dashboard.json").unlink()
    next(project.store.glob("verdicts/drinks/aaaa/*")).unlink()
    next(project.store.glob("verdicts/drinks/bbbb/*")).write_text("{")
    page = rebuilt(project)
    assert lines(page) == {"every commit": ["cccc"]}
    assert "left out, since verdicts/drinks/bbbb/" in visible_text(page)


def test_a_slow_run_does_not_write_over_a_later_runs_entry(project):
    slow, quick = workspace_of(project.configure()), workspace_of(project)
    rendered, overtaken, put = (
        threading.Event(),
        threading.Event(),
        slow.open_store().put_rebuildable,
    )

    def put_late(key, content):
        rendered.set()
        assert overtaken.wait(30)
        put(key, content)

    slow.open_store().put_rebuildable = put_late
    enter(slow, "aaaa")
    with ThreadPoolExecutor() as threads:
        finishing = threads.submit(rebuild_dashboard, slow)
        assert rendered.wait(30)
        enter(quick, "bbbb")
        rebuild_dashboard(quick)
        overtaken.set()
        assert lines(quick.open_store().get(finishing.result())) == {"main": ["aaaa", "bbbb"]}


def test_runs_that_finish_together_lose_no_entry(project):
    commits = [f"{number:04x}" for number in range(8)]
    together = threading.Barrier(len(commits))
    project.configure()

    def finish(sha):
        workspace = workspace_of(project)
        together.wait(30)
        enter(workspace, sha)
        rebuild_dashboard(workspace)

    with ThreadPoolExecutor(len(commits)) as threads:
        list(threads.map(finish, commits))
    assert sorted(lines((project.store / "index.html").read_bytes())["main"]) == commits


def test_requests_do_not_grow_with_history_and_a_refused_page_is_not_queued(
    project, s3, monkeypatch
):
    for name, value in s3.variables.items():
        monkeypatch.setenv(name, value)
    workspace, costs = workspace_of(project.configure({"store": f"s3://{s3.bucket}"})), []
    for number in range(1, 13):
        enter(workspace, f"{number:04x}")
        if number in (1, 2, 11, 12):
            s3.requests.clear()
            rebuild_dashboard(workspace)
            costs.append(len(s3.requests))
    assert costs[1] == costs[3] < costs[2]
    assert len(json.loads(workspace.open_store().get("dashboard.json"))["records"]) == 12
    enter(workspace, "ffff")
    s3.refuse = lambda method, path: method == "PUT"
    with pytest.raises(StoreError, match="AccessDenied"):
        rebuild_dashboard(workspace)
    assert workspace.open_store().waiting.keys("") == []
