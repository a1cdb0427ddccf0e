"""rag-eval cases show and rag-eval cases check, which read a golden set."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
from msgspec import to_builtins

from rag_eval_pipeline.cli import shared
from rag_eval_pipeline.cli.shared import ProgressBars
from rag_eval_pipeline.errors import ConfigError, counted, some_of
from rag_eval_pipeline.inputs.cases import CasesOptions, case_files, read_cases
from rag_eval_pipeline.inputs.checks import check_cases, doubts
from rag_eval_pipeline.inputs.corpus import Corpus, CorpusOptions, open_corpus
from rag_eval_pipeline.inputs.downloads import shown_url
from rag_eval_pipeline.inputs.editing import GoldenFile
from rag_eval_pipeline.inputs.golden.build import GoldenSet
from rag_eval_pipeline.inputs.golden.promptfoo import why_not_run
from rag_eval_pipeline.inputs.labels import is_pattern, match_names
from rag_eval_pipeline.options import parse_options
from rag_eval_pipeline.records import Document
from rag_eval_pipeline.stages.output import write_output
from rag_eval_pipeline.stages.pipeline import Pipeline
from rag_eval_pipeline.stages.suite.corpus import git_renames
from rag_eval_pipeline.store.documents import encode_document


def name_value_pairs(
    context: click.Context, flag: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    if unpaired := [pair for pair in given if "=" not in pair]:
        raise click.BadParameter(f"'{unpaired[0]}' should be {flag.metavar}.")
    return {name: value for name, _, value in (pair.partition("=") for pair in given)}


_reading_flags = shared.together(
    click.option(
        "--column",
        "--columns",
        "columns",
        multiple=True,
        metavar="FIELD=COLUMN",
        callback=name_value_pairs,
        help="Read this column as this field; can be repeated.",
    ),
    click.option("--format", metavar="NAME", help="Where the extension does not tell: csv, trec…"),
    click.option("--encoding", metavar="NAME", help="Where it is detected wrongly: cp1251…"),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
    click.option("--split", metavar="NAME", help="Of BEIR, a dataset, or a file of several lists."),
    click.option("--subset", metavar="NAME", help="The subset of a Hugging Face dataset."),
    click.option("--topics", metavar="FILE", help="The questions that go with judgments."),
    click.option("--url-env", metavar="VARIABLE", help="Holds a database URL, in place of FILE."),
    click.option("--table", metavar="NAME", help="The database table or view."),
    click.option("--query", metavar="SQL", help="A SELECT statement, in place of --table."),
    shared.force_download_option,
)


def _read_named(
    file: str | None, flags: dict[str, Any], *, allow_duplicate_ids: bool = False
) -> GoldenSet:
    """The golden set that the command line names."""
    given = {name: value for name, value in {"source": file, **flags}.items() if value}
    force_download = given.pop("force_download", False)
    given["columns"] = {left: right or None for left, right in flags["columns"].items()}
    return read_cases(
        parse_options(CasesOptions, given, ""),
        Path(),
        force_download=force_download,
        progress=ProgressBars(shared.console()),
        allow_duplicate_ids=allow_duplicate_ids,
    )


@click.command()
@click.argument("file", required=False)
@_reading_flags
@shared.output_option
def show(file: str | None, output: Path | None, **flags: Any) -> None:
    """Print the cases of FILE as they are read, and say which column was read as what.

    FILE may also be a folder, a pattern, a URL, beir:NAME, hf:NAME or a database URL.
    """

    if not file and not flags["url_env"]:
        raise click.UsageError("Name the golden set: a FILE, or --url-env.")
    golden = _read_named(file, flags)
    cases = [
        {
            "id": case.id,
            "question": case.question,
            "answers": [],
            "relevant": {},
            **to_builtins(case),
        }
        for case in golden.cases
    ]
    # The cases are what was asked for, so a terminal gets them too.
    click.echo(encode_document(cases), nl=False)
    if output:
        write_output(output, cases)
    shared.say(f"{counted(len(golden.cases), 'case')}.")
    width = max(map(len, golden.columns))
    for column, field in golden.columns.items():
        shared.say(f"  {column:<{width}}  read as {field}")
    if golden.left_over:
        shared.say(f"  Left over, and kept as metadata: {', '.join(golden.left_over)}")
    for warning in golden.warnings:
        shared.show_warning(warning)
    for line in dict.fromkeys(map(why_not_run, golden.unrun)):
        shared.show_warning(f"The assertion {line}. A run stops, unless `checks.skip` names it.")
    golden.settled()


_FINDINGS = 1
_SHOWN = 200


@click.command()
@click.argument("file", required=False)
@click.option("--corpus", metavar="SOURCE", help="Check FILE's labels against these documents.")
@click.option("--fix", is_flag=True, help="Rewrite the labels of documents that git saw renamed.")
@shared.config_option
@shared.suite_option
@_reading_flags
@shared.output_option
def check(
    file: str | None,
    corpus: str | None,
    fix: bool,
    config: str | None,
    suite: tuple[str, ...],
    output: Path | None,
    **flags: Any,
) -> None:
    """Find duplicates, contradictions, and labels or evidence that the corpus does not have.

    Checks FILE or, without one, the configured suites. Exits 1 if there is a finding.
    """
    if file or flags["url_env"]:
        if config or suite or fix:
            raise click.UsageError("--config, --suite and --fix go with a suite, not with FILE.")
        sets = _named(file, corpus, flags)
    elif corpus or any(value for name, value in flags.items() if name != "force_download"):
        raise click.UsageError(
            "These flags describe a FILE; a suite has them in its configuration."
        )
    else:
        sets = _configured(config, suite, fix, flags["force_download"])

    checked = {}
    total = 0
    for name, golden, documents in sets:
        findings = check_cases(golden.settled(needs_labels=False).cases, documents)
        warnings = [*golden.warnings, *doubts(golden.cases)]
        warnings += documents.warnings if documents else ["With no corpus, no label was looked up."]
        for warning in warnings:
            shared.show_warning(warning)
        for finding in findings[:_SHOWN]:
            shared.say(f"{finding.message} ({finding.kind})", f"{finding.case_id}:", "red")
        rest = f", of which {_SHOWN} are shown; the JSON has all" * (len(findings) > _SHOWN)
        shared.say(
            f"cases: {len(golden.cases):,}, findings: {len(findings):,}{rest}.", name, "bold"
        )
        checked[name] = {"cases": len(golden.cases), "findings": findings, "warnings": warnings}
        total += len(findings)
    shared.emit_json({"format": 1, "findings": total, "checked": checked}, output)
    if total:
        click.get_current_context().exit(_FINDINGS)


def _named(
    file: str | None, corpus: str | None, flags: dict[str, Any]
) -> Iterator[tuple[str, GoldenSet, "Corpus | None"]]:

    golden = _read_named(file, flags, allow_duplicate_ids=True)
    documents = None
    if corpus:
        documents = open_corpus(
            parse_options(CorpusOptions, corpus, "--corpus"),
            Path(),
            force_download=flags["force_download"],
            progress=ProgressBars(shared.console()),
        )
    yield shown_url(file or flags["url_env"]), golden, documents


def _configured(
    config: str | None, suites: tuple[str, ...], fix: bool, force_download: bool
) -> Iterator[tuple[str, GoldenSet, "Corpus | None"]]:
    """Reads the suites' inputs only: neither their store nor their target is opened."""
    with shared.open_evaluation(config, suite=suites) as evaluation:
        folder = evaluation.config.folder
        how: dict[str, Any] = {"force_download": force_download, "progress": evaluation.progress}
        for pipeline in {suite.plan.entry: suite for suite in evaluation.suites.values()}.values():
            plan = pipeline.plan
            corpus = open_corpus(plan.corpus, folder, **how) if plan.corpus else None
            if plan.cases:
                golden = read_cases(plan.cases, folder, allow_duplicate_ids=True, **how)
                if corpus and (renamed := _renamed_labels(pipeline, golden, corpus)):
                    if fix:
                        _rewrite(plan.cases, folder, renamed)
                        golden = read_cases(plan.cases, folder, allow_duplicate_ids=True, **how)
                    else:
                        shared.show_warning(f"git saw {some_of(renamed)} renamed. Pass --fix.")
                yield plan.entry, golden, corpus
            elif corpus and (brought := corpus.cases()):
                yield plan.entry, brought, corpus
            else:
                raise ConfigError(
                    f"The suite '{plan.entry}' has no cases to check.", "Add 'cases'."
                )


def _renamed_labels(pipeline: Pipeline, golden: GoldenSet, corpus: Corpus) -> dict[str, str]:
    """Each label that names no document of today, with the new id of the one that it named."""
    labels = {name for case in golden.cases for name in (*case.relevant, *case.forbidden)}
    lost = [name for name, ids in match_names(labels, corpus).items() if not ids]
    if not lost:
        return {}
    moved = git_renames(
        pipeline.workspace.repository, pipeline.plan, None, {doc.id for doc in corpus}
    )
    fits = match_names(lost, [Document(old, "") for old in moved])
    return {
        name: moved[ids[0]] + "".join(name.partition("#")[1:])
        for name, ids in sorted(fits.items())
        if len(ids) == 1 and not is_pattern(name)
    }


def _rewrite(cases: CasesOptions, folder: Path, renamed: dict[str, str]) -> None:
    for path in case_files(cases, folder):
        if count := GoldenFile(path, cases).rename(renamed):
            shared.say(f"Rewrote {counted(count, 'label')} in {path}.")
