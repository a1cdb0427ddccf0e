"""Connects to FalkorDB, and reads a whole graph from it. Every failure is a message."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter, ValidationError

from rag_eval_pipeline.collector import collector_paused
from rag_eval_pipeline.credentials import protect, redact
from rag_eval_pipeline.errors import ConfigError, RagEvalError, suggest
from rag_eval_pipeline.graph.model import Constraint, Graph
from rag_eval_pipeline.graph.options import TENANT, GraphSchema, check_name
from rag_eval_pipeline.inputs.problems import Unreadable
from rag_eval_pipeline.libraries import import_extra

_CONNECT_SECONDS = 10
_REPLY_SECONDS = 300


class GraphError(RagEvalError):
    """The graph database cannot be reached, or did not answer in full."""


def quoted(name: str) -> str:
    """A label, type or property name as it may stand in Cypher."""
    try:
        return f"`{check_name(name)}`"
    except ValueError as error:
        raise ConfigError(f"{name!r} cannot be used in a query: {error}.", "Rename it.") from None


@dataclass(frozen=True)
class Server:
    client: Any
    address: str

    def graph_names(self) -> list[str]:
        with reporting(f"Listing the graphs at {self.address}"):
            return sorted(self.client.list_graphs())

    def read(self, graph: str, query: str, **parameters: Any) -> list[Any]:
        """The one row of an aggregating query. The server refuses one that would write."""
        with reporting(f"A query of the graph '{graph}' at {self.address}"):
            rows = self.client.select_graph(graph).ro_query(query, parameters or None).result_set
        if len(rows) != 1:
            raise GraphError(
                f"FalkorDB at {self.address} returned {len(rows)} rows where one was due.",
                "Check that its RESULTSET_SIZE is not 0.",
            )
        return list(rows[0])


@contextmanager
def reporting(action: str) -> Iterator[None]:
    from redis.exceptions import RedisError

    try:
        yield
    except (RedisError, OSError, UnicodeError) as error:
        raise GraphError(
            f"{action} failed: {redact(str(error)).rstrip('.')}.",
            "Check the server, and FALKORDB_HOST, _PORT, _USERNAME and _PASSWORD.",
        ) from None


@contextmanager
def connect(variables: Mapping[str, str]) -> Iterator[Server]:
    host = variables.get("FALKORDB_HOST", "").strip()
    port = variables.get("FALKORDB_PORT", "6379").strip()
    password = variables.get("FALKORDB_PASSWORD")
    if not host:
        raise ConfigError(
            "FALKORDB_HOST is not set, so there is no server to ask.",
            "Set it in the shell, or in an env file (--env-file, or 'env_file').",
        )
    if "/" in host or "@" in host:
        raise ConfigError("FALKORDB_HOST holds a URL.", "Give only the host's name or address.")
    if not (port.isascii() and port.isdigit() and 0 < int(port) < 2**16):
        raise ConfigError("FALKORDB_PORT is not a port.", "Give a number from 1 to 65535.")
    try:
        ssl = TypeAdapter(bool).validate_python(variables.get("FALKORDB_SSL", "").strip() or False)
    except ValidationError:
        raise ConfigError("FALKORDB_SSL is not a truth value.", "Write true or false.") from None
    protect(password or "")
    falkordb = import_extra("falkordb", "graph")
    address = f"{host}:{port}"
    with reporting(f"Connecting to FalkorDB at {address}"):
        client = falkordb.FalkorDB(
            host=host,
            port=int(port),
            username=variables.get("FALKORDB_USERNAME"),
            password=password,
            ssl=ssl,
            socket_connect_timeout=_CONNECT_SECONDS,
            socket_timeout=_REPLY_SECONDS,
        )
    try:
        yield Server(client, address)
    finally:
        client.connection.close()


PAGE_NODES = 2000
_IN_RANGE = "MATCH (n) WHERE id(n) >= $low AND id(n) < $high"
_CONSTRAINTS = (
    "CALL db.constraints() YIELD type, label, properties, status "
    "RETURN collect([type, label, properties, status])"
)


def read_live(server: Server, pattern: str, schema: GraphSchema) -> Graph:
    """The graph of that name; with {tenant} in the name, all the graphs that fit, together.

    It is read by ranges of node ids. A page is collected into one row, which the server's limit on
    rows cannot shorten. The pages must add up to the server's own counts, taken before and after.
    """
    known = server.graph_names()
    fits = re.compile("(.+)".join(map(re.escape, pattern.split(TENANT))), re.DOTALL)
    names = {name: fit.groups()[:1] for name in known if (fit := fits.fullmatch(name))}
    if not names:
        raise GraphError(
            f"FalkorDB at {server.address} has no graph '{pattern}'.",
            suggest(pattern, known) if known else "It has no graph at all: build one first.",
        )
    graph = Graph(schema)
    for name, tenant in names.items():
        nodes_before = len(graph.nodes)
        try:
            with collector_paused():
                _read_into(graph, server, name)
        except Unreadable as error:
            raise GraphError(f"In the graph '{name}', {error}.") from None
        if len(graph.nodes) == nodes_before:
            graph.empty_tenants += tenant
    return graph


def read_constraints(server: Server, name: str) -> list[Constraint]:
    (rows,) = server.read(name, _CONSTRAINTS)
    return [Constraint(kind, label, tuple(names), status) for kind, label, names, status in rows]


def _read_into(graph: Graph, server: Server, name: str) -> None:
    before = _totals(server, name)
    node_count, last_id, edge_count = before
    nodes = f"{_IN_RANGE} RETURN collect([id(n), labels(n), {_values('n', graph.node_properties)}])"
    cypher_type = "null" if graph.schema.relation_type_property else "type(r)"
    edges = (
        f"{_IN_RANGE} WITH n MATCH (n)-[r]->(m) "
        f"RETURN collect([id(n), id(m), {cypher_type}, {_values('r', graph.edge_properties)}])"
    )
    positions = {
        row[0]: graph.add_node(row[1], row[2:]) for row in _paged(server, name, nodes, last_id)
    }
    edges_before = len(graph.edges)
    for row in _paged(server, name, edges, last_id):
        if row[0] not in positions or row[1] not in positions:
            raise _changed(name)
        graph.add_edge(positions[row[0]], positions[row[1]], row[2], row[3:])
    graph.constraints += read_constraints(server, name)
    read = (len(positions), len(graph.edges) - edges_before)
    if read != (node_count, edge_count) or _totals(server, name) != before:
        raise _changed(name)


def _totals(server: Server, name: str) -> tuple[int, int, int]:
    """Nodes, the highest node id, and edges."""
    nodes, last_id = server.read(name, "MATCH (n) RETURN count(n), max(id(n))")
    (edges,) = server.read(name, "MATCH ()-[r]->() RETURN count(r)")
    return nodes, -1 if last_id is None else last_id, edges


def _values(variable: str, properties: Sequence[str | None]) -> str:
    return ", ".join(f"{variable}.{quoted(name)}" if name else "null" for name in properties)


def _paged(server: Server, name: str, query: str, last_id: int) -> Iterator[Any]:
    low, size = 0, PAGE_NODES
    while low <= last_id:
        try:
            (rows,) = server.read(name, query, low=low, high=low + size)
        except GraphError as error:
            # The server's limits on a query's time and memory may still admit a smaller page.
            if size == 1 or not re.search("Query timed out|mem consumption", error.cause):
                raise
            size //= 2
            continue
        yield from rows
        low += size


def _changed(name: str) -> GraphError:
    return GraphError(
        f"The graph '{name}' changed while it was read, so its counts would not be exact.",
        "Let ingestion finish, and run again.",
    )
