"""What keeps a small run quick. `benchmarks.pipeline` has the times."""

import re

import pytest

from rag_eval_pipeline_tests.support.json_server import JsonServer
from rag_eval_pipeline_tests.support.projects import JOB_EXECUTE

NOT_NEEDED = {"pandas", "scipy.stats", "torch", "transformers", "datasets", "boto3", "chardet"}


@pytest.mark.parametrize("command", [("rag-eval", "run"), ("dagster", *JOB_EXECUTE)])
def test_a_gated_run_of_a_service_imports_no_heavy_library(project, repository, command):
    cases = [{"id": f"q{n}", "question": f"{n}", "relevant": ["tea"]} for n in range(100)]
    project.write("cases.jsonl", cases)
    moved = range(0)

    def respond(call):
        ids = ["coffee", "tea"] if int(call.body["q"]) in moved else ["tea", "coffee"]
        return 200, {"answer": "Tea.", "sources": [{"id": id_, "text": id_} for id_ in ids]}

    with JsonServer(respond) as service:
        target = {"type": "http", "url": service.url, "body": {"q": "{question}"}}
        project.configure(target=target, gates=[{"metric": "MRR", "max_drop": 0.05}])
        baseline = repository.commit()
        project.run()
        moved = range(2)
        repository.commit()
        finished = project.process(*command, PYTHONPROFILEIMPORTTIME="1", RAG_EVAL_OUTPUT="out")

    assert finished.code == 0, finished.stderr
    assert f'"baseline_sha": "{baseline}"' in (project.root / "out").read_text()
    imported = set(re.findall(r"^import time:.*\| +(\S+)$", finished.stderr, re.MULTILINE))
    assert "pyarrow.parquet" in imported and not imported & NOT_NEEDED
