import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from rag_eval_pipeline.graph.census import census
from rag_eval_pipeline.graph.model import Graph, divide
from rag_eval_pipeline.graph.options import GraphSchema
from rag_eval_pipeline_tests.support.graphs import EDGES, FILES, NODES, edge, fired, node
from rag_eval_pipeline_tests.support.graphs import write_graph as write
from rag_eval_pipeline_tests.support.servers import free_port


def health(project, *flags):
    return project.rag_eval("graph", "health", *flags)


def test_the_report_has_harborrags_keys_in_order(project):
    done = health(project, *write(project), "--identities", "--output", "out.json")
    hubs = done.json[0]["top_hubs"]
    assert done.code == 0
    assert done.json == [
        {
            "tenant_id": "t",
            "node_count": 6,
            "relation_count": 3,
            "average_degree": 1.0,
            "nodes_by_kind": {"Chunk": 1, "DocumentVersion": 1, "SourceEntity": 4},
            "nodes_by_entity_type": {"page": 2},
            "relations_by_type": {"has_chunk": 1, "has_version": 1, "links_to": 1},
            "signature_census": {
                "DocumentVersion has_chunk Chunk": 1,
                "SourceEntity has_version DocumentVersion": 1,
                "SourceEntity links_to SourceEntity": 1,
            },
            "orphans_by_kind": {"SourceEntity": 1},
            "placeholder_count": 2,
            "duplicate_semantic_count": 0,
            "component_sizes": [3, 2],
            "top_hubs": hubs,
            "gate_failures": [],
            "failures": [],
            "node_keys": ["a", "alone", "b", "c", "k", "v"],
            "relation_ids": ["a-has_version-v", "b-links_to-c", "v-has_chunk-k"],
        }
    ]
    assert hubs[0] == {"node_key": "v", "kind": "DocumentVersion", "title": "v", "degree": 2}
    assert [hub["node_key"] for hub in hubs] == ["v", "a", "b", "c", "k"]
    canonical = json.dumps(done.json, indent=2, sort_keys=True, ensure_ascii=False) + "\n"
    assert done.stdout == (project.root / "out.json").read_text("utf-8") == canonical
    assert {"node_keys", "relation_ids"}.isdisjoint(health(project, *FILES).json[0])


@pytest.mark.parametrize(
    ("gate", "nodes", "edges", "example"),
    [
        ("empty_tenant", [node("x", tenant="old", graph_schema_version="1.0")], [], "old"),
        ("unknown_relation_type", [], [edge("a", "likes", "b")], "a likes b"),
        ("unknown_node_kind", [node("x", "Gadget")], [], "x"),
        ("orphaned_owned_node", [node("x", "Structure")], [], "x"),
        ("duplicate_relation", [], [edge("b", "links_to", "c")] * 2, "b links_to c"),
        ("missing_identity", [node("x", tenant=None)], [], "x lacks tenant_id"),
    ],
)
def test_a_fault_fails_its_gate_with_an_example(project, gate, nodes, edges, example):
    done = health(project, *write(project, NODES + nodes, EDGES + edges))
    (failure,) = [one for tenant in done.json for one in tenant["failures"]]
    assert (done.code, failure["gate"], failure["count"]) == (1, gate, 1)
    assert failure["examples"] == [example]
    assert [failure["message"]] == [one for tenant in done.json for one in tenant["gate_failures"]]
    assert gate in done.stderr and example in done.stderr


def test_a_graph_with_no_tenant_says_so_in_the_json(project):
    done = health(project, *write(project, [], []))
    assert (done.code, fired(done), done.json[0]["node_count"]) == (1, {"no_tenant"}, 0)


def test_a_named_tenant_must_have_nodes(project):
    done = health(project, *write(project), "--tenant", "gone")
    assert (done.code, fired(done), len(done.json)) == (1, {"empty_tenant"}, 1)


def test_tenants_may_share_keys(project):
    nodes = [*NODES, node("a", tenant="u"), node("b", tenant="u")]
    done = health(project, *write(project, nodes, [*EDGES, edge("a", "blocks", "b", "u")]))
    assert [(one["tenant_id"], one["component_sizes"]) for one in done.json] == [
        ("t", [3, 2]),
        ("u", [2]),
    ]


