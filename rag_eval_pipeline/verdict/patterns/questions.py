"""Leads in the cases themselves: refusals, filters, history, tags, and documents' lengths."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import median

from rag_eval_pipeline.inputs.filters import conditions
from rag_eval_pipeline.metrics.refusals import is_refusal
from rag_eval_pipeline.verdict.patterns.leads import Lead, Scene, lopsided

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
