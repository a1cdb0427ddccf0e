"""What every metric offers, and the judge and assessor that it may call on."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, TypeVar

from rag_eval_pipeline.models.languages import ENGLISH
from rag_eval_pipeline.options import Options
from rag_eval_pipeline.progress import SILENT, Progress
from rag_eval_pipeline.records import Case, Document, Reply, Source, Status, Turn
from rag_eval_pipeline.store.base import Store


@dataclass(frozen=True, slots=True)
class Measurement:
    """A metric's result for one trial. Without a value, `note` says why."""

    value: float | None
    status: Status = "scored"
    note: str = ""
    detail: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def not_applicable(cls, why: str) -> "Measurement":
        return cls(None, "not_applicable", why)

    @classmethod
    def error(cls, why: str) -> "Measurement":
        return cls(None, "error", why)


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
    """Grades answers. Each `task` is the name of a judged metric, such as "faithfulness"."""

    @property
    def unasked(self) -> "Judge":
        """The judge for a metric that the suite got by default. That judge makes no paid call."""
        return self

    @abstractmethod
    def check(self, task: str) -> None:
        """Raise, without loading or calling a model, if the task cannot be done here."""

    @abstractmethod
    def identity(self, task: str) -> dict[str, Any]:
        """All that shapes its verdicts. A calibration holds for exactly this."""

    @abstractmethod
    def assess(self, task: str, exhibits: Sequence[Exhibit]) -> list[Measurement]:
        """One measurement for each exhibit, in order."""


Documents = Callable[[], Mapping[str, Document] | None]
# From this value up, an assessor calls a passage relevant.
RELEVANT = 0.5


@dataclass(frozen=True)
class Passage:
    """A retrieved text, with the question that it was retrieved for."""

    question: str
    text: str
    history: tuple[Turn, ...] = ()

    @classmethod
    def of(cls, case: Case, source: Source, documents: Documents) -> "Passage | None":
        """The source's own text under its document's title, or else the whole document.

        None where no text is known. A chunk's id alone says nothing of its text.
        """
        document = (documents() or {}).get(source.id)
        text = source.text
        if not (text and text.strip()):
            if document is None or source.chunk_id is not None:
                return None
            text = document.text
        if document and not text.lstrip("# \n").startswith(document.title):
            text = f"{document.title}\n{text}"
        return cls(case.question, text.replace("\r\n", "\n").strip(), case.history)


class Assessor(ABC):
    """A model that says how relevant a passage is. Constructing one loads and calls nothing."""

    @abstractmethod
    def check(self) -> None:
        """Raise, without loading or calling a model, if it cannot work here."""

    @abstractmethod
    def identity(self) -> dict[str, Any]:
        """All that shapes its grades: the provider, the model, and its revision or prompt."""

    @abstractmethod
    def assess(self, passages: Sequence[Passage]) -> list[Measurement]:
        """A value from 0 to 1 for each passage, or an error for that one.

        Grades are kept by content, so only a new pair of question and text costs anything.
        Raises ModelError where the model cannot be loaded.
        """

    def warnings(self, questions: Sequence[str], target: Mapping[str, Any]) -> list[str]:
        """Reasons to doubt its grades on these questions, for a target with these settings."""
        return []


Layer = Literal["retrieval", "answer"]
Cutoff = Literal["required", "optional", "never"]
Family = Literal[
    "retrieval", "grounding", "similarity", "judged", "speed", "cost", "checks", "own", "assessed"
]
# These families vary from run to run and say nothing of quality, so they make no case "worse".
SPENT: tuple[Family, ...] = ("speed", "cost")
# Absorbs rounding, so that a mean of exactly 0.8 meets a bound of 0.8.
TOLERANCE = 1e-9
UNANSWERABLE = "the case is unanswerable"


class MetricOptions(Options):
    threshold: float | None = None
    """The value at which a case passes; each metric has a default."""


OptionsT = TypeVar("OptionsT", bound=MetricOptions)


@dataclass(frozen=True, slots=True)
class Trial:
    """A case and one reply to it, with ids already translated to the corpus's."""

    case: Case
    reply: Reply
    latency_ms: float | None = None
    first_token_ms: float | None = None


