"""The retrieved results that lack a label, ordered by how far a label could move a gate."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from rag_eval_pipeline.errors import RagEvalError, counted
from rag_eval_pipeline.inputs.label_file import Label, Subject, text_digest, wording_of
from rag_eval_pipeline.metrics.base import Assessor, Passage, ScoringContext, Trial
from rag_eval_pipeline.metrics.ranking import RankingMetric, is_labelled_by_text, searches_of
from rag_eval_pipeline.records import Case, Document, Reply, Source
from rag_eval_pipeline.review.queue import Item, Shown, Tier, with_grade, without_repeats
from rag_eval_pipeline.review.stored_run import ScoredRun
from rag_eval_pipeline.stages.suite.reviewed import document_digest
from rag_eval_pipeline.verdict.gates import Gate

# Without a gate that looks deeper, only so many results of a reply are offered.
_DEPTH = 10
# More than anyone labels in a day. The assessor reads no more than these.
_MOST_ASSESSED = 2000
# A gate that passes, or does not block, is less likely to be why someone is labelling.
_SETTLED_WEIGHT = 0.1

# A document's id, and a chunk's where the case is labelled by chunk.
_Unit = tuple[str, str | None]


@dataclass
class _Retrieved:
    case: Case
    unit: _Unit
    # The side's place among `ScoredRun.sides`, to the result's rank there.
    ranks: dict[int, int] = field(default_factory=dict)
    sources: list[Source] = field(default_factory=list)
    # From the label file, on any version of the result's text.
    labels: Sequence[Label] = ()
    # How far the gated figures would move if the result were relevant.
    effect: float = 0.0
    # How likely the result is to be relevant, from 0 to 1.
    chance: float = 0.5


def result_items(
    scored_run: ScoredRun, labels: Sequence[Label], assessor: Assessor | None, warnings: list[str]
) -> list[Item]:
    """Results that have a label come too, since the label may be changed or be on an older text.

    Results without a text come last. Without an `assessor`, only what a label moves sets the order.
    """
    gates = [
        gate for gate in scored_run.scorer.suite.gates if isinstance(gate.metric, RankingMetric)
    ]
    results = list(_results(scored_run, labels, gates))
    for gate in gates:
        _add_effects(scored_run, gate, [result for result in results if not result.labels])
    wanted = {result.unit[0] for result in results}
    corpus = scored_run.scorer.archive.documents(scored_run.scorer.suite.corpus)
    documents = {document.id: document for document in corpus if document.id in wanted}
    found = [(result, _item(result, documents.get(result.unit[0]))) for result in results]
    if blank := [item for result, item in found if not item.shown.texts and not result.labels]:
        warnings.append(
            f"{counted(len(blank), 'result')} cannot be shown, for lack of text. Have the target "
            "return each source's text, or give the suite a 'corpus'."
        )
    found = [(result, item) for result, item in found if item.shown.texts]
    found.sort(key=_priority)
    deciding = [pair for pair in found if pair[0].effect][:_MOST_ASSESSED]
    if assessor and deciding:
        try:
            _add_chances(deciding, assessor)
        except RagEvalError as error:
            warnings.append(f"The queue is ordered without the assessor. {error}")
    return [*(item for _, item in sorted(found, key=_priority)), *blank]


def passages_of(item: Item) -> list[Passage]:
    """What the assessor reads of a result: the same as in a run, so its grades are reused."""
    shown, id_ = item.shown, item.subject.document or ""
    case, titled = Case("", shown.question, history=shown.history), Document(id_, "", shown.title)
    found = (
        Passage.of(case, Source(id_, text=text), lambda: {id_: titled}) for text in shown.texts
    )
    return [passage for passage in found if passage]


def _priority(pair: tuple[_Retrieved, Item]) -> tuple[bool, float, int, str]:
    """A result that was labelled and is open again was undone or edited, so it comes first."""
    result, item = pair
    best_rank = min(result.ranks.values(), default=0)
    return not result.labels, -result.effect * result.chance, best_rank, item.subject.id


def _results(
    scored_run: ScoredRun, labels: Sequence[Label], gates: list[Gate]
) -> Iterator[_Retrieved]:
    depths = [gate.metric.depth or _DEPTH for gate in gates if gate.metric]
    on_file: dict[str, dict[_Unit, list[Label]]] = defaultdict(lambda: defaultdict(list))
    for label in labels:
        if label.document:
            on_file[label.asked][label.document, label.chunk].append(label)
    for case in scored_run.yardstick.cases:
        if is_labelled_by_text(case) or case.answerable is False:
            continue
        results = {
            unit: _Retrieved(case, unit, labels=own)
            for unit, own in on_file.get(wording_of(case), {}).items()
        }
        grades = case.relevant_chunks or case.relevant
        for place, side in enumerate(scored_run.sides):
            for rank, (unit, sources) in _ranked(case, side.replies.get(case.id) or Reply()):
                unlabelled = (unit[1] or unit[0]) not in grades
                if unit in results or (unlabelled and rank < max(depths, default=_DEPTH)):
                    result = results.setdefault(unit, _Retrieved(case, unit))
                    result.ranks[place] = min(rank, result.ranks.get(place, rank))
                    result.sources += sources
        yield from results.values()


def _ranked(case: Case, reply: Reply) -> Iterator[tuple[int, tuple[_Unit, list[Source]]]]:
    """Each search's results with their ranks, in the unit that the case is labelled in."""
    for search in searches_of(reply.sources):
        units = defaultdict(list)
        for source in search:
            if source.id != case.own_document:
                chunk = (source.chunk_id or source.id) if case.relevant_chunks else None
                units[source.id, chunk].append(source)
        yield from enumerate(units.items())


