"""Two health reports set against each other."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec

from rag_eval_pipeline.errors import some_of
from rag_eval_pipeline.graph.losses import Extraction, losses
from rag_eval_pipeline.graph.model import DEFAULT_TENANT
from rag_eval_pipeline.graph.options import DiffOptions
from rag_eval_pipeline.graph.report import TenantCounts

# Before, and after.
Pair = tuple[int, int]


class TenantDiff(msgspec.Struct, kw_only=True):
    tenant_id: str
    # None where either side lists no identities.
    node_jaccard: float | None
    relation_jaccard: float | None
    added_signatures: list[str]
    removed_signatures: list[str]
    relation_count_deltas: dict[str, Pair]
    node_kind_deltas: dict[str, Pair]
    node_count_delta: Pair
    relation_count_delta: Pair
    placeholder_count_delta: Pair
    # None where either side was written without identities.
    added_node_keys: list[str] | None
    removed_node_keys: list[str] | None
    added_relation_ids: list[str] | None
    removed_relation_ids: list[str] | None


class ReportDiff(NamedTuple):
    # The tenants that both reports have.
    tenants: list[TenantDiff]
    failures: list[str]
    # Both graphs were extracted, so the diff allows for chance.
    extracted: bool


class _Overlap(NamedTuple):
    jaccard: float | None
    added: list[str] | None
    removed: list[str] | None


def diff_reports(
    before: Sequence[TenantCounts],
    after: Sequence[TenantCounts],
    bounds: DiffOptions,
    named: Collection[str] = (),
) -> ReportDiff:
    """`named` are the entities that golden cases name."""
    extracted = bool(before and after) and all(report.findings for report in (*before, *after))
    least = [
        float(not extracted) if bound is None else bound
        for bound in (bounds.min_node_jaccard, bounds.min_relation_jaccard)
    ]
    old, new = ({report.tenant_id: report for report in side} for side in (before, after))
    tenants = [_diff(old[name], new[name]) for name in sorted(old.keys() & new.keys())]
    failures = [
        f"Tenant '{name}' is only in the {'earlier' if name in old else 'later'} report."
        for name in sorted(old.keys() ^ new.keys())
    ]
    if not old and not new and any(least):
        failures.append("Neither report has a tenant, so there are no identities to compare.")
    for tenant in tenants:
        name, breaches = tenant.tenant_id, [*_low_overlaps(tenant, least)]
        if extracted:
            place = "" if name == DEFAULT_TENANT else f"Tenant '{name}': "
            failures += [place + loss for loss in _losses(old[name], new[name], bounds, named)]
        else:
            breaches += _changes_of_shape(tenant, bounds.allow_new_signatures, least[0])
        failures += [f"Tenant '{name}': {breach}." for breach in breaches]
    return ReportDiff(tenants, failures, extracted)


def spell_jaccard(value: float | None) -> str:
    """Never rounded up to 1: one key in a million is still a difference."""
    if value is None:
        return "unknown"
    return repr(value) if value < 1 and round(value, 4) == 1 else f"{value:.4f}"


def _diff(old: TenantCounts, new: TenantCounts) -> TenantDiff:
    nodes = _overlap(old.node_keys, new.node_keys)
    relations = _overlap(old.relation_ids, new.relation_ids)
    return TenantDiff(
        tenant_id=new.tenant_id,
        node_jaccard=nodes.jaccard,
        relation_jaccard=relations.jaccard,
        added_signatures=sorted(new.signature_census.keys() - old.signature_census.keys()),
        removed_signatures=sorted(old.signature_census.keys() - new.signature_census.keys()),
        relation_count_deltas=_changed(old.relations_by_type, new.relations_by_type),
        node_kind_deltas=_changed(old.nodes_by_kind, new.nodes_by_kind),
        node_count_delta=(old.node_count, new.node_count),
        relation_count_delta=(old.relation_count, new.relation_count),
        placeholder_count_delta=(old.placeholder_count, new.placeholder_count),
        added_node_keys=nodes.added,
        removed_node_keys=nodes.removed,
        added_relation_ids=relations.added,
        removed_relation_ids=relations.removed,
    )


def _overlap(before: object, after: object) -> _Overlap:
    if not (isinstance(before, list) and isinstance(after, list)):
        return _Overlap(None, None, None)
    old, new = set(before), set(after)
    shared = len(old & new)
    jaccard = shared / (len(old) + len(new) - shared) if old and new else None
    return _Overlap(jaccard, sorted(new - old), sorted(old - new))


def _changed(old: Mapping[str, int], new: Mapping[str, int]) -> dict[str, Pair]:
    pairs = {name: (old.get(name, 0), new.get(name, 0)) for name in sorted({*old, *new})}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def _losses(
    old: TenantCounts, new: TenantCounts, bounds: DiffOptions, named: Collection[str]
) -> list[str]:
    before, after = Extraction.of(old), Extraction.of(new)
    if before is None or after is None:
        return ["Entities are not listed on one side; write both reports with --identities."]
    return losses(before, after, bounds.max_loss, named)


def _low_overlaps(diff: TenantDiff, least: Sequence[float]) -> Iterator[str]:
    measured = {"node": diff.node_jaccard, "relation": diff.relation_jaccard}
    for (what, jaccard), bound in zip(measured.items(), least, strict=True):
        if jaccard is None and any(least):
            yield (
                f"{what} identities are missing or empty on one side; write both reports with "
                "--identities, or set both Jaccard bounds to 0"
            )
        elif jaccard is not None and jaccard < bound:
            yield f"{what} Jaccard is {spell_jaccard(jaccard)}, below {bound}"


def _changes_of_shape(diff: TenantDiff, new_signatures: bool, least_nodes: float) -> Iterator[str]:
    if diff.added_signatures and not new_signatures:
        yield f"new signatures: {some_of(diff.added_signatures, 10)}"
    before, after = diff.placeholder_count_delta
    if before != after and least_nodes > 0:
        yield f"placeholders went from {before:,} to {after:,}"
