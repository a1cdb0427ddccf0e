"""Whether two sides are fit to compare: do they give the same fields, and speak of the same ids?"""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace

import msgspec

from rag_eval_pipeline.errors import counted, some_of
from rag_eval_pipeline.metrics.base import ScoringContext, Trial
from rag_eval_pipeline.records import Reply, Score
from rag_eval_pipeline.verdict.comparison import Side, Yardstick
from rag_eval_pipeline.verdict.pairs import SMALLEST_MOVE, Extra

# The fields without which a metric falls back on something more lenient.
_WATCHED = {"sources": ("text", "page"), "citations": ("quote", "start_byte")}
# Metric name to case id to why its score does not stand.
Voided = dict[str, dict[str, str]]


def fields_of(reply: Reply | None) -> Iterator[tuple[str, bool]]:
    """Such as ("sources.text", True). An empty list tells nothing of its items' fields."""
    if reply is None:
        return
    yield "sources", reply.sources is not None
    for part, names in _WATCHED.items():
        for name in names if (items := getattr(reply, part)) else ():
            yield f"{part}.{name}", any(getattr(item, name) is not None for item in items)


def common_fields(side: Side) -> list[str]:
    """The fields that some reply has, and no reply lacks."""
    seen = {pair for reply in side.replies.values() for pair in fields_of(reply)}
    return sorted(name for name, given in seen if given and (name, False) not in seen)


def void_lost_fields(yardstick: Yardstick, baseline: Side, current: Side) -> Voided:
    """The scores that lean on a field which the baseline gave and the commit does not.

    Without a source's text, say, its whole document would stand in, and raise the score.
    """
    metrics = [metric for metric in yardstick.metrics if metric.lenient_without]
    lost: dict[str, set[str]] = {}
    gained: Counter[str] = Counter()
    for id_, reply in current.replies.items() if metrics else ():
        old = dict(fields_of(baseline.replies.get(id_)))
        if baseline.is_file:
            old = dict.fromkeys(baseline.fields, True)
        for name, given in fields_of(reply):
            if old.get(name, given) and not given:
                lost.setdefault(name, set()).add(id_)
            gained[name] += given and not old.get(name, True)
    voided: Voided = {}
    # A model that leaves a field out now and then does so on both sides.
    for name in (name for name, ids in lost.items() if len(ids) > 2 * gained[name]):
        why = f"the reply lacks '{name}', which the baseline's had"
        for metric in metrics:
            column = current.scores.get(metric.name, {})
            for case in yardstick.cases:
                is_scored = case.id in lost[name] and column[case.id].status == "scored"
                if is_scored and name in metric.fields_needed(case):
                    voided.setdefault(metric.name, {})[case.id] = why
    return voided


def without_gained_fields(
    before: Side, current: Side, yardstick: Yardstick, context: ScoringContext
) -> Side:
    """`before`, where only today's sources have their text or their pages.

    The earlier score is then of whole documents, and so more lenient than today's. A case that is
    no worse when it is scored as leniently gets today's score on both sides.
    """
    gained = {
        id_: names
        for id_, reply in current.replies.items()
        if (names := _gained_fields(before, id_, reply))
    }
    scores, extra = dict(before.scores), dict(before.extra)
    for metric in yardstick.metrics if gained else ():
        old, new = dict(scores.get(metric.name, {})), current.scores.get(metric.name, {})
        trials = [
            Trial(case, _stripped(reply, names))
            for case in yardstick.cases
            if (names := gained.get(case.id, set()).intersection(metric.fields_needed(case)))
            and (reply := current.replies[case.id])
            and all(case.id in column and column[case.id].samples for column in (old, new))
        ]
        alike = {
            trial.case.id
            for trial, found in zip(
                trials, metric.measure(trials, context) if trials else (), strict=True
            )
            if (found.value or 0) >= (old[trial.case.id].value or 0) - SMALLEST_MOVE
        }
        if alike:
            scores[metric.name] = old | {id_: new[id_] for id_ in alike}
            extra[metric.name] = extra.get(metric.name, Extra()).only(
                (old.keys() - alike).__contains__
            )
    return replace(before, scores=scores, extra=extra) if gained else before


def _gained_fields(before: Side, case_id: str, reply: Reply | None) -> set[str]:
    old = dict(fields_of(before.replies.get(case_id)))
    if before.is_file and "sources.text" in old:
        old["sources.text"] = "sources.text" in before.fields
    new = (name for name, given in fields_of(reply) if given and name.startswith("sources."))
    return {name for name in new if old.get(name) is False}


def _stripped(reply: Reply, names: Collection[str]) -> Reply:
    unset = dict.fromkeys(name.removeprefix("sources.") for name in names)
    if "text" in unset:
        # With a chunk's id, the source would not stand for its whole document.
        unset["chunk_id"] = None
    sources = tuple(msgspec.structs.replace(source, **unset) for source in reply.sources or ())
    return msgspec.structs.replace(reply, sources=sources)


def without(voided: Voided, side: Side) -> Side:
    if not voided:
        return side
    scores = {name: dict(column) for name, column in side.scores.items()}
    for name, cases in voided.items():
        scores[name] |= {id_: Score(id_, name, "not_applicable", note=cases[id_]) for id_ in cases}
    return replace(side, scores=scores, newest=side.newest and without(voided, side.newest))


def voided_notices(voided: Voided) -> Iterator[str]:
    for name, cases in voided.items():
        yield (
            f"{name} counts as lost on {counted(len(cases), 'case')}, such as {some_of(cases)}: "
            f"{next(iter(cases.values()))}. If the field was renamed, give its path under the "
            "target's 'reply'."
        )
