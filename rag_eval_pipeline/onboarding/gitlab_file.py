"""How our jobs fit into a team's own .gitlab-ci.yml without changing which pipelines it has.

A merge request's "pipelines must succeed" looks at one pipeline, and prefers a merge request
pipeline to a branch's. One that held only our job would let failing tests merge.
"""

import re
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml

from rag_eval_pipeline.errors import ConfigError, printable

# Evaluates the `rules` of a GitLab job or workflow.


Variables = Mapping[str, str]
# "sometimes" is for rules that also look at which files changed or exist.
Runs = Literal["always", "sometimes", "never"]

_TOKEN = re.compile(
    r"""\$\{?\w+\}?|"[^"]*"|'[^']*'|/(?:\\.|[^/])*/[a-z]*|[=!][=~]|&&|\|\||\w+|\S"""
)
_COMPARISONS = ("==", "!=", "=~", "!~")


def by_rules(rules: list[Any], variables: Variables) -> Runs:
    """The first rule that matches decides, and without one the job is left out."""
    outcomes = set()
    for rule in (item for item in rules if isinstance(item, dict)):
        if "if" not in rule or holds(str(rule["if"]), variables):
            outcomes.add(rule.get("when") != "never")
            if not rule.keys() & {"changes", "exists"}:
                break
    else:
        outcomes.add(False)
    return "sometimes" if len(outcomes) == 2 else "always" if True in outcomes else "never"


def holds(expression: str, variables: Variables) -> bool:
    """Evaluate an `if`. Inputs, and variables that are not given, count as not set.

    Raises ConfigError for a malformed one.
    """
    tokens = deque(_TOKEN.findall(re.sub(r"\$\[\[.*?\]\]", "null", expression)))
    try:
        return _any(tokens, variables)
    except re.error:
        # GitLab's patterns have a few forms that Python's lack.
        return False
    except (IndexError, ValueError):
        cause = f"The GitLab rule «{printable(expression)}» cannot be read."
        raise ConfigError(cause, "Mend it and run again.") from None


def _any(tokens: deque[str], variables: Variables) -> bool:
    # && binds tighter than ||.
    groups = [[_term(tokens, variables)]]
    while tokens and (operator := tokens.popleft()) != ")":
        if operator == "||":
            groups.append([])
        elif operator != "&&":
            raise ValueError(operator)
        groups[-1].append(_term(tokens, variables))
    return any(map(all, groups))


def _term(tokens: deque[str], variables: Variables) -> bool:
    token = tokens.popleft()
    if token == "(":
        return _any(tokens, variables)
    if token == "!":
        return not _term(tokens, variables)
    left = _value(token, variables)
    if not tokens or tokens[0] not in _COMPARISONS:
        return bool(left)
    operator, right = tokens.popleft(), _value(tokens.popleft(), variables)
    if operator.endswith("="):
        return (left == right) == (operator == "==")
    pattern, _, flags = (right or "").removeprefix("/").rpartition("/")
    found = right and re.search(pattern, left or "", re.IGNORECASE if "i" in flags else 0)
    return bool(found) == (operator == "=~")


def _value(token: str, variables: Variables) -> str | None:
    if token.startswith("$"):
        return variables.get(token.strip("${}"))
    if token in ("null", "true", "false"):
        return None if token == "null" else token
    if len(token) < 2 or token[0] not in "\"'/":
        raise ValueError(token)
    return token if token[0] == "/" else token[1:-1]


# How our jobs fit into a team's own .gitlab-ci.yml without changing which pipelines it has.


_NOT_JOBS = {"default", "include", "spec", "variables", "workflow", "image", "cache"}
# The two pipelines that a push to a merge request's branch can start.
_PUSHED = {"CI_COMMIT_REF_NAME": "change", "CI_OPEN_MERGE_REQUESTS": "team/project!1"}
_BRANCH = _PUSHED | {"CI_PIPELINE_SOURCE": "push", "CI_COMMIT_BRANCH": "change"}
_MERGE_REQUEST = _PUSHED | {
    "CI_PIPELINE_SOURCE": "merge_request_event",
    "CI_MERGE_REQUEST_ID": "1",
    "CI_MERGE_REQUEST_IID": "1",
    "CI_MERGE_REQUEST_EVENT_TYPE": "detached",
    "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME": "change",
}
_WORKFLOW_TEMPLATES = {
    "Workflows/Branch-Pipelines": "$CI_COMMIT_BRANCH",
    "Workflows/MergeRequest-Pipelines": "$CI_MERGE_REQUEST_IID",
}
# GitLab's own limit for `extends` and !reference. It also ends a cycle.
_DEEPEST = 11


@dataclass(frozen=True)
class Fit:
    """The default is for a file of our own, whose `workflow` starts one pipeline for a push."""

    stage: str = "test"
    in_merge_requests: bool = True
    in_branches: bool = False
    # Whether it includes files from elsewhere, which could not be read.
    partly_read: bool = False


