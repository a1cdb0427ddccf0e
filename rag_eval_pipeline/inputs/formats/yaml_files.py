"""YAML, read so that `007`, `no` and `2026-07-12` stay as typed and no tag runs anything.

The values are built from the parser's events rather than by a loader, which is what lets the
limits on nesting and aliases be checked before the memory or the stack is spent.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from rag_eval_pipeline.config_yaml import syntax_hint
from rag_eval_pipeline.errors import InputError
from rag_eval_pipeline.inputs import limits
from rag_eval_pipeline.inputs.formats.rows import YamlDict, spelled
from rag_eval_pipeline.inputs.problems import Problems
from rag_eval_pipeline.inputs.text import read_text

LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
YAML_LINE_BREAK = re.compile("\r\n|[\n\r\x85\u2028\u2029]")
_TIGHT_COMMENT = re.compile(r" #\w")
# After a value in braces: words that stand where a key and its value should.
_WORDS_WITHOUT_KEY = re.compile(r""",\s*[^\s:,{}\[\]#"'][^:,{}\[\]#]*[,}]""")
_NULLS = {"", "~", "null", "Null", "NULL", ".nan"}
_TRUTHS = {"true": True, "false": False}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,17})\.[0-9]+")
_ANY_NUMBER = re.compile(r"[-+]?(\.[0-9]+|[0-9]+\.?[0-9]*)([eE][-+]?[0-9]{1,2})?")
_CORE = "tag:yaml.org,2002:"
_HARMLESS_TAGS = {None, "!"} | {
    _CORE + name
    for name in ("str", "int", "float", "bool", "null", "timestamp", "seq", "map", "python/tuple")
}


def read_yaml(path: Path, notes: Problems) -> Any:
    """The file's value. Several documents are returned as a list."""
    return parse_yaml(read_text(path, notes), str(path), notes)


def parse_yaml(text: str, name: str, notes: Problems) -> Any:
    """Raises this file's own problems, and leaves its warnings in `notes`."""
    problems = Problems(name)
    events = yaml.parse(text, LOADER)
    builder = _Builder(_noting_cuts(events, text, name, notes), name, problems)
    documents = []
    try:
        documents = [document for document in builder.documents() if document is not None]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = syntax_hint(text, error)
        # The parser looks ahead, and so may meet its own limit before ours is reached.
        is_deep = "nesting depth" in str(error.problem)
        cause = limits.TOO_DEEP if is_deep else f"not valid YAML: {error.problem}; {hint}"
        problems.add(f"{name}, line {line}", cause)
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n") + 1
        problems.add(f"{name}, line {line}", f"not valid YAML: {error.reason}")
    problems.raise_if_any()
    return documents[0] if len(documents) == 1 else documents


def _noting_cuts(events: Iterator[Any], text: str, name: str, notes: Problems) -> Iterator[Any]:
    """The question of `question: Is #12 fixed?` is "Is", and of `{question: Hi, you}` "Hi"."""
    lines = YAML_LINE_BREAK.split(text) if "{" in text or _TIGHT_COMMENT.search(text) else None
    for event in events:
        if lines and isinstance(event, yaml.ScalarEvent) and event.value and not event.style:
            start, end = event.start_mark, event.end_mark
            if start and end and (cut := _cut(lines[end.line], start.column, end.column)):
                notes.note(
                    f"{cut}. If it is part of the text, put quotes round it.",
                    f"{name}, line {end.line + 1}",
                )
        yield event


def _cut(line: str, start: int, end: int) -> str | None:
    if _TIGHT_COMMENT.match(line, end):
        return "what follows # is a comment"
    if line.endswith(": ", 0, start) and _WORDS_WITHOUT_KEY.match(line, end):
        return "within braces, a comma ends the value"
    return None


class _Builder:
    def __init__(self, events: Iterator[Any], name: str, problems: Problems) -> None:
        self._events, self._name, self._problems = events, name, problems
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = 0
        self._aliased = 0

    def documents(self) -> Iterator[Any]:
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                yield self._value(next(self._events), 0)

    def _place(self, event: Any) -> str:
        return f"{self._name}, line {event.start_mark.line + 1}"

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        if depth > limits.NESTING:
            raise InputError(f"{self._place(event)}: {limits.TOO_DEEP}.", "Flatten it.")
        if event.tag not in _HARMLESS_TAGS:
            tag = event.tag.replace(_CORE, "!!")
            self._problems.add(self._place(event), f"the tag {tag} is not read; quote or remove it")
        before = self._values
        self._values += 1
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            # Long text weighs more, so that aliases cannot multiply it without bound either.
            self._values += len(event.value) // 100
            is_text = event.style or event.tag == _CORE + "str"
            value = event.value if is_text else _plain_scalar(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._until_end()]
        else:
            value = self._mapping(event, depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._values - before)
        return value

    def _until_end(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            self._problems.add(self._place(event), f"*{event.anchor} names no earlier anchor")
            return None
        value, size = self._anchors[event.anchor]
        self._values += size
        self._aliased += size
        if self._aliased > limits.ALIASED_VALUES:
            raise InputError(
                f"{self._place(event)}: aliases expand past the limit of "
                f"{limits.ALIASED_VALUES:,} values.",
                "Use fewer aliases inside aliases.",
            )
        return value

    def _mapping(self, start: Any, depth: int) -> YamlDict:
        record = YamlDict()
        record.line = start.start_mark.line + 1
        merged: list[Any] = []
        for event in self._until_end():
            key = self._value(event, depth)
            value = self._value(next(self._events), depth)
            key = event.value if isinstance(event, yaml.ScalarEvent) else key
            if not isinstance(key, str):
                self._problems.add(self._place(event), "a key should be text; quote the value")
            elif key == "<<" and not getattr(event, "style", None):
                merged += value if isinstance(value, list) else [value]
            elif key in record:
                self._problems.add(self._place(event), f"the key '{key}' is given twice")
            else:
                record[str(key)] = value
        for inherited in merged:
            if isinstance(inherited, dict):
                record.update({key: inherited[key] for key in inherited if key not in record})
            else:
                self._problems.add(self._place(start), "<< can only merge mappings")
        return record


def _plain_scalar(text: str) -> str | None:
    if len(text) > 40:
        return text
    if text in _NULLS:
        return None
    if text.lower() in _TRUTHS:
        return spelled(text, _TRUTHS[text.lower()])
    if _INTEGER.fullmatch(text):
        return spelled(text, int(text))
    # 1.10 is a version, not the number 1.1.
    is_number = _DECIMAL.fullmatch(text) and repr(float(text)) == text
    if is_number or _ANY_NUMBER.fullmatch(text):
        return spelled(text, float(text) if is_number else None)
    return text
