"""The generated GitLab jobs beside a team's own. Expectations follow GitLab's documentation."""

import subprocess

import pytest
import yaml

from rag_eval_pipeline.config import load_config
from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.onboarding.ci_pipelines import write_pipeline
from rag_eval_pipeline_tests.support.projects import Project

IS_REQUEST = '$CI_PIPELINE_SOURCE == "merge_request_event"'
TEST = "test: {script: make}\n"


def jobs(project, theirs=None):
    if theirs is not None:
        project.write(".gitlab-ci.yml", theirs)
    path = write_pipeline("gitlab", load_config(project.configure().root), force=True).path
    return yaml.safe_load(path.read_text())


def test_an_included_job_never_starts_a_merge_request_pipeline_of_its_own(project, repository):
    ours = jobs(project, TEST)
    request, branch = ours["rag-eval:merge-request"], ours["rag-eval:branch"]
    # GitLab starts no pipeline whose only stage is .post.
    assert (request["stage"], request["needs"]) == (".post", [])
    assert request["rules"] == [{"if": IS_REQUEST}]
    assert (branch["extends"], branch["stage"]) == ("rag-eval:merge-request", "test")
    assert branch["rules"] == [{"if": '$CI_COMMIT_BRANCH && $CI_COMMIT_BRANCH != "main"'}]
    assert "workflow" not in ours and "stages" not in ours


def test_a_file_of_our_own_starts_one_pipeline_for_a_merge_request(project, repository):
    ours = jobs(project)
    pushed = '$CI_COMMIT_BRANCH && $CI_OPEN_MERGE_REQUESTS && $CI_PIPELINE_SOURCE == "push"'
    assert ours["workflow"]["rules"] == [
        {"if": '$CI_COMMIT_BRANCH == "main"'},
        {"if": pushed, "when": "never"},
        {"when": "always"},
    ]
    assert "stage" not in ours["rag-eval:merge-request"] and "rag-eval:branch" not in ours


def test_a_second_service_runs_without_a_job_of_the_first(project, repository):
    jobs(project)
    second = jobs(Project(project.root / "second"))
    assert second[".rag-eval-second"]["stage"] == "test"
    assert "stage" not in second["rag-eval-second:merge-request"]


@pytest.mark.parametrize(
    ("theirs", "stage"),
    [
        (TEST, "test"),
        ("stages: [build, unit-tests, deploy]", "unit-tests"),
        ("stages: [.pre, check, ship]", "check"),
        ("include: ci/stages.yml", "verify"),
        ("spec: {inputs: {}}\n---\ninclude: [local: /ci/*.yml, .gitlab/rag-eval.yml]", "verify"),
        ("stages: [own]\ninclude: ci/stages.yml\njob: {rules: [!reference [.a, b]]}", "own"),
        ("include: {template: Workflows/MergeRequest-Pipelines.gitlab-ci.yml}", "test"),
        ("include: https://example.com/ci.yml", ".post"),
        ("include: [{project: platform/ci, file: python.yml}]", ".post"),
    ],
)
def test_the_stage_is_one_that_the_teams_file_has(project, repository, theirs, stage):
    project.write("ci/stages.yml", "stages: [verify]")
    for _ in ("written", "written again"):
        ours = jobs(project, theirs)
        names = (".rag-eval", "rag-eval:branch", "rag-eval:keep-store")
        assert {ours[name]["stage"] for name in names} == {stage}


def test_a_file_that_is_not_yaml_is_named(project, repository):
    with pytest.raises(ConfigError, match=r"\.gitlab-ci\.yml cannot be read as YAML, at line 1"):
        jobs(project, "test: [")


def test_the_scheduled_job_changes_the_store_but_never_saves_an_empty_one(project, repository):
    job = jobs(project)["rag-eval:keep-store"]
    script = ["bash", "-ec", "\n".join(job["script"])]
    project.store.mkdir()
    assert subprocess.run(script, cwd=project.root).returncode and "when" not in job["cache"]
    project.write(".rag-eval/format.json", '{"format": 1}')
    subprocess.run(script, cwd=project.root, check=True)
    assert len(list(project.store.iterdir())) == 2
