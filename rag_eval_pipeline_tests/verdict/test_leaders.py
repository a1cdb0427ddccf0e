import random

import pytest

from rag_eval_pipeline.metrics.table import make_metric
from rag_eval_pipeline.records import Case, Score
from rag_eval_pipeline.verdict.comparison import Side, Yardstick
from rag_eval_pipeline.verdict.leaders import rank


def ranked(name="Hit@10", groups=(), **sides):
    """A side is its scores in order: a number, a status, or None for a case it was not asked."""
    metric = make_metric(name)
    cases = [Case(str(at), "?") for at in range(len(next(iter(sides.values()))))]
    for case, group in zip(cases, groups, strict=False):
        case.metadata["group"] = f"group {group}"

    def side(values):
        column = {
            case.id: Score(case.id, name, value)
            if isinstance(value, str)
            else Score(case.id, name, "scored", value, (value,))
            for case, value in zip(cases, values, strict=True)
            if value is not None
        }
        return Side("", cases, dict.fromkeys(column), {name: column})

    return rank(metric, Yardstick(cases, [metric]), {key: side(one) for key, one in sides.items()})


def missing(count):
    return [0] * count + [1] * (30 - count)


@pytest.mark.parametrize("copies", [0, 1, 4])
def test_six_cases_tell_two_sides_apart_however_many_copies_of_one_there_are(copies):
    # Losing on all of m differing cases has a chance of 2^-m, and either side might have lost.
    others = {f"copy{at}": missing(0) for at in range(copies)}
    for lost, place in ((5, "tied"), (6, "behind")):
        field = ranked(weak=missing(lost), full=missing(0), **others)
        assert (field.best, field.sides["weak"].place) == ("full", place)
        assert field.sides["weak"].p_value == pytest.approx(2**-lost)


def test_more_sides_that_differ_need_more_evidence():
    # Each of five sides loses six cases of its own: 1 - (1 - 2/64)^5 = 15% by chance.
    weak = {f"weak{side}": [int(at // 6 != side) for at in range(30)] for side in range(5)}
    assert ranked(full=missing(0), **weak).at("behind") == []


def near(base, seed):
    """Another setting: a fifth of the cases move, up or down."""
    draw = random.Random(seed)
    return [value + draw.choice([-0.1, 0.1]) * (draw.random() < 0.2) for value in base]


def test_twelve_gains_of_any_size_and_no_loss_are_no_tie_among_five_sides():
    base = [0.25] * 120
    reranked = [1.0] * 2 + [0.3] * 10 + base[12:]
    others = {f"other{seed}": near(base, seed) for seed in range(3)}
    field = ranked("nDCG@10", base=base, reranked=reranked, **others)
    assert (field.best, field.sides["base"].place) == ("reranked", "behind")


def test_twelve_gains_in_eight_groups_are_no_tie_among_five_sides():
    groups = [*range(8), *range(4), *range(8, 26)]
    sides = {"base": missing(12), "wide": missing(11), "short": missing(13), "long": missing(12)}
    field = ranked(groups=groups, reranked=missing(0), **sides)
    assert field.sides["base"].p_value == pytest.approx(2**-8)
    assert field.sides["base"].place == "behind"


def test_a_side_is_behind_though_only_the_second_best_beats_it():
    base = [0] * 30 + [1] * 30
    reranked, dense = [1] * 12 + base[12:], [1] * 30 + [0] * 17 + [1] * 13
    field = ranked(base=base, reranked=reranked, dense=dense, wide=base, short=base)
    assert (field.best, field.at("tied")) == ("dense", ["reranked"])
    assert field.sides["base"].beaten_by == "reranked"


def test_two_equal_sides_are_seldom_told_apart_beside_sides_that_are_far_worse():
    draw, claims = random.Random(0), 0
    for _ in range(200):
        first = [draw.randint(0, 1) for _ in range(40)]
        poor = {name: [0] * 40 for name in "cde"}
        field = ranked(a=first, b=[1 - value for value in first], **poor)
        claims += bool({"a", "b"} & set(field.at("behind")))
    assert claims <= 10


def test_equal_sides_are_seldom_put_behind_though_the_best_is_picked_from_the_data():
    draw, claims, uncorrected = random.Random(0), 0, 0
    for _ in range(150):
        field = ranked(**{name: [draw.randint(0, 1) for _ in range(40)] for name in "abcde"})
        claims += bool(field.at("behind"))
        uncorrected += any(one.p_value <= 0.05 for one in field.sides.values() if one.change)
    assert claims <= 7 and uncorrected > 20


def test_the_lowest_wins_where_lower_is_better():
    field = ranked("false_refusal", often=missing(20), never=missing(30))
    assert (field.best, field.at("behind")) == ("never", ["often"])
    assert field.sides["often"].change.delta == pytest.approx(1 / 3)


def test_failing_on_hard_cases_is_no_advantage():
    field = ranked(dodges=[1, 1, "error", "error"], tries=[1, 1, 1, 0])
    assert {name: one.mean for name, one in field.sides.items()} == {"tries": 0.75, "dodges": 0.5}
    slow = ranked("latency_ms", dodges=[10, "error"], tries=[20, 100])
    assert slow.sides["dodges"].mean == 55


def test_every_side_stands_on_the_same_cases():
    field = ranked(a=[1, 0, "not_applicable", 0], b=[1, 1, 0, None], silent=["not_applicable"] * 4)
    assert (field.cases, field.left_out) == (2, 1)
    assert {name: one.mean for name, one in field.sides.items()} == {"b": 1, "a": 0.5}
    assert ranked(a=[1, None], b=[None, 1]) is None
