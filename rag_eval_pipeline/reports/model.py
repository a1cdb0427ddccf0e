"""What a report holds. Its JSON form is public: fields are added, never renamed or removed."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal

import msgspec

from rag_eval_pipeline.graph.summary import GraphSummary
from rag_eval_pipeline.metrics.base import Layer
from rag_eval_pipeline.records import (
    AnswerOrigin,
    Binding,
    Citation,
    IndexOrigin,
    Status,
    Step,
    Turn,
)
from rag_eval_pipeline.verdict.advice import Advice
from rag_eval_pipeline.verdict.comparison import Comparison
from rag_eval_pipeline.verdict.diagnosis import Cause
from rag_eval_pipeline.verdict.gates import GateResult, Verdict, exit_code
from rag_eval_pipeline.verdict.patterns.search import Pattern
from rag_eval_pipeline.verdict.summary import Latency, MetricSummary

REPORT_FORMAT = 1


class CaseScore(msgspec.Struct, omit_defaults=True, gc=False):
    status: Status
    value: float | None = None
    passed: bool | None = None
    note: str = ""
    detail: dict[str, Any] = {}
    # Other metrics decide whether this case passes.
    advisory: bool = False


class EarlierRow(msgspec.Struct, kw_only=True):
    """A case at the baseline."""

    id: str
    returned: list[str]
    rank: int | None
    answer: str | None
    abstained: bool | None
    # Only the metrics that have a value.
    scores: dict[str, float]
    cause: Cause | None = None
    steps: tuple[Step, ...] | None = None
    # Each point of the reference to its credit, where coverage is scored.
    points: dict[str, float] = {}


class PointChange(msgspec.Struct):
    """A point of a reference that the answer treats otherwise than the baseline's did."""

    case: str
    change: Literal["lost", "gained", "contradicted"]
    point: str
    # In the point's credit, which is 1 where it is stated whole.
    move: float


class WithoutHistory(msgspec.Struct, kw_only=True):
    """A follow-up, asked alone."""

    answer: str | None
    error: str | None
    scores: Mapping[str, float]


class Excerpt(msgspec.Struct, omit_defaults=True):
    """A citation's quote, with the text around it where the quote was found."""

    document_id: str | None
    quote: str
    found: bool
    before: str = ""
    after: str = ""


class ShownPassage(msgspec.Struct, omit_defaults=True, gc=False):
    """A wanted or a returned passage."""

    document_id: str
    # Its place in the report's `passages`, where its text is known.
    text: int | None = None
    chunk_id: str | None = None
    # Of a returned one: its place in `returned`, from 1, and the target's own score.
    rank: int | None = None
    score: float | None = None
    # The text is the corpus's document, and not what the target returned.
    from_corpus: bool = False
    # Only the baseline's corpus has the document.
    gone: bool = False


class CaseEvidence(msgspec.Struct, kw_only=True):
    wanted: list[ShownPassage] = []
    returned: list[ShownPassage] = []
    returned_before: list[ShownPassage] = []
    # The case's required evidence, and the phrases of it that no returned text holds.
    required: list[str] = []
    missing: list[str] = []
    # The question's words, as these passages spell them.
    words: list[str] = []

    @property
    def passages(self) -> list[ShownPassage]:
        return [*self.wanted, *self.returned, *self.returned_before]


class FollowUpFigure(msgspec.Struct):
    with_history: float
    without_history: float
    cases: int


class CauseCount(msgspec.Struct):
    cases: int
    # Against the baseline, on the shared cases.
    change: int | None


class TagFigure(msgspec.Struct):
    mean: float
    scored: int
    interval: tuple[float, float] | None
    delta: float | None


class TagSummary(msgspec.Struct):
    cases: int
    failed: int
    metrics: dict[str, TagFigure]


class IdResolution(msgspec.Struct):
    """The shares of labelled and of returned ids that name a document of the corpus."""

    labels: float | None
    returned: float | None


class CaseRow(msgspec.Struct, kw_only=True):
    id: str
    question: str
    tags: tuple[str, ...]
    # Relevant ids, highest grade first.
    expected: list[str]
    returned: list[str]
    # Of the first relevant result.
    rank: int | None
    references: tuple[str, ...]
    answer_origin: AnswerOrigin | None
    answer: str | None
    abstained: bool | None
    citations: tuple[Citation, ...]
    latency_ms: float | None
    error: str | None
    scores: dict[str, CaseScore]
    # For each layer that scored the case, whether it passed there.
    passed: dict[Layer, bool]
    cause: Cause | None = None
    before: EarlierRow | None = None
    excerpts: list[Excerpt] = []
    history: tuple[Turn, ...] = ()
    without_history: WithoutHistory | None = None
    group: str = ""
    # Only for a case that failed or changed.
    evidence: CaseEvidence | None = None
    steps: tuple[Step, ...] | None = None
    points: list[PointChange] = []

    @property
    def result(self) -> str:
        if self.error or any(score.status == "error" for score in self.scores.values()):
            return "error"
        if not self.passed:
            return "not scored"
        return "pass" if all(self.passed.values()) else "fail"


