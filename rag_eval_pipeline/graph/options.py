"""The `graph` section of a suite, and the schema that names a graph's labels and properties."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from rag_eval_pipeline.errors import some_of, suggest
from rag_eval_pipeline.options import Options


def check_name(name: str) -> str:
    """Backticks quote a name in Cypher, and FalkorDB has no way to escape one inside it."""
    if not name or "`" in name or not name.isprintable():
        raise ValueError("a name cannot be empty, or hold a backtick or a control character")
    return name


def one_or_many(given: Any) -> Any:
    return [given] if isinstance(given, str | int) else given


Name = Annotated[str, AfterValidator(check_name)]
Words = Annotated[tuple[str, ...], BeforeValidator(one_or_many)]

PRESETS: dict[str, dict[str, Any]] = {
    "harborrag": {
        "label": "KnowledgeNode",
        "key_property": "node_key",
        "tenant_property": "tenant_id",
        "schema_version_property": "graph_schema_version",
        "schema_version": "2.0",
        "kind_property": "node_kind",
        "entity_type_property": "entity_type",
        "title_property": "title",
        "name_property": "logical_id",
        "document_property": "document_id",
        "version_property": "document_version_id",
        "placeholder_property": "placeholder",
        "attributes_property": "attributes",
        "relation_id_property": "relation_id",
        "relation_type_property": "relation_type",
        "source_property": "source_node_key",
        "target_property": "target_node_key",
        "scoped_relations": True,
        "node_kinds": (
            *("Tenant", "DataSource", "SourceEntity", "DocumentVersion", "Structure", "Chunk"),
        ),
        "relation_types": (
            *("has_data_source", "contains", "has_version", "has_chunk", "parent_of", "links_to"),
            *("has_attachment", "reply_to", "blocks", "duplicates", "relates_to", "points_to"),
            *("resolved_at", "includes"),
        ),
        "owned_kinds": ("DocumentVersion", "Structure", "Chunk"),
        "item_kind": "SourceEntity",
        "version_kind": "DocumentVersion",
        "version_relation": "has_version",
    },
    "plain": {},
    "extracted": {"key_property": "name"},
}


class GraphSchema(Options):
    """The defaults below are those of the preset `plain`. Null turns a property off."""

    preset: str = "harborrag"
    """harborrag, plain or extracted. The other keys override it."""
    label: Name | None = None
    """Only nodes with this label belong to the graph."""
    key_property: Name = "id"
    tenant_property: Name | None = None
    """Without one, the whole graph is the tenant 'default'."""
    schema_version_property: Name | None = None
    schema_version: str | None = None
    """Only records of this version are counted."""
    kind_property: Name | None = None
    """Without one, a node's labels are its kind."""
    entity_type_property: Name | None = None
    title_property: Name | None = "name"
    name_property: Name | None = None
    """What golden cases call a document, besides its key and its document id."""
    document_property: Name | None = None
    version_property: Name | None = None
    """The id of the document version that owns a node."""
    placeholder_property: Name | None = None
    attributes_property: Name | None = None
    """JSON text, which may also hold the placeholder flag."""
    relation_id_property: Name | None = None
    """Without one, a relation is known by its two ends and its type."""
    relation_type_property: Name | None = None
    """Without one, the Cypher type, which files give under `type`."""
    source_property: Name = "source"
    """In a file of edges, the key of the node where one starts."""
    target_property: Name = "target"
    directed: bool | None = None
    """False if an edge means the same both ways. By default, as the source has it."""
    scoped_relations: bool = False
    """Relations carry tenant and schema version themselves. Otherwise their start node's count."""
    node_kinds: Words | None = None
    """The kinds allowed. Null allows any."""
    relation_types: Words | None = None
    """The relation types allowed. Null allows any."""
    extra_node_kinds: Words = ()
    extra_relation_types: Words = ()
    owned_kinds: Words = ()
    """Kinds that belong to a document version, and so must never be without an edge."""
    item_kind: str | None = None
    """The kind that stands for a document, and that can be a placeholder. Null means any."""
    version_kind: str | None = None
    version_relation: str | None = None
    """Leads from a document to its versions."""

    @model_validator(mode="before")
    @classmethod
    def _over_the_preset(cls, given: Any) -> Any:
        given = {"preset": given} if isinstance(given, str) else given
        if not isinstance(given, Mapping):
            return given
        name = str(given.get("preset", "harborrag")).lower()
        if name not in PRESETS:
            raise ValueError(f"there is no preset '{name}'. {suggest(name, PRESETS)}")
        return {**PRESETS[name], **given, "preset": name}

    @model_validator(mode="after")
    def _version_is_named(self) -> Self:
        if self.schema_version_property and self.schema_version is None:
            raise ValueError("'schema_version_property' needs the 'schema_version' to count")
        return self

    @property
    def is_extracted(self) -> bool:
        return self.preset == "extracted"

    @property
    def counted_version(self) -> str | None:
        return self.schema_version if self.schema_version_property else None

    @property
    def allowed_kinds(self) -> frozenset[str] | None:
        return _allowed(self.node_kinds, self.extra_node_kinds)

    @property
    def allowed_relations(self) -> frozenset[str] | None:
        return _allowed(self.relation_types, self.extra_relation_types)


def _allowed(listed: tuple[str, ...] | None, extra: tuple[str, ...]) -> frozenset[str] | None:
    return None if listed is None else frozenset(listed + extra)


