"""Whether a case passed and, if not, the cause to look into; docs/reports.md lists them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any, Literal

from msgspec.structs import replace

from rag_eval_pipeline.inputs.checks import fold
from rag_eval_pipeline.inputs.passages import passage_matches, pieces_of
from rag_eval_pipeline.metrics.answer_text import names_in, plain_text
from rag_eval_pipeline.metrics.base import Family, Layer, Metric, ScoringContext, Trial
from rag_eval_pipeline.metrics.local_judge.correctness import mentions_answer, plain_verdict
from rag_eval_pipeline.metrics.points import COVERAGE
from rag_eval_pipeline.metrics.ranking import RankingMetric, grades_of, rank, searches_of
from rag_eval_pipeline.metrics.refusals import is_refusal
from rag_eval_pipeline.records import Case, Document, Reply, Score, Source
from rag_eval_pipeline.verdict.comparison import Side, Yardstick

Cause = Literal[
    "target error",
    "not in the corpus",
    "not retrieved",
    "retrieved but ranked too low",
    "answer not in the returned text",
    "retrieved but not in the prompt",
    "evidence there but refused",
    "evidence there but answered wrongly",
    "not supported by the sources",
    "wordier than the reference",
    "unlike the reference",
    "fails another answer metric",
    "should have refused",
    "bad citation",
    "too slow",
    "too costly",
    "broke a check",
    "fails an own metric",
]
Documents = Callable[[], Mapping[str, Document] | None]
_ABOUT_CITATIONS = {"citation_validity", "cited", "citation_support"}
# These send the reader to the prompt, which is no help if the evidence never reached it.
_NEED_THE_EVIDENCE = (
    "evidence there but refused",
    "evidence there but answered wrongly",
    "not supported by the sources",
    "unlike the reference",
)
# These say nothing of retrieval or of how right the answer is. The most telling comes first.
_CAUSE_BY_FAMILY: dict[Family, Cause] = {
    "checks": "broke a check",
    "own": "fails an own metric",
    "cost": "too costly",
    "speed": "too slow",
}


def deciding_metrics(scored: Iterable[Metric[Any]]) -> list[Metric[Any]]:
    """An advisory metric counts only where its layer has no other score for the case."""
    metrics = list(scored)
    if any(metric.name == "answer_correctness" for metric in metrics):
        # Likeness only stands in for correctness.
        metrics = [metric for metric in metrics if metric.family != "similarity"]
    firm = {
        metric.layer
        for metric in metrics
        if not metric.advisory and metric.family not in _CAUSE_BY_FAMILY
    }
    # Knowing that the target did not refuse says nothing of whether it was right.
    judged = any(
        metric.family in ("similarity", "judged") and not metric.advisory for metric in metrics
    )
    return [
        metric
        for metric in metrics
        if not metric.advisory
        or (not judged if metric.family == "similarity" else metric.layer not in firm)
    ]


def passed_by_layer(passes: Mapping[Metric[Any], bool]) -> dict[Layer, bool]:
    layers: dict[Layer, bool] = {}
    for metric in deciding_metrics(passes):
        layers[metric.layer] = layers.get(metric.layer, True) and passes[metric]
    return layers


def diagnose(yardstick: Yardstick, side: Side, documents: Documents) -> dict[str, Cause]:
    """Case id to cause, for the cases that failed. `documents` is that side's own corpus."""
    doctor = _Diagnosis(yardstick.min_grade, documents)
    causes: dict[str, Cause] = {}
    for case in yardstick.cases:
        if case.id in side.replies:
            found = (
                (metric, side.scores.get(metric.name, {}).get(case.id))
                for metric in yardstick.metrics
            )
            scores = {metric: score for metric, score in found if score and score.value is not None}
            if cause := doctor.cause(case, side.replies[case.id], scores):
                causes[case.id] = cause
    return causes | dict.fromkeys(doctor.beyond_reordering(), "not retrieved")


