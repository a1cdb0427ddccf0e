"""Leads in the retrieved text: where it lies in its document, and how much of it there is."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from statistics import median_low

from rag_eval_pipeline.inputs.checks import fold
from rag_eval_pipeline.records import Document, Source
from rag_eval_pipeline.verdict.patterns.leads import Compared, Lead, Results, Scene, lopsided

# A passage is placed by its last characters, since a title or heading may be put before it.
_ENDING = 40
_FEWEST_PLACED = 0.8
_MUCH_SHORTER = 0.7
_SHORTEST_PART = 6

# Where a text ends in its document: in characters, and as a share of the document's length.
Place = tuple[int, float]


class _Places:
    """Finds texts in the baseline's documents, so that a shortened document shows as one."""

    def __init__(self, corpus: Mapping[str, Document]) -> None:
        self._text = cache(lambda id_: fold(corpus[id_].text) if id_ in corpus else "")
        self.of_text = cache(self._find)

    def _find(self, id_: str, text: str) -> Place | None:
        whole, part = self._text(id_), fold(text).rstrip(".… ")
        for sought in (part, part[-_ENDING:]) if part else ():
            if (start := whole.find(sought)) >= 0:
                return start + len(sought), (start + len(sought)) / len(whole)
        return None

    def of(self, source: Source) -> Place | None:
        if source.text and not self._text(source.id) and source.start_byte is not None:
            return source.start_byte + len(source.text.encode()), 0.0
        return self.of_text(source.id, source.text) if source.text else None


def only_the_start(scene: Scene) -> Iterator[Lead]:
    """No passage reaches further than some point, which many of the baseline's did."""
    places = _Places(scene.corpus_before or {})
    returned = [source for compared in scene.cases for source in compared.after.sources]
    placed = list(filter(None, map(places.of, returned)))
    if not placed or len(placed) < _FEWEST_PLACED * len(returned):
        return
    furthest, largest_share = map(max, zip(*placed, strict=True))
    still_found = {source.id for source in returned}

    def is_beyond(place: Place | None) -> bool:
        return place is not None and (place[0] > furthest or place[1] > largest_share)

    def needed_more(compared: Compared) -> bool:
        held = ((source.id, part) for source in compared.needed for part in compared.evidence_in(source))
        evidence = (places.of_text(id_, part) for id_, part in held)
        best = map(places.of, compared.needed[:1])
        return any(map(is_beyond, list(filter(None, evidence)) or best))

    # Only as deep as the lists go now, since a longer list reaches further by chance.
    earlier = (
        source
        for compared in scene.cases
        for source in compared.before.sources[: len(compared.after.sources)]
    )
    shortened = still_found & {source.id for source in earlier if is_beyond(places.of(source))}
    yield Lead(
        "only the start",
        "Only the start of each document is now found",
        "needed text from further in",
        scene.where(needed_more),
        # Twice, since the point is taken in two ways.
        chance=2 * lopsided(shortened, ()),
        reached=scene.where(
            lambda compared: any(map(is_beyond, map(places.of, compared.before.sources)))
        ),
    )


def cut_evidence(scene: Scene) -> Iterator[Lead]:
    def newly_cut(compared: Compared, old: Results, new: Results) -> bool:
        if not compared.evidence or old.texts == new.texts:
            return False
        earlier, later = (list(map(fold, side.texts)) for side in (old, new))
        return any(
            any(part in text for text in earlier) and _is_cut(part, later) for part in compared.evidence
        )

    cut, mended = scene.both_ways(newly_cut)
    statement = "A chunk boundary now cuts the evidence in two"
    if shorter := [lead for lead in shorter_passages(scene) if lead.reached >= cut]:
        statement = f"{shorter[0].statement}, and their boundaries cut the evidence in two"
    yield Lead("cut evidence", statement, "got only a part of it", cut, lopsided(cut, mended))


def _is_cut(phrase: str, texts: Sequence[str]) -> bool:
    """No text holds all of the phrase, and one ends or begins inside it."""
    if any(phrase in text for text in texts):
        return False
    lengths = range(max(_SHORTEST_PART, len(phrase) // 3), len(phrase))
    heads, tails = tuple(phrase[:n] for n in lengths), tuple(phrase[-n:] for n in lengths)
    return any(text.endswith(heads) or text.startswith(tails) for text in texts)


def shorter_passages(scene: Scene) -> Iterator[Lead]:
    def length(side: Results) -> int:
        return median_low(map(len, side.texts))

    def shrank(compared: Compared, old: Results, new: Results) -> bool:
        return bool(old.texts and new.texts) and length(new) < _MUCH_SHORTER * length(old)

    shorter, longer = scene.both_ways(shrank)
    if cases := [compared for compared in scene.cases if compared.case.id in shorter]:
        before = median_low(length(compared.before) for compared in cases)
        after = median_low(length(compared.after) for compared in cases)
        yield Lead(
            "shorter passages",
            f"Passages are shorter (about {after:,} characters, down from {before:,})",
            "got shorter ones",
            shorter,
            lopsided(shorter, longer),
            reached=shorter,
        )


def empty_results(scene: Scene) -> Iterator[Lead]:
    emptied, filled = scene.both_ways(lambda _, old, new: old.sources and new.reply.sources == ())
    chance = lopsided(emptied, filled)
    statement = "Searches now come back empty"
    yield Lead("empty results", statement, "get no result", emptied, chance, reached=emptied)


def fewer_passages(scene: Scene) -> Iterator[Lead]:
    def count(side: Results) -> int:
        return len(side.reply.sources or ())

    def cut_off(compared: Compared) -> bool:
        kept = compared.before.sources[: count(compared.after)]
        ids = {source.id for source in kept}
        return any(
            source.id not in ids or (source not in kept and compared.evidence_in(source))
            for source in compared.needed
        )

    fewer, more = scene.both_ways(lambda _, old, new: count(new) < count(old))
    if cases := [compared for compared in scene.cases if compared.case.id in fewer]:
        before = median_low(count(compared.before) for compared in cases)
        after = median_low(count(compared.after) for compared in cases)
        yield Lead(
            "fewer passages",
            f"Fewer passages come back (about {after:,}, down from {before:,})",
            "needed one from further down the list",
            scene.where(cut_off),
            lopsided(fewer, more),
            reached=fewer,
        )
