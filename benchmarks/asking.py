"""Measures how close asking comes to the ideal rate against a service that takes a fixed time.

    python -m benchmarks.asking [--cases 2000] [--concurrency 32] [--service-ms 100]

It times the pipeline's whole asking stage, with a token to redact, the journal and the manifest.
A client on bare sockets is timed beside it, to show what the machine and the service allow.
Exits 1 below 90% of the ideal rate, which is the concurrency over the service's time.
"""

import argparse
import asyncio
import json
import multiprocessing
import os
import re
import socket
import statistics
import sys
import tempfile
import time
from pathlib import Path

from rag_eval_pipeline.config import load_config
from rag_eval_pipeline.records import Outcome
from rag_eval_pipeline.stages.attempts.attempts import ask_target, map_uploads
from rag_eval_pipeline.stages.evaluation import Evaluation
from rag_eval_pipeline.stages.run_options import RunOptions

GOAL = 0.9
PASSAGE = "Green tea is steeped for two minutes in water well below the boil. " * 6
SOURCES = [{"id": f"doc-{rank}", "text": PASSAGE, "score": 1 / rank} for rank in range(1, 11)]
REPLY = json.dumps({"answer": PASSAGE, "sources": SOURCES}).encode()


async def read_message(reader: asyncio.StreamReader) -> None:
    head = await reader.readuntil(b"\r\n\r\n")
    length = re.search(rb"content-length: (\d+)", head.lower())
    await reader.readexactly(int(length[1]) if length else 0)


def serve(listener: socket.socket, seconds: float) -> None:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                await read_message(reader)
                await asyncio.sleep(seconds)
                writer.write(
                    b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(REPLY), REPLY)
                )
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async def forever() -> None:
        await (await asyncio.start_server(answer, sock=listener)).serve_forever()

    asyncio.run(forever())


async def time_bare_sockets(port: int, cases: int, concurrency: int) -> float:
    remaining = iter(range(cases))

    async def lane() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for _ in remaining:
            writer.write(b"POST / HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}")
            await read_message(reader)
        writer.close()

    started = time.perf_counter()
    await asyncio.gather(*(lane() for _ in range(concurrency)))
    return time.perf_counter() - started


def time_the_stage(folder: Path, port: int, cases: int, concurrency: int) -> tuple[float, float]:
    """The seconds that it took, and the median latency that it recorded."""
    rows = ({"id": f"c{n}", "question": f"Why {n}?", "relevant": ["doc-1"]} for n in range(cases))
    (folder / "cases.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    os.environ["BENCHMARK_TOKEN"] = "a-token-to-strike-out"
    target = {
        "type": "http",
        "url": f"http://127.0.0.1:{port}/query",
        "token_env": "BENCHMARK_TOKEN",
        "concurrency": concurrency,
    }
    config = folder / "rag-eval.yaml"
    config.write_text(json.dumps({"suites": {"bench": {"cases": "cases.jsonl", "target": target}}}))
    with Evaluation(load_config(str(config)), RunOptions(commit="abc123")) as evaluation:
        attempts, commit = evaluation.suites["bench"].scorer().attempts, evaluation.commit()
        map_uploads(attempts, commit)
        started = time.perf_counter()
        result = ask_target(attempts, commit)
        seconds = time.perf_counter() - started
        if result.attempt is None or (result.attempt.requests, result.attempt.errors) != (cases, 0):
            sys.exit(f"Not every case was answered. {result.error or ''}")
        outcomes = evaluation.open_archive().get(result.attempt.replies, Outcome)
        return seconds, statistics.median(one.latency_ms or 0 for one in outcomes)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--concurrency", type=int, default=32)
    parser.add_argument("--service-ms", type=float, default=100)
    given = parser.parse_args()
    ideal = given.cases * given.service_ms / 1000 / given.concurrency
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        tempfile.TemporaryDirectory() as folder,
    ):
        service = multiprocessing.Process(target=serve, args=(listener, given.service_ms / 1000))
        service.start()
        load = (listener.getsockname()[1], given.cases, given.concurrency)
        try:
            bare = asyncio.run(time_bare_sockets(*load))
            seconds, latency_ms = time_the_stage(Path(folder), *load)
        finally:
            service.kill()
    print(f"ideal         {ideal:6.2f} s")
    print(f"bare sockets  {bare:6.2f} s  {ideal / bare:.1%} of the ideal rate")
    print(
        f"asking stage  {seconds:6.2f} s  {ideal / seconds:.1%} of the ideal rate; goal {GOAL:.0%}"
    )
    print(f"median latency recorded: {latency_ms:.1f} ms")
    return int(ideal / seconds < GOAL)


if __name__ == "__main__":
    sys.exit(main())
