"""What every judge offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rag_eval_pipeline.metrics.measurement import Measurement
from rag_eval_pipeline.records import Turn


@dataclass(frozen=True)
class Exhibit:
    """What a judge is shown of one trial. A metric leaves out what it does not judge."""

    question: str
    history: tuple[Turn, ...] = ()
    answer: str = ""
    references: tuple[str, ...] = ()
    passages: tuple[str, ...] = ()
    # The ids of sources that the answer may cite, as in "[pool]".
    source_names: frozenset[str] = frozenset()
    rubric: str = ""


class Judge(ABC):
    """A task is the name of a judged metric."""

    @property
    def unasked(self) -> "Judge":
        """The judge of `answer_coverage` where the suite got it by default. It adds no calls."""
        return self

    @abstractmethod
    def check(self, task: str) -> None:
        """Raise, without loading or calling a model, if it cannot do the task here."""

    @abstractmethod
    def identity(self, task: str) -> dict[str, Any]:
        """All that shapes its verdicts. A calibration holds for exactly this."""

    @abstractmethod
    def assess(self, task: str, exhibits: Sequence[Exhibit]) -> list[Measurement]: ...
