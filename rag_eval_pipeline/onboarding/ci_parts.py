"""Which optional libraries a configuration will use. Nothing is contacted or downloaded."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rag_eval_pipeline.config import Config
from rag_eval_pipeline.errors import RagEvalError
from rag_eval_pipeline.inputs.sources import local_path
from rag_eval_pipeline.metrics.assessors import LocalAssessor
from rag_eval_pipeline.metrics.base import Metric
from rag_eval_pipeline.metrics.judged import JudgedMetric
from rag_eval_pipeline.metrics.local_judge.judge import Local
from rag_eval_pipeline.metrics.ranking import RankingMetric
from rag_eval_pipeline.metrics.table import make_metric
from rag_eval_pipeline.onboarding.ci_needs import find_needs
from rag_eval_pipeline.records import Case
from rag_eval_pipeline.stages.suite.cases import load_cases
from rag_eval_pipeline.stages.suite.corpus import read_corpus
from rag_eval_pipeline.stages.suite.ground_truth import answer_sources
from rag_eval_pipeline.stages.suite.models import SuiteModels
from rag_eval_pipeline.stages.suite.plan import SuitePlan, plan_suites
from rag_eval_pipeline.stages.suite.suite import metrics_for
from rag_eval_pipeline.stages.workspace import Workspace
from rag_eval_pipeline.targets.reference.options import ReferenceOptions

_LIST_THEM = "; list its 'metrics' if it needs no model"


def find_parts(config: Config) -> dict[str, str]:
    """The parts and extras that `rag-eval run` needs, each with what it is for."""
    parts = dict.fromkeys(find_needs(config).parts, config.path.name)
    # The real store may need a key that the job's install step does not have.
    with TemporaryDirectory(prefix="rag-eval-") as scratch:
        moved = config.working_in(Path(scratch)).model_copy(update={"store": f"{scratch}/store"})
        with Workspace(moved) as workspace:
            for plan in plan_suites(config):
                if use := next(_local_models(workspace, plan), None):
                    return parts | {"models": f"'{plan.name}': {use}"}
    return parts


def _local_models(workspace: Workspace, plan: SuitePlan) -> Iterator[str]:
    """What would run a model on this machine."""
    if plan.target is None:
        return
    models, target = SuiteModels(workspace, plan.config, plan.entry), plan.target.options
    if isinstance(target, ReferenceOptions) and (target.retriever != "bm25" or target.rerank_model):
        yield "the built-in system"
    yield from (name for name, metric in plan.metrics.items() if _is_local(metric, models))
    if plan.config.metrics is not None:
        yield from _assessor(plan, plan.metrics.values(), models)
        return
    # The labels decide the other metrics.
    if (cases := _cases(workspace, plan)) is None:
        yield f"its cases cannot be read yet{_LIST_THEM}"
        return
    for metric in metrics_for(plan, cases):
        if _is_local(metric, models):
            yield f"{metric.name}, a default for its cases{_LIST_THEM}"
    # A BEIR set's cases are not read here, but they are known to have relevance labels.
    ranked = metrics_for(plan, cases) if cases else [make_metric("MRR"), *plan.metrics.values()]
    yield from _assessor(plan, ranked, models)
    unanswered = not cases or any(answer_sources(case, plan.config.min_grade) for case in cases)
    if plan.corpus and models.llm and unanswered:
        yield f"bert_f1, a default for the reference answers that 'llm' writes{_LIST_THEM}"


def _assessor(
    plan: SuitePlan, metrics: Iterable[Metric[Any]], models: SuiteModels
) -> Iterator[str]:
    """Without it, CI would fail a commit that a laptop finds to be waiting for labels."""
    gated = [gate.metric for gate in plan.gates] + list(metrics) * plan.has_default_gates
    assesses = plan.config.unlabelled == "assess" and isinstance(models.assessor, LocalAssessor)
    if assesses and any(isinstance(metric, RankingMetric) for metric in gated):
        yield "the assessor, for a ranking gate that fails; 'unlabelled: count' needs none"


def _is_local(metric: Metric[Any], models: SuiteModels) -> bool:
    if isinstance(metric, JudgedMetric):
        return isinstance(metric.own_judge(models.judge), Local)
    if metric.family == "assessed":
        return isinstance(models.assessor, LocalAssessor)
    return metric.model_scored


def _cases(workspace: Workspace, plan: SuitePlan) -> Sequence[Case] | None:
    """None where they are not in the checkout. Those of a BEIR set have only relevance labels."""
    source = plan.cases or plan.corpus
    if source and source.source.startswith("beir:"):
        return []
    named = [source and source.source, plan.cases and plan.cases.topics]
    fetched = any("://" in name for name in named if isinstance(name, str))
    if source is None or fetched or local_path(source, workspace.config.folder) is None:
        return None
    try:
        own = plan.corpus if plan.cases is None else None
        corpus = read_corpus(workspace, plan, own) if own else None
        return workspace.cases(load_cases(workspace, plan, corpus).content)
    except RagEvalError:
        return None
