"""What one run is asked to do: the flags of `rag-eval run`, or their RAG_EVAL_* variables."""

import os
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from rag_eval_pipeline.llm.provider import Mode
from rag_eval_pipeline.options import Options, parse_options


def _split_names(given: Any) -> Any:
    return tuple(given.replace(",", " ").split()) if isinstance(given, str) else given


def _was_given(flag: Any) -> bool:
    # 0 equals False, and yet --max-calls 0 was given.
    return flag is not False and flag not in (None, ())


class RunOptions(Options):
    commit: str | None = None
    suite: Annotated[tuple[str, ...], BeforeValidator(_split_names)] = ()
    baseline: str | None = None
    rescore: bool = False
    strict: bool = False
    fresh: bool = False
    monitor: bool = False
    allow_no_baseline: bool = False
    limit: Annotated[int, Field(ge=1)] | None = None
    force_download: bool = False
    output: Path | None = None
    provider: str | None = None
    model: str | None = None
    llm_mode: Mode | None = None
    max_calls: Annotated[int, Field(ge=0)] | None = None

    @model_validator(mode="after")
    def _flags_agree(self) -> Self:
        if self.fresh and self.rescore:
            raise ValueError("--fresh asks the target again, and --rescore does not; give one")
        if self.monitor and (self.rescore or self.baseline or self.fresh):
            raise ValueError(
                "--monitor asks the target now, and holds it to its own level; leave out "
                "--rescore, --baseline and --fresh"
            )
        return self

    @classmethod
    def from_environment(cls, **flags: Any) -> "RunOptions":
        """A flag that was given wins over its variable."""
        given = {
            name: os.environ.get(f"RAG_EVAL_{name.upper()}", "").strip()
            for name in cls.model_fields
        }
        given["commit"] = given["commit"] or os.environ.get("COMMIT_SHA", "").strip()
        chosen = {name: value for name, value in given.items() if value}
        chosen |= {name: flag for name, flag in flags.items() if _was_given(flag)}
        return parse_options(cls, chosen, "RAG_EVAL_*")


def running_in_ci() -> bool:
    return os.environ.get("CI", "").strip().lower() not in ("", "0", "false", "no")
