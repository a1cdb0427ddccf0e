"""What `noise` predicts from two askings, against what the gates then do to the real system."""

import random
from collections import Counter
from dataclasses import replace

import pytest

from rag_eval_pipeline.config import GateConfig
from rag_eval_pipeline.metrics.table import make_metric
from rag_eval_pipeline.records import Case
from rag_eval_pipeline.verdict.noise import AskingTerms, measure_noise
from rag_eval_pipeline.verdict.pairs import Pairs
from rag_eval_pipeline.verdict.rules.default import default_gate
from rag_eval_pipeline.verdict.rules.drops import max_drop_result
from rag_eval_pipeline.verdict.rules.table import make_gate
from rag_eval_pipeline_tests.support import noisy

HIT = make_metric("Hit@1")
IDS = [f"q{n}" for n in range(100)]
CASES = [Case(id_, id_) for id_ in IDS]
CONFIRMING = AskingTerms(most_calls=400, can_ask_baseline=True)


def gate(**rule):
    return make_gate(GateConfig(metric="Hit@1", **rule), HIT)


def measured(held, coins=20, cases=100, terms=AskingTerms()):  # noqa: B008
    """Of the `coins` that the system tosses, a quarter fall each of the four ways."""
    first = [(float(n >= coins or n % 2),) for n in range(cases)]
    second = [(float(n >= coins or n // 2 % 2),) for n in range(cases)]
    return measure_noise(held, CASES, Pairs(HIT, IDS[:cases], first, second), terms)


def verdicts(margin, repeats=1, broken=0, trials=600):
    """Of the system itself: 20 coin tosses among 100 cases, so that a tenth flip between runs."""
    draw = random.Random(0)

    def asked(lost=()):
        return [
            tuple(float(n not in lost and (n >= 20 or draw.random() < 0.5)) for _ in range(repeats))
            for n in range(100)
        ]

    pairs = (
        Pairs(HIT, IDS, asked(), asked(draw.sample(range(100), broken))) for _ in range(trials)
    )
    found = Counter(max_drop_result(gate(max_drop=margin), one, margin).verdict for one in pairs)
    return Counter({verdict: count / trials for verdict, count in found.items()})


def test_without_confirm_the_figures_and_the_suggestions_hold_for_the_real_gate():
    found, real = measured(gate(max_drop=0.06)), verdicts(0.06)
    assert found.unstable_cases == [id_ for n, id_ in enumerate(IDS[:20]) if n % 4 in (1, 2)]
    assert found.inconclusive == pytest.approx(real["inconclusive"], abs=0.08)
    assert found.false_alarms == pytest.approx(real["fail"], abs=0.025)
    assert 0.85 <= verdicts(found.suggested_margin)["pass"] <= 0.96
    power = verdicts(0.06, broken=round(found.smallest_drop / 0.9 * 100))["fail"]
    assert power == pytest.approx(0.8, abs=0.12)
    assert found.suggested_repeats == 3  # (1.645 + 1.282)² × 0.1 / 100 / 0.06² = 2.4


def test_a_default_gate_is_measured_with_its_confirming():
    terms = AskingTerms(most_calls=160, can_ask_baseline=True)
    found = measured(replace(default_gate(HIT), confirms=True), 8, 40, terms)
    rates = [0.5] * 8 + [1] * 32
    main = noisy.Main(random.Random(1), 40, ["nDCG@10"], launched=True)
    main.commit([rates], keep=True)
    real = Counter(main.commit([rates], keep=True)[0].verdict for _ in range(80))
    assert found.inconclusive == pytest.approx(real["inconclusive"] / 80, abs=0.12)
    assert found.false_alarms <= 0.05
    # Without asking again, it would take a drop of about 15 points.
    assert found.smallest_drop <= 0.07
    worse = (noisy.broken(main.draw, rates, found.smallest_drop) for _ in range(20))
    assert sum(main.commit([own])[0].verdict == "fail" for own in worse) >= 15


def test_rules_without_a_test_get_their_own_figures():
    counting = measured(gate(max_worse=1))
    # Binomial(20, 0.25): 97.6% of runs have more than 1, and 96% at most 8.
    assert counting.false_alarms == pytest.approx(0.976, abs=0.03)
    assert counting.suggested_max_worse in (8, 9)
    # Binomial(20, 0.5): 41% of runs have fewer than 10.
    assert measured(gate(min=0.9)).false_alarms == pytest.approx(0.41, abs=0.08)


def test_a_steady_system_needs_enough_cases_to_break_unless_it_is_asked_again():
    found = measured(gate(max_drop=0.02), coins=0, cases=20)
    assert (found.inconclusive, found.suggested_margin, found.suggested_repeats) == (0, 0, 1)
    # Five cases, since 1 in 2⁴ is above 5% and 1 in 2⁵ is not.
    assert found.smallest_drop == pytest.approx(5 / 20)
    confirming = replace(gate(max_drop=0.02), confirms=True)
    assert measured(confirming, 0, 20, CONFIRMING).smallest_drop == pytest.approx(1 / 20)


def test_a_time_is_made_worse_in_every_case():
    latency = make_metric("latency_ms")
    held = make_gate(GateConfig(metric="latency_ms", max=150, percentile=95), latency)
    times = [(100.0,)] * 20
    found = measure_noise(held, CASES, Pairs(latency, IDS[:20], times, times), AskingTerms())
    assert found.smallest_drop == pytest.approx(51, rel=0.05)
