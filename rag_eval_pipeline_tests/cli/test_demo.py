import os
from pathlib import Path

import pytest

from rag_eval_pipeline.cli.demo import make_demo_repository


@pytest.mark.slow
def test_the_demo_finds_its_regression_in_ci_and_without_a_git_identity(project, tmp_path):
    page = tmp_path / "summary.md"
    bare = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    foreign = {"CI": "true", "COMMIT_SHA": "abcd", "GITHUB_STEP_SUMMARY": str(page)}
    shown = project.rag_eval("demo", "my demo", **bare, **foreign)
    assert shown.code == 0, shown.stderr
    assert shown.json["subject"] == "Avoid duplicate entries in the index"
    verdicts = [one["verdict"] for one in shown.json["commits"]]
    assert verdicts == ["inconclusive", *["pass"] * 3, *["fail"] * 3]
    report = Path(shown.json["report"]).read_text("utf-8")
    assert "stolen-laptop" in report
    for text in (report, shown.stderr):
        assert "Only the start of each document is now found." in text
    assert shown.json["report"] in shown.stderr and not page.exists()


def test_every_commit_changes_the_service_and_no_folder_is_overwritten(project, monkeypatch):
    kept = project.write("rag-eval-demo/service.py", "mine")
    project.rag_eval("demo", "rag-eval-demo").refused("exists already")
    project.rag_eval("demo", kept).refused("exists already")
    monkeypatch.chdir(project.root)
    repository = make_demo_repository(None)
    assert (repository.root.name, kept.read_text()) == ("rag-eval-demo-2", "mine")
    versions = {
        repository.run("show", f"{sha}:service.py") for sha in repository.first_parents("main")
    }
    assert len(versions) == 7
