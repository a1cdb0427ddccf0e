import os
import re
import shutil
import subprocess
from string import Template
from xml.etree import ElementTree

import pytest
import yaml

from rag_eval_pipeline.config import load_config
from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.git import Repository
from rag_eval_pipeline.history.places import watched_branches
from rag_eval_pipeline.libraries import INSTALLER
from rag_eval_pipeline.onboarding.ci_needs import find_needs
from rag_eval_pipeline.onboarding.ci_pipelines import write_pipeline
from rag_eval_pipeline_tests.support.histories import History
from rag_eval_pipeline_tests.support.prerequisites import program
from rag_eval_pipeline_tests.support.projects import BIN, Project
from rag_eval_pipeline_tests.support.repositories import ScratchRepository

SOURCE = "https://git.example.com/team/rag-eval-pipeline.git@v1"
STORES = [".rag-eval", "s3://bucket/evals"]
TARGET = {
    "type": "http",
    "url": "http://127.0.0.1:{port}/query",
    "token_env": "RAG_TOKEN",
    "headers": {"X-Key": "${API_KEY}"},
    "launch": {"start": "serve {port} ${HOME}", "env": ["MODEL"], "set_env": {"app_env": "test"}},
}
AWS_KEYS = {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"}


def written(project, kind, source=None, suite=None, **top):
    project.configure(top, **({"target": TARGET} if suite is None else suite))
    return write_pipeline(kind, load_config(project.root), source, force=True)


def steps_of(pipeline):
    steps = yaml.safe_load(pipeline.path.read_text())["jobs"]["evaluate"]["steps"]
    return {step.get("name") or step["uses"].partition("@")[0]: step for step in steps}


@pytest.mark.slow
@pytest.mark.parametrize(("store", "source"), list(zip(STORES, (None, SOURCE), strict=True)))
def test_actionlint_accepts_the_github_workflow(project, repository, store, source):
    suite = {"target": TARGET, "paths": ["src"]}
    path = written(project, "github", source, suite, store=store, branches=["release/1"]).path
    # GitHub has had `queue` since 2026, and actionlint 1.7.12 does not know it.
    command = [program("actionlint"), "-ignore", 'unexpected key "queue" for "concurrency"', path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("store", STORES)
def test_secrets_and_the_store_follow_the_configuration(project, repository, store):
    github = written(project, "github", store=store, llm={"provider": "openai"})
    steps = yaml.safe_load(github.path.read_text())["jobs"]["evaluate"]["steps"]
    passed = next(step["env"] for step in steps if step.get("id") == "evaluate")
    keys = {*AWS_KEYS, "AWS_REGION", "AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL"}
    keys = keys if "s3:" in store else set()
    assert passed.pop("OPENAI_BASE_URL").endswith("|| vars.OPENAI_BASE_URL }}")
    assert passed.pop("OPENAI_API_KEY") == "${{ secrets.OPENAI_API_KEY }}"
    assert passed.keys() == {"ACCEPT", "REASON", "RAG_TOKEN", "API_KEY", "MODEL", *keys}
    cached = [step["uses"] for step in steps if step.get("with", {}).get("path") == store]
    assert len(cached) == (0 if keys else 3)
    assert "RAG_EVAL_SOURCE" in github.notes[0]
    gitlab = yaml.safe_load(written(project, "gitlab", store=store).path.read_text())
    shared = [one for one in gitlab["rag-eval:merge-request"]["cache"] if "main" in one["key"]]
    assert [one["policy"] for one in shared] == ([] if keys else ["pull"])
    caches = gitlab["rag-eval:merge-request"]["cache"]
    assert all(cache.get("unprotect", False) == ("store" in cache["key"]) for cache in caches)
    assert ("fork's pull request can read" in str(github.notes)) == (not keys)


@pytest.mark.parametrize("store", STORES)
def test_jobs_that_fill_one_system_take_turns_and_none_is_cancelled(project, repository, store):
    suite = {"target": NEXTCLOUD}
    github = yaml.safe_load(written(project, "github", None, suite, store=store).path.read_text())
    assert github["jobs"]["evaluate"]["concurrency"] == {"group": "rag-eval-system", "queue": "max"}
    gitlab = yaml.safe_load(written(project, "gitlab", None, suite, store=store).path.read_text())
    assert (
        len({gitlab[f"rag-eval:{job}"]["resource_group"] for job in ("main", "merge-request")}) == 1
    )


def service(project, folder, kind, top=None, **suite):
    root = Project(project.root / folder).configure(top, **suite).root
    return write_pipeline(kind, load_config(root), force=True).path


def test_a_pipeline_runs_for_its_suites_paths_and_otherwise_for_all(project, repository):
    paths = ["./a/src/", "libs/**"]
    triggers = yaml.safe_load(service(project, "a", "github", paths=paths).read_text())[True]
    own = ["a/rag-eval.yaml", ".github/workflows/rag-eval.yml", "a/cases.jsonl", "a/corpus.jsonl"]
    expected = ["a/src", "a/src/**/*", "libs", "libs/**/*", *own]
    assert triggers["push"]["paths"] == triggers["pull_request"]["paths"] == expected
    gitlab = yaml.safe_load(service(project, "a", "gitlab", paths=paths).read_text())
    for job in ("rag-eval:main", "rag-eval:merge-request"):
        assert gitlab[job]["rules"][0]["changes"][:4] == expected[:4]
    for paths in (None, ["src/[ab]"], ["."]):
        assert "paths:" not in service(project, "a", "github", paths=paths).read_text()


def test_further_services_get_files_jobs_and_caches_of_their_own(project, repository):
    folders = ("a", "b/c", "b-c")
    for kind in ("github", "gitlab"):
        files = [service(project, folder, kind) for folder in folders]
        assert len(set(files)) == 3
        assert [service(project, folder, kind) for folder in reversed(folders)] == files[::-1]
    first, *others = (yaml.safe_load(file.read_text()) for file in files)
    assert {project.root / file["local"] for file in first["include"]} == set(files[1:])
    jobs = [job for pipeline in (first, *others) for job in pipeline]
    stores = [re.search(r"key: (\S+-store-main)", file.read_text())[1] for file in files]
    assert len(jobs) == len(set(jobs)) and len(set(stores)) == 3

    service(project, "a", "github", {"store": STORES[1]})
    with pytest.raises(ConfigError, match="same store, and also a suite 'drinks'"):
        service(project, "b/c", "github", {"store": STORES[1]})


NEXTCLOUD = {
    "type": "mcp",
    "url": "http://127.0.0.1:1/mcp",
    "tool": "search",
    "upload": {"type": "nextcloud", "url": "http://127.0.0.1:2", "password_env": "APP_PASSWORD"},
}
CLAUDE = {"provider": "anthropic", "api_key_env": "CLAUDE_KEY"}


@pytest.mark.parametrize(
    ("top", "suite", "parts", "secrets"),
    [
        ({}, {}, "", set()),
        ({}, {"target": NEXTCLOUD}, "mcp", {"NEXTCLOUD_USERNAME", "APP_PASSWORD"}),
        ({"llm": {"provider": "bedrock"}}, {}, "aws", {*AWS_KEYS, "AWS_REGION"}),
        ({"judge": {"provider": "bedrock", "region": "eu-west-1"}}, {}, "aws", AWS_KEYS),
        ({"judge": "anthropic"}, {}, "anthropic", {"ANTHROPIC_API_KEY"}),
        ({"llm": CLAUDE, "judge": {"model": "other"}}, {}, "anthropic", {"CLAUDE_KEY"}),
        ({"llm": CLAUDE | {"mode": "replay"}, "judge": "local"}, {}, "", set()),
        (
            {"llm": CLAUDE},
            {"llm": {"provider": "azure", "headers": {"X-Team": "${TEAM}"}}},
            "openai",
            {"AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT", "TEAM"},
        ),
        (
            {"llm": {"provider": "OpenAI-Compatible", "base_url": "http://127.0.0.1:1/v1"}},
            {"corpus": "hf:team/documents", "cases": {"url_env": "CASES", "table": "golden"}},
            "hf openai postgres",
            {"CASES"},
        ),
        ({}, {"graph": {"source": {"falkordb": "kg"}}}, "graph", {"FALKORDB_HOST"}),
    ],
)
def test_libraries_and_default_credentials_follow_the_configuration(
    project, repository, top, suite, parts, secrets
):
    steps = steps_of(written(project, "github", suite=suite, **top))
    passed = steps["Evaluate"]["env"]
    assert {name for name in passed if passed[name] == f"${{{{ secrets.{name} }}}}"} == secrets
    gitlab = written(project, "gitlab", suite=suite, **top)
    assert all(name in " ".join(gitlab.notes) for name in secrets)
    assert find_needs(load_config(project.root)).parts == set(parts.split())
    for text in (steps["Install rag-eval"]["run"], gitlab.path.read_text()):
        assert f"{INSTALLER}\n" in text


def test_a_missing_optional_secret_is_unset_and_a_lost_baseline_is_not_excused(project, repository):
    script = steps_of(written(project, "github", store=STORES[1]))["Evaluate"]["run"]
    repository.git("update-ref", "refs/remotes/origin/main", repository.commit())

    def variables_of_the_run():
        stand_ins = "rag-eval() { env >&2; }; python() { :; }\n"
        given = {"PATH": os.environ["PATH"], "AWS_REGION": "eu-west-1", "AWS_ENDPOINT_URL": ""}
        command = ["bash", "-ec", stand_ins + script]
        done = subprocess.run(command, cwd=project.root, env=given, capture_output=True, text=True)
        return {line.partition("=")[0] for line in done.stderr.splitlines() if line[:4] in names}

    names = ("AWS_", "RAG_")
    assert variables_of_the_run() == {"AWS_REGION", "RAG_EVAL_ALLOW_NO_BASELINE"}
    repository.git("add", ".github")
    repository.git("update-ref", "refs/remotes/origin/main", repository.commit())
    assert variables_of_the_run() == {"AWS_REGION"}
    repository.git("mv", ".github/workflows/rag-eval.yml", ".github/workflows/renamed.yml")
    repository.git("update-ref", "refs/remotes/origin/main", repository.commit())
    assert variables_of_the_run() == {"AWS_REGION"}


@pytest.mark.parametrize("used", [False, True])
def test_lfs_and_submodules_are_fetched_where_they_are_used(project, repository, used):
    project.write("docs/.gitattributes", "#" * (not used) + "*.pdf filter=lfs diff=lfs -text\n")
    if used:
        project.write(".gitmodules", '[submodule "corpus"]\n\tpath = corpus\n')
    checkout = steps_of(written(project, "github"))["actions/checkout"]["with"]
    assert checkout.get("submodules") == ("recursive" if used else None)
    assert checkout.get("lfs", False) == checkout["persist-credentials"] == used
    job = yaml.safe_load(written(project, "gitlab").path.read_text())[".rag-eval"]
    assert ("GIT_SUBMODULE_STRATEGY" in job["variables"]) == used
    assert ("git lfs install --local" in job["before_script"]) == used


@pytest.mark.parametrize("name", ["main", "master", "production"])
def test_the_main_branch_is_the_remotes_and_runs_find_the_same(project, tmp_path, name):
    origin = ScratchRepository(tmp_path / "origin")
    origin.git("switch", "-qc", name)
    origin.commit()
    ScratchRepository(project.root, clone_of=origin.root).git("switch", "-qc", "develop")
    # YAML 1.1 reads the key `on` as true.
    triggers = yaml.safe_load(written(project, "github").path.read_text())[True]
    assert triggers["push"]["branches"] == [name] and "merge_group" in triggers
    config = load_config(project.root)
    assert watched_branches(config, Repository(project.root)) == [name]
    assert ("branches" in config.model_fields_set) == (name == "production")


def test_a_configuration_that_cannot_take_the_main_branch_is_left_as_it_was(project, repository):
    repository.git("switch", "-qc", "trunk")
    text = "{suites: {a: {corpus: c.jsonl, target: {type: reference}}}}"
    path = project.write("rag-eval.yaml", text)
    project.rag_eval("init", "--ci", "github").refused('branches: ["trunk"]')
    assert path.read_text() == text and not (project.root / ".github").exists()


@pytest.mark.slow
def test_gitlabs_script_fails_a_drop_and_its_manual_job_accepts_it(project, repository, tmp_path):
    history = History(project, repository)
    history.evaluate()
    sha = history.commit(broken=range(8))
    jobs = yaml.safe_load(write_pipeline("gitlab", load_config(project.root)).path.read_text())
    script, accept = jobs[".rag-eval"]["script"][0], jobs["rag-eval:accept"]
    assert (accept["when"], accept["allow_failure"], accept["needs"]) == ("manual", True, [])
    given = {"CI_COMMIT_SHA": sha, "GITLAB_USER_LOGIN": "-$(cheap)", "CI_JOB_URL": "job 1"}
    accepting = {k: Template(v).substitute(given) for k, v in accept["variables"].items()}
    variables = {"PATH": f"{BIN}:{os.environ['PATH']}", "CI": "true"}
    variables |= {"RAG_EVAL_HOME": str(tmp_path / "home")}
    for more, code in (({}, 1), (accepting, 0)):
        variables |= more
        shutil.rmtree(project.root / "rag-eval-reports", ignore_errors=True)
        done = subprocess.run(["bash", "-ec", script], cwd=project.root, env=os.environ | variables)
        assert done.returncode == code
        junit = ElementTree.parse(project.root / "rag-eval-reports/drinks/junit.xml")
        assert bool(junit.findall(".//failure")) == bool(code)
        assert "Hit@1" in (project.root / "rag-eval-reports/drinks/summary.md").read_text()


def test_gitlabs_main_job_makes_no_store_where_one_should_have_been_restored(project, repository):
    before = repository.commit()
    jobs = yaml.safe_load(written(project, "gitlab").path.read_text())
    stand_ins = "rag-eval() { mkdir -p .rag-eval; }; python() { :; }\n"

    def evaluates(**variables):
        given = {"PATH": os.environ["PATH"], "CI_COMMIT_BRANCH": "main", **variables}
        command = ["bash", "-ec", stand_ins + jobs[".rag-eval"]["script"][0]]
        code = subprocess.run(command, cwd=project.root, env=given, capture_output=True).returncode
        assert project.store.exists() == (code == 0)
        shutil.rmtree(project.store, ignore_errors=True)
        return code == 0

    repository.git("add", "-A")
    added = repository.commit()
    assert evaluates()
    repository.commit({"README": "More."})
    # Both commits came in the push that added the pipeline.
    assert evaluates(CI_COMMIT_BEFORE_SHA=before)
    assert not evaluates(CI_COMMIT_BEFORE_SHA=added)
    assert not evaluates(CI_COMMIT_BEFORE_SHA="0" * 40)
    assert evaluates(CI_COMMIT_BRANCH="change")
    assert evaluates(**jobs["rag-eval:new-store"]["variables"])
    project.write(".rag-eval/format.json", '{"format": 1}')
    assert evaluates()


def test_a_junit_failure_has_its_reason_as_text_which_is_what_gitlab_shows(project, repository):
    _, failed = History(project, repository, gates=[{"metric": "Hit@1", "min": 1}]).evaluate(
        broken=[3]
    )
    failure = ElementTree.fromstring(failed.report("junit.xml")).find(".//failure")
    reason = failed.suite["gates"][0]["message"]
    assert reason in failure.text and reason in failure.get("message")


def test_nothing_is_overwritten_and_no_secret_or_expression_is_written(project, repository):
    theirs = project.write(".gitlab-ci.yml", "test: {script: make}\n")
    pipeline = written(project, "gitlab")
    assert (pipeline.path.parent.name, theirs.read_text()) == (".gitlab", "test: {script: make}\n")
    with pytest.raises(ConfigError, match="exists already"):
        write_pipeline("gitlab", load_config(project.root))
    with pytest.raises(ConfigError, match="no password"):
        written(project, "github", "https://me:hunter22@git.example.com/tool.git")
    with pytest.raises(ConfigError, match="plain text"):
        written(project, "github", branches=["${{ secrets.KEY }}"])
    with pytest.raises(ConfigError, match="cannot keep the store"):
        written(project, "github", store="../elsewhere")


def test_init_adds_a_pipeline_to_an_existing_configuration(project, repository):
    written = project.configure().root.joinpath("rag-eval.yaml").read_text()
    assert project.rag_eval("init", "--ci", "gitlab").code == 0
    assert "rag-eval run" in (project.root / ".gitlab-ci.yml").read_text()
    assert (project.root / "rag-eval.yaml").read_text() == written
