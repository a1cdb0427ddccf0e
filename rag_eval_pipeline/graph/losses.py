"""What an extracted graph has lost, beyond what another run of the extraction would change.

Another run finds other entities and relations, but about as many, and from every part of the
text. So most rules compare amounts, and identity counts only where most of something is gone.
"""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from itertools import chain, filterfalse

from rag_eval_pipeline.errors import some_of
from rag_eval_pipeline.graph.model import fold
from rag_eval_pipeline.graph.report import Entity, Findings, TenantCounts

_HUBS = 10
_MOST = 0.5
# A count of n may move by this many times the root of n, which matters in a small graph.
_ROOTS = 1.5
# Or by this many times the root of the number of new records. Relations come and go in clusters.
_ROOTS_OF_NEW = 4
# A document, text unit or kind is lost when at most this share of its entities is left.
_REMNANT = 0.25
# How often chance may empty one of a graph's documents, and the least chance that is assumed
# for an entity to be missed by a run.
_FALSE_ALARMS, _LEAST_CHURN = 0.01, 0.02
# In a large corpus a few calls of the model fail in every run.
_UNITS_ALLOWED = 0.02

Relation = tuple[str, str]


@dataclass(frozen=True)
class Extraction:
    """One side of the comparison. Entities go by their folded names."""

    findings: Findings
    entities: Mapping[str, Entity]
    empty_units: Collection[str]
    relation_types: Mapping[str, int]
    # With their types. `relations` gives only the pairs that are related.
    relation_ids: Set[str]

    @classmethod
    def of(cls, report: TenantCounts) -> "Extraction | None":
        """None for a report that was written without identities."""
        if not report.findings or not isinstance(report.entities, dict):
            return None
        empty, ids = set(report.empty_text_units or ()), set(report.relation_ids or ())
        return cls(report.findings, report.entities, empty, report.relations_by_type, ids)

    def units(self) -> set[str]:
        return set(self.empty_units).union(*(entity.units for entity in self.entities.values()))

    def relations(self, directed: bool, renamed: Mapping[str, str]) -> set[Relation]:
        pairs = (
            (renamed.get(name, name), renamed.get(other, other))
            for name, entity in self.entities.items()
            for other in entity.links
        )
        return {(start, end) if directed or start < end else (end, start) for start, end in pairs}


def losses(old: Extraction, new: Extraction, max_loss: float, named: Iterable[str]) -> list[str]:
    """A sentence for each loss, the most telling first. `named` are golden cases' entities."""
    return [
        *_lost_groups(old, new),
        *_lost_entities(old, new, max_loss),
        *_lost_relations(old, new, max_loss, {fold(name) for name in named}),
        *_worse_figures(old.findings, new.findings, max_loss),
        *_lost_variety(old, new),
    ]


def _fell(before: float, after: float, share: float, roots: float = _ROOTS) -> bool:
    return before - after > max(share * before, roots * math.sqrt(before))


def _shrank(before: Set[object], after: Set[object], share: float) -> bool:
    """What the later run found and the earlier one missed shows how much two runs differ."""
    if not _fell(len(before), len(after), share):
        return False
    chance = _ROOTS_OF_NEW * math.sqrt(len(after - before))
    return len(before) - len(after) > chance


def _lost(who: str, what: str, before: int, after: int) -> str:
    return f"{who} lost {1 - after / before:.0%} of {what} ({before:,} to {after:,})."


def _lost_entities(old: Extraction, new: Extraction, max_loss: float) -> Iterator[str]:
    before, kept = len(old.entities), len(old.entities.keys() & new.entities.keys())
    if _shrank(old.entities.keys(), new.entities.keys(), max_loss):
        yield _lost("The graph", "its entities", before, len(new.entities))
    elif _fell(before, kept, max(_MOST, max_loss)):
        yield f"Of {before:,} entities, {1 - kept / before:.0%} were replaced by others."


