"""The regular expressions that users write, for Python or for JavaScript. None can hang a run."""

import re
import unicodedata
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
    # Unlike `re`, it can be given a time limit.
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
