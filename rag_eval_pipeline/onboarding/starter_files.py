"""The text of the configuration and of the golden set that `rag-eval init` writes."""

import json
import math
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from rag_eval_pipeline.records import Reply

_GATES = """\
# With no `gates`, each commit is held to its baseline on all that the labels allow: retrieval,
# evidence, answers, refusals and checks. The cases that moved are asked again, to rule out noise.
# gates: [default, {max_removed: 0}]  # those and more; this one fails if a case is removed"""
_COMMENTS = {
    "token_env": "the variable that holds the bearer token",
    "body": "also: {k}, {history}, {messages}, {filters}, {filters.NAME}",
    "params": "also: {k}, {filters.NAME}",
    "arguments": "a case's filters go to the arguments of the same name",
    "stream": "how the streamed events are read",
    "reply": "JSON paths, worked out from the system's replies",
    "source": "within each source",
    "tools": "each is scored as a suite of its own",
}


@dataclass(frozen=True)
class StarterSuite:
    name: str
    target: Mapping[str, Any]


def config_text(
    suites: Sequence[StarterSuite], cases: dict[str, Any], corpus: str | None, notes: Sequence[str]
) -> str:
    """`cases` are a suite's keys about its golden set. Those that are empty are left out."""
    lines = ["# Written by rag-eval init. `rag-eval schema` lists every option."]
    for note in notes:
        printable = "".join(character if character.isprintable() else " " for character in note)
        lines += textwrap.wrap(printable, 98, initial_indent="# ", subsequent_indent="#   ")
    lines += ["store: .rag-eval  # or s3://bucket/prefix", "suites:"]
    for suite in suites:
        body = [
            *_lines({key: value for key, value in cases.items() if value}, commented=False),
            *(
                _lines({"corpus": corpus})
                if corpus
                else ["# corpus: docs/  # to check ids and quotes"]
            ),
            *_lines({"target": suite.target}),
            "  # concurrency: 4  # calls in flight at once",
            "  # timeout: 60  # seconds for one try",
            "# metrics: [nDCG@10, Recall@10, token_f1]  # left out, they follow the labels",
            _GATES,
        ]
        lines += [f"  {_scalar(suite.name)}:", textwrap.indent("\n".join(body), "    ")]
    return "\n".join(lines) + "\n"


def golden_text(question: str, replies: Sequence[Reply]) -> str:
    best = [reply.sources[0].id for reply in replies if reply.sources and reply.sources[0].id]
    answers = [reply.answer for reply in replies if reply.answer and not _has_ids(reply)]
    labels = {"relevant": list(dict.fromkeys(best)), "answers": answers[:1]}
    lines = [
        "# The golden set: questions, with the documents and answers that are right for them.",
        "# The labels below are copied from the system's own reply, so they prove nothing yet.",
        "# Correct them, and add the questions that your users ask.",
        "- id: first",
        f"  question: {_scalar(question)}",
        *(f"  {name}: [{', '.join(map(_scalar, some))}]" for name, some in labels.items() if some),
        "  tags: [unreviewed]",
        "",
        "# - id: refund-window",
        "#   question: How long do I have to ask for a refund?",
        "#   relevant: [refunds.md]  # ids as the system returns them",
        "#   answers: [30 days]",
    ]
    return "\n".join(lines) + "\n"


def _has_ids(reply: Reply) -> bool:
    return any(source.id for source in reply.sources or ())


def _lines(options: Mapping[str, Any], commented: bool = True) -> Iterator[str]:
    for key, value in options.items():
        comment = f"  # {_COMMENTS[key]}" if commented and key in _COMMENTS else ""
        if isinstance(value, Mapping) and value:
            yield f"{_scalar(key)}:{comment}"
            yield from (f"  {line}" for line in _lines(value, key in ("target", "reply")))
        elif key == "tools" and commented:
            yield f"tools:{comment}"
            for tool in value:
                first, *rest = _lines(tool)
                yield from (f"  - {first}", *(f"    {line}" for line in rest))
        else:
            yield f"{_scalar(key)}: {_scalar(value)}{comment}"


def _scalar(value: Any) -> str:
    """On one line, and quoted unless every YAML reader takes it for the same text."""
    if not isinstance(value, str):
        return json.dumps(value)
    if re.fullmatch(r"[A-Za-z]([\w./:@-]*\w)?", value) and yaml.safe_load(value) == value:
        return value
    return yaml.safe_dump(value, default_style='"', width=math.inf, allow_unicode=True).strip()
