"""The four types of golden case: what each asks of a search, and what is wrong with an answer."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from rag_eval_pipeline.errors import ConfigError, InputError, some_of, suggest
from rag_eval_pipeline.graph.model import Tenant, fold
from rag_eval_pipeline.graph.options import Words, one_or_many
from rag_eval_pipeline.graph.sources.tables import file_rows
from rag_eval_pipeline.inputs.formats.tables import TREES, format_of
from rag_eval_pipeline.inputs.problems import Problems
from rag_eval_pipeline.inputs.text import tidy
from rag_eval_pipeline.options import Options, parse_options

Depth = Annotated[int, Field(ge=1, le=16)]


class GraphCase(Options):
    type: str
    name: Annotated[str, Field(min_length=1)]
    note: str = ""
    tenant: str | None = None
    """Needed only where the graph has several."""

    @property
    def wanted_names(self) -> list[str]:
        """The documents or entities that it starts from, or expects to reach."""
        fields = self.model_dump(exclude={"forbidden_docs", "stale_docs"})
        named = (value for key, value in fields.items() if key.endswith(("_doc", "_docs")))
        return [name for value in named for name in one_or_many(value)]


class WalkingCase(GraphCase):
    max_depth: Depth = 2
    relationship_types: Words = ()
    """Follow only these. By default, all."""
    direction: Literal["both", "out", "in"] = "both"


class PathCase(WalkingCase):
    start_doc: str
    end_doc: str
    max_depth: Depth = 4
    expect_found: bool = True
    hops: Depth | None = None
    """Some path must have exactly this many edges."""

    @model_validator(mode="after")
    def _can_pass(self) -> Self:
        if self.start_doc == self.end_doc:
            raise ValueError("a path needs two different documents")
        if self.expect_found and (self.hops or 0) > self.max_depth:
            raise ValueError("'hops' is above 'max_depth', so the case could never pass")
        return self


class SeededCase(WalkingCase):
    seed_doc: str
    max_nodes: Annotated[int, Field(ge=1)] = 100
    forbidden_docs: Words = ()


class SubgraphCase(SeededCase):
    expected_docs: Words = ()

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if not (self.expected_docs or self.forbidden_docs):
            raise ValueError("give 'expected_docs' or 'forbidden_docs'")
        return self


class StalenessCase(SeededCase):
    stale_docs: Words = ()
    """Documents whose versions the search is to treat as no longer published."""
    expect_stale_rejections: bool = True


class TripletCase(GraphCase):
    subject_doc: str
    predicate: str
    expected_object_docs: Annotated[Words, Field(min_length=1)]


CASE_MODELS: dict[str, type[GraphCase]] = {
    "path": PathCase,
    "subgraph": SubgraphCase,
    "triplet": TripletCase,
    "staleness": StalenessCase,
}


def read_cases(path: Path) -> list[GraphCase]:
    if format_of(path) not in (*TREES, "jsonl", "ndjson"):
        raise InputError(
            f"{path} cannot hold graph cases.", "Write them as YAML, JSON or JSON Lines."
        )
    problems = Problems(str(path))
    cases: dict[str, GraphCase] = {}
    for place, values, _ in file_rows(path, (), problems):
        given = {key: _as_typed(value) for key, value in values.items() if value is not None}
        kind = given["type"] = str(given.get("type", "")).lower()
        if kind not in CASE_MODELS:
            problems.add(place, f"'type' is '{kind}'. {suggest(kind, CASE_MODELS)}")
            continue
        try:
            case = parse_options(CASE_MODELS[kind], given, "")
        except ConfigError as error:
            problems.add(place, "; ".join(line.strip() for line in error.cause.splitlines()[1:]))
            continue
        if cases.setdefault(case.name, case) is not case:
            problems.add(place, f"the name '{case.name}' is given twice")
    problems.raise_if_any()
    if not cases:
        raise InputError(f"{path} holds no cases.", "Write at least one.")
    return list(cases.values())


def _as_typed(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_typed(item) for item in value]
    return tidy(str(value)) if isinstance(value, str) else value


class Query(NamedTuple):
    case: str
    # The type of the case.
    operation: str
    tenant: str
    start: str
    # The rest of the request, by the names that a target receives.
    arguments: dict[str, Any]
    # For a path: the length that is looked for. The system under test is never told it.
    hops: int | None = None


class Answer(NamedTuple):
    """None is a part that the search did not give."""

    nodes: frozenset[str] | None = None
    # The number of edges of each path found.
    path_lengths: frozenset[int] | None = None
    stale_count: int | None = None


@dataclass(frozen=True)
class Search:
    # What the report calls it.
    name: str
    # For each query, its answer or the reason that there is none.
    ask: Callable[[Sequence[Query]], list[Answer | str]]


class Unresolved(Exception):
    """A case names something that the graph does not hold exactly once."""


class DocumentNames:
    """Finds the nodes of the documents or entities that cases name. A search speaks of keys."""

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
        keys = {node.key for node in owned if node.key}
        return keys, {node.version for node in owned if node.version}


_SENT = {"max_depth", "max_nodes", "relationship_types", "direction", "predicate"}


class Expectation(NamedTuple):
    """What a case asks of a search, and how the answer is checked."""

    query: Query
    # The parts of an answer that `faults` reads.
    needs: tuple[str, ...]
    faults: Callable[[Answer], Iterator[str]]


def _query(case: GraphCase, names: DocumentNames, start: str, **more: Any) -> Query:
    arguments = case.model_dump(mode="json", include=_SENT) | more
    return Query(case.name, case.type, names.tenant, names.key(start), arguments)


def _path(case: PathCase, names: DocumentNames) -> Expectation:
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
    return Expectation(query._replace(hops=case.hops), ("path_lengths",), faults)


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


def _subgraph(case: SubgraphCase, names: DocumentNames) -> Expectation:
    faults = _presence(names, case.expected_docs, case.forbidden_docs)
    return Expectation(_query(case, names, case.seed_doc), ("nodes",), faults)


def _triplet(case: TripletCase, names: DocumentNames) -> Expectation:
    faults = _presence(names, case.expected_object_docs, ())
    return Expectation(_query(case, names, case.subject_doc), ("nodes",), faults)


def _staleness(case: StalenessCase, names: DocumentNames) -> Expectation:
    owned = {document: names.owned_keys(document) for document in case.forbidden_docs}

    def faults(answer: Answer) -> Iterator[str]:
        if leaked := [name for name, keys in owned.items() if keys & (answer.nodes or set())]:
            yield f"version or chunk nodes were returned for {some_of(leaked, 10)}"
        if bool(answer.stale_count) != case.expect_stale_rejections:
            wanted = "some" if case.expect_stale_rejections else "none"
            yield f"nodes rejected as stale: {answer.stale_count}, where {wanted} should be"

    stale = sorted(names.versions(case.stale_docs))
    query = _query(case, names, case.seed_doc, stale_versions=stale)
    return Expectation(query, ("nodes", "stale_count"), faults)


EXPECTATIONS: dict[str, Callable[[Any, DocumentNames], Expectation]] = {
    "path": _path,
    "subgraph": _subgraph,
    "triplet": _triplet,
    "staleness": _staleness,
}
