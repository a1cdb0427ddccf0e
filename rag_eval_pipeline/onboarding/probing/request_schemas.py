"""Learns what a request must hold, and writes its template."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import jsonpath

from rag_eval_pipeline.inputs.column_names import name_key
from rag_eval_pipeline.inputs.paths import value_or_none
from rag_eval_pipeline.onboarding.probing.samples import names, rank_of
from rag_eval_pipeline.options import over
from rag_eval_pipeline.targets.mcp.schemas import USUAL_NAMES
from rag_eval_pipeline.targets.reply_mapping import decoded
from rag_eval_pipeline.targets.templates import texts_in

Schema = dict[str, Any]
_DEEPEST = 6
# Part of the kind of a problem, and the type that it asks for.
_TYPES = {
    "list|array": "array",
    "dict|model|object|record": "object",
    "bool": "boolean",
    "int|float|number": "integer",
    "str": "string",
}
QUESTION = "{question}"
# What is sent where a service wants to know who is asking.
CALLER = "rag-eval"
Template = dict[str, Any]
_QUESTION_NAMES = names(
    "question query q userquery userquestion querytext searchquery messages message usermessage "
    "userinput chatinput inputtext input prompt text content questions queries"
)
_LIKE_A_QUESTION = re.compile("question|query|prompt|utterance")
_CONVERSATION = re.compile(r"(session|conversation|thread|chat)(id)?")
_WHO_ASKS = re.compile(r"(user|sender|session|conversation|thread|chat|request|client)?(id)?")
_EARLIER_TURNS = re.compile(r"(chat|conversation)?history")
_EMPTY = {"array": [], "boolean": False}
# The Vercel AI SDK from version 5 takes a message's text in parts.
_IN_PARTS = [{"id": "1", "role": "user", "parts": [{"type": "text", "text": QUESTION}]}]
_USUAL: list[Template] = [
    *({name: QUESTION} for name in names("question query q input message text prompt")),
    {"messages": "{messages}"},
    {"messages": _IN_PARTS},
    {"input": {"text": QUESTION}},
]
# How a well-known path ends, and the request that its documentation gives.
_WELL_KNOWN: dict[str, Template] = {
    "/chat-messages": {
        "query": QUESTION,
        "inputs": {},
        "user": CALLER,
        "response_mode": "streaming",
    },
    "/v1/responses": {"input": "{messages}", "include": ["file_search_call.results"]},
    "/retrieveAndGenerate": {"input": {"text": QUESTION}},
    r"/knowledgebases/[^/]+/retrieve": {"retrievalQuery": {"text": QUESTION}},
    r"/workspace/[^/]+/(stream-)?chat": {"message": QUESTION, "mode": "query"},
}


@dataclass
class RequestSchema:
    """JSON schemas of a request's parts, with no references and no alternatives left in them."""

    body: Schema = field(default_factory=dict)
    params: Schema = field(default_factory=dict)
    method: str | None = None


def from_openapi(document: Any, path: str) -> RequestSchema | None:
    """What the operation at a URL's path takes. None if the document does not describe it."""
    paths = value_or_none("paths", document)
    # A proxy or a router may put a prefix before the paths that the service knows.
    fitting = (
        [template for template in paths if _fits(template, path)] if isinstance(paths, dict) else []
    )
    for template in sorted(
        fitting, key=lambda template: (-template.count("/"), template.count("{"))
    ):
        for method in ("post", "get", "put"):
            if isinstance(operation := value_or_none(method, paths[template]), dict):
                return _operation(operation, method.upper(), document)
    return None


def learn_from_refusal(wanted: RequestSchema, body: Any) -> None:
    """Add what a 400 or 422 says in the manner of pydantic (`loc`) or of zod (`path`)."""
    for problem in _problems(body):
        steps, kind = problem.get("loc") or problem.get("path") or [], str(problem.get("type"))
        part = steps[0] if "loc" in problem and steps else None
        if "extra" in kind or part in ("header", "cookie", "path"):
            continue
        node = wanted.params if part == "query" and len(steps) > 1 else wanted.body
        steps = steps[1:] if part == "body" or node is wanted.params else steps
        for depth, step in enumerate(steps):
            is_new = depth > 0 and step not in node.get("properties", ())
            # After a field that may have several types comes the name of one, which is no field.
            if isinstance(step, str) and is_new and "loc" in problem and re.search("_type", kind):
                break
            node = _child(node, step)
        if steps:
            node |= _constraint(problem)


def _fits(template: str, path: str) -> bool:
    parts = re.split(r"\{[^}]*\}", template.rstrip("/"))
    pattern = "[^/]+".join(map(re.escape, parts))
    return bool(re.search(f"{pattern or '^'}$", path.rstrip("/")))


