"""Numbers, quantities and the parts of dates, however and in whatever language they are written."""

import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache

from rag_eval_pipeline.models.terms import is_unspaced

MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
)
_SCALE_NAMES = {
    3: "thousand",
    4: "myriad",
    5: "lakh",
    6: "million",
    7: "crore",
    8: "hundred million",
}
_SCALE_NAMES |= {9: "billion", 11: "hundred billion", 12: "trillion"}
_TIMES = ("second", "minute", "hour", "day", "week", "month", "year")
_CLDR_UNITS = ("length-meter", "length-kilometer", "mass-gram", "mass-kilogram")
# "One" is left out, because many languages also use it as an article.
_SPELT = (*range(2, 100), *range(100, 1000, 100))
_OTHER_DIGIT = re.compile(r"[^\D0-9]")
_DATE = re.compile(r"\b([0-3]?[0-9])\.(1[0-2]|0?[1-9])\.([0-9]{4})\b")
_GROUPED = re.compile(r"(?<![0-9.,])[1-9][0-9]{0,2}(?:[. \u00a0\u202f'’][0-9]{3})+(?!\.?[0-9])")
_DECIMAL_COMMA = re.compile(r"(?<![0-9.,])([0-9]+),([0-9]+)(?![.,]?[0-9])")
# `\w` leaves out the vowel signs of Indic scripts.
_LETTER = r"[\w\u0900-\u0963\u0970-\u0dff]"


@dataclass(frozen=True)
class _Glossary:
    """Words, each with its English, and the pattern that finds them."""

    english: dict[str, str]
    pattern: re.Pattern[str]

    @classmethod
    def of(cls, english: dict[str, str], before: str, ending: str = "") -> "_Glossary":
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
def _conventions(language: str) -> tuple[bool, list[_Glossary]]:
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
        for power, scale in _SCALE_NAMES.items():
            for length in ("short", "long"):
                written = numbers.format_compact_decimal(
                    count * 10**power, format_type=length, locale=locale
                )
                # Spanish has no word for a billion, and writes "2000 M".
                if (name := re.fullmatch(rf"{count}\s*(\D+?)\.?", written)) and not (
                    name[1].isascii() and len(name[1]) == 1
                ):
                    scales[name[1]] = scale
        for unit in (*_CLDR_UNITS, *(f"duration-{time}" for time in _TIMES)):
            written = units.format_unit(count, unit, "long", locale=locale)
            measures[written.replace(str(count), "").strip()] = unit.partition("-")[2]
    return numbers.get_decimal_symbol(locale) == ",", [
        _Glossary.of(words, ""),
        _Glossary.of(scales, r"(?<=[0-9])\s{0,2}"),
        # After a year, "年" and "году" are no length of time. Inflection may add two letters.
        _Glossary.of(measures, r"(?<=[0-9])(?<!\b[12][0-9]{3})\s{0,2}", r"\w{0,2}"),
    ]


def _numbered(words: str, start: int = 0, step: int = 1) -> dict[str, int]:
    return {word: start + at * step for at, word in enumerate(words.split())}


_CARDINALS = _numbered(
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
) | _numbered("twenty thirty forty fifty sixty seventy eighty ninety", 20, 10)
_ORDINALS = _numbered(
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth "
    "fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth",
    1,
) | {"thirtieth": 30}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 1e3, "million": 1e6, "billion": 1e9}
_SCALES |= {"trillion": 1e12, "bn": 1e9, "mn": 1e6, "mln": 1e6, "mio": 1e6}
_SCALES |= {"myriad": 1e4, "lakh": 1e5, "crore": 1e7}
# Only after an amount of money: "5 m" is a length, and "4K" a screen.
_MONEY_SCALES = _SCALES | {"k": 1e3, "m": 1e6, "mm": 1e6, "b": 1e9, "t": 1e12}
_MONTHS = {name[:size]: at for at, name in enumerate(MONTHS, 1) for size in (3, 9)} | {"sept": 9}
_DAY = 86_400
# What is measured, then each unit's size and spellings. A plural's "s" is dropped first.
_SIZES: dict[str, dict[float, str]] = {
    "time": {
        0.001: "ms millisecond",
        1: "sec second",
        60: "min minute",
        3600: "h hr hour",
        _DAY: "day",
        7 * _DAY: "week",
        365 / 12 * _DAY: "month",
        365 * _DAY: "yr year",
    },
    "data": {1: "byte", 1e3: "kb kilobyte", 1e6: "mb megabyte", 1e9: "gb gigabyte"}
    | {1e12: "tb terabyte"},
    "length": {
        0.001: "mm millimetre millimeter",
        0.01: "cm centimetre centimeter",
        0.0254: "inch inche",
        0.3048: "ft foot feet",
        1: "m metre meter",
        1000: "km kilometre kilometer",
        1609.344: "mi mile",
    },
    "mass": {0.001: "mg milligram", 1: "g gram", 28.35: "oz ounce", 453.6: "lb"}
    | {1000: "kg kilogram"},
    "percent": {1: "% percent percentage pct", 0.01: "bp bps"},
    "dollars": {1: "$ usd dollar"},
    "euros": {1: "€ eur euro"},
    "sterling": {1: "£ gbp"},
    "celsius": {1: "°c celsius"},
    "fahrenheit": {1: "°f fahrenheit"},
}
_UNITS = {
    name: (kind, size)
    for kind, sizes in _SIZES.items()
    for size, names in sizes.items()
    for name in names.split()
}
MONEY = ("dollars", "euros", "sterling")
_BEFORE_AMOUNTS = ("$", "€", "£", "usd", "eur", "gbp")
_BEFORE_DURATIONS = ("", "within", "for", "after", "about", "have", "takes", "lasts", "is")
# No figure begins with another word, which spares most words the search.
_FIRST_WORDS = frozenset((*_MONTHS, *_BEFORE_AMOUNTS, *_ORDINALS, *_CARDINALS, "a", "an"))
VAGUE = "vague"
DATE_PARTS = ("decade", "year", "month", "day")
_DIGITS = re.compile(r"(-?[0-9][0-9,]{0,30}(?:\.[0-9]{1,30})?)(st|nd|rd|th|s)?")
# 30 days are a month, and 1,024 GB a terabyte.
_CONVERSION_TOLERANCE = 0.025


