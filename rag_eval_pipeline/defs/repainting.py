"""Gives a commit's partition the colour and the links of its restated report."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from rag_eval_pipeline.defs.checks import check_results, check_specs
from rag_eval_pipeline.defs.metadata import describe, report_links
from rag_eval_pipeline.defs.partitions import COMMITS, PARTITION_SET
from rag_eval_pipeline.defs.resources import QUIET_RUN
from rag_eval_pipeline.defs.run_tags import VERDICT_TAG
from rag_eval_pipeline.reports.headline import headline
from rag_eval_pipeline.stages.pipeline import Pipeline
from rag_eval_pipeline.stages.results import ReportResult


def repaint(instance: dg.DagsterInstance, pipeline: Pipeline, result: ReportResult) -> None:
    """Only a run can change a partition's colour, so this makes one that does nothing else."""
    if not instance.has_dynamic_partition(PARTITION_SET, result.commit):
        return
    key, summary = dg.AssetKey([pipeline.plan.name, "report"]), result.summary
    metadata, links = describe(result, pipeline), report_links(result, pipeline)

    @dg.multi_asset(
        name="restate_report",
        specs=[dg.AssetSpec(key, partitions_def=COMMITS, skippable=True)],
        check_specs=check_specs(pipeline.plan),
    )
    def restate() -> Iterator[Any]:
        is_red = summary.verdict == "fail"
        if is_red:
            yield dg.AssetObservation(
                key, headline(summary, result.commit), metadata, result.commit
            )
        else:
            yield dg.MaterializeResult(asset_key=key, metadata=metadata)
        for check in check_results(pipeline.plan, summary):
            yield check.with_metadata({**check.metadata, **links})
        if is_red:
            raise dg.Failure(headline(summary, result.commit), links, allow_retries=False)

    dg.materialize_to_memory(
        [restate],
        run_config=QUIET_RUN,
        instance=instance,
        partition_key=result.commit,
        raise_on_error=False,
        tags={VERDICT_TAG: summary.verdict, "dagster/max_retries": "0"},
    )