def _operation(operation: Schema, method: str, root: Any) -> RequestSchema:
    wanted = RequestSchema(method=method)
    content = _followed(operation.get("requestBody"), root).get("content")
    for media_type, described in content.items() if isinstance(content, dict) else ():
        if "json" in media_type:
            wanted.body = _plain(value_or_none("schema", described), root)
    for listed in _listed(operation.get("parameters")):
        parameter = _followed(listed, root)
        schema = _plain(parameter.get("schema", {"type": parameter.get("type")}), root)
        if parameter.get("in") == "body":
            wanted.body = schema
        elif parameter.get("in") == "query":
            name = str(parameter.get("name"))
            wanted.params.setdefault("properties", {})[name] = schema
            if parameter.get("required") is True:
                wanted.params.setdefault("required", []).append(name)
    return wanted


def _plain(given: Any, root: Any, depth: int = _DEEPEST) -> Schema:
    """The schema with its references followed. Of alternatives, the first non-null is taken."""
    schema = dict(_followed(given, root)) if depth else {}
    forms = [*_listed(schema.pop("anyOf", None)), *_listed(schema.pop("oneOf", None))]
    first = [form for form in forms if value_or_none("type", form) != "null"][:1]
    own = schema.get("properties")
    properties = {
        name: _plain(inner, root, depth - 1)
        for name, inner in (own.items() if isinstance(own, dict) else ())
    }
    required = [name for name in _listed(schema.get("required")) if isinstance(name, str)]
    if "items" in schema:
        schema["items"] = _plain(schema["items"], root, depth - 1)
    for form in [*_listed(schema.pop("allOf", None)), *first]:
        part = _plain(form, root, depth - 1)
        schema, properties = part | schema, part["properties"] | properties
        required += part["required"]
    if isinstance(schema.get("type"), list):
        schema["type"] = next((kind for kind in schema["type"] if kind != "null"), None)
    return schema | {"properties": properties, "required": required}


def _followed(given: Any, root: Any) -> Schema:
    """Only references within the document are followed; nothing is fetched."""
    if isinstance(given, dict) and str(given.get("$ref")).startswith("#/"):
        with suppress(jsonpath.JSONPointerError):
            found = jsonpath.JSONPointer(given["$ref"][1:]).resolve(root)
            return found | given if isinstance(found, dict) else {}
    return given if isinstance(given, dict) else {}


def _problems(body: Any, depth: int = _DEEPEST) -> Iterator[Schema]:
    body = decoded(body) if isinstance(body, str) else body
    if isinstance(body, dict) and isinstance(steps := body.get("loc", body.get("path")), list):
        if len(steps) <= _DEEPEST and all(isinstance(step, str | int) for step in steps):
            yield body
    elif depth and isinstance(body, dict | list):
        for inner in body.values() if isinstance(body, dict) else body:
            yield from _problems(inner, depth - 1)


def _child(node: Schema, step: str | int) -> Schema:
    if isinstance(step, int):
        item: Schema = node.setdefault("items", {})
        node["type"] = "array"
        return item
    properties: dict[str, Schema] = node.setdefault("properties", {})
    properties.setdefault(step, {})
    node |= {"type": "object", "required": list(properties)}
    return properties[step]


def _constraint(problem: Schema) -> Schema:
    allowed = _listed(value_or_none(("options", "values", "ctx.permitted"), problem))
    if allowed := allowed or re.findall(r"'([^']*)'", str(value_or_none("ctx.expected", problem))):
        return {"enum": allowed}
    kind = str(problem.get("expected") or problem.get("type"))
    if "missing" in kind:
        return {}
    return next(({"type": name} for part, name in _TYPES.items() if re.search(part, kind)), {})


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


@dataclass
class Draft:
    """A request's `body` and `params` as far as a schema tells them."""

    parts: dict[str, Template] = field(default_factory=dict)
    # Required fields, by their dotted names, with the values that were chosen for them.
    chosen: dict[str, Any] = field(default_factory=dict)
    # Required fields whose value only the user knows.
    unknown: list[str] = field(default_factory=list)


def usual_requests(url: str, flat: bool) -> list[Template]:
    """Requests to try in turn. `flat` ones fit into a query string."""
    path = urlsplit(url).path.rstrip("/")
    known = [request for ending, request in _WELL_KNOWN.items() if re.search(f"{ending}$", path)]
    return [
        request for request in (*known, *_USUAL) if not flat or list(request.values()) == [QUESTION]
    ]


def nested(dotted: str) -> Template:
    """The question in a field such as `input.text`."""
    name, _, rest = dotted.partition(".")
    return {name: nested(rest) if rest else QUESTION}


