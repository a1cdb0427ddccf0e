"""The files that extractors write, read with no schema."""

import json

import networkx as nx
import pytest

from rag_eval_pipeline_tests.support.extractions import (
    apoc_records,
    extraction,
    write_graphrag,
    write_lightrag,
    write_neo4j,
)
from rag_eval_pipeline_tests.support.graphs import fired
from rag_eval_pipeline_tests.support.prerequisites import shared_data

GRAPH = extraction(documents=4)
GRAPHML = '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">{}</graphml>'
PAIR = '<graph edgedefault="directed"><node id="a"/><node id="b"/><edge source="b" target="a"/>'


def health(project, *flags, **source):
    named = (f"--{flag}={value}" for flag, value in source.items())
    return project.rag_eval("graph", "health", "--identities", *named, *flags)


def counts(report):
    found = report["findings"].items()
    return {name: value["count"] if isinstance(value, dict) else value for name, value in found}


def test_microsofts_sample_by_its_folder_and_by_its_tables(project):
    folder = shared_data("graphrag")
    done = health(project, graphrag=folder)
    assert (done.code, counts(done.json[0])) == (
        0,
        {"entities": 39, "relations": 105, "dangling_edges": 2, "largest_component": 39}
        | {"directed": False, "text_units": 5, "empty_text_units": 0, "orphans": 0}
        | {"name_variants": 0, "placeholder_kinds": 0},
    )
    assert "Dangling edges: 2 of 107" in done.stderr
    tables = {"nodes": folder / "entities.parquet", "edges": folder / "relationships.parquet"}
    assert health(project, **tables).json == done.json


@pytest.mark.parametrize(
    "write",
    [write_lightrag, write_graphrag, lambda *given: write_graphrag(*given, old=True), write_neo4j],
)
def test_each_writers_graph_is_counted_as_networkx_counts_it(project, write):
    (report,) = health(project, **write(GRAPH, project.root / "out")).json
    found = counts(report)
    assert (found["entities"], found["relations"]) == (len(GRAPH), len(GRAPH.edges))
    assert found["orphans"] == nx.number_of_isolates(GRAPH) > 0
    assert found["largest_component"] == max(map(len, nx.connected_components(GRAPH)))
    assert found["directed"] == (write is write_neo4j)
    assert {
        entity["name"]: (entity["kind"], set(entity["documents"]), len(entity["units"]))
        for entity in report["entities"].values()
    } == {
        name: (values["kind"], set(values["units"].values()), len(values["units"]))
        for name, values in GRAPH.nodes(data=True)
    }


def test_the_findings_of_an_untidy_graph(project):
    graph = nx.Graph([('"ADA"', "Bob"), ("Ada ", "Cy"), ("Bob", "Cy")])
    kinds = {'"ADA"': '"PERSON"', "Ada ": "[ENTITY TYPE]", "Bob": '"UNKNOWN"', "Di": "人物"}
    graph.add_nodes_from((name, {"entity_type": kind}) for name, kind in kinds.items())
    nx.set_node_attributes(graph, "chunk-1<SEP>chunk-2", "source_id")
    text = "".join(nx.generate_graphml(graph))
    project.write(
        "g.graphml", text.replace("</graph>", '<edge source="Bob" target="Eve"/></graph>')
    )
    chunks = {f"chunk-{number}": {"full_doc_id": "doc-7"} for number in (1, 2, 3)}
    project.write("kv_store_text_chunks.json", json.dumps(chunks, indent=2))
    done = health(project, graphml="g.graphml")
    (report,) = done.json
    assert counts(report) == {
        "entities": 5,
        "relations": 3,
        "largest_component": 4,
        "orphans": 1,
        "directed": False,
        "dangling_edges": 1,
        "name_variants": 1,
        "placeholder_kinds": 3,
        "text_units": 3,
        "empty_text_units": 1,
    }
    assert report["entities"]["ada"] == {
        "name": "ADA",
        "kind": "person",
        "documents": ["doc-7"],
        "units": ["chunk-1", "chunk-2"],
        "links": ["bob", "cy"],
    }
    assert done.code == 0 and "healthy" not in done.stderr
    assert all(name in done.stderr for name in ("'Di'", "Bob - Eve", "[ENTITY TYPE]", "chunk-3"))


@pytest.mark.parametrize("schema", [[], ["--schema=plain"]])
def test_a_graph_of_orphans_fails_outright(project, schema):
    project.write("n.jsonl", [{"id": f"n{number}"} for number in range(20)])
    edges = [{"source": f"n{number}", "target": "n19", "type": "R"} for number in range(6)]
    project.write("e.jsonl", edges)
    assert health(project, *schema, nodes="n.jsonl", edges="e.jsonl").code == 0
    project.write("e.jsonl", edges[:1])
    done = health(project, *schema, nodes="n.jsonl", edges="e.jsonl")
    assert (done.code, fired(done)) == (1, {"mostly_orphans"})