def _answer_cause(case: Case, reply: Reply, failed: Sequence[Metric[Any]]) -> Cause:
    """For an answer that was given. Being unlike the reference does not show it to be wrong."""
    names = {metric.name for metric in failed}
    if "answer_correctness" in names:
        return "evidence there but answered wrongly"
    is_unlike = COVERAGE in names or any(metric.family == "similarity" for metric in failed)
    answer = plain_text(reply.answer or "", names_in(reply.answer or "", reply))
    is_right = plain_verdict(case.question, case.answers, answer) if is_unlike else None
    if is_right is False:
        return "evidence there but answered wrongly"
    if "faithfulness" in names:
        return "not supported by the sources"
    if not is_unlike:
        return "fails another answer metric"
    is_longer = len(answer) > min(len(text) for text in case.answers if text.strip())
    return "wordier than the reference" if is_right and is_longer else "unlike the reference"


def _missing_evidence(case: Case, texts: Sequence[str]) -> list[str]:
    """The labelled phrases and passages that the returned texts do not hold."""
    folded = [fold(text) for text in texts]
    phrases = [
        evidence
        for evidence in case.required_evidence
        if not any(fold(evidence) in t for t in folded)
    ]
    passages = case.relevant_passages
    is_held = (any(passage_matches(p, t) for t in texts) or pieces_of(p, texts) for p in passages)
    return phrases + ([] if any(is_held) else list(passages))


