"""Tells credentials from ordinary values such as `production`, by their form and their name."""

import re
from urllib.parse import unquote

_PIECE = re.compile(r"[^\W_]+")
_SEPARATORS = re.compile(r"[\s._/:,@-]*")
# Such as Production, chatHistory, MiniLM, llama3, 20241022, 4o and L6.
_WORDS_AND_NUMBER = re.compile(r"(?P<words>[A-Z]+|(?:[A-Z]?[a-z]{2}[a-z]*+)+[A-Z]{0,3})?[0-9]{0,8}")
_ALWAYS_A_WORD, _LONGEST_WORD = 4, 15
_RUN = re.compile(r"[A-Za-z0-9+/_.~-]+=*")
_SHORTEST_RANDOM = 12

_CREDENTIAL = re.compile(
    r"(authorization|auth|cookie|password|passwd|secret|signature|credentials?|jwt"
    r"|(?<!page)(?<!next)(?<!stop)(?<!eos)token"
    r"|(api|access|secret|subscription|functions|auth|app|master|private|license)key)$"
)
_SECRET_WORD = re.compile(
    r"(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|APIKEY|CREDENTIALS?|(^|_)(KEY|PASS|PWD|PAT|AUTH))"
    r"[0-9]*(_|$)"
)
# Settings about secrets, tokens of text and keys of data.
_SETTING = re.compile(
    r"_(URL|FILE|PATH|NAME|TYPE|MODE|FIELD|HEADER|PREFIX|LIMIT|BUDGET|SIZE|LENGTH|TTL)$"
    r"|(^|_)(SORT|PARTITION|PRIMARY|TEXT|CONTENT|ID|METADATA|INPUT|OUTPUT|MEMORY)_KEY$"
)
PASSWORD_IN_URL = re.compile(r"://[^/:@\s]*:([^/\s]+)@")
_AFTER_A_SCHEME = re.compile(r"\b(?:Bearer|Basic) +([^\s'\"]+)")
# `name=value` as in connection strings, queries and commands; `"name": "value"`; `--name value`.
_NAMED = re.compile(
    r"""(?<![\w-])(?=(?:--(?P<flag>[\w-]+) +|(?P<name>[\w-]+)(?: *= *|["']?: *))"""
    r"""(?:"(?P<double>[^"]*)"|'(?P<single>[^']*)'|\{(?![a-z_.]+\})(?P<braced>[^}]*)\}|(?P<bare>[^\s;&'"]+)))"""
)
# A variable, a placeholder, the next flag, or the word before a token.
_NO_VALUE = re.compile(r"|\$\w+|\$?\{.*|--.*|Bearer|Basic")


def is_ordinary(value: str) -> bool:
    """Whether it is made of words and numbers, as `eu-west-1` and `https://example.com` are."""
    only_separators = _SEPARATORS.fullmatch(_PIECE.sub("", value))
    return bool(only_separators) and all(map(_is_wordlike, _PIECE.findall(value)))


def names_credential(name: str) -> bool:
    """Whether the name can hardly mean anything else, as `X-Password` and `api_key`."""
    return bool(_CREDENTIAL.search(re.sub(r"[^a-z]", "", name.lower())))


def has_secret_word(name: str) -> bool:
    """Whether a variable's name has a word such as KEY. Stored fingerprints depend on this."""
    return bool(_SECRET_WORD.search(name.upper())) and not _SETTING.search(name.upper())


def hints_at_credential(name: str) -> bool:
    """Whether the name may be a credential's, as `key`, `OPENAIKEY` and `sig` may."""
    spelt = re.sub(r"[^A-Z0-9]", "_", name.upper())
    ends_so = re.search(r"(KEY|(^|_)(SIG|DSN))$", spelt) and not _SETTING.search(spelt)
    return bool(ends_so) or names_credential(name) or has_secret_word(spelt)


def named_credentials(text: str) -> list[str]:
    """The passwords and keys within a URL, a connection string, JSON or a command."""
    found = [*PASSWORD_IN_URL.findall(text), *_AFTER_A_SCHEME.findall(text)]
    for pair in _NAMED.finditer(text):
        name = pair["flag"] or pair["name"]
        value = pair["double"] or pair["single"] or pair["braced"] or pair["bare"] or ""
        is_certain = names_credential(name) or re.search(r"(?i)(\b|_)(pwd|pass)$", name)
        if is_certain or (hints_at_credential(name) and not is_ordinary(value)):
            found.append(value)
    written = [part for part in found if not _NO_VALUE.fullmatch(part)]
    return [*written, *(unquote(part) for part in written if "%" in part)]


def random_runs(text: str) -> list[str]:
    """The long stretches that are not words, whatever they are called."""
    # Within JSON, the letter of an escaped line break is no part of the next line.
    runs = _RUN.findall(re.sub(r"\\[nrt]", " ", text))
    runs += [step for run in runs for step in run.split("/")]
    return [run for run in runs if len(run) >= _SHORTEST_RANDOM and not is_ordinary(run)]


def _is_wordlike(piece: str) -> bool:
    if len(piece) <= _ALWAYS_A_WORD or not piece.isascii():
        return True
    if not (found := _WORDS_AND_NUMBER.fullmatch(piece)):
        return False
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", found["words"] or "")
    # Short random letters split into many short "words".
    return len(piece) >= 3 * len(words) and all(map(_can_be_spoken, words))


def _can_be_spoken(word: str) -> bool:
    return len(word) <= _LONGEST_WORD and not re.search(r"[^aeiouy]{6}", word.lower())
