"""rag-eval ui: starts Dagster, and beside it a server for the reports."""

import os
import signal
import sys
from pathlib import Path
from typing import IO, cast

import click

from rag_eval_pipeline.cli import shared
from rag_eval_pipeline.libraries import require


@click.command()
@shared.config_option
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", default=3000, show_default=True)
def ui(config: str | None, host: str, port: int) -> None:
    """Open Dagster on the instance that `rag-eval run` uses, with HEAD ready to pick."""
    from rag_eval_pipeline.commands.report_server import start_serving
    from rag_eval_pipeline.defs import build_definitions
    from rag_eval_pipeline.defs.execute import instance_folder, open_instance
    from rag_eval_pipeline.defs.partitions import register, sort_partitions
    from rag_eval_pipeline.store.folder import FolderStore

    require("ui", "Dagster's UI")
    with shared.open_evaluation(config) as evaluation:
        # A mistake in the configuration is told here, not as a failed code location.
        build_definitions(evaluation.config, evaluation.options)
        with open_instance(evaluation.config) as instance:
            for commit in (evaluation.work_tree.sha, evaluation.commit().key):
                if commit:
                    register(instance, commit)
            if evaluation.repository:
                sort_partitions(instance, evaluation.repository)
        if isinstance(store := evaluation.open_store(), FolderStore):
            reports = start_serving(store.root)
            # Dagster takes this process over, and holds the pipe open until it stops.
            os.set_inheritable(cast(IO[bytes], reports.stdin).fileno(), True)
        variables = {
            "DAGSTER_HOME": str(instance_folder(evaluation.config)),
            "RAG_EVAL_CONFIG": str(evaluation.config.path),
            "PYTHONWARNINGS": os.environ.get("PYTHONWARNINGS", "ignore:Function `dev_command`"),
        }
    shared.say(f"http://{host}:{port} (Ctrl-C stops it)", "Dagster is starting at", "bold")
    command = [sys.executable, "-m", "dagster", "dev", "-m", "rag_eval_pipeline.definitions"]
    command += ["--working-directory", str(Path.cwd()), "--host", host, "--port", str(port)]
    # A shell starts a background job with SIGINT ignored, and Dagster stops its parts by it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execve(sys.executable, [*command, "--log-level", "warning"], os.environ | variables)
