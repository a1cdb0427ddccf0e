"""rag-eval cases add"""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

import click
from msgspec.structs import replace

from rag_eval_pipeline.cli import shared
from rag_eval_pipeline.cli.cases.reading import name_value_pairs
from rag_eval_pipeline.config import bundled_config_path
from rag_eval_pipeline.errors import ConfigError, InputError, TargetError, some_of
from rag_eval_pipeline.inputs.cases import CasesOptions
from rag_eval_pipeline.inputs.checks import wording
from rag_eval_pipeline.inputs.editing import GoldenFile
from rag_eval_pipeline.inputs.id_map import build_id_map
from rag_eval_pipeline.inputs.labels import match_names
from rag_eval_pipeline.inputs.problems import excerpt
from rag_eval_pipeline.inputs.sources import local_path
from rag_eval_pipeline.inputs.text import tidy
from rag_eval_pipeline.records import Case, Outcome, Reply, Request, Source
from rag_eval_pipeline.stages.attempts.replies import uploaded_ids
from rag_eval_pipeline.stages.attempts.system import System
from rag_eval_pipeline.stages.evaluation import Evaluation
from rag_eval_pipeline.stages.pipeline import Pipeline

_RESULTS = 10
_PROMPT = "Which results are relevant? Numbers such as 1 3, or 1=2 for a grade; Enter for none"


@click.command()
@click.argument("question")
@shared.config_option
@click.option("--suite", help="The suite to add to, where there are several.")
@click.option("--file", type=click.Path(path_type=Path), help="Default: the suite's cases.")
@click.option(
    "--pick", metavar="RANKS", help="The relevant results, as 1,3 or 1=2; asks if absent."
)
@click.option("--relevant", multiple=True, metavar="ID[=GRADE]", help="A relevant document.")
@click.option("--answer", "answers", multiple=True, metavar="TEXT", help="A reference answer.")
@click.option("--unanswerable", is_flag=True, help="The system should refuse to answer.")
@click.option(
    "--filter",
    "filters",
    multiple=True,
    metavar="NAME=VALUE",
    callback=name_value_pairs,
    help="A filter to send with the question.",
)
@click.option("--tag", "tags", multiple=True, help="A tag; can be repeated.")
@click.option("--id", "case_id", help="Default: made from the question.")
def add(
    question: str,
    config: str | None,
    suite: str | None,
    file: Path | None,
    pick: str | None,
    relevant: tuple[str, ...],
    answers: tuple[str, ...],
    unanswerable: bool,
    filters: dict[str, str],
    tags: tuple[str, ...],
    case_id: str | None,
) -> None:
    """Ask the target QUESTION, take the relevant results, and append the case to the file."""
    if not tidy(question):
        raise click.UsageError("The question is empty.")
    if unanswerable and answers:
        raise click.UsageError("An unanswerable case cannot have an --answer.")
    case = Case(
        id=tidy(case_id or ""),
        question=tidy(question),
        answers=tuple(filter(None, map(tidy, answers))),
        answerable=False if unanswerable else None,
        filters=filters,
        tags=tuple(dict.fromkeys(filter(None, map(tidy, tags)))),
    )
    with shared.open_evaluation(config, suite=(suite,) if suite else ()) as evaluation:
        pipeline = _only_suite(evaluation)
        golden = _golden_file(pipeline, file)
        _refuse_repeat(case, golden)
        named = _known_documents(pipeline, dict(_with_grade(tidy(label)) for label in relevant))
        is_labelled = bool(named or case.answers or unanswerable)
        # A file of replies cannot be asked anything new.
        is_asked = not (pipeline.plan.recorded and is_labelled)
        sources = _show_reply(_ask(pipeline, case)) if is_asked else []
        if pick is None and sources and not named and not unanswerable:
            pick = _prompt(sources, optional=is_labelled)
        picked = sorted(_picked_sources(pick or "", sources), key=lambda pair: pair[1])
        # Sorted so that a document keeps the best grade among its chunks.
        named = _known_documents(pipeline, {source.id: grade for source, grade in picked}) | named
    by_chunk = "relevant_chunks" in golden.golden.columns.values()
    case = replace(
        case,
        relevant=named,
        relevant_chunks={
            source.chunk_id: grade for source, grade in picked if source.chunk_id and by_chunk
        },
    )
    if not (picked or is_labelled):
        raise InputError(
            "The case has no label, so it was not added.",
            "Pick a result, or give --relevant, --answer or --unanswerable.",
        )
    added = golden.append(case)
    shared.say(f"Added '{added.id}' to {golden.path}.")
    shared.emit_json(added)


def _only_suite(evaluation: Evaluation) -> Pipeline:
    if len(evaluation.suites) > 1:
        raise ConfigError(
            f"There are several suites: {some_of(evaluation.suites, 10)}.", "Name one with --suite."
        )
    return next(iter(evaluation.suites.values()))