@dataclass
class ScoringContext:
    """What a metric may read while it scores, and where it leaves remarks for the report."""

    min_grade: int = 1
    # The corpus that the target had, by id; None without one. Loaded on the first call.
    documents: Documents = lambda: None
    store: Store | None = None
    progress: Progress = SILENT
    warnings: list[str] = field(default_factory=list)
    # Metric name to what scored it, such as {"model": ..., "revision": ...}.
    models: dict[str, dict[str, Any]] = field(default_factory=dict)
    # Only the judged metrics call it.
    judge: Callable[[], Judge] | None = None
    assessor: Callable[[], Assessor] | None = None
    # The settings of the target that gave the replies.
    target: Mapping[str, Any] = field(default_factory=dict)
    # Ids to the paths that the target returned for them, where they were matched by file name.
    matched_paths: Callable[[], Mapping[str, Sequence[str]]] = lambda: {}  # noqa: PIE807
    # The ISO code of the cases' language, which chooses the local models.
    language: Callable[[], str] = lambda: ENGLISH

    def warn(self, metric: str, message: str) -> None:
        if (line := f"{metric}: {message}") not in self.warnings:
            self.warnings.append(line)


class Metric(ABC, Generic[OptionsT]):
    """One named measure. Constructing it loads nothing.

    For example, the length of each answer:

        class Words(Metric[MetricOptions]):
            layer, family, default_threshold, highest = "answer", "own", None, None

            def measure(self, trials, context):
                return [Measurement(len((trial.reply.answer or "").split())) for trial in trials]
    """

    options_type: ClassVar[type[MetricOptions]] = MetricOptions
    layer: Layer
    family: ClassVar[Family]
    # Whether the name takes "@k".
    cutoff: ClassVar[Cutoff] = "never"
    # None where every value passes.
    default_threshold: float | None
    lowest: float = 0.0
    # None where there is no upper bound.
    highest: float | None = 1.0
    higher_is_better: bool = True
    model_scored: ClassVar[bool] = False
    # Too strict to fail a case by itself while another metric of its layer scores that case.
    advisory: bool = False
    # A case scores as its worst reply, and one that fails outweighs an error in another.
    worst_reply_counts: ClassVar[bool] = False
    # Fields of a reply, such as "sources.text", without which the metric still scores, but more
    # leniently. So a commit that stops returning such a field loses the score.
    lenient_without: ClassVar[tuple[str, ...]] = ()
    # What a path among its options is relative to: the folder of the configuration.
    folder = Path()
    # False where the suite got it by default, and nobody asked for it.
    is_named = True

    def __init__(self, name: str, options: OptionsT, depth: int | None = None) -> None:
        self.name = name
        self.options = options
        self.depth = depth

    @property
    def threshold(self) -> float | None:
        chosen = self.options.threshold
        return self.default_threshold if chosen is None else chosen

    @property
    def worst(self) -> float | None:
        """None where the scale is open on that side."""
        end = self.lowest if self.higher_is_better else self.highest
        return None if end == -math.inf else end

    def passes(self, value: float) -> bool:
        if self.threshold is None:
            return True
        margin = value - self.threshold if self.higher_is_better else self.threshold - value
        return margin >= -TOLERANCE

    def passes_case(self, value: float, case: Case, min_grade: int) -> bool:
        """A case that reaches its ceiling passes, even where that lies below the threshold."""
        if self.passes(value):
            return True
        ceiling = self.ceiling(case, min_grade)
        return ceiling is not None and value >= ceiling - TOLERANCE

    def settings(self) -> dict[str, Any]:
        """What shapes its values. A committed baseline's scores stand while this is the same."""
        return self.options.model_dump(mode="json", exclude={"threshold"})

    def check(self) -> None:
        """Raise, before any work and without loading a model, if it cannot be scored here."""

    def why_not_applicable(self, case: Case, min_grade: int) -> str | None:
        """Why the case's labels leave nothing to score, whatever the reply."""
        return None

    def fields_needed(self, case: Case) -> tuple[str, ...]:
        """The fields of `lenient_without` that matter for this case."""
        return self.lenient_without

    def ceiling(self, case: Case, min_grade: int) -> float | None:
        """What a perfect reply would score, for a metric that labels can hold below its top."""
        return None

    @abstractmethod
    def measure(self, trials: Sequence[Trial], context: ScoringContext) -> list[Measurement]:
        """One measurement for each trial, in order. Only applicable cases with a reply come."""


def why_no_question(case: Case) -> str | None:
    """`why_not_applicable` for a metric that needs a question which can be answered."""
    if case.answerable is False:
        return UNANSWERABLE
    return None if case.question.strip() else "the case has no question"


def why_no_reference(case: Case) -> str | None:
    """`why_not_applicable` for a metric that needs a reference answer."""
    if case.answerable is False:
        return UNANSWERABLE
    return None if any(map(str.strip, case.answers)) else "the case has no reference answer"