def test_what_no_count_includes_is_warned_of(project):
    stray = edge("a", "links_to", "b", tenant=None)
    done = health(project, *write(project, [*NODES, node("x", labels=["Other"])], [*EDGES, stray]))
    assert (done.json[0]["node_count"], done.json[0]["relation_count"]) == (6, 3)
    assert "without the label 'KnowledgeNode'" in done.stderr and "no tenant" in done.stderr


def test_the_vocabulary_can_be_extended(project):
    write(project, NODES, [*EDGES, edge("k", "supports", "v")])
    project.write("schema.yaml", "extra_relation_types: [supports]")
    assert health(project, *FILES).code == 1
    assert health(project, *FILES, "--schema", "schema.yaml").code == 0


def test_another_graph_in_spreadsheets(project):
    project.write("n.csv", "People\n\nID;Labels;Name\n007 ;Person;Zoë\n7;Person;Al\nx;Firm;X\n")
    project.write("e.csv", "Source,Target,Type\r\n007,x,WORKS_AT\r\n")
    done = health(project, "--nodes=n.csv", "--edges=e.csv", "--schema=plain", "--identities")
    (report,) = done.json
    assert (report["tenant_id"], report["node_keys"]) == ("default", ["007", "7", "x"])
    assert report["signature_census"] == {"Person WORKS_AT Firm": 1}
    assert report["relation_ids"] == ["007 WORKS_AT x"]


@pytest.mark.parametrize(
    ("nodes", "edges", "phrase"),
    [
        (NODES, [edge("a", "links_to", "ghost")], "line 1: target_node_key 'ghost'"),
        ([*NODES, node("a")], EDGES, "the key of 2 nodes"),
        ([node("a", _id=1)], [edge("a", "links_to", None, _target=2)], "no node has the _id '2'"),
        (EDGES, NODES, "no column 'node_key'"),
        ('{"node_key": "a"', EDGES, "not valid JSON"),
        ([node("a", placeholder="WAHR")], [], "write true or false"),
    ],
)
def test_files_that_are_not_a_graph_are_refused(project, nodes, edges, phrase):
    health(project, *write(project, nodes, edges)).refused(phrase)


def test_flags_that_name_no_graph_are_refused(project):
    health(project).refused("--sample")
    health(project, "--nodes", "n.csv").refused("needs 'edges'")
    health(project, "--sample", "--schema", "harbourrag").refused("Did you mean 'harborrag'")
    health(project, "--graph", "g").refused("FALKORDB_HOST is not set")


def test_tls_is_not_dropped_for_a_word_that_is_not_understood(project):
    variables = {"FALKORDB_HOST": "127.0.0.1", "FALKORDB_PORT": str(free_port())}
    done = project.rag_eval("graph", "health", "--graph", "g", **variables, FALKORDB_SSL="required")
    done.refused("FALKORDB_SSL", "true or false")


def _census(order, links):
    graph = Graph(GraphSchema(preset="plain"))
    at = {key: graph.add_node(["N"], [f"n{key}", *[None] * 10]) for key in order}
    for source, target in links:
        graph.add_edge(at[source], at[target], "R", [None] * 4)
    return census(graph, divide(graph)[0], identities=True)


@settings(derandomize=True, database=None, max_examples=60, deadline=None)
@given(st.permutations(range(14)), st.lists(st.tuples(*[st.integers(0, 13)] * 2), max_size=25))
def test_counts_agree_with_scipy_in_any_order(order, links):
    (report,) = _census(order, links)
    ends = ([one[0] for one in links], [one[1] for one in links])
    count, labels = connected_components(coo_array(([1] * len(links), ends), (14, 14)), False)
    sizes = [list(labels).count(label) for label in range(count)]
    assert report.component_sizes == sorted((size for size in sizes if size > 1), reverse=True)
    assert report.duplicate_semantic_count == sum(links.count(one) > 1 for one in set(links))
    assert [report] == _census(range(14), links[::-1])
