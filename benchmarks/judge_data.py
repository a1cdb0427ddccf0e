"""The labelled rows that the local judge is fitted to and measured on."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

DATA = Path(__file__).resolve().parents[2] / "shared/data"
CLAPNQ = "clapnq/clapnq_dev_answerable.jsonl"
SIDES = ("first", "second")
SYSTEMS = ("fid", "gpt35", "chatgpt", "gpt4", "newbing")


@dataclass(frozen=True)
class Labelled:
    question: str
    row: tuple
    good: bool
    invented: tuple[tuple[int, int], ...] = ()


def position(question: str) -> bytes:
    return hashlib.sha256(question.strip().casefold().encode()).digest()


def is_for_fitting(question: str) -> bool:
    return position(question)[0] % 2 == 0


def is_sampled(question: str, share: float) -> bool:
    """A fixed random sample of questions. A larger share holds every smaller one."""
    return int.from_bytes(position(question)[1:5]) < share * 2**32


def evouna() -> list[Labelled]:
    rows = []
    for question, references, answers in _evouna_questions():
        rows += [Labelled(question, (question, references, a), good) for a, good in answers]
    return rows


def evouna_sentences() -> list[Labelled]:
    """Sentence-length references: one system's right answer stands as the reference for the rest.

    It is the shortest such answer of 7 to 50 words that holds a golden answer. The labels are
    still people's, but were given against the golden answer. Questions that some system got wrong
    are the only ones kept, which brings the two labels near to even. They cost two long
    readings a row, so three questions in ten are used.
    """
    rows = []
    for question, references, answers in _evouna_questions():
        usable = [
            answer
            for answer, good in answers
            if good
            and 7 <= len(answer.split()) <= 50
            and any(reference.casefold() in answer.casefold() for reference in references)
        ]
        if usable and not all(good for _, good in answers) and is_sampled(question, 0.3):
            sentence = min(usable, key=len)
            others = [(answer, good) for answer, good in answers if answer != sentence]
            rows += [Labelled(question, (question, [sentence], a), good) for a, good in others]
    return rows


def ragtruth() -> list[Labelled]:
    rows = []
    for record in records("ragtruth/ragtruth_qa.jsonl"):
        question = record["source"]["question"]
        numbered = [text for text in record["source"]["passages"].split("\n\n") if text.strip()]
        passages = [text.split(":", 1)[1] if text[:8] == "passage " else text for text in numbered]
        for response in record["responses"]:
            spans = tuple((label["start"], label["end"]) for label in response["labels"])
            row = (question, response["response"], passages)
            rows.append(Labelled(question, row, not spans, spans))
    return rows


def _evouna_questions():
    for record in json.loads((DATA / "evouna/NQ.json").read_bytes()):
        if not record["improper"]:
            references = [text for text in record["golden_answer"].split("/") if text.strip()]
            answers = [
                (record[f"answer_{name}"] or "", record[f"judge_{name}"]) for name in SYSTEMS
            ]
            yield record["question"], references, [a for a in answers if isinstance(a[1], bool)]


def records(name: str) -> list[dict]:
    return [json.loads(line) for line in (DATA / name).read_bytes().splitlines()]


def half(rows: list[Labelled], *, fitted: bool) -> list[Labelled]:
    return [row for row in rows if is_for_fitting(row.question) == fitted]
