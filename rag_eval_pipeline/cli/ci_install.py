"""Installs the libraries that the configuration needs, at the tested versions.

pip install --no-deps SOURCE && python -m rag_eval_pipeline.cli.ci_install [PART ...]

It starts with no library installed, so only the standard library is imported at the top.
"""

import argparse
import importlib
import importlib.metadata
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.libraries import INSTALLER, PARTS

EXTRAS = ("anthropic", "graph", "openai", "postgres")
_COULD_NOT_EVALUATE = 2


def main(arguments: Sequence[str] | None = None) -> int:
    known = sorted([*PARTS, *EXTRAS])
    parser = argparse.ArgumentParser(
        INSTALLER, description="Install what the configuration needs, at the tested versions."
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"More: {', '.join(known)}.")
    parser.add_argument("--config", metavar="FILE", help="Default: as for rag-eval run.")
    parser.add_argument("--torch", metavar="BUILD", help="Install only this build, such as cpu.")
    given = parser.parse_args(arguments)
    if unknown := [part for part in given.parts if part not in known]:
        parser.error(f"there is no part '{unknown[0]}'. Choose from: {', '.join(known)}.")
    try:
        mirrored = _share_mirror()
        # uv is many times faster than pip, and knows where the CPU build of torch is.
        _run("pip", "install", "--quiet", "--constraint", str(constraints_path()), "uv")
        if given.torch:
            _install(["torch"], given.torch)
            return 0
        # A runner that has a mirror often may reach nothing else.
        build = os.environ.get("UV_TORCH_BACKEND") or (None if mirrored else "cpu")
        _install(requirements(given.parts), build)
        importlib.invalidate_caches()
        if more := _needed(given.config) - set(given.parts):
            _install(requirements([*given.parts, *more]), build)
    except ConfigError as error:
        print(f"Error: {error}", file=sys.stderr)
        return _COULD_NOT_EVALUATE
    return 0


def constraints_path() -> Path:
    """The wheel holds the tested versions inside the package; a checkout, beside it."""
    package = Path(__file__).resolve().parents[1]
    inside = package / "constraints.txt"
    return inside if inside.is_file() else package.parent / inside.name


def requirements(parts: Collection[str]) -> list[str]:
    """What every run needs, and what these parts and extras add."""
    left_out = {name for part in PARTS if part not in parts for name in PARTS[part]}
    chosen = []
    for line in importlib.metadata.requires("rag-eval-pipeline") or ():
        requirement, extra = line.partition(";")[0], re.search(r"extra == ['\"](.+?)['\"]", line)
        if extra and extra[1] in parts:
            chosen.append(requirement)
        elif not extra and re.split(r"[^\w.-]", requirement)[0].lower() not in left_out:
            chosen.append(line)
    return chosen


def _needed(config: str | None) -> set[str]:
    from rag_eval_pipeline.cli.shared import explain, say, show_warning
    from rag_eval_pipeline.config import load_config
    from rag_eval_pipeline.onboarding.ci_needs import find_parts

    try:
        reasons = find_parts(load_config(config))
    except Exception as error:
        # A plug-in may not be installed yet. A real mistake is for the run to report.
        show_warning(f"Installing all that a run can need, because of this: {explain(error)}")
        return {*PARTS, *EXTRAS} - {"ui"}
    for part, reason in sorted(reasons.items()):
        say(f"Installing '{part}' for {reason}.")
    return set(reasons)


def _share_mirror() -> bool:
    """Whether pip or uv is told of a package mirror. Neither reads the other's settings."""
    variables = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL")
    mirror = next(filter(None, map(os.environ.get, variables)), None) or _pips_index()
    if mirror:
        for variable in ("UV_DEFAULT_INDEX", "PIP_INDEX_URL"):
            os.environ[variable] = os.environ.get(variable) or mirror
    return bool(mirror)


def _pips_index() -> str | None:
    command = [sys.executable, "-m", "pip", "config", "list"]
    listed = subprocess.run(command, capture_output=True, text=True).stdout
    found = re.findall(r"(?m)^(?:global|install)\.index-url='(.+)'$", listed)
    return found[-1] if found else None


def _install(wanted: Sequence[str], torch_build: str | None) -> None:
    """A build of torch is only at PyTorch's own index. Without that, the usual one has to do."""
    command = ["uv", "pip", "install", "--python", sys.executable]
    command += ["--constraint", constraints_path().as_uri(), *wanted]
    if any(re.match(r"torch\b", requirement) for requirement in wanted):
        if torch_build:
            with suppress(ConfigError):
                return _run(*command, "--torch-backend", torch_build)
        print(
            "Taking torch from the package index, where it may bring several GB of CUDA libraries. "
            "For less, name a mirror of PyTorch's CPU builds in UV_INDEX.",
            file=sys.stderr,
        )
    return _run(*command)


def _run(installer: str, *arguments: str) -> None:
    variables = {name: value for name, value in os.environ.items() if name != "UV_TORCH_BACKEND"}
    # In the team's repository, uv would apply the overrides of the team's own pyproject.toml.
    with tempfile.TemporaryDirectory() as empty:
        command = [sys.executable, "-m", installer, *arguments]
        done = subprocess.run(command, cwd=empty, env=variables)
    if done.returncode:
        raise ConfigError(
            f"{installer} could not install the libraries; its own message is above.",
            "Check the network, or name a package mirror in PIP_INDEX_URL or UV_DEFAULT_INDEX.",
        )


if __name__ == "__main__":
    sys.exit(main())