def test_an_extraction_that_found_nothing_fails(project):
    for write in (write_lightrag, write_graphrag, write_neo4j):
        done = health(project, **write(nx.Graph(), project.root / "out"))
        assert (done.code, fired(done)) == (1, {"empty_tenant"})


def test_a_plain_graph_reports_a_dangling_edge_and_can_be_undirected(project):
    project.write("n.csv", "id\na\nb\n")
    project.write("e.csv", "source,target,type\nb,a,R\na,ghost,R\n")
    project.write("schema.yaml", "{preset: plain, directed: false}")
    done = health(project, nodes="n.csv", edges="e.csv", schema="schema.yaml")
    assert (done.code, fired(done)) == (1, {"dangling_edge"})
    assert done.json[0]["relation_ids"] == ["a R b"]


@pytest.mark.parametrize(
    ("nodes", "edges", "relation"),
    [
        ("Id,Label\n1,Bo\n2,Al\n", "Source,Target,Type\n1,2,Undirected\n", "al -undirected- bo"),
        ("id;name\n1;Bo\n2;Al\n", "from;to;relation\n1;2;knows\n", "bo -knows-> al"),
        ("title,level\nBo,0\nAl,0\nBo,1\n", "source,target\nbo,AL\n", "al -related- bo"),
    ],
)
def test_tables_of_other_writers(project, nodes, edges, relation):
    files = {"nodes": project.write("n.csv", nodes), "edges": project.write("e.csv", edges)}
    (report,) = health(project, **files).json
    assert (report["node_count"], report["relation_ids"]) == (2, [relation])


def test_every_json_format_of_apoc_gives_the_same_report(project):
    expected = health(project, **write_neo4j(GRAPH, project.root)).json
    nodes, relations = apoc_records(GRAPH)
    lists = {"nodes": nodes, "rels": relations}
    by_id = {name: {record["id"]: record for record in part} for name, part in lists.items()}
    for whole in (relations + nodes, lists, by_id):
        for indent in (None, 2):
            project.write("all.json", json.dumps(whole, indent=indent))
            assert health(project, neo4j="all.json").json == expected


def apoc(*nodes, label):
    records = [
        {"type": "node", "id": str(number), "labels": labels, "properties": properties}
        for number, (labels, properties) in enumerate(nodes)
    ]
    link = {"type": "relationship", "id": "0", "label": label}
    return [*records, link | {"start": {"id": "0"}, "end": {"id": "1"}}]


def test_lightrag_and_langchain_in_neo4j(project):
    lightrag = [(["base", "x"], {"entity_id": name, "entity_type": "geo"}) for name in "ba"]
    (report,) = health(
        project, neo4j=project.write("g.json", apoc(*lightrag, label="DIRECTED"))
    ).json
    assert (report["relation_ids"], report["nodes_by_kind"]) == (["a -directed- b"], {"geo": 2})
    chunk = (["Document"], {"id": "1f", "text": "Al", "source": "al.md"})
    project.write("g.json", apoc(chunk, (["Person"], {"id": "Al"}), label="MENTIONS"))
    (report,) = health(project, neo4j="g.json").json
    assert (report["entities"]["al"]["documents"], counts(report)["orphans"]) == (["al.md"], 1)


def test_neo4js_own_ids_are_not_taken_for_names(project):
    project.write("g.json", apoc((["A"], {"uid": "x"}), (["A"], {"uid": "y"}), label="R"))
    health(project, neo4j="g.json").refused("key_property")
    project.write("schema.yaml", "key_property: uid")
    done = health(project, neo4j="g.json", schema="schema.yaml")
    assert done.json[0]["relation_ids"] == ["x -r-> y"]


def test_a_live_graph_can_be_an_extracted_one(project, falkor):
    falkor.query("kg", "CREATE (:Person {name: 'Bo'})-[:KNOWS]->(:UNKNOWN {name: 'AL'})")
    (report,) = health(project, graph="kg", schema="extracted").json
    assert (report["relation_ids"], counts(report)["placeholder_kinds"]) == (["bo -knows-> al"], 1)


def test_tables_that_graphrag_wrote_as_csv(project):
    project.write("out/entities.csv", "title,text_unit_ids\nAL,\"['u1' 'u2']\"\nBO,['u2']\n")
    project.write("out/relationships.csv", "source,target\nAL,BO\n")
    project.write("out/text_units.csv", "id,document_id\nu1,d\nu2,d\nu3,d\n")
    (report,) = health(project, graphrag="out").json
    assert (report["entities"]["al"]["units"], report["empty_text_units"]) == (["u1", "u2"], ["u3"])


