"""A reply's sources as a ranking, and the metrics of it, computed by trec_eval's own code."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress, count, groupby
from typing import ClassVar, cast

from rag_eval_pipeline.errors import counted
from rag_eval_pipeline.inputs.labels import page_of_id
from rag_eval_pipeline.inputs.passages import passage_matches, pieces_of
from rag_eval_pipeline.metrics.base import (
    Cutoff,
    Measurement,
    Metric,
    MetricOptions,
    ScoringContext,
    Trial,
)
from rag_eval_pipeline.records import Case, Source


def searches_of(sources: Sequence[Source] | None) -> list[Sequence[Source]]:
    """The sources of each search. Usually there is one search; an agent may make several."""
    if not sources or sources[0].search == sources[-1].search:
        return [sources or ()]
    return [list(found) for _, found in groupby(sources, lambda source: source.search)]


def top_of_each(sources: Sequence[Source] | None, depth: int | None) -> list[Source]:
    """The first `depth` sources of every search; with None, all."""
    return [source for search in searches_of(sources) for source in search[:depth]]


def at_best_ranks(
    rankings: Sequence[Sequence[str | None]], grades: Mapping[str, int]
) -> list[str | None]:
    """One ranking in which each id stands at its best rank in any of `rankings`.

    Where two want the same place, the higher grade gets it and the other takes the next free one.
    So the first relevant result is never moved, and nDCG and precision cannot exceed 1.
    """
    best: dict[str, int] = {}
    for ranking in rankings:
        for place, id_ in enumerate(ranking):
            if id_ is not None:
                best[id_] = min(place, best.get(id_, place))
    taken: dict[int, str] = {}
    for id_ in sorted(best, key=lambda id_: (-max(grades.get(id_, 0), 0), best[id_])):
        place = best[id_]
        while place in taken:
            place += 1
        taken[place] = id_
    return [taken.get(place) for place in range(max(taken, default=-1) + 1)]


def labelled_pages(case: Case, document: str) -> tuple[int, ...]:
    """Empty where the whole document is labelled."""
    return case.relevant_pages.get(document) or page_of_id(document)


def is_labelled_by_page(case: Case) -> bool:
    """Whether a label has pages, beside its id or in it."""
    return bool(case.relevant_pages) or any("#page=" in name for name in case.relevant)


def page_grades(case: Case) -> dict[str, int]:
    """The labels, with each labelled page as a result of its own."""
    return {
        _result(name, page): grade
        for name, grade in case.relevant.items()
        for page in labelled_pages(case, name) or (None,)
    }


def page_results(case: Case, sources: Sequence[Source]) -> list[str]:
    """The sources as `page_grades` names them. Chunks of one page fold to their best rank."""
    results = []
    for source in sources:
        # The corpus or the labels may give each page an id of its own.
        own_id = f"{source.id}#page={source.page}"
        name = own_id if own_id in case.relevant else source.id
        page = source.page if labelled_pages(case, name) else None
        results.append(_result(name, page))
    return list(dict.fromkeys(results))


def has_pages(case: Case, sources: Sequence[Source]) -> bool:
    """Whether the reply can be ranked by page: no labelled document comes without one."""
    unpaged = (source.id for source in sources if source.page is None)
    return not any(id_ in case.relevant_pages or page_of_id(id_) for id_ in unpaged)


def page_warnings(trials: Sequence[Trial]) -> Iterator[str]:
    """What looks wrong with the pages in the replies to cases that are labelled by page."""
    replies = [(trial.case, trial.reply.sources or ()) for trial in trials]
    unpaged = [
        case.id
        for case, sources in replies
        if any(source.page is None and source.id in case.relevant_pages for source in sources)
    ]
    if unpaged:
        yield (
            f"{counted(len(set(unpaged)), 'case')} got sources without a page, so any page of the "
            "labelled document counts there. Have the target return `page`."
        )
    distances = {
        page - source.page
        for case, sources in replies
        for source in sources
        if source.page is not None
        for page in labelled_pages(case, source.id)
    }
    if 0 not in distances and 1 in distances:
        yield "no source is on its page, and some are one short. Does the target count from 0?"


def _result(document: str, page: int | None) -> str:
    return document if page is None else f"{document}\n{page}"


@dataclass(frozen=True, slots=True)
class Ranking:
    """Returned ids, best first, in the unit that the case is labelled in.

    None holds the place of a result that can earn nothing, such as a repeated chunk.
    """

    grades: Mapping[str, int]
    ids: Sequence[str | None]


def grades_of(case: Case) -> Mapping[str, int]:
    """The labels that score a case: its chunks, else its documents, else its passages."""
    if is_labelled_by_text(case):
        return dict.fromkeys(case.relevant_passages, 1)
    return case.relevant_chunks or case.relevant


def is_labelled_by_text(case: Case) -> bool:
    """Whether passages score the case. The documents that hold them do not: one may hold all."""
    by_id = case.relevant_chunks or (case.relevant and not case.passage_holders)
    return bool(case.relevant_passages) and not by_id


def count_relevant(case: Case, min_grade: int) -> int:
    return sum(grade >= min_grade for grade in grades_of(case).values())


def rank(case: Case, sources: Sequence[Source] | None, depth: int | None = None) -> Ranking:
    """Chunks fold to documents at their best rank, unless the labels are on chunks or pages."""
    sources = sources or ()
    if len(searches := searches_of(sources)) > 1:
        each = [rank(case, search, depth) for search in searches]
        grades = each[0].grades
        return Ranking(grades, at_best_ranks([own.ids for own in each], grades)[:depth])
    if case.own_document is not None:
        sources = [source for source in sources if source.id != case.own_document]
    by_page = is_labelled_by_page(case) and has_pages(case, sources)
    top = _ranking(case, sources[:depth], by_page)
    # Only where chunks folded does the rest of a long list have to be read.
    if depth is not None and len(top.ids) < depth < len(sources):
        top = _ranking(case, sources, by_page)
    return Ranking(top.grades, top.ids[:depth])


def _ranking(case: Case, sources: Sequence[Source], by_page: bool) -> Ranking:
    ids: Sequence[str | None]
    if case.relevant_chunks:
        ids = _first_only(source.chunk_id or source.id for source in sources)
    elif is_labelled_by_text(case):
        ids = _match_passages(case, sources)
    elif by_page:
        return Ranking(page_grades(case), page_results(case, sources))
    else:
        ids = list(dict.fromkeys([source.id for source in sources]))
    return Ranking(grades_of(case), ids)


def gather(case: Case, sources: Sequence[Source] | None, depth: int | None = None) -> Ranking:
    """All that is within `depth` in any search, for measures in which order does not matter."""
    first, *others = (rank(case, search, depth) for search in searches_of(sources))
    if not others:
        return first
    ids = [id_ for ranking in (first, *others) for id_ in ranking.ids]
    return Ranking(first.grades, [*dict.fromkeys(filter(None, ids)), *[None] * ids.count(None)])


def _first_only(ids: Iterable[str]) -> list[str | None]:
    seen: set[str] = set()
    kept: list[str | None] = []
    for id_ in ids:
        kept.append(None if id_ in seen else id_)
        seen.add(id_)
    return kept


def _match_passages(case: Case, sources: Sequence[Source]) -> list[str | None]:
    """One entry for each passage that a source is the first to hold, or None if it holds none.

    A passage that only several chunks hold between them goes to the first of those.
    """
    held: list[list[str]] = [[] for _ in sources]
    for passage in dict.fromkeys(case.relevant_passages):
        whole = (at for at, source in enumerate(sources) if _holds(source, passage, case))
        if (first := next(whole, None)) is None:
            first = min(pieces_of(passage, (source.text or "" for source in sources)), default=None)
        if first is not None:
            held[first].append(passage)
    return [passage for passages in held for passage in passages or (None,)]


def _holds(source: Source, passage: str, case: Case) -> bool:
    if source.text is None:
        return source.id in case.passage_holders.get(passage, ())
    return passage_matches(passage, source.text)


def _for_trec_eval(
    ranking: Ranking, last_grade: int | None
) -> tuple[dict[str, int], dict[str, float]]:
    """Judgments and a run in which each result is named after its rank.

    So trec_eval can neither reorder ties nor trip on an odd id. The run ends at the last judged
    result, or at the first of `last_grade` or more, since those after it change nothing.
    """
    grades, places = ranking.grades, {}
    for place in compress(count(), map(grades.__contains__, ranking.ids)):
        id_ = cast(str, ranking.ids[place])
        places[id_] = place
        if last_grade is not None and grades[id_] >= last_grade:
            break
    judgments = {
        _name(places[id_]) if id_ in places else f"missed {index}": grade
        for index, (id_, grade) in enumerate(grades.items())
    }
    return judgments, _run_of_length(max(places.values(), default=-1) + 1)


@lru_cache(maxsize=1024)
def _run_of_length(length: int) -> dict[str, float]:
    return {_name(place): float(-place) for place in range(length)}


def _name(place: int) -> str:
    """trec_eval sorts by name too, which is quickest where that keeps the order."""
    return f"{place:04}"


class RankingMetric(Metric[MetricOptions]):
    """One of trec_eval's measures."""

    layer = "retrieval"
    family = "retrieval"
    lenient_without = ("sources.text", "sources.page")
    cutoff: ClassVar[Cutoff] = "required"
    default_threshold = 0.5
    # trec_eval's name for it.
    measure_name: ClassVar[str]
    # False for a measure of the set of results. With several searches, it may exceed the cut-off.
    ordered: ClassVar[bool] = True
    # Whether no result after the first relevant one matters.
    first_decides: ClassVar[bool] = False

    def fields_needed(self, case: Case) -> tuple[str, ...]:
        needed = (is_labelled_by_text(case), is_labelled_by_page(case))
        return tuple(
            name for name, is_needed in zip(self.lenient_without, needed, strict=True) if is_needed
        )

    def why_not_applicable(self, case: Case, min_grade: int) -> str | None:
        return None if count_relevant(case, min_grade) else "the case has no relevant document"

    def measure(self, trials: Sequence[Trial], context: ScoringContext) -> list[Measurement]:
        import pytrec_eval

        self._note_short_lists(trials, context)
        for warning in page_warnings([trial for trial in trials if trial.case.relevant_pages]):
            context.warn("Labels with pages", warning)
        judgments, run, read = {}, {}, rank if self.ordered else gather
        last_grade = context.min_grade if self.first_decides else None
        for number, trial in enumerate(trials):
            ranking = read(trial.case, trial.reply.sources, self.depth)
            judgments[str(number)], run[str(number)] = _for_trec_eval(ranking, last_grade)
        cut = f".{self.depth}" if self.cutoff == "required" and self.ordered else ""
        evaluator = pytrec_eval.RelevanceEvaluator(
            judgments, {self.measure_name + cut}, relevance_level=context.min_grade
        )
        # trec_eval has no row for a query with an empty run; that query scores 0.
        rows = evaluator.evaluate({query: hits for query, hits in run.items() if hits})
        field = self.measure_name + cut.replace(".", "_")
        return [
            Measurement(
                self._adjust(rows[query][field], judgments[query], context) if hits else 0.0
            )
            for query, hits in run.items()
        ]

    def _note_short_lists(self, trials: Sequence[Trial], context: ScoringContext) -> None:
        longest = max(len(trial.reply.sources or ()) for trial in trials)
        if not self.is_named or not 0 < longest < (self.depth or 0):
            return
        # A list cannot be longer than a small corpus.
        if (documents := context.documents()) is None or len(documents) > longest:
            context.warn(
                f"Metrics @{self.depth}",
                f"no reply has more than {counted(longest, 'result')}, so they see only "
                f"that many. Have the target return more, or score @{longest}.",
            )

    def _adjust(self, value: float, grades: Mapping[str, int], context: ScoringContext) -> float:
        return value

    def _attainable(self, case: Case, min_grade: int) -> tuple[int, int]:
        """How many relevant results fit within the cut-off, and how many there are."""
        grades = page_grades(case) if case.relevant_pages else grades_of(case)
        relevant = sum(grade >= min_grade for grade in grades.values())
        return min(self.depth or relevant, relevant), relevant


