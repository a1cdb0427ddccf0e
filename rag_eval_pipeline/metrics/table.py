"""The table of metrics, and which of them a set of labels calls for."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.inputs.feedback import TO_REVIEW
from rag_eval_pipeline.libraries import PluginTable
from rag_eval_pipeline.metrics.base import Metric
from rag_eval_pipeline.metrics.functions import FunctionMetric
from rag_eval_pipeline.metrics.judged import Rubric
from rag_eval_pipeline.metrics.ranking import grades_of
from rag_eval_pipeline.options import parse_options
from rag_eval_pipeline.records import Case, has_written_checks

METRICS = PluginTable(
    "metric",
    "rag_eval_pipeline.metrics",
    {
        "nDCG": "rag_eval_pipeline.metrics.ranking:Ndcg",
        "Recall": "rag_eval_pipeline.metrics.ranking:Recall",
        "CappedRecall": "rag_eval_pipeline.metrics.ranking:CappedRecall",
        "Precision": "rag_eval_pipeline.metrics.ranking:Precision",
        "Hit": "rag_eval_pipeline.metrics.ranking:Hit",
        "MRR": "rag_eval_pipeline.metrics.ranking:ReciprocalRank",
        "MAP": "rag_eval_pipeline.metrics.ranking:AveragePrecision",
        "Judged": "rag_eval_pipeline.metrics.assessed:Judged",
        "assessed_relevance": "rag_eval_pipeline.metrics.assessed:AssessedRelevance",
        "exact_match": "rag_eval_pipeline.metrics.similarity:ExactMatch",
        "token_f1": "rag_eval_pipeline.metrics.similarity:TokenF1",
        "bert_f1": "rag_eval_pipeline.metrics.similarity:BertF1",
        "sentence_bert_cosine": "rag_eval_pipeline.metrics.similarity:SentenceCosine",
        "retrieval_coverage": "rag_eval_pipeline.metrics.coverage:RetrievalCoverage",
        "citation_validity": "rag_eval_pipeline.metrics.citations:CitationValidity",
        "cited": "rag_eval_pipeline.metrics.citations:Cited",
        "abstention": "rag_eval_pipeline.metrics.refusals:Abstention",
        "false_refusal": "rag_eval_pipeline.metrics.refusals:FalseRefusal",
        "false_answer": "rag_eval_pipeline.metrics.refusals:FalseAnswer",
        "answer_correctness": "rag_eval_pipeline.metrics.judged:AnswerCorrectness",
        "answer_outcome": "rag_eval_pipeline.metrics.judged:AnswerOutcome",
        "answer_coverage": "rag_eval_pipeline.metrics.judged:AnswerCoverage",
        "faithfulness": "rag_eval_pipeline.metrics.judged:Faithfulness",
        "citation_support": "rag_eval_pipeline.metrics.citations:CitationSupport",
        "answer_relevance": "rag_eval_pipeline.metrics.judged:AnswerRelevance",
        "context_relevance": "rag_eval_pipeline.metrics.judged:ContextRelevance",
        "latency_ms": "rag_eval_pipeline.metrics.budgets:ReplyTime",
        "first_token_ms": "rag_eval_pipeline.metrics.budgets:FirstToken",
        "input_tokens": "rag_eval_pipeline.metrics.budgets:Tokens",
        "output_tokens": "rag_eval_pipeline.metrics.budgets:Tokens",
        "cost": "rag_eval_pipeline.metrics.budgets:Cost",
        "checks": "rag_eval_pipeline.metrics.checks.metric:Checks",
        "rubric": "rag_eval_pipeline.metrics.judged:Rubric",
    },
)

_WITHOUT_LABELS = ("assessed_relevance@10",)
_DEFAULTS: Sequence[tuple[Callable[[Case], object], Sequence[str]]] = (
    (grades_of, ("nDCG@10", "Recall@10", "CappedRecall@10", "Hit@10", "MRR")),
    (
        lambda case: case.answers and case.answer_origin != "extracted",
        ("exact_match", "token_f1", "bert_f1", "sentence_bert_cosine"),
    ),
    (
        lambda case: case.answers and case.answer_origin != "extracted",
        ("answer_correctness", "answer_coverage", "answer_outcome"),
    ),
    (lambda case: case.required_evidence, ("retrieval_coverage", "citation_validity")),
    (lambda case: case.answerable is not None, ("abstention", "false_refusal", "false_answer")),
    (lambda case: TO_REVIEW in case.tags, _WITHOUT_LABELS),
    (lambda case: case.rubric, ("rubric",)),
)
# A key that makes a metric of the user's own, whatever it is called.
OWN_KINDS: dict[str, type[Metric[Any]]] = {"function": FunctionMetric, "rubric": Rubric}
# answers.json holds both values for every question, so the first brings the second with it.
COMPANIONS = {"bert_f1": "sentence_bert_cosine"}


def make_metric(
    entry: str | Mapping[str, Any], where: str = "metrics", folder: Path = Path()
) -> Metric[Any]:
    """From a name such as "ndcg@10", or a mapping of `name` and the metric's options."""
    given = {"name": entry} if isinstance(entry, str) else dict(entry)
    if "name" not in given:
        raise ConfigError(
            f"{where}: a metric with options needs a 'name'.",
            "Write it as {name: Recall@10, threshold: 0.5}.",
        )
    base, at, cut = (part.strip() for part in str(given.pop("name")).partition("@"))
    if key := next((key for key in OWN_KINDS if key in given), None):
        base, at, kind = _own_name(f"{base}{at}{cut}", key, where), "", OWN_KINDS[key]
    else:
        base, kind = METRICS.load(base, where)
    if at and kind.cutoff == "never":
        raise ConfigError(f"{where}: {base} takes no cut-off.", f"Write '{base}'.")
    if (at or kind.cutoff == "required") and not re.fullmatch(r"[1-9][0-9]{0,5}", cut):
        raise ConfigError(
            f"{where}: {base} needs a cut-off of 1 or more.", f"Write it as '{base}@10'."
        )
    name = f"{base}@{cut}" if at else base
    options = parse_options(kind.options_type, given, f"{where}.{name}")
    metric: Metric[Any] = kind(name, options, int(cut) if at else None)
    metric.folder = folder
    _check_threshold(metric, where)
    return metric


