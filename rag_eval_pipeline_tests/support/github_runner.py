"""Runs a generated workflow's own steps in a fresh clone, with stand-ins for what GitHub hosts."""

import itertools
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import yaml

from rag_eval_pipeline_tests.support.json_server import JsonServer
from rag_eval_pipeline_tests.support.projects import BIN
from rag_eval_pipeline_tests.support.repositories import ScratchRepository

TOKEN, READ_ONLY_TOKEN = "token-of-the-repository", "token-of-a-fork"
_BOT = {"login": "github-actions[bot]", "type": "Bot"}
# Nothing is installed: it only notes what it was asked for.
_PYTHON = f"""#!/bin/sh
case "$2" in
  pip | *.ci_install) echo "$*" >> "$RUNNER_TEMP/installed"; exit "${{INSTALL_STATUS:-0}}" ;;
  *) exec {sys.executable} "$@" ;;
esac
"""


class GitHubApi(JsonServer):
    """The comments of one pull request, number 7 of team/system."""

    def __init__(self):
        super().__init__()
        self.comments, self.head = [], None
        self.variables = {
            "GITHUB_API_URL": self.url,
            "GITHUB_SERVER_URL": self.url,
            "GITHUB_REPOSITORY": "team/system",
        }

    def respond(self, call):
        route = call.method, call.path.removeprefix("/repos/team/system/")
        token = call.headers["Authorization"].removeprefix("Bearer ")
        if token not in (TOKEN, READ_ONLY_TOKEN):
            return 401, {"message": "Bad credentials"}
        if route == ("GET", "pulls/7"):
            return 200, {"head": {"sha": self.head}}
        if route == ("GET", "issues/7/comments"):
            size = min(int(call.query.get("per_page", 30)), 100)
            return 200, self.comments[(int(call.query.get("page", 1)) - 1) * size :][:size]
        if token == READ_ONLY_TOKEN:
            return 403, {"message": "Resource not accessible by integration"}
        if len(call.body["body"]) > 65536:
            return 422, {"message": "Body is too long"}
        if route == ("POST", "issues/7/comments"):
            self.comments.append({"id": len(self.comments), "user": _BOT, **call.body})
            return 201, self.comments[-1]
        if call.method == "PATCH" and route[1].startswith("issues/comments/"):
            self.comments[int(route[1].rpartition("/")[2])].update(call.body)
            return 200, {}
        return 404, {"message": "Not Found"}


@dataclass
class Job:
    # The exit code of each shell step that ran, by name.
    codes: dict
    log: str
    workspace: Path
    temporary: Path

    @property
    def failed(self):
        return {name: code for name, code in self.codes.items() if code}


