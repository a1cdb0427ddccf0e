"""A language model reads an answer against its references' points, in one call."""

import json
from collections.abc import Sequence
from functools import partial
from itertools import count

from rag_eval_pipeline.llm.chat import CallFailed, ChatRequest, Completion, Form
from rag_eval_pipeline.llm.model import LanguageModel
from rag_eval_pipeline.metrics.judge import Exhibit
from rag_eval_pipeline.metrics.points import CONTRADICTED, COVERAGE, Correctness, Point, coverage_of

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
    """Replies are recorded, so a reference's points are drawn once and every commit gets them."""
    references = list({(e.question, text): None for e in exhibits for text in e.references})
    asked = [
        (_request(model, DRAWING, DrawnPoints, question=question, reference=text), _points)
        for question, text in references
    ]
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
            request = _request(
                model,
                COVERAGE,
                CheckedPoints,
                earlier_turns=[[turn.question, turn.answer] for turn in exhibit.history],
                question=exhibit.question,
                references=numbered,
                answer=exhibit.answer,
            )
            checks[exhibit] = request, partial(_checked, numbered)
    results.update(zip(checks, model.ask_all(list(checks.values()), "Judging points"), strict=True))
    return [results[exhibit] for exhibit in exhibits]


def _request(model: LanguageModel, task: str, form: type[Form], **material: object) -> ChatRequest:
    shown = {name: part for name, part in material.items() if part}
    text = json.dumps(shown, ensure_ascii=False, indent=1)
    return model.request(task, text, form.model_json_schema())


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
