"""rag-eval init"""

import json
import os
import re
import tempfile
from collections import Counter
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rag_eval_pipeline.cli import shared
from rag_eval_pipeline.cli.cases.reading import name_value_pairs
from rag_eval_pipeline.credentials import redact, redact_record
from rag_eval_pipeline.errors import ConfigError, InputError, TargetError, counted, some_of
from rag_eval_pipeline.inputs.cases import CasesOptions, read_cases
from rag_eval_pipeline.inputs.golden.build import GoldenSet
from rag_eval_pipeline.inputs.golden.promptfoo import JUDGED
from rag_eval_pipeline.local_files import write_whole
from rag_eval_pipeline.metrics.checks.assertions import with_members
from rag_eval_pipeline.metrics.table import default_metrics
from rag_eval_pipeline.onboarding import starter_files
from rag_eval_pipeline.onboarding.starter_files import StarterSuite
from rag_eval_pipeline.records import Case

if TYPE_CHECKING:
    from rag_eval_pipeline.onboarding.probing.findings import Probe
    from rag_eval_pipeline.onboarding.probing.samples import Knowledge

_QUESTION = "How do I get started?"
_GOLDEN_SET = "golden.yaml"
_MOST_DOCUMENTS = 20_000
_USUAL_GOLDEN_SETS = [
    f"{stem}.{suffix}"
    for stem in ("golden", "cases")
    for suffix in ("yaml", "yml", "jsonl", "json", "csv")
]
_NEED_A_LANGUAGE_MODEL = ("rubric", "answer_relevance", "context_relevance")
_ONLY_FOR = {"url": ("field", "body"), "mcp": ("tool", "env")}


@click.command()
@click.option("--url", help="An HTTP endpoint that takes a question.")
@click.option("--mcp", metavar="URL|COMMAND", help="An MCP server, or the command that starts it.")
@click.option("--question", help="What to ask first, before cases of the golden set.")
@click.option("--token-env", metavar="NAME", help="The variable that holds a bearer token.")
@click.option("--header", multiple=True, metavar="'NAME: VALUE'", help="Write a secret as ${NAME}.")
@click.option("--field", metavar="NAME", help="The question's field, such as input.text.")
@click.option("--body", metavar="JSON", help='Further fields, such as {"model": "rag"}.')
@click.option("--tool", multiple=True, help="Ask this MCP tool, in place of every safe search.")
@click.option("--env", multiple=True, metavar="NAME", help="Pass a variable to the MCP command.")
@click.option("--cases", metavar="FILE", help=f"The golden set. Default: {_GOLDEN_SET}.")
@click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="NAME=FIELD",
    callback=name_value_pairs,
    help="Read this column of the golden set as this field; can be repeated.",
)
@click.option("--corpus", metavar="PATH", help="The documents that the system searches.")
@click.option("--suite", default="rag", show_default=True, help="The name of the suite.")
@click.option("--config", metavar="FILE", default="rag-eval.yaml", help="The file to write.")
@click.option("--force", is_flag=True, help="Replace the configuration if it exists.")
@click.option("--ci", type=click.Choice(["github", "gitlab"]), help="Also write a CI pipeline.")
@click.option("--source", metavar="GIT_URL", help="Where that pipeline installs this tool from.")
def init(config: str, suite: str, force: bool, **flags: Any) -> None:
    """Ask a running system a few questions, and write a configuration that fits its replies."""
    path = Path(config).absolute()
    if flags["ci"] and path.is_file() and not (flags["url"] or flags["mcp"]):
        shared.emit_json({"config": str(path), "pipeline": _write_pipeline(flags, path, force)})
        return
    _check(flags, suite)
    if path.is_dir() or (path.exists() and not force):
        raise ConfigError(f"{path} exists already.", "Pass --force to replace it, or --config.")
    golden, read = _golden_set(path.parent, flags["cases"], flags["columns"])
    cases, skipped = read.cases, _unrunnable(read)
    knowledge = _knowledge(cases, flags["corpus"])
    asked = knowledge.to_ask(flags["question"], _QUESTION)
    question = asked[0].question
    shared.say(f"Asking: {question}" + (f" (and {len(asked) - 1} more)" if asked[1:] else ""))
    if flags["url"]:
        common, probes, notes = _probe_http(flags, asked, knowledge)
    else:
        common, probes, notes = _probe_mcp(flags, asked, knowledge, path.parent)
    notes = [redact(note) for note in (*_notes_of(probes), *notes)]
    suites = _suites(suite, common, probes)
    sources = (source for probe in probes for source in probe.reply.sources or ())
    if _lacks_labels(cases) and not any(
        source.text or (flags["corpus"] and source.id) for source in sources
    ):
        notes.append(
            "Questions without labels get no gate, since no retrieved text is known. Have the "
            "system return its passages, or pass --corpus."
        )
    corpus = flags["corpus"] and _relative(flags["corpus"], path.parent)
    if skipped:
        notes.append(
            f"{counted(skipped.total(), 'assertion')} cannot be run here, so 'checks.skip' lists "
            f"{some_of(skipped, 10)}. A reply that breaks one of them passes. Those that a model "
            "decides need 'llm'; write the others as checks or functions."
        )
    reading = {"cases": _relative(golden, path.parent), "columns": flags["columns"]}
    reading["checks"] = {"skip": sorted(skipped)} if skipped else {}
    files = {path: starter_files.config_text(suites, reading, corpus, notes)}
    if not golden.exists():
        replies = [redact_record(probe.reply) for probe in probes]
        files[golden] = starter_files.golden_text(question, replies)
        notes.append(f"The labels in {golden.name} are the system's own reply. Correct them.")
    _show(probes, notes)
    for file, text in files.items():
        try:
            write_whole(file, text.encode())
        except OSError as error:
            raise ConfigError(f"Cannot write {file}: {error.strerror}.", "Use --config.") from None
        shared.say(str(file), "Wrote")
    pipeline = {"pipeline": _write_pipeline(flags, path, force)} if flags["ci"] else {}
    shared.say(
        "rag-eval run" + ("" if config == "rag-eval.yaml" else f" --config {config}"), "Next:"
    )
    shared.emit_json({"config": str(path), "cases": str(golden), "notes": notes, **pipeline})


