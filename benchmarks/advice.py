"""Weakens the built-in system in six ways on two corpora, and follows each piece of advice.

    python -m benchmarks.advice [--cases 100]

The corpora are SQuAD 2.0's paragraphs and CLAPNQ's passages. A case passes if its document is
among the first three and the answer holds its evidence: SQuAD's short answer, or any sentence
that CLAPNQ's annotators selected. Every run goes through `evaluate`, with BM25 and no model.

Each kind of advice has one remedy, the same in every trial, and all remedies are tried on every
weakened system. A real gain is the rise in the share of cases that pass. Exits 1 if the first
advice gives the largest one in fewer than 10 trials, or if a gain exceeds its bound for another
reason than that the remedy also won the cases of another item.
"""

import argparse
import json
import random
import sys
import time
import zlib
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import msgspec

from benchmarks.measuring import report
from rag_eval_pipeline import evaluate
from rag_eval_pipeline.inputs.checks import fold
from rag_eval_pipeline.records import Document
from rag_eval_pipeline.targets.reference.options import ReaderOptions, ReferenceOptions
from rag_eval_pipeline.targets.reference.reader import Reader
from rag_eval_pipeline.targets.reference.retriever import Retriever

DATA = Path("../shared/data")
DOCUMENTS = 300


@dataclass(frozen=True)
class System:
    fields: tuple[str, ...] = ("title", "text")
    chunk_size: int | None = None
    shuffles: bool = False
    lacks_documents: bool = False
    k: int = 10
    passages: int = 3
    min_evidence: float = 0.4
    # Stands in for a better model: the answer is the whole of each passage that it cites.
    quotes_passages: bool = False


WEAKENED = {
    "results shuffled": System(shuffles=True),
    "one passage shown": System(passages=1),
    "chunks of 80 characters": System(chunk_size=80),
    "only titles searched": System(fields=("title",)),
    "a third not indexed": System(lacks_documents=True),
    "refuses readily": System(min_evidence=0.8),
}
REMEDIES = {
    "found by keywords": {"fields": ("title", "text"), "lacks_documents": False},
    "never retrieved": {"k": 30},
    "cut by chunking": {"chunk_size": None},
    "ranked too low": {"shuffles": False},
    "retrieved but not shown": {"passages": 10},
    "shown but refused": {"min_evidence": 0.0},
    "shown but scored low": {"quotes_passages": True},
}


def rows(path):
    return [json.loads(line) for line in (DATA / path).read_text("utf-8").splitlines()]


@cache
def squad():
    paragraphs = random.Random(0).sample(rows("squad2/paragraphs.jsonl"), DOCUMENTS)
    documents = {row["_id"]: Document(row["_id"], row["text"], row["title"]) for row in paragraphs}
    return documents.values(), [
        (row["question"], row["paragraph_id"], row["answers"])
        for row in rows("squad2/questions.jsonl")
        if row["answers"] and row["paragraph_id"] in documents
    ]


@cache
def clapnq():
    documents, questions = [], []
    for row in rows("clapnq/clapnq_dev_answerable.jsonl"):
        passage = row["passages"][0]
        documents.append(Document(row["id"], passage["text"], passage["title"]))
        selected = [text for output in row["output"] for text in output["selected_sentences"]]
        if held := [text for text in selected if fold(text) in fold(passage["text"])]:
            questions.append((row["input"], row["id"], held))
    return documents, questions


def holds_evidence(case, reply):
    return float(any(fold(text) in fold(reply.answer or "") for text in case.answers))


@cache
def retriever_of(corpus, fields, chunk_size, lacks_documents):
    kept = [d for d in corpus()[0] if not lacks_documents or zlib.crc32(d.id.encode()) % 3]
    return Retriever(kept, ReferenceOptions(fields=fields, chunk_size=chunk_size))


@cache
def reader_of(corpus, passages, min_evidence):
    return Reader(corpus()[0], ReaderOptions(passages=passages, min_evidence=min_evidence))


def target_of(corpus, system):
    retriever = retriever_of(corpus, system.fields, system.chunk_size, system.lacks_documents)
    reader = reader_of(corpus, system.passages, system.min_evidence)

    def ask(question):
        found = retriever.search(question, system.k)
        if system.shuffles:
            random.Random(question).shuffle(found)
        sources = [
            msgspec.structs.replace(source, in_prompt=at < system.passages)
            for at, source in enumerate(found)
        ]
        reply = reader.read(question, sources)
        cited = {(citation.document_id, citation.chunk_id) for citation in reply.citations}
        whole = " ".join(source.text for source in found if (source.id, source.chunk_id) in cited)
        return msgspec.structs.replace(reply, answer=whole) if system.quotes_passages else reply

    return ask


@cache
def run(corpus, count, system):
    """The ids of the cases that pass, and the advice by kind."""
    documents, questions = corpus()
    cases = [
        {"id": f"q{at}", "question": question, "relevant": [id_], "answers": answers}
        for at, (question, id_, answers) in enumerate(random.Random(0).sample(questions, count))
    ]
    metrics = ["MRR", {"name": "evidence", "function": holds_evidence, "threshold": 1}]
    found = evaluate(
        cases, target_of(corpus, system), corpus=documents, metrics=metrics, k=system.k
    )
    if found.full.summary.errors:
        sys.exit("\n".join(found.full.summary.errors))
    passed = {row.id for row in found.cases if row.result == "pass"}
    return passed, {item.kind: item for item in found.full.summary.advice}


def trial(corpus, count, name, system):
    """Whether the first advice was the best, and the gains that exceed their bounds."""
    passed, advice = run(corpus, count, system)
    after = {kind: run(corpus, count, replace(system, **fix))[0] for kind, fix in REMEDIES.items()}
    gains = {kind: (len(own) - len(passed)) / count for kind, own in after.items()}
    first, best = next(iter(advice.values())), max(gains, key=gains.get)
    print(
        f"| {corpus.__name__} | {name} | {len(passed) / count:.2f} | {first.kind} | "
        f"{first.gain:.2f} | {gains.get(first.kind, 0):.2f} | {best} | {gains[best]:.2f} |",
        flush=True,
    )
    kind_of = {id_: kind for kind, item in advice.items() for id_ in item.cases}
    excesses = []
    for kind, gain in gains.items():
        if gain > (bound := advice[kind].gain if kind in advice else 0):
            won = Counter(kind_of.get(id_) for id_ in after[kind] - passed)
            excesses.append((f"{corpus.__name__}, {name}: {kind} {gain:.2f} > {bound:.2f}", won))
    return gains.get(first.kind) == gains[best], excesses


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=100)
    count = parser.parse_args().cases
    print("| Corpus | Weakness | Passing | First advice | Bound | Real gain | Best remedy | Gain |")
    print("|---" * 8 + "|")
    trials = [
        trial(corpus, count, *named) for corpus in (squad, clapnq) for named in WEAKENED.items()
    ]
    excesses = [excess for _, own in trials for excess in own]
    for what, won in excesses:
        print(f"{what}, winning cases of {dict(won)}")
    right, unexplained = sum(best for best, _ in trials), sum(None in won for _, won in excesses)
    met = [
        report("The first advice is the best", f"{right} of {len(trials)}", right >= 10),
        report("Unexplained gains over a bound", str(unexplained), not unexplained),
    ]
    print(f"CPU time: {time.process_time():.0f} s.")
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
