"""What steps hand to each other. Large things stay in the store, named by their hash."""

from typing import Any

import msgspec

from rag_eval_pipeline.graph.summary import GraphCensus, GraphSummary
from rag_eval_pipeline.records import Binding, IndexOrigin
from rag_eval_pipeline.reports.model import SuiteSummary
from rag_eval_pipeline.reports.wording import Rows
from rag_eval_pipeline.store.attempts import Manifest
from rag_eval_pipeline.store.ledger import Role, Steadiness, Terms
from rag_eval_pipeline.verdict.comparison import Comparison
from rag_eval_pipeline.verdict.gates import GateResult
from rag_eval_pipeline.verdict.patterns.search import Pattern
from rag_eval_pipeline.verdict.summary import MetricSummary


class StageResult(msgspec.Struct, kw_only=True, tag=True):
    # Set where the step failed, or could not run because an earlier one did.
    error: str | None = None
    # Only for an error that is not the user's to mend.
    trace: str | None = None
    warnings: list[str] = []
    # A pyarrow table, stored beside the rest as Parquet.
    table: Any = None


class CasesResult(StageResult, kw_only=True):
    content: str
    count: int
    # The golden set's columns, as written, to the fields that they were read as.
    columns: dict[str, str] = {}
    limited: bool = False
    # The corpus that the labels were checked against.
    corpus: str | None = None


class CorpusResult(StageResult, kw_only=True):
    content: str
    documents: int
    # The cases that a data set brings, for a suite that names none.
    own_cases: CasesResult | None = None


class GroundTruthResult(StageResult, kw_only=True):
    # The cases with their reference answers, and the cases that they were made from.
    content: str = ""
    cases: str = ""
    corpus: str | None = None
    origins: dict[str, int] = {}
    export: str = ""


class MappingResult(StageResult, kw_only=True):
    corpus: str | None = None
    binding: Binding | None = None
    index: IndexOrigin | None = None
    counts: dict[str, int] = {}
    exports: dict[str, str] = {}


class RepliesResult(StageResult, kw_only=True):
    attempt: Manifest | None = None
    rescored: bool = False


class ScoresResult(StageResult, kw_only=True):
    attempt: Manifest | None = None
    rescored: bool = False
    # The suite's cases, and the version of them that was scored (with ground truth, for answers).
    cases: str = ""
    labels: str = ""
    metrics: dict[str, MetricSummary] = {}
    models: dict[str, dict[str, Any]] = {}


class GraphResult(StageResult, kw_only=True):
    census: GraphCensus | None = None


class Footing(msgspec.Struct, kw_only=True):
    """The fields of the ledger's `Record` that place a run in its branch's history."""

    steadiness: Steadiness = Steadiness()
    level: str = ""
    gained: dict[str, list[str]] = {}
    branch: str = ""
    previous: str | None = None
    tree: str = ""
    follows: list[str] = []
    is_shared: bool = True


class ComparisonResult(StageResult, kw_only=True):
    attempt: str | None = None
    role: Role = "branch"
    gates: list[GateResult] = []
    baseline_sha: str | None = None
    baseline: Comparison | None = None
    anchor: Comparison | None = None
    inherited: list[str] = []
    graph: GraphSummary | None = None
    # The hash of the baseline's rows, for the report.
    earlier_rows: str | None = None
    # Only its key: holding the manifest would keep `prune` from removing its replies.
    baseline_attempt: str | None = None
    patterns: list[Pattern] = []
    notes: list[str] = []
    # What makes the verdict an error, though the gates could be applied.
    errors: list[str] = []
    notices: list[str] = []
    # Metric name to case id to why its score does not stand.
    voided: dict[str, dict[str, str]] = {}
    terms: Terms | None = None
    # The commit's failed entries that this verdict overturns.
    overturns: list[str] = []
    footing: Footing = msgspec.field(default_factory=Footing)
    # The calls that `confirm` spent.
    extra_calls: int = 0


class ReportResult(StageResult, kw_only=True):
    commit: str
    subject: str = ""
    summary: SuiteSummary
    # The cases that got worse, worst first: a header and a few rows.
    worst_cases: Rows | None = None
    markdown: str = ""
    link: str = ""
    # The new reports of other commits, whose standing this run has changed.
    restated: list["ReportResult"] = []


AnyResult = (
    CorpusResult
    | CasesResult
    | GroundTruthResult
    | MappingResult
    | RepliesResult
    | ScoresResult
    | GraphResult
    | ComparisonResult
    | ReportResult
)
