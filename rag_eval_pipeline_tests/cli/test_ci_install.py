"""What a generated pipeline installs, and what is said when a library is missing."""

import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from rag_eval_pipeline.cli import ci_install, shared
from rag_eval_pipeline.config import load_config
from rag_eval_pipeline.libraries import INSTALLER, PARTS
from rag_eval_pipeline.onboarding.ci_needs import find_parts
from rag_eval_pipeline_tests.support.github_runner import GitHubApi, GitHubRunner
from rag_eval_pipeline_tests.support.json_server import LoopbackServer
from rag_eval_pipeline_tests.support.language_models import CORRECT, KEY, ModelServer
from rag_eval_pipeline_tests.support.prerequisites import PROJECT, program
from rag_eval_pipeline_tests.support.projects import BIN, CASES, Finished
from rag_eval_pipeline_tests.support.repositories import ScratchRepository
from rag_eval_pipeline_tests.support.servers import free_port

ANSWERED = [case | {"answers": ["Yes."]} for case in CASES]
BARE = [{"question": case["question"]} for case in CASES]
LLM = {"provider": "openai", "model": "any", "base_url": "http://127.0.0.1:1/v1"}
DENSE = {"type": "reference", "retriever": "dense"}
MCP = {"type": "mcp", "url": "http://127.0.0.1:1/mcp", "tool": "search"}
COUNTED = {"unlabelled": "count"}
LISTED = COUNTED | {"metrics": ["Hit@1"]}


def asserting(assertion):
    return [case | {"assert": [assertion]} for case in CASES]


SIMILAR = asserting({"type": "similar", "value": "Yes."})
FAITHFUL = {"type": "context-faithfulness"}
WITH_A_MODEL = [
    (CASES, {"target": DENSE}),
    (CASES, {"target": {"type": "reference", "rerank": True}}),
    (CASES, {"unlabelled": "assess"}),
    (CASES, {"gates": [{"metric": "faithfulness", "min": 0.5}]}),
    (CASES, {"metrics": ["assessed_relevance@3"]}),
    (CASES, {"metrics": ["bert_f1"]}),
    (ANSWERED, {}),
    (BARE, {}),
    (SIMILAR, LISTED),
    (asserting({"type": "assert-set", "threshold": 0.5, "assert": [FAITHFUL]}), LISTED),
]
WITHOUT_A_MODEL = [
    (CASES, COUNTED),
    (CASES, COUNTED | {"variants": {"dense": {"retriever": "dense"}}}),
    (ANSWERED, COUNTED | {"metrics": ["Hit@1", "token_f1"]}),
    (SIMILAR, LISTED | {"checks": {"skip": ["similar"]}}),
    (asserting({"type": "contains", "value": "tea"}), LISTED),
]


def hide(monkeypatch, part):
    for name in PARTS[part]:
        monkeypatch.setitem(sys.modules, name.replace("-", "_"), None)


@pytest.mark.parametrize(("cases", "suite"), WITH_A_MODEL + WITHOUT_A_MODEL)
def test_models_are_installed_exactly_where_a_run_wants_them(project, monkeypatch, cases, suite):
    project.write("cases.jsonl", cases)
    parts = find_parts(load_config(project.configure(**suite).root))
    assert not project.store.exists()
    hide(monkeypatch, "models")
    done = project.run("--dry-run")
    if (cases, suite) in WITH_A_MODEL:
        assert parts.keys() == {"models"}
        done.refused("needs torch, transformers", f"{INSTALLER} models")
    else:
        assert (parts, done.code) == ({}, 0), done.stderr


@pytest.mark.parametrize(
    ("top", "suite", "parts"),
    [
        ({"llm": LLM}, {"metrics": ["faithfulness", "answer_relevance"]}, "openai"),
        ({"llm": LLM}, {"metrics": ["assessed_relevance@3"], "assessor": "llm"}, "openai"),
        ({"llm": LLM, "judge": "local"}, {"metrics": ["faithfulness"]}, "models openai"),
        # The model writes reference answers, and those call for bert_f1.
        ({"llm": LLM}, {}, "models openai"),
        ({"store": "s3://bucket/evals"}, {"target": MCP} | COUNTED, "aws mcp"),
        ({}, {"cases": "http://127.0.0.1:1/golden.csv"}, "models"),
        ({}, {"cases": "http://127.0.0.1:1/golden.csv", "metrics": ["MRR"]}, "models"),
        # A run that fails a ranking gate wants the assessor.
        ({}, {}, "models"),
        ({}, {"metrics": ["MRR"], "unlabelled": "count"}, ""),
        ({}, {"metrics": ["MRR"], "gates": []}, ""),
        ({}, {"cases": "written-by-a-later-step.csv"}, "models"),
        ({}, {"corpus": "beir:scifact", "cases": None}, "models"),
    ],
)
def test_what_cannot_be_known_before_the_run_is_installed(project, top, suite, parts):
    config = load_config(project.configure(top, **suite).root)
    assert find_parts(config).keys() == set(parts.split())


