"""Tests each lead, and names those that stand out. docs/reports.md lists the kinds.

A lead must be more common than its reverse, unless it is a change of the corpus, which is a fact.
The worse cases must also show it more often than the others do. A change that reaches nearly all
cases leaves too few to compare with; then more of those must have got worse than better. Both
tests are corrected for the number of tags and documents tried.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import msgspec

from rag_eval_pipeline.metrics.base import SPENT
from rag_eval_pipeline.verdict.comparison import Pairing
from rag_eval_pipeline.verdict.diagnosis import Documents
from rag_eval_pipeline.verdict.gates import GateResult
from rag_eval_pipeline.verdict.pairs import Pairs
from rag_eval_pipeline.verdict.patterns import kinds
from rag_eval_pipeline.verdict.patterns.leads import (
    Compared,
    Lead,
    Results,
    Scene,
    lopsided,
    overrepresented,
)

# Causes come before their effects: shortened documents also give shorter passages, and refusals.
_SEARCHES = (
    kinds.changed_tools,
    kinds.left_the_corpus,
    kinds.only_these_changed,
    kinds.only_the_start,
    kinds.cut_evidence,
    kinds.shorter_passages,
    kinds.empty_results,
    kinds.fewer_passages,
    kinds.crowding_document,
    kinds.no_longer_returned,
    kinds.new_documents,
    kinds.edited_documents,
    kinds.refusals,
    kinds.filters_and_history,
    kinds.tags,
    kinds.long_documents,
)
# For each of a lead's two tests. benchmarks/patterns.py measures all the leads together.
_LEVEL = 0.02
_FEWEST_CASES = 3
_LEAST_SHARE = 0.25
_NEARLY_ALL = 0.8
_MOST_PATTERNS = 2
_MOST_DOCUMENTS = 100


class Pattern(msgspec.Struct, kw_only=True):
    """Something that the worse cases have in common."""

    kind: str
    # What changed, and the counts that tie it to the worse cases. Each is a whole sentence.
    statement: str
    support: str
    # The metric on which they got worse.
    metric: str
    # The worse cases that show it.
    cases: list[str]
    # The first of the documents that the statement speaks of.
    documents: list[str] = []


def find_patterns(
    pairing: Pairing, gates: Sequence[GateResult], corpus_before: Documents, corpus_after: Documents
) -> list[Pattern]:
    """At most two, and mostly none. The second is of cases that the first does not explain."""
    pairs, tried = _telling_pairs(pairing, gates)
    if pairs is None:
        return []
    cases = list(_compared(pairing, pairs))
    scene = Scene(cases, corpus_before(), corpus_after(), pairs.metric.layer == "answer")
    leads = [lead for search in _SEARCHES for lead in search(scene) if lead.chance <= _LEVEL]
    worse = set(pairs.worse)
    better = {id_ for id_, drop in zip(pairs.ids, pairs.drops, strict=True) if drop < 0}
    everyone = left = _Cases(pairs.metric.name, tried, set(pairs.ids), worse, better)
    patterns: list[Pattern] = []
    while len(patterns) < _MOST_PATTERNS:
        standing = [
            (lead, found)
            for lead in leads
            if left.explained_by(lead) and (found := everyone.explained_by(lead))
        ]
        if not standing:
            break
        # An earlier lead is preferred, unless it explains far less than another.
        most = max(len(ids) for _, (ids, _) in standing)
        lead, (ids, support) = next(ranked for ranked in standing if 2 * len(ranked[1][0]) >= most)
        patterns.append(
            Pattern(
                kind=lead.kind,
                statement=f"{lead.statement}.",
                support=support,
                metric=everyone.metric,
                cases=[id_ for id_ in pairs.worse if id_ in ids],
                documents=list(lead.documents[:_MOST_DOCUMENTS]),
            )
        )
        left = left.without(lead.cases | lead.reached)
    return patterns


@dataclass(frozen=True)
class _Cases:
    metric: str
    # How many metrics it was chosen from.
    tried: int
    ids: set[str]
    worse: set[str]
    better: set[str]

    def without(self, ids: set[str]) -> "_Cases":
        return replace(self, ids=self.ids - ids, worse=self.worse - ids, better=self.better - ids)

    def explained_by(self, lead: Lead) -> tuple[set[str], str] | None:
        """The worse cases that show the lead, and the counts in words, if that is beyond chance."""
        worse, total = len(self.worse), len(self.ids)
        marked, reached = self.ids & lead.cases, self.ids.intersection(lead.reached)
        hits = marked & self.worse
        enough = len(hits) >= max(_FEWEST_CASES, _LEAST_SHARE * worse)
        if enough and lead.tried * overrepresented(len(hits), worse, len(marked), total) <= _LEVEL:
            return hits, (
                f"{len(hits):,} of the {worse:,} cases that got worse on {self.metric} "
                f"{lead.trait}, against {len(marked - hits) or 'none'} of the other "
                f"{total - worse:,}."
            )
        # A change to nearly every case leaves none to compare with, so the baseline stands in.
        fell, rose = reached & self.worse, reached & self.better
        if len(reached) >= _NEARLY_ALL * total and self.tried * lopsided(fell, rose) <= _LEVEL:
            return fell, (
                f"That shows in {len(reached):,} of {total:,} cases; {len(fell):,} of them got "
                f"worse on {self.metric}, and {len(rose) or 'none'} better."
            )
        return None


def _telling_pairs(pairing: Pairing, gates: Sequence[GateResult]) -> tuple[Pairs | None, int]:
    """The first failed gate's metric, if it fell; else the one that fell most surely.

    With it comes the number of metrics that it was chosen from.
    """

    def excess(pairs: Pairs) -> float:
        signs = [math.copysign(1, drop) for drop in pairs.drops if drop]
        return sum(signs) / math.sqrt(len(signs))

    paired = (
        pairing.pairs(metric) for metric in pairing.yardstick.metrics if metric.family not in SPENT
    )
    moved = {pairs.metric.name: pairs for pairs in paired if len(pairs.worse) >= _FEWEST_CASES}
    fallen = {name: pairs for name, pairs in moved.items() if sum(pairs.drops) > 0}
    for gate in sorted(gates, key=lambda gate: not gate.blocking):
        if gate.verdict == "fail" and gate.metric in fallen:
            return fallen[gate.metric], 1
    return max(fallen.values(), key=excess, default=None), len(moved)


def _compared(pairing: Pairing, pairs: Pairs) -> Iterator[Compared]:
    drops, yardstick = dict(zip(pairs.ids, pairs.drops, strict=True)), pairing.yardstick
    for case in yardstick.cases:
        old, new = pairing.before.replies.get(case.id), pairing.after.replies.get(case.id)
        if case.id in drops and old and new:
            yield Compared(case, Results(old), Results(new), drops[case.id], yardstick.min_grade)
