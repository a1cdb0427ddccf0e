"""rag-eval baseline"""

from pathlib import Path
from typing import Any

import click

from rag_eval_pipeline.cli import shared
from rag_eval_pipeline.commands import acceptance
from rag_eval_pipeline.commands.acceptance import update_baseline_file
from rag_eval_pipeline.errors import ConfigError, some_of
from rag_eval_pipeline.stages.deciding.baselines import baseline_file


@click.group()
def baseline() -> None:
    """Accept a commit, or write a committed baseline."""


@baseline.command()
@click.argument("ref")
@click.option(
    "--reason", required=True, help="Why the change is worth it; it is kept in the store."
)
@shared.config_option
@shared.suite_option
@shared.output_option
def accept(ref: str, reason: str, config: str | None, output: Path | None, **flags: Any) -> None:
    """Take REF's scores as the new level: it serves as a baseline, and becomes the anchor."""
    if not reason.strip():
        raise ConfigError("--reason is empty.", "Say why the change is worth it.")
    with shared.open_evaluation(config, **flags) as evaluation:
        commit = evaluation.commit(ref)
        suites = {name: pipeline.scorer().attempts for name, pipeline in evaluation.suites.items()}
        pools = {name: acceptance.acceptable_pool(one, commit) for name, one in suites.items()}
        for name, pool in pools.items():
            remarks = acceptance.accept(suites[name], pool, reason.strip())
            shared.say(f"accepted {commit.key[:10]}; later commits are held to it.", name, "bold")
            for remark in remarks:
                shared.say(remark)
            if gates := acceptance.still_failing(suites[name], commit):
                shared.show_warning(
                    f"Accepting moves no limit, so runs will still fail {some_of(gates, 10)}. "
                    "Mend the system, or change the gate."
                )
    shared.emit_json({"format": 1, "commit_sha": commit.key, "accepted": list(pools)}, output)


@baseline.command()
@click.option("--file", type=click.Path(dir_okay=False, path_type=Path), help="Where to write it.")
@shared.config_option
@shared.suite_option
@shared.commit_option
@shared.output_option
def update(file: Path | None, config: str | None, output: Path | None, **flags: Any) -> None:
    """Write each case's scores to a file that you commit. Refused when CI is set."""
    with shared.open_evaluation(config, **flags) as evaluation:
        paths = {
            name: file
            or baseline_file(pipeline.plan)
            or evaluation.config.folder / f"{name}.baseline.json"
            for name, pipeline in evaluation.suites.items()
        }
        if len(set(paths.values())) < len(paths):
            raise ConfigError(
                "Several suites would write the same baseline file.",
                "Pick one with --suite, or put {suite} in 'baseline.file'.",
            )
        for name, pipeline in evaluation.suites.items():
            changed = update_baseline_file(pipeline.scorer(), evaluation.commit(), paths[name])
            shared.say(
                f"{paths[name]} {'was written' if changed else 'is unchanged'}.", name, "bold"
            )
            if baseline_file(pipeline.plan) is None:
                shared.say(f"To hold runs to it, add to the suite: baseline: {paths[name].name}")
    shared.emit_json(
        {"format": 1, "files": {name: str(one) for name, one in paths.items()}}, output
    )
