"""The words by which a text is searched."""

import logging
import re
import unicodedata
from collections.abc import Callable
from functools import cache, lru_cache
from types import ModuleType
from typing import cast

import Stemmer

from rag_eval_pipeline.errors import ConfigError, suggest

# Chinese, Japanese, Thai, Lao, Burmese and Khmer are written without spaces between words.
_HAN = "\u3005-\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_KANA = "\u3041-\u3096\u3099-\u309f\u30a1-\u30fa\u30fc-\u30ff"
_SOUTHEAST_ASIAN = "\u0e00-\u0eff\u1000-\u1049\u1780-\u17d3"
# Korean has spaces, but joins its particles to the word before.
_HANGUL = "\uac00-\ud7a3"
_PAIRED = _HAN + _KANA + _SOUTHEAST_ASIAN + _HANGUL
# Vowel signs and accents, which `\w` leaves out.
_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0966-\u0df3"

_LETTER = rf"(?:[^\W_{_PAIRED}]|[{_MARKS}])"
_TOKEN = re.compile(rf"([{_PAIRED}]+)|({_LETTER}+)")
_ASCII_WORD = re.compile(r"[a-z0-9]+")
_CONTRACTION = re.compile(r"(?<=\w)['’](?:s|t|d|m|ll|re|ve)\b")
_IDEOGRAPH = re.compile(f"[{_HAN}]")
UNSPACED = re.compile(f"[{_HAN}{_KANA}{_SOUTHEAST_ASIAN}]")

_UNSTEMMED = ("chinese", "japanese", "korean", "thai", "none")
LANGUAGES = tuple(sorted({*Stemmer.algorithms(), *_UNSTEMMED}))


def terms(text: str, language: str = "english") -> list[str]:
    """Stemmed words without stop words, in order; unspaced scripts give pairs of characters."""
    term_of = _term_maker(language)
    folded = _CONTRACTION.sub("", unicodedata.normalize("NFKC", text).casefold())
    if folded.isascii():
        return list(filter(None, map(term_of, _ASCII_WORD.findall(folded))))
    found: list[str] = []
    for run, word in _TOKEN.findall(folded):
        if run:
            found += _character_grams(run)
        elif term := term_of(word):
            found.append(term)
    return found


def is_unspaced(text: str) -> bool:
    """Whether the text holds a script that puts no spaces between words."""
    return UNSPACED.search(text) is not None


@cache
def load_bm25s() -> ModuleType:
    import bm25s

    # It sets its own logger to DEBUG.
    logging.getLogger("bm25s").setLevel(logging.WARNING)
    return cast(ModuleType, bm25s)


def _character_grams(run: str) -> list[str]:
    if len(run) == 1:
        return [run]
    # One ideograph can be a word; one letter of a syllabary would match every text.
    return [run[at : at + 2] for at in range(len(run) - 1)] + _IDEOGRAPH.findall(run)


@cache
def _term_maker(language: str) -> Callable[[str], str]:
    """A function from a folded word to its term, which is empty for a stop word."""
    if language not in LANGUAGES:
        raise ConfigError(f"The language '{language}' is not known.", suggest(language, LANGUAGES))
    if language in _UNSTEMMED:
        return str
    name = "EN" if language == "english" else language.upper()
    listed = getattr(load_bm25s().stopwords, f"STOPWORDS_{name}", ())
    stop_words = {word.casefold() for word in listed}

    @lru_cache(maxsize=200_000)
    def term_of(word: str) -> str:
        # A stemmer is cheap to make, and cannot be shared between threads.
        return "" if word in stop_words else Stemmer.Stemmer(language, 0).stemWord(word)

    return term_of
