"""Citation markers in an answer's text, and the sources that they point at."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from rag_eval_pipeline.records import Source

CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)
_BRACKETED = re.compile(
    r"##(?P<hashed>[0-9]{1,3})\$\$"
    r"|<sup>\[?(?P<raised>[0-9, ]{1,20})\]?</sup>"
    r"|\[\[?(?P<square>[^\[\]\n]{1,200})\]\]?(?P<link>\([^()\s]*\))?"
    r"|[【［〔](?P<wide>[^【】［］〔〕\n]{1,200})[】］〕]"
    # After a short word or a short number, a raised digit is a power.
    r"|(?:(?<=[^\W\d]{3})|(?<=[.,)\"”])|(?<=[0-9]{4}))(?P<small>[¹²³⁴-⁹]+)"
    r"|[(（](?P<round>[^()（）\n]{1,200})[)）]"
)
_NUMBER = r"[1-9][0-9]{0,2}"
_NUMBERS = re.compile(rf"\^?{_NUMBER}(?:\s*[,;，–-]\s*{_NUMBER})*\^?")
_LABEL = r"(?:doc(?:ument)?|source|passage|chunk|context|ref(?:erence)?|cit(?:e|ation)|quelle)s?"
_LABELLED_NUMBER = re.compile(rf"(?:{_LABEL}[\s_:#-]*)?([0-9]{{1,3}})", re.IGNORECASE)
_STARTS_LABELLED = re.compile(rf"{_LABEL}[\s_:#-]*[0-9]", re.IGNORECASE)
_FROM_ZERO = re.compile(r"ID\s*[:：]\s*([0-9]{1,3})", re.IGNORECASE)
_SOURCE_PREFIX = re.compile(r"(?:sources?|quellen?|fuentes?|出典|来源)\s*[:：]\s*", re.IGNORECASE)
# OpenAI's file search and GraphRAG number things that the reply's sources do not.
_OPAQUE = re.compile(r"[0-9:]+†.*|Data: .*")
_FILE = re.compile(
    r"(?P<name>.*?\.(?:md|mdx|txt|rst|html?|pdf|docx?|pptx?|xlsx?|csv|json|ya?ml))"
    r"(?:#.*|[,:]? *\(?(?:pp?\.?|pages?) *[0-9][0-9 ,–-]*\)?)?",
    re.IGNORECASE,
)
_SEPARATOR = re.compile(r"\s*(?:[,;，]|\band\b)\s*")
_INDEX = re.compile(r"(?<=[A-Za-z_])\[[0-9]+\]")
_LIKE_AN_ID = re.compile(r"[A-Za-z][./_0-9]\w|[0-9][A-Za-z][0-9A-Za-z]{4}")
_SHORTEST_PREFIX = 6
# "The interval is [1, 5]" cites nothing.
_BEFORE_A_VALUE = re.compile(r"(?:\b(?:is|are|returns|range|interval|list|array)|=)\s+$")


@dataclass(frozen=True, slots=True)
class Marker:
    """One reference to a source. `[2, 3]` holds two, which share their span in the text."""

    start: int
    end: int
    label: str
    """What reports call it, such as `[3]`."""
    place: int | None = None
    """Among the reply's sources, from 0."""
    name: str | None = None
    """What may be a source's id."""

    def sources_in(self, sources: Sequence[Source]) -> list[Source]:
        """The sources that it points at. A bare number is a place first, and an id second."""
        placed = [] if self.place is None else list(sources[self.place : self.place + 1])
        if self.name is None or (placed and self.name.isdecimal()):
            return placed
        exact = [source for source in sources if self.name in (source.id, source.chunk_id)]
        alike = (s for s in sources if _points_at(self.name, filter(None, (s.id, s.chunk_id))))
        return exact or placed or list(alike)


def source_names(sources: Sequence[Source] | None) -> frozenset[str]:
    """What an answer may cite these sources by: their ids, and their places from 1."""
    return frozenset(
        name
        for place, source in enumerate(sources or (), 1)
        for name in (source.id, source.chunk_id, str(place))
        if name
    )


def is_file_name(name: str) -> bool:
    """Whether it ends like a document's file, with or without a page."""
    return _FILE.fullmatch(name) is not None


