"""For each type of case: what is asked, and what is wrong with an answer."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from rag_eval_pipeline.errors import some_of
from rag_eval_pipeline.graph.extracted.names import fold
from rag_eval_pipeline.graph.golden.cases import (
    GraphCase,
    PathCase,
    StalenessCase,
    SubgraphCase,
    TripletCase,
)
from rag_eval_pipeline.graph.golden.queries import Answer, Query
from rag_eval_pipeline.graph.tenants import Tenant


class Unresolved(Exception):
    """A case names something that the graph does not hold exactly once."""


class DocumentNames:
    def __init__(self, tenant: Tenant) -> None:
        graph, schema = tenant.graph, tenant.graph.schema
        self.tenant = tenant.name
        self._items: dict[str | None, set[str]] = defaultdict(set)
        self._documents: dict[str, str | None] = {}
        self._versions: dict[str | None, set[str]] = defaultdict(set)
        nodes = [graph.nodes[position] for position in tenant.nodes]
        self._owned = [node for node in nodes if node.kind in schema.owned_kinds]
        for node in nodes:
            if node.key and schema.item_kind in (None, node.kind):
                self._documents[node.key] = node.document
                for name in (node.key, node.name, node.document):
                    self._items[name].add(node.key)
        # Of an entity's spellings, the best-connected one stands for it.
        self._spellings: dict[str, str] | None = None
        if schema.is_extracted:
            ranked = sorted((tenant.degrees[at], graph.describe(at)) for at in tenant.nodes)
            self._spellings = {fold(name): name for _, name in ranked}
        for edge in tenant.edges:
            if edge.type == schema.version_relation and (end := graph.nodes[edge.target].version):
                self._versions[graph.nodes[edge.source].key].add(end)

    def key(self, document: str) -> str:
        """An unknown name never passes, not even as a forbidden one: it may be a misspelling."""
        if self._spellings is not None:
            if fold(document) not in self._spellings:
                raise Unresolved(f"the graph has no entity '{document}'")
            return self._spellings[fold(document)]
        keys = {document} if document in self._documents else self._items.get(document, set())
        if len(keys) != 1:
            raise Unresolved(
                f"tenant '{self.tenant}' has {len(keys) or 'no'} nodes for the document "
                f"'{document}'{'; name one by its key' * bool(keys)}"
            )
        return next(iter(keys))

    def versions(self, documents: Iterable[str]) -> set[str]:
        return {version for document in documents for version in self._owned_by(document)[1]}

    def owned_keys(self, document: str) -> set[str]:
        """The document's version, structure and chunk nodes."""
        return self._owned_by(document)[0]

    def _owned_by(self, document: str) -> tuple[set[str], set[str]]:
        key = self.key(document)
        linked, ids = self._versions.get(key, set()), {document, self._documents[key]} - {None}
        owned = [node for node in self._owned if node.version in linked or node.document in ids]
        if not owned:
            raise Unresolved(f"the document '{document}' has no version or chunk nodes")
        return {one.key for one in owned if one.key}, {one.version for one in owned if one.version}


_SENT = {"max_depth", "max_nodes", "relationship_types", "direction", "predicate"}


class Check(NamedTuple):
    query: Query
    # The parts of an answer that `faults` reads.
    needs: tuple[str, ...]
    faults: Callable[[Answer], Iterator[str]]


def _query(case: GraphCase, names: DocumentNames, start: str, **more: Any) -> Query:
    arguments = case.model_dump(mode="json", include=_SENT) | more
    return Query(case.name, case.type, names.tenant, names.key(start), arguments)


def _path(case: PathCase, names: DocumentNames) -> Check:
    def faults(answer: Answer) -> Iterator[str]:
        lengths = sorted(answer.path_lengths or ())
        between = f"from '{case.start_doc}' to '{case.end_doc}'"
        if not lengths and case.expect_found:
            yield f"no path {between} within {case.max_depth} hops"
        elif lengths and not case.expect_found:
            yield f"there is a path {between}, of length {lengths[0]}"
        elif lengths and case.hops and case.hops not in lengths:
            yield f"no path {between} has length {case.hops}; the shortest has {lengths[0]}"

    query = _query(case, names, case.start_doc, end=names.key(case.end_doc))
    return Check(query._replace(hops=case.hops), ("path_lengths",), faults)


def _presence(
    names: DocumentNames, expected: tuple[str, ...], forbidden: tuple[str, ...]
) -> Callable[[Answer], Iterator[str]]:
    keys = {document: names.key(document) for document in (*expected, *forbidden)}

    def faults(answer: Answer) -> Iterator[str]:
        found = answer.nodes or frozenset()
        if absent := [document for document in expected if keys[document] not in found]:
            yield f"expected but not returned: {some_of(absent, 10)}"
        if present := [document for document in forbidden if keys[document] in found]:
            yield f"forbidden but returned: {some_of(present, 10)}"

    return faults


def _subgraph(case: SubgraphCase, names: DocumentNames) -> Check:
    faults = _presence(names, case.expected_docs, case.forbidden_docs)
    return Check(_query(case, names, case.seed_doc), ("nodes",), faults)


def _triplet(case: TripletCase, names: DocumentNames) -> Check:
    faults = _presence(names, case.expected_object_docs, ())
    return Check(_query(case, names, case.subject_doc), ("nodes",), faults)


def _staleness(case: StalenessCase, names: DocumentNames) -> Check:
    owned = {document: names.owned_keys(document) for document in case.forbidden_docs}

    def faults(answer: Answer) -> Iterator[str]:
        if leaked := [name for name, keys in owned.items() if keys & (answer.nodes or set())]:
            yield f"version or chunk nodes were returned for {some_of(leaked, 10)}"
        if bool(answer.stale_count) != case.expect_stale_rejections:
            wanted = "some" if case.expect_stale_rejections else "none"
            yield f"nodes rejected as stale: {answer.stale_count}, where {wanted} should be"

    stale = sorted(names.versions(case.stale_docs))
    query = _query(case, names, case.seed_doc, stale_versions=stale)
    return Check(query, ("nodes", "stale_count"), faults)


CHECKS: dict[str, Callable[[Any, DocumentNames], Check]] = {
    "path": _path,
    "subgraph": _subgraph,
    "triplet": _triplet,
    "staleness": _staleness,
}
