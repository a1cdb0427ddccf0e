"""A user's project folder, and the ways of running the product in it."""

import contextlib
import io
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import yaml

from rag_eval_pipeline.cli import shared
from rag_eval_pipeline.cli.main import main

BIN = Path(sys.executable).parent
JOB_EXECUTE = ("job", "execute", "-m", "rag_eval_pipeline.definitions", "-j", "evaluate")

DOCUMENTS = [
    {"id": "tea", "title": "Tea", "text": "Green tea is steeped for two minutes. It is mild."},
    {"id": "coffee", "title": "Coffee", "text": "Coffee beans are roasted before grinding."},
    {"id": "cocoa", "title": "Cocoa", "text": "Cocoa pods grow on the trunk of the tree."},
]
CASES = [
    {"id": "steep", "question": "How long is green tea steeped?", "relevant": ["tea"]},
    {"id": "roast", "question": "When are coffee beans roasted?", "relevant": ["coffee"]},
    {"id": "pods", "question": "Where do cocoa pods grow?", "relevant": ["cocoa"]},
]


def json_lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def _instance_in_memory(config):
    import dagster

    return dagster.DagsterInstance.ephemeral()


@dataclass
class Finished:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def suite(self):
        (only,) = self.json["suites"].values()
        return only

    def mean(self, metric):
        return self.suite["metrics"][metric]["mean"]

    def report(self, kind="report.json"):
        assert self.suite["reports"], self.stderr
        text = Path(self.suite["reports"][kind]).read_text(encoding="utf-8")
        return json.loads(text) if kind.endswith(".json") else text

    def refused(self, *phrases):
        """Assert one clear message with these phrases, and exit code 2."""
        assert self.code == 2, self.stderr
        assert self.stderr.count("Error:") == 1, self.stderr
        assert "Traceback" not in self.stderr and "Unexpected" not in self.stderr, self.stderr
        for phrase in phrases:
            assert phrase in self.stderr


class Project:
    def __init__(self, root):
        self.root = root
        self.store = root / ".rag-eval"
        root.mkdir(parents=True, exist_ok=True)

    def write(self, name, content):
        """Text as it is, and a list of rows as JSON Lines."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json_lines(content), "utf-8")
        return path

    def configure(self, top=None, name="drinks", **suite):
        """One suite; by default BM25 over three documents. A key set to None is left out."""
        for file, rows in (("corpus.jsonl", DOCUMENTS), ("cases.jsonl", CASES)):
            if not (self.root / file).exists():
                self.write(file, rows)
        defaults = {
            "corpus": "corpus.jsonl",
            "cases": "cases.jsonl",
            "target": {"type": "reference"},
        }
        suite = {key: value for key, value in (defaults | suite).items() if value is not None}
        self.write(
            "rag-eval.yaml",
            yaml.safe_dump({"suites": {name: suite}, **(top or {})}, sort_keys=False),
        )
        return self

    def rag_eval(self, *arguments, **variables):
        """The real command in this process and on an instance in memory, which saves seconds."""
        out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
        shared.console.cache_clear()
        with (
            contextlib.chdir(self.root),
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
            mock.patch.dict(os.environ, variables),
            mock.patch("rag_eval_pipeline.defs.execute.open_instance", _instance_in_memory),
            mock.patch.object(sys, "argv", ["rag-eval", *map(str, arguments)]),
        ):
            try:
                main()
            except SystemExit as stopped:
                code = stopped.code
        out.seek(0)
        return Finished(code, out.read(), err.getvalue())

    def run(self, *arguments, **variables):
        return self.rag_eval("run", *arguments, **variables)

    def start(self, program, *arguments, output=subprocess.PIPE, **variables):
        return subprocess.Popen(
            [BIN / program, *map(str, arguments)],
            cwd=self.root,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            text=True,
            start_new_session=True,
        )

    def process(self, program, *arguments, **variables):
        """A program of this environment as a process of its own, on an empty Dagster instance."""
        with self.start(program, *arguments, **variables) as started:
            stdout, stderr = started.communicate()
        return Finished(started.returncode, stdout, stderr)
