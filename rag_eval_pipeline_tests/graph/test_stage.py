"""The census and its gates, commit by commit."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from rag_eval_pipeline.config import load_config
from rag_eval_pipeline.errors import RagEvalError
from rag_eval_pipeline.graph.options import GraphOptions
from rag_eval_pipeline.graph.summary import summary_lines
from rag_eval_pipeline.options import parse_options
from rag_eval_pipeline.stages.graph import GraphObserver
from rag_eval_pipeline.stages.run_options import RunOptions
from rag_eval_pipeline.stages.workspace import Workspace
from rag_eval_pipeline.verdict.comparison import Side, Yardstick
from rag_eval_pipeline.verdict.decide import decide
from rag_eval_pipeline.verdict.rules.table import implied_gates
from rag_eval_pipeline_tests.support.extractions import extraction, without_source, write_lightrag
from rag_eval_pipeline_tests.support.graphs import EDGES, NODES, SAMPLE, seed, write_graph
from rag_eval_pipeline_tests.support.projects import json_lines

SOURCE = {"nodes": "nodes.jsonl", "edges": "edges.jsonl"}


def examine(project, ref=None, against=None, rescore=False, **section):
    project.configure()
    options = parse_options(GraphOptions, {"source": SOURCE} | section, "graph")
    with Workspace(load_config(project.root), RunOptions(rescore=rescore)) as workspace:
        observer = GraphObserver(workspace, "kg", options)
        facts = observer.facts(observer.observe(workspace.commit(ref)), against)
    wanted = implied_gates(False, options)
    gates = decide(wanted, Yardstick([], []), Side("now", [], {}, {}), graph=facts).gates
    assert [gate.name for gate in gates] == [gate.name for gate in wanted]
    return facts.summary, [gate.verdict for gate in gates]


def test_a_commit_that_drops_an_edge(project, repository):
    good = repository.commit({"nodes.jsonl": json_lines(NODES), "edges.jsonl": json_lines(EDGES)})
    bad = repository.commit({"edges.jsonl": json_lines(EDGES[:2])})
    assert examine(project, bad, good)[1] == ["pass", "inconclusive"]
    summary, verdicts = examine(project, good)
    assert (summary.tenants[0].relations, summary.warnings) == (3, [])
    summary, verdicts = examine(project, bad, good)
    assert (verdicts, summary.diff.against) == (["pass", "fail"], good[:10])
    assert "Relations removed: 1, such as 'b-links_to-c'." in summary_lines(summary)
    assert examine(project, bad, good, diff={"min_relation_jaccard": 0.6})[1] == ["pass", "pass"]
    assert examine(project, bad, good, diff=False)[1] == ["pass"]


def test_an_extracted_graph_gains_only_where_it_loses_nothing(project, repository):
    whole, commits = extraction(), []
    for lost in ("doc1.md", "doc2.md", None):
        write_lightrag(without_source(whole, lost), project.root)
        repository.git("add", "-A")
        commits.append(repository.commit())
    # Today's list of text units is no part of an earlier commit.
    project.write("kv_store_text_chunks.json", '{"chunk-0-0": {}}')
    source = {"graphml": "graph_chunk_entity_relation.graphml"}
    options = parse_options(GraphOptions, {"source": source}, "graph")
    with Workspace(load_config(project.configure().root), RunOptions()) as workspace:
        observer = GraphObserver(workspace, "kg", options)
        censuses = [observer.observe(workspace.commit(sha)) for sha in commits]
        facts = observer.facts(censuses[2], commits[1])
        assert "'doc2.md'" in facts.gains(commits[1], commits[2])[0]
        assert facts.gains(commits[2], commits[1]) == facts.gains(commits[0], commits[1]) == []
    assert (censuses[0].borrowed, censuses[0].tenants[0].findings.text_units) == (False, None)


def test_a_committed_baseline_and_golden_cases(project):
    section = {
        "source": {"documents": str(SAMPLE / "sources")},
        "baseline": str(SAMPLE / "baseline.json"),
        "cases": str(SAMPLE / "cases.yaml"),
    }
    assert examine(project, **section)[1] == ["pass", "pass", "pass"]
    assert examine(project, **section | {"baseline": "absent.json"})[1] == ["pass", "error", "pass"]
    write_graph(project, NODES, EDGES[:1])
    assert examine(project, **section | {"source": SOURCE})[1] == ["fail", "fail", "fail"]


def test_rescoring_reads_no_graph_and_claims_no_more_than_was_stored(project):
    case = {"type": "path", "name": "p", "start_doc": "b", "end_doc": "c"}
    project.write("golden.json", json.dumps([case]))
    section = {"ref": "abcd", "cases": "golden.json", "diff": False}
    with pytest.raises(RagEvalError, match="no stored census"):
        examine(project, rescore=True, **section)
    write_graph(project)
    examine(project, **section)
    (project.root / "nodes.jsonl").unlink()
    assert examine(project, rescore=True, **section)[1] == ["pass", "pass"]
    project.write("golden.json", json.dumps([case | {"end_doc": "a"}]))
    assert examine(project, rescore=True, **section)[1] == ["pass", "error"]
    with pytest.raises(RagEvalError, match="another schema"):
        examine(project, rescore=True, schema={"relation_types": []}, **section)


def test_a_live_graph_is_the_commits_only_by_name(project, repository, falkor):
    old, new = repository.commit(), repository.commit()
    for name in ("kg", f"kg-{new}"):
        seed(falkor, name)
    examine(project, old, source={"falkordb": "kg"})
    summary, verdicts = examine(project, new, old, source={"falkordb": "kg"})
    assert verdicts == ["pass", "inconclusive"]
    assert "is not known to be" in summary.warnings[0]
    assert examine(project, new, source={"falkordb": "kg-{commit}"})[0].warnings == []


def test_publications_from_any_database(project):
    write_graph(project)
    with closing(sqlite3.connect(project.root / "catalog.db")) as database:
        database.execute("CREATE TABLE pages AS SELECT 'a' AS id, 'a2' AS live")
    query = "SELECT 't' tenant_id, id document_id, live active_document_version_id FROM pages"
    summary, verdicts = examine(
        project, publications={"url": "sqlite:///catalog.db", "query": query}
    )
    assert (verdicts[0], summary.failures[0].examples) == ("fail", ("a -> a2",))
    with pytest.raises(RagEvalError, match="holds a password"):
        examine(project, publications={"url": "postgresql://me:secret@127.0.0.1/db"})


def test_the_sample_suite_in_the_pipeline(project):
    shutil.copytree(SAMPLE, project.root, dirs_exist_ok=True)
    assert project.run().code == 0
    (project.root / "sources" / "wiki" / "weather-limits.json").unlink()
    done = project.run()
    verdicts = {gate["name"]: gate["verdict"] for gate in done.suite["gates"]}
    assert verdicts == {"graph health": "pass", "graph diff": "fail", "graph eval": "fail"}
    assert done.code == 1 and "placeholders went from 1 to 2" in done.stderr
