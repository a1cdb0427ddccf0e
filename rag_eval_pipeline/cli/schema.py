"""rag-eval schema: the configuration's JSON Schema, with the options of all that is built in."""

import re
from collections.abc import Iterable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import click
from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema
from pydantic_core import core_schema

from rag_eval_pipeline.config import Config
from rag_eval_pipeline.graph.options import CASE_TYPES, GraphOptions
from rag_eval_pipeline.inputs.cases import CasesOptions
from rag_eval_pipeline.inputs.corpus import CorpusOptions
from rag_eval_pipeline.libraries import PluginTable
from rag_eval_pipeline.llm.provider import PROVIDERS
from rag_eval_pipeline.metrics.local_judge.judge import LOCAL, LocalOptions
from rag_eval_pipeline.metrics.table import METRICS, OWN_KINDS
from rag_eval_pipeline.stages.output import write_output
from rag_eval_pipeline.store.documents import encode_document
from rag_eval_pipeline.targets.table import TARGETS

Schema = dict[str, Any]
_TEXT, _FLAG, _NULL = {"type": "string"}, {"type": "boolean"}, {"type": "null"}
# Short forms that validators expand, other than one item for a list: by class, and by field.
_ALSO_TEXT = ("BaselineConfig", "VersionOptions", "GraphSchema", "CorpusOptions", "CasesOptions")
_SHORT_FORMS: dict[tuple[str, str], list[Schema]] = {
    ("GraphOptions", "diff"): [_FLAG],
    ("LaunchOptions", "set_env"): [{"type": "object"}],
    ("McpOptions", "env"): [{"type": ["string", "array", "object"]}],
}
# A preset, another spelling or a variable can supply what these classes require.
_NOTHING_REQUIRED = ("McpOptions", "SearchEndpoint", "GraphSchema", "CorpusOptions")


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def str_schema(self, schema: core_schema.StringSchema) -> Schema:
        """Options read a number as text, as in `case_ids: [1, 2]`."""
        return super().str_schema(schema) | {"type": ["string", "number"]}

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> Schema:
        found = super().function_before_schema(schema)
        if found.get("type") == "array":
            return {"anyOf": [found, found["items"]]}
        if "enum" in found:
            return found | {"enum": [*found["enum"], *map(str.lower, found["enum"])]}
        return found

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> Schema:
        found = super().default_schema(schema)
        # A block's own keys show their defaults.
        if isinstance(found.get("default"), dict | None):
            found.pop("default", None)
        return found


def config_schema() -> Schema:
    """Has keys and types. Rules that join several keys are checked only when a run starts."""
    targets, metrics, providers = map(_built_in, (TARGETS, METRICS, PROVIDERS))
    kinds = (*targets.values(), *metrics.values(), *OWN_KINDS.values(), *providers.values())
    blocks = (Config, CorpusOptions, CasesOptions, GraphOptions, LocalOptions)
    definitions = _definitions([*blocks, *(kind.options_type for kind in kinds)])

    def options_of(table: Mapping[str, Any]) -> dict[str, str]:
        return {name: kind.options_type.__name__ for name, kind in table.items()}

    _add_spellings(definitions)
    models = options_of(providers)
    definitions["Target"] = _chosen_by("type", options_of(targets), definitions)
    definitions["Metric"] = _metric(metrics, _chosen_by("name", options_of(metrics), definitions))
    definitions["FunctionOptions"]["properties"]["name"] = _TEXT
    definitions["Model"] = _model(models, definitions)
    definitions["Judge"] = _model(models | {LOCAL: LocalOptions.__name__}, definitions)
    _fill_in_blocks(definitions)
    for (owner, field), forms in _SHORT_FORMS.items():
        properties = definitions[owner]["properties"]
        _replace(properties, field, _without_description(properties[field]), *forms)
    for name in _NOTHING_REQUIRED:
        definitions[name].pop("required", None)
    for name in _ALSO_TEXT:
        definitions[name]["type"] = ["object", "string"]
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        **definitions.pop("Config"),
        "title": "rag-eval.yaml",
        "definitions": dict(sorted(definitions.items())),
    }


def _built_in(table: PluginTable) -> dict[str, Any]:
    return {name: table.load(name, "schema")[1] for name in table.built_in}


def _definitions(models: Iterable[type[BaseModel]]) -> dict[str, Schema]:
    _, schema = models_json_schema(
        [(model, "validation") for model in dict.fromkeys(models)],
        ref_template="#/definitions/{model}",
        schema_generator=_Generator,
    )
    definitions: dict[str, Schema] = schema["$defs"]
    return definitions


