"""The passages behind a failed or changed case: those it wanted, and those that came back."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

from rag_eval_pipeline.inputs.checks import fold
from rag_eval_pipeline.inputs.passages import words
from rag_eval_pipeline.metrics.ranking import is_labelled_by_text, rank, searches_of
from rag_eval_pipeline.models.terms import is_unspaced, load_bm25s, terms
from rag_eval_pipeline.records import Case, Document, Reply, Source
from rag_eval_pipeline.reports.changes import changed_unscored, fallen_first, moves, worst_first
from rag_eval_pipeline.reports.model import CaseEvidence, CaseRow, ShownPassage, SuiteReport
from rag_eval_pipeline.verdict.diagnosis import Documents

MOST_CASES = 1_000
MOST_BYTES = 4_000_000
_MOST_WANTED = 3
_RESULTS = 10
_MOST_FROM_A_DOCUMENT = 3
_LONGEST = 1500
# A longer text is shown as two neighbouring blocks, which end between words where they can.
_BLOCK = re.compile(rf".{{1,{_LONGEST // 2}}}(?:\s|\Z)|.{{{_LONGEST // 2}}}", re.DOTALL)
_BEFORE_EVIDENCE = 300
_FEWEST_TO_TELL_COMMON_WORDS = 20


class PassageTexts:
    """Numbers the texts, so that a report holds each once. A long text is cut to its best part."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.size = 0
        self._numbers: dict[str, int] = {}
        # For each text, each term's spellings there.
        self._spellings: list[dict[str, set[str]]] = []
        self._holding: Counter[str] = Counter()
        self._blocks = cache(_blocks)

    def number(self, text: str, question: str, evidence: Sequence[str]) -> int:
        if len(text) > _LONGEST:
            start, end = self._best_part(text, question, evidence)
            text = "…" * (start > 0) + text[start:end].strip() + "…" * (end < len(text))
        if text not in self._numbers:
            self._numbers[text] = len(self.texts)
            self.texts.append(text)
            self.size += len(text.encode())
            self._spellings.append(_spellings(text))
            self._holding.update(self._spellings[-1].keys())
        return self._numbers[text]

    def question_words(self, question: str, numbers: Iterable[int]) -> list[str]:
        """The words as those texts spell them, in lower case. Number all texts before calling."""
        asked, total = _asked(question), len(self.texts)
        if total >= _FEWEST_TO_TELL_COMMON_WORDS:
            # In any language, a word that most texts hold is a stop word.
            asked = frozenset(term for term in asked if 2 * self._holding[term] <= total)
        spelt = (self._spellings[number].get(term, ()) for number in numbers for term in asked)
        return sorted(set[str]().union(*spelt))

    def _best_part(self, text: str, question: str, evidence: Sequence[str]) -> tuple[int, int]:
        for phrase in filter(str.strip, evidence):
            if found := re.search(r"\s+".join(map(re.escape, phrase.split())), text, re.IGNORECASE):
                start = max(found.start() - _BEFORE_EVIDENCE, 0)
                return start, start + _LONGEST
        blocks, asked = self._blocks(text), _asked(question)
        holding = Counter(term for _, _, held in blocks for term in held & asked)
        worth = [sum(1 / holding[term] for term in sorted(held & asked)) for _, _, held in blocks]
        first = min(worth.index(max(worth)), len(blocks) - 2)
        return blocks[first][0], blocks[first + 1][1]


def _blocks(text: str) -> list[tuple[int, int, set[str]]]:
    return [(*block.span(), set(terms(block[0]))) for block in _BLOCK.finditer(text)]


def _spellings(text: str) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for word in set(words(text)):
        found.setdefault(_term_of(word), set()).add(word)
    if is_unspaced(text):
        found |= {term: {term} for term in terms(text) if is_unspaced(term)}
    return found


@lru_cache(maxsize=100_000)
def _term_of(word: str) -> str:
    return "".join(terms(word))


@lru_cache(maxsize=16)
def _asked(question: str) -> frozenset[str]:
    """The terms to mark. A single letter is left out, since it would be marked everywhere."""
    found = set(terms(question)) - _stop_terms()
    return frozenset(term for term in found if len(term) > 1 or term.isdigit())


@cache
def _stop_terms() -> set[str]:
    return set(terms(" ".join(load_bm25s().stopwords.STOPWORDS_EN_PLUS)))


@dataclass(frozen=True)
class Retrieved:
    """One side: each case's reply, and the corpus that its target had."""

    reply: Callable[[Case], Reply | None] = lambda case: None
    documents: Documents = lambda: None

    def sources(self, case: Case) -> Sequence[Source]:
        return (self.reply(case) or Reply()).sources or ()

    def document(self, id_: str) -> Document | None:
        return (self.documents() or {}).get(id_)


