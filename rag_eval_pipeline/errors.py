"""Errors that are shown to people as one message, with no traceback."""

import difflib
from collections.abc import Iterable


class RagEvalError(Exception):
    """Something the user can mend: what went wrong, and what to do about it."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        separator = "\n" if "\n" in self.cause else " "
        return f"{self.cause}{separator}{self.remedy}".strip()


class ConfigError(RagEvalError):
    """The configuration, a flag or an environment variable is wrong."""


class InputError(RagEvalError):
    """A corpus, golden set or file of replies cannot be read as it stands."""


class StoreError(RagEvalError):
    """The store cannot be reached, read or written."""


class LostError(StoreError):
    """Something that the store should hold is missing or damaged."""

    # The commit whose replies are lost, where evaluating that commit again would mend it.
    commit: str = ""


class TargetError(RagEvalError):
    """The system under test cannot be started, filled or asked."""


class ModelError(RagEvalError):
    """A model cannot be loaded or called."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence naming the nearest known word, or all of them when none is near."""
    by_folded = {name.casefold(): name for name in known}
    nearest = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean '{by_folded[nearest[0]]}'?"
    return f"Choose from: {', '.join(sorted(by_folded.values()))}."


def counted(count: int, noun: str) -> str:
    """Such as "1 case" and "1,200 cases"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def some_of(names: Iterable[str], shown: int = 3) -> str:
    """The first few names and a count of the rest, for a message."""
    listed = list(names)
    rest = f" and {len(listed) - shown:,} more" if len(listed) > shown else ""
    return ", ".join(f"'{name}'" for name in listed[:shown]) + rest


def printable(text: str) -> str:
    """Without terminal escapes, or the half of a surrogate pair that no store can hold."""
    return "".join(
        character if character.isprintable() or character == "\n" else " " for character in text
    )
