"""The health report: HarborRAG's JSON array with one object a tenant, and a few keys more."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, UnsetType

from rag_eval_pipeline.errors import InputError
from rag_eval_pipeline.inputs.text import read_text

# The tenant of the one entry that carries the failures of a graph with no tenant.
NO_TENANT = ""
Count = Annotated[int, msgspec.Meta(ge=0)]
_REMEDY = "Give a report written by 'rag-eval graph health --identities'."


class GraphFailure(msgspec.Struct, frozen=True):
    gate: str
    message: str
    count: int
    examples: tuple[str, ...]
    # None for a fault of the whole graph, which every tenant's entry repeats.
    tenant: str | None

    def __str__(self) -> str:
        place = f"Tenant '{self.tenant}'" if self.tenant is not None else "The graph"
        examples = f" For example: {'; '.join(self.examples[:3])}." if self.examples else ""
        return f"{place} fails {self.gate}: {self.message}.{examples}"


class Hub(msgspec.Struct):
    node_key: str
    kind: str
    title: str | None
    degree: int


class PublicationCounts(msgspec.Struct):
    published_count: int
    missing_count: int
    missing: list[str]
    graph_only_version_count: int


class Finding(msgspec.Struct):
    count: Count
    examples: list[str]


class Findings(msgspec.Struct, kw_only=True):
    """The health figures of an extracted graph."""

    directed: bool
    entities: Count
    # Without the dangling edges.
    relations: Count
    largest_component: Count
    orphans: Finding
    dangling_edges: Finding
    # Entities whose name another entity has too, but for case or quoting.
    name_variants: Finding
    placeholder_kinds: Finding
    # None where the source does not list its text units.
    text_units: Count | None
    empty_text_units: Finding


class Entity(msgspec.Struct, gc=False, omit_defaults=True):
    # As the graph spells it.
    name: str
    kind: str | None = None
    documents: list[str] = []
    units: list[str] = []
    # The folded names of the entities that it leads to. An undirected relation is listed once.
    links: list[str] = []


class TenantCounts(msgspec.Struct, kw_only=True):
    """What a diff needs of a report. Another writer's other keys are passed over."""

    tenant_id: str
    node_count: Count
    relation_count: Count
    placeholder_count: Count
    relations_by_type: dict[str, Count]
    signature_census: dict[str, Count]
    nodes_by_kind: dict[str, Count] = {}
    node_keys: list[str] | UnsetType | None = UNSET
    relation_ids: list[str] | UnsetType | None = UNSET
    # Only an extracted graph has these three, and the last two only with identities.
    findings: Findings | UnsetType = UNSET
    entities: dict[str, Entity] | UnsetType = UNSET
    empty_text_units: list[str] | UnsetType = UNSET


class TenantReport(TenantCounts, kw_only=True):
    average_degree: float
    nodes_by_entity_type: dict[str, int]
    orphans_by_kind: dict[str, int]
    duplicate_semantic_count: int
    component_sizes: list[int]
    top_hubs: list[Hub]
    gate_failures: list[str]
    failures: list[GraphFailure]
    publication: PublicationCounts | UnsetType = UNSET


def failures_of(reports: Iterable[TenantReport]) -> list[GraphFailure]:
    return list(dict.fromkeys(failure for report in reports for failure in report.failures))


def sorted_json(document: Sequence[msgspec.Struct] | msgspec.Struct) -> Any:
    """Plain values with their keys in order, as HarborRAG writes them."""
    return msgspec.to_builtins(document, order="sorted")


def read_report(path: Path) -> list[TenantCounts]:
    return parse_report(read_text(path), str(path))


def parse_report(content: str | bytes, name: str) -> list[TenantCounts]:
    try:
        reports = msgspec.json.decode(content, type=list[TenantCounts])
    except (msgspec.MsgspecError, RecursionError) as error:
        raise InputError(
            f"{name} is not a graph health report, which is a JSON array of tenants: {error}.",
            _REMEDY,
        ) from None
    for tenant, count in Counter(report.tenant_id for report in reports).items():
        if count > 1:
            raise InputError(f"{name} has the tenant '{tenant}' {count} times.", _REMEDY)
    return reports
