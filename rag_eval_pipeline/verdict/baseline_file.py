"""A committed baseline: each case's scores and reply, sorted, so that its diff reads well."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from rag_eval_pipeline.credentials.written import concealed
from rag_eval_pipeline.errors import InputError, some_of
from rag_eval_pipeline.inputs.text import read_text
from rag_eval_pipeline.metrics.base import Metric, ScoringContext
from rag_eval_pipeline.metrics.citations import CitationValidity, Cited
from rag_eval_pipeline.metrics.judged import (
    REVIEWED_METRIC,
    AgainstReferences,
    AnswerRelevance,
    JudgedMetric,
    persons_verdict,
)
from rag_eval_pipeline.metrics.local_judge.judge import Local
from rag_eval_pipeline.metrics.points import COVERAGE
from rag_eval_pipeline.metrics.ranking import (
    RankingMetric,
    is_labelled_by_page,
    is_labelled_by_text,
    searches_of,
)
from rag_eval_pipeline.metrics.refusals import Abstention, Phrases, with_refusal_settled
from rag_eval_pipeline.metrics.scoring import score_cases
from rag_eval_pipeline.records import (
    DEMANDS,
    Case,
    Outcome,
    Reply,
    Request,
    Score,
    Source,
    Turn,
    digest,
)
from rag_eval_pipeline.store.documents import FORMAT, encode_document
from rag_eval_pipeline.verdict.changes import labels_of, reworded_cases
from rag_eval_pipeline.verdict.comparison import Side, Yardstick
from rag_eval_pipeline.verdict.fitness import common_fields

# Raise this when a correction changes what a metric gives, and note it in `_last_corrected`.
_SCORING = 3
_DECIMALS = 6
_BROUGHT_UP = "Its replies were scored again, or given today's score where they are unchanged."
_BARE = Case("", "")
_UPDATE = "Write it with: rag-eval baseline update."


class _StoredCase(msgspec.Struct, omit_defaults=True, kw_only=True):
    question: str
    history: tuple[Turn, ...] = ()
    filters: dict[str, Any] = {}
    tags: tuple[str, ...] = ()
    # A digest: the scores stand only as long as the labels do.
    labels: str
    # A digest of its checks and rubric, on which only those two metrics depend.
    demands: str = ""
    # A list holds the repeats; null is not applicable.
    scores: dict[str, float | list[float] | None]
    answer: str | None = None
    abstained: bool | None = None
    # A document id, or that and a chunk id.
    sources: list[str | tuple[str, str]] | None = None
    # Where a reply has several searches: how many of the sources each found.
    searches: list[int] = []
    # Each source's page, for a case whose labels name pages.
    pages: list[int | None] = []


class _File(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    # Which version of the metrics made the scores.
    scoring: int = 1
    target: dict[str, Any]
    min_grade: int
    # Metric name to the options that shape its values.
    metrics: dict[str, dict[str, Any]]
    cases: dict[str, _StoredCase]
    # Those of the replies' fields, such as "sources.text", that every reply had.
    fields: list[str] = []


def render_baseline(yardstick: Yardstick, side: Side) -> bytes:
    """The file's bytes. With no commit, time or latency, an unchanged system changes none."""
    metrics = [metric for metric in yardstick.metrics if metric.family != "speed"]
    entries = {}
    for case in sorted(yardstick.cases, key=lambda case: case.id):
        if reply := side.replies.get(case.id):
            scores = (side.scores[metric.name][case.id] for metric in metrics)
            searches = searches_of(reply.sources)
            entries[case.id] = _StoredCase(
                question=case.question,
                history=case.history,
                filters=case.filters,
                tags=case.tags,
                labels=_labels(case),
                demands=_demands(case),
                scores={
                    score.metric: _rounded(score) for score in scores if score.status != "error"
                },
                answer=reply.answer,
                abstained=reply.abstained,
                sources=None if reply.sources is None else list(map(_brief, reply.sources)),
                searches=[len(found) for found in searches] if len(searches) > 1 else [],
                pages=[source.page for source in reply.sources or () if is_labelled_by_page(case)],
            )
    options = {metric.name: metric.settings() for metric in metrics}
    target = dict(side.settings)
    return encode_document(
        _File(
            scoring=_SCORING,
            target=target,
            min_grade=yardstick.min_grade,
            metrics=options,
            cases=entries,
            fields=common_fields(side),
        )
    )


