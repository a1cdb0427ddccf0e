"""The sample graph: its documents, and their projection into HarborRAG's schema."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from rag_eval_pipeline.errors import InputError
from rag_eval_pipeline.graph.model import Graph, Publication
from rag_eval_pipeline.graph.options import GraphSchema
from rag_eval_pipeline.inputs.formats.json_files import read_json
from rag_eval_pipeline.inputs.formats.rows import plain
from rag_eval_pipeline.records import digest

DEFAULTS = "_defaults.json"
_INHERITED = ("source", "content_type")
Text = Annotated[str, msgspec.Meta(pattern=r"\S")]
ElementType = Literal[
    "heading",
    "paragraph",
    "list",
    "list_item",
    "table",
    "image",
    "figure",
    "caption",
    "code",
    "footnote",
    "metadata",
]


class Element(msgspec.Struct):
    id: Text
    type: ElementType
    content: str | None = None
    metadata: dict[str, Any] = {}


class DocumentLink(msgspec.Struct):
    predicate: Text
    target_id: Text
    target_type: str = "document"


class SampleDocument(msgspec.Struct, kw_only=True):
    id: Text
    title: Text
    # Which shape of graph the document is there to exercise.
    note: Text
    elements: Annotated[list[Element], msgspec.Meta(min_length=1)]
    relations: list[DocumentLink] = []
    source: Text
    content_type: str = "document"
    extra: dict[str, Any] = {}


def read_documents(folder: Path) -> list[SampleDocument]:
    """In order of id. A type of source is a folder with `_defaults.json` and a file a document."""
    places: dict[str, Path] = {}
    documents = []
    for defaults_path in sorted(folder.glob(f"*/{DEFAULTS}")):
        defaults = {"source": defaults_path.parent.name} | _mapping(defaults_path)
        for path in sorted(defaults_path.parent.glob("*.json")):
            if not path.name.startswith(("_", ".")):
                document = _document(path, defaults)
                if (first := places.setdefault(document.id, path)) != path:
                    raise InputError(
                        f"{first} and {path} both have the id '{document.id}'.", "Rename one."
                    )
                documents.append(document)
    if not documents:
        raise InputError(
            f"{folder} holds no documents.",
            f"Give a folder of folders, each with {DEFAULTS} and a JSON file for each document.",
        )
    return sorted(documents, key=lambda document: document.id)


def _document(path: Path, defaults: dict[str, Any]) -> SampleDocument:
    given = {name: defaults[name] for name in _INHERITED if name in defaults} | _mapping(path)
    try:
        document = msgspec.convert(given, SampleDocument)
        document.extra = msgspec.convert(defaults.get("extra", {}), dict) | document.extra
    except msgspec.ValidationError as error:
        raise InputError(f"{path} is not a valid document: {error}.", "Correct it.") from None
    if len({element.id for element in document.elements}) < len(document.elements):
        raise InputError(f"{path} has two elements with one id.", "Rename one.")
    if not all(type(element.metadata.get("level", 1)) is int for element in document.elements):
        raise InputError(f"{path} has a 'level' that is not a whole number.", "Correct it.")
    return document


def _mapping(path: Path) -> dict[str, Any]:
    given = plain(read_json(path))
    if not isinstance(given, dict):
        raise InputError(f"{path} should hold one JSON object.", "Correct it.")
    return given


TENANT = "graph-eval"
LABEL = "KnowledgeNode"
SCOPE = {"tenant_id": TENANT, "graph_schema_version": "2.0"}
Properties = dict[str, Any]
_PREFIXES = {
    "DataSource": "graph-v2-data-source",
    "SourceEntity": "graph-v2-source-entity",
    "DocumentVersion": "graph-v2-document-version",
    "Chunk": "chunk",
}


@dataclass
class Projection:
    # The properties of each record, by its key or id.
    nodes: dict[str, Properties] = field(default_factory=dict)
    edges: dict[str, Properties] = field(default_factory=dict)
    published: list[Publication] = field(default_factory=list)

    def node(self, kind: str, entity_type: str, name: str, title: str, **more: Any) -> str:
        """Adds the node unless it is there, and returns its key."""
        key = f"{_PREFIXES.get(kind, 'graph-v2-node')}:{digest([TENANT, kind, name])}"
        own = {"node_key": key, "node_kind": kind, "entity_type": entity_type, "logical_id": name}
        self.nodes.setdefault(key, own | {"title": title} | SCOPE | more)
        return key

    def edge(self, source: str, relation: str, target: str) -> None:
        identifier = f"relation:{digest([TENANT, source, relation, target])}"
        ends = {"source_node_key": source, "target_node_key": target}
        self.edges[identifier] = {"relation_id": identifier, "relation_type": relation} | ends
        self.edges[identifier] |= SCOPE

    def graph(self, schema: GraphSchema) -> Graph:
        graph, positions = Graph(schema), {}
        for key, node in self.nodes.items():
            values = [node.get(name or "") for name in graph.node_properties]
            positions[key] = graph.add_node([LABEL, node["node_kind"]], values)
        for edge in self.edges.values():
            graph.add_edge(
                positions[edge["source_node_key"]],
                positions[edge["target_node_key"]],
                edge["relation_type"].upper(),
                [edge.get(name or "") for name in graph.edge_properties],
            )
        return graph


def project(documents: Sequence[SampleDocument]) -> Projection:
    """The graph of the documents. Its keys depend on nothing else."""
    made, items = Projection(), {}
    tenant = made.node("Tenant", "tenant", TENANT, TENANT)
    for document in documents:
        source = made.node("DataSource", "data_source", document.source, document.source)
        described = (document.content_type, document.id, document.title)
        item = made.node("SourceEntity", *described, document_id=document.id)
        made.edge(tenant, "has_data_source", source)
        made.edge(source, "contains", item)
        made.edge(item, "has_version", _version(made, document))
        items[document.id] = item
    for document in documents:
        for link in document.relations:
            name = link.target_id
            target = made.node("SourceEntity", link.target_type, name, name, placeholder=True)
            made.edge(items[document.id], link.predicate, target)
    return made


def _version(made: Projection, document: SampleDocument) -> str:
    """Headings become nested sections, and every other element with content a chunk."""
    version = f"{document.id}@{digest([document.title, document.elements])[:12]}"
    owner = {"document_id": document.id, "document_version_id": version}
    root = made.node("DocumentVersion", "document_version", version, document.title, **owner)
    made.published.append(Publication(TENANT, document.id, version))
    sections: list[tuple[int, str]] = []
    for element in document.elements:
        name, title = f"{version}#{element.id}", (element.content or "")[:60]
        if element.type == "heading":
            level = element.metadata.get("level", 1)
            sections = [section for section in sections if section[0] < level]
            section = made.node("Structure", "section", name, title, **owner)
            made.edge(
                *((sections[-1][1], "parent_of") if sections else (root, "contains")), section
            )
            sections.append((level, section))
        elif title.strip():
            chunk = made.node("Chunk", element.type, name, title, **owner)
            made.edge(sections[-1][1] if sections else root, "has_chunk", chunk)
    return root
