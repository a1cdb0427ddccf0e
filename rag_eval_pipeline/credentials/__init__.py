"""Knows the secrets of this process, and strikes them out of all that is stored or shown.

A value from the environment is a secret. But striking `production` out of a reply would change its
scores. So a value that reads as ordinary words is struck only from logs and error bodies, unless it
is known to be a credential.

Two modules cover secrets that come from elsewhere: `written` those in the configuration, and
`withheld` those in what a server said.
"""

import base64
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from html.entities import codepoint2name
from itertools import chain
from typing import Any, TypeVar, cast

import msgspec

from rag_eval_pipeline.credentials import shapes
from rag_eval_pipeline.errors import ConfigError

_LETTER_ESCAPES = {"\n": "n", "\r": "r", "\t": "t"}
_URL_SAFE = {"+": "-", "/": "_"}


@dataclass(frozen=True)
class Spelling:
    """Finds a text, however JSON, URLs, HTML or Python escape each of its marks, even twice."""

    text: str
    is_base64: bool = False

    @cached_property
    def anchor(self) -> str:
        """Letters and digits that every match holds. Looking for them is quick."""
        return str(max(re.findall(r"[A-Za-z0-9]+", self.text), key=len, default=""))

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile("".join(map(self._forms_of, self.text)))

    def _forms_of(self, character: str) -> str:
        if character.isascii() and character.isalnum():
            return character
        code, octets = ord(character), _bytes(character)
        units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
        escapes = [
            "".join(rf"\\{{1,8}}u{unit}" for unit in units),
            "".join(rf"\\{{1,8}}x{octet:02x}" for octet in octets),
            "".join(f"%(?:25)?{octet:02x}" for octet in octets),
            f"&(?:#0*{code}|#x0*{code:x}|{codepoint2name.get(code, 'apos')});",
        ]
        forms = [f"(?i:{'|'.join(escapes)})", rf"\\{{0,7}}{re.escape(character)}"]
        if character in _LETTER_ESCAPES:
            forms.append(rf"\\{{1,8}}{_LETTER_ESCAPES[character]}")
        if character == " ":
            forms.append(r"\+")
        if self.is_base64 and character in _URL_SAFE:
            forms.append(_URL_SAFE[character])
        return f"(?:{'|'.join(forms)})"


