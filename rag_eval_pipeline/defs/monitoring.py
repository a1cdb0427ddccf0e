"""The job that the schedule runs. It has no assets, so it paints no commit's partition."""

import dagster as dg

from rag_eval_pipeline.config import Config
from rag_eval_pipeline.defs.partitions import COMMITS
from rag_eval_pipeline.defs.resources import LoggedProgress
from rag_eval_pipeline.defs.run_tags import VERDICT_TAG
from rag_eval_pipeline.errors import RagEvalError
from rag_eval_pipeline.reports.headline import headline
from rag_eval_pipeline.stages.evaluation import Evaluation
from rag_eval_pipeline.stages.run_options import RunOptions

MONITOR_JOB = "monitor"


def build_monitor_job(
    config: Config, options: RunOptions, name: str = MONITOR_JOB
) -> dg.JobDefinition:
    watching = options.model_copy(update={"monitor": True, "rescore": False, "baseline": None})

    @dg.op(
        name=f"{name}_suites",
        description="Asks each suite's target, as `rag-eval run --monitor` does.",
    )
    def monitor(context: dg.OpExecutionContext) -> None:
        with Evaluation(config, watching, LoggedProgress(context.log)) as evaluation:
            try:
                commit = evaluation.commit(
                    context.partition_key if context.has_partition_key else None
                )
                evaluation.check(commit)
                evaluation.monitor(commit)
            except RagEvalError as error:
                raise dg.Failure(str(error), allow_retries=False) from None
            run = evaluation.summary(commit.key)
        context.instance.add_run_tags(context.run.run_id, {VERDICT_TAG: run.verdict})
        lines = [f"{suite}: {headline(found, commit.key)}" for suite, found in run.suites.items()]
        reports = {
            suite: found.reports.get("report.html", "") for suite, found in run.suites.items()
        }
        if run.exit_code:
            raise dg.Failure("\n".join(lines), reports, allow_retries=False)
        context.log.info("\n".join([*lines, *reports.values()]))

    @dg.job(
        name=name,
        description="Holds a commit's system, as it answers now, to the level that it earned.",
        partitions_def=COMMITS,
        executor_def=dg.in_process_executor,
    )
    def job() -> None:
        monitor()

    return job