def _add_effects(scored_run: ScoredRun, gate: Gate, results: Sequence[_Retrieved]) -> None:
    """The gate's own metric scores both sides as they are, and as if each result were relevant.

    Only the size of the move counts, so neither side's results are favoured.
    """
    metric, context = gate.metric, ScoringContext(scored_run.yardstick.min_grade)
    assert metric is not None
    sides = scored_run.sides if gate.needs_baseline else scored_run.sides[:1]
    covered = {case.id for case in gate.covered(scored_run.yardstick.cases)}
    moving = [
        result
        for result in results
        if result.case.id in covered
        and all(side.replies.get(result.case.id) for side in sides)
        and result.ranks.get(0) != (result.ranks.get(1) if sides[1:] else None)
    ]
    cases = [with_grade(result.case, *result.unit, context.min_grade) for result in moving]
    moves = [0.0] * len(moving)
    for sign, side in zip((1, -1), sides, strict=False):
        trials = [Trial(case, side.replies[case.id] or Reply()) for case in cases]
        scores = side.scores.get(metric.name, {})
        for at, found in enumerate(metric.measure(trials, context) if trials else ()):
            now = scores.get(cases[at].id)
            first = now.samples[0] if now and now.samples else 0.0
            moves[at] += sign * ((found.value or 0.0) - first)
    verdicts = {gate.name: gate.verdict for gate in scored_run.decision.gates}
    weight = 1.0 if gate.blocking and verdicts.get(gate.name) != "pass" else _SETTLED_WEIGHT
    for result, move in zip(moving, moves, strict=True):
        result.effect += weight * abs(round(move, 6)) / len(covered)


def _add_chances(found: Sequence[tuple[_Retrieved, Item]], assessor: Assessor) -> None:
    """An assessor's values are no probabilities, so only their order is used."""
    from scipy.stats import rankdata

    passages = [passages_of(item) for _, item in found]
    distinct = list(dict.fromkeys(passage for own in passages for passage in own))
    values: Mapping[Passage, float] = {
        passage: grade.value or 0.0
        for passage, grade in zip(distinct, assessor.assess(distinct), strict=True)
    }
    ranks = rankdata([max(values[passage] for passage in own) for own in passages])
    for (result, _), rank in zip(found, ranks, strict=True):
        result.chance = (rank / len(found)) ** 2


def _item(result: _Retrieved, document: Document | None) -> Item:
    case, (id_, chunk) = result.case, result.unit
    # In the document's order, which says nothing of the side or the rank.
    placed = {(source.start_byte or 0, (source.text or "").strip()) for source in result.sources}
    texts = without_repeats(text for _, text in sorted(placed))
    whole = document.text.strip() if document else ""
    if whole and not chunk and (not texts or whole in texts):
        texts = (whole,)
    subject = Subject(
        case=case.id,
        kind="result",
        document=id_,
        chunk=chunk,
        asked=wording_of(case),
        text=document_digest(document) if document and not chunk else text_digest(*texts),
    )
    shown = Shown(
        question=case.question or case.id,
        history=case.history,
        title=document.title if document else "",
        texts=texts,
        document="" if texts == (whole,) else whole,
    )
    return Item(subject, shown, _tier(result, subject))


def _tier(result: _Retrieved, subject: Subject) -> Tier:
    by_people = {label.id for label in result.labels if label.by_person}
    if result.effect or subject.id in by_people:
        return Tier.DECIDING_RESULTS
    return Tier.EDITED_RESULTS if by_people else Tier.OTHER_RESULTS