COMMIT = "{commit}"
TENANT = "{tenant}"
CASE_TYPES = ("path", "subgraph", "triplet", "staleness")
Share = Annotated[float, Field(ge=0, le=1)]
_PASSWORD_IN_URL = re.compile(r"://[^/@]*:[^/]*@|[?&]password=", re.IGNORECASE)
# Sources whose graph is an extracted one, and the keys of a schema that apply to such files.
_EXTRACTORS = ("graphrag", "graphml", "neo4j")
_EXTRACTED_KEYS = {
    *("preset", "label", "key_property", "kind_property", "relation_type_property", "directed"),
    *("source_property", "target_property", "node_kinds", "relation_types"),
    *("extra_node_kinds", "extra_relation_types"),
}


class SourceOptions(Options):
    """Where the graph is. `{commit}` stands for the full SHA."""

    graphrag: str | None = None
    """The folder of Microsoft GraphRAG's output."""
    graphml: str | None = None
    """A GraphML file, such as LightRAG's."""
    neo4j: str | None = None
    """A file written by Neo4j's apoc.export.json."""
    falkordb: Annotated[str, Field(min_length=1)] | None = None
    """The graph's name. With `{tenant}` in it, every graph whose name fits."""
    nodes: str | None = None
    edges: str | None = None
    constraints: str | None = None
    """Beside `nodes`: the rows of db.constraints()."""
    documents: str | None = None
    """A corpus laid out like the sample, which is projected to a graph."""

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        kinds = (*_EXTRACTORS, "falkordb", "documents", "nodes")
        if sum(bool(getattr(self, kind)) for kind in kinds) != 1:
            raise ValueError(f"give one of {some_of(kinds, len(kinds))} with 'edges'")
        if (self.nodes is None) != (self.edges is None) or (self.constraints and not self.nodes):
            raise ValueError("'edges' and 'constraints' go with 'nodes', which needs 'edges'")
        return self

    @property
    def paths(self) -> list[str]:
        """The files and folders that hold the graph."""
        named = (self.graphrag, self.graphml, self.neo4j, self.nodes, self.edges, self.documents)
        return [name for name in named if name]


class PublicationOptions(Options):
    """Which version of each document is published: rows of a database, or of a file."""

    url_env: str | None = None
    """The variable that holds a SQLAlchemy URL."""
    url: str | None = None
    """A SQLAlchemy URL with no password in it."""
    file: str | None = None
    query: str = "SELECT tenant_id, document_id, active_document_version_id FROM documents"
    """It must return these three columns. A row with no version is not published."""

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if sum(place is not None for place in (self.url_env, self.url, self.file)) != 1:
            raise ValueError("give one of 'url_env', 'url' or 'file'")
        if self.url and _PASSWORD_IN_URL.search(self.url):
            raise ValueError("'url' holds a password; put it in a variable named by 'url_env'")
        if self.url_env is not None and not re.fullmatch(r"\w+", self.url_env):
            raise ValueError("'url_env' is the name of a variable, not the URL")
        return self


class DiffOptions(Options):
    min_node_jaccard: Share | None = None
    """By default 1, or 0 for an extracted graph. 0 also lets the number of placeholders change."""
    min_relation_jaccard: Share | None = None
    """By default 1, or 0 for an extracted graph."""
    allow_new_signatures: bool = False
    max_loss: Share = 0.1
    """The share of its entities or relations that an extracted graph may lose by chance."""


class GraphOptions(Options):
    source: SourceOptions
    graph_schema: GraphSchema = Field(default_factory=GraphSchema, alias="schema")
    """A preset's name, or a mapping that overrides one."""
    tenants: Words = ()
    """Count only these, each of which must have nodes. By default, all that are found."""
    env_file: str | None = None
    """Holds the variables that the shell does not set."""
    publications: PublicationOptions | None = None
    diff: DiffOptions | None = DiffOptions()
    """How far the graph may move from its baseline. False turns the comparison off."""
    baseline: str | None = None
    """A committed report to compare with, in place of the baseline commit's."""
    cases: str | None = None
    """A file of golden cases."""
    search: dict[str, Any] | None = None
    """A target that is the system's own graph search, or one for each type of case."""

    @model_validator(mode="before")
    @classmethod
    def _preset_of_the_source(cls, given: Any) -> Any:
        source = given.get("source") if isinstance(given, dict) else None
        if isinstance(source, dict) and any(source.get(name) for name in _EXTRACTORS):
            schema = given.get("schema", {})
            stated = {"preset": "extracted"} | schema if isinstance(schema, dict) else schema
            return given | {"schema": stated}
        return given

    @field_validator("diff", mode="before")
    @classmethod
    def _on_or_off(cls, given: Any) -> Any:
        return None if given is False else {} if given is True or given is None else given

    @field_validator("search")
    @classmethod
    def _names_types_of_case(cls, given: dict[str, Any] | None) -> dict[str, Any] | None:
        for key, target in given.items() if given and "type" not in given else ():
            if key not in CASE_TYPES:
                raise ValueError(f"needs a 'type', or types of case. {suggest(key, CASE_TYPES)}")
            if not isinstance(target, dict) or "type" not in target:
                raise ValueError(f"'{key}' should be a target, with a 'type'")
        return given

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        schema = self.graph_schema
        if any(getattr(self.source, name) for name in _EXTRACTORS) and not schema.is_extracted:
            raise ValueError(
                "this source is read with the preset 'extracted'; leave the preset out"
            )
        unused = sorted(schema.stated().keys() - _EXTRACTED_KEYS)
        if unused and schema.is_extracted and not self.source.falkordb:
            raise ValueError(f"the files of an extracted graph have no use for {some_of(unused)}")
        if self.baseline and self.diff is None:
            raise ValueError("'baseline' is for the diff, which is turned off")
        if self.search and not self.cases:
            raise ValueError("'search' runs golden cases, so it needs 'cases'")
        if self.publications and not (schema.version_kind and schema.version_property):
            raise ValueError("'publications' needs the schema's version_kind and version_property")
        return self
