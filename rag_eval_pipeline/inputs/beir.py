"""The public BEIR sets, and the layout of a BEIR folder."""

import dataclasses
import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from rag_eval_pipeline.errors import InputError, suggest
from rag_eval_pipeline.inputs.formats.rows import Row
from rag_eval_pipeline.inputs.golden.golden_set import GoldenSet
from rag_eval_pipeline.inputs.golden.values import pick
from rag_eval_pipeline.inputs.passages import words
from rag_eval_pipeline.inputs.text import COMPRESSED

BASE_URL = "https://public.ukp.informatik.tu-darmstadt.de/thakur/BEIR/datasets"

# As published in the README of beir-cellar/beir.
MD5 = {
    "arguana": "8ad3e3c2a5867cdced806d6503f29b99",
    "climate-fever": "8b66f0a9126c521bae2bde127b4dc99d",
    "cqadupstack": "4e41456d7df8ee7760a7f866133bda78",
    "dbpedia-entity": "c2a39eb420a3164af735795df012ac2c",
    "fever": "5a818580227bfb4b35bb6fa46d9b6c03",
    "fiqa": "17918ed23cd04fb15047f73e6c3bd9d9",
    "hotpotqa": "f412724f78b0d91183a0e86805e16114",
    "msmarco": "444067daf65d982533ea17ebd59501e4",
    "nfcorpus": "a89dba18a62ef92f7d323ec890a0d38d",
    "nq": "d4d3d2e48787a744b6f6e691ff534307",
    "quora": "18fb154900ba42a600f84b839c173167",
    "scidocs": "38121350fc3a4d2f48850f6aff52e4a9",
    "scifact": "5f7d1de60b170fc8027bb7898e2efca1",
    "trec-covid": "ce62140cb23feb9becf6270d0d1fe6d1",
    "webis-touche2020": "46f650ba5a527fc69e0a6521c5a23563",
}


def part(folder: Path, name: str) -> Path | None:
    """`corpus` or `queries` of a BEIR folder, compressed or not."""
    candidates = (folder / f"{name}.jsonl{packed}" for packed in ("", *COMPRESSED))
    return next((path for path in candidates if path.is_file()), None)


def has_judgments(folder: Path) -> bool:
    return (folder / "qrels").is_dir() and part(folder, "queries") is not None


def splits(folder: Path) -> dict[str, Path]:
    files = sorted((folder / "qrels").glob("[!.]*.tsv*"))
    return {path.name.partition(".tsv")[0]: path for path in files}


def usual_split(name: str) -> str:
    """Figures for MS MARCO are given on `dev`: its `test` is the 43 queries of a TREC track."""
    return "dev" if re.fullmatch(r"(.*/)?ms[-_]?marco([-_](v2|qrels))*", name, re.I) else "test"


def judgments_file(folder: Path, split: str | None) -> Path:
    found = splits(folder)
    usual = usual_split(folder.name)
    wanted = split or (usual if usual in found else "test")
    if wanted not in found:
        raise InputError(
            f"{folder} has no judgments for the split '{wanted}'.",
            f"Set `split`. {suggest(wanted, found)}" if found else f"Add qrels/{wanted}.tsv.",
        )
    return found[wanted]


def unwrapped(path: Path) -> Path:
    """Unzipping by hand often leaves nfcorpus/nfcorpus/."""
    inner = path / path.name
    return inner if path.is_dir() and part(inner, "corpus") and not part(path, "corpus") else path


def choose_set(folder: Path, name: str) -> Path:
    """The set `name` of a folder that holds several, as CQADupStack holds its forums."""
    inner = {path.name: path for path in folder.iterdir() if part(path, "corpus")}
    if name in inner:
        return inner[name]
    if name or (len(inner) > 1 and not part(folder, "corpus")):
        raise InputError(
            f"{folder} holds {len(inner)} BEIR sets, and '{name}' names none of them.",
            f"Name one, as in beir:cqadupstack/android. {suggest(name, inner)}",
        )
    return folder


# BEIR sets whose queries are documents of the corpus, as in ArguAna.
#
# Every system finds such a query first, and it is never relevant. BEIR drops the result that has
# the query's id, and so must we. But query 12 and document 12 of another set are often unrelated,
# and dropping that result would raise a score, so a set has to show that its queries are documents.


_KNOWN = re.compile(r"arguana|quora", re.IGNORECASE)
# A corpus may have millions of documents. This many hold all of ArguAna.
_SAMPLE = 10_000


def marking_own_documents(golden: GoldenSet, name: str, documents: Iterable[Row]) -> GoldenSet:
    """The cases, with `own_document` if the set's name or its first documents call for that."""
    if not _KNOWN.search(name) and not _are_documents(golden, documents):
        return golden
    cases = [
        case if case.relevant.get(case.id, 0) > 0 else replace(case, own_document=case.id)
        for case in golden.cases
    ]
    return dataclasses.replace(golden, cases=cases)


def _are_documents(golden: GoldenSet, documents: Iterable[Row]) -> bool:
    """Whether most documents that have a query's id also have its words."""
    questions = {case.id: case.question for case in golden.cases}
    same = []
    for _, row, _ in islice(documents, _SAMPLE):
        if question := questions.get(str(pick(row, ("id",)))):
            asked = set(words(question))
            texts = (row.get("text"), f"{row.get('title')} {row.get('text')}")
            written = [set(words(str(text))) for text in texts]
            same.append(any(len(asked & one) > len(asked | one) / 2 for one in written))
    return sum(same) > len(same) / 2
