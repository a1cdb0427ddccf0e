"""The local judge: lexical evidence, and a small entailment model where that is not enough."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field

from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.libraries import require
from rag_eval_pipeline.metrics.base import Exhibit, Judge, Measurement
from rag_eval_pipeline.metrics.local_judge.correctness import examine, strongest
from rag_eval_pipeline.metrics.local_judge.faithfulness import (
    Support,
    claims_of,
    pairs_to_read,
    weigh_claims,
)
from rag_eval_pipeline.metrics.local_judge.question import Question
from rag_eval_pipeline.metrics.local_judge.weights import WEIGHTS
from rag_eval_pipeline.metrics.markers import without_markers
from rag_eval_pipeline.metrics.points import (
    COVERAGE,
    Correctness,
    claims_measurement,
    coverage_measurement,
)
from rag_eval_pipeline.metrics.score_cache import infer
from rag_eval_pipeline.models.batching import Pair
from rag_eval_pipeline.models.entailment import Inference, entailment_model_for
from rag_eval_pipeline.models.hub import PinnedModel, pin
from rag_eval_pipeline.models.languages import ENGLISH, language_of
from rag_eval_pipeline.options import Options
from rag_eval_pipeline.progress import SILENT, Progress
from rag_eval_pipeline.records import digest
from rag_eval_pipeline.store.base import Store

# Raise this when a change to a rule or a feature changes a verdict.
_METHOD = 4


class LocalJudge:
    """Judges answers on this machine, with no key.

    >>> (verdict,) = LocalJudge().correctness([("Which plans?", ["Solo and Team"], "Solo.")])
    >>> verdict.correct, verdict.coverage, [point.state for point in verdict.points]
    (False, 0.5, ['stated', 'missed'])
    """

    def __init__(
        self,
        model: str | None = None,
        revision: str | None = None,
        *,
        store: Store | None = None,
        progress: Progress = SILENT,
        folder: Path = Path(),
        tolerance: float | None = None,
        language: str | None = None,
    ) -> None:
        """A `model` that is a path is relative to `folder`. By default the language chooses it.

        `tolerance` is the share of a reference's figure by which an answer may miss it.
        `language` is an ISO code. By default it is that of the rows of each call.
        """
        self._tolerance = tolerance
        self._name = model
        self._revision = revision
        self._store = store
        self._progress = progress
        self._folder = folder
        self._language = language
        self._pinned: dict[str, PinnedModel] = {}

    def identity(self) -> dict[str, str]:
        """All that shapes a verdict, apart from the row."""
        language = self._language or ENGLISH
        chosen = {"method": f"{_METHOD}-{digest(WEIGHTS)[:8]}"}
        chosen |= {} if self._tolerance is None else {"tolerance": f"{self._tolerance:g}"}
        chosen |= {} if language == ENGLISH else {"language": language}
        return self._model(language).described() | chosen

    def correctness(self, rows: Sequence[tuple[str, Sequence[str], str]]) -> list[Correctness]:
        """Judge (question, references, answer). Agreeing with any one reference is enough."""
        language = self._language or language_of(" ".join([q, *given[:1]]) for q, given, _ in rows)
        readings = [
            strongest(examine(Question(question, language), references, answer, self._tolerance))
            for question, references, answer in rows
        ]
        inferences = self._infer((pair for found in readings for pair in found.pairs), language)
        return [reading.verdict(inferences) for reading in readings]

    def faithfulness(self, rows: Sequence[tuple[str, str, Sequence[str]]]) -> list[Support]:
        """Judge (question, answer, retrieved passages). A refusal has no claims."""
        language = self._language or language_of(" ".join([q, *texts[:1]]) for q, _, texts in rows)
        answers = [
            claims_of(Question(question, language), answer, passages)
            for question, answer, passages in rows
        ]
        inferences = self._infer(
            (pair for claims in answers for pair in pairs_to_read(claims)), language
        )
        return [weigh_claims(claims, inferences) for claims in answers]

    def _model(self, language: str) -> PinnedModel:
        if (name := self._name or entailment_model_for(language)) not in self._pinned:
            self._pinned[name] = pin(name, self._revision, owner="cross-encoder", base=self._folder)
        return self._pinned[name]

    def _infer(self, pairs: Iterable[Pair], language: str) -> dict[Pair, Inference]:
        if not (wanted := list(pairs)):
            return {}
        return infer(wanted, self._model(language), self._store, self._progress)


LOCAL = "local"


class LocalOptions(Options):
    model: str | None = None
    """An entailment model: its Hugging Face name, or a folder. By default, the language chooses."""
    revision: str | None = None
    tolerance: float | None = Field(default=None, ge=0, lt=1)
    """By what share a figure may miss the reference's, beyond rounding: 0.01 is 1%."""


class Local(Judge):
    """The local judge, as the judged metrics see it."""

    def __init__(
        self,
        options: LocalOptions,
        folder: Path,
        store: Store,
        progress: Progress,
        language: Callable[[], str] = lambda: ENGLISH,
    ) -> None:
        self._options = options
        self._folder = folder
        self._store = store
        self._progress = progress
        self._language = language
        self._tasks = {
            "answer_correctness": self._correctness,
            COVERAGE: self._coverage,
            "faithfulness": self._faithfulness,
        }
        self._readings: dict[Exhibit, Correctness] = {}

    def check(self, task: str) -> None:
        if task not in self._tasks:
            raise ConfigError(
                f"{task} needs a language model, and no provider is named for judging; the "
                f"local judge scores only {', '.join(self._tasks)}.",
                "Set 'llm' or 'judge' in the configuration, or pass --provider.",
            )
        require("models", "The local judge")

    def identity(self, task: str) -> dict[str, Any]:
        return {"provider": LOCAL, **self._judge.identity()}

    def assess(self, task: str, exhibits: Sequence[Exhibit]) -> list[Measurement]:
        return self._tasks[task](exhibits)

    def _correctness(self, exhibits: Sequence[Exhibit]) -> list[Measurement]:
        return [
            Measurement(
                float(found.correct), note=found.reason, detail={"probability": found.probability}
            )
            for found in self._read(exhibits)
        ]

    def _coverage(self, exhibits: Sequence[Exhibit]) -> list[Measurement]:
        return [coverage_measurement(found.points) for found in self._read(exhibits)]

    def _read(self, exhibits: Sequence[Exhibit]) -> list[Correctness]:
        """Correctness and coverage share one reading."""
        due = [exhibit for exhibit in exhibits if exhibit not in self._readings]
        rows = [(exhibit.question, exhibit.references, _uncited(exhibit)) for exhibit in due]
        self._readings.update(zip(due, self._judge.correctness(rows), strict=True))
        return [self._readings[exhibit] for exhibit in exhibits]

    def _faithfulness(self, exhibits: Sequence[Exhibit]) -> list[Measurement]:
        rows = [(exhibit.question, _uncited(exhibit), exhibit.passages) for exhibit in exhibits]
        return [
            claims_measurement(found.value, found.claims, found.unsupported)
            for found in self._judge.faithfulness(rows)
        ]

    @cached_property
    def _judge(self) -> LocalJudge:
        return LocalJudge(
            self._options.model,
            self._options.revision,
            store=self._store,
            progress=self._progress,
            folder=self._folder,
            tolerance=self._options.tolerance,
            language=self._language(),
        )


def _uncited(exhibit: Exhibit) -> str:
    """The judge reads other markers by itself, but cannot know the sources' ids."""
    answer, names = exhibit.answer, exhibit.source_names
    return (without_markers(answer, names) or answer) if names else answer
