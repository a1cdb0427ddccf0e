"""The generated GitLab jobs beside a team's own. Expectations follow GitLab's documentation."""

import random
import subprocess

import pytest
import yaml

from rag_eval_pipeline.config import load_config
from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.onboarding.ci_pipelines import write_pipeline
from rag_eval_pipeline.onboarding.gitlab_file import holds

IS_REQUEST = '$CI_PIPELINE_SOURCE == "merge_request_event"'
TEST = "test: {script: make}\n"
BRANCH, REQUEST, BOTH = ["branch"], ["request"], ["request", "branch"]


def jobs(project, theirs=None):
    if theirs is not None:
        project.write(".gitlab-ci.yml", theirs)
    path = write_pipeline("gitlab", load_config(project.configure().root), force=True).path
    return yaml.safe_load(path.read_text())


@pytest.mark.parametrize(
    ("theirs", "pipelines"),
    [
        (TEST, BRANCH),
        ("", BRANCH),
        (f"{TEST}.unused: {{rules: [if: '{IS_REQUEST}']}}", BRANCH),
        (f"{TEST}workflow: {{rules: [{{if: '{IS_REQUEST}', when: never}}, when: always]}}", BRANCH),
        (f"{TEST}docs: {{script: x, rules: [{{if: '{IS_REQUEST}', changes: [docs/*]}}]}}", BRANCH),
        (f"{TEST}deploy: {{script: x, rules: [if: $CI_COMMIT_BRANCH == 'main']}}", BRANCH),
        (f"{TEST}workflow: {{rules: [if: '{IS_REQUEST}']}}", REQUEST),
        (f"{TEST}include: {{template: Workflows/MergeRequest-Pipelines.gitlab-ci.yml}}", REQUEST),
        ("test: {script: make, only: [merge_requests, main]}", REQUEST),
        (".r: {rules: [if: $CI_MERGE_REQUEST_IID]}\ntest: {extends: .r, script: x}", REQUEST),
        (".r: &r {rules: [if: $CI_MERGE_REQUEST_IID]}\ntest: {<<: *r, script: x}", REQUEST),
        (
            "spec: {inputs: {}}\n---\n.r: {rules: [if: $CI_MERGE_REQUEST_ID]}\n"
            "test: {script: x, rules: [!reference [.r, rules]]}",
            REQUEST,
        ),
        ("include: [local: /ci/*.yml, .gitlab/rag-eval.yml]", REQUEST),
        (f"{TEST}lint: {{script: x, rules: [if: '{IS_REQUEST}']}}", BOTH),
        ("test: {script: x, rules: [if: $CI_COMMIT_BRANCH != $CI_DEFAULT_BRANCH]}", BOTH),
        (f"{TEST}workflow: {{rules: [when: always]}}", BOTH),
    ],
)
def test_our_job_joins_the_pipelines_that_the_team_has(project, repository, theirs, pipelines):
    project.write("ci/tests.yml", f"test: {{script: x, rules: [if: '{IS_REQUEST}']}}")
    for _ in ("written", "written again"):
        ours = jobs(project, theirs)
        rules = ours["rag-eval:merge-request"]["rules"]
        assert ["request" if rule["if"] == IS_REQUEST else "branch" for rule in rules] == pipelines
        assert "workflow" not in ours and "stages" not in ours


def test_a_file_of_our_own_starts_one_pipeline_for_a_merge_request(project, repository):
    rules = jobs(project)["workflow"]["rules"]
    push = {"CI_COMMIT_BRANCH": "x", "CI_PIPELINE_SOURCE": "push", "CI_OPEN_MERGE_REQUESTS": "a!1"}
    request = {"CI_PIPELINE_SOURCE": "merge_request_event", "CI_OPEN_MERGE_REQUESTS": "a!1"}
    for variables, starts in ((push, 0), (push | {"CI_COMMIT_BRANCH": "main"}, 1), (request, 1)):
        deciding = next(rule for rule in rules if "if" not in rule or holds(rule["if"], variables))
        assert (deciding.get("when") != "never") == starts


@pytest.mark.parametrize(
    ("theirs", "stage"),
    [
        (TEST, "test"),
        ("stages: [build, unit-tests, deploy]", "unit-tests"),
        ("stages: [.pre, check, ship]", "check"),
        ("include: ci/stages.yml", "verify"),
        ("include: [{project: platform/ci, file: python.yml}]", ".post"),
    ],
)
def test_the_stage_is_one_that_the_teams_file_has(project, repository, theirs, stage):
    project.write("ci/stages.yml", "stages: [verify]")
    assert {job["stage"] for job in jobs(project, theirs).values() if "stage" in job} == {stage}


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


def test_conditions_agree_with_pythons_own_logic():
    chance, variables = random.Random(1), {"A": "main", "EMPTY": ""}
    true = ["$A", "$A == 'main'", "$B == null", "${A} =~ /^MA/i", '$B != "x"', "$B !~ /a|\\//"]
    false = ["$B", "$EMPTY", "$EMPTY == null", '$A == "a || b"', "$A =~ /^ai/", "$A == $B"]

    def made(depth):
        if not depth or chance.random() < 0.3:
            return (term := chance.choice(true + false)), str(term in true)
        (left, first), (right, second) = made(depth - 1), made(depth - 1)
        gitlab, python = chance.choice([("&&", "and"), ("||", "or")])
        form = chance.choice(["({} {} {})", "{} {} {}"])
        return form.format(left, gitlab, right), form.format(first, python, second)

    for expression, python in (made(3) for _ in range(300)):
        assert holds(expression, variables) == eval(python), expression
    assert holds('$[[ inputs.skip ]] != true && $A != "$[[ inputs.branch ]]"', variables)
    for broken in ("", "$A ==", "$A == main", "$A and $B"):
        with pytest.raises(ConfigError, match="cannot be read"):
            holds(broken, variables)