def fit_into(path: Path, ours: Path, main: str) -> Fit:
    """Read the team's file and those that it includes from the repository, apart from `ours`."""
    documents = list(_documents(path, path.parent, {ours}))
    elsewhere = [item for document in documents for item in _includes(document) if not _local(item)]
    partly_read = any("template" not in item for item in elsewhere)
    rules = [{"if": rule} for name, rule in _WORKFLOW_TEMPLATES.items() if name in str(elsewhere)]
    top: dict[str, Any] = {"workflow": {"rules": rules}} if rules else {}
    # The including file comes last, and so wins.
    top |= {key: value for document in documents for key, value in document.items()}
    own = top.get("variables")
    known = {k: v for k, v in own.items() if isinstance(v, str)} if isinstance(own, dict) else {}
    known["CI_DEFAULT_BRANCH"] = main
    target = {"CI_MERGE_REQUEST_TARGET_BRANCH_NAME": main}
    in_branch = _pipeline(top, known | _BRANCH)
    in_request = _pipeline(top, known | _MERGE_REQUEST | target)
    if in_branch:
        # Where their jobs are there only for some changes, ours could be there alone.
        joins_requests = "always" in (in_request or ())
    else:
        joins_requests = bool(in_request) or in_branch is None
    stage = _stage(top.get("stages"), partly_read)
    return Fit(stage, joins_requests, bool(in_branch) or not joins_requests, partly_read)


def _pipeline(top: dict[str, Any], variables: Variables) -> set[Runs] | None:
    """How the jobs that are in this pipeline run. None if the workflow forbids the pipeline."""
    workflow = _inherited(top.get("workflow"), top)
    if "rules" in workflow and by_rules(_rules(workflow["rules"], top), variables) == "never":
        return None
    names = (name for name in top if name not in _NOT_JOBS and not name.startswith("."))
    jobs = filter(None, (_inherited(top[name], top) for name in names))
    return {_runs(job, top, variables, "rules" in workflow) for job in jobs} - {"never"}


def _runs(job: dict[str, Any], top: dict[str, Any], variables: Variables, workflow: bool) -> Runs:
    if "rules" in job:
        return by_rules(_rules(job["rules"], top), variables)
    kind = "branches" if "CI_COMMIT_BRANCH" in variables else "merge_requests"
    only, left_out = (job.get(key) for key in ("only", "except"))
    # Under workflow rules, a job that says nothing is in every pipeline.
    wanted = _refs(only) or [kind if workflow else "branches"]
    if kind not in wanted or kind in _refs(left_out):
        return "never"
    details = {key for given in (only, left_out) if isinstance(given, dict) for key in given}
    return "sometimes" if details - {"refs"} else "always"


def _refs(given: Any) -> list[Any]:
    return _flat(given.get("refs") if isinstance(given, dict) else given)


def _inherited(job: Any, top: dict[str, Any], depth: int = _DEEPEST) -> dict[str, Any]:
    """A job's keys, with those that it has through `extends` and YAML's `<<`."""
    if not isinstance(job, dict) or not depth:
        return {}
    parents = [*(top.get(str(name)) for name in _flat(job.get("extends"))), *_flat(job.get("<<"))]
    return {k: v for parent in parents for k, v in _inherited(parent, top, depth - 1).items()} | job


def _rules(given: Any, top: dict[str, Any], depth: int = _DEEPEST) -> list[Any]:
    """One flat list. A !reference has been read as a list of keys."""
    if not isinstance(given, list) or not depth:
        return [_inherited(given, top)] if isinstance(given, dict) else []
    if given and all(isinstance(key, str) for key in given):
        found: Any = top
        for key in given:
            found = _inherited(found, top).get(key)
        return _rules(found, top, depth - 1)
    return [rule for item in given for rule in _rules(item, top, depth - 1)]


def _stage(declared: Any, partly_read: bool) -> str:
    stages = [name for name in _flat(declared) if name not in (".pre", ".post")]
    if not stages:
        # The stages may be declared in a file that was not read, and .post always exists.
        return ".post" if partly_read else "test"
    return "test" if "test" in stages else next((s for s in stages if "test" in s), stages[0])


def _documents(path: Path, root: Path, seen: set[Path]) -> Iterator[dict[str, Any]]:
    seen.add(path)
    try:
        # This loader leaves GitLab's own tags, such as !reference, as they are.
        found = list(yaml.load_all(path.read_bytes(), yaml.BaseLoader))
    except (OSError, yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = f"{path} cannot be read as YAML{f', at line {mark.line + 1}' if mark else ''}."
        raise ConfigError(cause, "Mend it and run again.") from None
    for document in (item for item in found if isinstance(item, dict)):
        for pattern in filter(None, map(_local, _includes(document))):
            for included in sorted(root.glob(re.sub(r"\*\*(?!/)", "**/*", pattern))):
                if included.is_file() and included not in seen:
                    yield from _documents(included, root, seen)
        yield document


def _includes(document: dict[str, Any]) -> list[Any]:
    return _flat(document.get("include"))


def _local(include: Any) -> str:
    """The path within the repository, or "" for a file from elsewhere."""
    named = str(include.get("local", "") if isinstance(include, dict) else include)
    return "" if "://" in named else named.lstrip("/")


def _flat(given: Any) -> list[Any]:
    if isinstance(given, list):
        return [item for part in given for item in _flat(part)]
    return [given] if given else []