def _own_name(name: str, key: str, where: str) -> str:
    """Gates, stored scores and the diagnosis all find a metric by its name."""
    taken = {known.casefold() for known in METRICS.built_in}
    if name.partition("@")[0].casefold() in taken and name != key:
        raise ConfigError(f"{where}: '{name}' is a built-in metric.", "Give yours another name.")
    if not re.fullmatch(r"\w[\w .@-]{0,63}", name):
        raise ConfigError(
            f"{where}: '{name}' cannot be the name of a metric.",
            "Use letters, digits, spaces, '_' and '-', as in {name: words, function: ...}.",
        )
    return name


def _check_threshold(metric: Metric[Any], where: str) -> None:
    """One off the scale, such as a percentage, would pass every case or none."""
    chosen, top = metric.options.threshold, math.inf if metric.highest is None else metric.highest
    if chosen is not None and not metric.lowest <= chosen <= top:
        raise ConfigError(
            f"{where}.{metric.name}: a threshold of {chosen:g} is outside the metric's range, "
            f"{metric.lowest:g} to {top:g}.",
            "Give it on that scale, not as a percentage.",
        )


def default_metrics(cases: Sequence[Case], k: int | None = None) -> list[Metric[Any]]:
    """Those that the labels call for, no deeper than `k`. Bare questions get the assessor's."""
    wanted = [names for labelled, names in _DEFAULTS if any(map(labelled, cases))]
    if cases and not wanted and not has_written_checks(cases):
        wanted = [_WITHOUT_LABELS]
    cut = f"@{min(k or 10, 10)}"
    metrics = [make_metric(name.replace("@10", cut)) for names in wanted for name in names]
    for metric in metrics:
        metric.is_named = False
    return metrics
