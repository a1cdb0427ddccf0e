"""The models that grade retrieved passages: a local cross-encoder, or a language model."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from rag_eval_pipeline.config import DEFAULT_ASSESSOR, AssessorConfig
from rag_eval_pipeline.credentials.written import named_texts
from rag_eval_pipeline.errors import ModelError
from rag_eval_pipeline.llm.chat import CallFailed, ChatRequest, Form
from rag_eval_pipeline.llm.model import LanguageModel
from rag_eval_pipeline.metrics.base import Assessor, Measurement, Passage
from rag_eval_pipeline.metrics.score_cache import Reader, ScoreCache, read_once
from rag_eval_pipeline.models.batching import Pair
from rag_eval_pipeline.models.encoders import RERANKER_OWNER, CrossEncoderReranker
from rag_eval_pipeline.models.hub import HubUnreachable, PinnedModel, pin
from rag_eval_pipeline.models.languages import ENGLISH
from rag_eval_pipeline.models.terms import terms
from rag_eval_pipeline.progress import SILENT, Progress
from rag_eval_pipeline.store.base import Store

# Raise this when a change here changes a logit.
_METHOD = 1
# Further digits depend on the batch and the device.
_DECIMALS = 3
# Characters: about what fits in a cross-encoder's 512 tokens beside a question.
_WINDOW, _OVERLAP = 2000, 400
_MOST_WINDOWS = 4
_MULTILINGUAL = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"


class LocalAssessor(Assessor):
    """A passage's value is the logistic function of its best window's logit."""

    def __init__(
        self,
        options: AssessorConfig,
        folder: Path = Path(),
        store: Store | None = None,
        progress: Progress = SILENT,
        language: Callable[[], str] = lambda: ENGLISH,
    ) -> None:
        self._language = language
        self._options = options
        self._folder = folder
        self._store = store
        self._progress = progress

    def check(self) -> None:
        # An outage costs only the assessor's own scores; a wrong name stops the run now.
        with suppress(HubUnreachable):
            self.identity()

    def identity(self) -> dict[str, Any]:
        return {"provider": "local", **self._model.described()}

    def assess(self, passages: Sequence[Passage]) -> list[Measurement]:
        layouts = [_pairs_to_read(passage) for passage in passages]
        wanted, doing = (pair for pairs in layouts for pair in pairs), "Assessing passages"
        logits = read_once(wanted, self._cache, self._open_reader, self._progress, doing)
        best = (max(logits[pair][0] for pair in pairs) for pairs in layouts)
        return [Measurement((1 + math.tanh(logit / 2)) / 2) for logit in best]

    def warnings(self, questions: Sequence[str], target: Mapping[str, Any]) -> list[str]:
        found, name = [], self._name
        if _bare_name(name) in (_bare_name(text) for _, text in named_texts(target)):
            found.append(
                f"the target also uses {name}, so the assessor favours its results whether or "
                "not they are better. Set 'assessor' to another model, or to llm."
            )
        if name == DEFAULT_ASSESSOR and self._language() != ENGLISH:
            found.append(
                f"{name} is made for English, and most of the cases are not in English. "
                "Leave 'assessor' out to get a multilingual model."
            )
        return found

    @cached_property
    def _name(self) -> str:
        is_chosen = bool(self._options.model_fields_set)
        return self._options.model if is_chosen or self._language() == ENGLISH else _MULTILINGUAL

    @cached_property
    def _model(self) -> PinnedModel:
        return pin(self._name, self._options.revision, owner=RERANKER_OWNER, base=self._folder)

    @cached_property
    def _cache(self) -> ScoreCache:
        settings = self._model.described() | {"method": _METHOD}
        return ScoreCache(self._store, "relevance", settings)

    def _open_reader(self) -> Reader:
        encoder = CrossEncoderReranker(self._model, self._progress)

        def read(block: Sequence[Pair]) -> Iterator[list[float]]:
            for logit in encoder.logits(block):
                if not math.isfinite(logit):
                    raise ModelError(f"The model '{self._model.name}' gave {logit}.")
                yield [round(logit, _DECIMALS)]

        return read


def _pairs_to_read(passage: Passage) -> list[Pair]:
    """A long text is read in windows: those that hold most of the question's words."""
    # A follow-up such as "And on Sundays?" means nothing without the question before it.
    question = " ".join([*(turn.question for turn in passage.history[-1:]), passage.question])
    starts = range(0, max(len(passage.text) - _OVERLAP, 1), _WINDOW - _OVERLAP)
    windows = [passage.text[start : start + _WINDOW] for start in starts]
    if len(windows) > _MOST_WINDOWS:
        asked = set(terms(question))
        windows.sort(key=lambda window: -len(asked.intersection(terms(window))))
    return [(question, window) for window in windows[:_MOST_WINDOWS]]


def _bare_name(model: str) -> str:
    """Hugging Face knows ms-marco-MiniLM-L6-v2 as ms-marco-MiniLM-L-6-v2 too."""
    return model.rstrip("/").rpartition("/")[2].replace("-", "").casefold()


_TASK = "assess_passage"
_VALUES = {"fully": 1.0, "partly": 0.5, "not": 0.0}


class Grade(Form):
    reason: str
    answers: Literal["fully", "partly", "not"]


class ModelAssessor(Assessor):
    """A passage's value is 1, 0.5 or 0, as it answers the question fully, partly or not.

    Each passage has a call of its own, so that its grade is recorded alone.
    """

    def __init__(self, model: LanguageModel) -> None:
        self.model = model

    def check(self) -> None:
        self.model.check()

    def identity(self) -> dict[str, Any]:
        return self.model.identity(_TASK)

    def assess(self, passages: Sequence[Passage]) -> list[Measurement]:
        asked = [(self._request(passage), Grade.read) for passage in passages]
        return [
            Measurement.error(str(grade))
            if isinstance(grade, CallFailed)
            else Measurement(_VALUES[grade.answers], note=grade.reason)
            for grade in self.model.ask_all(asked, "Assessing passages")
        ]

    def _request(self, passage: Passage) -> ChatRequest:
        turns = [[turn.question, turn.answer] for turn in passage.history]
        material = {"question": passage.question, "passage": passage.text}
        shown = {"earlier_turns": turns, **material} if turns else material
        return self.model.request_form(_TASK, Grade, shown)