@dataclass(frozen=True, slots=True)
class Figure:
    """A number, with its kind and the size of its unit: "2 km" is (2, "length", 1000)."""

    value: float
    kind: str = "number"
    unit: float = 1
    written: str = field(default="", compare=False)
    margin: float = field(default=0, compare=False)
    """How far another value may lie from this one: by default, as far as still rounds to it."""
    scale: float = field(default=1, compare=False)
    """The "million" of "2.5 million", which `value` includes."""

    def agrees(self, other: "Figure") -> bool:
        """Whether the other states this one. 1996 states the 1990s and 8.74 states 8.7.

        The reverse holds for neither.
        """
        if (self.kind, other.kind) == ("decade", "year"):
            return 0 <= other.value - self.value < 10
        if self.kind == other.kind:
            converted = other.value * other.unit / self.unit
            inexact = self.unit != other.unit and self.kind != "percent"
            return self.admits(converted) or (
                inexact and math.isclose(self.value, converted, rel_tol=_CONVERSION_TOLERANCE)
            )
        kinds = {self.kind, other.kind}
        if kinds.isdisjoint(("number", VAGUE)) or "month" in kinds:
            return False
        if not kinds.isdisjoint((VAGUE, *DATE_PARTS)):
            return self.value == other.value
        if self.kind == "percent" and self.admits(other.value * 100) and other.value % 1:
            return True
        is_fraction = other.kind == "percent" and bool(self.value % 1)
        return self.admits(other.value) or (is_fraction and self.admits(other.value / 100))

    def within(self, tolerance: float) -> "Figure":
        """With a margin of at least that share of itself. A date has none."""
        wider = 0 if self.kind in DATE_PARTS else abs(self.value) * tolerance
        return replace(self, margin=max(self.margin, wider))

    def admits(self, value: float) -> bool:
        """Whether a value in this figure's unit lies within its margin."""
        return abs(value - self.value) <= self.margin + abs(self.value) * 1e-12

    def rivals(self, other: "Figure") -> bool:
        """Whether the other could stand in this one's place."""
        kinds = {self.kind, other.kind}
        if VAGUE in kinds:
            return False
        if len(kinds) == 1:
            return True
        return kinds.isdisjoint(DATE_PARTS) and ("number" in kinds or self.value == other.value)


def with_figures(tokens: Sequence[str]) -> Iterator[str | Figure]:
    """The tokens, with each run that writes a figure replaced by it."""
    folded = [*(token.casefold() for token in tokens), "", ""]
    at = 0
    while at < len(tokens):
        is_plain = folded[at].isalpha() and folded[at] not in _FIRST_WORDS
        found = None if is_plain else _month(tokens, folded, at) or _quantity(folded, at)
        if found is None:
            yield tokens[at]
            at += 1
        else:
            value, kind, unit, end = found
            margin, scale = _precision(folded[at:end], value, kind)
            yield Figure(value, kind, unit, " ".join(tokens[at:end]), margin, scale)
            at = end


_Found = tuple[float, str, float, int] | None


