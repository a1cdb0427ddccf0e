"""Leads in the documents: those that left, came, changed or crowd out the others."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from rag_eval_pipeline.errors import counted, some_of
from rag_eval_pipeline.verdict.patterns.leads import Lead, Results, Scene, lopsided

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
