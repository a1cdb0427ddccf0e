"""A language model as the assessor: one call for each passage, so that each is recorded alone."""

import json
from collections.abc import Sequence
from typing import Any, Literal

from rag_eval_pipeline.llm.chat import CallFailed, ChatRequest, Form
from rag_eval_pipeline.llm.model import LanguageModel
from rag_eval_pipeline.metrics.assessor import Assessor, Passage
from rag_eval_pipeline.metrics.measurement import Measurement

_TASK = "assess_passage"
_VALUES = {"fully": 1.0, "partly": 0.5, "not": 0.0}


class Grade(Form):
    reason: str
    answers: Literal["fully", "partly", "not"]


class ModelAssessor(Assessor):
    """A passage's value is 1, 0.5 or 0, as it answers the question fully, partly or not."""

    def __init__(self, model: LanguageModel) -> None:
        self.model = model

    def check(self) -> None:
        self.model.check()

    def identity(self) -> dict[str, Any]:
        return self.model.identity(_TASK)

    def assess(self, passages: Sequence[Passage]) -> list[Measurement]:
        schema = Grade.model_json_schema()
        asked = [(self._request(passage, schema), Grade.read) for passage in passages]
        return [
            Measurement.error(str(grade))
            if isinstance(grade, CallFailed)
            else Measurement(_VALUES[grade.answers], note=grade.reason)
            for grade in self.model.ask_all(asked, "Assessing passages")
        ]

    def _request(self, passage: Passage, schema: dict[str, Any]) -> ChatRequest:
        turns = [[turn.question, turn.answer] for turn in passage.history]
        material = {"question": passage.question, "passage": passage.text}
        shown = {"earlier_turns": turns, **material} if turns else material
        return self.model.request(_TASK, json.dumps(shown, ensure_ascii=False, indent=1), schema)
