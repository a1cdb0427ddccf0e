"""Whether a cited passage supports the sentence that cites it."""

from collections.abc import Iterable, Sequence

from rag_eval_pipeline.inputs.problems import excerpt
from rag_eval_pipeline.metrics.base import Measurement, ScoringContext, Trial
from rag_eval_pipeline.metrics.citations import names_source
from rag_eval_pipeline.metrics.judge import Exhibit
from rag_eval_pipeline.metrics.judged import Faithfulness, retrieved_texts
from rag_eval_pipeline.metrics.reading.answer import sentences_in
from rag_eval_pipeline.metrics.reading.markers import Marker, source_names
from rag_eval_pipeline.metrics.refusals import why_unanswered
from rag_eval_pipeline.records import Citation, Reply, Source

# The local judge is strict with an answer of one sentence, but each of these is one among several.
_SUPPORTED = 0.15


class CitationSupport(Faithfulness):
    """The share of citing sentences that are faithful to the passages which they cite.

    Where citations come as a list and no marker places them, every sentence cites them all.
    """

    default_threshold = 0.75
    calibrated = False

    def measure(self, trials: Sequence[Trial], context: ScoringContext) -> list[Measurement]:
        citing = [_citing_sentences(trial, context) for trial in trials]
        verdicts = self.verdicts([one for sentences in citing for one in sentences], context)
        return [
            _share([(one.answer, verdicts[one]) for one in sentences], trial.reply)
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
        numbered = [one for place, one in enumerate(reply.citations) if place == marker.place]
        cited += [*marker.sources_in(reply.sources or ()), *_listed(numbered, reply)]
    return cited


def _listed(citations: Iterable[Citation], reply: Reply) -> list[Source]:
    """The retrieved sources that they name. A quote may be invented, so it is no evidence."""
    return [
        source
        for citation in citations
        for source in reply.sources or [Source(citation.document_id or "")]
        if names_source(citation, source)
    ]


def _share(judged: Sequence[tuple[str, Measurement]], reply: Reply) -> Measurement:
    if failure := next((one for _, one in judged if one.status == "error"), None):
        return failure
    claims = [(sentence, one) for sentence, one in judged if one.value is not None]
    if not claims:
        why = why_unanswered(reply) or "no claim cites a source whose text is known"
        return Measurement.not_applicable(why)
    unsupported = [sentence for sentence, one in claims if (one.value or 0) < _SUPPORTED]
    supported = len(claims) - len(unsupported)
    note = f"The cited text supports {supported} of {len(claims)} citing sentences."
    if unsupported:
        note += f" Not supported: {excerpt(unsupported[0])}"
    detail = {"claims": len(claims), "unsupported": unsupported}
    return Measurement(supported / len(claims), note=note, detail=detail)