def _golden_file(pipeline: Pipeline, file: Path | None) -> GoldenFile:
    options, config = pipeline.plan.cases, pipeline.workspace.config
    own = local_path(options, config.folder) if options else None
    if options and own and (file is None or file.resolve() == own.resolve()):
        # Falling back to the bundled suite is handy for a run, but must not edit the package.
        is_fallback = config.path == bundled_config_path() and config.home != config.folder
        if "*" not in options.source and not (is_fallback and file is None):
            return GoldenFile(own, options)
    if file is None:
        raise ConfigError(
            f"The suite '{pipeline.plan.name}' has no single file of yours to add a case to.",
            "Name a YAML or CSV file with --file.",
        )
    return GoldenFile(file, CasesOptions(source=str(file)))


def _refuse_repeat(case: Case, file: GoldenFile) -> None:
    for known in file.golden.cases:
        if known.id == case.id or wording(known) == wording(case):
            what = "id" if known.id == case.id else "question"
            raise InputError(
                f"{file.path} already has this {what}, as '{known.id}'.", "Edit that case."
            )


def _known_documents(pipeline: Pipeline, named: dict[str, int]) -> dict[str, int]:
    if not named or (corpus := pipeline.corpus()) is None:
        return named
    matches = match_names(named, pipeline.workspace.open_archive().documents(corpus.content))
    for name, ids in matches.items():
        if len(ids) != 1:
            found = f"could be {some_of(ids)}" if ids else "names no document of the corpus"
            raise InputError(f"'{name}' {found}.", "Give the document's id with --relevant.")
    return {matches[name][0]: grade for name, grade in named.items()}


def _ask(pipeline: Pipeline, case: Case) -> Reply:
    if pipeline.plan.recorded:
        raise ConfigError(
            f"The target of '{pipeline.plan.name}' is a file of replies, which cannot be asked.",
            "Label the case with --relevant, --answer or --unanswerable.",
        )
    workspace, corpus = pipeline.workspace, pipeline.corpus()
    system = System(
        workspace,
        pipeline.plan,
        workspace.commit(),
        corpus.content if corpus else None,
        pipeline.plan.config.k or _RESULTS,
    )
    workspace.cleanup.callback(system.close)
    uploads = system.prepare().ids
    outcomes: list[Outcome] = []
    system.target.ask(
        [Request(case.id or "new", case.question, filters=case.filters)], outcomes.append
    )
    reply = outcomes[0].reply if outcomes else None
    if reply is None:
        reason = outcomes[0].error if outcomes else "it gave no outcome"
        raise TargetError(f"The target did not answer: {reason}.", "Nothing was added.")
    sources = reply.sources or ()
    our_id = build_id_map(pipeline.plan.config.id_map, "returned", workspace.config.folder)
    if uploads:
        our_id = uploaded_ids(
            uploads.items(), our_id, (source.id for source in sources)
        ).__getitem__
    return replace(
        reply, sources=tuple(replace(source, id=our_id(source.id)) for source in sources)
    )


def _show_reply(reply: Reply) -> Sequence[Source]:
    if reply.answer or reply.abstained:
        shared.say("refused" if reply.abstained else reply.answer or "", "Answer:", "bold")
    for rank, source in enumerate(reply.sources or (), 1):
        chunk = f" ({source.chunk_id})" if source.chunk_id else ""
        text = f"\n    {excerpt(source.text, 200)}" if source.text else ""
        shared.say(f"{source.id}{chunk}{text}", f"{rank:>2}.", "bold")
    if not reply.sources:
        shared.say("The target returned no sources.")
    return reply.sources or ()


def _prompt(sources: Sequence[Source], optional: bool) -> str:
    while True:
        click.echo(f"{_PROMPT}: ", err=True, nl=False)
        typed: str = sys.stdin.readline()
        if not typed and not optional:
            raise InputError(
                "No result was picked.", "Without a terminal, use --pick or --relevant."
            )
        try:
            _picked_sources(typed, sources)
        except InputError as error:
            shared.show_warning(str(error))
        else:
            return typed


def _picked_sources(ranks: str, sources: Sequence[Source]) -> list[tuple[Source, int]]:
    picked = []
    for rank, grade in map(_with_grade, ranks.replace(",", " ").split()):
        if not rank.isdecimal() or not 1 <= int(rank) <= len(sources):
            raise InputError(
                f"'{rank}' is not the number of a result.", f"There are {len(sources)} results."
            )
        picked.append((sources[int(rank) - 1], grade))
    return picked


def _with_grade(text: str) -> tuple[str, int]:
    graded = re.fullmatch(r"(.+)=([0-9])", text)
    return (graded[1], int(graded[2])) if graded else (text, 1)