@dataclass
class _Diagnosis:
    min_grade: int
    documents: Documents
    # The failed replies in their best order, kept so that each metric scores them in one batch.
    reordered: dict[Metric[Any], list[Trial]] = field(default_factory=dict)

    def beyond_reordering(self) -> Iterator[str]:
        """The cases that were thought ranked too low, but fail in the best order too."""
        context = ScoringContext(self.min_grade, self.documents)
        for metric, trials in self.reordered.items():
            for trial, found in zip(trials, metric.measure(trials, context), strict=True):
                if not metric.passes_case(found.value or 0.0, trial.case, self.min_grade):
                    yield trial.case.id

    def cause(
        self, case: Case, reply: Reply | None, scores: Mapping[Metric[Any], Score]
    ) -> Cause | None:
        if reply is None:
            return "target error"
        failed = {
            metric: scores[metric]
            for metric in deciding_metrics(scores)
            if not metric.passes_case(scores[metric].value or 0.0, case, self.min_grade)
        }
        if not failed:
            return None
        families = {metric.family for metric in failed}
        wrong = [metric for metric in failed if metric.family not in _CAUSE_BY_FAMILY]
        if "checks" in families or not wrong:
            return next(cause for family, cause in _CAUSE_BY_FAMILY.items() if family in families)
        failed = {metric: failed[metric] for metric in wrong}
        answering = [metric for metric in wrong if metric.layer == "answer"]
        if case.answerable is False and answering and not is_refusal(reply):
            return "should have refused"
        if all(metric.name in _ABOUT_CITATIONS for metric in wrong):
            return "bad citation"
        if cause := self._retrieval_cause(case, reply, failed):
            return cause
        cause = (
            "evidence there but refused" if is_refusal(reply) else _answer_cause(case, reply, wrong)
        )
        if cause in _NEED_THE_EVIDENCE:
            return (
                self._absent_evidence(case, reply) or self._unshown_evidence(case, reply) or cause
            )
        return cause

    def _absent_evidence(self, case: Case, reply: Reply) -> Cause | None:
        """The right document can come back without the part of it that holds the answer."""
        sources = reply.sources or ()
        texts = [source.text for source in sources if source.text]
        if not texts or len(texts) < len(sources) or case.answerable is False:
            return None
        if missing := _missing_evidence(case, texts):
            return "not in the corpus" if self._corpus_lacks(case, (), missing) else "not retrieved"
        is_labelled = case.required_evidence or case.relevant_passages
        if is_labelled or mentions_answer(case.question, case.answers, texts):
            return None
        return "answer not in the returned text"

    def _unshown_evidence(self, case: Case, reply: Reply) -> Cause | None:
        """The finest label that the sources meet says whether those in the prompt meet it too."""
        sources, shown = reply.sources or (), reply.shown_sources
        if len(shown) == len(sources) or case.answerable is False:
            return None
        texts = [source.text for source in shown if source.text]
        has_texts = all(source.text for source in sources)

        def best_grade(some: Sequence[Source]) -> int:
            ranking = rank(case, some)
            return max((ranking.grades.get(id_ or "", 0) for id_ in ranking.ids), default=0)

        if has_texts and (case.required_evidence or case.relevant_passages):
            is_unshown = bool(_missing_evidence(case, texts))
        else:
            is_unshown = best_grade(shown) < self.min_grade <= best_grade(sources)
            is_unshown |= has_texts and not mentions_answer(case.question, case.answers, texts)
        return "retrieved but not in the prompt" if is_unshown else None

    def _retrieval_cause(
        self, case: Case, reply: Reply, failed: Mapping[Metric[Any], Score]
    ) -> Cause | None:
        searching = [metric for metric in failed if metric.layer == "retrieval"]
        ranking = rank(case, reply.sources)
        returned = set(ranking.ids)
        relevant = [id_ for id_, grade in ranking.grades.items() if grade >= self.min_grade]
        absent = [id_ for id_ in relevant if id_ not in returned]
        if not searching:
            # The labels can still tell, where only answers are scored.
            blind = reply.sources is not None and relevant and len(absent) == len(relevant)
            if not blind and [metric.name for metric in failed] != ["context_relevance"]:
                return None
        phrases = [
            phrase for metric in searching for phrase in failed[metric].detail.get("missing", ())
        ]
        if self._corpus_lacks(case, absent, phrases):
            return "not in the corpus"
        if searching and self._try_reordering(case, reply, searching):
            return "retrieved but ranked too low"
        return "not retrieved"

    def _corpus_lacks(self, case: Case, absent: Sequence[str], phrases: Sequence[str]) -> bool:
        """Whether nothing that was missed could have been found."""
        missed_documents = absent if grades_of(case) is case.relevant else ()
        documents = self.documents() if missed_documents or phrases else None
        if documents is None:
            return False
        if any(id_ in documents for id_ in missed_documents):
            return False
        # Evidence is mostly in a labelled document, which spares a search of the whole corpus.
        labelled = (fold(documents[id_].text) for id_ in case.relevant if id_ in documents)
        wanted = [fold(phrase) for phrase in phrases]
        texts = chain(labelled, self._folded_corpus) if wanted else ()
        return not any(phrase in text for text in texts for phrase in wanted)

    def _try_reordering(self, case: Case, reply: Reply, failed: Sequence[Metric[Any]]) -> bool:
        """Whether the results have a better order; `beyond_reordering` then scores it."""

        def worth(source: Source) -> tuple[int, int]:
            ranking, text = (
                rank(case, [source]),
                fold(source.text or "") if case.required_evidence else "",
            )
            held = sum(fold(phrase) in text for phrase in case.required_evidence)
            return max(ranking.grades.get(id_ or "", 0) for id_ in ranking.ids), held

        ordered = (sorted(search, key=worth, reverse=True) for search in searches_of(reply.sources))
        best = replace(reply, sources=tuple(source for search in ordered for source in search))
        if best == reply or not all(
            isinstance(metric, RankingMetric) or metric.depth for metric in failed
        ):
            return False
        if any(metric.model_scored for metric in failed):
            return False
        for metric in failed:
            self.reordered.setdefault(metric, []).append(Trial(case, best))
        return True

    @cached_property
    def _folded_corpus(self) -> list[str]:
        return [fold(document.text) for document in (self.documents() or {}).values()]