def test_graphml_of_apoc_and_without_a_namespace(project):
    graph = nx.DiGraph([("n0", "n1", {"label": "KNOWS"})])
    graph.add_nodes_from([("n0", {"id": "Bo"}), ("n1", {"id": "Al"})], labels=":Person:__Entity__")
    nx.write_graphml(graph, project.root / "g.graphml")
    (report,) = health(project, graphml="g.graphml").json
    assert (report["relation_ids"], report["nodes_by_kind"]) == (["bo -knows-> al"], {"Person": 2})
    project.write("g.graphml", f"<graphml>{PAIR}</graph></graphml>")
    assert health(project, graphml="g.graphml").json[0]["relation_ids"] == ["b -related-> a"]


def test_graphml_with_defaults_groups_and_the_labels_of_yed(project):
    def drawn(shape, kind, text):
        return f'<data key="y"><y:{shape}><y:{kind}Label>{text}</y:{kind}Label></y:{shape}></data>'

    body = f"""<key id="y" for="all" yfiles.type="graphics"/>
        <key id="k" for="node" attr.name="kind"><default>person</default></key>
        <graph edgedefault="directed" xmlns:y="http://www.yworks.com/xml/graphml">
        <node id="n0" yfiles.foldertype="group">
        <data key="k">team</data>{drawn("ShapeNode", "Node", "Crew")}
        <graph><node id="n1">{drawn("GenericNode", "Node", "Bo")}</node></graph></node>
        <edge source="n1" target="n0">{drawn("PolyLineEdge", "Edge", "joins")}</edge></graph>"""
    project.write("g.graphml", GRAPHML.format(body))
    (report,) = health(project, graphml="g.graphml").json
    assert report["relation_ids"] == ["bo -joins-> crew"]
    assert report["nodes_by_kind"] == {"person": 1, "team": 1}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("bomb", [False, True])
def test_graphml_that_declares_entities_is_refused(project, encoding, bomb):
    private = project.write("private.txt", "words of another file")
    entities = f'<!ENTITY e9 SYSTEM "{private.as_uri()}">'
    if bomb:
        entities = '<!ENTITY e0 "ha">' + "".join(
            f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(9)
        )
    body = GRAPHML.format(f"{PAIR}<desc>&e9;</desc></graph>")
    text = f"<!--{' ' * 100_000}--><!DOCTYPE graphml [{entities}]>{body}"
    (project.root / "g.graphml").write_text(text, encoding)
    done = health(project, graphml="g.graphml")
    done.refused("has a DOCTYPE")
    assert "another file" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("flag", "content", "phrase"),
    [
        ("graphml", GRAPHML.format(PAIR)[:-20], "cannot be read as GraphML"),
        ("graphml", "", "cannot be read as GraphML"),
        ("graphml", GRAPHML.format(f"{PAIR}<hyperedge/></graph>"), "hyperedges"),
        ("graphml", GRAPHML.format(f'{PAIR}<edge directed="false"/></graph>'), "some are not"),
        ("graphml", GRAPHML.format(f'{PAIR}<node><data key="d"/></node></graph>'), "no key has"),
        ("graphml", "<html></html>", "0 GraphML graphs"),
        ("graphml", GRAPHML.format(f"{PAIR}</graph>" * 2), "2 GraphML graphs"),
        ("neo4j", '{"nodes": [{"id": 1}], "links": []}', "apoc.export.json.all"),
        ("neo4j", '{"type": "node", "id": "1"}\n{"type": "no', "line 2"),
        ("neo4j", '{"type": "node", "id": "1"}\n{"type": "edge"}', "line 2: has no node"),
        ("graphrag", "", "no entities.parquet"),
    ],
)
def test_files_that_are_not_a_graph_are_refused(project, flag, content, phrase):
    health(project, **{flag: project.write("file", content)}).refused(phrase)


def test_what_cannot_be_meant_is_refused(project):
    for run in ("monday", "tuesday"):
        write_graphrag(GRAPH, project.root / "output" / run)
    health(project, graphrag="output").refused("several runs", "tuesday")
    table = "output/monday/entities.parquet"
    health(project, nodes=table, edges=table).refused("none of the columns 'source'")
    health(project, graphrag="output/monday", schema="plain").refused("preset 'extracted'")
    for schema, phrase in (("tenant_property: t", "no use for"), ("kind_property: k", "has 'k'")):
        project.write("schema.yaml", schema)
        health(project, graphrag="output/monday", schema="schema.yaml").refused(phrase)
