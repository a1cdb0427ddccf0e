"""How evidence becomes a probability, by the regressions that benchmarks/judge_weights.py fits."""

import json
import math
from collections.abc import Mapping
from pathlib import Path

Features = Mapping[str, float]

FILE = Path(__file__).with_suffix(".json")
WEIGHTS: dict[str, Features] = json.loads(FILE.read_bytes())


def log_odds(regression: str, features: Features) -> float:
    known = {"bias": 1.0, **features}
    return sum(weight * known[name] for name, weight in WEIGHTS[regression].items())


def logistic(odds: float) -> float:
    return (1 + math.tanh(odds / 2)) / 2