def _lost_relations(
    old: Extraction, new: Extraction, max_loss: float, named: set[str]
) -> Iterator[str]:
    directed = old.findings.directed and new.findings.directed
    before, after = old.relations(directed, {}), new.relations(directed, {})
    degrees = _degrees(before)
    hubs = _hubs(degrees)
    named &= old.entities.keys()
    if renamed := _new_names((hubs | named) - new.entities.keys(), old, before, after):
        after = new.relations(directed, renamed)
    shared = old.entities.keys() & {renamed.get(name, name) for name in new.entities}
    if _shrank(old.relation_ids, new.relation_ids, max_loss):
        counts = len(old.relation_ids), len(new.relation_ids)
        yield _lost("The graph", "its distinct relations", *counts)
    else:
        yield from _fewer("The graph", "its relations", before, after, shared, max_loss)
    groups, degrees_now = {"The entities that golden cases name": named}, _degrees(after)
    # Luck is part of why an entity came first, so one run's hubs have less in any other run.
    luck = max(0, sum(degrees_now[name] - degrees[name] for name in _hubs(degrees_now)))
    if _fell(len(_touching(before, hubs)), len(_touching(after, hubs)) + luck, max_loss):
        groups[f"The {'ten' if len(hubs) == _HUBS else len(hubs)} best-connected entities"] = hubs
    for who, names in groups.items():
        then, now = _touching(before, names), _touching(after, names)
        yield from _fewer(who, "their relations", then, now, shared, 2 * max_loss)
    for name in sorted(hubs | named, key=lambda name: (-degrees[name], name)):
        # A model often finds a handful of relations for an entity in one run, and none in the next.
        roots = _ROOTS if name in named else 2 * _ROOTS
        if _fell(degrees[name], degrees_now[name], max(_MOST, max_loss), roots):
            who = f"'{old.entities[name].name}'"
            yield _lost(who, "its relations", degrees[name], degrees_now[name])


def _fewer(
    who: str, what: str, before: set[Relation], after: set[Relation], shared: set[str], share: float
) -> Iterator[str]:
    if _shrank(before, after, share):
        yield _lost(who, what, len(before), len(after))
        return
    # The relations of new documents must not make up for those of the old ones.
    before, after = (set(filter(shared.issuperset, side)) for side in (before, after))
    what += " between entities that both graphs have"
    if _shrank(before, after, 2 * share):
        yield _lost(who, what, len(before), len(after))
    elif _fell(len(before), len(before & after), max(_MOST, share)):
        yield f"{who} had {len(before - after) / len(before):.0%} of {what} replaced by others."


def _degrees(relations: Iterable[Relation]) -> Counter[str]:
    return Counter(chain.from_iterable(relations))


def _hubs(degrees: Counter[str]) -> set[str]:
    return set(heapq.nsmallest(_HUBS, degrees, key=lambda name: (-degrees[name], name)))


def _touching(relations: Iterable[Relation], names: set[str]) -> set[Relation]:
    return set(filterfalse(names.isdisjoint, relations)) if names else set()


def _new_names(
    gone: set[str], old: Extraction, before: set[Relation], after: set[Relation]
) -> dict[str, str]:
    """New name to old, where a new entity has most of the neighbours of one that is gone."""
    renamed: dict[str, str] = {}
    for name in sorted(gone):
        neighbours = set(_degrees(_touching(before, {name}))) - {name}
        shares = _degrees(_touching(after, neighbours))
        heirs = sorted(shares.keys() - old.entities.keys() - renamed.keys())
        heir = max(heirs, key=shares.__getitem__, default=None)
        if heir is not None and shares[heir] > _MOST * len(neighbours):
            renamed[heir] = name
    return renamed


def _faults(found: Findings) -> dict[str, tuple[int, int]]:
    """For each kind of fault, how many records have it, and out of how many."""
    dangling = found.dangling_edges.count
    return {
        "Entities with a placeholder for a kind": (found.placeholder_kinds.count, found.entities),
        "Orphans": (found.orphans.count, found.entities),
        "Dangling edges": (dangling, dangling + found.relations),
        "Names repeated in another case or quoting": (found.name_variants.count, found.entities),
        "Text units that gave no entity": (found.empty_text_units.count, found.text_units or 0),
    }


def _worse_figures(old: Findings, new: Findings, max_loss: float) -> Iterator[str]:
    for what, (faulty, total) in _faults(new).items():
        faulty_then, total_then = _faults(old)[what]
        share = faulty_then / total_then if total_then else 1
        if _fell((1 - share) * total, total - faulty, max_loss):
            yield f"{what} went from {share:.0%} to {faulty / total:.0%} ({faulty:,} of {total:,})."
    # In a sparse graph, moving a few relations can move large parts.
    thinner = new.relations * old.entities < old.relations * new.entities
    before, after = old.largest_component, new.largest_component
    if thinner and _fell(old.entities, old.entities - (before - after), 3 * max_loss):
        yield (
            f"The largest component went from {before / old.entities:.0%} to "
            f"{after / new.entities:.0%} of the entities ({before:,} to {after:,})."
        )


