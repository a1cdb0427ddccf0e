"""promptfoo's assertions that a model decides. Each is scored by the metric that asks the same."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from rag_eval_pipeline.errors import ModelError
from rag_eval_pipeline.inputs.golden.promptfoo import JUDGED
from rag_eval_pipeline.metrics.base import Measurement, Metric, ScoringContext, Trial
from rag_eval_pipeline.metrics.checks.assertions import with_members
from rag_eval_pipeline.metrics.checks.examined import Examined
from rag_eval_pipeline.metrics.refusals import is_refusal
from rag_eval_pipeline.metrics.table import make_metric
from rag_eval_pipeline.records import Check

# promptfoo's own. For the other kinds it has none that a reply could miss, so the metric's holds.
_USUAL_SIMILARITY = 0.75


def metric_of(kind: str) -> Metric[Any] | None:
    name = JUDGED.get(kind.removeprefix("not-"))
    return make_metric(name) if name else None


def judge_checks(examined: Sequence[Examined], context: ScoringContext) -> None:
    """Fills in each reply's `judged`. A kind is scored in one batch for all the replies."""
    by_kind: dict[str, list[tuple[Check, Examined]]] = defaultdict(list)
    for seen in examined:
        for check in with_members(seen.trial.case.checks):
            by_kind[check.type.removeprefix("not-")].append((check, seen))
    for kind, pairs in by_kind.items():
        if (metric := metric_of(kind)) is None:
            continue
        trials = [_as_trial(kind, check.value, seen.trial) for check, seen in pairs]
        try:
            measurements = metric.measure(trials, context)
        except ModelError as error:
            # The checks that need no model still count.
            measurements = [Measurement.error(error.cause)] * len(trials)
        usual = _USUAL_SIMILARITY if kind.startswith("similar") else metric.threshold or 0
        for (check, seen), measured in zip(pairs, measurements, strict=True):
            if kind == "context-faithfulness" and is_refusal(seen.trial.reply):
                measured = Measurement(1.0, note="A refusal claims nothing.")
            least = usual if check.threshold is None else check.threshold
            seen.judged[repr(check)] = (measured, least)


def _as_trial(kind: str, texts: Sequence[str] | None, trial: Trial) -> Trial:
    """With the assertion's texts as the case's references or rubric."""
    text = "\n".join(texts or ())
    case = replace(
        trial.case, answers=tuple(texts or ()), rubric=text, answerable=None, answer_origin="given"
    )
    if kind == "context-recall":
        # The sources recall the reference if they would support it as an answer.
        return Trial(case, replace(trial.reply, answer=text, abstained=False))
    return Trial(case, trial.reply)