def add_evidence(
    report: SuiteReport, cases: Mapping[str, Case], before: Retrieved, after: Retrieved
) -> None:
    """Give the failed and changed cases their `evidence`, worst first, until a bound is reached."""
    moved, texts = moves(report), PassageTexts()
    changed = {move.row.id for move in moved} | changed_unscored(report)
    ordered = worst_first(report, moved)
    due = [row for row in ordered if row.id in changed or row.result in ("fail", "error")]
    shown: list[tuple[str, CaseEvidence]] = []
    for done, row in enumerate(due):
        if done >= MOST_CASES or texts.size >= MOST_BYTES:
            # Where there are only ids to show, nothing was left out.
            report.cases_without_evidence = len(due) - done if shown else 0
            break
        evidence = _EvidenceFinder(cases[row.id], before, after, texts).evidence(row)
        if any(
            passage.text is not None or passage.score is not None for passage in evidence.passages
        ):
            row.evidence = evidence
            shown.append((row.question, evidence))
    for question, evidence in shown:
        numbers = (passage.text for passage in evidence.passages if passage.text is not None)
        evidence.words = texts.question_words(question, numbers)
    report.passages = texts.texts


@dataclass(frozen=True)
class _EvidenceFinder:
    case: Case
    before: Retrieved
    after: Retrieved
    texts: PassageTexts

    def evidence(self, row: CaseRow) -> CaseEvidence:
        required, sources = self.case.required_evidence, self.after.sources(self.case)
        given = [fold(source.text) for source in sources if source.text] if required else []
        return CaseEvidence(
            wanted=list(self._wanted(row)),
            returned=list(self._returned(self.after)),
            returned_before=list(self._returned(self.before)) if row.before else [],
            required=list(required),
            missing=[
                phrase
                for phrase in required
                if given and all(fold(phrase) not in text for text in given)
            ],
        )

    def _number(self, text: str) -> int:
        labelled = (*self.case.required_evidence, *self.case.relevant_passages)
        return self.texts.number(text, self.case.question, labelled)

    def _holds_evidence(self, source: Source) -> bool:
        return any(
            fold(phrase) in fold(source.text or "") for phrase in self.case.required_evidence
        )

    def _wanted(self, row: CaseRow) -> Iterator[ShownPassage]:
        seen = [source for side in (self.before, self.after) for source in side.sources(self.case)]
        seen = [source for source in seen if source.text]
        if not row.expected:
            holders = dict.fromkeys(
                (source.id, source.text) for source in seen if self._holds_evidence(source)
            )
            for id_, text in list(holders)[:_MOST_WANTED]:
                yield ShownPassage(id_, self._number(text or ""))
        for label in fallen_first(row)[:_MOST_WANTED]:
            if is_labelled_by_text(self.case):
                holder = next(iter(self.case.passage_holders.get(label, ())), "")
                yield ShownPassage(holder, self._number(label))
            elif passage := self._labelled(label, seen):
                yield passage

    def _labelled(self, label: str, seen: Sequence[Source]) -> ShownPassage | None:
        """A returned passage with the evidence; else the document; else any passage of it."""
        own = [source for source in seen if label in (source.id, source.chunk_id)]
        now = self.after.document(label)
        document = now or self.before.document(label)
        gone = bool(document and not now and self.after.documents())
        source = next(filter(self._holds_evidence, own), None)
        if document and not source:
            return ShownPassage(label, self._number(document.text), from_corpus=True, gone=gone)
        if source := source or next(iter(own), None):
            return ShownPassage(
                source.id, self._number(source.text or ""), source.chunk_id, gone=gone
            )
        return None

    def _returned(self, side: Retrieved) -> Iterator[ShownPassage]:
        """Each result's best passage, and those after it that a label speaks of."""
        taken: Counter[int] = Counter()
        for place, source in _placed(self.case, side.sources(self.case)):
            telling = source.id in self.case.relevant and taken[place] < _MOST_FROM_A_DOCUMENT
            # A bare id stands for the whole document; a chunk's id says nothing of its text.
            bare = source.text is None and source.chunk_id is None
            if taken[place] and (bare or not (telling or self._holds_evidence(source))):
                continue
            taken[place] += 1
            document = side.document(source.id) if bare else None
            text = document.text if document else source.text
            number = self._number(text) if text else None
            yield ShownPassage(
                source.id, number, source.chunk_id, place, source.score, bool(document)
            )


def _placed(case: Case, sources: Sequence[Source]) -> Iterator[tuple[int, Source]]:
    """The sources of the first results, each with its rank as the metrics count it."""
    sources = [source for source in sources if source.id != case.own_document]
    if case.relevant_chunks or is_labelled_by_text(case):
        for search in searches_of(sources):
            for index, source in enumerate(search[:_RESULTS]):
                if (place := len(rank(case, search[:index]).ids) + 1) <= _RESULTS:
                    yield place, source
    else:
        places = {id_: place for place, id_ in enumerate(rank(case, sources, _RESULTS).ids, 1)}
        yield from ((places[source.id], source) for source in sources if source.id in places)
