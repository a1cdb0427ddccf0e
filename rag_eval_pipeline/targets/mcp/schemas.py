"""A tool's arguments, worked out from its schema, and the mapping checked against it.

Servers ignore an argument that they do not know, so a misspelt one must be found here.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from rag_eval_pipeline.credentials.withheld import withhold
from rag_eval_pipeline.errors import ConfigError, some_of, suggest
from rag_eval_pipeline.inputs.column_names import name_key
from rag_eval_pipeline.inputs.paths import each_path, root_of
from rag_eval_pipeline.records import Request
from rag_eval_pipeline.targets.calls import Fault
from rag_eval_pipeline.targets.mcp.options import ToolPreset
from rag_eval_pipeline.targets.reply_mapping import ReplyMapping
from rag_eval_pipeline.targets.reply_reader import CONTENT_FIELDS
from rag_eval_pipeline.targets.templates import Filling, left_behind, placeholders

Schema = Mapping[str, Any]
# A placeholder, and the names of the arguments that take it, without case or separators.
USUAL_NAMES = {
    "question": ("query", "question", "q", "searchquery", "querytext"),
    "k": ("k", "topk", "limit", "maxresults", "numresults", "nresults", "topn", "count"),
    "history": ("history",),
    "filters": ("filters",),
}


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    input_schema: Schema
    output_schema: Schema | None
    # The server's own word on whether it changes nothing; None where it does not say.
    read_only: bool | None

    @property
    def accepted(self) -> Schema:
        return _properties(self.input_schema, self.input_schema)

    @property
    def required(self) -> list[str]:
        return list(self.input_schema.get("required") or ())

    def argument_for(self, placeholder: str) -> str | None:
        by_folded = {name_key(name): name for name in self.accepted}
        usual = (by_folded[name] for name in USUAL_NAMES[placeholder] if name in by_folded)
        texts = [name for name in self.required if self.takes(name, "string")]
        return next(usual, texts[0] if placeholder == "question" and len(texts) == 1 else None)

    def takes(self, argument: str, type_: str) -> bool:
        forms = _forms(self.accepted.get(argument), self.input_schema)
        return any(type_ in each_path(form.get("type")) for form in forms)


class Arguments:
    """What a tool is called with. Constructing one raises if the options do not fit the tool."""

    def __init__(self, tool: Tool, given: Mapping[str, Any], preset: ToolPreset, k: int) -> None:
        from jsonschema.validators import Draft202012Validator, validator_for
        from referencing import Registry

        self._tool = tool
        if tool.accepted and not tool.input_schema.get("additionalProperties"):
            for name in given.keys() - tool.accepted.keys():
                raise ConfigError(
                    f"The tool '{tool.name}' has no argument '{name}'.",
                    suggest(name, tool.accepted),
                )
        written = placeholders(given) | (
            {"question"} if "messages" in placeholders(given) else set()
        )
        # A server that is given a session keeps the history itself.
        written |= {"history"} if "session" in written else set()
        inferred = {
            argument: f"{{{placeholder}}}"
            for placeholder in USUAL_NAMES
            if placeholder not in written and (argument := tool.argument_for(placeholder))
        }
        known = preset.arguments(tool.accepted, given, k)
        merged = inferred | {name: value for name, value in known.items() if name in tool.accepted}
        self.template = {
            name: value for name, value in {**merged, **given}.items() if value is not None
        }
        self._used = placeholders(self.template)
        # A preset may work its own limit out from k.
        self.carries_k = "k" in self._used or tool.argument_for("k") in known.keys() - given.keys()
        if self._used.isdisjoint(("question", "messages")):
            raise ConfigError(
                f"It is not clear which argument of '{tool.name}' takes the question; it has "
                f"{some_of(tool.accepted, 10) or 'none'}.",
                'Name it: arguments: {NAME: "{question}"}.',
            )
        # With an empty registry, a reference in the server's schema is never fetched.
        validator = validator_for(tool.input_schema, Draft202012Validator)
        self._validator = validator(tool.input_schema, registry=Registry())

    def check(self, filling: Filling) -> None:
        """Raise for what is wrong whatever the case is."""
        if problem := self._problem(filling.data(self.template), whole=False):
            raise ConfigError(problem, "Correct the target's 'arguments', or the suite's k.")

    def unsent(self, request: Request) -> list[str]:
        direct = {f"filters.{name}" for name in self._filter_arguments(request)}
        return left_behind(request, self._used | direct)

    def filled(self, filling: Filling) -> dict[str, Any]:
        arguments: dict[str, Any] = filling.data(self.template)
        for name, argument in self._filter_arguments(filling.request).items():
            value = filling.request.filters[name]
            as_list = self._tool.takes(argument, "array") and not isinstance(value, list)
            arguments[argument] = [value] if as_list else value
        if problem := self._problem(arguments, whole=True):
            raise Fault(problem, "Correct the case's filters, or the target's 'arguments'.")
        return arguments

    def _filter_arguments(self, request: Request) -> dict[str, str]:
        """A filter goes to the argument of its name: doctype to doctype, doc_type or doc_types."""
        free = {
            name_key(name): name
            for name in self._tool.accepted
            if not placeholders(self.template.get(name))
        }
        return {
            name: argument
            for name in request.filters
            if "filters" not in self._used and f"filters.{name}" not in self._used
            if (argument := free.get(name_key(name)) or free.get(f"{name_key(name)}s"))
        }

    def _problem(self, arguments: Mapping[str, Any], whole: bool) -> str | None:
        try:
            errors = list(self._validator.iter_errors(dict(arguments)))
        except Exception:
            # A schema that is itself broken leaves the checking to the server.
            return None
        for error in errors:
            # An argument that is missing may still come from a case's filters.
            if whole or error.validator != "required":
                place = "".join(f"{part}: " for part in error.path)
                said = f"{place}{withhold(error.message)}"
                return f"The tool '{self._tool.name}' refuses these arguments: {said}."
        return None


def check_result_mapping(tool: Tool, mapping: ReplyMapping) -> None:
    root = tool.output_schema or {}
    fields = _closed_properties(root, root)
    if list(fields) == ["result"] and not reads_wrapper(mapping):
        result = fields["result"]
        fields = _closed_properties(result, root)
        _check_items(tool, mapping, [result], root)
    if not fields:
        return
    defaults = ReplyMapping()
    for name in CONTENT_FIELDS:
        if (paths := getattr(mapping, name)) != getattr(defaults, name):
            _require(tool, f"reply.{name}", paths, fields)
    every = [path for name in CONTENT_FIELDS for path in each_path(getattr(mapping, name))]
    _require(tool, "reply", every, fields)
    lists = [
        fields[key]
        for path in each_path(mapping.sources)
        if (key := path.removeprefix("$.")) in fields
    ]
    _check_items(tool, mapping, lists, root)


def reads_wrapper(mapping: ReplyMapping) -> bool:
    """Whether the paths start at the `result` that SDKs put around a list or a text."""
    paths = (path for name in CONTENT_FIELDS for path in each_path(getattr(mapping, name)))
    return "result" in map(root_of, paths)


def _check_items(tool: Tool, mapping: ReplyMapping, lists: Iterable[Any], root: Schema) -> None:
    items = [form.get("items") for schema in lists for form in _forms(schema, root)]
    if fields := _closed_properties({"anyOf": [item for item in items if item]}, root):
        for name, paths in mapping.source:
            # A list of paths is a list of guesses, and only the id is needed.
            if name == "id" or isinstance(paths, str):
                _require(tool, f"reply.source.{name}", paths, fields)


def _require(tool: Tool, option: str, paths: Any, fields: Schema) -> None:
    keys = [root_of(path) for path in each_path(paths)]
    present = set(map(name_key, fields))
    if keys and not any(not key or name_key(key) in present for key in keys):
        raise ConfigError(
            f"{option} reads {some_of(map(str, keys), 6)}, which the result of '{tool.name}' "
            "does not have.",
            suggest(str(keys[0]), fields),
        )


def _closed_properties(schema: Any, root: Schema) -> Schema:
    """Empty where the schema allows fields that it does not list."""
    if any(form.get("additionalProperties") for form in _forms(schema, root)):
        return {}
    return _properties(schema, root)


def _properties(schema: Any, root: Schema) -> Schema:
    listed = (form.get("properties") for form in _forms(schema, root))
    return {
        name: field for some in listed if isinstance(some, dict) for name, field in some.items()
    }


def _forms(schema: Any, root: Schema, depth: int = 8) -> list[Schema]:
    """A schema and its alternatives, with local references followed."""
    if not isinstance(schema, Mapping) or not depth:
        return []
    others = [form for key in ("anyOf", "oneOf", "allOf") for form in schema.get(key) or ()]
    if str(schema.get("$ref")).startswith("#/"):
        section, _, name = schema["$ref"][2:].partition("/")
        others.append(root.get(section, {}).get(name))
    return [schema, *(form for other in others for form in _forms(other, root, depth - 1))]
