"""Asks a running system which commit it is, and which commit built its index."""

import json
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from pydantic import Field, model_validator

from rag_eval_pipeline.credentials.withheld import withhold
from rag_eval_pipeline.errors import TargetError
from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.inputs.column_names import name_key
from rag_eval_pipeline.options import Options
from rag_eval_pipeline.targets.calls import Fault
from rag_eval_pipeline.targets.fields import Address, JsonPath, VariableName
from rag_eval_pipeline.targets.reply_mapping import value_at
from rag_eval_pipeline.targets.transport import HttpReply

# Alone, or as `git describe` and package versions write it: v1.2-3-gabc1234, 1.2+abc1234.
_SHA = re.compile(r"(?<![0-9a-z])g?([0-9a-f]{7,64})(?![0-9a-z])")
_USUAL_NAMES = (
    *("commit", "commitsha", "gitcommit", "gitsha", "sha", "commithash", "githash", "commitid"),
    *("revision", "gitrevision", "version"),
)
_POLL_S, _SLOWEST_POLL_S = 0.1, 5
_TRIES_AT_THE_END = 6
_REMEDY = "Deploy the commit, or name the deployed one with --commit."


class VersionOptions(Options):
    """An endpoint that tells which commit is running. A bare URL stands for `{url: ...}`."""

    url: Address
    path: JsonPath | None = None
    """Where the commit is in a JSON reply. By default, under one of the usual names."""
    header: str | None = None
    """The response header that holds the commit, in place of the body."""
    index_path: JsonPath | None = None
    """Where the reply has the commit that built the index."""
    token_env: VariableName | None = None
    """Holds a bearer token. By default the target's, if both are at the same host and port."""
    timeout: float = Field(default=300, gt=0)
    """Seconds to wait for the commit to be deployed."""

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if self.path and self.header:
            raise ValueError("give 'path' or 'header', not both")
        return self


@dataclass(frozen=True)
class Reported:
    commit: str
    index: str | None


def names_commit(said: str, commit: Commit) -> bool:
    """Whether a version names the commit. One that is marked dirty is not the clean commit."""
    sha, lowered = (commit.sha or "").lower(), said.lower()
    # Digits alone may be a date or a build number beside the SHA.
    found = [
        number for number in _SHA.findall(lowered) if not number.isdigit() or sha.startswith(number)
    ]
    return (
        bool(found and sha)
        and all(sha.startswith(number) or number.startswith(sha) for number in found)
        and (commit.dirty or "dirty" not in lowered)
    )


def as_shown(said: str) -> str:
    """A version may stand in any message, unlike whatever else the endpoint may have sent."""
    is_version = re.fullmatch(r"[\w.+-]{1,80}", said) and _SHA.search(said.lower())
    return f"«{said}»" if is_version else withhold(said)


class VersionEndpoint:
    """Holds a running system to one commit. `fetch` makes one try at its endpoint."""

    def __init__(
        self, options: VersionOptions, commit: Commit, fetch: Callable[[], HttpReply]
    ) -> None:
        self._options = options
        self._commit = commit
        self._fetch = fetch
        self._index: str | None = None
        self._index_noted = False

    def read(self) -> Reported:
        reply, options = self._fetch(), self._options
        try:
            # A short SHA such as 1234e56 must not be read as a number.
            body = json.loads(reply.text, parse_int=str, parse_float=str)
        except (ValueError, RecursionError):
            body = reply.text
        if options.header:
            said = reply.headers.get(options.header)
        else:
            said = value_at(options.path, body) if options.path else _usual_place(body)
        if not isinstance(said, str) or not said.strip():
            where = options.header or options.path or "the usual names"
            raise reply.fault(
                f"has no commit under {where}", "Set 'path' under 'version'.", kind="transient"
            )
        index = value_at(options.index_path, body) if options.index_path else None
        return Reported(said.strip(), index if isinstance(index, str) else None)

    def await_commit(self, between_polls: Callable[[], None]) -> None:
        started = time.monotonic()
        while True:
            try:
                said = self.read().commit
                if names_commit(said, self._commit):
                    return
                last, remedy = f"It reports {as_shown(said)}.", _REMEDY
            except Fault as fault:
                if fault.kind == "fatal":
                    raise
                last, remedy = fault.cause, fault.remedy
            between_polls()
            waited = time.monotonic() - started
            if (left := self._options.timeout - waited) <= 0:
                raise TargetError(
                    f"The version endpoint did not report commit {self._commit.key[:10]} within "
                    f"{self._options.timeout:g} s. {last}",
                    remedy,
                )
            time.sleep(min(max(_POLL_S, waited / 5), _SLOWEST_POLL_S, left))

    def note_index(self) -> str | None:
        """What built the index that is about to be asked; `confirm` holds the system to it."""
        self._index, self._index_noted = self._read_patiently().index, True
        return self._index

    def is_unchanged(self) -> bool:
        """Raises if the system has changed. False if its endpoint does not answer just now."""
        try:
            now = self.read()
        except Fault:
            return False
        self._refuse_change(now)
        return True

    def confirm(self) -> None:
        self._refuse_change(self._read_patiently())

    def _refuse_change(self, now: Reported) -> None:
        if not names_commit(now.commit, self._commit):
            reported = as_shown(now.commit)
        elif self._index_noted and now.index != self._index:
            reported = f"an index built by {as_shown(now.index or '')}"
        else:
            return
        raise TargetError(
            f"The system changed while it was asked for commit {self._commit.key[:10]}: "
            f"its version endpoint now reports {reported}. The replies were discarded.",
            "Run again when no deployment is under way.",
        )

    def _read_patiently(self) -> Reported:
        tries = 0
        while True:
            try:
                return self.read()
            except Fault as fault:
                tries += 1
                if not fault.retryable or tries == _TRIES_AT_THE_END:
                    raise TargetError(
                        f"The system's commit can no longer be verified. {fault.cause}",
                        fault.remedy,
                    ) from None
                time.sleep(min(max(_POLL_S * 2**tries / 2, fault.retry_after or 0), 60))


def _usual_place(body: Any) -> Any:
    """Never a search of the whole reply, which may also name the previous or the next commit."""
    if not isinstance(body, dict):
        return body
    named = {name_key(key): value for key, value in body.items()}
    texts = [named[name] for name in _USUAL_NAMES if isinstance(named.get(name), str)]
    return next(iter(texts), None)
