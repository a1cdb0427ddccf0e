"""What a branch's runs have shown of how its system varies by itself. Each run hands it on."""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from rag_eval_pipeline.store.ledger import Steadiness
from rag_eval_pipeline.verdict.pairs import SMALLEST_MOVE, Extra

# So many cases must have come again alike. With a tenth flipping, that happens 4 times in 100.
SAMPLE = 30
# After a metric has varied, so many replies must agree before it is on trial again.
_PROBATION = 60
_RUNS_REMEMBERED, _CASES_REMEMBERED, _MOVES_REMEMBERED = 40, 200, 20
_DOWN, _UP = 1, 2
# A commit reshuffles its cases if at least this share of their moves go each way.
_BALANCED = 0.25

# Case id to its scores on one metric: of the first pass, and of the replies that were added.
Asked = tuple[Mapping[str, Sequence[float]], Extra]


def is_steady(known: Steadiness, metric: str, cases: int) -> bool:
    return known.agreeing.get(metric, 0) >= min(max(cases, 1), SAMPLE)


def is_noisy(known: Steadiness, metric: str) -> bool:
    return known.agreeing.get(metric, 0) < 0


def flaky_cases(known: Steadiness) -> set[str]:
    """The cases that varied more than once, and in at least a third of the runs."""
    return {id_ for id_, count in known.varied.items() if count >= max(2, known.runs / 3)}


def redrawn_cases(known: Steadiness) -> set[str]:
    """The cases that each deployment seems to draw anew and then cache, so that asking is no test.

    One case that has moved both ways shows such a system. Its other moves are then suspect too.
    """
    goes_both_ways = any(ways == _DOWN | _UP for ways, _ in known.moves.values())
    return set(known.moves) if goes_both_ways and not known.samples else set()


def differ(values: Sequence[float]) -> bool:
    return len(values) > 1 and max(values) - min(values) > SMALLEST_MOVE


def with_replies(known: Steadiness, asked: Mapping[str, Asked]) -> Steadiness:
    """With what this run's further replies showed, by metric. Old runs count for less and less."""
    agreeing, varied, samples, again = dict(known.agreeing), set[str](), known.samples, 0
    for metric, (first, extra) in asked.items():
        replies = {id_: (*own, *extra.of(id_)) for id_, own in first.items()}
        differing = {id_ for id_, values in replies.items() if differ(values)}
        count = sum(len(values) > 1 for values in replies.values())
        total = agreeing.get(metric, 0) + count
        agreeing[metric] = -_PROBATION if differing else min(total, SAMPLE)
        samples |= any(differ(extra.of(id_)) or differ(first[id_]) for id_ in differing)
        varied, again = varied | differing, again + count
    if not again:
        return known
    counts, runs = Counter(known.varied) + Counter(varied), known.runs + 1
    if runs > _RUNS_REMEMBERED:
        counts, runs = Counter({id_: count // 2 for id_, count in counts.items()}), runs // 2
    kept = sorted(+counts, key=lambda id_: (-counts[id_], id_))[:_CASES_REMEMBERED]
    samples &= any(count < 0 for count in agreeing.values())
    most = {id_: counts[id_] for id_ in kept}
    return replace(known, varied=most, runs=runs, agreeing=agreeing, samples=samples)


def with_moves(known: Steadiness, baseline: str, moves: Mapping[str, int]) -> Steadiness:
    """With this commit's `moves` against its baseline: -1 for a case that fell, 1 for a rise.

    Only a reshuffle since the commit before is remembered. A break, a gain or a revert moves its
    cases one way, and must not excuse them later.
    """
    # After a failed commit the baseline stays, so that commit's own moves are taken off.
    earlier = known.last_moves if known.last_baseline == baseline else {}
    steps = {id_: moves.get(id_, 0) - earlier.get(id_, 0) for id_ in {*moves, *earlier}}
    ways = {id_: _UP if step > 0 else _DOWN for id_, step in steps.items() if step}
    kept = {
        id_: (seen, age + 1) for id_, (seen, age) in known.moves.items() if age < _MOVES_REMEMBERED
    }
    counts = Counter(ways.values())
    if len(ways) <= _CASES_REMEMBERED and min(counts[_UP], counts[_DOWN]) >= _BALANCED * len(ways):
        kept |= {id_: (way | kept.get(id_, (0, 0))[0], 0) for id_, way in ways.items()}
    newest = dict(sorted(kept.items(), key=lambda item: (item[1][1], item[0]))[:_CASES_REMEMBERED])
    last = dict(moves) if len(moves) <= _CASES_REMEMBERED else {}
    return replace(known, moves=newest, last_baseline=baseline, last_moves=last)
