"""Follows docs/tutorial.md in one shell, as a reader would."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from rag_eval_pipeline_tests.support.manual import PROJECT, code_blocks
from rag_eval_pipeline_tests.support.projects import BIN
from rag_eval_pipeline_tests.support.servers import free_port, listening, stopping, wait_for

PORT = "8123"
READER = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{role}_NAME": "Reader" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "reader@example.invalid" for role in ("AUTHOR", "COMMITTER")},
}


class Terminal:
    def __init__(self, shell, log):
        self.shell, self.log, self.folder = shell, log, None

    def enter(self, command):
        """The exit code, and what a person reads: stderr, and stdout unless it is our JSON."""
        hidden = "> /dev/null" if command.startswith("rag-eval") else ""
        redirected = f"{{ {command}\n}} < /dev/null > {shlex.quote(str(self.log))} 2>&1 {hidden}"
        print(redirected, '; echo "$? $PWD"', file=self.shell.stdin, flush=True)
        code, folder = self.shell.stdout.readline().rstrip("\n").split(" ", 1)
        self.folder = Path(folder)
        return int(code), self.log.read_text("utf-8")


@pytest.fixture
def terminal(tmp_path):
    clone = tmp_path / "clone"
    clone.mkdir()
    (clone / "data").symlink_to(PROJECT / "data")
    path = os.pathsep.join([str(BIN), os.environ["PATH"]])
    with (
        subprocess.Popen(
            ["sh"],
            cwd=clone,
            env=os.environ | READER | {"PATH": path},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as shell,
        stopping(shell),
    ):
        yield Terminal(shell, tmp_path / "log")
        shell.stdin.close()


def apply_diff(diff, file):
    lines, source = diff.splitlines(keepends=True), file.read_text("utf-8")
    old, new = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
    assert source.count(old) == 1
    file.write_text(source.replace(old, new), "utf-8")


def assert_printed(quoted, output):
    """In a quoted line, … stands for any text."""
    for line in quoted.splitlines():
        pattern = ".*".join(map(re.escape, line.split("…")))
        assert re.search(pattern, " ".join(output.split())), f"{line}\nis not in\n{output}"


@pytest.mark.slow
def test_the_tutorial_does_what_it_says(terminal):
    port, output, codes = free_port(), "", []
    for language, text in code_blocks("tutorial.md"):
        if language == "sh":
            output = ""
            for command in text.replace(PORT, str(port)).splitlines():
                code, printed = terminal.enter(command)
                promised = re.search(r"# exits (\d)", command)
                assert code == (int(promised[1]) if promised else 0), f"{command}\n{printed}"
                codes += [code] * bool(promised)
                output += printed
                if command.endswith("&"):
                    wait_for(lambda: listening(port), "the sample service")
        elif language == "yaml":
            (terminal.folder / "rag-eval.yaml").write_text(text, "utf-8")
        elif language == "diff":
            apply_diff(text, terminal.folder / "service.py")
        else:
            assert_printed(text, output)
    assert codes == [0, 1, 0]
    assert not listening(port)
