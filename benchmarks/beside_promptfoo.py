"""Times a whole run beside promptfoo's, on the same cases and the same instant service.

    npm install promptfoo@0.121.20    # it needs Node 22
    PATH=node_modules/.bin:$PATH python -m benchmarks.beside_promptfoo

Both ask each case once, four at a time, check the answer and write their reports. Our run is a
new commit on an empty Dagster instance, and also scores the ranking against its baseline. The two
take turns, and the fastest of each counts. Without promptfoo on the PATH, nothing is measured.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import yaml

from benchmarks.measuring import measure, report
from rag_eval_pipeline_tests.support.json_server import JsonServer
from rag_eval_pipeline_tests.support.repositories import ScratchRepository

# By the number of cases: the most that our time may be over promptfoo's, and the turns.
GOALS = {100: (1.3, 3), 2000: (0.25, 2)}
QUIET = ("PROMPTFOO_DISABLE_TELEMETRY", "PROMPTFOO_DISABLE_UPDATE", "PROMPTFOO_DISABLE_SHARING")


def reply(call):
    number = int(call.body["q"].split()[1])
    sources = [{"id": f"d{number + rank}", "text": "A passage. " * 30} for rank in range(10)]
    return 200, {"answer": f"It takes {number} days.", "sources": sources}


def files(url: str, count: int) -> dict[str, str]:
    cases = [
        {"question": f"Question {n} ?", "relevant": [f"d{n}"], "must_contain": [f"{n} days"]}
        for n in range(count)
    ]
    target = {"type": "http", "url": url, "body": {"q": "{question}"}}
    provider = {"method": "POST", "body": {"q": "{{prompt}}"}, "transformResponse": "json.answer"}
    theirs = {
        "prompts": ["{{question}}"],
        "providers": [{"id": url, "config": provider}],
        "tests": [
            {
                "vars": {"question": case["question"]},
                "assert": [{"type": "contains", "value": case["must_contain"][0]}],
            }
            for case in cases
        ],
    }
    return {
        "cases.json": json.dumps(cases),
        "rag-eval.yaml": yaml.safe_dump(
            {"suites": {"s": {"cases": "cases.json", "target": target}}}
        ),
        "promptfoo.json": json.dumps(theirs),
    }


def compare(program: str, folder: Path, count: int) -> bool:
    repository, (goal, turns) = ScratchRepository(folder), GOALS[count]
    theirs = (program, "eval", "-c", "promptfoo.json", "--no-cache", "--no-table")
    theirs += ("-o", "theirs.json", "theirs.html")
    variables = dict.fromkeys(QUIET, "1") | {"PROMPTFOO_CONFIG_DIR": str(folder / "promptfoo")}
    with JsonServer(reply) as service:

        def timed(*command: str, **given: str):
            service.calls.clear()
            measured = measure(*command, folder=folder, **given)
            if len(service.calls) != count:
                sys.exit(f"{command[0]} made {len(service.calls):,} calls for {count:,} cases.")
            return measured

        def ours():
            repository.commit()
            return timed("rag-eval", "run", DAGSTER_HOME=tempfile.mkdtemp(dir=folder))

        repository.commit(files(service.url, count))
        measure("rag-eval", "run", folder=folder)
        rounds = [(ours(), timed(*theirs, **variables)) for _ in range(turns)]
    own, other = (min(runs, key=lambda run: run.seconds) for runs in zip(*rounds, strict=True))
    ratio = own.seconds / other.seconds
    return report(f"{count:,} cases", f"{own} against {other}, {ratio:.2f} times", ratio <= goal)


def main() -> int:
    if (program := shutil.which("promptfoo")) is None:
        print("Not measured: promptfoo is not on the PATH.")
        return 0
    met = []
    for count in GOALS:
        with tempfile.TemporaryDirectory() as scratch:
            met.append(compare(str(Path(program).absolute()), Path(scratch), count))
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
