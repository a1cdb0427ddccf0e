"""Secrets in the options of targets, uploads and models. `${NAME}` stands for a variable."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator

from rag_eval_pipeline.credentials import REDACTED, read_variable, shapes
from rag_eval_pipeline.errors import ConfigError

VARIABLE = r"\$\{(?P<secret>[A-Z_][A-Z0-9_]*)\}"
_STANDS_FOR_A_VALUE = re.compile(rf"{VARIABLE}|\{{token\}}|^\{{[\w.]+\}}$")
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_DIGEST = re.compile(r"sha256:[0-9a-f]{8,12}")
# Within the settings. The first are always stored as a digest, the others if need be.
_FREE_FORM = re.compile(r"launch\.(build|start|ingest)|upload\.(body|update)|command|extra_body")
_MAY_HOLD_A_KEY = re.compile(r"(search\.)?(url|params|headers|body)|arguments|env|launch\.set_env")


def variable_value(variable: str) -> str:
    return read_variable(variable, f"what ${{{variable}}} stands for in the configuration")


def refuse_written_secrets(given: Any, in_request_line: bool = False) -> None:
    """Raise ValueError for a credential in a template, since the configuration is committed.

    A bare `key` is an ordinary name in a body, but not in a query or a header.
    """
    for name, value in named_texts(given):
        if not value or _STANDS_FOR_A_VALUE.search(value):
            continue
        is_bare = in_request_line and name.lower().removeprefix("x-") in ("key", "sig")
        is_likely = shapes.hints_at_credential(name) and shapes.random_runs(value)
        if shapes.names_credential(name) or is_bare or is_likely:
            raise ValueError(
                f"'{name}' looks like a credential, and secrets are named, never written. Put "
                "it in an environment variable and write ${VARIABLE} here"
            )


def _check_headers(headers: dict[str, str]) -> dict[str, str]:
    if not all(map(_HEADER_NAME.fullmatch, headers)):
        raise ValueError("a header's name should have no spaces or colons")
    refuse_written_secrets(headers, in_request_line=True)
    return headers


Headers = Annotated[dict[str, str], AfterValidator(_check_headers)]


def fill_variables(template: Any) -> Any:
    """The data with each `${NAME}` replaced. Raises ConfigError for a variable that is not set."""
    if isinstance(template, str):
        return re.sub(VARIABLE, lambda found: variable_value(found["secret"]), template)
    if isinstance(template, Mapping):
        return {key: fill_variables(value) for key, value in template.items()}
    return list(map(fill_variables, template)) if isinstance(template, list) else template


def fill_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """The headers as they are sent."""
    filled: dict[str, str] = fill_variables(headers)
    for name, value in filled.items():
        if not (value.isascii() and value.isprintable()):
            raise ConfigError(
                f"The header {name} has a line break or a character that is not ASCII.",
                "Correct it, or the variable that it names.",
            )
    return filled


def concealed(settings: Mapping[str, Any], within: str = "") -> dict[str, Any]:
    """A target's or a model's settings as they are stored: what may hold a key is a digest.

    A change still shows, and concealing twice changes nothing.
    """
    result = dict(settings)
    for name, value in settings.items():
        if _FREE_FORM.fullmatch(within + name):
            result[name] = value and _digest(value)
        elif _MAY_HOLD_A_KEY.fullmatch(within + name):
            result[name] = _without_keys(name, value)
        elif isinstance(value, Mapping) and not within:
            result[name] = concealed(value, f"{name}.")
    return result


def named_texts(given: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Each text within the data, with the key that it stands under."""
    if isinstance(given, str):
        yield name, given
    elif isinstance(given, Mapping):
        for key, value in given.items():
            yield from named_texts(value, str(key))
    elif isinstance(given, list | tuple):
        for value in given:
            yield from named_texts(value, name)


def _without_keys(name: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _without_keys(key, inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_without_keys(name, item) for item in value]
    if not isinstance(value, str) or value == REDACTED:
        return value
    # Every message about a call names its address, so only the query is worth hiding.
    text = re.sub(VARIABLE, "", value.partition("?")[2] if name == "url" else value)
    is_named = shapes.hints_at_credential(name) and not _STANDS_FOR_A_VALUE.search(value)
    holds_key = is_named or shapes.named_credentials(text) or shapes.random_runs(text)
    return _digest(value) if holds_key else value


def _digest(value: Any) -> str:
    if isinstance(value, str) and _DIGEST.fullmatch(value):
        return value
    return "sha256:" + hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]