def spellings_of(secret: str) -> list[Spelling]:
    """The secret itself, in hexadecimal, and in Base64, also amid other text as in Basic auth."""
    octets = _bytes(secret)
    encoded = [base64.b64encode(octets).decode()]
    for offset in range(3):
        shifted = base64.b64encode(bytes(offset) + octets).decode()
        # Only the characters that the secret's neighbours have no part in.
        encoded.append(shifted[-(-offset * 4 // 3) : (offset + len(octets)) * 4 // 3])
    plain = (secret, octets.hex(), octets.hex().upper())
    return [*map(Spelling, plain), *(Spelling(text, is_base64=True) for text in encoded)]


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


REDACTED = "[redacted]"
# The key, in a reply's metadata, that says that a secret was struck out of it.
STRUCK = "rag_eval.struck"
# A shorter value is part of too many words and numbers.
_SHORTEST = 6
# Nobody named an inherited variable, so it takes more to strike its value out of replies.
_SHORTEST_INHERITED = 12
_COMMIT_VARIABLE = re.compile(r"SHA|COMMIT|REVISION|VERSION")
RecordT = TypeVar("RecordT")


class _Secrets:
    """Safe to use from several threads: the tuple of spellings is replaced, never changed."""

    def __init__(self) -> None:
        self._by_value: dict[str, list[Spelling]] = {}
        self._known: tuple[int, tuple[Spelling, ...]] = (0, ())

    def add(self, *values: str) -> None:
        for value in map(str.strip, values):
            if len(value) >= _SHORTEST and value not in self._by_value:
                self._by_value[value] = spellings_of(value)

    def maybe_in(self, text: str) -> list[Spelling]:
        if self._known[0] != len(self._by_value):
            by_secret = list(self._by_value.values())
            self._known = len(by_secret), tuple(dict.fromkeys(chain.from_iterable(by_secret)))
        return [spelling for spelling in self._known[1] if spelling.anchor in text]


_everywhere, _in_logs = _Secrets(), _Secrets()
_plain_variables: set[str] = set()


def declare_plain(variables: Iterable[str]) -> None:
    """The configuration's `plain_env`: the values of these variables are no secrets."""
    _plain_variables.update(variables)


def read_secret(variable: str, purpose: str) -> str:
    """The value of a variable that holds a credential, which `redact` strikes out from now on."""
    protect(value := _required(variable, purpose))
    return value


def read_variable(variable: str, purpose: str) -> str:
    """The value of a variable that may hold anything. See `protect_variable`."""
    protect_variable(variable, value := _required(variable, purpose))
    return value


def protect(credential: str) -> None:
    """Strike this out of everything, along with the passwords and keys within it."""
    _everywhere.add(credential, *shapes.random_runs(credential))
    _protect_parts(credential)


def protect_variable(name: str, value: str) -> None:
    """Treat the value of a variable that a target, a launch or a model is given as a secret."""
    if name in _plain_variables or _is_public(name, value):
        return
    _in_logs.add(value, *value.splitlines())
    is_credential = shapes.hints_at_credential(name) and not _is_one_word(value)
    if is_credential or shapes.named_credentials(value) or not shapes.is_ordinary(value):
        protect(value)


def protect_inherited() -> None:
    """For code that sees the whole environment, of which most variables are no secrets."""
    for name, value in list(os.environ.items()):
        if name in _plain_variables or _is_public(name, value):
            continue
        _protect_parts(value)
        _in_logs.add(*shapes.random_runs(value))
        if shapes.hints_at_credential(name) and len(value.strip()) >= _SHORTEST_INHERITED:
            protect(value)


def protect_written(text: str) -> None:
    """Strike out the keys that a command or another option may hold."""
    _protect_parts(text)
    _in_logs.add(*shapes.random_runs(text))


def redact(text: str) -> str:
    """The text without secrets. Ordinary values stay."""
    return _struck(text, _everywhere.maybe_in(text))


def redact_log(text: str) -> str:
    """For what is never scored, such as logs and error bodies: ordinary values go too."""
    return _struck(text, [*_everywhere.maybe_in(text), *_in_logs.maybe_in(text)])


def redact_record(record: RecordT) -> RecordT:
    """A record with every text in it redacted: a target may echo a token anywhere."""
    # One look at the whole spares nearly every reply the walk.
    spellings = _everywhere.maybe_in(repr(record))
    return cast(RecordT, _redact_within(record, spellings)) if spellings else record


def redact_reply(reply: RecordT) -> RecordT:
    """As `redact_record`, and marked if it changed: a check must not pass on what it never saw."""
    clean: Any = redact_record(reply)
    if clean != reply:
        clean = msgspec.structs.replace(clean, metadata=clean.metadata | {STRUCK: True})
    return cast(RecordT, clean)


def without_credentials(value: Any, name: str = "") -> Any:
    """Data without the keys and passwords that their names give away, though we never held them."""
    if isinstance(value, dict):
        return {key: without_credentials(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [without_credentials(item, name) for item in value]
    text = value if isinstance(value, str) else ""
    is_likely = shapes.hints_at_credential(name) and shapes.random_runs(text)
    if value and value is not True and (is_likely or shapes.names_credential(name)):
        return REDACTED
    for part in shapes.named_credentials(text):
        # In a query such as "password: forgotten", a plain word is no secret.
        if not _is_one_word(part) or f":{part}@" in text:
            value = value.replace(part, REDACTED)
    return value


def _required(variable: str, purpose: str) -> str:
    if value := os.environ.get(variable, "").strip():
        return value
    raise ConfigError(
        f"The environment variable {variable} is empty or not set; it should hold {purpose}.",
        "Set it and run again.",
    )


def _protect_parts(text: str) -> None:
    for part in shapes.named_credentials(text):
        (_in_logs if _is_one_word(part) else _everywhere).add(part)


def _is_one_word(value: str) -> bool:
    """Such as the password `postgres`, which a reply may use in its own right."""
    return value.isalpha() and shapes.is_ordinary(value)


def _is_public(name: str, value: str) -> bool:
    """A path on this machine, or a commit. Reports and documents' ids name both."""
    is_commit = _COMMIT_VARIABLE.search(name) and re.fullmatch(r"[0-9a-f]{7,64}", value)
    if is_commit and not shapes.hints_at_credential(name):
        return True
    first = value.partition(os.pathsep)[0]
    # Unlike Path.exists, this takes any text without raising.
    return os.sep in first and os.path.exists(first)  # noqa: PTH110


def _struck(text: str, spellings: Iterable[Spelling]) -> str:
    # All are found first: replacing one at a time would leave part of a secret that overlaps.
    spans = (found.span() for spelling in spellings for found in spelling.pattern.finditer(text))
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], REDACTED]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def _redact_within(value: Any, spellings: list[Spelling]) -> Any:
    if isinstance(value, str):
        return _struck(value, spellings)
    if isinstance(value, msgspec.Struct):
        fields = msgspec.structs.asdict(value)
        return type(value)(**{name: _redact_within(fields[name], spellings) for name in fields})
    if isinstance(value, dict):
        return dict(_redact_within(pair, spellings) for pair in value.items())
    if isinstance(value, list | tuple):
        return type(value)(_redact_within(item, spellings) for item in value)
    return value