def test_assertions_that_a_language_model_decides_need_no_local_one(project):
    project.write("cases.jsonl", asserting({"type": "llm-rubric", "value": "Polite."}))
    assert find_parts(load_config(project.configure({"llm": LLM}, **LISTED).root)).keys() == {
        "openai"
    }


@pytest.mark.parametrize(
    ("part", "top", "suite", "command"),
    [
        ("aws", {"store": "s3://bucket/evals"}, {}, "run"),
        ("aws", {"llm": {"provider": "bedrock", "model": "a"}}, {"write_answers": True}, "run"),
        ("hf", {}, {"corpus": "hf:team/documents"}, "run"),
        ("mcp", {}, {"target": MCP}, "run"),
        ("ui", {}, {}, "ui"),
    ],
)
def test_a_missing_library_is_named_with_its_remedy(
    project, monkeypatch, part, top, suite, command
):
    hide(monkeypatch, part)
    done = project.configure(top, **suite).rag_eval(command)
    done.refused(f"needs {PARTS[part][0]}", f"{INSTALLER} {part}")


@pytest.fixture
def installs(monkeypatch, project):
    """The installers' command lines. None is run."""
    commands = []
    monkeypatch.setattr(ci_install, "_run", lambda *command: commands.append(" ".join(command)))
    monkeypatch.setattr(ci_install, "_share_mirror", lambda: False)
    monkeypatch.delenv("UV_TORCH_BACKEND", raising=False)
    monkeypatch.chdir(project.root)
    shared.console.cache_clear()
    yield commands
    shared.console.cache_clear()


def test_torch_comes_only_as_its_cpu_build(project, installs):
    project.configure(target=DENSE)
    assert ci_install.main(["graph"]) == 0
    _, first, second = installs
    assert "torch" not in first and " falkordb" in first
    assert " torch<" in second and "--torch-backend cpu" in second and " datasets" not in second
    assert all(re.search(r"--constraint \S+constraints.txt", command) for command in installs)


def test_a_runner_with_a_mirror_is_not_sent_to_pytorchs_index(project, installs, monkeypatch):
    monkeypatch.setattr(ci_install, "_share_mirror", lambda: True)
    project.configure(target=DENSE)
    assert ci_install.main([]) == 0
    assert " torch<" in installs[-1] and "--torch-backend" not in installs[-1]