def _write_pipeline(flags: dict[str, Any], config: Path, force: bool) -> str:
    from rag_eval_pipeline.config import load_config
    from rag_eval_pipeline.onboarding.ci_pipelines import write_pipeline

    pipeline = write_pipeline(flags["ci"], load_config(config), flags["source"], force)
    shared.say(str(pipeline.path), "Wrote")
    for note in pipeline.notes:
        shared.say(note, "Note:", "yellow")
    return str(pipeline.path)


def _check(flags: dict[str, Any], suite: str) -> None:
    if bool(flags["url"]) == bool(flags["mcp"]):
        raise click.UsageError("Give either --url or --mcp.")
    for kind, names in _ONLY_FOR.items():
        for name in names:
            if flags[name] and not flags[kind]:
                raise click.UsageError(f"--{name} goes with --{kind}.")
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", suite):
        raise click.UsageError("Name the suite with letters, digits, '-' and '_'.")
    if not all(":" in header for header in flags["header"]):
        raise click.UsageError("Write a header as 'Name: value'.")


def _golden_set(folder: Path, named: str | None, columns: dict[str, str]) -> tuple[Path, GoldenSet]:
    usual = [folder / name for name in _USUAL_GOLDEN_SETS]
    candidates = [Path(named).absolute()] if named else usual
    for path in filter(Path.exists, candidates):
        options = CasesOptions(source=str(path), columns={**columns})
        return path, read_cases(options, folder).settled()
    if candidates[0].suffix not in (".yaml", ".yml"):
        raise ConfigError(f"There is no {candidates[0]}.", "A new golden set is a .yaml file.")
    return candidates[0], GoldenSet([])


def _unrunnable(golden: GoldenSet) -> Counter[str]:
    """The assertions that a suite without a language model cannot run, by their kind."""
    checks = (check for case in golden.cases for check in with_members(case.assertions))
    kinds = (check.type.removeprefix("not-") for check in checks)
    judged = [kind for kind in kinds if JUDGED.get(kind) in _NEED_A_LANGUAGE_MODEL]
    return Counter([*(unrun.obstacle for unrun in golden.unrun), *judged])


def _knowledge(cases: list[Case], corpus: str | None) -> "Knowledge":
    """Only a corpus on this machine is read, and only its start; nothing is downloaded."""
    from rag_eval_pipeline.inputs.corpus import CorpusOptions, open_corpus
    from rag_eval_pipeline.onboarding.probing.samples import Knowledge

    if not (corpus and Path(corpus).exists()):
        return Knowledge(cases)
    try:
        documents = open_corpus(CorpusOptions(source=corpus), Path.cwd())
        return Knowledge(cases, list(islice(documents, _MOST_DOCUMENTS)))
    except InputError as error:
        shared.show_warning(f"The corpus was not used to find the ids. {error}")
        return Knowledge(cases)


