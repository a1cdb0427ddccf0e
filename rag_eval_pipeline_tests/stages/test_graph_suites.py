"""A graph's gates in the verdict, against the baseline that git names."""

import shutil

import yaml

from rag_eval_pipeline.config import bundled_config_path

SAMPLE = bundled_config_path().parent / "graph"


def sample_graph(project):
    (suite,) = yaml.safe_load((SAMPLE / "rag-eval.yaml").read_text())["suites"].values()
    source = suite["graph"]["source"]
    shutil.copytree(SAMPLE / source["documents"], project.root / source["documents"])
    return {"source": source}


def test_a_suite_with_only_a_graph_is_held_to_the_previous_commit(project, repository):
    graph = sample_graph(project)
    project.configure({"suites": {"kg": {"graph": graph}}})
    repository.git("add", "-A")
    first = repository.commit()
    assert project.run().json["verdict"] == "inconclusive"
    repository.git("rm", "-q", repository.git("ls-files", graph["source"]["documents"]).split()[-1])
    repository.commit()
    finished = project.run()
    assert (finished.code, finished.suite["baseline_sha"]) == (1, first)
    assert verdicts_of(finished) == {"graph health": "pass", "graph diff": "fail"}
    (change,) = finished.suite["graph"]["diff"]["tenants"]
    page, (before, after) = finished.report("report.html"), change["nodes"]
    assert f"The knowledge graph lost {change['node_keys']['removed']} nodes" in page
    assert f">{before} to {after}<" in page
    assert project.rag_eval("baseline", "accept", "HEAD", "--reason", "Retired a page").code == 0
    repository.commit()
    assert project.run().json["verdict"] == "pass"


def commits_that_lose_a_page(project, repository, graph, before, after):
    repository.git("add", "-A")
    commits = [repository.commit() for _ in range(before)]
    repository.git("rm", "-q", repository.git("ls-files", graph["source"]["documents"]).split()[-1])
    return commits + [repository.commit() for _ in range(after)]


def verdicts_of(finished):
    return {gate["name"]: gate["verdict"] for gate in finished.suite["gates"]}


def test_compare_judges_the_graph_though_no_score_moved(project, repository):
    graph = sample_graph(project)
    project.configure(graph=graph, gates=[{"metric": "MRR", "max_worse": 0}])
    first, second, third = commits_that_lose_a_page(project, repository, graph, 2, 1)
    assert project.rag_eval("compare", first, second).json["verdict"] == "pass"
    finished = project.rag_eval("compare", second, third)
    assert finished.code == 1
    expected = {"MRR max_worse 0": "pass", "graph health": "pass", "graph diff": "fail"}
    assert verdicts_of(finished) == expected


def test_compare_does_not_pass_a_commit_whose_graph_was_never_counted(project, repository):
    project.configure()
    first = repository.commit()
    assert project.run().code == 0
    second = repository.commit()
    assert project.run().code == 0
    finished = project.configure(graph=sample_graph(project)).rag_eval("compare", first, second)
    assert finished.code == 2
    asked = {"nDCG@10 no worse": "pass", "Recall no worse": "pass"}
    assert verdicts_of(finished) == asked | {"graph health": "error", "graph diff": "error"}
    assert f"rag-eval run --commit {second[:10]}" in finished.stderr


def test_bisect_finds_the_commit_that_changed_the_graph(project, repository):
    graph = sample_graph(project)
    project.configure({"suites": {"kg": {"graph": graph}}})
    commits = commits_that_lose_a_page(project, repository, graph, 3, 3)
    found = project.rag_eval("bisect", commits[0], commits[-1]).json
    assert (found["first_bad"], found["untested"], found["inconclusive"]) == (commits[3], [], [])
    project.rag_eval("selftest").refused("rag-eval graph selftest")


def test_a_baseline_that_is_evaluated_first_has_its_graph_counted(project, repository):
    graph = sample_graph(project)
    project.configure(graph=graph, baseline={"evaluate": True})
    first, _ = commits_that_lose_a_page(project, repository, graph, 1, 1)
    finished = project.run()
    assert (finished.suite["baseline_sha"], verdicts_of(finished)["graph diff"]) == (first, "fail")


def test_a_graph_that_cannot_be_read_leaves_the_retrieval_numbers(project):
    graph = {"source": {"nodes": "absent.jsonl", "edges": "absent.jsonl"}, "diff": False}
    finished = project.configure(graph=graph, gates=[{"metric": "MRR", "min": 1}]).run()
    finished.refused("absent.jsonl")
    assert [gate["verdict"] for gate in finished.suite["gates"]] == ["pass", "error"]
