"""The kinds of lead: in the documents, the retrieved text, the cases and an agent's steps."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from statistics import median, median_low

from rag_eval_pipeline.errors import counted, some_of
from rag_eval_pipeline.inputs.checks import fold
from rag_eval_pipeline.inputs.filters import conditions
from rag_eval_pipeline.metrics.refusals import is_refusal
from rag_eval_pipeline.records import Document, Source
from rag_eval_pipeline.verdict.patterns.leads import Compared, Lead, Results, Scene, lopsided

_TOP = 3
_CROWDED_PLACES = 5
_OVERTAKEN = 2
_MOST_IN_A_FOLDER = 0.8


def left_the_corpus(scene: Scene) -> Iterator[Lead]:
    before, after = scene.corpus_before, scene.corpus_after
    if before and after and (left := before.keys() - after.keys()):
        statement = f"{counted(len(left), 'document')} left the corpus ({_named(left)})"
        yield _needing(scene, "documents left", statement, left)


def no_longer_returned(scene: Scene) -> Iterator[Lead]:
    """An index can lose documents that the corpus still has. Only the replies show that."""

    def vanished(sides: Sequence[tuple[Results, Results]]) -> tuple[set[str], list[Results]]:
        """The documents, and the old lists that held them."""
        ids = {id_ for old, new in sides for id_ in _high(old, new)}
        ids -= {source.id for _, new in sides for source in new.reply.sources or ()}
        return ids, [old for old, new in sides if not ids.isdisjoint(_high(old, new))]

    gone, lost = vanished([(compared.before, compared.after) for compared in scene.cases])
    if gone:
        statement = (
            f"No question now finds {counted(len(gone), 'document')} that ranked high at the "
            f"baseline ({_named(gone)})"
        )
        _, gained = vanished([(compared.after, compared.before) for compared in scene.cases])
        yield _needing(scene, "documents not returned", statement, gone, lopsided(lost, gained))


def _high(old: Results, new: Results) -> list[str]:
    """The better half of the old list, since the last places come and go with any change."""
    half = (len(old.documents) + 1) // 2
    return old.documents[: min(half, len(new.documents) or half)]


def edited_documents(scene: Scene) -> Iterator[Lead]:
    before, after = scene.corpus_before or {}, scene.corpus_after or {}
    both = ((id_, before[id_], after[id_]) for id_ in before.keys() & after.keys())
    if edited := {id_ for id_, old, new in both if (old.title, old.text) != (new.title, new.text)}:
        statement = f"The text of {counted(len(edited), 'document')} changed ({_named(edited)})"
        yield _needing(scene, "documents edited", statement, edited)


def new_documents(scene: Scene) -> Iterator[Lead]:
    before, after = scene.corpus_before, scene.corpus_after
    if before and after and (new := after.keys() - before.keys()):
        cases = scene.where(lambda compared: not new.isdisjoint(compared.after.documents[:_TOP]))
        yield Lead(
            "new documents",
            f"The corpus has {counted(len(new), 'new document')} ({_named(new)})",
            f"have a new one in their top {_TOP}",
            cases,
            reached=cases,
            documents=sorted(new),
        )


def crowding_document(scene: Scene) -> Iterator[Lead]:
    """One document that overtook the others in at least half of the worse cases."""
    rose = {
        compared.case.id: _overtakers(compared.before, compared.after) for compared in scene.cases
    }
    worse = scene.where(lambda compared: compared.drop > 0)
    counts = Counter(id_ for case_id in worse for id_ in rose[case_id])
    leader = max(sorted(counts), key=counts.__getitem__, default=None)
    if leader is None or 2 * counts[leader] < len(worse):
        return
    cases = {case_id for case_id, ids in rose.items() if leader in ids}
    fell = scene.where(lambda compared: leader in _overtakers(compared.after, compared.before))
    is_new = scene.corpus_before is not None and leader not in scene.corpus_before
    yield Lead(
        "crowding document",
        f"One {'new ' * is_new}document, '{leader}', now crowds out the others",
        "have it near the top",
        cases,
        chance=len(set().union(*rose.values())) * lopsided(cases, fell),
        reached=cases,
        documents=[leader],
    )


def _overtakers(old: Results, new: Results) -> set[str]:
    """Near the top, and ahead of results that were ahead of it. Moving up a gap does not count."""
    if old.documents == new.documents:
        return set()
    ranks = {id_: rank for rank, id_ in enumerate(old.documents)}
    needed = min(_OVERTAKEN, len(new.documents) - 1)
    found = set()
    for place, id_ in enumerate(new.documents[:_CROWDED_PLACES]):
        was = ranks.get(id_, len(ranks))
        passed = sum(ranks.get(other, was) < was for other in new.documents[place + 1 :])
        if was > place and passed >= needed:
            found.add(id_)
    return found


def _needing(scene: Scene, kind: str, statement: str, ids: set[str], chance: float = 0.0) -> Lead:
    cases = scene.where(lambda compared: compared.needs_any(ids))
    trait = "needed it" if len(ids) == 1 else "needed one of them"
    return Lead(kind, statement, trait, cases, chance, reached=cases, documents=sorted(ids))


def _named(ids: Collection[str]) -> str:
    """The deepest folder that nearly all of them lie in, or else the first few."""
    folders = Counter(id_[: at + 1] for id_ in ids for at, mark in enumerate(id_) if mark == "/")
    shared = [name for name, count in folders.items() if count >= _MOST_IN_A_FOLDER * len(ids)]
    if len(ids) == 1 or not shared:
        return some_of(sorted(ids), 2)
    folder = max(shared, key=len)
    return f"{'all' if folders[folder] == len(ids) else f'{folders[folder]:,}'} under '{folder}'"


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
        held = (
            (source.id, part) for source in compared.needed for part in compared.evidence_in(source)
        )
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
            any(part in text for text in earlier) and _is_cut(part, later)
            for part in compared.evidence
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


_FEWEST_TAGGED = 3
_LONG = 1.25
_NEARLY_ALL = 0.9


def refusals(scene: Scene) -> Iterator[Lead]:
    if not scene.about_answers:
        return
    refused, answered = scene.both_ways(
        lambda _, old, new: is_refusal(new.reply) and not is_refusal(old.reply)
    )
    unanswerable = scene.where(lambda compared: compared.case.answerable is False)
    for kind, statement, cases, reverse in (
        ("refused", "The system refuses more", refused - unanswerable, answered - unanswerable),
        ("answered", "The system refuses less", answered & unanswerable, refused & unanswerable),
    ):
        chance = lopsided(cases, reverse)
        yield Lead(f"newly {kind}", statement, f"are newly {kind}", cases, chance, reached=cases)


def only_these_changed(scene: Scene) -> Iterator[Lead]:
    """Filters or history are a cause where the other questions get the results that they got."""
    changed = scene.where(lambda compared: compared.before.documents != compared.after.documents)
    empty = changed & scene.where(lambda compared: compared.after.reply.sources == ())
    for lead in filters_and_history(scene) if changed else ():
        if len(changed & lead.cases) >= _NEARLY_ALL * len(changed):
            asked = lead.trait.replace("have", "with", 1)
            statement = f"Only questions {asked} get other results"
            if len(empty) >= _NEARLY_ALL * len(changed):
                statement = f"Questions {asked} now get no results"
            yield replace(lead, statement=statement)


def filters_and_history(scene: Scene) -> Iterator[Lead]:
    """One filter comes before all filters together, which say less."""
    by_name: dict[str, set[str]] = {}
    for compared in scene.cases:
        for name, _ in conditions(compared.case.filters):
            by_name.setdefault(name, set()).add(compared.case.id)
    worse, better = _moved(scene)
    filtered = set[str]().union(*by_name.values())
    # A filter is named only if it holds nearly all the worse cases that have any.
    groups = [
        ("filter", f"the filter '{name}'", ids)
        for name, ids in sorted(by_name.items(), key=lambda pair: (len(pair[1]), pair[0]))
        if len(ids & worse) >= _NEARLY_ALL * len(filtered & worse)
    ]
    groups.append(("filter", "a filter", filtered))
    groups.append(("history", "earlier turns", scene.where(lambda compared: compared.case.history)))
    for kind, what, ids in groups:
        statement = f"The losses gather in questions with {what}"
        chance = lopsided(ids & worse, ids & better)
        yield Lead(kind, statement, f"have {what}", ids, chance, tried=max(len(by_name), 1))


def tags(scene: Scene) -> Iterator[Lead]:
    """The tags with the largest share of worse cases come first."""
    tagged: dict[str, set[str]] = {}
    for compared in scene.cases:
        for tag in compared.case.tags:
            tagged.setdefault(tag, set()).add(compared.case.id)
    groups = {tag: ids for tag, ids in sorted(tagged.items()) if len(ids) >= _FEWEST_TAGGED}
    worse, better = _moved(scene)
    for tag in sorted(groups, key=lambda tag: -len(groups[tag] & worse) / len(groups[tag])):
        ids, statement = groups[tag], f"The losses gather under the tag '{tag}'"
        chance = lopsided(ids & worse, ids & better)
        yield Lead("tag", statement, "have that tag", ids, chance, tried=len(groups))


def long_documents(scene: Scene) -> Iterator[Lead]:
    corpus = scene.corpus_before or {}
    lengths = {
        compared.case.id: len(corpus[compared.needed[0].id].text)
        for compared in scene.cases
        if compared.needed and compared.needed[0].id in corpus
    }
    if not lengths:
        return
    least = round(_LONG * median(lengths.values()))
    ids = {id_ for id_, length in lengths.items() if length > least}
    worse, better = _moved(scene)
    yield Lead(
        "long documents",
        "The losses gather in long documents",
        f"needed one of over {least:,} characters",
        ids,
        lopsided(ids & worse, ids & better),
    )


def _moved(scene: Scene) -> tuple[set[str], set[str]]:
    """The worse and the better. A group that is merely unsteady has as many of each."""
    return scene.where(lambda compared: compared.drop > 0), scene.where(
        lambda compared: compared.drop < 0
    )


def changed_tools(scene: Scene) -> Iterator[Lead]:
    dropped: dict[str, set[str]] = {}
    added: dict[str, set[str]] = {}
    for compared in scene.cases:
        before, after = compared.before.reply.steps, compared.after.reply.steps
        if before is not None and after is not None:
            old, new = {step.tool for step in before}, {step.tool for step in after}
            for tools, cases in ((old - new, dropped), (new - old, added)):
                for tool in tools:
                    cases.setdefault(tool, set()).add(compared.case.id)
    for kind, verb, cases, reverse in (
        ("tool not called", "no longer call", dropped, added),
        ("tool newly called", "now call", added, dropped),
    ):
        for tool, ids in sorted(cases.items(), key=lambda pair: (-len(pair[1]), pair[0])):
            statement, chance = f"The system {verb}s '{tool}'", lopsided(ids, reverse.get(tool, ()))
            yield Lead(kind, statement, f"{verb} it", ids, chance, len(cases), reached=ids)
