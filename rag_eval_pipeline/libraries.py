"""Code that is imported only on use: the libraries that only some suites need, and plug-ins.

This imports only the standard library: it is read before the others are installed.
"""

import importlib
import importlib.util
import sys
from collections.abc import Mapping
from importlib.metadata import EntryPoint, entry_points
from types import ModuleType
from typing import Any

from rag_eval_pipeline.errors import ConfigError, suggest

# `pip install` brings all of these. A generated pipeline leaves out what it will not use.
PARTS = {
    "aws": ("boto3",),
    "hf": ("datasets",),
    "mcp": ("mcp",),
    "models": (
        *("torch", "transformers", "sentence-transformers", "huggingface-hub"),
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


class PluginTable:
    """Names, in any letter case, to "module:attribute". Entry points of `group` add to it."""

    def __init__(self, noun: str, group: str, built_in: Mapping[str, str]) -> None:
        self._noun = noun
        self._group = group
        self.built_in = built_in

    def load(self, name: str, where: str) -> tuple[str, Any]:
        """The name as the table spells it, and what it stands for."""
        for known, path in self.built_in.items():
            if known.casefold() == name.casefold():
                return known, EntryPoint(known, path, self._group).load()
        outside = entry_points(group=self._group)
        for point in outside:
            if point.name.casefold() == name.casefold():
                try:
                    return point.name, point.load()
                except (ImportError, AttributeError) as error:
                    raise ConfigError(
                        f"{where}: the {self._noun} '{name}' cannot be loaded: {error}.",
                        "Reinstall the package that provides it.",
                    ) from error
        raise ConfigError(
            f"{where}: there is no {self._noun} '{name}'.",
            suggest(name, [*self.built_in, *outside.names]),
        )