def _add_spellings(definitions: dict[str, Schema]) -> None:
    for name in ("CorpusOptions", "CasesOptions"):
        properties = definitions[name]["properties"]
        properties |= dict.fromkeys(("path", "url"), _TEXT | {"description": "Same as `source`."})
    mcp = definitions["McpOptions"]["properties"]
    own = {"type": "object", "propertyNames": {"enum": ["name", *mcp]}}
    mcp["tools"] = {
        "description": "In place of `tool`: a suite for each name, or mapping of its own options.",
        "type": "array",
        "items": {"anyOf": [_TEXT, own]},
    }


def _fill_in_blocks(definitions: dict[str, Schema]) -> None:
    """The configuration's own classes leave these open, for the plug-in that reads them."""
    top, suite = (definitions[name]["properties"] for name in ("Config", "SuiteConfig"))
    for properties in (top, suite):
        _replace(properties, "llm", _ref("Model"), _NULL)
        _replace(properties, "judge", _ref("Judge"), _TEXT, _NULL)
    _replace(suite, "corpus", _ref("CorpusOptions"), _NULL)
    _replace(suite, "cases", _ref("CasesOptions"), _NULL)
    _replace(suite, "graph", _ref("GraphOptions"), _NULL)
    _replace(suite, "target", _ref("Target"))
    _replace(suite, "metrics", {"type": "array", "minItems": 1, "items": _ref("Metric")}, _NULL)
    by_case = {
        "type": "object",
        "properties": dict.fromkeys(CASE_TYPES, _ref("Target")),
        "additionalProperties": False,
    }
    _replace(definitions["GraphOptions"]["properties"], "search", _ref("Target"), by_case, _NULL)


def _chosen_by(key: str, classes: Mapping[str, str], definitions: dict[str, Schema]) -> Schema:
    """A mapping whose `key` decides its options. An outside package's name allows any."""
    for owner in classes.values():
        definitions[owner].setdefault("properties", {})[key] = _TEXT
    return {
        "type": "object",
        "required": [key],
        "properties": {key: _suggesting(classes)},
        "allOf": [
            {
                "if": {"required": [key], "properties": {key: {"pattern": _any_case(name)}}},
                "then": _ref(owner),
            }
            for name, owner in classes.items()
        ],
    }


def _metric(kinds: Mapping[str, Any], with_options: Schema) -> Schema:
    names = [name + "@10" * (kind.cutoff == "required") for name, kind in kinds.items()]
    with_options["properties"]["name"] = _suggesting(names)
    for key, kind in OWN_KINDS.items():
        with_options["allOf"].append(
            {"if": {"required": [key]}, "then": _ref(kind.options_type.__name__)}
        )
    return {"anyOf": [_suggesting(names), with_options]}


def _model(classes: Mapping[str, str], definitions: dict[str, Schema]) -> Schema:
    """Flags, variables and `llm` can supply any key, the provider included."""
    schema = _chosen_by("provider", classes, definitions)
    keys = sorted({key for owner in classes.values() for key in definitions[owner]["properties"]})
    for owner in classes.values():
        definitions[owner].pop("required", None)
    unnamed = {
        "if": {"required": schema.pop("required")},
        "else": {"propertyNames": {"enum": keys}},
    }
    schema["allOf"].append(unnamed)
    return schema


def _replace(properties: Schema, field: str, *forms: Schema) -> None:
    described = {key: text for key, text in properties[field].items() if key == "description"}
    properties[field] = described | {"anyOf": deepcopy(list(forms))}


def _without_description(schema: Schema) -> Schema:
    return {key: value for key, value in schema.items() if key != "description"}


def _suggesting(names: Iterable[str]) -> Schema:
    return {"anyOf": [{"enum": list(names)}, _TEXT]}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _any_case(name: str) -> str:
    """JSON Schema's patterns have no flag for that. A cut-off may follow."""
    letters = re.sub("[A-Za-z]", lambda letter: f"[{letter[0].upper()}{letter[0].lower()}]", name)
    return f"^{letters} *(@.*)?$"


@click.command()
@click.option(
    "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write it here instead."
)
def schema(output: Path | None) -> None:
    """Print the JSON Schema of rag-eval.yaml, for editors.

    Save it beside the configuration, and make this the configuration's first line:

    \b
    # yaml-language-server: $schema=rag-eval.schema.json
    """
    if output:
        write_output(output, config_schema())
    else:
        click.echo(encode_document(config_schema()), nl=False)
