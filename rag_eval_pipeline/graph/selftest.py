"""Shows that each gate fires on its own violation, and that no other gate does."""

import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import msgspec

from rag_eval_pipeline.graph.census import GATES, census
from rag_eval_pipeline.graph.model import divide
from rag_eval_pipeline.graph.options import GraphSchema
from rag_eval_pipeline.graph.report import failures_of
from rag_eval_pipeline.graph.sample import LABEL, Projection, Properties
from rag_eval_pipeline.graph.sources.falkor import (
    GraphError,
    Server,
    quoted,
    read_constraints,
    read_live,
    reporting,
)

PREFIX = "rag-eval-selftest-"


@dataclass(frozen=True)
class ScratchGraph:
    """A graph of the self-test's own. Nothing else in the package writes to FalkorDB."""

    server: Server
    name: str

    def write(self, query: str, **parameters: Any) -> int:
        """Returns how many things changed."""
        with reporting(f"Writing the scratch graph at {self.server.address}"):
            done = self.server.client.select_graph(self.name).query(query, parameters or None)
        created = done.nodes_created + done.relationships_created
        return int(created + done.nodes_deleted + done.properties_set + done.properties_removed)

    def constrain(self, label: str, *properties: str) -> None:
        with reporting(f"Adding a constraint to the scratch graph at {self.server.address}"):
            graph = self.server.client.select_graph(self.name)
            graph.create_node_unique_constraint(label, *properties)

    def seed(self, projection: Projection) -> None:
        for kind, rows in _grouped(projection.nodes, "node_kind").items():
            labels = f"{LABEL}:{quoted(kind)}"
            self.write(f"UNWIND $rows AS row CREATE (n:{labels}) SET n = row", rows=rows)
        for relation, rows in _grouped(projection.edges, "relation_type").items():
            self.write(
                f"UNWIND $rows AS row MATCH (a:{LABEL} {{node_key: row.source_node_key}}) "
                f"WITH row, a MATCH (b:{LABEL} {{node_key: row.target_node_key}}) "
                f"CREATE (a)-[r:{quoted(relation.upper())}]->(b) SET r = row",
                rows=rows,
            )


@contextmanager
def scratch_graph(server: Server) -> Iterator[ScratchGraph]:
    """Has a name that no graph had, and is deleted on leaving."""
    name = PREFIX + uuid.uuid4().hex
    if name in server.graph_names():
        raise GraphError(f"There is already a graph '{name}'; it was left alone.", "Run again.")
    try:
        yield ScratchGraph(server, name)
    finally:
        with reporting(f"Deleting the scratch graph '{name}' at {server.address}"):
            if name in server.client.list_graphs():
                server.client.select_graph(name).delete()


def _grouped(records: dict[str, Properties], by: str) -> dict[str, list[Properties]]:
    groups = defaultdict(list)
    for record in records.values():
        groups[record[by]].append(record)
    return groups


_CONSTRAINT_SECONDS = 30
_A_CHUNK = "MATCH (a)-[r:HAS_CHUNK]->(n) WITH a, r, n ORDER BY n.node_key LIMIT 1"
_A_VERSION = "MATCH (n:DocumentVersion) WITH n ORDER BY n.node_key LIMIT 1"
_A_COPY = f"{_A_CHUNK} CREATE (c:{LABEL}:Chunk) SET c = properties(n) SET c.node_key = 'injected'"


class GateTrial(msgspec.Struct):
    # None for the graph as seeded, which must fail no gate.
    injected: str | None
    fired: list[str]
    passed: bool


def _writing(query: str) -> Callable[[ScratchGraph], int]:
    return lambda scratch: scratch.write(query)


def _break_a_constraint(scratch: ScratchGraph) -> int:
    """Many nodes share a kind. The server finds that out in the background."""
    scratch.constrain(LABEL, "node_kind")
    deadline = time.monotonic() + _CONSTRAINT_SECONDS
    while time.monotonic() < deadline:
        constraints = read_constraints(scratch.server, scratch.name)
        if any(constraint.status == "FAILED" for constraint in constraints):
            return 1
        time.sleep(0.02)
    return 0


# Each returns how many things it changed.
INJECTIONS: dict[str, Callable[[ScratchGraph], int]] = {
    "empty_tenant": _writing(f"{_A_COPY}, c.tenant_id = 'old', c.graph_schema_version = '1.0'"),
    "unknown_relation_type": _writing(f"{_A_CHUNK} SET r.relation_type = 'injected'"),
    "unknown_node_kind": _writing(f"{_A_CHUNK} SET n.node_kind = 'Injected'"),
    "orphaned_owned_node": _writing(_A_COPY),
    "duplicate_relation": _writing(
        f"{_A_CHUNK} CREATE (a)-[c:HAS_CHUNK]->(n) SET c = properties(r) "
        "SET c.relation_id = 'injected'"
    ),
    "missing_published_version": _writing(f"{_A_VERSION} SET n.document_version_id = 'old'"),
    "failed_constraint": _break_a_constraint,
    "missing_identity": _writing(f"{_A_COPY}, c.tenant_id = null"),
    "no_tenant": _writing("MATCH (n) DETACH DELETE n"),
}


def run_trials(server: Server, sample: Projection) -> Iterator[GateTrial]:
    """Each trial has a scratch graph of its own, seeded with the sample."""
    for gate in (None, *GATES):
        with scratch_graph(server) as scratch:
            scratch.seed(sample)
            if gate and not INJECTIONS[gate](scratch):
                raise GraphError(
                    f"The violation for {gate} could not be injected, so that gate is untested.",
                    "Check the server's version and its log.",
                )
            graph = read_live(server, scratch.name, GraphSchema())
        # Publications name a tenant, so a graph has none only where nothing is published.
        tenants, _ = divide(graph, (), [] if gate == "no_tenant" else sample.published)
        failures = failures_of(census(graph, tenants, identities=False))
        fired = sorted({failure.gate for failure in failures})
        yield GateTrial(gate, fired, fired == ([gate] if gate else []))
