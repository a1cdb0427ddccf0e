"""A language model as the judge. What it grades reaches it as JSON, apart from its instructions."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from itertools import count
from typing import Any, Literal, Self

from rag_eval_pipeline.llm.chat import CallFailed, ChatRequest, Completion, Form, read_prose
from rag_eval_pipeline.llm.model import LanguageModel
from rag_eval_pipeline.metrics.base import Exhibit, Judge, Measurement
from rag_eval_pipeline.metrics.points import (
    CONTRADICTED,
    COVERAGE,
    Correctness,
    Point,
    claims_measurement,
    coverage_measurement,
    coverage_of,
)

_CORRECTNESS = "answer_correctness"
_BARE_VERDICT = re.compile(r"""[*"'`]*(true|false)[.!*"'`]*""", re.IGNORECASE)
_DEGREES = {"fully": 1.0, "partly": 0.5, "not": 0.0}


class Verdict(Form):
    """A reason comes before its verdict, so that the model writes it first."""

    @abstractmethod
    def measurement(self, exhibit: Exhibit) -> Measurement:
        """Raises ValueError for a verdict that does not fit what was shown."""


class CorrectnessVerdict(Verdict, title="Correctness"):
    reason: str
    correct: bool

    @classmethod
    def read(cls, reply: Completion) -> Self:
        # A server without structured output may answer in one word, which is plain enough.
        if bare := _BARE_VERDICT.fullmatch(read_prose(reply).text):
            return cls(reason="The judge gave no reason.", correct=bare[1].lower() == "true")
        return super().read(reply)

    def measurement(self, exhibit: Exhibit) -> Measurement:
        return Measurement(float(self.correct), note=self.reason)


class Claim(Form):
    claim: str
    supported: bool


class Claims(Verdict):
    claims: list[Claim]

    def measurement(self, exhibit: Exhibit) -> Measurement:
        unsupported = [claim.claim for claim in self.claims if not claim.supported]
        return claims_measurement(float(not unsupported), len(self.claims), unsupported)


class Addressing(Verdict):
    reason: str
    addresses: Literal["fully", "partly", "not"]

    def measurement(self, exhibit: Exhibit) -> Measurement:
        return Measurement(_DEGREES[self.addresses], note=self.reason)


class RelevantPassages(Verdict):
    reason: str
    relevant: list[int]

    def measurement(self, exhibit: Exhibit) -> Measurement:
        shown, chosen = len(exhibit.passages), sorted(set(self.relevant))
        if strays := [number for number in chosen if not 1 <= number <= shown]:
            raise ValueError(f"there is no passage {strays[0]}")
        detail = {"relevant": chosen, "passages": shown}
        return Measurement(len(chosen) / shown, note=self.reason, detail=detail)


class RubricVerdict(Verdict, title="Meeting"):
    reason: str
    meets: bool

    def measurement(self, exhibit: Exhibit) -> Measurement:
        return Measurement(float(self.meets), note=self.reason)


_VERDICTS: dict[str, type[Verdict]] = {
    _CORRECTNESS: CorrectnessVerdict,
    "faithfulness": Claims,
    "answer_relevance": Addressing,
    "context_relevance": RelevantPassages,
    "rubric": RubricVerdict,
}


class ModelJudge(Judge):
    """One call for each exhibit and task."""

    def __init__(
        self, model: LanguageModel, stand_in: Judge | None = None, *, one_reading: bool = False
    ) -> None:
        """`stand_in` judges the metrics that the suite got by default.

        With `one_reading`, correctness comes from the call that coverage makes anyway.
        """
        self.model = model
        self._stand_in = stand_in
        self.by_points = {COVERAGE}
        # A team's own prompt is never passed over.
        if one_reading and model.identity(_CORRECTNESS)["prompt"].startswith("built-in"):
            self.by_points.add(_CORRECTNESS)

    @property
    def unasked(self) -> Judge:
        return self._stand_in or self

    def check(self, task: str) -> None:
        self.model.check()

    def identity(self, task: str) -> dict[str, Any]:
        if task not in self.by_points:
            return self.model.identity(task)
        return self.model.identity(COVERAGE) | {"points": self.model.identity(DRAWING)["prompt"]}

    def assess(self, task: str, exhibits: Sequence[Exhibit]) -> list[Measurement]:
        if task in self.by_points:
            return [_of_points(task, found) for found in read_by_points(self.model, exhibits)]
        form = _VERDICTS[task]
        asked = [
            (_request(self.model, task, form, shown, shown.references), partial(_read, form, shown))
            for shown in exhibits
        ]
        return [
            _failed(result) if isinstance(result, CallFailed) else result
            for result in self.model.ask_all(asked, f"Judging {task}")
        ]


def _request(
    model: LanguageModel, task: str, form: type[Form], exhibit: Exhibit, references: object
) -> ChatRequest:
    material = {
        "rubric": exhibit.rubric,
        "earlier_turns": [[turn.question, turn.answer] for turn in exhibit.history],
        "question": exhibit.question,
        "references": references,
        "passages": dict(enumerate(exhibit.passages, 1)),
        "answer": exhibit.answer,
    }
    return model.request_form(task, form, _filled(material))


def _filled(material: dict[str, Any]) -> dict[str, Any]:
    return {name: part for name, part in material.items() if part}


def _read(form: type[Verdict], exhibit: Exhibit, reply: Completion) -> Measurement:
    return form.read(reply).measurement(exhibit)


def _of_points(task: str, found: Correctness | CallFailed) -> Measurement:
    if isinstance(found, CallFailed):
        return _failed(found)
    if task == COVERAGE:
        return coverage_measurement(found.points)
    return Measurement(float(found.correct), note=found.reason)


def _failed(failure: CallFailed) -> Measurement:
    detail = {} if failure.raw is None else {"raw": failure.raw}
    return Measurement(None, "error", str(failure), detail)


DRAWING = "draw_points"

# For each reference, its points by their number.
Numbered = list[dict[int, str]]


class DrawnPoints(Form):
    points: list[str]


class CheckedPoints(Form):
    reason: str
    stated: list[int]
    contradicted: list[int]
    correct: bool


def read_by_points(
    model: LanguageModel, exhibits: Sequence[Exhibit]
) -> list[Correctness | CallFailed]:
    """Reads each answer against its references' points, in one call.

    Replies are recorded, so a reference's points are drawn once and every commit gets the same.
    """
    references = list(
        dict.fromkeys((shown.question, text) for shown in exhibits for text in shown.references)
    )
    asked = [(_drawing_request(model, *reference), _points) for reference in references]
    drawn = dict(zip(references, model.ask_all(asked, "Drawing points"), strict=True))
    results: dict[Exhibit, Correctness | CallFailed] = {}
    checks = {}
    for exhibit in exhibits:
        numbers, numbered = count(1), []
        for text in exhibit.references:
            if isinstance(points := drawn[exhibit.question, text], CallFailed):
                results[exhibit] = points
                break
            numbered.append({next(numbers): point for point in points})
        else:
            shown = Exhibit(exhibit.question, exhibit.history, exhibit.answer)
            request = _request(model, COVERAGE, CheckedPoints, shown, numbered)
            checks[exhibit] = request, partial(_checked, numbered)
    results.update(zip(checks, model.ask_all(list(checks.values()), "Judging points"), strict=True))
    return [results[exhibit] for exhibit in exhibits]


def _drawing_request(model: LanguageModel, question: str, reference: str) -> ChatRequest:
    material = {"question": question, "reference": reference}
    return model.request_form(DRAWING, DrawnPoints, _filled(material))


def _points(reply: Completion) -> list[str]:
    if points := list(dict.fromkeys(filter(None, DrawnPoints.read(reply).points))):
        return points
    raise ValueError("it lists no point")


def _checked(references: Numbered, reply: Completion) -> Correctness:
    found = CheckedPoints.read(reply)
    credits = dict.fromkeys(found.stated, 1.0) | dict.fromkeys(found.contradicted, CONTRADICTED)
    if strays := set(credits).difference(*references):
        raise ValueError(f"there is no point {min(strays)}")
    readings = (
        tuple(Point(text, credits.get(number, 0)) for number, text in points.items())
        for points in references
    )
    best = max(readings, key=coverage_of)
    correct = found.correct and all(point.state != "contradicted" for point in best)
    return Correctness(correct, float(correct), found.reason, best)
