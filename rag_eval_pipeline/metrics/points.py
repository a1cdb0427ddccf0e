"""What judges find: which points of a reference an answer states, and which claims hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from rag_eval_pipeline.inputs.problems import excerpt
from rag_eval_pipeline.metrics.base import Measurement

State = Literal["stated", "missed", "contradicted"]

COVERAGE = "answer_coverage"
# What a contradicted point earns. A missed one earns 0 or more.
CONTRADICTED = -0.5
STATED = 0.5


@dataclass(frozen=True)
class Point:
    """One thing that a reference says, and what an answer makes of it."""

    text: str
    credit: float
    """1 if the answer says all of it, 0 if nothing, and `CONTRADICTED` if it says otherwise."""
    weight: float = 1

    @property
    def state(self) -> State:
        if self.credit < 0:
            return "contradicted"
        return "stated" if self.credit >= STATED else "missed"


@dataclass(frozen=True)
class Correctness:
    """A judge's reading of an answer, against the reference that it fits best."""

    correct: bool
    """Whether the answer states the reference's main points, and contradicts no point."""
    probability: float
    """That a person would call the answer correct. A rule gives 0.02 or 0.98."""
    reason: str
    points: tuple[Point, ...]

    @property
    def coverage(self) -> float:
        """How much of the reference the answer states, from 0 to 1."""
        return coverage_of(self.points)


def coverage_of(points: Sequence[Point]) -> float:
    """The weighted mean of the credits, and at least 0."""
    earned = sum(point.credit * point.weight for point in points)
    return max(earned / sum(point.weight for point in points), 0.0)


def coverage_measurement(points: Sequence[Point]) -> Measurement:
    """`answer_coverage` of one answer. Reports compare two answers by the points in `detail`."""
    stated = sum(point.state == "stated" for point in points)
    note = f"The answer states {stated} of the reference's {len(points)} points."
    if len(points) == 1:
        note = f"The answer {'states' if stated else 'does not state'} the reference's one point."
    weakest = min(points, key=lambda point: point.credit)
    if weakest.state == "contradicted" or (weakest.state == "missed" and len(points) > 1):
        note += f" {weakest.state.capitalize()}: {excerpt(weakest.text)}"
    listed = [
        {"point": point.text, "state": point.state, "credit": round(point.credit, 2)}
        for point in points
    ]
    return Measurement(round(coverage_of(points), 4), note=note, detail={"points": listed})


def claims_measurement(value: float, claims: int, unsupported: list[str]) -> Measurement:
    """`faithfulness` of one answer, which makes this many `claims`."""
    if not claims:
        return Measurement.not_applicable("the answer makes no claim")
    note = f"The retrieved text supports {claims - len(unsupported)} of {claims} claims."
    if unsupported:
        note += f" Not supported: {excerpt(unsupported[0])}"
        note += f" and {len(unsupported) - 1} more." if unsupported[1:] else ""
    return Measurement(value, note=note, detail={"claims": claims, "unsupported": unsupported})
