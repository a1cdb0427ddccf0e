"""Whether answers have citations, whether those are real, and whether they support the answer."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Literal

from rag_eval_pipeline.inputs.problems import excerpt
from rag_eval_pipeline.metrics.answer_text import listed_sources, sentences_in, without_reasoning
from rag_eval_pipeline.metrics.base import (
    Exhibit,
    Measurement,
    Metric,
    MetricOptions,
    ScoringContext,
    Trial,
)
from rag_eval_pipeline.metrics.judged import Faithfulness, retrieved_texts
from rag_eval_pipeline.metrics.markers import (
    Marker,
    find_markers,
    is_file_name,
    source_names,
)
from rag_eval_pipeline.metrics.refusals import is_refusal, why_unanswered
from rag_eval_pipeline.records import Citation, Document, Reply, Source

Fault = Literal[
    "unknown document",
    "not retrieved",
    "out of range",
    "split character",
    "wrong text",
    "right text at the wrong offset",
]
Finding = Fault | Literal["valid", "unverifiable"]
# Where several passages could be meant, the citation gets the best of their findings.
_BEST_FIRST: tuple[Finding, ...] = (
    "valid",
    "right text at the wrong offset",
    "wrong text",
    "split character",
    "out of range",
)


@dataclass(frozen=True)
class Evidence:
    text: str
    # Where the text begins, as spans count; None if that is not known.
    offset: int | None


@dataclass(frozen=True)
class CitationChecker:
    """Checks one citation against the text that it cites."""

    documents: Mapping[str, Document] | None
    in_characters: bool = False
    within_chunk: bool = False

    def check(self, citation: Citation, sources: Sequence[Source] | None) -> Finding:
        cited = [source for source in sources or () if names_source(citation, source)]
        name = citation.document_id
        if self.documents is not None and name is not None and name not in self.documents:
            return "unknown document"
        if sources is not None and not cited:
            return "not retrieved"
        if citation.quote is None and citation.start_byte is None and citation.end_byte is None:
            known = bool(cited) or self.documents is not None
            return "valid" if known and (name or citation.chunk_id) else "unverifiable"
        findings = {self._against(citation, text) for text in self._evidence(citation, cited)}
        return next((finding for finding in _BEST_FIRST if finding in findings), "unverifiable")

    def _evidence(self, citation: Citation, cited: Sequence[Source]) -> Iterator[Evidence]:
        if self.documents is not None and not self.within_chunk:
            ids = [citation.document_id] if citation.document_id else [hit.id for hit in cited]
            for document in filter(None, map(self.documents.get, ids)):
                yield Evidence(document.text, 0)
            return
        for source in cited:
            if source.text is not None:
                # A chunk that does not say where it begins can confirm a quote, but not a span.
                whole = self.within_chunk or (source.start_byte is None and source.chunk_id is None)
                yield Evidence(source.text, 0 if whole else source.start_byte)

    def _against(self, citation: Citation, evidence: Evidence) -> Finding:
        quote, start, end = citation.quote, citation.start_byte, citation.end_byte
        if evidence.offset is None or (start is None and end is None):
            if quote is None:
                return "unverifiable"
            return "valid" if _holds(evidence.text, quote) else "wrong text"
        units: str | bytes = evidence.text if self.in_characters else _utf8(evidence.text)
        length = len(quote or "") if self.in_characters else len((quote or "").encode())
        start = ((end or 0) - length if start is None else start) - evidence.offset
        end = start + length if end is None else end - evidence.offset
        if not 0 <= start < end <= len(units):
            return "out of range"
        piece = units[start:end]
        try:
            found = piece if isinstance(piece, str) else piece.decode()
        except UnicodeDecodeError:
            return "split character"
        if quote is None or found == quote:
            return "valid"
        return (
            "right text at the wrong offset" if quote and quote in evidence.text else "wrong text"
        )


def names_source(citation: Citation, source: Source) -> bool:
    """Chunks are told apart only where both sides name one."""
    same_document = citation.document_id in (None, source.id)
    return same_document and (
        None in (citation.chunk_id, source.chunk_id) or citation.chunk_id == source.chunk_id
    )


def _holds(text: str, quote: str) -> bool:
    """Without a span, only the wrapping of lines may differ."""
    return bool(quote.strip()) and (
        quote in text or " ".join(quote.split()) in " ".join(text.split())
    )


@lru_cache(maxsize=16)
def _utf8(text: str) -> bytes:
    return text.encode()


class CitationOptions(MetricOptions):
    spans: Literal["bytes", "characters"] = "bytes"
    """What start_byte and end_byte count: UTF-8 bytes, or Unicode code points."""
    relative_to: Literal["document", "chunk"] = "document"
    """Where they count from."""


def markers(reply: Reply) -> list[Marker]:
    """The answer's distinct markers, outside its reasoning, its code and its quoted sources."""
    text, names = without_reasoning(reply.answer or ""), source_names(reply.sources)
    for citation in reply.citations:
        text = text.replace(citation.quote, " ") if citation.quote else text
    found = [*find_markers(text, names), *listed_sources(text, names)]
    return list({marker.label: marker for marker in found}.values())


def is_uncited(reply: Reply) -> bool:
    return not is_refusal(reply) and not reply.citations and not markers(reply)