class Ndcg(RankingMetric):
    """Sum of grade / log2(rank + 1), over that of the best order. Every grade above 0 gains."""

    measure_name = "ndcg_cut"


class Recall(RankingMetric):
    """Relevant results in the top k, or in the whole list, over all that are relevant."""

    measure_name = "set_recall"
    ordered = False
    cutoff = "optional"
    default_threshold = 0.8

    def ceiling(self, case: Case, min_grade: int) -> float | None:
        fitting, relevant = self._attainable(case, min_grade)
        return fitting / relevant


class CappedRecall(RankingMetric):
    """Relevant results in the top k, over min(k, relevant): a perfect ranking always scores 1."""

    measure_name = "set_recall"
    ordered = False
    default_threshold = 0.8

    def _adjust(self, value: float, grades: Mapping[str, int], context: ScoringContext) -> float:
        relevant = sum(grade >= context.min_grade for grade in grades.values())
        return min(round(value * relevant) / min(self.depth or relevant, relevant), 1.0)


class Precision(RankingMetric):
    """Relevant results in the top k, over k."""

    measure_name = "P"
    default_threshold = 0.1

    def ceiling(self, case: Case, min_grade: int) -> float | None:
        return self._attainable(case, min_grade)[0] / (self.depth or 1)


class Hit(RankingMetric):
    """1 if the top k holds a relevant result."""

    measure_name = "success"
    first_decides = True
    default_threshold = 1.0


class ReciprocalRank(RankingMetric):
    """1 over the rank of the first relevant result."""

    measure_name = "recip_rank"
    first_decides = True
    cutoff = "optional"
    default_threshold = 1 / 3


class AveragePrecision(RankingMetric):
    """The precision at each relevant result, summed, over all that are relevant."""

    measure_name = "map"
    cutoff = "optional"
