"""From a log of bare questions and a URL to a verdict on each commit of the demo's service.

    python -m benchmarks.bare_questions [--questions N]

The log holds the demo's questions, some many times, and no label. `cases import`, `init` and `run`
are given only that log and the address of the running service. The first commit is left out,
because it returns no text. Exits 1 unless the bad commit is the first to fail.
"""

import argparse
import json
import random
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import yaml

from rag_eval_pipeline.cli.demo import make_demo_repository

BAD_COMMIT = "Avoid duplicate entries in the index"


def rag_eval(folder: Path, *arguments: str) -> dict:
    program = Path(sysconfig.get_path("scripts"), "rag-eval")
    done = subprocess.run([program, *arguments], cwd=folder, stdout=subprocess.PIPE)
    if done.returncode > 1:
        sys.exit(done.returncode)
    return json.loads(done.stdout)


@contextmanager
def serving(folder: Path, port: int):
    command = [sys.executable, "service.py", str(port)]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as service:
        try:
            while service.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield
        finally:
            service.terminate()


def write_log(path: Path, golden: Path, most: int | None) -> None:
    cases = yaml.safe_load(golden.read_text("utf-8"))
    cases = cases["cases"] if isinstance(cases, dict) else cases
    questions = [case["question"] for case in cases if not case.get("history")]
    random.Random(0).shuffle(questions)
    lines = [one for rank, one in enumerate(questions[:most], 1) for _ in range(1 + 20 // rank)]
    path.write_text("\n".join(lines), "utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--questions", type=int, help="Only so many distinct questions.")
    most = parser.parse_args().questions
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    failed = []
    with tempfile.TemporaryDirectory() as scratch:
        repository = make_demo_repository(Path(scratch, "demo"))
        system, ours = repository.root, repository.root / "eval"
        ours.mkdir()
        (ours / ".gitignore").write_text("*\n")
        write_log(ours / "queries.txt", system / "cases.yaml", most)
        commits = repository.run("log", "--reverse", "--format=%H %s").splitlines()[1:]
        print("| Commit | Verdict | Seconds | The assessor's gate |\n|---|---|---|---|")
        for number, (sha, subject) in enumerate(line.split(" ", 1) for line in commits):
            repository.run("reset", "--quiet", "--hard", sha)
            with serving(system, port):
                if number == 0:
                    rag_eval(ours, "cases", "import", "queries.txt")
                    rag_eval(ours, "init", "--url", f"http://127.0.0.1:{port}/query")
                started = time.perf_counter()
                run = rag_eval(ours, "run")
            seconds, gate = time.perf_counter() - started, run["suites"]["rag"]["gates"][0]
            print(
                f"| {subject} | {run['verdict']} | {seconds:.0f} | {gate['message']} |", flush=True
            )
            failed += [subject] * (run["verdict"] == "fail")
    return int(failed[:1] != [BAD_COMMIT])


if __name__ == "__main__":
    sys.exit(main())
