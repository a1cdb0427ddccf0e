"""The generated GitHub job at work, and its comment."""

import json

import pytest
from click.testing import CliRunner

from rag_eval_pipeline.cli.ci_comment import ci_comment
from rag_eval_pipeline_tests.support.github_runner import (
    READ_ONLY_TOKEN,
    TOKEN,
    GitHubApi,
    GitHubRunner,
)
from rag_eval_pipeline_tests.support.json_server import JsonServer
from rag_eval_pipeline_tests.support.language_models import CORRECT, KEY, ModelServer
from rag_eval_pipeline_tests.support.projects import CASES, DOCUMENTS, Project, json_lines

SOURCE = "https://git.example.com/team/rag-eval-pipeline.git@v1"


@pytest.fixture
def api():
    with GitHubApi() as running:
        yield running


def replies(broken=False):
    rows = (
        {"id": case["id"], "answer": "Yes.", "sources": ["other"] if broken else case["relevant"]}
        for case in CASES
    )
    return {"replies.jsonl": json_lines(rows)}


@pytest.mark.slow
def test_the_jobs_own_steps_for_a_push_and_for_pull_requests(project, repository, api, tmp_path):
    repository.git("switch", "-qc", "trunk")
    repository.commit(replies())
    repository.git("switch", "-qc", "change")
    project.write("cases.jsonl", [case | {"answers": ["Yes."]} for case in CASES])
    runner = GitHubRunner(repository, tmp_path / "runner", api, {"JUDGE_KEY": KEY})
    with ModelServer("openai", lambda body: CORRECT) as judge:
        project.configure(
            {"llm": judge.block(api_key_env="JUDGE_KEY")},
            target={"type": "file", "path": "replies.jsonl"},
            metrics=["Hit@1", "answer_correctness"],
            gates=[{"metric": "Hit@1", "max_worse": 0}],
        )
        assert project.rag_eval("init", "--ci", "github", "--source", SOURCE).code == 0
        repository.git("add", "-A")
        repository.commit()

        # The pull request that adds the pipeline has no baseline.
        job = runner.pull_request("change", "trunk")
        assert not job.failed, job.log
        installed = (job.temporary / "installed").read_text()
        assert installed.splitlines()[:2] == [
            f"-m pip install --no-deps git+{SOURCE}",
            "-m rag_eval_pipeline.cli.ci_install",
        ]
        assert judge.calls[0].headers["Authorization"] == f"Bearer {KEY}"
        assert api.writes() == ["POST"] and "No baseline" in api.comments[0]["body"]

        repository.git("branch", "-f", "trunk", "change")
        job = runner.push("trunk")
        assert not job.failed and not api.calls, job.log

        repository.commit(replies(broken=True))
        job = runner.pull_request("change", "trunk")
        assert job.failed == {"Evaluate": 1}, job.log
        assert api.writes() == ["PATCH"]
        (comment,) = api.comments
        summary = (job.workspace / "rag-eval-reports/drinks/summary.md").read_text().strip()
        assert summary.startswith("# drinks: fail") and summary in comment["body"]

        repository.commit(replies())
        job = runner.pull_request("change", "trunk", READ_ONLY_TOKEN)
        assert not job.failed and "token is read-only" in job.log, job.log
        assert "# drinks: pass" in (job.temporary / "summary").read_text()
        assert summary in comment["body"] and len(api.comments) == 1
        assert sum(key.startswith("rag-eval-packages-") for key in runner.home_caches) == 1


@pytest.mark.slow
def test_two_services_keep_their_own_store_and_comment_and_one_accepts_a_drop(
    project, repository, api, tmp_path
):
    names = {"tea": "rag-eval", "coffee": "rag-eval-coffee"}
    for service in names:
        Project(project.root / service).configure(
            target={"type": "file", "path": "replies.jsonl"},
            metrics=["Hit@1"],
            gates=[{"metric": "Hit@1", "max_worse": 0}],
        ).write("replies.jsonl", replies()["replies.jsonl"])
        flags = ("--ci", "github", "--source", SOURCE, "--config", f"{service}/rag-eval.yaml")
        assert project.rag_eval("init", *flags).code == 0
    repository.git("add", "-A")
    repository.commit()
    repository.git("switch", "-qc", "change")
    worse = repository.commit({"coffee/replies.jsonl": replies(broken=True)["replies.jsonl"]})
    runner, failed = GitHubRunner(repository, tmp_path / "runner", api, {}), []
    for runner.workflow in names.values():
        assert not (job := runner.push("main")).failed, job.log
        failed.append(runner.pull_request("change", "main").failed)
    assert failed == [{}, {"Evaluate": 1}]
    first, second = (comment["body"] for comment in api.comments)
    assert "drinks: pass" in first and "drinks: fail" in second

    repository.git("branch", "-f", "main", "change")
    assert runner.push("main").failed == {"Evaluate": 1}
    assert not (job := runner.accept("main", worse, "Cheaper.")).failed, job.log