class GitHubRunner:
    def __init__(self, origin, folder, api, secrets, programs=None):
        """`programs` is the bin folder of an environment for the job to really install into."""
        self.programs = programs
        self.origin, self.folder, self.api, self.secrets = origin, folder, api, secrets
        # The ref that saved it, its key and its copy; the newest last.
        self.caches = []
        self.home_caches = []
        self.workflow = "rag-eval"
        # More of GitHub's contexts, such as the repository's visibility.
        self.context = {}
        self._runs = itertools.count(1)

    def push(self, branch):
        return self._run("push", f"refs/heads/{branch}", {})

    def accept(self, branch, commit, reason):
        inputs = {"inputs.accept": commit, "inputs.reason": reason}
        return self._run("workflow_dispatch", f"refs/heads/{branch}", inputs)

    def pull_request(self, branch, into, token=TOKEN):
        """As on GitHub, the job gets a merge of the two that no branch holds."""
        git = self.origin.git
        self.api.head, before = git("rev-parse", branch), git("branch", "--show-current")
        git("switch", "-q", "--detach", into)
        git("merge", "-q", "--no-ff", "-m", "Merge", branch)
        git("update-ref", "refs/pull/7/merge", "HEAD")
        git("switch", "-q", before)
        event = {"github.event.number": 7, "github.event.pull_request.head.sha": self.api.head}
        return self._run("pull_request", "refs/pull/7/merge", event | {"github.token": token})

    def _run(self, event, ref, context):
        run = next(self._runs)
        file = f"{ref}:.github/workflows/{self.workflow}.yml"
        workflow = yaml.safe_load(self.origin.git("show", file))
        # YAML 1.1 reads the key `on` as true.
        triggers, definition = workflow[True], workflow["jobs"]["evaluate"]
        assert event in triggers
        assert event != "push" or ref.removeprefix("refs/heads/") in triggers["push"]["branches"]
        job = Job({}, "", self.folder / f"{run}/work", self.folder / f"{run}/temporary")
        can_write = workflow["permissions"].get("pull-requests") == "write"
        context = {
            "github.token": TOKEN if can_write else READ_ONLY_TOKEN,
            "github.event_name": event,
            "github.ref": ref,
            "github.sha": self.origin.git("rev-parse", ref),
            "github.run_id": run,
            "github.run_attempt": 1,
            **{f"secrets.{name}": value for name, value in self.secrets.items()},
            **self.context,
            **context,
        }
        context |= {f"env.{k}": _filled(v, context) for k, v in definition["env"].items()}
        for step in definition["steps"]:
            condition = step.get("if", "'yes'")
            runs = _value(condition, context) and ("always()" in condition or not job.failed)
            context[f"steps.{step.get('id')}.outcome"] = "ran" if runs else "skipped"
            if runs and "run" in step:
                self._shell(step, job, context)
            elif runs:
                self._action(step, job, context)
        return job

    def _action(self, step, job, context):
        action, ref = step["uses"].partition("@")[0], context["github.ref"]
        given = {name: _filled(value, context) for name, value in step.get("with", {}).items()}
        if action == "actions/checkout":
            assert given["fetch-depth"] == "0"
            clone = ScratchRepository(job.workspace)
            clone.git("remote", "add", "origin", str(self.origin.root))
            clone.git("fetch", "-q", "origin")
            clone.git("fetch", "-q", "origin", ref)
            clone.git("switch", "-q", "--detach", "FETCH_HEAD")
        elif action.startswith("actions/cache/") and given["path"].startswith("~"):
            # The home folder outlasts a job here, so only the keys are followed.
            if action.endswith("save"):
                self.home_caches.append(given["key"])
                return
            found = [key for key in self.home_caches if key.startswith(given["restore-keys"])]
            context[f"steps.{step['id']}.outputs.cache-primary-key"] = given["key"]
            context[f"steps.{step['id']}.outputs.cache-matched-key"] = found[-1] if found else ""
        elif action.startswith("actions/cache/"):
            folder = job.workspace / given["path"]
            if action.endswith("save"):
                copy = shutil.copytree(folder, self.folder / given["key"])
                self.caches.append((ref, given["key"], copy))
                return
            for saved_by, key, copy in reversed(self.caches):
                visible = saved_by == ref or saved_by.startswith("refs/heads/")
                if visible and key.startswith(given["restore-keys"]):
                    shutil.copytree(copy, folder, dirs_exist_ok=True)
                    context[f"steps.{step.get('id')}.outputs.cache-matched-key"] = key
                    return

    def _shell(self, step, job, context):
        for folder in (job.temporary, job.workspace):
            folder.mkdir(parents=True, exist_ok=True)
        own = context["github.ref"], context.get("env.STORE", "")
        saved = sum(ref == own[0] and key.startswith(own[1]) for ref, key, _ in self.caches)
        for name, script in {"python": _PYTHON, "gh": f"#!/bin/sh\necho {saved}"}.items():
            (job.temporary / name).write_text(script)
            (job.temporary / name).chmod(0o755)
        (exported := job.temporary / "variables").touch()
        (outputs := job.temporary / "outputs").write_text("")
        found_first = (self.programs, job.temporary) if self.programs else (job.temporary, BIN)
        variables = {
            **os.environ,
            **self.api.variables,
            **{
                f"GITHUB_{k.upper()}": str(context[f"github.{k}"]) for k in ("ref", "sha", "run_id")
            },
            "CI": "true",
            "PATH": ":".join(map(str, [*found_first, os.environ["PATH"]])),
            "RUNNER_TEMP": str(job.temporary),
            "GITHUB_ENV": str(exported),
            "GITHUB_OUTPUT": str(outputs),
            "GITHUB_STEP_SUMMARY": str(job.temporary / "summary"),
            **dict(line.split("=", 1) for line in exported.read_text().splitlines()),
            **{name[4:]: value for name, value in context.items() if name.startswith("env.")},
            **{name: _filled(value, context) for name, value in step.get("env", {}).items()},
        }
        done = subprocess.run(
            ["bash", "-ec", _filled(step["run"], context)],
            cwd=job.workspace,
            env=variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        job.codes[step["name"]] = done.returncode
        job.log += done.stdout
        for name, _, value in (line.partition("=") for line in outputs.read_text().splitlines()):
            context[f"steps.{step.get('id')}.outputs.{name}"] = value


def _filled(text, context):
    return re.sub(r"\$\{\{(.*?)\}\}", lambda found: str(_value(found[1], context)), str(text))


def _value(expression, context):
    """GitHub's operators are Python's under other names. What is not set is empty."""

    def translated(found):
        if found["name"]:
            return repr(context.get(found["name"], ""))
        return {"&&": "and", "||": "or"}.get(found[0], found[0])

    python = re.sub(r"'[^']*'|&&|\|\||(?P<name>\w+(\.[\w-]+)+)", translated, expression)
    return eval(python, {"always": lambda: True, "format": str.format, "hashFiles": len})