class CitationValidity(Metric[CitationOptions]):
    """The share of a reply's citations that are true. It needs no label."""

    options_type = CitationOptions
    lenient_without = ("sources", "citations.quote", "citations.start_byte")
    layer = "answer"
    family = "grounding"
    default_threshold = 1.0

    def measure(self, trials: Sequence[Trial], context: ScoringContext) -> list[Measurement]:
        checker = CitationChecker(
            context.documents() if any(trial.reply.citations for trial in trials) else None,
            in_characters=self.options.spans == "characters",
            within_chunk=self.options.relative_to == "chunk",
        )
        return [_validity(trial.reply, list(_findings(trial.reply, checker))) for trial in trials]


class Cited(Metric[MetricOptions]):
    """1 if an answer has a citation or a marker. Refusals need none."""

    layer = "answer"
    family = "grounding"
    default_threshold = 1.0

    def measure(self, trials: Sequence[Trial], context: ScoringContext) -> list[Measurement]:
        return [
            Measurement.not_applicable("the target refused")
            if is_refusal(trial.reply)
            else Measurement(float(not is_uncited(trial.reply)))
            for trial in trials
        ]


def _findings(reply: Reply, checker: CitationChecker) -> Iterator[tuple[str, Finding]]:
    for number, citation in enumerate(reply.citations, 1):
        yield f"citation {number}", checker.check(citation, reply.sources)
    for marker in markers(reply):
        finding = _marker_finding(marker, reply)
        # In a reply with citations, a sound marker only points at one, which is counted already.
        if finding != "valid" or not reply.citations:
            yield marker.label, finding


def _marker_finding(marker: Marker, reply: Reply) -> Finding:
    sources = reply.sources or ()
    if marker.sources_in(sources) or marker.place in range(len(reply.citations)):
        return "valid"
    if reply.sources is None and not (reply.citations and marker.place is not None):
        return "unverifiable"
    # A file's name cannot be checked against ids of another kind, such as numbers.
    comparable = all(map(is_file_name, (marker.name or "", *(source.id for source in sources))))
    return "not retrieved" if marker.place is not None or comparable else "unverifiable"


def _validity(reply: Reply, findings: Sequence[tuple[str, Finding]]) -> Measurement:
    if not findings:
        why = "the target refused" if is_refusal(reply) else "the answer is uncited"
        return Measurement.not_applicable(why)
    checked = [(name, finding) for name, finding in findings if finding != "unverifiable"]
    if not checked:
        return Measurement.not_applicable("there is no corpus or source text to check against")
    faults = {name: finding for name, finding in checked if finding != "valid"}
    return Measurement(
        (len(checked) - len(faults)) / len(checked),
        note="; ".join(f"{name}: {fault}" for name, fault in faults.items()),
        detail={"faults": faults} if faults else {},
    )


# The local judge is strict with an answer of one sentence. A citing sentence is one of several.
_SUPPORTED = 0.15


class CitationSupport(Faithfulness):
    """The share of citing sentences that are faithful to the passages which they cite.

    Where citations come as a list and no marker places them, every sentence cites them all.
    """

    default_threshold = 0.75
    calibrated = False

    def measure(self, trials: Sequence[Trial], context: ScoringContext) -> list[Measurement]:
        citing = [_citing_sentences(trial, context) for trial in trials]
        verdicts = self.verdicts(list(chain.from_iterable(citing)), context)
        return [
            _share([(exhibit.answer, verdicts[exhibit]) for exhibit in sentences], trial.reply)
            for trial, sentences in zip(trials, citing, strict=True)
        ]


def _citing_sentences(trial: Trial, context: ScoringContext) -> list[Exhibit]:
    case, reply = trial.case, trial.reply
    if why_unanswered(reply):
        return []
    sentences = sentences_in(reply.answer or "", source_names(reply.sources))
    marked = any(sentence.markers for sentence in sentences)
    exhibits = []
    for sentence in (found for found in sentences if not found.prose.endswith((":", "："))):
        cited = _marked(sentence.markers, reply) if marked else _listed(reply.citations, reply)
        if passages := retrieved_texts(cited, context.documents):
            exhibits.append(Exhibit(case.question, case.history, sentence.prose, passages=passages))
    return exhibits


def _marked(markers: Iterable[Marker], reply: Reply) -> list[Source]:
    """Targets number their sources or their citations, so a number is read both ways."""
    cited = []
    for marker in markers:
        numbered = () if marker.place is None else reply.citations[marker.place :][:1]
        cited += [*marker.sources_in(reply.sources or ()), *_listed(numbered, reply)]
    return cited


def _listed(citations: Iterable[Citation], reply: Reply) -> list[Source]:
    """The retrieved sources that are cited. A quote may be invented, so it is no evidence."""
    return [
        source
        for citation in citations
        for source in reply.sources or [Source(citation.document_id or "")]
        if names_source(citation, source)
    ]


def _share(judged: Sequence[tuple[str, Measurement]], reply: Reply) -> Measurement:
    if failure := next((verdict for _, verdict in judged if verdict.status == "error"), None):
        return failure
    claims = [(sentence, verdict) for sentence, verdict in judged if verdict.value is not None]
    if not claims:
        why = why_unanswered(reply) or "no claim cites a source whose text is known"
        return Measurement.not_applicable(why)
    unsupported = [sentence for sentence, verdict in claims if (verdict.value or 0) < _SUPPORTED]
    supported = len(claims) - len(unsupported)
    note = f"The cited text supports {supported} of {len(claims)} citing sentences."
    if unsupported:
        note += f" Not supported: {excerpt(unsupported[0])}"
    detail = {"claims": len(claims), "unsupported": unsupported}
    return Measurement(supported / len(claims), note=note, detail=detail)
