"""The public surface as lines of text. Run it to print the released.txt of a release."""

import importlib
import json
import re
import tempfile
from pathlib import Path

import click
import msgspec

from rag_eval_pipeline_tests.support.prerequisites import PROJECT

PYTHON = {
    "": "evaluate Report RagEvalError Case Citation Document Reply Source Turn",
    ".config": "load_config",
    ".records": "Case Citation Document Outcome Reply Request Source Turn",
    ".errors": "RagEvalError ConfigError InputError ModelError StoreError TargetError",
    ".options": "Options",
    ".testing": "HashingEmbedder Reader ReferenceOptions Retriever ScriptedChatModel",
    ".defs": "build_definitions fetch_watched_branches",
    ".defs.merging": "with_rag_eval",
    ".metrics.base": "Measurement Metric MetricOptions ScoringContext Trial",
    ".metrics.local_judge.judge": "LocalJudge",
    ".targets.base": "Preparation Target TargetContext",
    ".targets.live": "Answered LiveOptions LiveTarget",
    ".targets.reference.reader": "Reader",
    ".targets.reference.retriever": "Retriever",
    ".llm.provider": "Provider",
    ".llm.chat": "CallFailed ChatRequest Completion",
    ".store.s3": "S3Store",
    ".cli.ci_artifacts": "ci_artifacts",
    ".cli.ci_comment": "ci_comment",
}


def commands(group=None, path=()):
    """Each command's words, to its flags."""
    from rag_eval_pipeline.cli.main import cli

    group, found = group or cli, {}
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            found |= commands(command, (*path, name))
        else:
            flags = (flag for one in command.params for flag in (*one.opts, *one.secondary_opts))
            found[" ".join((*path, name))] = [flag for flag in flags if flag.startswith("--")]
    return found


def keys(node, definitions, path="", seen=()):
    if isinstance(node, list):
        for item in node:
            yield from keys(item, definitions, path, seen)
    elif isinstance(node, dict):
        if (name := node.get("$ref", "").rpartition("/")[2]) and name not in seen:
            yield from keys(definitions[name], definitions, path, (*seen, name))
        for key, child in node.get("properties", {}).items():
            yield f"{path}{key}"
            yield from keys(child, definitions, f"{path}{key}.", seen)
        parts = ("anyOf", "allOf", "oneOf", "then", "else", "items", "additionalProperties")
        yield from keys([node.get(part) for part in parts], definitions, path, seen)


def configuration_keys():
    import rag_eval_pipeline

    root = Path(rag_eval_pipeline.__file__).parents[1]
    schema = json.loads((root / "rag-eval.schema.json").read_text(encoding="utf-8"))
    return sorted(set(keys(schema, schema.get("$defs") or schema["definitions"])))


def report_fields():
    from rag_eval_pipeline.reports.model import SuiteReport

    schema = msgspec.json.schema(SuiteReport)
    return sorted(set(keys(schema, schema["$defs"])))


def dagster_names():
    from rag_eval_pipeline.config import load_config
    from rag_eval_pipeline.defs import build_definitions

    suite = {"corpus": "docs", "target": {"type": "reference"}}
    suite |= {"graph": {"source": {"documents": "g"}}, "gates": [{"metric": "MRR", "min": 0.5}]}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "rag-eval.yaml").write_text(json.dumps({"suites": {"s": suite}}))
        definitions = build_definitions(load_config(folder))
    return {
        "asset": [spec.key.path[1] for spec in definitions.resolve_all_asset_specs()],
        "check": [key.name for asset in definitions.assets for key in asset.check_keys],
        "job": [one.name for one in (*definitions.jobs, *definitions.sensors)]
        + [one.name for one in definitions.schedules],
        "resource": list(definitions.resources),
    }


def python_names():
    for module, names in PYTHON.items():
        for name in names.split():
            value = getattr(importlib.import_module(f"rag_eval_pipeline{module}"), name)
            yield f"{module}.{name}"
            members = dir(value) if isinstance(value, type) else ()
            yield from (f"{module}.{name}.{member}" for member in members)


def lines():
    for command, flags in commands().items():
        yield from (f"command {command} {flag}".strip() for flag in ("", *flags))
    yield from (f"key {key}" for key in configuration_keys())
    yield from (f"field {field}" for field in report_fields())
    yield from (f"{kind} {name}" for kind, names in dagster_names().items() for name in names)
    yield from (f"python {name}" for name in python_names())


def documented(listed):
    """The lines whose last name the manual shows as code."""
    pages = [PROJECT / "README.md", *PROJECT.glob("docs/*.md")]
    code = (re.findall(r"```.*?```|`[^`]+`", page.read_text("utf-8"), re.S) for page in pages)
    shown = {name for spans in code for span in spans for name in re.findall(r"[\w-]+", span)}
    return sorted({line for line in listed if re.split(r"[ .]", line)[-1] in shown})


if __name__ == "__main__":
    print("\n".join(documented(lines())))