def _precision(words: Sequence[str], value: float, kind: str) -> tuple[float, float]:
    """Half of the last digit's worth, and the scale that the digits are written in."""
    digits = next((found[1] for word in words if (found := _DIGITS.fullmatch(word))), None)
    if digits is None or kind in DATE_PARTS or not (bare := float(digits.replace(",", ""))):
        return 0, 1
    scale, decimals = round(value / bare), len(digits.partition(".")[2])
    # Small whole counts and prices are meant exactly: €8.49 is not €8, nor version 6.4 version 6.
    exact_below = 100 if kind in MONEY else 0 if kind == "percent" else 10
    if scale == 1 and not decimals and abs(value) < exact_below:
        return 0, 1
    return scale * 0.5 / 10**decimals, scale


def _month(tokens: Sequence[str], folded: Sequence[str], at: int) -> _Found:
    word = folded[at]
    if word not in _MONTHS:
        return None
    dated = folded[at - 1][:1].isdigit() or folded[at + 1][:1].isdigit()
    named = word in MONTHS and (word not in ("may", "march") or tokens[at].istitle())
    asking = word == "may" and at == 0 and len(tokens) > 1
    return (_MONTHS[word], "month", 1, at + 1) if dated or (named and not asking) else None


def _quantity(words: Sequence[str], start: int) -> _Found:
    unit = _UNITS[words[start]] if words[start] in _BEFORE_AMOUNTS else None
    first = start + bool(unit)
    value, end = _number(words, first, _MONEY_SCALES if unit else _SCALES)
    if end == first:
        return None
    if unit is None:
        at = end + (words[end] in ("degree", "degrees", "per"))
        name = "percent" if words[end : end + 2] == ["per", "cent"] else words[at]
        unit = _UNITS.get(name) or _UNITS.get(name.removesuffix("s"))
        # "5 per day" is not five days.
        if unit and (words[end] != "per" or name == "percent"):
            end = at + 1
        else:
            unit = None
    if words[end : end + 2] in (["basis", "points"], ["basis", "point"]):
        unit, end = _UNITS["bps"], end + 2
    if unit:
        return value, *unit, end
    beside = (words[start - 1], words[end + (words[end] == "of")])
    if 1 <= value <= 31 and any(word in _MONTHS for word in beside):
        return value, "day", 1, end
    if 1000 <= value <= 2200 and words[start].isalnum():
        return value, "decade" if words[start].endswith("0s") else "year", 1, end
    # Alone, these are seldom a count: "one of them", "at first".
    vague = end == start + 1 and words[start] in ("one", "first", "second")
    return value, VAGUE if vague else "number", 1, end


def _number(words: Sequence[str], start: int, scales: Mapping[str, float]) -> tuple[float, int]:
    """The number that begins here and where it ends, which is `start` if there is none."""
    at = start + 1
    if digits := _DIGITS.fullmatch(words[start]):
        group = float(digits[1].replace(",", ""))
    elif words[start] in _ORDINALS:
        return _ORDINALS[words[start]], at
    elif words[start] in _CARDINALS:
        group, at = _below_hundred(words, start)
        rest, end = _below_hundred(words, at)
        if 11 <= group <= 20 and rest >= 10:  # nineteen eighty-four
            return group * 100 + rest, end
        if words[at] == "point" and _CARDINALS.get(words[at + 1], 10) < 10:
            decimals = ""
            while _CARDINALS.get(words[at := at + 1], 10) < 10:
                decimals += str(_CARDINALS[words[at]])
            group += float(f"0.{decimals}")
    elif words[start] in ("a", "an") and _article_counts(words[start - 1], words[at]):
        group = 1
    else:
        return 0, start
    total = 0.0
    while scale := scales.get(words[at]):
        total, group = (total + group * scale, 0) if scale > 100 else (total, group * scale)
        at += 1
        after = at + (words[at] == "and")
        rest, end = _below_hundred(words, after)
        if end > after:
            group, at = group + rest, end
    return total + group, at


def _article_counts(before: str, after: str) -> bool:
    """ "Within a month" is one month, and "€8 a month" is not."""
    is_time = after in _UNITS and _UNITS[after][0] == "time"
    return after in _SCALES or (is_time and before in _BEFORE_DURATIONS)


def _below_hundred(words: Sequence[str], at: int) -> tuple[float, int]:
    if words[at] not in _CARDINALS:
        return 0, at
    tens, following = _CARDINALS[words[at]], words[at + 1]
    ones = _CARDINALS.get(following) or _ORDINALS.get(following, 0)
    # "A thirty second wait" is a time, and "the twenty second of May" a day.
    is_time = following == "second" and words[at - 1] != "the"
    return (tens + ones, at + 2) if tens >= 20 and 0 < ones < 10 and not is_time else (tens, at + 1)
