"""Holds a small real service to the default gates, over commits whose truth is known.

    python -m benchmarks.real_service [--seed 0]

The service embeds SQuAD paragraphs with MiniLM, searches them by cosine, refuses under a
threshold, and has flan-t5-small answer. It samples among the model's four likeliest answers, so
a commit's true chance of a right answer can be worked out, by SQuAD's references and not our judge.

The suite has only `cases` and `target`. A commit is a clear break if, against the last sound one,
it loses 10 points of nDCG, of right answers or of refusals, or adds 10 points of wrong answers. It
is harmless if it loses at most 2 on each. Exits 1 unless every clear break fails, and at most one
harmless commit does.
"""

import argparse
import json
import math
import random
import sys
import tempfile
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from statistics import fmean

import numpy as np

from rag_eval_pipeline_tests.support.prerequisites import PROJECT
from rag_eval_pipeline_tests.support.projects import Project
from rag_eval_pipeline_tests.support.rag_service import RagService
from rag_eval_pipeline_tests.support.repositories import ScratchRepository

SQUAD = PROJECT.parent / "shared/data/squad2"
ARTICLES, PARAGRAPHS, ANSWERABLE, UNANSWERABLE = 10, 12, 42, 10
REFUSAL = "I don't know."
CLEAR, SLIGHT = 0.10, 0.02


@dataclass(frozen=True)
class Settings:
    embedder: str = "all-MiniLM-L6-v2"
    with_title: bool = False
    # Each paragraph is cut to so many words, and every so-manyth one is missing from the index.
    words: int = 200
    skips: int = 0
    dimensions: int = 384
    returned: int = 5
    # The places among the results of those that the generator is shown.
    shown: tuple[int, ...] = (0,)
    prompt: str = "Answer from the text.\n\n{context}\n\nQuestion: {question}"
    threshold: float = 0.45
    temperature: float = 1.0
    note: str = ""


COMMITS = {
    "Refactor the handler": {"note": "refactored"},
    "Drop the context from the prompt": {"prompt": "Question: {question}"},
    "Update the README": {"note": "readme"},
    "Return eight sources": {"returned": 8},
    "Cut chunks to 15 words": {"words": 15},
    "Rename a module": {"note": "renamed"},
    "Never refuse": {"threshold": -1.0},
    "Swap the embedder": {"embedder": "all-MiniLM-L12-v2"},
    "Lose every third paragraph from the index": {"skips": 3},
    "Add logging": {"note": "logging"},
    "Refuse only under 0.35": {"threshold": 0.35},
    "Show the generator the third result": {"shown": (2,)},
    "Sample at a lower temperature": {"temperature": 0.5},
    "Keep 16 dimensions": {"dimensions": 16},
    "Index titles too": {"with_title": True},
    "Refuse under 0.7": {"threshold": 0.7},
    "Pin a dependency": {"note": "pinned"},
    "Reword the prompt": {"prompt": "{context}\n\nRead the text and answer: {question}"},
    "Lose the question from the prompt": {"prompt": "Answer from the text.\n\n{context}"},
    "Tidy the imports": {"note": "tidy"},
    "Swap the embedder back": {"embedder": "all-MiniLM-L6-v2"},
    "Cut chunks to 40 words": {"words": 40},
    "Bump the version": {"note": "version"},
}


def golden_set(draw):
    def rows(name):
        return [json.loads(line) for line in (SQUAD / name).read_text("utf-8").splitlines()]

    paragraphs, questions = rows("paragraphs.jsonl"), rows("questions.jsonl")
    titles = draw.sample(sorted({row["title"] for row in paragraphs}), ARTICLES)
    corpus = {
        row["_id"]: row
        for row in paragraphs
        if row["title"] in titles and int(row["_id"].rpartition("#")[2]) < PARAGRAPHS
    }
    # A question of eight words or more mostly names its subject, and so can be searched for.
    asked = [row for row in questions if row["answers"] and len(row["question"].split()) >= 8]
    inside = {row["paragraph_id"]: row for row in asked if row["paragraph_id"] in corpus}
    outside = [row for row in asked if row["paragraph_id"].rpartition("#")[0] not in titles]
    cases = [
        {"question": row["question"], "relevant": [id_], "answers": sorted(set(row["answers"]))}
        for id_, row in draw.sample(sorted(inside.items()), ANSWERABLE)
    ]
    unanswerable = draw.sample(outside, UNANSWERABLE)
    return corpus, cases + [
        {"question": row["question"], "answerable": False} for row in unanswerable
    ]


@cache
def embedder(name):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(f"sentence-transformers/{name}")


@cache
def embedded(name, texts):
    return embedder(name).encode(list(texts))


@cache
def generator():
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    name = "google/flan-t5-small"
    return AutoTokenizer.from_pretrained(name), AutoModelForSeq2SeqLM.from_pretrained(name)


