"""A graph's summary in plain sentences. They hold users' text, which is not escaped."""

from collections.abc import Iterator, Mapping

from rag_eval_pipeline.errors import counted, some_of
from rag_eval_pipeline.graph.diff import Pair, spell_jaccard
from rag_eval_pipeline.graph.model import DEFAULT_TENANT
from rag_eval_pipeline.graph.report import Findings
from rag_eval_pipeline.graph.summary import (
    DiffSummary,
    GoldenResults,
    GraphSummary,
    TenantChange,
    TenantSummary,
)


def summary_lines(summary: GraphSummary) -> list[str]:
    """Everything but the warnings."""
    lines = [f"Read from {summary.source}."]
    for tenant in summary.tenants:
        if tenant.findings:
            place = "" if tenant.tenant == DEFAULT_TENANT else f"Tenant '{tenant.tenant}': "
            lines += [place + line for line in finding_lines(tenant.findings)]
        else:
            lines.append(_tenant_line(tenant))
    lines += map(str, summary.failures)
    if summary.diff:
        lines += [*diff_lines(summary.diff), *summary.diff.failures]
    if summary.golden:
        lines += golden_lines(summary.golden)
    return lines


def finding_lines(found: Findings) -> Iterator[str]:
    yield (
        f"Entities {found.entities:,}, {'' if found.directed else 'un'}directed relations "
        f"{found.relations:,}; the largest component holds "
        f"{found.largest_component / (found.entities or 1):.0%} of the entities."
    )
    edges = found.relations + found.dangling_edges.count
    for what, finding, total in (
        ("Orphans", found.orphans, found.entities),
        ("Dangling edges", found.dangling_edges, edges),
        ("Names repeated in another case or quoting", found.name_variants, found.entities),
        ("Placeholder kinds", found.placeholder_kinds, found.entities),
        ("Text units that gave no entity", found.empty_text_units, found.text_units),
    ):
        if total is None:
            yield f"{what}: not known, since the source does not list its text units."
        elif finding.count:
            examples = some_of(finding.examples[:3])
            yield f"{what}: {finding.count:,} of {total:,}, such as {examples}."


def diff_lines(diff: DiffSummary) -> Iterator[str]:
    for change in diff.tenants:
        whole = diff.extracted and change.tenant == DEFAULT_TENANT
        place = "Against" if whole else f"Tenant '{change.tenant}' against"
        placeholders = "" if diff.extracted else f", placeholders {moved(change.placeholders)}"
        yield (
            f"{place} {diff.against}: node Jaccard {spell_jaccard(change.node_jaccard)}, relation "
            f"Jaccard {spell_jaccard(change.relation_jaccard)}; nodes {moved(change.nodes)}, "
            f"relations {moved(change.relations)}{placeholders}."
        )
        yield from turnover_lines(change, diff.extracted)


def turnover_lines(change: TenantChange, extracted: bool) -> Iterator[str]:
    listed = []
    # The types and kinds of an extracted graph change in every run.
    if not extracted:
        if types := [f"{name} {moved(pair)}" for name, pair in change.relations_by_type.items()]:
            yield f"Relations by type: {', '.join(types)}."
        listed += [
            ("Signatures added", len(change.added_signatures), change.added_signatures),
            ("Signatures removed", len(change.removed_signatures), change.removed_signatures),
        ]
    for what, keys in (("Nodes", change.node_keys), ("Relations", change.relation_ids)):
        if keys:
            listed.append((f"{what} added", keys.added, keys.some_added))
            listed.append((f"{what} removed", keys.removed, keys.some_removed))
    for what, count, names in listed:
        if count:
            yield f"{what}: {count:,}, such as {some_of(names[:3])}."


def golden_lines(results: GoldenResults) -> Iterator[str]:
    yield f"{results.passed:,} of {results.total:,} golden cases pass against {results.against}."
    for failure in results.failures:
        outcome = "could not be run" if failure.name in results.errors else "fails"
        yield f"Case '{failure.name}' {outcome}: {failure.detail.rstrip('.')}."


def _tenant_line(one: TenantSummary) -> str:
    largest = (
        f" (the largest has {counted(one.largest_components[0], 'node')})" if one.components else ""
    )
    published = one.published_versions
    return (
        f"Tenant '{one.tenant}': nodes {_total(one.nodes_by_kind)}, relations {one.relations:,}, "
        f"orphans {_total(one.orphans_by_kind)}, placeholders {one.placeholders:,}, components "
        f"{one.components:,}{largest}"
        f"{'' if published is None else f', published versions {published:,}'}."
    )


def _total(counts: Mapping[str, int]) -> str:
    parts = ", ".join(f"{count:,} {name}" for name, count in counts.items())
    return f"{sum(counts.values()):,} ({parts})" if counts else "0"


def moved(pair: Pair) -> str:
    return f"{pair[0]:,}" if pair[0] == pair[1] else f"{pair[0]:,} to {pair[1]:,}"
