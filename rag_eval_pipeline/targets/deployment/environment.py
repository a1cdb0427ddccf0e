"""The environment variables that a launched commit may see."""

import os
from collections.abc import Mapping

from rag_eval_pipeline.credentials.shapes import (
    PASSWORD_IN_URL,
    has_secret_word,
    hints_at_credential,
)
from rag_eval_pipeline.credentials.striking import REDACTED, protect_variable
from rag_eval_pipeline.errors import ConfigError, some_of
from rag_eval_pipeline.records import digest
from rag_eval_pipeline.targets.deployment.options import LaunchOptions
from rag_eval_pipeline.targets.deployment.placeholders import fill_text

ALWAYS_PASSED = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "TMPDIR")


def passed_on(launch: LaunchOptions) -> dict[str, str]:
    """The variables under `env`. Their values are struck out from now on."""
    if unset := [name for name in launch.env if not os.environ.get(name)]:
        raise ConfigError(
            f"launch.env names variables that are empty or not set: {some_of(unset, 10)}.",
            "Set them, or take them off the list.",
        )
    named = {name: os.environ[name] for name in launch.env}
    written = {name: value for name, value in launch.set_env.items() if hints_at_credential(name)}
    for name, value in (named | written).items():
        protect_variable(name, value)
    return named


def child_environment(launch: LaunchOptions, values: Mapping[str, str]) -> dict[str, str]:
    minimum = {name: os.environ[name] for name in ALWAYS_PASSED if name in os.environ}
    given = {name: fill_text(value, values) for name, value in launch.set_env.items()}
    return minimum | passed_on(launch) | given


def described(launch: LaunchOptions) -> dict[str, object]:
    """For the fingerprint: a variable that is passed on, such as a model's name, shapes replies."""
    return {
        "env": {
            name: REDACTED
            if has_secret_word(name)
            else f"sha256:{digest(_without_secret(name, os.environ.get(name, '')))[:8]}"
            for name in launch.env
        },
        "set_env": {name: _without_secret(name, value) for name, value in launch.set_env.items()},
    }


def _without_secret(name: str, value: str) -> str:
    return REDACTED if has_secret_word(name) else PASSWORD_IN_URL.sub("://", value)