def _access(flags: dict[str, Any]) -> dict[str, Any]:
    pairs = (header.partition(":") for header in flags["header"])
    headers = {name.strip(): value.strip() for name, _, value in pairs}
    given = {"token_env": flags["token_env"], "headers": headers, "env": list(flags["env"])}
    return {name: value for name, value in given.items() if value}


def _probe_http(
    flags: dict[str, Any], cases: list[Case], knowledge: "Knowledge"
) -> tuple[dict[str, Any], list["Probe"], list[str]]:
    from rag_eval_pipeline.onboarding.probing.http_probe import probe_http
    from rag_eval_pipeline.targets.calls import EventLoop

    given = {"url": flags["url"], **_access(flags)}
    if flags["body"]:
        try:
            given["body"] = {**json.loads(flags["body"])}
        except (ValueError, TypeError):
            raise click.UsageError("--body should be a JSON object.") from None
    with EventLoop() as loop:
        probe = loop.run(partial(probe_http, given, flags["field"], cases, knowledge))
    return {"type": "http"}, [probe], []


def _probe_mcp(
    flags: dict[str, Any], cases: list[Case], knowledge: "Knowledge", folder: Path
) -> tuple[dict[str, Any], list["Probe"], list[str]]:
    from rag_eval_pipeline.onboarding.probing.mcp_probe import probe_mcp
    from rag_eval_pipeline.targets.calls import EventLoop
    from rag_eval_pipeline.targets.mcp.transports import ServerPlace

    way = "url" if re.match(r"https?://", flags["mcp"]) else "command"
    server = {way: flags["mcp"], **_access(flags)}
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="rag-eval-") as scratch, EventLoop() as loop:
        place = ServerPlace(folder, Path(scratch, "server.log"))
        survey = loop.run(partial(probe_mcp, server, place, cases, flags["tool"], knowledge))
    notes = [f"The tool {name} is left out: {reason}" for name, reason in survey.skipped.items()]
    if not survey.probes:
        listed = some_of(survey.tools, 20) or "none"
        cause = f"No tool could be used for a search. The server has {listed}."
        raise TargetError("\n  ".join([cause, *notes]), "Name one with --tool.")
    return {"type": "mcp", **server}, survey.probes, notes


def _suites(name: str, common: dict[str, Any], probes: list["Probe"]) -> list[StarterSuite]:
    """Tools that only answer get a suite apart, where a gate on retrieval cannot fail them."""
    groups: dict[bool, list[Probe]] = {}
    for probe in probes:
        searches = probe.reply.sources is not None or probe.options.get("preset") == "graphbridge"
        has_ids = all(source.id for source in probe.reply.sources or ())
        groups.setdefault(searches and has_ids, []).append(probe)
    suites = []
    for searches, group in groups.items():
        own = group[0].options if len(group) == 1 else {"tools": [probe.options for probe in group]}
        full_name = name if searches or len(groups) == 1 else f"{name}-answers"
        suites.append(StarterSuite(full_name, common | own))
    return suites


def _lacks_labels(cases: list[Case]) -> bool:
    return any(metric.family == "assessed" for metric in default_metrics(cases))


def _notes_of(probes: list["Probe"]) -> list[str]:
    if len(probes) == 1:
        return probes[0].notes
    return [f"{probe.options['tool']}: {note}" for probe in probes for note in probe.notes]


def _show(probes: list["Probe"], notes: list[str]) -> None:
    from rag_eval_pipeline.credentials.withheld import withhold

    for probe in probes:
        reply, tool = probe.reply, probe.options.get("tool")
        suffix = f" of {tool}:" if tool else ":"
        if reply.answer is not None:
            shared.say(withhold(reply.answer), f"Answer{suffix}", "bold")
        if reply.sources is not None:
            shared.say(
                some_of(source.id for source in reply.sources) or "none", f"Sources{suffix}", "bold"
            )
        shared.say(probe.summary, f"Check{suffix}", "bold")
    for note in notes:
        shared.say(note, "Note:", "yellow")


def _relative(place: Path | str, folder: Path) -> str:
    """Paths in a configuration start at its folder. A URL or a name such as beir:x stays."""
    is_path = isinstance(place, Path) or Path(place).exists()
    return Path(os.path.relpath(place, folder)).as_posix() if is_path else str(place)
