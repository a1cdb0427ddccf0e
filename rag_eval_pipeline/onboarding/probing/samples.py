"""What a probe has to go by: the cases, the corpus, sample replies and the places in them."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from rag_eval_pipeline.inputs.column_names import name_key
from rag_eval_pipeline.inputs.labels import match_names
from rag_eval_pipeline.inputs.passages import passage_matches, words
from rag_eval_pipeline.records import Case, Document

_LONGEST_TITLE = 300
# A shorter text may be in the corpus by chance.
_SHORTEST_PASSAGE = 20
_CASES_TO_ASK = 5
DEEPEST = 12
# Lists of rival replies, of which a client shows the first.
ALTERNATIVES = ("choices", "candidates", "generations")
_PLAIN_KEY = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
# At the start of a path, these are words of the path language.
_RESERVED = re.compile(r"and|or|not|in|contains|true|false|null|nil|none|undefined|missing", re.I)


class Sample(NamedTuple):
    """A case, and the decoded reply to it."""

    case: Case
    document: Any


@dataclass(frozen=True)
class KnownNames:
    """Which texts name a document, by the rules that a run follows."""

    # Labels and corpus ids as they are written.
    exact: Collection[str]
    # Also paths and file names that fit one of those, each with the one that it fits.
    documents: dict[str, str]

    def finds_label(self, case: Case, ids: Collection[str]) -> bool:
        """Whether one of `ids` names a document that is labelled for the case."""
        labelled = {self.documents.get(label, label) for label in case.relevant}
        return any(self.documents.get(id_, id_) in labelled for id_ in ids)


@dataclass(frozen=True)
class Knowledge:
    """What is known before a system is asked. `documents` may be only the start of a corpus."""

    cases: Sequence[Case] = ()
    documents: Sequence[Document] = ()

    @cached_property
    def labels(self) -> set[str]:
        return {label for case in self.cases for label in case.relevant}

    @cached_property
    def chunk_labels(self) -> set[str]:
        return {label for case in self.cases for label in case.relevant_chunks}

    def to_ask(self, question: str | None, default: str) -> list[Case]:
        """`question` if given, and then the cases that can tell most, each question once."""
        cases = sorted((case for case in self.cases if case.question), key=_tells_less)
        if question or not cases:
            same = (case for case in cases if case.question == question)
            cases.insert(0, next(same, Case("", question or default)))
        by_question: dict[str, Case] = {}
        for case in cases:
            by_question.setdefault(case.question, case)
        return list(by_question.values())[:_CASES_TO_ASK]

    def names_among(self, texts: Collection[str]) -> KnownNames:
        exact = {*self.labels, *self.chunk_labels, *(document.id for document in self.documents)}
        documents = {text: text for text in texts if text in exact}
        if self.documents:
            fits = match_names({*texts, *self.labels}, self.documents)
            documents |= {name: ids[0] for name, ids in fits.items() if len(ids) == 1}
        else:
            paths = [Document(text, "") for text in texts if "." in text or "/" in text]
            fits = match_names(self.labels, paths)
            documents = {path: label for label, some in fits.items() for path in some} | documents
        return KnownNames(exact, documents)

    def is_passage(self, text: str) -> bool:
        """Whether a text is part of the corpus, or holds a labelled passage."""
        if len(text) >= _SHORTEST_PASSAGE and any(
            text in document.text for document in self.documents
        ):
            return True
        return any(passage_matches(p, text) for case in self.cases for p in case.relevant_passages)


def holds_reference(case: Case, text: str) -> bool:
    """Whether a text has most of the words of one of the case's right answers."""
    said = set(words(text))
    references = (set(words(answer)) for answer in case.answers)
    return any(len(reference & said) > len(reference) * 2 / 3 for reference in references)


def possible_ids(value: Any) -> Iterator[str]:
    """Every key, short text and whole number in a reply, and what stands before a colon."""
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            waiting += [*value, *value.values()]
        elif isinstance(value, list):
            waiting += value
        elif isinstance(value, str) or type(value) is int:
            texts = (str(value), str(value).partition(": ")[0])
            yield from (text for text in texts if text and may_be_id(text))


def may_be_id(text: str) -> bool:
    """An address may have any length. A long text with spaces is a passage."""
    return len(text) <= _LONGEST_TITLE or (text.isascii() and " " not in text)


def _tells_less(case: Case) -> tuple[bool, ...]:
    has_labels = case.relevant or case.relevant_chunks or case.relevant_passages
    # History and filters are not sent yet, so such a case may get another reply than it should.
    return bool(case.history or case.filters), case.answerable is False, not has_labels


@dataclass(frozen=True)
class JsonPlace:
    """A place in a reply: the JSON path to it, and the keys on the way there."""

    path: str = "$"
    keys: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """The last key, without case or separators."""
        return name_key(self.keys[-1]) if self.keys else ""

    def field(self, key: str) -> "JsonPlace":
        if not _PLAIN_KEY.fullmatch(key) or _RESERVED.fullmatch(key):
            path = f"{self.path}[{json.dumps(key, ensure_ascii=False)}]"
        else:
            path = key if self.path == "$" else f"{self.path}.{key}"
        return JsonPlace(path, (*self.keys, key))

    def step(self, selector: str) -> "JsonPlace":
        """Into a list, by a selector such as `[0]` or `[*]`."""
        return JsonPlace(self.path + selector, self.keys)

    def where(self, key: str, value: str) -> "JsonPlace":
        """The items of a list that have this value, which then counts as a key."""
        quoted = f"'{value}'" if re.fullmatch(r"[\w .:-]*", value) else json.dumps(value)
        return JsonPlace(f"{self.path}[?@.{key}=={quoted}]", (*self.keys, value))


def fields_in(value: Any, place: JsonPlace = JsonPlace()) -> list[tuple[JsonPlace, Any]]:
    """Every field that can be reached without entering a list."""
    if not isinstance(value, dict) or len(place.keys) > DEEPEST:
        return []
    own = [(place.field(key), inner) for key, inner in value.items()]
    return own + [found for inner, child in own for found in fields_in(child, inner)]


def names(listed: str) -> list[str]:
    """Keys without case or separators, from a text that lists them."""
    return listed.split()


def rank_of(name: str, order: list[str]) -> int:
    """Higher for a name that comes earlier, and 0 for one that is not listed."""
    return len(order) - order.index(name) if name in order else 0
