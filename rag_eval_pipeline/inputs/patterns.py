"""The regular expressions and JSON Schemas that users write in their checks."""

import ipaddress
import re
import unicodedata
from collections.abc import Callable, Iterator
from copy import deepcopy
from datetime import date
from functools import lru_cache
from typing import Any, Literal

from rag_eval_pipeline.inputs.problems import Unreadable, excerpt

# "unicode" is JavaScript with its flag `u`, as JSON Schema has it.
Dialect = Literal["python", "javascript", "unicode"]
# What JavaScript counts as white space.
SPACES = r"\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
_SETS = {"d": "0-9", "w": "A-Za-z0-9_", "s": SPACES}
_CONTROLS = {"0": "\0", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_MEANT = {
    ".": r"[^\n\r\u2028\u2029]",
    "$": r"\Z",
    "[]": "(?!)",
    "[^]": "(?s:.)",
    r"\b": r"(?a:\b)",
    r"\B": r"(?!(?a:\b))",
}
_SET = r"\[(?:\\.|[^\]\\])*\]"
_CHARACTER = r"\\(?:u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|c[A-Za-z]|.)|."
_PROPERTY = r"\\[pP]\{[\w=]+\}"
_REPEAT = r"(?:[*+?]|\{\d+,?\d*\})"
_TOKEN = (
    rf"(?P<group>\\k<\w+>|\\[1-9]\d*)|(?P<set>{_SET})|(?P<wrong>\(\?(?![:=!<])|{_REPEAT}\+|\[|\\\Z)"
    rf"|(?P<same>\(\?(?:[:=!]|<[=!]|<\w+>)|[()|^]|{_REPEAT})"
)
# These scripts put no space between a word and a number, so a word may end at any letter.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}ー]"
_BOUNDARY = rf"\b|(?<={_UNSPACED})|(?={_UNSPACED})"
_WIDER = {r"\b": f"(?:{_BOUNDARY})", r"\B": f"(?!{_BOUNDARY})"}
_SECONDS = 1.0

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


class RanAway(Exception):
    """A pattern took too long on one text."""


def valid_pattern(written: str, dialect: Dialect = "python") -> str:
    """The pattern as it was meant. Raises Unreadable for one that is not valid."""
    # Between double quotes, JSON and YAML make a backspace of "\b", which would match nothing.
    pattern = written.replace("\b", r"\b")
    pattern = unicodedata.normalize("NFC", pattern) if dialect == "python" else pattern
    _compiled(pattern, dialect)
    return pattern


def search(pattern: str, text: str, dialect: Dialect = "python") -> str | None:
    """The first match, which may be empty. Raises RanAway after a second."""
    units = code_units(text) if dialect == "javascript" else text
    try:
        found = _compiled(pattern, dialect).search(units, timeout=_SECONDS)
    except (TimeoutError, MemoryError):
        raise RanAway(
            f"the pattern {excerpt(pattern)} ran for over {_SECONDS:g} s and was stopped; "
            "simplify its nested repeats"
        ) from None
    if found is None:
        return None
    return str(found[0]).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def code_units(text: str) -> str:
    """The text as JavaScript counts it, with two halves for each emoji or rare character."""

    def halves(found: re.Match[str]) -> str:
        high, low = divmod(ord(found[0]) - 0x10000, 0x400)
        return chr(0xD800 + high) + chr(0xDC00 + low)

    return re.sub(r"[\U00010000-\U0010ffff]", halves, text)


@lru_cache(maxsize=1024)
def _compiled(pattern: str, dialect: Dialect) -> Any:
    # Unlike `re`, this library can be given a time limit.
    import regex

    try:
        if dialect != "python":
            return regex.compile(_from_javascript(pattern, dialect), regex.VERSION1)
        wider = re.sub(rf"\\.|{_SET}", lambda found: _WIDER.get(found[0], found[0]), pattern)
        return regex.compile(wider)
    except (regex.error, ValueError, OverflowError, RecursionError) as error:
        reason = getattr(error, "msg", error)
        raise Unreadable(f"{excerpt(pattern)} is not a regular expression: {reason}") from None


def _from_javascript(pattern: str, dialect: Dialect) -> str:
    character = f"(?s:{_PROPERTY}|{_CHARACTER})" if dialect == "unicode" else f"(?s:{_CHARACTER})"

    def member(found: re.Match[str]) -> str:
        ends = [_character(end) for end in found.groups() if end]
        # Beside a set such as \w, a hyphen makes no range.
        return ("-" if all(end.startswith(r"\U") for end in ends) else r"\-").join(ends)

    def token(found: re.Match[str]) -> str:
        text = found[0]
        if found["wrong"]:
            raise ValueError(f"JavaScript allows no {text!r} there")
        if text in _MEANT or found["same"]:
            return _MEANT.get(text, text)
        if found["group"]:
            # A group that has not matched counts as empty.
            name = text[3:-1] if text[1] == "k" else text[1:]
            return rf"(?({name})\g<{name}>)"
        if found["set"]:
            start = "[^" if text[1] == "^" else "["
            members = re.sub(f"({character})(?:-({character}))?", member, text[len(start) : -1])
            return f"{start}{members}]"
        return _character(text)

    units = pattern if dialect == "unicode" else code_units(pattern)
    return re.sub(f"{_TOKEN}|{character}", token, units)


def _character(text: str) -> str:
    """A character or an escape, in a form that means the same within a set and outside one."""
    letter, rest = text[1:2], text[2:]
    if letter.lower() in _SETS:
        return f"[{'^' * letter.isupper()}{_SETS[letter.lower()]}]"
    if rest and letter in "pP":
        return text
    if rest:
        return rf"\U{ord(rest) % 32 if letter == 'c' else int(rest, 16):08x}"
    return rf"\U{ord(_CONTROLS.get(letter, text[-1])):08x}"


def schema_validator(schema: Any, as_promptfoo: bool = False) -> Any:
    """A validator that follows no `$ref` out of the schema. Raises Unreadable for a wrong schema.

    Formats are checked here, so that the result does not depend on what is installed.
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
