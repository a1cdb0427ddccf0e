import re

import yaml

from rag_eval_pipeline.cli.main import COMMANDS
from rag_eval_pipeline_tests.support.histories import History

MANY = ["MRR", "nDCG@10", "Recall@10", "Hit@1", "Hit@3", "Hit@10", "MAP"]


def test_help_leads_with_three_commands_and_imports_none(project):
    shown = project.process("rag-eval", "--help", PYTHONPROFILEIMPORTTIME="1")
    listed = re.findall(r"^  ([a-z]+)  ", shown.stdout, re.MULTILINE)
    assert listed[:3] == ["init", "run", "report"] and sorted(listed) == sorted(COMMANDS)
    assert "--version" in shown.stdout
    imported = set(re.findall(r"\| +([\w.]+)$", shown.stderr, re.MULTILINE))
    assert "click" in imported and not imported & {"rich", "pydantic", "numpy", "dagster"}


def test_a_failed_run_leads_with_why_and_names_the_metrics_that_it_leaves_out(project, repository):
    gates = [{"metric": "MRR", "min": 0.1}, {"metric": "Hit@1", "max_drop": 0.02}]
    history = History(project, repository, metrics=MANY, gates=gates)
    history.evaluate()
    said = history.evaluate(broken=range(10))[1].stderr
    assert said.startswith(
        "Verdict: fail. Retrieval got worse: Hit@1 fell from 1.0000 to 0.5000; 10 of 20 cases got "
        "worse. It broke here.\n"
    )
    assert said.index("fail Hit@1 max_drop") < said.index("pass MRR min") < said.index("Against")
    assert set(re.findall(r"^ (\S+) +\d\.\d{4} ", said, re.MULTILINE)) == {"MRR", "Hit@1"}
    assert "Other metrics that moved: nDCG@10 -0.5000, " in said
    assert "The report has 5 more metrics." in said


def test_each_of_several_suites_has_its_reason_at_the_top(project):
    project.configure(gates=[{"metric": "Hit@1", "min": 1}])
    config = yaml.safe_load((project.root / "rag-eval.yaml").read_text())
    strict = {"gates": [{"metric": "MRR", "max": 0.9}]}
    config["suites"]["strict"] = config["suites"]["drinks"] | strict
    project.write("rag-eval.yaml", yaml.safe_dump(config))
    verdict, first, second = project.run().stderr.splitlines()[:3]
    assert (verdict.strip(), first) == (
        "Verdict: fail.",
        "drinks: pass. It is within every limit that you set.",
    )
    assert second.startswith("strict: fail. Retrieval missed a limit. MRR max 0.9: ")
