"""Made-up extractions as NetworkX graphs, what can happen to them, and the files they become."""

import json
import random

import networkx as nx
import pyarrow
from pyarrow import parquet

from rag_eval_pipeline_tests.support.prerequisites import shared_data

KINDS = ["person", "organization", "geo", "event"]


def extraction(seed=0, documents=12, units=3, recall=1.0, run=0):
    """Each text unit names some of its own entities and a few common ones, and relates them.

    With a `recall` under 1, each `run` misses other entities and relations, as a model does.
    """
    text, model, graph = random.Random(seed), random.Random(f"{seed} {run}"), nx.Graph()
    common = [f"Common {number}" for number in range(2 * documents)]
    weights = [1 / rank for rank in range(1, len(common) + 1)]
    for document in range(documents):
        for unit in range(units):
            names = [f"Thing {document}.{unit}.{number}" for number in range(text.randint(3, 8))]
            names += dict.fromkeys(text.choices(common, weights, k=3))
            pairs = [text.sample(names, 2) for _ in range(len(names) + 2)]
            for name in (name for name in names if model.random() < recall):
                kind = random.Random(name).choice(KINDS)
                graph.add_node(name, kind=kind)
                graph.nodes[name].setdefault("units", {})[f"chunk-{document}-{unit}"] = (
                    f"doc{document}.md"
                )
            found = (pair for pair in pairs if model.random() < recall)
            graph.add_edges_from(pair for pair in found if pair[0] in graph and pair[1] in graph)
    return graph


def microsofts_sample():
    folder, graph = shared_data("graphrag"), nx.Graph()
    for row in parquet.read_table(folder / "entities.parquet").to_pylist():
        units = {unit[:8]: "dulce.txt" for unit in row["text_unit_ids"]}
        graph.add_node(row["title"], kind=row["type"], units=units)
    rows = parquet.read_table(folder / "relationships.parquet").to_pylist()
    pairs = [(row["source"], row["target"]) for row in rows]
    graph.add_edges_from(pair for pair in pairs if pair[0] in graph and pair[1] in graph)
    return graph


def without_edges(graph, share, rng):
    graph = graph.copy()
    graph.remove_edges_from(rng.sample(list(graph.edges), round(share * len(graph.edges))))
    return graph


def redrawn(graph, share, rng):
    changed, names = without_edges(graph, share, rng), list(graph)
    for _ in range(len(graph.edges) - len(changed.edges)):
        while changed.has_edge(*(pair := rng.sample(names, 2))):
            pass
        changed.add_edge(*pair)
    return changed


def without_source(graph, source):
    """Without the entities that only this document or text unit gave. The rest still cite it."""
    own = [
        name
        for name, units in graph.nodes(data="units")
        if {source} in (set(units), set(units.values()))
    ]
    return nx.restricted_view(graph, own, []).copy()


def of_one_kind(graph, kind):
    graph = graph.copy()
    nx.set_node_attributes(graph, kind, "kind")
    return graph


def rewritten(graph, rng):
    """The same graph in another order, and so with other ends first, in capitals and quotes."""
    changed = type(graph)()
    for name, values in rng.sample(list(graph.nodes(data=True)), len(graph)):
        changed.add_node(f'"{name.swapcase()}"', **values | {"kind": values["kind"].swapcase()})
    for pair in rng.sample(list(graph.edges), len(graph.edges)):
        changed.add_edge(*(f'"{name.swapcase()}"' for name in pair))
    return changed


def write_lightrag(graph, folder, file_paths=True):
    written = type(graph)()
    for name, values in graph.nodes(data=True):
        units = values["units"]
        written.add_node(name, entity_id=name, entity_type=values["kind"], created_at=1)
        written.add_node(name, description=f"About {name}.", source_id="<SEP>".join(units))
        if file_paths:
            written.nodes[name]["file_path"] = "<SEP>".join(dict.fromkeys(units.values()))
    written.add_edges_from(graph.edges, weight=1.0, description="Related.", keywords="a,b")
    folder.mkdir(parents=True, exist_ok=True)
    nx.write_graphml(written, folder / "graph_chunk_entity_relation.graphml")
    return {"graphml": str(folder / "graph_chunk_entity_relation.graphml")}


def write_graphrag(graph, folder, old=False):
    """`old` is the layout of versions before 1."""
    units = {unit: name for _, own in graph.nodes(data="units") for unit, name in own.items()}
    tables = {
        "entities": [
            {"id": f"{number:032x}", "name" if old else "title": name, "type": values["kind"]}
            | {"text_unit_ids": list(values["units"])}
            for number, (name, values) in enumerate(graph.nodes(data=True))
        ],
        "relationships": [
            {"source": start, "target": end, "weight": 1.0, "text_unit_ids": []}
            for start, end in graph.edges
        ],
        "text_units": [
            {"id": unit}
            | ({"document_ids": [f"id-{name}"]} if old else {"document_id": f"id-{name}"})
            for unit, name in units.items()
        ],
        "documents": [{"id": f"id-{name}", "title": name} for name in set(units.values())],
    }
    output = folder / "20240801-120000" / "artifacts" if old else folder
    output.mkdir(parents=True, exist_ok=True)
    for name, rows in tables.items():
        path = output / f"{'create_final_' * old}{name}.parquet"
        parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    return {"graphrag": str(folder)}


def apoc_records(graph):
    """As Neo4j's own graph builder lays a graph out, with its chunks and documents as nodes."""
    nodes, relations = {}, []

    def node(name, labels, /, **properties):
        record = {"type": "node", "id": str(len(nodes)), "labels": ["__KGBuilder__", *labels]}
        return nodes.setdefault(name, record | {"properties": properties})

    def relate(start, label, end):
        ends = {"start": {"id": start["id"]}, "end": {"id": end["id"]}}
        relations.append({"type": "relationship", "id": str(len(relations)), "label": label} | ends)

    for name, values in graph.nodes(data=True):
        entity = node(name, [values["kind"], "__Entity__"], name=name)
        for unit, document in values["units"].items():
            if unit not in nodes:
                chunk = node(unit, ["Chunk"], text=f"The text of {unit}", embedding=[0.5])
                relate(chunk, "FROM_DOCUMENT", node(document, ["Document"], path=document))
            relate(entity, "FROM_CHUNK", nodes[unit])
    for start, end in graph.edges:
        start, end = sorted((start, end), key=str.lower)
        relate(nodes[start], "KNOWS", nodes[end])
    return list(nodes.values()), relations


def write_neo4j(graph, folder):
    nodes, relations = apoc_records(graph)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "all.json").write_text("\n".join(map(json.dumps, nodes + relations)))
    return {"neo4j": str(folder / "all.json")}