def find_markers(text: str, names: Collection[str] = ()) -> list[Marker]:
    """The markers outside code, in order. Brackets that point at any of `names` are one too."""
    prose = CODE.sub(lambda code: " " * len(code[0]), text)
    markers = []
    for found in _BRACKETED.finditer(prose):
        references, span = list(_references(found, names)), found.span()
        # The text of a link is prose, and its address may cite.
        if not references and (address := (found["link"] or "")[1:-1]) in names:
            references, span = [(address, None, address)], found.span("link")
        markers += [Marker(*span, f"[{label}]", place, name) for label, place, name in references]
    if not names or any(marker.name in names for marker in markers if marker.place is not None):
        return markers
    # "hours[7]" is code, unless there is a seventh source or the answer cites others by number.
    return [marker for marker in markers if not _INDEX.match(prose, marker.start)]


def without_markers(text: str, names: Collection[str] = ()) -> str:
    """The text with each marker, and the space before it, taken out."""
    kept, at = [], 0
    spans = ((marker.start, marker.end) for marker in find_markers(text, names))
    for start, end in dict.fromkeys(spans):
        before = text[at:start]
        kept.append(before if text[end : end + 1].isalnum() else before.rstrip(" "))
        at = end
    return "".join(kept) + text[at:]


_Reference = tuple[str, int | None, str | None]


def _references(found: re.Match[str], names: Collection[str]) -> Iterator[_Reference]:
    if found["hashed"]:
        yield f"ID:{found['hashed']}", int(found["hashed"]), None
        return
    if found["small"]:
        numbers = [unicodedata.normalize("NFKC", digit) for digit in found["small"]]
        yield from ((number, int(number) - 1, None) for number in numbers)
        return
    inside = (found["raised"] or found["square"] or found["wide"] or found["round"]).strip()
    inside = inside if inside in names else unicodedata.normalize("NFKC", inside)
    if found["round"] and not (_SOURCE_PREFIX.match(inside) or _STARTS_LABELLED.match(inside)):
        # "(pool)" and "(2)" are prose, and "(pool.md)" is not.
        ids = filter(_LIKE_AN_ID.search, _SEPARATOR.split(inside))
        yield from ((id_, None, id_) for id_ in ids if _points_at(id_, names))
        return
    if _NUMBERS.fullmatch(inside):
        numbers = re.findall("[0-9]+", inside)
        before = found.string[max(found.start() - 12, 0) : found.start()]
        # A raised number straight after a unit or a digit is a power.
        is_power = found["raised"] and re.search(r"(?:[0-9]|\b[a-z]{1,2})$", before)
        if not is_power and not (len(numbers) > 1 and _BEFORE_A_VALUE.search(before)):
            yield from ((number, int(number) - 1, number) for number in numbers)
    elif _OPAQUE.fullmatch(inside):
        yield inside, None, None
    elif _STARTS_LABELLED.match(inside) or _FROM_ZERO.match(inside):
        parts = [_numbered(part) for part in _SEPARATOR.split(inside) if part]
        yield from (part for part in parts if part and all(parts))
    elif not found["link"]:
        yield from _named(inside, names)


def _numbered(part: str) -> _Reference | None:
    if number := _FROM_ZERO.fullmatch(part):
        return part, int(number[1]), number[1]
    if number := _LABELLED_NUMBER.fullmatch(part):
        return part, max(int(number[1]) - 1, 0), part
    return None


def _named(inside: str, names: Collection[str]) -> Iterator[_Reference]:
    """Beside a source's name, the other parts say where in it: "pool.md, second page"."""
    listed = _SOURCE_PREFIX.sub("", inside, count=1)
    parts = [listed] if listed in names else _SEPARATOR.split(listed)
    cited = [part for part in parts if is_file_name(part) or _points_at(part, names)]
    cited = cited or [listed] * (listed in names)
    for part in cited or [listed] * (listed != inside):
        yield part, None, part


def _points_at(written: str, ids: Iterable[str]) -> bool:
    """Whether it is one of the ids, in another case, without its folder or ending, or cut short."""
    if written.isdecimal() or not _stem(written):
        return False
    stem, start = _stem(written), written.rstrip(".…")
    is_prefix = len(start) >= _SHORTEST_PREFIX and any(map(str.isdigit, start))
    return any(stem == _stem(id_) or (is_prefix and id_.startswith(start)) for id_ in ids)


def _stem(name: str) -> str:
    """`Docs/Pool.md#page=2` is `pool`, since an id may have lost its folder or its ending."""
    file = _FILE.fullmatch(name)
    path = file["name"].rpartition(".")[0] if file else name
    return re.split(r"[/\\]", path)[-1].casefold()
