"""The metric `checks`."""

import json
from collections.abc import Sequence
from functools import cache

from rag_eval_pipeline.inputs.patterns import RanAway
from rag_eval_pipeline.inputs.problems import Unreadable
from rag_eval_pipeline.metrics.base import (
    Measurement,
    Metric,
    MetricOptions,
    ScoringContext,
    Trial,
)
from rag_eval_pipeline.metrics.checks.assertions import asserted, judge_checks
from rag_eval_pipeline.metrics.checks.examined import CannotLook, Examined
from rag_eval_pipeline.metrics.checks.own import OWN, NotCheckable
from rag_eval_pipeline.records import FILTER, ON_CALLS, Case, Check

CHECKS = "checks"


class Checks(Metric[MetricOptions]):
    """1 where all of a case's checks hold in every reply to it, else 0."""

    layer = "answer"
    family = "checks"
    default_threshold = 1.0
    worst_reply_counts = True

    def why_not_applicable(self, case: Case, min_grade: int) -> str | None:
        return None if case.checks else "the case has no checks"

    def measure(self, trials: Sequence[Trial], context: ScoringContext) -> list[Measurement]:
        @cache
        def ids_are_known() -> bool:
            corpus = context.documents()
            returned = (source.id for trial in trials for source in trial.reply.sources or ())
            return corpus is None or any(id_ in corpus for id_ in returned)

        @cache
        def corpus_fields() -> set[str]:
            documents = (context.documents() or {}).values()
            return {name for document in documents for name in document.metadata}

        has_any_step = cache(lambda: any(trial.reply.steps for trial in trials))
        # A pattern that ran away is not tried again: it would cost its time limit in every case.
        stopped: dict[str, str] = {}
        examined = [
            Examined(trial, context, ids_are_known, has_any_step, corpus_fields) for trial in trials
        ]
        judge_checks(examined, context)
        return [_measure(seen, stopped) for seen in examined]


def _measure(seen: Examined, stopped: dict[str, str]) -> Measurement:
    """A broken check settles the case, even where another could not look."""
    broken, unchecked, passed_over, kept_to = [], [], [], []
    for check in seen.trial.case.checks:
        try:
            if stopped and repr(check) in stopped:
                raise RanAway(stopped[repr(check)])
            if (wrong := OWN.get(check.type, asserted)(check, seen)) is not None:
                broken.append(f"{_named(check)}: {wrong}")
            elif check.type == FILTER:
                kept_to.append(f"no result is outside the {_named(check)}")
        except NotCheckable as reason:
            passed_over.append(str(reason))
        except (CannotLook, RanAway, Unreadable) as error:
            unchecked.append(f"{_named(check)} could not be checked: {error}")
            if isinstance(error, RanAway):
                stopped[repr(check)] = str(error)
    if broken:
        return Measurement(0.0, note="; ".join(broken + unchecked))
    if unchecked:
        return Measurement.error("; ".join(unchecked))
    if len(passed_over) == len(seen.trial.case.checks):
        return Measurement.not_applicable("; ".join(passed_over))
    detail = {FILTER: len(kept_to)} if kept_to else {}
    return Measurement(1.0, note="; ".join(kept_to + passed_over), detail=detail)


def _named(check: Check) -> str:
    """Such as `must_contain '25 days'` and `latency(200)`."""
    name = check.type if check.threshold is None else f"{check.type}({check.threshold:g})"
    if check.type in (FILTER, *ON_CALLS) and isinstance(check.value, dict):
        return f"{name} {json.dumps(check.value, ensure_ascii=False)[:120]}"
    parts = [check.value] if isinstance(check.value, str) else check.value
    if isinstance(parts, list) and all(isinstance(part, str) for part in parts):
        text = " ".join("', '".join(parts).split())
        return f"{name} '{text[:80]}{'…' * (len(text) > 80)}'"
    return name
