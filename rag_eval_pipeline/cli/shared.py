"""What the commands have in common: flags, the console, and where JSON goes."""

import sys
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
from rich import progress as bars
from rich.console import Console
from rich.text import Text

from rag_eval_pipeline.credentials import redact
from rag_eval_pipeline.credentials.withheld import reveal
from rag_eval_pipeline.errors import RagEvalError, printable
from rag_eval_pipeline.progress import Advance, Progress

if TYPE_CHECKING:
    from rag_eval_pipeline.stages.evaluation import Evaluation


CommandT = TypeVar("CommandT", bound=Callable[..., Any])

config_option = click.option(
    "--config",
    metavar="FILE",
    help="Default: RAG_EVAL_CONFIG, the nearest rag-eval.yaml, the bundled suite.",
)
suite_option = click.option("--suite", multiple=True, help="Only this suite; can be repeated.")
commit_option = click.option("--commit", metavar="REF", help="Default: COMMIT_SHA, then HEAD.")
output_option = click.option(
    "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write the JSON here too."
)


def _void(context: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    if path:
        from rag_eval_pipeline.stages.output import void_output

        void_output(path=path)
    return path


# For a command that gives a verdict: if it is cancelled, no earlier pass stays in the file.
verdict_output_option = click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    callback=_void,
    help="Write the JSON here too.",
)
force_download_option = click.option(
    "--force-download", is_flag=True, help="Download the corpus again, even if it is cached."
)
# Logs of CI jobs have no width, and wrapping them at 80 columns breaks tables and paths.
_WIDTH_OF_A_LOG = 160
_LOG_EVERY_S = 10


def together(*flags: Callable[[Any], Any]) -> Callable[[CommandT], CommandT]:
    """One decorator for several flags, which --help lists in this order."""

    def decorate(command: CommandT) -> CommandT:
        for flag in reversed(flags):
            command = flag(command)
        return command

    return decorate


model_options = together(
    click.option(
        "--provider",
        metavar="NAME",
        help="ollama, anthropic, azure, bedrock or openai; to judge, local.",
    ),
    click.option("--model", metavar="NAME", help="The provider's model."),
    click.option(
        "--llm-mode",
        type=click.Choice(["reuse", "record", "replay"]),
        help="Reuse recorded replies (the default), record afresh, or never call.",
    ),
    click.option(
        "--max-calls", type=click.IntRange(0), metavar="N", help="Stop after N model calls."
    ),
)


@cache
def console() -> Console:
    """People read stderr. Nothing printed here is taken as markup."""
    width = None if sys.stderr.isatty() else _WIDTH_OF_A_LOG
    return Console(stderr=True, markup=False, emoji=False, highlight=False, width=width)


def say(text: str, label: str = "", style: str = "") -> None:
    """Print a message, which may hold users' text, on stderr."""
    shown = printable(reveal(redact(text)))
    console().print(Text.assemble((label and f"{label} ", style), shown), soft_wrap=True)


def show_warning(text: str) -> None:
    say(text, "Warning:", "yellow")


def show_error(error: Exception | str, with_traceback: bool = False) -> None:
    if with_traceback and isinstance(error, Exception):
        say("".join(traceback.format_exception(error)))
    say(explain(error), "Error:", "bold red")


def explain(error: Exception | str) -> str:
    """The error's message without secrets. A bug of ours also says how to get its traceback."""
    if isinstance(error, RagEvalError | str):
        return redact(str(error))
    return redact(
        f"Unexpected {type(error).__name__}: {error}. Set RAG_EVAL_DEBUG=1 to see the traceback."
    )


def emit_json(document: object, output: Path | None = None) -> None:
    """JSON goes to --output, and to stdout when that is not a terminal."""
    from rag_eval_pipeline.stages.output import write_output
    from rag_eval_pipeline.store.documents import encode_document

    if not sys.stdout.isatty():
        click.echo(encode_document(document), nl=False)
    if output:
        write_output(output, document)


@contextmanager
def open_evaluation(config: str | None, **flags: Any) -> Iterator["Evaluation"]:
    """The configured suites, with progress bars. `flags` are fields of RunOptions."""
    from rag_eval_pipeline.config import load_config
    from rag_eval_pipeline.stages.evaluation import Evaluation
    from rag_eval_pipeline.stages.run_options import RunOptions

    options = RunOptions.from_environment(**flags)
    with Evaluation(load_config(config), options, ProgressBars(console())) as evaluation:
        yield evaluation


class ProgressBars(Progress):
    """Bars on a terminal, and a line every few seconds in a log."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._bars = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TimeElapsedColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
        )

    @contextmanager
    def task(self, description: str, total: int | None = None) -> Iterator[Advance]:
        if not self._console.is_terminal:
            yield self._logged(description, total)
            return
        task = self._bars.add_task(description, total=total)
        self._bars.start()
        try:
            yield lambda done: self._bars.advance(task, done)
        finally:
            self._bars.remove_task(task)
            if not self._bars.tasks:
                self._bars.stop()

    def _logged(self, description: str, total: int | None) -> Advance:
        done, due = 0, time.monotonic() + _LOG_EVERY_S

        def advance(units: int) -> None:
            nonlocal done, due
            done += units
            if time.monotonic() >= due:
                due = time.monotonic() + _LOG_EVERY_S
                self._console.print(
                    f"{description}: {done:,}" + (f" of {total:,}" if total else "")
                )

        return advance


def show_usage(usage: Mapping[str, Mapping[str, int]]) -> None:
    """A line for each model, with what it was used for."""
    for name, counts in usage.items():
        say(f"{name}: {listed_counts(counts)}")


def listed_counts(counts: Mapping[str, int]) -> str:
    """Such as "calls: 3, input tokens: 1,200"."""
    return ", ".join(f"{kind.replace('_', ' ')}: {count:,}" for kind, count in counts.items())
