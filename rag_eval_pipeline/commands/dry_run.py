"""The calls that a run would make, counted without making any."""

from typing import Any

from msgspec.structs import replace

from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.metrics.judged import AgainstReferences, JudgedMetric
from rag_eval_pipeline.metrics.model_judge import ModelJudge
from rag_eval_pipeline.metrics.points import COVERAGE
from rag_eval_pipeline.stages.attempts.asking import requests_for
from rag_eval_pipeline.stages.deciding.confirming import most_calls
from rag_eval_pipeline.stages.pipeline import Pipeline
from rag_eval_pipeline.stages.suite.ground_truth import source_documents


def count_calls(pipeline: Pipeline, commit: Commit) -> dict[str, int]:
    attempts, workspace = pipeline.scorer().attempts, pipeline.workspace
    counts = {"cases": len(attempts.suite.cases), "target_calls": 0}
    writing = 0
    if pipeline.plan.target and not workspace.options.rescore:
        system, wanted = attempts.system(commit), requests_for(attempts.suite)
        requests, replayed = len(wanted), sum(map(system.target.replayed_turns, wanted))
        counts["target_calls"] = requests * system.target.calls_per_request + replayed
        if again := most_calls(attempts.suite, attempts.suite.gates):
            counts["confirming_calls_at_most"] = again * system.target.calls_per_request
        if (corpus := system.read_corpus()) and getattr(system.target.options, "upload", None):
            counts["uploads_at_most"] = len(attempts.archive.document_ids(corpus))
        writing = (bool(system.writer) + bool(system.sampler)) * (requests + again)
    return counts | _model_calls(pipeline, writing)


def _model_calls(pipeline: Pipeline, writing: int) -> dict[str, int]:
    """What a target will say is unknown, so all but the ground truth are upper bounds."""
    suite, models = pipeline.scorer().suite, pipeline.models
    llm, judge = models.open_llm(), models.open_judge()
    counts, sources = {}, source_documents(pipeline.workspace.open_archive(), suite)
    if llm and sources and "answer" in suite.plan.layers:
        counts["ground_truth_calls"] = pipeline.reference_writer().count_calls(sources)
    if llm and llm.options.mode != "replay" and writing:
        counts["answering_calls"] = writing
    judged = [
        metric
        for metric in suite.metrics
        if isinstance(metric, JudgedMetric) and metric.own_judge(judge) is judge
    ]
    if judged and isinstance(judge, ModelJudge) and judge.model.options.mode != "replay":
        # A case that ground truth will give an answer to is judged against it.
        to_be, min_grade = {case.id for case, _ in sources}, suite.plan.config.min_grade
        cases = [
            replace(case, answers=("?",)) if case.id in to_be else case for case in suite.cases
        ]
        # Metrics that come from one reading share its call.
        applicable = {
            (case.id, _call_of(metric, judge))
            for metric in judged
            for case in cases
            if not metric.why_not_applicable(case, min_grade)
        }
        confirming = {gate.metric for gate in suite.gates if gate.confirms}
        again = most_calls(suite, suite.gates) * sum(metric in confirming for metric in judged)
        counts["judge_calls"] = suite.plan.repeats * len(applicable) + again
        if any(metric.task in judge.by_points for metric in judged):
            counts["judge_calls"] += sum(len(case.answers) for case in cases)
    assesses = suite.plan.config.unlabelled == "assess" or any(
        metric.family == "assessed" for metric in suite.metrics
    )
    if assesses and suite.plan.config.assessor == "llm" and llm and llm.options.mode != "replay":
        counts["assessor_calls"] = (
            suite.plan.repeats * len(suite.cases) + most_calls(suite, suite.gates)
        ) * suite.k
    return counts | {"model_calls_at_most": sum(counts.values())} if counts else {}


def _call_of(metric: JudgedMetric[Any], judge: ModelJudge) -> str:
    if not isinstance(metric, AgainstReferences):
        return metric.name
    return COVERAGE if metric.task in judge.by_points else metric.task
