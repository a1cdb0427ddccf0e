"""rag-eval cases"""

import click

from rag_eval_pipeline.cli.cases.add import add
from rag_eval_pipeline.cli.cases.new_file import generate, import_
from rag_eval_pipeline.cli.cases.reading import check, show


@click.group(commands=[show, check, add, generate, import_])
def cases() -> None:
    """Show, check, add, draft and import golden cases."""
