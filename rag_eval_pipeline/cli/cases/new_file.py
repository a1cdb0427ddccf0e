"""rag-eval cases generate and rag-eval cases import, which write a new golden set."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import click
import msgspec
import yaml

from rag_eval_pipeline.cli import shared
from rag_eval_pipeline.cli.cases.reading import name_value_pairs
from rag_eval_pipeline.cli.shared import model_options, show_usage
from rag_eval_pipeline.commands.drafting import Drafter
from rag_eval_pipeline.commands.importing import LONGEST_QUESTION, ImportSummary, import_cases
from rag_eval_pipeline.config import bundled_config_path
from rag_eval_pipeline.errors import ConfigError, InputError, ModelError, counted
from rag_eval_pipeline.inputs.cases import CasesOptions, read_cases
from rag_eval_pipeline.inputs.corpus import CorpusOptions, open_corpus
from rag_eval_pipeline.inputs.feedback import THUMBS_DOWN, THUMBS_UP
from rag_eval_pipeline.inputs.logs.files import QueryLog, read_log
from rag_eval_pipeline.local_files import write_whole
from rag_eval_pipeline.options import parse_options
from rag_eval_pipeline.records import Case, Document
from rag_eval_pipeline.stages.evaluation import Evaluation
from rag_eval_pipeline.stages.suite.models import SuiteModels
from rag_eval_pipeline.store.documents import encode_document

# The kinds take turns in this order, which makes three in five single-passage.
_MIX = ("single", "multi-hop", "unanswerable", "single", "single")


@click.command()
@click.argument("corpus", required=False)
@click.option("--count", type=click.IntRange(1), default=20, help="How many cases. Default: 20.")
@click.option(
    "--kind", multiple=True, type=click.Choice(_MIX[:3]), help="Only this kind; can be repeated."
)
@click.option("--seed", type=int, default=0, help="Another seed picks other passages.")
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    default="drafted-cases.yaml",
    help="A new .yaml, .json or .jsonl file. Default: drafted-cases.yaml.",
)
@shared.config_option
@shared.suite_option
@model_options
def generate(
    corpus: str | None,
    count: int,
    kind: tuple[str, ...],
    seed: int,
    output: Path,
    config: str | None,
    **flags: Any,
) -> None:
    """Draft a golden set from CORPUS, or from the suite's, with a language model.

    Each evidence quote is checked against the corpus, and duplicates are dropped. With no
    provider named, the model is Ollama's.
    """
    _check_new(output)
    wanted = Counter(islice(cycle([name for name in _MIX if not kind or name in kind]), count))
    with shared.open_evaluation(config, **flags) as evaluation:
        models, documents = _inputs(evaluation, corpus)
        models.open_llm_or_ollama().check()
        drafter = Drafter(models.open_llm_or_ollama(), documents, seed)
        drafter.draft(wanted)
    dropped = ", ".join(f"{number:,} {why}" for why, number in drafter.dropped.most_common())
    show_usage(models.usage())
    if drafter.failure:
        # No file, so that the same command goes on from the recordings.
        raise ModelError(
            f"Drafting stopped after {counted(len(drafter.cases), 'case')}. "
            f"{drafter.failure.cause}",
            drafter.failure.remedy,
        )
    if not drafter.cases:
        raise ModelError(
            f"No case could be drafted ({dropped or 'the corpus has no passage for that kind'}).",
            "Try a larger model, another --kind or another --seed.",
        )
    _write_cases(output, drafter.cases)
    made = Counter(case.tags[-1] for case in drafter.cases)
    kinds = ", ".join(f"{made[name]:,} {name}" for name in wanted)
    shared.say(
        f"Drafted {counted(made.total(), 'case')} in {output}: {kinds}. "
        f"Dropped: {dropped or 'none'}."
    )
    if made.total() < count:
        shared.show_warning(f"That is fewer than the {count:,} asked for.")
    shared.say("They are model-generated: read them before you gate on them.")
    summary = {"file": str(output), "cases": made, "dropped": drafter.dropped}
    shared.emit_json({"format": 1, **summary, "usage": models.usage()})


def _inputs(evaluation: Evaluation, corpus: str | None) -> tuple[SuiteModels, Iterable[Document]]:

    pipeline, *others = {suite.plan.entry: suite for suite in evaluation.suites.values()}.values()
    if corpus:
        options = parse_options(CorpusOptions, corpus, "CORPUS")
        opened = open_corpus(options, Path.cwd(), progress=evaluation.progress)
        return SuiteModels(evaluation) if others else pipeline.models, opened.documents()
    if others:
        raise ConfigError("There are several suites.", "Name one with --suite, or give a CORPUS.")
    if evaluation.config.path == bundled_config_path() or (own := pipeline.corpus()) is None:
        raise InputError("There is no corpus to draft from.", "Give a CORPUS, such as a folder.")
    return pipeline.models, evaluation.open_archive().documents(own.content)


@click.command("import")
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--count", type=click.IntRange(1), default=200, help="The most cases. Default: 200.")
@click.option("--seed", type=int, default=0, help="Another seed picks other questions.")
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    default="cases.yaml",
    help="A new .yaml, .json or .jsonl file. Default: cases.yaml.",
)
@click.option("--skip", metavar="FILE", help="Leave out the questions of this golden set.")
@click.option("--no-mask", is_flag=True, help="Keep e-mail addresses and long numbers.")
@click.option("--no-labels", is_flag=True, help="Make no label from a thumbs-up.")
@click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="FIELD=COLUMN",
    callback=name_value_pairs,
    help="Where to find question, answer, sources, feedback, id or count; can be repeated.",
)
@click.option("--format", metavar="NAME", help="Where the extension does not tell: csv, jsonl…")
@click.option("--encoding", metavar="NAME", help="Where it is detected wrongly: cp1251…")
@click.option("--sheet", metavar="NAME", help="The sheet of a workbook.")
def import_(
    files: tuple[Path, ...],
    count: int,
    seed: int,
    output: Path,
    skip: str | None,
    no_mask: bool,
    no_labels: bool,
    columns: dict[str, str],
    **reading: Any,
) -> None:
    """Make cases from query logs or traces: FILES, or folders of them.

    It reads tables, OpenTelemetry's JSON, and the exports of Langfuse, Phoenix and LangSmith.
    A logged reply becomes a label only if a user gave it a thumbs-up.
    """
    _check_new(output)
    parse_options(CasesOptions, {"source": files[0], **reading}, "")
    known = read_cases(CasesOptions(source=skip), Path()).cases if skip else []
    log = read_log(files, columns, **reading)
    cases, summary = import_cases(
        log.exchanges, count, seed, mask=not no_mask, labels=not no_labels, known=known
    )
    _show_reading(log, summary)
    if not cases:
        raise InputError("No question is left to import.", "Nothing was written.")
    _write_cases(output, cases)
    _show_cases(summary, output)
    read = {"read_as": log.kinds, "columns": log.columns, "warnings": log.warnings}
    shared.emit_json({"format": 1, "file": str(output), **read, "counts": summary})


def _show_reading(log: QueryLog, summary: ImportSummary) -> None:
    columns = ", ".join(f"{field} from '{column}'" for field, column in log.columns.items())
    shared.say(
        f"Read {counted(summary.logged, 'question')}, {summary.distinct:,} of them distinct "
        f"({' and '.join(log.kinds)}{f': {columns}' if columns else ''})."
    )
    if summary.known:
        shared.say(f"Left out {summary.known:,} that the golden set has already.")
    if summary.too_long:
        shared.show_warning(
            f"Left out {summary.too_long:,} of more than {LONGEST_QUESTION:,} characters, which "
            "are likely whole prompts. --column question=NAME says where the question is."
        )
    for warning in log.warnings:
        shared.show_warning(warning)


def _show_cases(summary: ImportSummary, output: Path) -> None:
    tags = summary.tags
    shared.say(
        f"{counted(summary.cases, 'case')} to {output}: {tags.get('frequent', 0):,} asked more "
        f"than once, and {tags.get('rare', 0):,} asked once.",
        "Wrote",
    )
    findings = {
        "Labelled from a thumbs-up, and tagged so": tags.get(THUMBS_UP),
        "With a thumbs-down, to review": tags.get(THUMBS_DOWN),
        "With a key, an e-mail address or a long number masked": summary.masked,
    }
    for title, number in findings.items():
        if number:
            shared.say(f"{title}: {number:,}.")
    shared.say("Names and postal addresses are not masked: read the file before you commit it.")
    shared.say(f"rag-eval init --url URL --cases {output}", "Next:")


_SUFFIXES = (".yaml", ".yml", ".json", ".jsonl")


def _check_new(path: Path) -> None:
    """Raise, before any work, for a file that exists or whose format cannot be written."""
    if path.suffix.lower() not in _SUFFIXES:
        raise ConfigError(f"{path} has no known ending.", f"Use {', '.join(_SUFFIXES)}.")
    if path.exists():
        raise ConfigError(f"{path} exists, and is left as it is.", "Give --output a new file.")


def _write_cases(path: Path, cases: Sequence[Case]) -> None:
    """In the format that the file's ending names."""
    rows = msgspec.json.decode(msgspec.json.encode(cases))
    by_suffix = {
        ".json": encode_document(rows),
        ".jsonl": msgspec.json.Encoder().encode_lines(rows),
    }
    as_yaml = yaml.safe_dump(rows, allow_unicode=True, sort_keys=False, width=100).encode()
    try:
        write_whole(path, by_suffix.get(path.suffix.lower(), as_yaml))
    except OSError as error:
        raise ConfigError(
            f"Cannot write {path}: {error.strerror}.", "Give --output another file."
        ) from error
