import json

import dagster as dg
import pytest

from rag_eval_pipeline.config import load_config
from rag_eval_pipeline.defs import build_definitions
from rag_eval_pipeline_tests.support.projects import JOB_EXECUTE

DG_LAUNCH = ("dg", "launch", "-m", "rag_eval_pipeline.definitions", "--job", "evaluate")
both_commands = pytest.mark.parametrize(
    "command", [("dagster", *JOB_EXECUTE), pytest.param(DG_LAUNCH, marks=pytest.mark.slow)]
)
NO_NETWORK = """
import sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise SystemExit(f"network: {arguments}")

sys.addaudithook(refuse)
from rag_eval_pipeline.definitions import defs
defs.get_repository_def().load_all_definitions()
print(sorted({"torch", "boto3", "datasets", "dagster"} & set(sys.modules)))
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty instance. `dg` heeds no variable that turns its telemetry off."""
    (tmp_path / "dagster.yaml").write_text("telemetry: {enabled: false}")
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path))


def definitions(project):
    return build_definitions(load_config(project.root))


def lineage(project):
    graph = definitions(project).resolve_asset_graph()
    return {
        key.path[1] + "*" * graph.get(key).is_partitioned: {
            up.path[1] for up in graph.get(key).parent_keys
        }
        for key in graph.get_all_asset_keys()
    }


def test_the_asset_graph(project):
    asked = {"corpus", "cases", "upload_mapping"}
    assert lineage(project.configure(name="my-drinks")) == {
        "corpus": set(),
        "cases": {"corpus"},
        "ground_truth": {"corpus", "cases"},
        "upload_mapping*": {"corpus", "cases"},
        "retrieval_results*": asked,
        "answers*": asked,
        "retrieval_metrics*": {"cases", "retrieval_results"},
        "answer_metrics*": {"ground_truth", "answers"},
        "comparison*": {"cases", "retrieval_metrics", "answer_metrics"},
        "report*": {"corpus", "cases", "retrieval_metrics", "answer_metrics", "comparison"},
    }
    for spec in definitions(project).resolve_all_asset_specs():
        assert (spec.key.path[0], spec.group_name) == ("my-drinks", "my_drinks")
        assert spec.description


def test_a_suite_has_only_the_assets_that_it_needs(project):
    project.configure(corpus=None, target={"type": "file", "path": "r"}, metrics=["MRR"])
    assert not set(lineage(project)) & {"corpus", "ground_truth", "answers*", "answer_metrics*"}


def test_loading_touches_no_network_and_no_heavy_library(project):
    project.configure(
        {"store": "s3://bucket"}, corpus="beir:nfcorpus", cases=None, metrics=["bert_f1"]
    )
    finished = project.process("python", "-c", NO_NETWORK)
    assert finished.stdout == "['dagster']\n", finished.stderr
    assert not project.store.exists()


def test_dg_launch_evaluates_head_on_an_empty_instance(project, repository, home):
    head = repository.commit({"README": "x"})
    finished = project.configure(gates=[{"metric": "MRR", "min": 1}]).process(*DG_LAUNCH)
    assert finished.code == 0, finished.stderr
    assert list(project.store.glob(f"reports/{head}/*-drinks-report.md"))


@both_commands
def test_the_job_fails_on_a_gate_after_writing_the_report(project, home, command):
    project.write("run.txt", "steep Q0 tea 1 1.0 t\n")
    project.configure(
        target={"type": "file", "path": "run.txt"}, gates=[{"metric": "MRR", "min": 0.5}]
    )
    variables = {"COMMIT_SHA": "abc123", "RAG_EVAL_OUTPUT": "run.json"}
    finished = project.process(*command, PYTHONPROFILEIMPORTTIME="1", **variables)
    assert finished.code == 1
    assert " pytrec_eval\n" in finished.stderr and " torch\n" not in finished.stderr
    assert list(project.store.glob("reports/abc123/*-drinks-report.md"))
    printed = json.loads((project.root / "run.json").read_text())
    assert (printed["commit_sha"], printed["verdict"]) == ("abc123", "fail")
    assert printed["suites"]["drinks"]["metrics"]["MRR"]["mean"] == pytest.approx(1 / 3)


@both_commands
def test_the_job_tells_a_bad_configuration_in_one_message(project, home, command):
    output = project.write("run.json", '{"verdict": "pass"}')
    finished = project.configure(gatse=[]).process(*command, RAG_EVAL_OUTPUT="run.json")
    assert finished.code == 1 and "Did you mean 'gates'?" in finished.stderr
    assert "Traceback" not in finished.stderr
    assert json.loads(output.read_text())["verdict"] == "error"


def test_checks_and_metadata_carry_the_numbers_and_one_asset_can_run_alone(project):
    gates = [{"metric": "MRR", "min": 1}, {"metric": "MRR", "max": 0.5, "blocking": False}]
    job = definitions(project.configure(gates=gates)).resolve_job_def("evaluate")
    instance = dg.DagsterInstance.ephemeral()
    instance.add_dynamic_partitions("commits", ["abc123", "main"])
    result = job.execute_in_process(instance=instance, partition_key="abc123")
    checks = {check.check_name: check.passed for check in result.get_asset_check_evaluations()}
    assert checks == {"evaluated": True, "MRR_min_1": True, "MRR_max_0_5": False}

    alone = [dg.AssetKey(["drinks", "retrieval_metrics"]), dg.AssetKey(["drinks", "report"])]
    again = job.execute_in_process(instance=instance, partition_key="abc123", asset_selection=alone)
    (report,) = again.asset_materializations_for_node("drinks__report")
    assert (report.partition, report.metadata["MRR"].value) == ("abc123", 1.0)
    assert report.metadata["report"].value.startswith("file://")
    assert len(list(project.store.glob("attempts/drinks/abc123/*"))) == 1

    with pytest.raises(dg.Failure, match="not a commit SHA"):
        job.execute_in_process(instance=instance, partition_key="main")


def test_tables_of_different_attempts_never_share_a_report(project):
    job = definitions(project.configure()).resolve_job_def("evaluate")
    instance = dg.DagsterInstance.ephemeral()
    assert job.execute_in_process(instance=instance).success
    part = [
        dg.AssetKey(["drinks", name])
        for name in ("retrieval_results", "retrieval_metrics", "comparison", "report")
    ]
    result = job.execute_in_process(instance=instance, asset_selection=part, raise_on_error=False)
    assert not result.success
    assert "different attempts" in result.get_asset_check_evaluations()[0].description
