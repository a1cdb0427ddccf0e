"""The JSON Schemas that users write. What they check does not depend on what is installed."""

import ipaddress
import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from datetime import date
from typing import Any

from rag_eval_pipeline.inputs.patterns import Dialect, search, valid_pattern
from rag_eval_pipeline.inputs.problems import Unreadable, excerpt

_DATE = r"\d{4}-\d\d-\d\d"
_TIME = r"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d|23:59:60)(\.\d+)?(z|[+-]([01]\d|2[0-3])(:?[0-5]\d)?)"
_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_MAILBOX = r"[\w!#$%&'*+/=?^`{|}~-]+"
_URI_PART = r"([\w.~!$&'()*+,;=:@/?\[\]-]|%[0-9a-f]{2})"
_FRAGMENT = f"(#{_URI_PART}*)?"
# Each format's pattern, and a function that raises ValueError for what a pattern cannot see.
_FORMATS: dict[str, tuple[str, Callable[[str], object]]] = {
    "date": (_DATE, date.fromisoformat),
    "time": (_TIME, str),
    "date-time": (f"{_DATE}[t ]{_TIME}", lambda text: date.fromisoformat(text[:10])),
    "duration": (r"P(\d+W|(?!$)(\d+Y)?(\d+M)?(\d+D)?(T(?=\d)(\d+H)?(\d+M)?(\d+S)?)?)", str),
    "email": (rf"{_MAILBOX}(\.{_MAILBOX})*@({_LABEL}\.)+{_LABEL}", str),
    "hostname": (rf"(?=.{{1,253}}\.?$){_LABEL}(\.{_LABEL})*\.?", str),
    "ipv4": (".*", ipaddress.IPv4Address),
    "ipv6": ("[^%]*", ipaddress.IPv6Address),
    "uri": (rf"[a-z][a-z0-9+.-]*:{_URI_PART}+{_FRAGMENT}", str),
    "uri-reference": (f"{_URI_PART}*{_FRAGMENT}", str),
    "url": (r"(https?|ftp)://[^\s/]+\.[^\s/]+(/\S*)?", str),
    "uuid": ("(urn:uuid:)?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", str),
    "json-pointer": ("(/([^~/]|~[01])*)*", str),
    "regex": ("(?s:.*)", lambda text: valid_pattern(text, "javascript")),
    # OpenAPI's, which say how a value is stored or shown.
    **dict.fromkeys(("int32", "int64", "float", "double", "password", "binary"), ("(?s:.*)", str)),
}
_REMARKS = re.compile(
    r"\$(schema|id|defs|comment)|definitions|title|description|default|examples|deprecated"
    "|(read|write)Only|content(MediaType|Encoding|Schema)|nullable|then|else"
)


def schema_validator(schema: Any, as_promptfoo: bool = False) -> Any:
    """It follows no `$ref` out of the schema. Raises Unreadable for a schema that is not valid.

    promptfoo reads draft 7, with OpenAPI's `nullable`, and refuses a keyword that it does not know.
    """
    import jsonschema
    from referencing import Registry
    from referencing.jsonschema import specification_with

    dialect: Dialect = "unicode" if as_promptfoo else "python"

    def matches(validator: Any, pattern: str, value: Any, _: Any) -> Iterator[Exception]:
        if isinstance(value, str) and search(pattern, value, dialect) is None:
            yield jsonschema.ValidationError(f"{excerpt(value)} does not match {pattern!r}")

    def has_format(validator: Any, name: str, value: Any, _: Any) -> Iterator[Exception]:
        if isinstance(value, str) and not _has_format(value, name):
            yield jsonschema.ValidationError(f"{excerpt(value)} is not a valid {name}")

    if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
        raise Unreadable(f"should be a JSON Schema such as {{type: object}}, not {excerpt(schema)}")
    usual = jsonschema.Draft7Validator if as_promptfoo else jsonschema.Draft202012Validator
    draft: Any = jsonschema.validators.validator_for(schema, default=usual)
    try:
        draft.check_schema(schema, format_checker=None)
    except jsonschema.SchemaError as error:
        raise Unreadable(
            f"is not a valid JSON Schema at {error.json_path}: {error.message[:120]}"
        ) from None
    if schema and draft.VALIDATORS.keys().isdisjoint(schema):
        raise Unreadable(
            f"has no keyword of JSON Schema, so any JSON would pass: {excerpt(schema)}. "
            "Describe fields under 'properties' and 'required'"
        )
    # With `$schema` left in, a reference to the root would bring back the library's own keywords.
    rules = deepcopy({key: value for key, value in schema.items() if key != "$schema"})
    parts, specification = [rules], specification_with(draft.ID_OF(draft.META_SCHEMA))
    for part in parts:
        parts += (inner for inner in specification.subresources_of(part) if isinstance(inner, dict))
        _check_part(part, dialect, draft.VALIDATORS)
        if as_promptfoo:
            _as_promptfoo(part)
    keywords = {"pattern": matches, "format": has_format}
    extended = jsonschema.validators.extend(draft, keywords)  # type: ignore[no-untyped-call]
    return extended(rules, registry=Registry())


def _check_part(part: dict[str, Any], dialect: Dialect, keywords: Any) -> None:
    if part.get("format", "date") not in _FORMATS:
        known = ", ".join(_FORMATS)
        raise Unreadable(f"the format '{part['format']}' cannot be checked. These can: {known}")
    for pattern in (*part.get("patternProperties", ()), part.get("pattern", "")):
        valid_pattern(pattern, dialect)
    unknown = [key for key in part if key not in keywords and not _REMARKS.fullmatch(key)]
    if unknown and dialect != "python":
        raise Unreadable(f"'{unknown[0]}' is no keyword of the schema's draft")


def _as_promptfoo(part: dict[str, Any]) -> None:
    if part.get("nullable") is True and (kinds := part.get("type")):
        part["type"] = [*([kinds] if isinstance(kinds, str) else kinds), "null"]
    # Draft 7 ignores whatever stands beside a reference, and promptfoo does not.
    if "$ref" in part and len(part) > 1:
        part["allOf"] = [*part.get("allOf", ()), {"$ref": part.pop("$ref")}]


def _has_format(text: str, name: str) -> bool:
    pattern, parse = _FORMATS[name]
    try:
        parse(text)
    except ValueError:
        return False
    return bool(re.fullmatch(pattern, text, re.ASCII | re.IGNORECASE))
