"""Runs golden cases, each against the search that serves its type."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import islice

from rag_eval_pipeline.errors import InputError, some_of, suggest
from rag_eval_pipeline.graph.golden.cases import (
    EXPECTATIONS,
    Answer,
    DocumentNames,
    Expectation,
    GraphCase,
    Query,
    Search,
    TripletCase,
    Unresolved,
)
from rag_eval_pipeline.graph.model import Tenant
from rag_eval_pipeline.graph.summary import CaseFailure, CaseResult, GoldenResults

# Paths of one exact length can take exponential time to rule out.
_MOST_STEPS = 2_000_000
_OPPOSITE = {"both": "both", "out": "in", "in": "out"}
Neighbours = Callable[[str], list[str]]


class _TooManyPaths(Exception):
    pass


def graph_search(tenants: Sequence[Tenant]) -> Search:
    by_name = {tenant.name: tenant for tenant in tenants}
    walker = cache(lambda name: _Walker(by_name[name]))

    def answer(query: Query) -> Answer | str:
        try:
            return _OPERATIONS[query.operation](walker(query.tenant), query)
        except _TooManyPaths:
            return "there are too many paths to try; lower 'hops', or name 'relationship_types'"

    return Search("the graph itself", lambda queries: [answer(query) for query in queries])


class _Walker:
    def __init__(self, tenant: Tenant) -> None:
        nodes, own = tenant.graph.nodes, set(tenant.nodes)
        owned = tenant.graph.schema.owned_kinds
        self._version = {nodes[at].key: nodes[at].version for at in own if nodes[at].kind in owned}
        listed = tenant.published
        self._published = None if listed is None else {version for _, _, version in listed}
        self._links: dict[str, list[tuple[str, str, str]]] = defaultdict(list)
        for edge in tenant.edges:
            start, end = nodes[edge.source].key, nodes[edge.target].key
            if start and end and edge.source in own and edge.target in own:
                self._links[start].append((end, edge.type, "out"))
                self._links[end].append((start, edge.type, "in"))
        self._directed = tenant.graph.directed

    def path(self, query: Query) -> Answer:
        """The shortest length, and the one that is looked for if a path without a loop has it."""
        types, direction = query.arguments["relationship_types"], query.arguments["direction"]
        end, backwards = query.arguments["end"], self._neighbours(types, _OPPOSITE[direction])
        remaining = dict(_breadth_first(end, backwards, query.arguments["max_depth"]))
        lengths = {remaining[query.start]} if query.start in remaining else set()
        forwards, steps = self._neighbours(types, direction), iter(range(_MOST_STEPS))

        def reaches(trail: list[str], hops: int) -> bool:
            if trail[-1] == end or hops == 0:
                return trail[-1] == end and hops == 0
            for key in forwards(trail[-1]):
                if next(steps, None) is None:
                    raise _TooManyPaths
                near = remaining.get(key, hops) < hops and key not in trail
                if near and reaches([*trail, key], hops - 1):
                    return True
            return False

        if lengths and query.hops and reaches([query.start], query.hops):
            lengths.add(query.hops)
        return Answer(path_lengths=frozenset(lengths))

    def subgraph(self, query: Query) -> Answer:
        """The nearest nodes, less those of versions that are stale or not published."""
        given = query.arguments
        neighbours = self._neighbours(given["relationship_types"], given["direction"])
        reached = _breadth_first(query.start, neighbours, given["max_depth"])
        keys = {key for key, _ in islice(reached, given["max_nodes"])}
        stale = {key for key in keys if self._is_stale(key, given.get("stale_versions", ()))}
        return Answer(nodes=frozenset(keys - stale), stale_count=len(stale))

    def triplet(self, query: Query) -> Answer:
        objects = self._neighbours([query.arguments["predicate"]], "out")
        return Answer(nodes=frozenset(objects(query.start)))

    def _is_stale(self, key: str, stale: Sequence[str]) -> bool:
        if (version := self._version.get(key)) is None:
            return False
        return version in stale or (self._published is not None and version not in self._published)

    def _neighbours(self, types: Sequence[str], direction: str) -> Neighbours:
        direction = direction if self._directed else "both"

        @cache
        def neighbours(key: str) -> list[str]:
            return sorted(
                {
                    other
                    for other, relation, way in self._links.get(key, ())
                    if (not types or relation in types) and direction in ("both", way)
                }
            )

        return neighbours


def _breadth_first(start: str, neighbours: Neighbours, depth: int) -> Iterator[tuple[str, int]]:
    """Each node with its distance: nearest first, then in order of key."""
    seen, level = {start}, [start]
    for distance in range(depth + 1):
        yield from ((key, distance) for key in level)
        if distance < depth:
            level = sorted({other for key in level for other in neighbours(key)} - seen)
            seen.update(level)


_OPERATIONS: dict[str, Callable[[_Walker, Query], Answer]] = {
    "path": _Walker.path,
    "subgraph": _Walker.subgraph,
    "staleness": _Walker.subgraph,
    "triplet": _Walker.triplet,
}


_REPLY_FIELDS = {"nodes": "nodes", "path_lengths": "paths", "stale_count": "stale_count"}


def run_cases(
    cases: Sequence[GraphCase], tenants: Sequence[Tenant], searches: Mapping[str, Search]
) -> GoldenResults:
    """`searches` goes by type of case. A type that has none runs against the graph itself."""
    own = graph_search(tenants)
    served = {case.name: searches.get(case.type, own) for case in cases}
    checks, faults = _prepare(cases, tenants)
    keys = {node.key for node in tenants[0].graph.nodes} if tenants else set()
    errors = set()
    for search in dict.fromkeys(served.values()):
        asked = {name: check for name, check in checks.items() if served[name] is search}
        answers = search.ask([check.query for check in asked.values()]) if asked else []
        for (name, check), answer in zip(asked.items(), answers, strict=True):
            if isinstance(usable := _usable(answer, check, keys), str):
                errors.add(name)
                faults[name] = usable
            elif found := "; ".join(check.faults(usable)):
                faults[name] = found
    return GoldenResults(
        total=len(cases),
        passed=len(cases) - len(faults),
        failures=[
            CaseFailure(case.name, faults[case.name]) for case in cases if case.name in faults
        ],
        errors=[case.name for case in cases if case.name in errors],
        against=" and ".join(dict.fromkeys(search.name for search in served.values())),
        cases=[
            CaseResult(case.name, case.type, served[case.name].name, case.name not in faults)
            for case in cases
        ],
    )


def _prepare(
    cases: Sequence[GraphCase], tenants: Sequence[Tenant]
) -> tuple[dict[str, Expectation], dict[str, str]]:
    """The checks, and the faults of those cases that name what the graph lacks."""
    by_name = {tenant.name: tenant for tenant in tenants}
    names = cache(lambda tenant: DocumentNames(by_name[tenant]))
    checks, faults = {}, {}
    for case in cases:
        if case.tenant is None and len(tenants) > 1:
            raise InputError(
                f"The case '{case.name}' names no tenant, and the graph has {some_of(by_name)}.",
                "Give the case a 'tenant', or choose one with 'tenants' (--tenant).",
            )
        tenant = case.tenant or next(iter(by_name), "")
        try:
            if tenant not in by_name:
                raise Unresolved(f"the graph has no tenant '{tenant}'")
            _check_relations(case, by_name[tenant])
            checks[case.name] = EXPECTATIONS[case.type](case, names(tenant))
        except Unresolved as error:
            faults[case.name] = str(error)
    return checks, faults


def _check_relations(case: GraphCase, tenant: Tenant) -> None:
    """A misspelled type reaches nothing, and so would pass every case that expects nothing."""
    allowed = tenant.graph.schema.allowed_relations or frozenset()
    names = getattr(case, "relationship_types", ())
    if isinstance(case, TripletCase) and tenant.graph.schema.is_extracted:
        names = [case.predicate]
    for name in names:
        if name not in allowed and name not in (used := {edge.type for edge in tenant.edges}):
            known = allowed | used
            hint = f" {suggest(name, known)}" if known else ""
            raise Unresolved(f"there is no relation type '{name}'.{hint}")


def _usable(answer: Answer | str, check: Expectation, keys: set[str | None]) -> Answer | str:
    if isinstance(answer, Answer):
        for part in check.needs:
            if getattr(answer, part) is None:
                field = _REPLY_FIELDS[part]
                return f"the reply has no '{field}'; say where it is with reply.metadata.{field}"
        # Ids of another kind would never match a forbidden node, and so would pass.
        if "nodes" in check.needs and answer.nodes and answer.nodes.isdisjoint(keys):
            return f"no node of the reply is a key of the graph: {some_of(sorted(answer.nodes))}"
    return answer
