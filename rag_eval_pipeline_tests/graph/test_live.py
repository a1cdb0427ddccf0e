"""Against a real FalkorDB."""

import pytest

from rag_eval_pipeline.graph import census, selftest
from rag_eval_pipeline.graph.sample import project as projected
from rag_eval_pipeline.graph.sample import read_documents
from rag_eval_pipeline.graph.selftest import scratch_graph
from rag_eval_pipeline.graph.sources.falkor import GraphError, Server, connect
from rag_eval_pipeline_tests.support.falkordb_server import PASSWORD
from rag_eval_pipeline_tests.support.graphs import (
    EDGES,
    FILES,
    NODES,
    SAMPLE,
    baseline,
    edge,
    fired,
    node,
    seed,
    write_graph,
)
from rag_eval_pipeline_tests.support.postgres import PASSWORD as DATABASE_PASSWORD
from rag_eval_pipeline_tests.support.postgres import running_postgres
from rag_eval_pipeline_tests.support.servers import wait_for


def health(project, *flags, **variables):
    return project.rag_eval("graph", "health", "--identities", *flags, **variables)


def test_server_and_files_agree_past_the_row_limit(project, falkor, monkeypatch):
    nodes = [*NODES, node("x", "Gadget"), node("y", tenant=None), node("a", tenant="u")]
    edges = [*EDGES, edge("b", "links_to", "c", relation_id="again"), edge("a", "likes", "a")]
    source = seed(falkor, "a `graph' (*)", [node("gap"), *nodes], edges)
    falkor.query(source[1], "MATCH (n {node_key: 'gap'}) DELETE n")
    falkor.client.config_set("RESULTSET_SIZE", 1)
    monkeypatch.setattr("rag_eval_pipeline.graph.sources.falkor.PAGE_NODES", 4)
    falkor.client.connection.config_resetstat()
    done = health(project, *source)
    assert done.stdout == health(project, *write_graph(project, nodes, edges)).stdout
    assert (done.code, done.json[0]["relation_count"], len(fired(done))) == (1, 5, 4)
    used = {name.lower() for name in falkor.client.connection.info("commandstats")}
    assert {name for name in used if "graph" in name} == {
        "cmdstat_graph.ro_query",
        "cmdstat_graph.list",
    }


def test_an_export_gives_the_same_report(project, falkor):
    source = seed(falkor, "g", [*NODES, node("a"), node("x", node_key=None)])
    falkor.query("g", "MATCH (n {node_key: 'k'}) CREATE (n)-[:TO]->(:Other)")
    graph = falkor.client.select_graph("g")
    graph.create_node_unique_constraint("KnowledgeNode", "node_key")
    wait_for(lambda: graph.list_constraints()[0]["status"] == "FAILED", "the constraint")
    assert project.rag_eval("graph", "export", ".", *source).code == 0
    done = health(project, *source)
    assert {"failed_constraint", "missing_identity"} <= fired(done)
    assert done.stdout == health(project, *FILES, "--constraints", "constraints.jsonl").stdout


def test_the_sample_on_a_server_is_its_baseline(project, falkor):
    with connect(falkor.variables) as server, scratch_graph(server) as scratch:
        scratch.seed(projected(read_documents(SAMPLE / "sources")))
        assert health(project, "--graph", scratch.name).json == baseline()
        done = project.rag_eval("graph", "eval", SAMPLE / "cases.yaml", "--graph", scratch.name)
        assert (done.code, done.json["passed"]) == (0, 8)


def test_a_graph_for_each_tenant(project, falkor):
    seed(falkor, "kg_t")
    seed(falkor, "kg_u", [node("a", tenant="u")], [])
    seed(falkor, "other", [node("a", tenant="w")], [])
    done = health(project, "--graph", "kg_{tenant}")
    assert [(one["tenant_id"], one["node_count"]) for one in done.json] == [("t", 6), ("u", 1)]
    falkor.query("kg_u", "MATCH (n) DELETE n")
    done = health(project, "--graph", "kg_{tenant}")
    assert done.code == 1 and "Tenant 'u' fails empty_tenant" in done.stderr


def test_names_are_quoted(project, falkor):
    odd = "id]) DETACH DELETE n //"
    falkor.query("g", f"CREATE (:Person {{`{odd}`: 1}})-[:KNOWS]->(:Person {{`{odd}`: 2}})")
    project.write("schema.yaml", f"preset: plain\nkey_property: '{odd}'")
    (report,) = health(project, "--graph", "g", "--schema", "schema.yaml").json
    assert (report["node_keys"], report["relation_ids"]) == (["1", "2"], ["1 KNOWS 2"])
    project.write("schema.yaml", "key_property: 'a`b'")
    health(project, "--graph", "g", "--schema", "schema.yaml").refused("backtick")