def read_baseline(
    path: Path,
    yardstick: Yardstick,
    context: ScoringContext,
    current: Side | None = None,
    phrases: Phrases = None,
) -> Side:
    """Scores whose labels, settings or scoring changed since are worked out again from the reply.

    `current` and the suite's refusal `phrases` serve a file of an earlier scoring.
    """
    stored = load_baseline(path)
    current = current or Side("", (), {}, {metric.name: {} for metric in yardstick.metrics})
    today = {case.id: case for case in yardstick.cases}
    then, shared = [], []
    for id_, entry in stored.cases.items():
        case = Case(
            id_, entry.question, history=entry.history, filters=entry.filters, tags=entry.tags
        )
        if id_ in today and Request.of(today[id_]).key == Request.of(case).key:
            shared.append(today[id_])
            # The file keeps only a digest of the labels; it stands in for them where they changed.
            same = _has_labels(entry, today[id_], stored.scoring)
            case = today[id_] if same else msgspec.structs.replace(case, answers=(entry.labels,))
        then.append(case)
    replies = {case.id: _reply(stored.cases[case.id]) for case in shared}
    for id_, reply in replies.items() if stored.scoring < _SCORING else ():
        # Refusals are found otherwise now, but the file does not say which the target flagged.
        now = current.replies.get(id_)
        if now and now.answer == reply.answer:
            replies[id_] = msgspec.structs.replace(reply, abstained=now.abstained)
        else:
            replies[id_] = with_refusal_settled(reply, phrases)
    file = _Opened(path, stored, replies, current, replace(context, warnings=[]))
    scores = {metric.name: file.scores(metric, shared, yardstick) for metric in yardstick.metrics}
    if file.outdated:
        corrected = f"{some_of(file.outdated)} changed since it was written"
        context.warn(path.name, f"the rules of {corrected}. {_BROUGHT_UP} {_UPDATE}")
    side = Side(path.name, then, replies, scores, concealed(stored.target))
    return _as_file(side, stored, yardstick)


def _as_file(side: Side, stored: _File, yardstick: Yardstick) -> Side:
    """With the fields that its replies had, and its scores on cases that were reworded since."""
    matched = reworded_cases(
        side.cases_then,
        yardstick.cases,
        lambda old, new: stored.cases[old.id].labels == _labels(new),
    )
    scores = {name: dict(column) for name, column in side.scores.items()}
    for id_, old in matched.items():
        for name in scores.keys() & stored.cases[old.id].scores.keys():
            scores[name][id_] = _score(id_, name, stored.cases[old.id].scores[name])
    return replace(side, scores=scores, reworded=matched, is_file=True, fields=stored.fields)


@dataclass(frozen=True)
class _Opened:
    path: Path
    stored: _File
    replies: dict[str, Reply]
    current: Side
    context: ScoringContext
    # The metrics with a score of an earlier scoring that may no longer hold.
    outdated: dict[str, None] = field(default_factory=dict)

    def scores(
        self, metric: Metric[Any], cases: Sequence[Case], yardstick: Yardstick
    ) -> dict[str, Score]:
        settled = self.stored.min_grade == yardstick.min_grade
        settled &= self.stored.metrics.get(metric.name) == metric.settings()
        known = ((case, self._known(metric, case, settled)) for case in cases)
        found = {case.id: score for case, score in known if score}
        stale = [case for case in cases if case.id not in found]
        outcomes = {case.id: [Outcome(Request.of(case), self.replies[case.id])] for case in stale}
        again = score_cases(metric, stale, outcomes, self.context, self.stored.target.get("k"))
        return found | {score.case_id: score for score in again}

    def _known(self, metric: Metric[Any], case: Case, settled: bool) -> Score | None:
        """The case's score, or None if it is to be worked out from the reply."""
        entry, reply = self.stored.cases[case.id], self.replies[case.id]
        if metric.name == REVIEWED_METRIC and persons_verdict(case, reply) is not None:
            return None
        if metric.name == COVERAGE:
            return None  # The file has the score, but a report also needs the points.
        if metric.name in ("checks", "rubric"):
            settled &= entry.demands == _demands(case)
        if not (
            settled
            and _has_labels(entry, case, self.stored.scoring)
            and metric.name in entry.scores
        ):
            return None if _reply_suffices(metric, case) else self._missing(metric, case)
        score = _score(case.id, metric.name, entry.scores[metric.name])
        if self.stored.scoring >= _last_corrected(metric, case, self.context):
            return score
        self.outdated[metric.name] = None
        # Of several repeats, the file keeps only the first reply.
        is_whole = _reply_suffices(metric, case) and len(score.samples) < 2
        todays = None if is_whole else self._todays_for_the_same_reply(metric, case)
        return todays or (None if _reply_suffices(metric, case) else self._missing(metric, case))

    def _todays_for_the_same_reply(self, metric: Metric[Any], case: Case) -> Score | None:
        stored, now = self.replies[case.id], self.current.replies.get(case.id)
        score = self.current.scores[metric.name].get(case.id)
        if now is None or score is None or score.status == "error":
            return None
        old, new = (list(map(_brief, reply.sources or ())) for reply in (stored, now))
        is_alike = old == new and (metric.layer == "retrieval" or now.answer == stored.answer)
        return score if is_alike else None

    def _missing(self, metric: Metric[Any], case: Case) -> Score:
        note = f"{self.path.name} has no score under today's labels and settings. {_UPDATE}"
        return Score(case.id, metric.name, "error", note=note.rstrip("."))


