"""Two sides, scored by the same labels, set against each other case by case."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import msgspec

from rag_eval_pipeline.graph.summary import GraphFacts
from rag_eval_pipeline.metrics.base import SPENT, Metric
from rag_eval_pipeline.metrics.refusals import is_refusal
from rag_eval_pipeline.records import Case, Reply, Request, Score
from rag_eval_pipeline.store.ledger import Steadiness
from rag_eval_pipeline.verdict.changes import ReplyChanges, labels_of
from rag_eval_pipeline.verdict.pairs import Extra, MetricChange, Pairs, pair_scores
from rag_eval_pipeline.verdict.statistics import Group, group_of
from rag_eval_pipeline.verdict.steadiness import differ, is_steady, redrawn_cases


@dataclass(frozen=True)
class Yardstick:
    """Today's cases and metrics, by which both sides are scored."""

    cases: Sequence[Case]
    metrics: Sequence[Metric[Any]]
    min_grade: int = 1
    errors_allowed: int = 0
    # Only some of the golden set is here, so the rest has not been removed.
    limited: bool = False
    # The hash of `cases` in the store.
    labels: str = ""
    # The ids of today's corpus, where the suite has one.
    document_ids: Collection[str] = ()
    # What earlier runs have shown of the system.
    steadiness: Steadiness = field(default_factory=Steadiness)

    @cached_property
    def groups(self) -> dict[str, Group]:
        return {case.id: group_of(case) for case in self.cases}

    @property
    def is_bare(self) -> bool:
        """Whether there are only questions: no label, and no metric that the suite names."""
        named = any(metric.is_named for metric in self.metrics)
        return not named and not any(any(labels_of(case)) for case in self.cases)


@dataclass(frozen=True)
class Side:
    """A commit's replies, or a committed baseline's, with their scores."""

    # A commit's key, a suite's name or a file's.
    name: str
    # The golden set as it was when the target was asked.
    cases_then: Sequence[Case]
    # For each of today's cases that was asked in today's wording: its reply, or None if it failed.
    replies: Mapping[str, Reply | None]
    # Metric name to case id to score.
    scores: Mapping[str, Mapping[str, Score]]
    settings: Mapping[str, Any] = field(default_factory=dict)
    attempts: int = 1
    # Case id to why a request for it failed.
    failed_requests: Mapping[str, str] = field(default_factory=dict)
    # The newest attempt alone, where several are pooled.
    newest: "Side | None" = None
    # Today's id to the case as this side was asked it, where it has been reworded since. Its
    # scores are in `scores`, under today's id.
    reworded: Mapping[str, Case] = field(default_factory=dict)
    # Case id to the commit whose reply it is, where that is not `name`.
    origins: Mapping[str, str] = field(default_factory=dict)
    # By metric name.
    extra: Mapping[str, Extra] = field(default_factory=dict)
    # A committed baseline keeps little of each reply, and no labels. It lists the fields it had.
    is_file: bool = False
    fields: Collection[str] = ()
    # What was known of the system when this side was evaluated.
    steadiness: Steadiness = field(default_factory=Steadiness)
    # Of an earlier side: case id to the number of replies that it gave for this comparison, the
    # cases where those differ from the stored ones, and those where that is known to be drift.
    asked_today: Mapping[str, int] = field(default_factory=dict)
    doubted: Collection[str] = ()
    drifted: Collection[str] = ()
    # Asked today, the side has lost nearly all of its level; or its stored replies had.
    is_down: bool = False
    was_down: bool = False
    # Of an anchor: the metrics, and the gates without one, that it holds. None is all of them.
    holds: Collection[str] | None = None

    def errors(self) -> dict[str, str]:
        """Case id to the reason, for the cases that some metric could not score."""
        errors = dict(self.failed_requests)
        for column in self.scores.values():
            for score in column.values():
                if score.status == "error":
                    errors.setdefault(score.case_id, score.note)
        return errors


