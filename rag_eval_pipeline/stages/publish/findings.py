"""Gathers the steps' results into a report's summary and its rows."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import pairwise
from statistics import fmean
from typing import Any

from msgspec.structs import replace

from rag_eval_pipeline.config import bundled_config_path
from rag_eval_pipeline.credentials import REDACTED, redact
from rag_eval_pipeline.errors import RagEvalError, counted
from rag_eval_pipeline.metrics.base import Metric, ScoringContext, Trial
from rag_eval_pipeline.metrics.checks.metric import CHECKS
from rag_eval_pipeline.metrics.citations import is_uncited
from rag_eval_pipeline.metrics.ranking import is_labelled_by_text, rank
from rag_eval_pipeline.metrics.refusals import is_refusal
from rag_eval_pipeline.metrics.scoring import score_cases
from rag_eval_pipeline.records import Case, Outcome, Score, digest
from rag_eval_pipeline.reports.case_rows import (
    add_point_changes,
    break_down_by_tag,
    case_row,
    count_causes,
    excerpts_of,
)
from rag_eval_pipeline.reports.model import (
    CaseRow,
    CaseScore,
    EarlierRow,
    FollowUpFigure,
    IdResolution,
    SuiteSummary,
    WithoutHistory,
)
from rag_eval_pipeline.stages.attempts.attempts import Attempts, Pool
from rag_eval_pipeline.stages.deciding.scorer import Scorer, adopt_layers
from rag_eval_pipeline.stages.publish.keyword_search import KeywordSearch
from rag_eval_pipeline.stages.results import ComparisonResult, ScoresResult, StageResult
from rag_eval_pipeline.store.attempts import Manifest
from rag_eval_pipeline.verdict.advice import advise
from rag_eval_pipeline.verdict.comparison import Side, Yardstick
from rag_eval_pipeline.verdict.diagnosis import diagnose
from rag_eval_pipeline.verdict.fitness import Voided, without
from rag_eval_pipeline.verdict.gates import overall_verdict
from rag_eval_pipeline.verdict.summary import summarize, summarize_latency

_FLAKIEST = 5


def gather_findings(
    scorer: Scorer,
    layers: Sequence[ScoresResult],
    comparison: ComparisonResult,
    results: Sequence[StageResult],
) -> tuple[SuiteSummary, list[CaseRow]]:
    """`results` are those of every step, for their errors and warnings."""
    suite, plan = scorer.suite, scorer.suite.plan
    errors = (result.error for result in results if result.error)
    warnings = (warning for result in results for warning in result.warnings)
    summary = SuiteSummary(
        verdict="error",
        case_count=len(suite.cases),
        branch=comparison.footing.branch,
        limited=suite.limited,
        monitoring=scorer.workspace.options.monitor,
        min_grade=plan.config.min_grade,
        errors=list(dict.fromkeys([*errors, *comparison.errors])),
        warnings=list(dict.fromkeys([*comparison.notices, *warnings])),
        notices=list(dict.fromkeys(comparison.notices)),
        notes=list(comparison.notes),
        extra_calls=comparison.extra_calls,
    )
    _add_flakiest(summary, comparison)
    rows: list[CaseRow] = []
    try:
        scored = [layer for layer in layers if not layer.error]
        rows = _add_scores(scorer, summary, scored, comparison.voided)
        _add_comparison(scorer, summary, rows, comparison)
        metrics = scorer.metrics(summary.metrics)
        summary.causes, summary.tags = count_causes(rows), break_down_by_tag(rows, metrics)
    except RagEvalError as error:
        summary.errors = list(dict.fromkeys([*summary.errors, redact(str(error))]))
    decided = {gate.name: gate for gate in summary.gates}
    own = [
        gate
        for gate in suite.gates
        if not gate.is_optional or (gate.name in decided and not gate.is_default)
    ]
    summary.gates = [
        *(decided.get(gate.name) or gate.result("error", "It was not decided.") for gate in own),
        *(gate for gate in decided.values() if gate.default),
    ]
    summary.usage |= scorer.attempts.models.usage()
    if scorer.workspace.config.path == bundled_config_path():
        summary.notes.append("This is the bundled sample suite: there is no rag-eval.yaml here.")
    if not summary.errors and not any(gate.blocking for gate in summary.gates):
        summary.notes.append("Nothing can block: the suite has no blocking gate.")
    summary.verdict = overall_verdict(summary.gates, summary.errors)
    return summary, rows


def _add_flakiest(summary: SuiteSummary, comparison: ComparisonResult) -> None:
    known = comparison.footing.steadiness
    runs, listed = known.runs, Counter(known.varied).most_common(_FLAKIEST)
    summary.flakiest = {id_: (count, runs) for id_, count in listed}
    if listed:
        named = ", ".join(f"'{id_}' in {count}" for id_, count in listed)
        summary.notes.append(
            f"The flakiest cases, by how often they varied in {counted(runs, 'run')}: {named}."
        )


def _add_scores(
    scorer: Scorer, summary: SuiteSummary, layers: Sequence[ScoresResult], voided: Voided
) -> list[CaseRow]:
    attempt, yardstick = adopt_layers(scorer, layers)
    if attempt is None:
        return []
    for layer in layers:
        summary.metrics |= layer.metrics
        summary.models |= layer.models
    replies = scorer.attempts.replies(attempt)
    outcomes = replies.of(yardstick.cases)
    summary.attempt, summary.rescored = attempt.id, layers[0].rescored
    summary.binding, summary.index = attempt.binding, attempt.index
    summary.target, summary.k, summary.borrowed = attempt.target, attempt.k, attempt.borrowed
    summary.limited |= attempt.limited
    summary.latency_ms = summarize_latency(outcome for own in outcomes.values() for outcome in own)
    summary.ids_in_corpus, warnings = resolve_ids(scorer.attempts, attempt, yardstick.cases)
    summary.warnings += warnings
    side = scorer.side(Pool(attempt.commit, (attempt,)), yardstick, every_case=True)
    side = without(voided, side)
    for metric in scorer.metrics(voided):
        column = list(side.scores[metric.name].values())
        summary.metrics[metric.name] = summarize(metric, yardstick.cases, column, summary.min_grade)
    context = scorer.context(attempt)
    causes = diagnose(yardstick, side, context.documents)
    search = KeywordSearch(context.documents, attempt.k)
    summary.advice = advise(yardstick, side, causes, context.documents, search)
    alone = score_without_history(scorer, attempt, yardstick)
    rows = []
    for case in yardstick.cases:
        own = [(metric, side.scores[metric.name][case.id]) for metric in yardstick.metrics]
        row = case_row(case, outcomes[case.id], own, summary.min_grade)
        row.cause, row.without_history = causes.get(case.id), alone.get(case.id)
        if (reply := side.replies.get(case.id)) and reply.citations:
            row.excerpts = excerpts_of(reply, context.documents())
        rows.append(row)
    summary.matched, summary.mismatched = matched_and_mismatched(yardstick, side, context)
    # Follow-ups that were also asked alone cost tokens too.
    asked = replies.by_wording.values()
    if spent := _target_tokens(outcome for own in asked for outcome in own):
        summary.usage["target"] = spent
    summary.follow_ups = summarize_follow_ups(rows)
    if side.scores.keys() & {"citation_validity", "cited"}:
        summary.uncited = sum(is_uncited(reply) for reply in side.replies.values() if reply)
    _note_extracted(summary, yardstick.cases)
    if struck := sum(REDACTED in f"{row.answer} {row.returned}" for row in rows):
        summary.warnings.append(
            f"The value of a secret was struck out of {struck:,} replies before they were scored. "
            "If it is an ordinary word, their scores are too low: list its variable in 'plain_env'."
        )
    return rows


def _add_comparison(
    scorer: Scorer, summary: SuiteSummary, rows: Sequence[CaseRow], comparison: ComparisonResult
) -> None:
    if comparison.error:
        return
    decided = {gate.name for gate in comparison.gates}
    wanted = {gate.name for gate in scorer.suite.gates if not gate.is_optional}
    if comparison.attempt != summary.attempt or not wanted <= decided:
        raise RagEvalError(
            "The comparison was made for other replies or other gates.",
            "Materialize the suite's assets together.",
        )
    summary.gates, summary.baseline_sha = comparison.gates, comparison.baseline_sha
    summary.comparison, summary.anchor = comparison.baseline, comparison.anchor
    summary.inherited, summary.graph = comparison.inherited, comparison.graph
    summary.patterns = comparison.patterns
    broken = {id_: why for gate in comparison.gates for id_, why in gate.reasons.items()}
    for row in (row for row in rows if row.id in broken and row.scores[CHECKS].passed):
        # The check broke in another reply than the first, which the row shows.
        row.scores[CHECKS] = CaseScore("scored", 0.0, False, f"in another reply, {broken[row.id]}")
        row.passed[summary.metrics[CHECKS].layer], row.cause = False, "broke a check"
    if comparison.earlier_rows:
        stored = scorer.archive.get(comparison.earlier_rows, EarlierRow)
        earlier = {row.id: row for row in stored}
        for row in rows:
            row.before = earlier.get(row.id)
        add_point_changes(summary, rows)


def _target_tokens(outcomes: Iterable[Outcome]) -> dict[str, int]:
    """The tokens that the target spent, where it reports them."""
    spent: Counter[str] = Counter()
    for outcome in outcomes:
        for kind in ("input_tokens", "output_tokens"):
            if outcome.reply and isinstance(count := outcome.reply.metadata.get(kind), int):
                spent[kind] += count
    return dict(spent)


def _note_extracted(summary: SuiteSummary, cases: Sequence[Case]) -> None:
    extracted = sum(bool(case.answers) and case.answer_origin == "extracted" for case in cases)
    if extracted and any(
        metric.family in ("similarity", "judged") for metric in summary.metrics.values()
    ):
        summary.warnings.append(
            f"{extracted:,} reference answers are sentences extracted from relevant documents. "
            "Scores against them can show a change, but not whether an answer is right."
        )


# What an encoder gives to unrelated texts, which is far from 0.


_PAIRS = 48


def matched_and_mismatched(
    yardstick: Yardstick, side: Side, context: ScoringContext
) -> tuple[dict[str, float], dict[str, float]]:
    """By metric, the answers' mean against their own references, and against other cases'.

    Both leave refusals out, which the metric's own mean counts as 0.
    """
    matched, mismatched = {}, {}
    for metric in yardstick.metrics:
        if metric.family != "similarity" or not metric.model_scored:
            continue
        answered = [
            (Trial(case, reply), value)
            for case in yardstick.cases
            if (value := side.scores[metric.name][case.id].value) is not None
            and (reply := side.replies.get(case.id))
            and not is_refusal(reply)
        ]
        if values := _mismatched(metric, [trial for trial, _ in answered], context):
            matched[metric.name] = fmean(value for _, value in answered)
            mismatched[metric.name] = fmean(values)
    return matched, mismatched


def _mismatched(
    metric: Metric[Any], answered: Sequence[Trial], context: ScoringContext
) -> list[float]:
    # Shuffled, as neighbours often share a topic; by id, so that the next commit draws alike.
    ring = sorted(answered, key=lambda trial: digest(trial.case.id))
    trials = [
        Trial(other.case, trial.reply)
        for trial, other in pairwise([*ring, *ring[:1]])
        if set(trial.case.answers).isdisjoint(other.case.answers)
    ]
    try:
        measured = metric.measure(trials[:_PAIRS], context) if trials else []
    except RagEvalError:
        return []
    return [measurement.value for measurement in measured if measurement.value is not None]


# Follow-up questions are also asked alone, to show what their history is worth.


def score_without_history(
    scorer: Scorer, attempt: Manifest, yardstick: Yardstick
) -> dict[str, WithoutHistory]:
    """By case id. These scores stand beside the real ones, and enter no mean and no gate."""
    alone = [replace(case, history=()) for case in yardstick.cases if case.history]
    outcomes = scorer.attempts.replies(attempt).of(alone)
    asked = [case for case in alone if outcomes[case.id]]
    context = scorer.context(attempt)
    columns = [
        score_cases(metric, asked, outcomes, context, attempt.k) for metric in yardstick.metrics
    ]
    return {
        case.id: WithoutHistory(
            answer=reply.answer if (reply := outcomes[case.id][0].reply) else None,
            error=outcomes[case.id][0].error,
            scores=_values([column[index] for column in columns]),
        )
        for index, case in enumerate(asked)
    }


def summarize_follow_ups(rows: Sequence[CaseRow]) -> dict[str, FollowUpFigure]:
    pairs: dict[str, list[tuple[float, float]]] = {}
    for row in rows:
        for name, alone in row.without_history.scores.items() if row.without_history else ():
            if (value := row.scores[name].value) is not None:
                pairs.setdefault(name, []).append((value, alone))
    return {
        name: FollowUpFigure(
            fmean(score for score, _ in both), fmean(score for _, score in both), len(both)
        )
        for name, both in pairs.items()
    }


def _values(scores: Sequence[Score]) -> Mapping[str, float]:
    return {score.metric: score.value for score in scores if score.value is not None}


# Whether labels and returned ids speak of the same documents. If not, every score is a false 0.


_LOW_SHARE = 0.9
_REMEDY = "If they differ only in form, translate them with 'id_map'."


def resolve_ids(
    attempts: Attempts, attempt: Manifest, cases: Sequence[Case]
) -> tuple[IdResolution | None, list[str]]:
    """The shares that resolve to the corpus, where there is one, and warnings."""
    opened = attempts.replies(attempt)
    outcomes = opened.of(cases)
    replies = [
        (case, outcome.reply)
        for case in cases
        for outcome in outcomes[case.id][:1]
        if outcome.reply
    ]
    warnings, shares = [], None
    if by_path := opened.translation.by_path:
        example = min(by_path)
        warnings.append(
            f"Returned ids matched by path or file name and not by id: {len(by_path):,}, such as "
            f"'{example}' to '{by_path[example]}'. Set 'id_map' to make the rule explicit."
        )
    if attempt.corpus is not None:
        renames = opened.translation.renames
        known = {renames.get(id_, id_) for id_ in attempts.archive.document_ids(attempt.corpus)}
        labels = {id_ for case in cases for id_, grade in case.relevant.items() if grade > 0}
        returned = {
            source.id for _, reply in replies for source in reply.sources or () if source.id
        }
        shares = IdResolution(_share(labels, known), _share(returned, known))
        if shares.returned is not None and shares.returned < _LOW_SHARE:
            warnings.append(
                f"Only {shares.returned:.0%} of the returned ids are in the corpus: the target "
                f"returned '{min(returned - known)}', and the labels and the corpus have "
                f"'{min(labels & known or known)}'. {_REMEDY}"
            )
            return shares, warnings
    wanted: set[str] = set()
    got: set[str | None] = set()
    for case, reply in replies:
        if not is_labelled_by_text(case):
            ranking = rank(case, reply.sources)
            wanted.update(ranking.grades)
            got.update(ranking.ids)
            if not wanted.isdisjoint(ranking.ids):
                return shares, warnings
    unexplained = attempt.corpus is None or any(case.relevant_chunks for case in cases)
    if unexplained and wanted and any(got) and wanted.isdisjoint(got):
        warnings.append(
            f"No returned id is among the labels: the target returned '{min(filter(None, got))}', "
            f"and the labels have '{min(wanted)}'. {_REMEDY}"
        )
    return shares, warnings


def _share(ids: Collection[str], known: Collection[str]) -> float | None:
    return sum(id_ in known for id_ in ids) / len(ids) if ids else None
