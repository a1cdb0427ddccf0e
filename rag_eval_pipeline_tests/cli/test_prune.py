import json
import shutil
from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest

from rag_eval_pipeline_tests.support.histories import History
from rag_eval_pipeline_tests.support.projects import Project
from rag_eval_pipeline_tests.support.repositories import ScratchRepository


@pytest.fixture(scope="module")
def evaluated(tmp_path_factory):
    """Main has six commits, of which the fifth failed; a branch starts at the third."""
    root = tmp_path_factory.mktemp("evaluated") / "system"
    repository = ScratchRepository(root)
    history = History(Project(root), repository, size=8)
    repository.git("add", "rag-eval.yaml", "cases.jsonl")
    names = ("anchor", "old", "base", "before", "failed", "tip")
    shas = {
        name: history.evaluate(broken=range(8) if name == "failed" else ())[0] for name in names
    }
    work = repository.git("commit-tree", "-p", shas["base"], "-m", "Work", "HEAD^{tree}")
    repository.git("branch", "feature", work)
    return root, shas


@pytest.fixture
def shas(evaluated, project):
    shutil.copytree(evaluated[0], project.root, dirs_exist_ok=True)
    return evaluated[1]


def files(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def removed(finished, shas):
    assert finished.code == 0, finished.stderr
    return {name for name, sha in shas.items() if sha in finished.suite["removed"]}


def manifest(project, sha):
    (path,) = project.store.glob(f"attempts/drinks/{sha}/*/manifest.json")
    return path


def test_a_dry_run_names_what_then_goes_and_verdicts_stay_as_they_were(project, shas):
    before, old = files(project.store), shas["old"]
    replies = json.loads(manifest(project, old).read_text())["replies"]

    planned = project.rag_eval("prune", "--keep", 0, "--dry-run")
    assert files(project.store) == before
    assert "Would remove 1 of 6 commits" in planned.stderr
    assert planned.suite["kept"].keys() == set(shas.values()) - {old}
    assert planned.suite["kept"][shas["anchor"]] == "anchor"

    assert removed(project.rag_eval("prune", "--keep", 0), shas) == {"old"}
    gone = before - files(project.store)
    assert gone == set(planned.json["keys"])
    assert {key for key in gone if key.startswith("objects")} == {f"objects/{replies}.jsonl.gz"}
    assert any("/work-tree/" in key for key in gone)
    assert not list(project.store.rglob(old))
    dashboard = (project.store / "index.html").read_text()
    assert f"reports/{old}" not in dashboard and f"reports/{shas['base']}" in dashboard

    again = project.run("--commit", shas["failed"], "--rescore")
    assert (again.code, again.suite["baseline_sha"]) == (1, shas["before"])


def test_a_merge_base_goes_only_once_its_branch_has(project, shas):
    repository = ScratchRepository(project.root)
    repository.git("branch", "-D", "feature")
    assert removed(project.rag_eval("prune", "--keep", 0), shas) == {"old", "base"}


def test_a_commit_goes_only_if_both_limits_let_it(project, shas):
    ScratchRepository(project.root).git("branch", "-D", "feature")

    def going(*flags):
        with mock.patch("rag_eval_pipeline.cli.prune.datetime") as clock:
            clock.now.return_value = datetime.now(UTC) + timedelta(days=10)
            return removed(project.rag_eval("prune", "--dry-run", *flags), shas)

    assert going("--older-than", "9d") == going("--keep", 3) == {"old", "base"}
    assert going("--older-than", "1w", "--keep", 4) == {"old"}
    assert going("--older-than", "11", "--keep", 0) == going("--keep", 5) == set()


def test_accepted_unfinished_and_unreported_commits_stay(project, shas):
    assert project.rag_eval("baseline", "accept", shas["old"], "--reason", "Faster").code == 0
    assert project.rag_eval("prune", "--keep", 0).suite["kept"][shas["old"]] == "accepted"
    next(project.store.glob("verdicts/*/*/*.accepted.*")).unlink()

    journal = f".rag-eval/unfinished/drinks/{shas['old']}/ab12/20200101T000000000000Z-ab.0.jsonl"
    path = project.write(journal, "")
    assert removed(project.rag_eval("prune", "--keep", 0), shas) == set()
    path.unlink()

    shutil.rmtree(project.store / "reports" / shas["old"])
    assert project.rag_eval("prune", "--keep", 0).suite["kept"][shas["old"]] == "may be in progress"


def test_what_is_not_ours_stays_even_in_an_idle_store(project, shas):
    old, orphan = shas["old"], f"objects/{'0' * 64}.jsonl.gz"
    theirs = manifest(project, old).read_text()
    foreign = {
        "dagster/history/runs.db": "",
        "objects/notes.txt": "",
        f"reports/{old}/notes.md": "",
        f"reports/{old}/20200101T000000000000Z-drinks-hot-report.md": "",
        f"attempts/drinks-hot/{old}/20200101T000000000000Z-ab/manifest.json": theirs,
    }
    for key, text in (foreign | {orphan: ""}).items():
        project.write(f".rag-eval/{key}", text)

    assert removed(project.rag_eval("prune", "--keep", 0), shas) == {"old"}
    assert orphan in files(project.store)
    assert orphan in project.rag_eval("prune", "--keep", 0, "--idle").json["keys"]
    named = {f"objects/{json.loads(theirs)[field]}.jsonl.gz" for field in ("replies", "cases")}
    assert files(project.store) >= {*foreign, *named}
    assert project.run("--rescore").code == 0


def test_a_clone_that_lacks_history_keeps_what_it_cannot_place(project, shas, tmp_path):
    ScratchRepository(project.root).git(
        "clone", "-q", "--depth=1", project.root.as_uri(), str(tmp_path / "shallow")
    )
    shallow = Project(tmp_path / "shallow")
    shutil.copytree(project.store, shallow.store)
    finished = shallow.rag_eval("prune", "--keep", 0, "--unknown-commits")
    assert removed(finished, shas) == set() and "--unshallow" in finished.stderr

    shutil.rmtree(shallow.root / ".git")
    assert removed(shallow.rag_eval("prune", "--keep", 0, "--unknown-commits"), shas) == set()


def test_pooled_attempts_of_a_squashed_branch_go_together_and_only_when_asked(project, s3):
    project.write("run.jsonl", [{"id": id_, "sources": []} for id_ in ("steep", "roast", "pods")])
    target = {"type": "file", "path": "run.jsonl"}
    project.configure({"store": f"s3://{s3.bucket}"}, target=target, metrics=["MRR"])
    for _ in range(2):
        assert project.run("--commit", "abc123", **s3.variables).code == 0

    assert project.rag_eval("prune", "--keep", 0, **s3.variables).json["keys"] == []
    assert len(s3.keys("attempts")) == 2
    project.rag_eval("prune", "--keep", 0, "--unknown-commits", **s3.variables)
    assert not [key for key in s3.keys("") if "abc123" in key]


def test_bad_input_and_later_formats_remove_nothing(project, shas):
    path = manifest(project, shas["tip"])
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 3}))
    before = files(project.store)
    project.rag_eval("prune").refused("--older-than", "--keep")
    project.rag_eval("prune", "--older-than", "3m").refused("'3m'", "90d")
    project.rag_eval("prune", "--keep", 0, "--suite", "drink").refused("'drinks'")
    project.rag_eval("prune", "--keep", 0).refused("format 3", "Upgrade")
    assert files(project.store) == before