def _lost_variety(old: Extraction, new: Extraction) -> Iterator[str]:
    """Kinds may be renamed freely, but not run together into one."""
    kinds = [
        Counter(entity.kind for entity in side.entities.values() if entity.kind)
        for side in (old, new)
    ]
    types = [Counter(side.relation_types) for side in (old, new)]
    for what, (before, after) in {
        "Entities lost their kinds": kinds,
        "Relations lost their types": types,
    }.items():
        if before and after:
            name, commonest = max(sorted(after.items()), key=lambda item: item[1])
            others = (before.total() - max(before.values())) * min(
                1, after.total() / before.total()
            )
            if _fell(others, after.total() - commonest, _MOST):
                yield f"{what}: {commonest / after.total():.0%} are now '{name}'."


def _lost_groups(old: Extraction, new: Extraction) -> Iterator[str]:
    """A loss that is small in the whole graph, and nearly complete in one part of it."""
    if documents := _emptied(old, new, lambda entity: entity.documents):
        yield _group_sentence("document", documents)
    elif units := _emptied(old, new, lambda entity: entity.units, new.empty_units):
        # Where documents are not known, any text unit may be a whole one.
        known = any(entity.documents for entity in old.entities.values())
        then, now = old.units(), new.units()
        if known and now - then:
            # The text was edited or cut anew, and no document lost by it.
            units = {unit: names for unit, names in units.items() if unit in now}
        if len(units) > _UNITS_ALLOWED * len(then) * known:
            yield _group_sentence("text unit", units)
    kinds = _emptied(old, new, lambda entity: [entity.kind] if entity.kind else [])
    # Models make up rare kinds as they go.
    if common := {kind: gone for kind, gone in kinds.items() if len(gone) >= _HUBS}:
        yield _group_sentence("kind", common)


def _emptied(
    old: Extraction,
    new: Extraction,
    groups_of: Callable[[Entity], list[str]],
    known_empty: Collection[str] = (),
) -> dict[str, list[str]]:
    """The groups that have next to no entities left, each with the names that it lost.

    An entity is left if the graph still has it anywhere, or if the group has a new one in its
    place. So renaming a file, or cutting it into other text units, loses nothing.
    """
    emptied: dict[str, set[str]] = {}
    # First by the entities that only one group has, since common ones outlive a lost group.
    for own_only in (True, False):
        before, after = (_members(side, groups_of, own_only) for side in (old, new))
        gone = {group: names.difference(new.entities) for group, names in before.items()}
        all_gone, total = sum(map(len, gone.values())), sum(map(len, before.values()))
        for group, names in sorted(before.items(), key=lambda item: (-len(item[1]), item[0])):
            left = len((names - gone[group]) | after.get(group, set()))
            if left <= _REMNANT * len(names):
                churn = (all_gone - len(gone[group]) + 1) / (total - len(names) + 2)
                if _chance_of(left, len(names), churn) * len(before) < _FALSE_ALARMS:
                    emptied.setdefault(group, set()).update(gone[group])
                    all_gone, total = all_gone - len(gone[group]), total - len(names)
    # A text unit that is still there and gives nothing needs no test: its extraction failed.
    emptied |= {group: before[group] for group in known_empty if len(before.get(group, ())) > 2}
    return {
        group: sorted(old.entities[name].name for name in names)
        for group, names in sorted(emptied.items(), key=lambda item: (-len(item[1]), item[0]))
    }


def _members(
    side: Extraction, groups_of: Callable[[Entity], list[str]], own_only: bool
) -> dict[str, set[str]]:
    members = defaultdict(set)
    for name, entity in side.entities.items():
        groups = groups_of(entity)
        for group in () if own_only and len(groups) > 1 else groups:
            members[group].add(name)
    return members


def _chance_of(left: int, entities: int, churn: float) -> float:
    """That no more are left, if each entity is missed as often as those of the other groups."""
    from scipy.special import bdtr

    return float(bdtr(left, entities, 1 - min(max(churn, _LEAST_CHURN), _MOST)))


def _group_sentence(noun: str, groups: dict[str, list[str]]) -> str:
    names = list(dict.fromkeys(name for lost in groups.values() for name in lost))
    whose = f"{noun}s {some_of(groups)} lost their"
    if len(groups) == 1:
        whose = f"{noun} {some_of(groups)} lost its"
    return f"The {whose} entities: {some_of(names)}."