@pytest.mark.slow
def test_a_branchs_upload_does_not_outlast_its_job(project, repository, api, tmp_path):
    held = {}

    def respond(call):
        if call.method == "PUT":
            held[call.body["id"]] = call.body["text"]
            return 200, {}
        words = set(call.body["question"].rstrip("?").split())
        return 200, {"sources": sorted(held, key=lambda id_: -len(words & set(held[id_].split())))}

    with JsonServer(respond) as system:
        upload = {"type": "http", "method": "PUT", "url": system.url + "/{id}", "synchronous": True}
        target = {"type": "http", "url": system.url, "upload": upload}
        project.configure(target=target, gates=[{"metric": "Hit@1", "min": 1}])
        assert project.rag_eval("init", "--ci", "github", "--source", SOURCE).code == 0
        repository.git("add", "-A")
        repository.commit()
        runner = GitHubRunner(repository, tmp_path / "runner", api, {})
        assert not (job := runner.push("main")).failed, job.log
        repository.git("switch", "-qc", "change")
        edited = [*DOCUMENTS[:2], DOCUMENTS[2] | {"text": "Gone."}]
        repository.commit({"corpus.jsonl": json_lines(edited)})
        assert runner.pull_request("change", "main").failed == {"Evaluate": 1}
        repository.git("switch", "-q", "main")
        repository.commit({"README": "More."})
        assert not (job := runner.push("main")).failed, job.log


def test_a_job_that_cannot_start_withdraws_the_pass_and_saves_nothing(
    project, repository, api, tmp_path, monkeypatch
):
    assert project.configure().rag_eval("init", "--ci", "github", "--source", SOURCE).code == 0
    repository.git("add", "-A")
    repository.commit()
    repository.git("switch", "-qc", "change")
    repository.commit({"README": "More."})
    kept = ["<!-- rag-eval --> Pasted"] * 120 + ["<!-- rag-eval-other -->\n# b: pass"]
    api.comments = [{"id": n, "user": {"type": "User"}, "body": b} for n, b in enumerate(kept)]
    api.comments[-1]["user"] = {"type": "Bot"}
    comment(api, tmp_path, {"a": ("pass", "# a: pass")})
    runner = GitHubRunner(repository, tmp_path / "runner", api, {})
    monkeypatch.setenv("INSTALL_STATUS", "1")
    assert runner.pull_request("change", "main").failed == {"Install rag-eval": 1}
    *others, ours = (comment["body"] for comment in api.comments)
    assert others == kept and "error" in ours and "pass" not in ours

    runner.context = {"github.event.repository.visibility": "public"}
    job = runner.push("main")
    assert job.failed == {"Check that the store may be public": 1} and "s3://" in job.log
    runner.context["vars.RAG_EVAL_PUBLIC_STORE"] = "true"
    assert runner.push("main").failed == {"Install rag-eval": 1} and not runner.caches


def comment(api, folder, suites=None, errors=(), token=TOKEN):
    """`suites` gives each one's verdict and summary. Without either, the run left no result."""
    if suites or errors:
        verdicts = {name: {"verdict": verdict} for name, (verdict, _) in (suites or {}).items()}
        result = {"verdict": "error" if errors else "fail", "suites": verdicts, "errors": errors}
        (folder / "result.json").write_text(json.dumps(result))
    for name, (_, summary) in (suites or {}).items():
        (folder / name).mkdir(exist_ok=True)
        (folder / name / "summary.md").write_text(summary)
    api.head = api.head or "abc"
    arguments = [str(folder), "--pull-request", "7", "--head", "abc"]
    done = CliRunner().invoke(ci_comment, arguments, env=api.variables | {"GH_TOKEN": token})
    assert done.exit_code == 0 and token not in done.output
    return done.output


def test_our_comment_is_found_among_many_and_a_persons_is_left_alone(api, tmp_path):
    pasted = {"user": {"type": "User"}, "body": "<!-- rag-eval --> Why is this red?"}
    api.comments = [{"id": number, **pasted} for number in range(130)]
    comment(api, tmp_path, {"a": ("pass", "First")})
    comment(api, tmp_path, {"a": ("fail", "Second")})
    assert api.writes() == ["POST", "PATCH"] and "Second" in api.comments[130]["body"]
    assert {one["body"] for one in api.comments[:130]} == {pasted["body"]}


def test_a_run_without_a_summary_replaces_an_earlier_pass(api, tmp_path):
    comment(api, tmp_path, {"a": ("pass", "# a: pass")})
    comment(api, tmp_path, errors=["No key for <b>@team</b>."])
    assert "# rag-eval: error" in (body := api.comments[0]["body"]) and "pass" not in body
    assert "No key for" in body and "<b>" not in body and "@team" not in body
    comment(api, tmp_path / "absent")
    assert "did not finish" in api.comments[0]["body"]


def test_failed_suites_come_first_where_not_all_fit(api, tmp_path):
    comment(api, tmp_path, {"a": ("pass", "p" * 50_000), "b": ("fail", "f" * 50_000)})
    assert "f" * 50_000 in (body := api.comments[0]["body"]) and "Not shown here: a: pass" in body


def test_no_comment_and_no_failure_for_a_fork_an_outage_or_an_older_commit(api, tmp_path):
    assert "::notice::" in (said := comment(api, tmp_path, token=READ_ONLY_TOKEN))
    assert "read-only" in said
    for fault in ((502, "Bad gateway"), (200, "<html>Maintenance</html>"), None):
        api.fault = lambda call, fault=fault: (fault, False)
        assert "::warning::" in comment(api, tmp_path)
    api.fault, api.head = lambda call: None, "newer"
    assert "newer commit" in comment(api, tmp_path) and not api.comments
