"""What a graph calls its labels and properties, and which kinds and relations it may hold."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from rag_eval_pipeline.errors import suggest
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
