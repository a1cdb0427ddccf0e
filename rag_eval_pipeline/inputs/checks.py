"""Faults in a golden set that reads well but would score wrongly."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import msgspec

from rag_eval_pipeline.errors import some_of
from rag_eval_pipeline.inputs.labels import is_ambiguous, match_names
from rag_eval_pipeline.inputs.passages import find_passages
from rag_eval_pipeline.inputs.problems import excerpt
from rag_eval_pipeline.records import LABELS, Case, Document, digest

Kind = Literal[
    "duplicate",
    "contradiction",
    "unknown-document",
    "ambiguous-document",
    "evidence-not-found",
    "passage-not-found",
]


class Flaw(msgspec.Struct, frozen=True):
    """One finding of `rag-eval cases check`."""

    case_id: str
    kind: Kind
    message: str


def check_cases(cases: Sequence[Case], documents: Iterable[Document] | None) -> list[Flaw]:
    """Every flaw of the cases. Without `documents`, no label is looked up in the corpus."""
    findings = [*_duplicates(cases), *_contradictions(cases)]
    if documents is not None:
        findings += [*_labels(cases, documents), *_evidence(cases, documents)]
        findings += _passages(cases, documents)
    return findings


def doubts(cases: Sequence[Case]) -> list[str]:
    """Warnings about cases that look odd, but may be as their author meant them."""
    refused = [
        c.id for c in cases if c.answerable is False and max(c.relevant.values(), default=0) > 0
    ]
    unlabelled = [case.id for case in cases if not _is_labelled(case)]
    listed = {
        "Unanswerable, yet scored on finding their relevant documents": refused,
        "Without any label, so scored by no metric that needs one": unlabelled,
    }
    return [f"{doubt}: {some_of(ids)}." for doubt, ids in listed.items() if ids]


def _is_labelled(case: Case) -> bool:
    return any(getattr(case, label) for label in LABELS) or case.answerable is not None


def fold(text: str) -> str:
    """Evidence is compared with white space collapsed and case ignored."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def wording(case: Case) -> str:
    """The same for cases that ask the same, whatever their case and final punctuation."""
    return digest([bare_question(case.question), case.history, case.filters])


def bare_question(question: str) -> str:
    """The same for spellings of a question that differ in case, spaces or the final mark."""
    return fold(question).rstrip("?？.。! ")


def _duplicates(cases: Sequence[Case]) -> Iterator[Flaw]:
    ids: set[str] = set()
    asked: dict[str, Case] = {}
    for case in cases:
        if case.id in ids:
            yield Flaw(case.id, "duplicate", "the id is a duplicate of an earlier case's")
        ids.add(case.id)
        first = asked.setdefault(wording(case), case) if case.question else case
        if first is not case:
            message = f"the question {excerpt(case.question)} is a duplicate of '{first.id}'"
            yield Flaw(case.id, "duplicate", message)
            if {first.answerable, case.answerable} == {True, False}:
                message = f"it disagrees with '{first.id}' on whether the question is answerable"
                yield Flaw(case.id, "contradiction", message)


def _contradictions(cases: Sequence[Case]) -> Iterator[Flaw]:
    for case in cases:
        held = {"an answer": case.answers, "required evidence": case.required_evidence}
        for label, given in held.items():
            if case.answerable is False and given:
                yield Flaw(case.id, "contradiction", f"it is unanswerable, but has {label}")
        if both := [name for name in case.forbidden if case.relevant.get(name, 0) > 0]:
            yield Flaw(case.id, "contradiction", f"{some_of(both)} is relevant and forbidden")
        if both := [phrase for phrase in case.must_contain if phrase in case.must_not_contain]:
            yield Flaw(case.id, "contradiction", f"{some_of(both)} is required and ruled out")


def _labels(cases: Sequence[Case], documents: Iterable[Document]) -> Iterator[Flaw]:
    labels = [(case, name) for case in cases for name in case.relevant if case.relevant[name] > 0]
    labels += [(case, name) for case in cases for name in case.forbidden]
    matches = match_names((name for _, name in labels), documents)
    for case, name in labels:
        if not matches[name]:
            yield Flaw(case.id, "unknown-document", f"'{name}' names no document of the corpus")
        elif is_ambiguous(name, matches[name]) and name not in case.forbidden:
            message = f"'{name}' could be {some_of(matches[name])}"
            yield Flaw(case.id, "ambiguous-document", message)


def _evidence(cases: Sequence[Case], documents: Iterable[Document]) -> Iterator[Flaw]:
    unfound = {fold(phrase) for case in cases for phrase in case.required_evidence}
    for document in documents if unfound else ():
        text = fold(document.text)
        unfound = {phrase for phrase in unfound if phrase not in text}
    for case in cases:
        for phrase in case.required_evidence:
            if fold(phrase) in unfound:
                message = f"the evidence {excerpt(phrase, 120)} is not in the corpus"
                yield Flaw(case.id, "evidence-not-found", message)


def _passages(cases: Sequence[Case], documents: Iterable[Document]) -> Iterator[Flaw]:
    passages = [(case, passage) for case in cases for passage in case.relevant_passages]
    holders = find_passages((passage for _, passage in passages), documents) if passages else {}
    for case, passage in passages:
        if not holders[passage]:
            message = f"the passage {excerpt(passage)} is not in the corpus"
            yield Flaw(case.id, "passage-not-found", message)