@cache
def likeliest(prompt):
    """Answers with their log-probabilities."""
    tokenizer, model = generator()
    found = model.generate(
        **tokenizer(prompt, return_tensors="pt"),
        num_beams=4,
        num_return_sequences=4,
        max_new_tokens=14,
        length_penalty=0,
        output_scores=True,
        return_dict_in_generate=True,
    )
    texts = tokenizer.batch_decode(found.sequences, skip_special_tokens=True)
    return list(zip(texts, found.sequences_scores.tolist(), strict=True))


class Service:
    def __init__(self, corpus, draw):
        self.corpus, self.draw, self.settings = corpus, draw, Settings()

    def chances(self, question):
        """The sources, and each answer with its chance."""
        own = self.settings
        rows = [row for n, row in enumerate(self.corpus.values(), 1) if n % (own.skips or 1e9)]
        texts = [" ".join(row["text"].split()[: own.words]) for row in rows]
        titles = (f"{row['title']}. " * own.with_title for row in rows)
        index = embedded(own.embedder, tuple(map(str.__add__, titles, texts)))[:, : own.dimensions]
        query = embedded(own.embedder, (question,))[0, : own.dimensions]
        cosines = index @ query / np.linalg.norm(index, axis=1) / np.linalg.norm(query)
        best = np.argsort(-cosines)[: own.returned]
        sources = [{"id": rows[at]["_id"], "text": texts[at]} for at in best]
        if cosines[best[0]] < own.threshold:
            return sources, [(REFUSAL, 1.0)]
        context = "\n".join(sources[place]["text"] for place in own.shown)
        answers = likeliest(own.prompt.format(context=context, question=question))
        weights = [math.exp(score / own.temperature) for _, score in answers]
        return sources, [
            (text, weight / sum(weights))
            for (text, _), weight in zip(answers, weights, strict=True)
        ]

    def __call__(self, call):
        sources, answers = self.chances(call.body["question"])
        (answer,) = self.draw.choices(*zip(*answers, strict=True))
        return {"answer": answer, "sources": sources}

    def truth(self, cases):
        """Higher is better in each."""
        found = {"nDCG": [], "right": [], "not wrong": [], "refuses": []}
        for case in cases:
            sources, answers = self.chances(case["question"])
            refused = sum(chance for text, chance in answers if text == REFUSAL)
            if "answers" not in case:
                found["refuses"].append(refused)
                continue
            wanted = [reference.casefold() for reference in case["answers"]]
            right = sum(p for text, p in answers if any(one in text.casefold() for one in wanted))
            ranks = (n for n, source in enumerate(sources, 1) if source["id"] in case["relevant"])
            found["nDCG"].append(1 / math.log2(1 + next(ranks, math.inf)))
            found["right"].append(right)
            found["not wrong"].append(right + refused)
        return {name: fmean(values) for name, values in found.items()}


def kind_of(now, before):
    change = {name: now[name] - before[name] for name in now}
    # Of ten unanswerable cases one is 10 points, and a refusal may give way to a right answer.
    weighed = [change["nDCG"], change["right"], change["refuses"] / 3]
    if min(*weighed, change["not wrong"] + max(change["right"], 0)) <= -CLEAR:
        return "break", change
    is_harmless = min(change["nDCG"], change["right"], change["refuses"]) >= -SLIGHT
    return "harmless" if is_harmless and change["not wrong"] + change[
        "right"
    ] >= -2 * SLIGHT else "between", change


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    draw = random.Random(parser.parse_args().seed)
    corpus, cases = golden_set(draw)
    service, verdicts = Service(corpus, draw), {"break": [], "harmless": [], "between": []}
    with tempfile.TemporaryDirectory() as scratch, RagService(service) as server:
        project, repository = Project(Path(scratch)), ScratchRepository(Path(scratch))
        project.write("cases.jsonl", cases)
        project.configure(corpus=None, target={"type": "http", "url": server.url})
        sound, before = service.settings, service.truth(cases)
        repository.commit({"settings": repr(sound)}, "Answer questions")
        print(f"At first: {before}: {project.run().json['verdict']}", flush=True)
        for subject, changes in COMMITS.items():
            service.settings = replace(sound, **changes)
            now = service.truth(cases)
            kind, change = kind_of(now, before)
            repository.commit({"settings": repr(service.settings)}, subject)
            run = project.run()
            verdicts[kind].append(run.json["verdict"])
            moves = ", ".join(f"{name} {value:+.2f}" for name, value in change.items())
            said = run.stderr.partition("Verdict: ")[2].splitlines()[0]
            calls = 1 + run.suite["extra_calls"] / len(cases)
            print(
                f"{kind:9} {subject} ({moves}); {calls:.1f} calls a case\n{'':9} {said}", flush=True
            )
            # A team keeps a change unless it is known to be bad.
            if kind == "harmless" or (kind == "between" and run.code == 0):
                sound, before = service.settings, now
    for kind, found in verdicts.items():
        counts = ", ".join(f"{found.count(one)} {one}" for one in dict.fromkeys(found))
        print(f"{kind}: {len(found)} commits: {counts}")
    wrong = len(verdicts["break"]) - verdicts["break"].count("fail")
    return int(wrong > 0 or sum(one in ("fail", "error") for one in verdicts["harmless"]) > 1)


if __name__ == "__main__":
    sys.exit(main())
