"""The local judge, as the judged metrics see it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.inputs.problems import excerpt
from rag_eval_pipeline.libraries import require
from rag_eval_pipeline.metrics.judge import Exhibit, Judge
from rag_eval_pipeline.metrics.measurement import Measurement
from rag_eval_pipeline.metrics.points import COVERAGE, Correctness, coverage_measurement
from rag_eval_pipeline.metrics.reading.markers import without_markers
from rag_eval_pipeline.models.languages import ENGLISH
from rag_eval_pipeline.options import Options
from rag_eval_pipeline.progress import Progress
from rag_eval_pipeline.store.base import Store

if TYPE_CHECKING:
    from rag_eval_pipeline.metrics.local_judge.judge import LocalJudge

LOCAL = "local"


class LocalOptions(Options):
    model: str | None = None
    """An entailment model: its Hugging Face name, or a folder. By default, the language chooses."""
    revision: str | None = None
    tolerance: float | None = Field(default=None, ge=0, lt=1)
    """By what share a figure may miss the reference's, beyond rounding: 0.01 is 1%."""


class Local(Judge):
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
    def _judge(self) -> "LocalJudge":
        from rag_eval_pipeline.metrics.local_judge.judge import LocalJudge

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


def claims_measurement(value: float, claims: int, unsupported: list[str]) -> Measurement:
    if not claims:
        return Measurement.not_applicable("the answer makes no claim")
    note = f"The retrieved text supports {claims - len(unsupported)} of {claims} claims."
    if unsupported:
        note += f" Not supported: {excerpt(unsupported[0])}"
        note += f" and {len(unsupported) - 1} more." if unsupported[1:] else ""
    return Measurement(value, note=note, detail={"claims": claims, "unsupported": unsupported})