class Comparison(msgspec.Struct, kw_only=True):
    against: str
    # Why that commit or file was taken.
    because: str = ""
    # Nearer commits that could not serve, each with the reason.
    passed_over: dict[str, str] = {}
    attempts: tuple[int, int] = (1, 1)
    shared: int
    added: list[str] = []
    reworded: list[str] = []
    # Gone from the golden set, or left without any label.
    removed: list[str] = []
    relabelled: list[str] = []
    # Case id to its tags before and after.
    retagged: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {}
    # Cases whose labelled documents were edited, added or deleted.
    documents_changed: list[str] = []
    # Setting to its value before and after.
    settings_changed: dict[str, tuple[Any, Any]] = {}
    metrics: dict[str, MetricChange] = {}
    # How the replies differ, whatever their scores. Only against a baseline.
    replies: ReplyChanges | None = None
    # The cases that the baseline itself answers otherwise today than when it was evaluated.
    drifted: list[str] = []
    # The cases that were refused, and are now answered wrongly.
    turned_wrong: list[str] = []


@dataclass(frozen=True)
class Pairing:
    """What a rule looks at. Each metric is paired once, however many gates and tables read it."""

    yardstick: Yardstick
    before: Side
    after: Side
    graph: GraphFacts | None = None
    # Against the baseline, a case stays under a gate though it has lost the gate's tag.
    keeps_old_tags: bool = True
    # How many pairings, this one included, the later side is held to.
    comparisons: int = 1
    # For rules to keep what they have worked out.
    memo: dict[object, Any] = field(default_factory=dict, init=False)
    _pairs: dict[tuple[str, bool], Pairs] = field(default_factory=dict, init=False)

    def pairs(
        self, metric: Metric[Any], cases: Sequence[Case] | None = None, *, reworded: bool = False
    ) -> Pairs:
        """The metric on the cases that both sides were asked, or on those among `cases`.

        With `reworded`, also on those that the earlier side was asked in other words.
        """
        if (key := (metric.name, reworded)) not in self._pairs:
            ids = [*self.shared, *(self.before.reworded if reworded else ())]
            if metric.family == "retrieval" and self.stranded:
                ids = [id_ for id_ in ids if id_ not in self.stranded]
            scores = (side.scores.get(metric.name, {}) for side in (self.before, self.after))
            paired = self._with_what_is_known(pair_scores(metric, ids, *scores))
            is_answer = metric.layer == "answer" and metric.family not in (*SPENT, "checks")
            self._pairs[key] = paired.without_gains(self.turned_wrong) if is_answer else paired
        everything = cases is None or len(cases) == len(self.yardstick.cases)
        pairs = self._pairs[key]
        return pairs if everything else pairs.only({case.id for case in cases or ()})

    def _with_what_is_known(self, pairs: Pairs) -> Pairs:
        name, known = pairs.metric.name, self.yardstick.steadiness
        redrawn = redrawn_cases(known)
        old, new = (side.extra.get(name, Extra()) for side in (self.before, self.after))
        if redrawn and any(differ(new.of(id_)) for id_ in new.cases):
            redrawn = set()
        if redrawn:
            old, new = (extra.only(lambda id_: id_ not in redrawn) for extra in (old, new))
        pairs.groups, pairs.extra, pairs.redrawn = self.yardstick.groups, (old, new), redrawn
        pairs.agreeing = known.agreeing.get(name, 0)
        pairs.was_steady = is_steady(self.before.steadiness, name, len(pairs.ids))
        return pairs

    @cached_property
    def turned_wrong(self) -> set[str]:
        """The cases that were refused and are now answered wrongly, which no metric may reward."""
        judged, found = self.after.scores.get("answer_correctness", {}), set()
        for case in self.yardstick.cases:
            if case.answerable is False or (case.id in judged and judged[case.id].value == 0):
                old, new = (side.replies.get(case.id) for side in (self.before, self.after))
                if old and new and is_refusal(old) and not is_refusal(new):
                    found.add(case.id)
        return found

    def tagged(self, tag: str) -> list[Case]:
        then = self._then if self.keeps_old_tags else {}
        return [
            case
            for case in self.yardstick.cases
            if has_tag(case, tag) or (case.id in then and has_tag(then[case.id], tag))
        ]

    @cached_property
    def _then(self) -> dict[str, Case]:
        """The earlier side's cases by today's ids, and by their own where they are gone."""
        then = {case.id: case for case in self.before.cases_then}
        renamed = [
            c for c in self.yardstick.cases if c.id not in then and c.id in self.before.replies
        ]
        by_wording = {Request.of(case).key: case for case in then.values()} if renamed else {}
        for case in renamed:
            if old := by_wording.get(Request.of(case).key):
                then[case.id] = old
        return then | dict(self.before.reworded)

    @cached_property
    def stranded(self) -> dict[str, str]:
        """Case id to the id that the earlier side rightly returned, and that nothing has any more.

        Under today's labels such a case scores 0 there, though the side did nothing wrong.
        """
        hits = {}
        for case in self.yardstick.cases:
            old, reply = self._then.get(case.id), self.before.replies.get(case.id)
            if old and reply and (labels := _labelled_ids(case)) != _labelled_ids(old):
                returned = _returned_ids(reply)
                found = returned if self.before.is_file else returned & _labelled_ids(old)
                if labels and found and labels.isdisjoint(returned):
                    hits[case.id] = found
        in_use = set(self.yardstick.document_ids if hits else ())
        for case in self.yardstick.cases if hits else ():
            in_use |= _labelled_ids(case) | _returned_ids(self.after.replies.get(case.id))
        return {id_: min(found) for id_, found in hits.items() if found.isdisjoint(in_use)}

    @cached_property
    def shared(self) -> list[str]:
        both = self.before.replies.keys() & self.after.replies.keys()
        return [case.id for case in self.yardstick.cases if case.id in both]

    @cached_property
    def removed(self) -> list[Case]:
        """A case that only changed its id is still there; one that lost all its labels is not."""
        if self.yardstick.limited:
            return []
        kept = {
            old.id
            for case in self.yardstick.cases
            if (old := self._then.get(case.id))
            and (any(labels_of(case)) or not any(labels_of(old)))
        }
        return [case for case in self.before.cases_then if case.id not in kept]

    @cached_property
    def comparison(self) -> Comparison:
        before, after, cases = self.before, self.after, self.yardstick.cases
        then = self._then
        unshared = [case.id for case in cases if case.id not in before.replies]
        every = map(self.pairs, self.yardstick.metrics)
        paired = (
            pairs.only(set(pairs.ids) - set(pairs.set_aside)) if pairs.set_aside else pairs
            for pairs in every
        )
        return Comparison(
            against=before.name,
            attempts=(before.attempts, after.attempts),
            shared=len(self.shared),
            added=[id_ for id_ in unshared if id_ not in then],
            reworded=[id_ for id_ in unshared if id_ in then],
            removed=[case.id for case in self.removed],
            relabelled=[
                case.id
                for case in cases
                if case.id in then and labels_of(case) != labels_of(then[case.id])
            ],
            retagged={
                case.id: (then[case.id].tags, case.tags)
                for case in cases
                if case.id in then and set(case.tags) != set(then[case.id].tags)
            },
            drifted=[case.id for case in cases if case.id in before.drifted],
            turned_wrong=[case.id for case in cases if case.id in self.turned_wrong],
            settings_changed=dict(_differences(before.settings, after.settings)),
            metrics={pairs.metric.name: pairs.change() for pairs in paired if pairs.ids},
        )


def has_tag(case: Case, tag: str) -> bool:
    """In upper or lower case alike, since people write both `Critical` and `critical`."""
    return any(own.strip().casefold() == tag.strip().casefold() for own in case.tags)


def _labelled_ids(case: Case) -> set[str]:
    return {*case.relevant, *case.relevant_chunks}


def _returned_ids(reply: Reply | None) -> set[str]:
    sources = (reply and reply.sources) or ()
    return {id_ for source in sources for id_ in (source.id, source.chunk_id) if id_}


def _differences(
    before: Mapping[str, Any], after: Mapping[str, Any], prefix: str = ""
) -> Iterator[tuple[str, tuple[Any, Any]]]:
    """A block that only one side has is one difference, and not one for each of its defaults."""
    for key in {**before, **after}:
        old, new = before.get(key), after.get(key)
        if isinstance(old, Mapping) and isinstance(new, Mapping):
            yield from _differences(old, new, f"{prefix}{key}.")
        elif old != new and not (old in (None, {}) and new in (None, {})):
            yield f"{prefix}{key}", (old, new)