def draft(wanted: RequestSchema, given: Mapping[str, Any], with_question: bool) -> Draft:
    """The required fields on top of the `given` options; `with_question` adds that as well."""
    result = Draft()
    schemas = {"body": wanted.body, "params": wanted.params}
    known = {part: given.get(part) or {} for part in schemas}
    slots = [(*slot, part) for part in schemas for slot in _slots(schemas[part], known[part])]
    if with_question and slots:
        _, template, part = max(slots, key=lambda slot: slot[0])
        known[part] = over(known[part], template)
    for part, schema in schemas.items():
        if template := _completed(schema, known[part], "", result):
            result.parts[part] = template
    return result


def _slots(
    schema: Schema, given: Mapping[str, Any], required: bool = True
) -> Iterator[tuple[tuple[int, ...], Template]]:
    """Each way to put the question in, after a rank that is higher for a likelier one."""
    for name, inner in schema.get("properties", {}).items():
        if not isinstance(given.get(name, {}), dict):
            continue
        needed = required and name in schema.get("required", ())
        named = rank_of(name_key(name), _QUESTION_NAMES) or bool(
            _LIKE_A_QUESTION.search(name.lower())
        )
        kind, items = _type_of(inner), inner.get("items", {})
        rank = (bool(named), needed, named)
        if kind == "object":
            for found, template in _slots(inner, given.get(name, {}), needed):
                yield found, {name: template}
            if named and not inner.get("properties"):
                yield (False, needed, -1), {name: {"question": QUESTION}}
        elif "parts" in items.get("required", ()):
            yield (True, needed, named), {name: _IN_PARTS}
        elif _takes_turns(name, inner):
            yield (True, needed, named), {name: "{messages}"}
        elif kind == "array" and not _EARLIER_TURNS.fullmatch(name_key(name)):
            listed = _slots(items, {}, needed) if _type_of(items) == "object" else ()
            yield from ((found, {name: [template]}) for found, template in listed)
            if named and not items.get("properties"):
                item = {"question": QUESTION} if _type_of(items) == "object" else QUESTION
                yield rank, {name: [item]}
        elif kind in ("string", None) and (named or _is_free_text(name, inner)):
            yield rank, {name: QUESTION}


def _takes_turns(name: str, schema: Schema) -> bool:
    fields = schema.get("items", {}).get("properties", {})
    if name_key(name) == "messages" and _type_of(schema) in ("array", None) and not fields:
        return True
    return not _EARLIER_TURNS.fullmatch(name_key(name)) and {"role", "content"} <= fields.keys()


def _is_free_text(name: str, schema: Schema) -> bool:
    is_known = _WHO_ASKS.fullmatch(name_key(name)) or name_key(name) in (*USUAL_NAMES["k"], "model")
    return not (is_known or _EARLIER_TURNS.fullmatch(name_key(name)) or _offered(schema))


def _completed(schema: Schema, known: Any, prefix: str, result: Draft) -> Any:
    if isinstance(known, list):
        return [_completed(schema.get("items", {}), item, prefix, result) for item in known]
    if not isinstance(known, dict):
        return known
    properties = schema.get("properties", {})
    template = {
        name: _completed(properties.get(name, {}), inner, f"{prefix}{name}.", result)
        for name, inner in known.items()
    }
    for name in schema.get("required", ()):
        if name not in template:
            template[name] = _value(name, properties.get(name, {}), prefix + name, result)
    return template


def _value(name: str, schema: Schema, dotted: str, result: Draft) -> Any:
    kind = _type_of(schema)
    if kind == "object":
        return _completed(schema, {}, f"{dotted}.", result)
    if name_key(name) in USUAL_NAMES["k"] and kind in ("integer", "number", None):
        return "{k}"
    if name == "role":
        return "user"
    value: Any = None
    if offered := _offered(schema):
        value = offered[0]
    elif _WHO_ASKS.fullmatch(name_key(name)) and kind in ("string", None):
        # In one conversation, every case would be answered in the light of the others.
        value = "{session}" if _CONVERSATION.fullmatch(name_key(name)) else CALLER
    elif kind in _EMPTY:
        value = _EMPTY[kind]
    elif kind is not None:
        result.unknown.append(dotted)
    # Where the type is not known, null makes the service name it.
    result.chosen[dotted] = value
    return value


def _offered(schema: Schema) -> list[Any]:
    """The values that a schema gives, except those like ${NAME}, which would send a secret."""
    single = [schema[key] for key in ("const", "default") if schema.get(key) is not None]
    listed = schema["enum"] if isinstance(schema.get("enum"), list) else ()
    return [
        value for value in (*single, *listed) if not any("{" in text for text in texts_in(value))
    ]


def _type_of(schema: Schema) -> str | None:
    kind = schema.get("type")
    return kind if isinstance(kind, str) else "object" if schema.get("properties") else None