@pytest.mark.slow
@pytest.mark.parametrize("named_in", ["UV_DEFAULT_INDEX", "PIP_INDEX_URL", "pip.conf"])
def test_make_takes_torch_from_a_mirror_when_nothing_else_can_be_reached(tmp_path, named_in):
    version = re.search(r"(?m)^torch==(.+)", ci_install.constraints_path().read_text())[1]
    (folder := tmp_path / "mirror/torch").mkdir(parents=True)
    with zipfile.ZipFile(folder / f"torch-{version}-py3-none-any.whl", "w") as wheel:
        files = {"METADATA": f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\n"}
        files |= {"WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n", "RECORD": ""}
        for name, text in files.items():
            wheel.writestr(f"torch-{version}.dist-info/{name}", text)
    venv.create(root := tmp_path / "environment", symlinks=True)
    # The environment borrows pip and uv, and nothing else, from the tests' own.
    packages = next(root.glob("lib/*/site-packages"))
    for pattern in ("pip", "uv", "uv-*.dist-info"):
        for installed in Path(sysconfig.get_path("purelib")).glob(pattern):
            (packages / installed.name).symlink_to(installed)
    (root / "bin/uv").symlink_to(BIN / "uv")
    with LoopbackServer(partial(SimpleHTTPRequestHandler, directory=folder.parent)) as mirror:
        settings = tmp_path / "pip.conf"
        settings.write_text(f"[global]\nindex-url = {mirror.url}" * (named_in == "pip.conf"))
        variables = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), named_in: mirror.url}
        variables |= {"PIP_CONFIG_FILE": str(settings), "UV_HTTP_RETRIES": "0"}
        # Nothing listens at this proxy, so no request leaves the machine.
        variables |= {"HTTPS_PROXY": f"http://127.0.0.1:{free_port()}"}
        rule = ["--eval", "only-torch: ; $(INSTALL_TORCH)", "only-torch"]
        command = [program("make"), "TORCH=cpu", f"VENV={root}", *rule]
        done = subprocess.run(command, cwd=PROJECT, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert (packages / f"torch-{version}.dist-info").is_dir() and "UV_INDEX" in done.stderr


def test_a_configuration_that_cannot_be_read_yet_gets_everything(project, installs, capsys):
    project.configure(target={"type": "a-plug-in"})
    assert ci_install.main([]) == 0
    assert all(f" {name}<" in installs[-1] for name in ("torch", "openai", "boto3", "mcp"))
    assert "no target type 'a-plug-in'" in capsys.readouterr().err


def test_every_library_that_can_be_installed_has_a_tested_version():
    pinned = re.findall(r"(?m)^(.+)==", ci_install.constraints_path().read_text())
    declared = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    extras = (declared["optional-dependencies"][extra] for extra in ci_install.EXTRAS)
    every = itertools.chain(declared["dependencies"], *extras)
    names = {re.split(r"[^\w.-]", line)[0].lower() for line in every}
    assert names | {"uv"} <= {name.lower().replace("_", "-") for name in pinned}
    assert {name for part in PARTS.values() for name in part} <= names


def tool_repository(folder):
    """This work tree as a repository of its own, so that changes not yet committed count."""
    tool = ScratchRepository(folder)
    for name in ("rag_eval_pipeline", "data"):
        left_out = shutil.ignore_patterns("__pycache__", ".rag-eval")
        shutil.copytree(PROJECT / name, folder / name, ignore=left_out)
    for name in ("pyproject.toml", "constraints.txt", "README.md"):
        shutil.copy(PROJECT / name, folder)
    tool.git("add", "-A")
    tool.commit()
    return folder.as_uri()


@pytest.mark.slow
def test_the_jobs_own_install_step_builds_a_small_environment(
    project, repository, tmp_path, monkeypatch
):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create(root := tmp_path / "environment", symlinks=True, with_pip=True)
    source = tool_repository(tmp_path / "tool")

    def there(program, *arguments):
        command = [root / "bin" / program, *arguments]
        done = subprocess.run(command, cwd=project.root, capture_output=True, text=True)
        return Finished(done.returncode, done.stdout, done.stderr)

    def installed():
        listed = there("python", "-m", "uv", "pip", "list", "--format=json").json
        return {one["name"]: one["version"] for one in listed}

    project.configure(gates=[{"metric": "Hit@1", "min": 1}], **COUNTED)
    assert project.rag_eval("init", "--ci", "github", "--source", source).code == 0
    repository.git("add", "-A")
    repository.commit()
    with GitHubApi() as api:
        job = GitHubRunner(repository, tmp_path / "runner", api, {}, root / "bin").push("main")
    assert not job.failed, job.log
    result = json.loads((job.workspace / "rag-eval-reports/result.json").read_text())
    assert result["suites"]["drinks"]["metrics"]["nDCG@10"]["mean"] == 1
    assert result["verdict"] == "pass"

    versions = installed()
    assert not versions.keys() & {name for part in PARTS.values() for name in part}
    tested = (PROJECT / "constraints.txt").read_text().lower().replace("_", "-").splitlines()
    untested = {name for name in versions if f"{name}=={versions[name]}" not in tested}
    assert untested <= {"pip", "setuptools", "rag-eval-pipeline"}

    project.configure(target=DENSE)
    there("rag-eval", "run").refused("all-MiniLM-L6-v2' needs torch", f"{INSTALLER} models")

    # The same step brings what a later configuration needs.
    project.write("cases.jsonl", ANSWERED)
    monkeypatch.setenv("JUDGE_KEY", KEY)
    with ModelServer("openai", lambda body: CORRECT) as judge:
        llm = {"llm": judge.block(api_key_env="JUDGE_KEY")}
        project.configure(llm, metrics=["answer_correctness"])
        there("rag-eval", "run").refused("'openai'", f"{INSTALLER} openai")
        assert there(*INSTALLER.split()).code == 0
        assert there("rag-eval", "run").mean("answer_correctness") == 1
    assert "torch" not in installed()