def test_the_shell_wins_over_the_env_file(project, falkor, monkeypatch):
    source = (*seed(falkor, "g"), "--env-file", ".env")
    project.write(".env", f"\ufeffexport FALKORDB_PASSWORD={PASSWORD}\r\nFALKORDB_PORT=none\r\n")
    monkeypatch.delenv("FALKORDB_PASSWORD")
    assert health(project, *source).code == 0
    done = health(project, *source, FALKORDB_PASSWORD="not-the-password")
    done.refused("Connecting to FalkorDB")
    assert "not-the-password" not in done.stderr


def test_a_query_that_fails_gives_no_report(project, falkor):
    source = seed(falkor, "graph")
    health(project, "--graph", "grap").refused("Did you mean 'graph'")
    rules = ("on", ">lists-only", "~*", "+@all", "-graph.ro_query")
    falkor.client.execute_command("ACL", "SETUSER", "lister", *rules)
    done = health(project, *source, FALKORDB_USERNAME="lister", FALKORDB_PASSWORD="lists-only")
    done.refused("A query of the graph 'graph'")
    assert done.stdout == ""
    falkor.client.config_set("RESULTSET_SIZE", 0)
    health(project, *source).refused("RESULTSET_SIZE")
    assert falkor.client.list_graphs() == ["graph"]


def test_a_graph_that_grows_while_it_is_read(project, falkor, monkeypatch):
    source, read = seed(falkor, "g"), Server.read

    def read_then_write(self, graph, query, **parameters):
        row = read(self, graph, query, **parameters)
        if parameters:
            falkor.query("g", "CREATE (:KnowledgeNode)")
        return row

    monkeypatch.setattr(Server, "read", read_then_write)
    health(project, *source).refused("changed while it was read")


def test_pages_shrink_until_the_server_allows_them(project, falkor, monkeypatch):
    source, read = seed(falkor, "g"), Server.read
    whole = health(project, *source).stdout

    def impatient(self, graph, query, **span):
        if span and span["high"] - span["low"] > 3:
            raise GraphError("A query failed: Query timed out.")
        return read(self, graph, query, **span)

    monkeypatch.setattr(Server, "read", impatient)
    assert health(project, *source).stdout == whole


def test_the_selftest_fires_each_gate_and_leaves_other_graphs_alone(project, falkor):
    source = seed(falkor, "harborrag")
    before = health(project, *source).stdout
    done = project.rag_eval("graph", "selftest")
    assert done.code == 0, done.stderr
    assert [trial["fired"] for trial in done.json["trials"]] == [[], *([g] for g in census.GATES)]
    assert len(set(census.GATES)) == 9
    assert falkor.client.list_graphs() == ["harborrag"]
    assert health(project, *source).stdout == before


def test_the_selftest_tells_a_blind_gate_from_an_injection_that_missed(
    project, falkor, monkeypatch
):
    monkeypatch.setattr(selftest, "GATES", ("duplicate_relation",))
    monkeypatch.delitem(census._TENANT_GATES, "duplicate_relation")
    done = project.rag_eval("graph", "selftest")
    assert (done.code, done.json["passed"]) == (1, False)
    missed = {"duplicate_relation": lambda scratch: scratch.write("MATCH (n:Absent) DELETE n")}
    monkeypatch.setattr(selftest, "INJECTIONS", missed)
    project.rag_eval("graph", "selftest").refused("could not be injected")
    assert falkor.client.list_graphs() == []


@pytest.mark.slow
def test_publications_from_postgres(project, falkor):
    flags = (*seed(falkor, "g"), "--publications-env", "CATALOG")
    with running_postgres() as postgres:
        health(project, *flags, CATALOG=postgres.url()).refused('"documents" does not exist')
        postgres.execute(
            "CREATE TABLE documents (tenant_id text, document_id text, "
            "active_document_version_id text); "
            "INSERT INTO documents VALUES ('t', 'a', 'a1'), ('t', 'draft', NULL)"
        )
        assert health(project, *flags, CATALOG=postgres.url()).code == 0
        postgres.execute(
            "UPDATE documents SET active_document_version_id = 'a2' WHERE document_id = 'a'; "
            "INSERT INTO documents VALUES ('lost', 'z', 'z1')"
        )
        done = health(project, *flags, CATALOG=postgres.url())
    assert (done.code, fired(done)) == (1, {"missing_published_version", "empty_tenant"})
    assert done.json[1]["publication"] == {
        "published_count": 1,
        "missing_count": 1,
        "missing": ["a -> a2"],
        "graph_only_version_count": 1,
    }
    assert DATABASE_PASSWORD not in done.stdout + done.stderr
