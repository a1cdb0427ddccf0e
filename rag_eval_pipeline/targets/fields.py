"""Kinds of option that several targets share, and comparing their addresses."""

import re
from typing import Annotated, Any
from urllib.parse import parse_qsl, urlsplit

from pydantic import AfterValidator, BeforeValidator

from rag_eval_pipeline.credentials import read_secret
from rag_eval_pipeline.credentials.written import VARIABLE, Headers, refuse_written_secrets
from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.inputs.paths import fan_outs
from rag_eval_pipeline.options import Options


def _variable_name(given: str) -> str:
    # The message leaves the value out: it may be the secret itself.
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", given):
        raise ValueError("should be the name of an environment variable, not its value")
    return given


def _address(given: str) -> str:
    try:
        parts = urlsplit(given.replace("{port}", "1"))
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ValueError("should be a URL that starts with http:// or https://")
    if "@" in parts.netloc:
        raise ValueError("should hold no user or password; name their variables in the options")
    return given


def _json_path(given: str) -> str:
    try:
        fan_outs(given)
    except ValueError as error:
        raise ValueError(f"{error}; write one such as $.data.id") from None
    return given


def _function_name(given: str) -> str:
    if not re.fullmatch(r"[\w.]+:[\w.]+", given) or ".py:" in given:
        raise ValueError("should read module:function, such as app.rag:answer, with no .py")
    return given


def as_list(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


def as_text(given: Any) -> Any:
    """YAML reads `true` as a boolean, and a variable holds only text."""
    return str(given).lower() if isinstance(given, bool) else given


# Text or a list of texts.
Texts = Annotated[tuple[str, ...], BeforeValidator(as_list)]
FunctionName = Annotated[str, AfterValidator(_function_name)]
VariableName = Annotated[str, AfterValidator(_variable_name)]
Address = Annotated[str, AfterValidator(_address)]
JsonPath = Annotated[str, AfterValidator(_json_path)]


def origin_of(url: str) -> tuple[str, int]:
    """The host and port that a URL connects to."""
    parts = urlsplit(url)
    return parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)


def same_site(url: str, other_url: str) -> bool:
    """Whether scheme, host and port are written alike. Either may still hold {port}."""
    return urlsplit(url)[:2] == urlsplit(other_url)[:2]


def refuse_secrets_in_url(url: str) -> str:
    place, _, query = url.partition("?")
    if re.search(VARIABLE, "/".join(place.split("/")[:3])):
        raise ValueError("should name its host: ${VARIABLE} is for secrets")
    refuse_written_secrets(dict(parse_qsl(query)), in_request_line=True)
    return url


class AccessOptions(Options):
    token_env: VariableName | None = None
    """The environment variable that holds a bearer token."""
    headers: Headers = {}
    """Sent with every request. `${NAME}` in a value stands for a secret in the environment."""


def bearer(token_env: str | None) -> dict[str, str]:
    """The header that carries the token in that variable; without a variable, no header."""
    if token_env is None:
        return {}
    token = read_secret(token_env, "the target's bearer token")
    if not token.isprintable():
        raise ConfigError(
            f"The token in {token_env} has a line break or a control character.",
            "Set the variable to the token alone.",
        )
    return {"Authorization": f"Bearer {token}"}
