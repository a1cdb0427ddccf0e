"""A system that can be launched at any commit: drift, and runs in any order."""

import itertools
import json
import shutil

import dagster as dg
import pytest

from rag_eval_pipeline.config import load_config
from rag_eval_pipeline.defs import build_definitions
from rag_eval_pipeline_tests.support.deployed import failed
from rag_eval_pipeline_tests.support.deployments import PYTHON
from rag_eval_pipeline_tests.support.histories import History

# A case is wrong if the commit breaks it, or the hosted model does.
SERVICE = """
import json, sys
from http.server import BaseHTTPRequestHandler, HTTPServer

wrong = json.load(open("wrong.json"))[1:] + json.load(open(sys.argv[2]))

class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        number = int(asked["q"].split()[1][:-1])
        self.send_response(200)
        self.end_headers()
        source = "x" if number in wrong else f"d{number}"
        self.wfile.write(json.dumps({"sources": [source]}).encode())

HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


class Launched:
    def __init__(self, project, repository, model):
        self.project, self.repository, self.model, self.count = project, repository, model, 0
        target = {
            "type": "http",
            "url": "http://127.0.0.1:{port}/query",
            "body": {"q": "{question}"},
        }
        target["launch"] = {"start": f"{PYTHON} -S serve.py {{port}} {model}"}
        History(project, repository, 40, target=target, gates=["default"])
        self.model_breaks(())

    def model_breaks(self, cases):
        self.model.write_text(json.dumps(list(cases)))

    def commit(self, wrong=()):
        self.count += 1
        files = {"serve.py": SERVICE, "wrong.json": json.dumps([f"v{self.count}", *wrong])}
        return self.repository.commit(files)

    def evaluate(self, wrong=()):
        self.commit(wrong)
        return self.project.run()


@pytest.fixture
def system(project, repository, tmp_path):
    return Launched(project, repository, tmp_path / "model.json")


def test_a_break_is_not_hidden_by_what_the_model_mended(system):
    system.model_breaks(range(30, 34))
    system.evaluate()
    system.model_breaks(())
    finished = system.evaluate(range(3))
    assert (finished.code, failed(finished)["confirmed"]) == (1, ["q0", "q1", "q2"])
    assert finished.suite["comparison"]["drifted"] == [f"q{n}" for n in range(30, 34)]


def test_what_the_model_broke_is_drift_and_an_outage_is_an_error(system):
    system.evaluate()
    system.model_breaks(range(12))
    first, second = system.evaluate(), system.evaluate()
    assert [run.json["verdict"] for run in (first, second)] == ["pass", "pass"]
    assert "Drift: on 12 cases" in first.stderr
    system.model_breaks(range(40))
    system.evaluate().refused("seems to be down")


ORDERS = list(itertools.permutations(range(3)))


@pytest.mark.parametrize(
    "order", [ORDERS[-1], *(pytest.param(order, marks=pytest.mark.slow) for order in ORDERS[:-1])]
)
def test_a_backfill_in_any_order_ends_alike_in_the_store_and_in_dagster(system, project, order):
    start = system.commit(range(4))
    commits = [system.commit(), system.commit(range(4)), system.commit(range(4))]
    shutil.rmtree(project.store, ignore_errors=True)
    job = build_definitions(load_config(project.root)).resolve_job_def("evaluate")
    report = dg.AssetKey(["drinks", "report"])
    with dg.instance_for_test() as instance:
        instance.add_dynamic_partitions("commits", [start, *commits])
        for sha in (start, *(commits[place] for place in order)):
            job.execute_in_process(instance=instance, partition_key=sha, raise_on_error=False)
        partitions = dg.DynamicPartitionsDefinition(name="commits")
        colours = instance.get_status_by_partition(report, commits, partitions)
        shown = []
        for sha, fetch in zip(
            commits, ("materializations", "observations", "observations"), strict=True
        ):
            newest = dg.AssetRecordsFilter(report, asset_partitions=[sha])
            (record,) = getattr(instance, f"fetch_{fetch}")(newest, limit=1).records
            shown.append((record.asset_materialization or record.asset_observation).metadata)
    assert [colours[sha].name for sha in commits] == ["MATERIALIZED", "FAILED", "FAILED"]
    rows = project.rag_eval("history").suite["commits"][1:]
    assert [(row["verdict"], row["since"]) for row in rows] == [
        ("pass", None),
        ("fail", commits[1]),
        ("fail", commits[1]),
    ]
    for row, metadata in zip(rows, shown, strict=True):
        assert metadata["location"].value == str(project.store / row["reports"]["report.html"])
        stored = json.loads((project.store / row["reports"]["report.json"]).read_text())
        assert stored["summary"]["verdict"] == metadata["verdict"].value == row["verdict"]
