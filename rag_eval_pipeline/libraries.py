"""The libraries that only some suites use, and what to say when one is missing.

This imports only the standard library: it is read before the others are installed.
"""

import importlib
import importlib.util
import sys
from types import ModuleType

from rag_eval_pipeline.errors import ConfigError

# `pip install` brings all of these. A generated pipeline leaves out what it will not use.
PARTS = {
    "aws": ("boto3",),
    "hf": ("datasets",),
    "mcp": ("mcp",),
    "models": (
        *("torch", "transformers", "sentence-transformers", "bert-score", "huggingface-hub"),
        *("babel", "py3langid", "unicode-rbnf", "wordfreq"),
    ),
    "pandas": ("pandas",),
    "ui": ("dagster-webserver",),
}
INSTALLER = "python -m rag_eval_pipeline.cli.ci_install"


def require(part: str, user: str) -> None:
    """Raise unless the part is installed; nothing is imported. `user` is what needs it."""
    if missing := [name for name in PARTS[part] if not _is_installed(name.replace("-", "_"))]:
        raise ConfigError(
            f"{user} needs {', '.join(missing)}, which this installation lacks.",
            f"Run this, in CI in the step that installs rag-eval: {INSTALLER} {part}",
        )


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional back end, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ConfigError(
            f"This needs the package '{module}', which cannot be imported ({error}).",
            f"Install the '{extra}' extra: pip install '.[{extra}]' in the project's checkout, "
            f"or in CI: {INSTALLER} {extra}",
        ) from error


def _is_installed(module: str) -> bool:
    if module in sys.modules:
        return sys.modules[module] is not None
    return importlib.util.find_spec(module) is not None