class SuiteSummary(msgspec.Struct, kw_only=True):
    """One suite at one commit, without its cases."""

    verdict: Verdict
    # The watched branch that the commit is on, or is to join.
    branch: str = ""
    baseline_sha: str | None = None
    baseline_subject: str = ""
    # The key of the baseline's report.html in the store.
    baseline_report: str | None = None
    # Since the baseline: the first of them, and how many there are.
    changed_files: list[str] = []
    changed_file_count: int = 0
    case_count: int = 0
    metrics: dict[str, MetricSummary] = {}
    gates: list[GateResult] = []
    errors: list[str] = []
    warnings: list[str] = []
    # Those of the warnings that say what the verdict does not cover. Summaries show them first.
    notices: list[str] = []
    notes: list[str] = []
    # By id, the questions of the cases that the messages name.
    questions: dict[str, str] = {}
    comparison: Comparison | None = None
    # On a watched branch, this commit against the anchor; off one, its baseline against that.
    anchor: Comparison | None = None
    # What the cases that got worse against the baseline have in common.
    patterns: list[Pattern] = []
    # The worst changes in the points that answers state.
    points: list[PointChange] = []
    # Drops that were on main before this branch.
    inherited: list[str] = []
    graph: GraphSummary | None = None
    # Case id to the number of main's runs in which it varied by itself, and of those that looked.
    flakiest: dict[str, tuple[int, int]] = {}
    # The calls that `confirm` made in this run.
    extra_calls: int = 0
    causes: dict[str, CauseCount] = {}
    # Where the failing cases could be won, largest gain first.
    advice: list[Advice] = []
    tags: dict[str, TagSummary] = {}
    follow_ups: dict[str, FollowUpFigure] = {}
    # For each encoder's metric, its mean over answers set against other cases' references.
    mismatched: dict[str, float] = {}
    # And against their own. Neither counts refusals.
    matched: dict[str, float] = {}
    # Answers without a citation, where citations are scored.
    uncited: int | None = None
    latency_ms: Latency | None = None
    ids_in_corpus: IdResolution | None = None
    limited: bool = False
    # It is of `rag-eval run --monitor`: a point in time, with no part in the commit's standing.
    monitoring: bool = False
    attempt: str | None = None
    rescored: bool = False
    binding: Binding | None = None
    index: IndexOrigin | None = None
    # Says which parts of the work tree stood in for the commit's own, if any did.
    borrowed: str | None = None
    target: dict[str, Any] = {}
    k: int | None = None
    min_grade: int = 1
    # Metric name to the model and revision that scored it.
    models: dict[str, dict[str, Any]] = {}
    # Who spent them, such as "target" or a model's name, to counts such as "input_tokens".
    usage: dict[str, dict[str, int]] = {}
    # Kind of file, such as "report.md", to where it is.
    reports: dict[str, str] = {}

    def add_error(self, message: str) -> None:
        self.errors.append(message)
        self.verdict = "error"


class SuiteReport(msgspec.Struct, kw_only=True):
    format: int = REPORT_FORMAT
    suite: str
    commit_sha: str
    commit_subject: str
    timestamp: datetime
    summary: SuiteSummary
    cases: list[CaseRow]
    # Document id to title, for the documents that the cases name.
    titles: dict[str, str] = {}
    # The texts that the cases' `evidence` points to, each once.
    passages: list[str] = []
    # Failed or changed cases that were beyond the bounds on evidence.
    cases_without_evidence: int = 0


class RunSummary(msgspec.Struct, kw_only=True):
    """What `rag-eval run` prints."""

    format: int = REPORT_FORMAT
    commit_sha: str | None
    verdict: Verdict
    suites: dict[str, SuiteSummary] = {}
    # What stopped the run before any suite could report.
    errors: list[str] = []

    @property
    def exit_code(self) -> int:
        return exit_code(
            self.verdict, (gate for suite in self.suites.values() for gate in suite.gates)
        )
