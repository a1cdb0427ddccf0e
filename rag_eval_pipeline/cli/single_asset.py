"""rag-eval generate and rag-eval upload, which each materialize one asset of every suite."""

from pathlib import Path
from typing import Any, TypeVar

import click

from rag_eval_pipeline.cli import shared
from rag_eval_pipeline.errors import RagEvalError, StoreError
from rag_eval_pipeline.stages.evaluation import Evaluation
from rag_eval_pipeline.stages.results import GroundTruthResult, MappingResult, StageResult


@click.command()
@shared.config_option
@shared.suite_option
@shared.model_options
@shared.force_download_option
@shared.output_option
def generate(config: str | None, output: Path | None, **flags: Any) -> None:
    """Materialize only the ground truth, and export it as ground_truth.json.

    Missing answers are written by the configured model, or else by Ollama. If none is named and
    Ollama is not running, sentences are extracted from the relevant documents instead.
    """
    with shared.open_evaluation(config, **flags) as evaluation:
        for pipeline in evaluation.suites.values():
            pipeline.generating = True
            pipeline.models.open_llm_or_ollama()
        results = _materialize_only(evaluation, "ground_truth", GroundTruthResult)
        usage = {name: pipeline.models.usage() for name, pipeline in evaluation.suites.items()}
    for suite, result in results.items():
        counts = ", ".join(f"{count:,} {origin}" for origin, count in result.origins.items())
        shared.say(f"reference answers: {counts}. Written to {result.export}", suite, "bold")
        shared.show_usage(usage[suite])
    suites = {
        name: {"answers": result.origins, "export": result.export, "usage": usage[name]}
        for name, result in results.items()
    }
    shared.emit_json({"format": 1, "suites": suites}, output)


@click.command()
@shared.config_option
@shared.suite_option
@shared.commit_option
@shared.force_download_option
@shared.output_option
def upload(config: str | None, output: Path | None, **flags: Any) -> None:
    """Give the target the corpus, and record which id each document has there."""
    with shared.open_evaluation(config, **flags) as evaluation:
        results = _materialize_only(evaluation, "upload_mapping", MappingResult)
    for suite, result in results.items():
        shared.say(
            ", ".join(f"{name}: {count:,}" for name, count in result.counts.items()), suite, "bold"
        )
        if result.binding == "launched":
            shared.say("The commit's system was started, became ready, and was stopped again.")
        for place in result.exports.values():
            shared.say(f"Written to {place}")
    suites = {
        name: {**result.counts, "exports": result.exports} for name, result in results.items()
    }
    shared.emit_json({"format": 1, "suites": suites}, output)


ResultT = TypeVar("ResultT", bound=StageResult)


def _materialize_only(
    evaluation: Evaluation, asset: str, kind: type[ResultT]
) -> dict[str, ResultT]:
    """Each suite's result; the first failure is raised."""
    for pipeline in evaluation.suites.values():
        pipeline.scorer()
    from rag_eval_pipeline.defs.execute import materialize

    materialize(evaluation, evaluation.commit(), asset)
    for result in evaluation.results.values():
        for warning in result.warnings:
            shared.show_warning(warning)
        if result.error:
            raise RagEvalError(result.error)
    if problem := evaluation.open_store().unpublished():
        raise StoreError(problem)
    found = {suite: evaluation.results.get((suite, asset)) for suite in evaluation.suites}
    return {suite: result for suite, result in found.items() if isinstance(result, kind)}
