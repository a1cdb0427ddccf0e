"""Rewrites a language's numbers, months and units as English has them, from Unicode's CLDR."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from rag_eval_pipeline.models.terms import is_unspaced

MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
)
_SCALES = {3: "thousand", 4: "myriad", 5: "lakh", 6: "million", 7: "crore", 8: "hundred million"}
_SCALES |= {9: "billion", 11: "hundred billion", 12: "trillion"}
_TIMES = ("second", "minute", "hour", "day", "week", "month", "year")
_UNITS = ("length-meter", "length-kilometer", "mass-gram", "mass-kilogram")
# "One" is left out, because many languages also use it as an article.
_SPELT = (*range(2, 100), *range(100, 1000, 100))
_OTHER_DIGIT = re.compile(r"[^\D0-9]")
_DATE = re.compile(r"\b([0-3]?[0-9])\.(1[0-2]|0?[1-9])\.([0-9]{4})\b")
_GROUPED = re.compile(r"(?<![0-9.,])[1-9][0-9]{0,2}(?:[. \u00a0\u202f'’][0-9]{3})+(?!\.?[0-9])")
_DECIMAL_COMMA = re.compile(r"(?<![0-9.,])([0-9]+),([0-9]+)(?![.,]?[0-9])")
# `\w` leaves out the vowel signs of Indic scripts.
_LETTER = r"[\w\u0900-\u0963\u0970-\u0dff]"


@dataclass(frozen=True)
class _Names:
    """Words, each with its English, and the pattern that finds them."""

    english: dict[str, str]
    pattern: re.Pattern[str]

    @classmethod
    def of(cls, english: dict[str, str], before: str, ending: str = "") -> "_Names":
        english = {name.lower(): word for name, word in english.items() if name}
        names = "|".join(map(re.escape, sorted(english, key=len, reverse=True))) or "(?!)"
        if is_unspaced(names):
            return cls(english, re.compile(f"{before}({names})"))
        whole = rf"{before}(?<![^\W0-9])({names}){ending}(?!{_LETTER})"
        return cls(english, re.compile(whole, re.IGNORECASE))

    def translate(self, text: str) -> str:
        return self.pattern.sub(
            lambda name: f" {self.english.get(name[1].lower(), name[1])} ", text
        )


def with_english_figures(text: str, language: str) -> str:
    """German "1.577,5 Millionen" becomes "1577.5 million", and "sieben Tagen" "7 day"."""
    has_decimal_comma, tables = _conventions(language)
    text = _OTHER_DIGIT.sub(lambda digit: str(unicodedata.decimal(digit[0])), text)
    text = _DATE.sub(lambda date: f"{date[1]} {MONTHS[int(date[2]) - 1]} {date[3]}", text)
    if has_decimal_comma:
        text = _GROUPED.sub(lambda number: re.sub("[^0-9]", "", number[0]), text)
        text = _DECIMAL_COMMA.sub(r"\1.\2", text)
    for names in tables:
        text = names.translate(text)
    return text


@cache
def _conventions(language: str) -> tuple[bool, list[_Names]]:
    from babel import Locale, UnknownLocaleError, numbers, units
    from unicode_rbnf import RbnfEngine

    try:
        locale = Locale.parse(language)
    except UnknownLocaleError:
        return False, []
    words: dict[str, str] = {}
    with suppress(ValueError):  # CLDR spells the numbers of only some languages.
        engine = RbnfEngine.for_language(language)
        words = {engine.format_number(number).text: str(number) for number in _SPELT}
    for names in locale.months.values():
        words |= {name: MONTHS[number - 1].title() for number, name in names["wide"].items()}
    # French "pour cent" holds the word for a hundred.
    words[units.format_unit(5, "concentr-percent", "long", locale=locale).strip("5 \xa0")] = "%"
    scales, measures = {}, {}
    for count in (1, 2, 5):
        for power, scale in _SCALES.items():
            for length in ("short", "long"):
                written = numbers.format_compact_decimal(
                    count * 10**power, format_type=length, locale=locale
                )
                # Spanish has no word for a billion, and writes "2000 M".
                if (name := re.fullmatch(rf"{count}\s*(\D+?)\.?", written)) and not (
                    name[1].isascii() and len(name[1]) == 1
                ):
                    scales[name[1]] = scale
        for unit in (*_UNITS, *(f"duration-{time}" for time in _TIMES)):
            written = units.format_unit(count, unit, "long", locale=locale)
            measures[written.replace(str(count), "").strip()] = unit.partition("-")[2]
    return numbers.get_decimal_symbol(locale) == ",", [
        _Names.of(words, ""),
        _Names.of(scales, r"(?<=[0-9])\s{0,2}"),
        # After a year, "年" and "году" are no length of time. Inflection may add two letters.
        _Names.of(measures, r"(?<=[0-9])(?<!\b[12][0-9]{3})\s{0,2}", r"\w{0,2}"),
    ]
