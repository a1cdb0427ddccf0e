"""Where the sentences of a text are, found by rules."""

import re
from collections.abc import Iterator

_CLOSERS = "\"'”’»)\\]_*」』）】》"
# A run of stops is taken whole and from its start, which keeps the search linear.
_STOP = re.compile(
    rf"(?<![.!?…])[.!?…]++[{_CLOSERS}]*+(?=\s)"
    rf"|(?P<certain>[。！？｡।؟]++|(?<=[\u3040-\u9fff])[!?]++)[{_CLOSERS}]*+"
)
_NEXT_LETTER = re.compile(r"\s*+[\"'“‘(_*]{0,3}(.?)")
_WORD_BEFORE = re.compile(r"[\w.]*$")
_INITIALS = re.compile(r"(?:[^\W\d_]\.)*[^\W\d_]")
_LINE = re.compile(r"[^\r\n]*+(?:\r\n|[\r\n]|\Z)")
_ITEM = re.compile(r"\s*+(?:[-*+•]|\d{1,2}[.)])\s")
_WHOLE_LINE = re.compile(r"\s*+(?:#{1,6}\s|\||```|[-=*_]{3,}+\s*+$)")
# German and its neighbours write an ordinal with a full stop: "am 3. Mai", "im 19. Jahrhundert".
_ORDINAL = re.compile(
    r"(?<=\b(?:am|im) )[0-9]{1,3}\.|(?<=\b(?:de[mnrs]|vom|zu[mr]) )[0-9]{1,3}\."
    r"|\b[0-9]{1,2}\.(?= (?:(?:Jan|Febr)uar|März|Mai|Ju[nl]i|Oktober|Dezember|Jahrh\w+)\b"
    r"| (?:April|August|September|November) [0-9]{4})"
)
_TITLES = frozenset(["mr", "mrs", "ms", "dr", "prof", "st", "mt", "vs", "cf", "bzw", "vgl"])
_BEFORE_NUMBERS = frozenset(["no", "nr", "fig", "vol", "pp", "art", "sec", "ca", "approx"])


def sentence_spans(text: str) -> list[tuple[int, int]]:
    """Half-open character spans, in order, that hold all of the text but the space between.

    A lone line break is a space, as in hard-wrapped text. A blank line, a heading, a list item
    and a table row each end a sentence.
    """
    spans = []
    start = 0
    for block_end in _block_ends(text):
        for end in [*_sentence_ends(text, start, block_end), block_end]:
            piece = text[start:end]
            if stripped := piece.strip():
                first = end - len(piece.lstrip())
                spans.append((first, first + len(stripped)))
            start = end
    return spans


def _block_ends(text: str) -> Iterator[int]:
    for line in _LINE.finditer(text):
        if not line[0].strip() or _ITEM.match(line[0]):
            yield line.start()
        elif _WHOLE_LINE.match(line[0]):
            yield from line.span()
    yield len(text)


def _sentence_ends(text: str, start: int, end: int) -> Iterator[int]:
    marker = _ITEM.match(text, start, end)
    for stop in _STOP.finditer(text, marker.end() if marker else start, end):
        if stop["certain"] or _ends_sentence(text, stop):
            yield stop.end()


def _ends_sentence(text: str, stop: re.Match[str]) -> bool:
    following = _NEXT_LETTER.match(text, stop.end())
    letter = following[1] if following else ""
    if stop[0] != ".":
        # As in: "Who are you?" said the Caterpillar.
        return not letter.islower()
    before = _WORD_BEFORE.search(text[max(0, stop.start() - 12) : stop.start()])
    word = before[0].casefold() if before else ""
    if word.isdigit() and _ORDINAL.match(text, stop.start() - len(word)):
        return False
    abbreviated = word in _TITLES or (word in _BEFORE_NUMBERS and letter.isdigit())
    # Wholly lower-case text has sentences too, so only a short word may be an abbreviation.
    return not (abbreviated or _INITIALS.fullmatch(word) or (letter.islower() and len(word) <= 3))
