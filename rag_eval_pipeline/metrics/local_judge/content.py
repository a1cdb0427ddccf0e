"""What a text says, as the words and figures that can be looked for in another."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress
from difflib import get_close_matches
from functools import cache, cached_property, lru_cache

import Stemmer

from rag_eval_pipeline.metrics.local_judge.figures import (
    MONTHS,
    VAGUE,
    Figure,
    with_english_figures,
    with_figures,
)
from rag_eval_pipeline.models.languages import ENGLISH, rarity
from rag_eval_pipeline.models.terms import is_unspaced, load_bm25s, terms

_ACCENT = re.compile(r"[\u0300-\u036f]")
_DIGIT = re.compile(r"[0-9]")
_ISO_DATE = re.compile(r"\b([0-9]{4})-(0[1-9]|1[0-2])-([0-3][0-9])\b")
_SHORT_RANGE = re.compile(r"\b(1[0-9]|20)([0-9]{2})[-–]([0-9]{2})\b(?!-)")
_WHOLE_HOUR = re.compile(r"(?<=[0-9]):00\b")
_SIGN_BEFORE_MONEY = re.compile(r"(?<![^\s(])-([$€£])(?=[0-9])")
_POWER = re.compile(r"(?<=[a-z])[²³]")
_FISCAL_YEAR = re.compile(r"\bFY ?['’]?(?:20)?([0-9]{2})(?![0-9])")
_ENUMERATOR = re.compile(r"(?<!\S)\(?[1-9]\)(?= \w)")
_DOTTED = re.compile(r"\b(?:[A-Za-z]\.){2,5}")
_CLITIC = re.compile(r"(?<=\w)(?:n['’]t|['’](?:s|d|m|ll|re|ve))\b")
# Names that a program reads: SSL_CERT_FILE, --dry-run, getUserName, os.environ, /v1/users.
_IDENTIFIER = (
    r"(?a:(?<![\w/.-])(?:\w*[A-Za-z0-9]_\w+|\w+_|--[a-z][\w-]+|[a-z]{2,}+(?:[A-Z][a-z0-9]+)+"
    r"|[\w.+-]+@[\w-]+(?:\.[\w-]+)+|[A-Za-z][\w-]+(?:\.[a-z][\w-]+)+|(?:/[\w{}-]+(?:\.\w+)*){2,})"
    r"(?!\w))"
)
_IS_IDENTIFIER = re.compile(_IDENTIFIER)
_TOKEN = re.compile(
    rf"{_IDENTIFIER}|\b[QH][1-4]\b|(?:(?<![^\s($€£])-)?"
    r"(?:[0-9]{1,3}(?:,[0-9]{2,3}){0,8},[0-9]{3}(?![0-9])|[0-9]+)(?:\.[0-9]+)*"
    r"(?:(?:st|nd|rd|th|(?<=[12][0-9]{2}0)s)\b)?|°[CFcf]\b|[%$€£]|[A-Za-z]+(?=[\u0e00-\ud7a3])"
    r"|(?:[^\W0-9_]|[\u0900-\u0963\u0970-\u0eff\u3099\u309a])+(?:\+\+|#)?|[,;]"
)
# Search engines drop these words, but an answer can turn on them.
_TELLING = frozenset(
    ("before", "after", "above", "below", "over", "under", "up", "down", "off", "won", "same")
)
_EMPTY = frozenset(("also", "would", "could", "may", "might", "must", "shall", "cannot", "never"))
# Outside English, a stop word is one that makes up a thousandth of all text.
_STOP_RARITY = 3
_SHORTEST_NEAR = 4
_NEAR = 0.8
# Of the figures on either side of one in size, this many are compared with it.
_NEAREST = 12
# The kind of a word that has no stem, and no other spelling.
IDENTIFIER = "identifier"


class Word(str):
    """A word of a text. As a string it is the stem, so inflected forms are equal."""

    written: str
    kind: str


Item = Word | Figure


class Content:
    """The words and figures of a text, in order, without its stop words."""

    def __init__(self, items: Iterable[Item], language: str = ENGLISH) -> None:
        self.items = tuple(items)
        self.language = language
        self.distinct = tuple(dict.fromkeys(self.items))
        self.words = frozenset(item for item in self.distinct if isinstance(item, Word))
        self._figures = [item for item in self.distinct if isinstance(item, Figure)]
        self.figures = [figure for figure in self._figures if figure.kind != VAGUE]

    def __len__(self) -> int:
        return len(self.distinct)

    def __contains__(self, item: Item) -> bool:
        if isinstance(item, Word):
            # "os.environ.get" holds "os.environ".
            is_part = item.kind == IDENTIFIER and _dotted(item) in self._identifiers
            return is_part or item in self.words
        return bool(self._figures) and any(self.stating(item))

    def having(self, items: Iterable[Item]) -> "Content":
        """Other items, in the same language."""
        return Content(items, self.language)

    def without(self, other: "Content") -> "Content":
        return self.having(item for item in self.distinct if item not in other)

    def share_in(self, other: "Content") -> float:
        held = len(self.words & other.words)
        if self._figures and other._figures:
            held += sum(figure in other for figure in self._figures)
        return held / len(self.distinct) if held else 0.0

    def weight(self, item: Item) -> float:
        """A rare word tells more than a common one, and a figure as much as a rare word."""
        if isinstance(item, Figure):
            return 0.2 if item.kind == VAGUE else 1
        return min(max((rarity(item.written, self.language) - 2.3) / 2, 0.2), 1)

    def replaced_in(self, other: "Content") -> tuple[Figure, Figure] | None:
        """A figure here, and one that the other has in its place, between the same two terms."""
        for around, ours in self._settings.items():
            theirs = other._settings.get(around) if any(around) else None
            if theirs and not (ours.share_in(theirs) or theirs.share_in(ours)):
                pairs = ((a, b) for a in ours.figures for b in theirs.figures if a.rivals(b))
                if pair := next(pairs, None):
                    return pair
        return None

    def nearly_has(self, item: Item) -> bool:
        """Whether a word is here in another spelling, or as part of a longer one."""
        if not isinstance(item, Word) or item.kind == IDENTIFIER or len(item) < _SHORTEST_NEAR:
            return False
        if item in self._joined:
            return True
        alike = self._by_initial.get(item[0], [])
        return any(map(item.startswith, alike)) or bool(get_close_matches(item, alike, 1, _NEAR))

    def stating(self, figure: Figure) -> Iterator[Figure]:
        """The figures here that agree with it. A search by size keeps many figures cheap."""
        sizes, figures = self._by_size
        slack = figure.margin + abs(figure.value) * 0.03 + 10 * (figure.kind == "decade")
        for factor in dict.fromkeys((1, figure.unit, 100, 0.01)):
            middle = bisect_left(sizes, figure.value * factor)
            first = max(bisect_left(sizes, (figure.value - slack) * factor), middle - _NEAREST)
            last = min(bisect_right(sizes, (figure.value + slack) * factor), middle + _NEAREST)
            yield from filter(figure.agrees, figures[first:last])

    @cached_property
    def _by_size(self) -> tuple[list[float], list[Figure]]:
        sized = [(size, f) for f in self._figures for size in {f.value, f.value * f.unit}]
        sized.sort(key=lambda pair: pair[0])
        return [size for size, _ in sized], [figure for _, figure in sized]

    @cached_property
    def _settings(self) -> "dict[tuple[object, object], Content]":
        items = ("", *self.items, "")
        settings: dict[tuple[object, object], list[Figure]] = {}
        for at, item in enumerate(items):
            if isinstance(item, Figure):
                settings.setdefault((items[at - 1], items[at + 1]), []).append(item)
        return {around: self.having(figures) for around, figures in settings.items()}

    @cached_property
    def _identifiers(self) -> str:
        return " ".join(_dotted(word) for word in self.words if word.kind == IDENTIFIER)

    @cached_property
    def _joined(self) -> str:
        return "".join(item for item in self.items if isinstance(item, Word))

    @cached_property
    def _by_initial(self) -> dict[str, list[str]]:
        words: dict[str, list[str]] = {}
        for word in self.words:
            if len(word) >= _SHORTEST_NEAR:
                words.setdefault(word[0], []).append(word)
        return words


@lru_cache(maxsize=16_384)
def content_of(text: str, language: str = ENGLISH) -> Content:
    items: list[Item] = []
    shouted = text.isupper() and " " in text
    for at, token in enumerate(with_figures(tokens_of(text, language))):
        if isinstance(token, Figure):
            items.append(token)
        elif token not in ",;":
            # "US" and the "A" of "vitamin A" are no stop words.
            is_name = token.isupper() and token != "I" and (at > 0 or len(token) > 1)
            items += _words(token, language, is_name and not shouted)
    return Content(items, language)


def tokens_of(text: str, language: str = ENGLISH) -> list[str]:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _POWER.sub("", text))
    if language != ENGLISH:
        text = with_english_figures(text, language)
    if _DIGIT.search(text):
        text = _ISO_DATE.sub(lambda date: f"{date[3]} {MONTHS[int(date[2]) - 1]} {date[1]}", text)
        text = _SHORT_RANGE.sub(r"\1\2 \1\3", _WHOLE_HOUR.sub("", text.replace("−", "-")))
        text = _SIGN_BEFORE_MONEY.sub(r"\1-", text)
        text = _FISCAL_YEAR.sub(r"20\1 ", _ENUMERATOR.sub(",", text))
    text = _DOTTED.sub(lambda letters: letters[0].replace(".", "") + " ", text)
    return _TOKEN.findall(_CLITIC.sub("", text))


@lru_cache(maxsize=100_000)
def _words(token: str, language: str, is_name: bool) -> list[Word]:
    """None for a stop word, and pairs of characters for a script without spaces."""
    folded, is_identifier = token.casefold(), bool(_IS_IDENTIFIER.fullmatch(token))
    words = []
    for written in terms(token, "none") if is_unspaced(token) else [folded]:
        if is_name or not _is_stop_word(written, language):
            stem = written if is_identifier else _stem(written, language)
            words.append(word := Word(stem))
            word.written, word.kind = written, IDENTIFIER if is_identifier else "word"
    return words


def _dotted(identifier: str) -> str:
    return f".{identifier.replace('/', '.').strip('.')}."


def _stem(word: str, language: str) -> str:
    with suppress(KeyError):  # Some languages have no stemmer.
        word = Stemmer.Stemmer(language, 0).stemWord(word) or word
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFD", word))) or word


def _is_stop_word(word: str, language: str) -> bool:
    if language == ENGLISH:
        return word in _english_stop_words()
    return rarity(word, language) < _STOP_RARITY


@cache
def _english_stop_words() -> frozenset[str]:
    return frozenset(load_bm25s().stopwords.STOPWORDS_EN_PLUS) - _TELLING | _EMPTY | {"ca", "wo"}
