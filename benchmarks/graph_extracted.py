"""How often the diff of extracted graphs is right, and how long a large graph takes.

    python -m benchmarks.graph_extracted [--trials 100] [--nodes 100000]

The graphs are made up, except for GraphRAG's sample. Exits 1 if a planted loss is missed or a
harmless change fails in more than 5% of the trials, or if `rag-eval run` takes 30 s of CPU.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import networkx as nx

from rag_eval_pipeline.graph.census import census
from rag_eval_pipeline.graph.diff import diff_reports
from rag_eval_pipeline.graph.model import divide
from rag_eval_pipeline.graph.options import DiffOptions, GraphSchema
from rag_eval_pipeline.graph.report import TenantReport
from rag_eval_pipeline.graph.sources.records import GraphRecords, Link, build_graph
from rag_eval_pipeline_tests.support import extractions as made

# A made-up document brings about this many entities.
ENTITIES_A_DOCUMENT = 17.7


def counted(graph: nx.Graph) -> list[TenantReport]:
    nodes = [
        (name, {"type": values["kind"], "text_unit_ids": list(values["units"])})
        for name, values in graph.nodes(data=True)
    ]
    units = {unit: [name] for _, own in graph.nodes(data="units") for unit, name in own.items()}
    records = GraphRecords(nodes, [Link(*pair, None) for pair in graph.edges], False, units)
    built = build_graph(records, GraphSchema(preset="extracted"), Path())
    return census(built, divide(built)[0], identities=True)


def changes(graph: nx.Graph, rng: random.Random) -> Iterator[tuple[str, bool, nx.Graph]]:
    """What was done, whether it should fail, and the graph after it."""
    documents = sorted({name for _, own in graph.nodes(data="units") for name in own.values()})
    yield "a third of the edges", True, made.without_edges(graph, 1 / 3, rng)
    yield "one document", True, made.without_source(graph, rng.choice(documents))
    yield "all kinds", True, made.of_one_kind(graph, "UNKNOWN")
    yield "order, ends and case", False, made.rewritten(graph, rng)
    yield "5% re-drawn", False, made.redrawn(graph, 0.05, rng)


def accuracy(trials: int) -> bool:
    met = True
    for documents in (None, 2, 12, 60):
        failed, right = Counter[str](), Counter[str]()
        for seed in range(trials):
            graph = made.extraction(seed, documents) if documents else made.microsofts_sample()
            before = counted(graph)
            for what, should_fail, changed in changes(graph, random.Random(seed)):
                fails = bool(diff_reports(before, counted(changed), DiffOptions()).failures)
                failed[what] += fails
                right[what] += fails == should_fail
            for recall in (0.9, 0.8) if documents else ():
                runs = (made.extraction(seed, documents, recall=recall, run=run) for run in (1, 2))
                first, second = runs
                thinner = made.without_edges(second, 1 / 3, random.Random(seed))
                for what, changed in (("another run", second), ("and a third", thinner)):
                    diff = diff_reports(counted(first), counted(changed), DiffOptions())
                    failed[f"{what} at {recall:.0%} recall"] += bool(diff.failures)
        name = f"{documents} documents" if documents else "GraphRAG's sample"
        print(f"{name}, {len(graph):,} entities; failed, of {trials}: {dict(failed)}", flush=True)
        met &= min(right.values()) >= 0.95 * trials
    return met


def timed(folder: Path, *arguments: str) -> tuple[float, float]:
    """Wall and CPU seconds of a command."""
    started, quiet = time.perf_counter(), subprocess.DEVNULL
    command = [sys.executable, "-m", "rag_eval_pipeline.cli", *arguments]
    process = subprocess.Popen(command, cwd=folder, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime


def speed(nodes: int) -> bool:
    graph, met = made.extraction(0, round(nodes / ENTITIES_A_DOCUMENT)), True
    # Three relations an entity, as in GraphRAG's sample.
    names, rng = list(graph), random.Random(0)
    graph.add_edges_from(rng.sample(names, 2) for _ in range(3 * len(names) - len(graph.edges)))
    print(f"{len(graph):,} entities and {len(graph.edges):,} relations", flush=True)
    for write in (made.write_graphrag, made.write_lightrag, made.write_neo4j):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            source = write(graph, folder)
            (name,) = source
            suites = {"kg": {"graph": {"source": source, "baseline": "baseline.json"}}}
            (folder / "rag-eval.yaml").write_text(json.dumps({"suites": suites}))
            health = timed(folder, "graph", "health", "--identities", "--output=baseline.json")
            run = timed(folder, "run")
        for command, (wall, cpu) in (("health", health), ("run", run)):
            print(f"{name:9}{command:7}{wall:5.1f} s wall {cpu:5.1f} s CPU")
            met &= cpu < 30
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100, help="0 leaves the trials out")
    parser.add_argument("--nodes", type=int, default=100_000, help="0 leaves the timing out")
    given = parser.parse_args()
    accurate = not given.trials or accuracy(given.trials)
    fast = not given.nodes or speed(given.nodes)
    return int(not (accurate and fast))


if __name__ == "__main__":
    sys.exit(main())