def load_baseline(path: Path) -> _File:
    if not path.is_file():
        raise InputError(f"There is no committed baseline at {path}.", _UPDATE)
    try:
        stored = msgspec.json.decode(read_text(path), type=_File)
    except msgspec.MsgspecError as error:
        raise InputError(f"{path} is not a committed baseline: {error}.", _UPDATE) from None
    if stored.format > FORMAT:
        raise InputError(f"{path} has format {stored.format}.", "Upgrade rag-eval-pipeline.")
    return stored


def _last_corrected(metric: Metric[Any], case: Case, context: ScoringContext) -> int:
    """The scoring since which the metric has given such a case the score that it gives today."""
    if isinstance(metric, JudgedMetric):
        return 3 if context.judge and isinstance(context.judge(), Local) else 2
    if metric.family == "similarity" or isinstance(metric, Abstention):
        return 3
    by_text = isinstance(metric, RankingMetric) and is_labelled_by_text(case)
    return 2 if by_text or isinstance(metric, Cited | CitationValidity) else 1


def _reply_suffices(metric: Metric[Any], case: Case) -> bool:
    """The file keeps ids and the answer, but no retrieved text, citation or timing."""
    if metric.family == "retrieval":
        return not is_labelled_by_text(case)
    on_answers = Abstention | AgainstReferences | AnswerRelevance
    return metric.family == "similarity" or isinstance(metric, on_answers)


def _has_labels(entry: _StoredCase, case: Case, scoring: int) -> bool:
    """The first scoring read no pages from the labels."""
    read = msgspec.structs.replace(case, relevant_pages={}) if scoring < 2 else case
    return entry.labels == _labels(read)


def _labels(case: Case) -> str:
    """Without the checks and the rubric, so that adding one leaves the other scores standing."""
    unset = {name: getattr(_BARE, name) for name in DEMANDS}
    return digest([labels_of(msgspec.structs.replace(case, **unset)), case.answers])[:12]


def _demands(case: Case) -> str:
    return digest([case.checks, case.rubric])[:12] if case.checks or case.rubric else ""


def _rounded(score: Score) -> float | list[float] | None:
    values = [round(value, _DECIMALS) for value in score.samples]
    return (values[0] if len(set(values)) == 1 else sorted(values)) if values else None


def _score(case_id: str, metric: str, stored: float | list[float] | None) -> Score:
    if stored is None or stored == []:
        return Score(case_id, metric, "not_applicable")
    samples = tuple(stored) if isinstance(stored, list) else (stored,)
    return Score(case_id, metric, "scored", sum(samples) / len(samples), samples)


def _brief(source: Source) -> str | tuple[str, str]:
    return source.id if source.chunk_id is None else (source.id, source.chunk_id)


def _reply(entry: _StoredCase) -> Reply:
    numbers = (number for number, size in enumerate(entry.searches) for _ in range(size))
    pages = iter(entry.pages)
    listed = (
        Source(id_, chunk_id, search=next(numbers, 0), page=next(pages, None))
        for id_, chunk_id in (
            (source, None) if isinstance(source, str) else source for source in entry.sources or ()
        )
    )
    return Reply(entry.answer, entry.abstained, None if entry.sources is None else tuple(listed))
