"""The step table. Dagster's assets are built from it, and `evaluate()` walks it."""

import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from rag_eval_pipeline.credentials import redact
from rag_eval_pipeline.errors import RagEvalError, counted
from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.reports.model import SuiteReport, SuiteSummary
from rag_eval_pipeline.stages import results
from rag_eval_pipeline.stages.attempts.attempts import Attempts, ask_target, map_uploads
from rag_eval_pipeline.stages.deciding.baselines import baseline_file
from rag_eval_pipeline.stages.deciding.comparison import compare_commit
from rag_eval_pipeline.stages.deciding.scorer import Scorer, score_layer
from rag_eval_pipeline.stages.graph import GraphObserver
from rag_eval_pipeline.stages.publish.report import (
    build_report,
    publish_report,
)
from rag_eval_pipeline.stages.results import (
    ComparisonResult,
    RepliesResult,
    ReportResult,
    ScoresResult,
    StageResult,
    Table,
    answers_table,
    retrieval_table,
)
from rag_eval_pipeline.stages.suite.cases import load_cases
from rag_eval_pipeline.stages.suite.corpus import read_corpus
from rag_eval_pipeline.stages.suite.ground_truth import ReferenceWriter, build_ground_truth
from rag_eval_pipeline.stages.suite.models import SuiteModels
from rag_eval_pipeline.stages.suite.plan import SuitePlan
from rag_eval_pipeline.stages.suite.suite import load_suite
from rag_eval_pipeline.stages.workspace import Workspace
from rag_eval_pipeline.verdict.baseline_file import load_baseline

# Asset name to its value.
Inputs = Mapping[str, Any]


@dataclass(frozen=True)
class Asset:
    name: str
    description: str
    # Whether a suite has it.
    needed: Callable[[SuitePlan], object] = lambda plan: True
    # For an asset that shows its step's replies as a table.
    table: Callable[[Any], Table] | None = None


@dataclass(frozen=True)
class PipelineStep:
    """A function of the commit and of the values of `inputs`, where the suite has those."""

    name: str
    function: "StepFunction"
    assets: tuple[Asset, ...]
    inputs: tuple[str, ...] = ()
    # What holds its failure, so that a report is still written. None: it stops the run.
    failure: type[StageResult] | None = None
    # Inputs whose failure it can work with. That of any other becomes its own.
    tolerates: tuple[str, ...] = ()
    per_commit: bool = True
    # It reaches the target, which runs may have to take turns at.
    asks: bool = False
    priority: int = 0


class Pipeline:
    """One suite's steps within one run. It keeps what several steps would otherwise open again."""

    def __init__(self, workspace: Workspace, plan: SuitePlan) -> None:
        self.workspace = workspace
        self.plan = plan
        self.models = SuiteModels(workspace, plan.config, plan.entry)
        # Set by `generate`; `ReferenceWriter` says what it changes.
        self.generating = False
        self.observer = GraphObserver(workspace, plan.name, plan.graph) if plan.graph else None
        self._corpus: results.CorpusResult | None = None
        self._cases: dict[str | None, results.CasesResult] = {}
        self._scorers: dict[tuple[str | None, str], Scorer] = {}

    def corpus(self) -> results.CorpusResult | None:
        """The work tree's corpus. It is read once, though `check` comes before the steps."""
        if self.plan.corpus and self._corpus is None:
            self._corpus = read_corpus(self.workspace, self.plan, self.plan.corpus)
        return self._corpus

    def cases(self, corpus: results.CorpusResult | None) -> results.CasesResult | None:
        """The work tree's cases, checked against `corpus`. A suite without a target has none."""
        key = corpus.content if corpus else None
        if self.plan.target and key not in self._cases:
            self._cases[key] = load_cases(self.workspace, self.plan, corpus)
        return self._cases.get(key)

    def scorer(self, inputs: Inputs | None = None) -> Scorer:
        """A scorer of the corpus and cases in a step's `inputs`, or else of the work tree's."""
        inputs = {"cases": self.cases(self.corpus())} if inputs is None else inputs
        key: tuple[str | None, str] = None, ""
        if cases := inputs.get("cases"):
            key = (inputs["corpus"].content if "corpus" in inputs else cases.corpus), cases.content
        elif truth := inputs.get("ground_truth"):
            key = truth.corpus, truth.cases
        if key not in self._scorers:
            limited = self.workspace.options.limit is not None
            suite = load_suite(self.workspace.open_archive(), self.plan, *key, limited=limited)
            self.models.speak_as(suite.cases, are_the_suites=True)
            self._scorers[key] = Scorer(Attempts(self.workspace, suite, self.models, self.observer))
        return self._scorers[key]

    def reference_writer(self) -> ReferenceWriter:
        store = self.workspace.open_store()
        return ReferenceWriter(store, self.models, self.plan.entry, self.generating)

    def check(self, commit: Commit) -> None:
        """Raise for bad input, before any expensive work."""
        attempts, options = self.scorer().attempts, self.workspace.options
        _check_metrics(attempts)
        if self.plan.target:
            attempts.to_rescore(commit) if options.rescore else attempts.check(commit)
        if file := baseline_file(self.plan, options.baseline):
            load_baseline(file)
        elif options.baseline:
            self.workspace.commit(options.baseline)

    def run(self, step: PipelineStep, commit: Commit, inputs: Inputs) -> StageResult:
        function: Callable[..., StageResult] = step.function
        if step.failure is None:
            return function(self, commit, inputs)
        for name, given in inputs.items():
            if given.error and name not in step.tolerates:
                return step.failure(error=given.error)
        try:
            return function(self, commit, inputs)
        except RagEvalError as error:
            return step.failure(error=redact(str(error)))
        except Exception as error:
            message = (
                f"Unexpected {type(error).__name__} in {step.name}: {error}. "
                "The run's log in Dagster has the traceback."
            )
            return step.failure(error=redact(message), trace=redact(traceback.format_exc()))

    def value(self, asset: Asset, result: StageResult, inputs: Inputs) -> StageResult:
        """The step's result, with the asset's table of replies if it has one."""
        if asset.table and isinstance(result, results.RepliesResult) and result.attempt:
            attempts = self.scorer(inputs).attempts
            outcomes = attempts.replies(result.attempt).of(attempts.suite.cases)
            return replace(result, table=asset.table(outcomes))
        return result

    def walk(self, commit: Commit, values: dict[str, Any]) -> SuiteReport:
        """Each step whose assets are not yet in `values`, without Dagster. Nothing is published."""
        for step in STEPS[:-1]:
            names = [asset.name for asset in step.assets if asset.needed(self.plan)]
            if any(name not in values for name in names):
                inputs = {name: values[name] for name in step.inputs if name in values}
                values |= dict.fromkeys(names, self.run(step, commit, inputs))
        return _findings(self, commit, values)


def _check_metrics(attempts: Attempts) -> None:
    metrics = attempts.suite.metrics
    for metric in metrics:
        metric.check()
    attempts.models.check(metrics)


StepFunction = Callable[[Pipeline, Commit, Inputs], Any]
# In the order in which they run.
STEPS: list[PipelineStep] = []
_SUITE = ("corpus", "cases")
_FINDINGS = ("cases", "retrieval_metrics", "answer_metrics", "graph_health")


def step(
    *assets: Asset, needed: Callable[[SuitePlan], object] = lambda plan: True, **row: Any
) -> Callable[[StepFunction], None]:
    """Add a row. Without `assets` it has one, with the function's name and docstring."""

    def add(function: StepFunction) -> None:
        own = Asset(function.__name__, function.__doc__ or "", needed)
        STEPS.append(PipelineStep(function.__name__, function, assets or (own,), **row))

    return add


def _retrieves(plan: SuitePlan) -> bool:
    return "retrieval" in plan.layers


def _answers(plan: SuitePlan) -> bool:
    return "answer" in plan.layers


@step(needed=lambda plan: plan.corpus, per_commit=False)
def corpus(pipeline: Pipeline, commit: Commit, inputs: Inputs) -> Any:
    """The documents, read or downloaded, and stored under the hash of their content."""
    return pipeline.corpus()


@step(inputs=("corpus",), needed=lambda plan: plan.target, per_commit=False)
def cases(pipeline: Pipeline, commit: Commit, inputs: Inputs) -> Any:
    """The questions with their labels, from the work tree, checked against the corpus."""
    return pipeline.cases(inputs.get("corpus"))


@step(inputs=_SUITE, failure=results.GroundTruthResult, needed=_answers, per_commit=False)
def ground_truth(pipeline: Pipeline, commit: Commit, inputs: Inputs) -> StageResult:
    """Reference answers: given, written by a model, or extracted from documents."""
    scorer = pipeline.scorer(inputs)
    return build_ground_truth(scorer.archive, scorer.suite, pipeline.reference_writer())


@step(inputs=_SUITE, failure=results.MappingResult, needed=lambda plan: plan.target, asks=True)
def upload_mapping(pipeline: Pipeline, commit: Commit, inputs: Inputs) -> StageResult:
    """Each document's id in the target, once it holds this commit's corpus."""
    attempts = pipeline.scorer(inputs).attempts
    _check_metrics(attempts)
    return map_uploads(attempts, commit)


@step(
    inputs=(*_SUITE, "upload_mapping"),
    failure=results.GraphResult,
    needed=lambda plan: plan.graph,
    # Before the asking, which stops a launched system when it is done.
    priority=1,
)
def graph_health(pipeline: Pipeline, commit: Commit, inputs: Inputs) -> StageResult:
    """The census of the knowledge graph, and its golden cases."""
    observer = pipeline.observer
    if pipeline.plan.target and not pipeline.workspace.options.rescore:
        # Launching or ingesting may be what builds the graph.
        pipeline.scorer(inputs).attempts.system(commit).prepare()
    return results.GraphResult(census=observer.observe(commit) if observer else None)


@step(
    Asset(
        "retrieval_results",
        "What the target retrieved for each case, best first.",
        _retrieves,
        retrieval_table,
    ),
    Asset("answers", "What the target answered to each case.", _answers, answers_table),
    inputs=(*_SUITE, "upload_mapping"),
    failure=results.RepliesResult,
    asks=True,
)
def ask(pipeline: Pipeline, commit: Commit, inputs: Inputs) -> StageResult:
    """One step, so that a target that returns answer and sources together is called once."""
    return ask_target(pipeline.scorer(inputs).attempts, commit)


@step(inputs=("cases", "retrieval_results"), failure=results.ScoresResult, needed=_retrieves)
def retrieval_metrics(pipeline: Pipeline, commit: Commit, inputs: Inputs) -> StageResult:
    """A row for each case and retrieval metric. No language model is involved."""
    return score_layer(pipeline.scorer(inputs), "retrieval", inputs["retrieval_results"])


@step(inputs=("ground_truth", "answers"), failure=results.ScoresResult, needed=_answers)
def answer_metrics(pipeline: Pipeline, commit: Commit, inputs: Inputs) -> StageResult:
    """A row for each case and answer metric."""
    return score_layer(pipeline.scorer(inputs), "answer", inputs["answers"], inputs["ground_truth"])


@step(inputs=_FINDINGS, failure=results.ComparisonResult, tolerates=("graph_health",))
def comparison(pipeline: Pipeline, commit: Commit, inputs: Inputs) -> StageResult:
    """Each case against the baseline that git names, both scored by today's labels."""
    census = inputs["graph_health"].census if "graph_health" in inputs else None
    return compare_commit(pipeline.scorer(inputs), commit, _layers(inputs), census)


@step(inputs=("corpus", *_FINDINGS, "comparison"), asks=True)
def report(pipeline: Pipeline, commit: Commit, inputs: Inputs) -> StageResult:
    """The verdict and the report files. The gates are its checks; a failed commit is red."""
    found = _findings(pipeline, commit, inputs)
    return publish_report(pipeline.workspace, commit, found, inputs["comparison"])


def _findings(pipeline: Pipeline, commit: Commit, inputs: Inputs) -> SuiteReport:
    every = [inputs[name] for name in STEPS[-1].inputs if name in inputs]
    scorer = pipeline.scorer(inputs)
    return build_report(scorer, commit, _layers(inputs), inputs["comparison"], every)


def _layers(inputs: Inputs) -> list[results.ScoresResult]:
    return [inputs[name] for name in ("retrieval_metrics", "answer_metrics") if name in inputs]


def find_problem(pipeline: Pipeline, result: StageResult, inputs: Inputs) -> str | None:
    """Why the step went wrong, even if it has a result; only for what also stops the run."""
    match result:
        case StageResult(error=str(error)):
            return error
        case RepliesResult(attempt=attempt) if attempt and attempt.errors:
            attempts = pipeline.scorer(inputs).attempts
            cases = attempts.suite.cases
            outcomes = attempts.replies(attempt).of(cases)
            failed = {
                id_: outcome.error
                for id_, own in outcomes.items()
                for outcome in own
                if outcome.error
            }
            return _beyond_allowance(pipeline, failed, len(cases), "got no reply")
        case ScoresResult() if any(metric.errors for metric in result.metrics.values()):
            rows = result.table.select(["case_id", "status", "note"]).to_pylist()
            failed = {row["case_id"]: row["note"] for row in rows if row["status"] == "error"}
            count = len(pipeline.workspace.open_archive().cases(result.labels))
            return _beyond_allowance(pipeline, failed, count, "could not be scored")
        case ComparisonResult():
            return " ".join(result.errors) or None
        case ReportResult():
            return _why_it_stops(result.summary)
    return None


def _beyond_allowance(
    pipeline: Pipeline, failed: dict[str, str], cases: int, what: str
) -> str | None:
    if len(failed) <= pipeline.plan.config.errors_allowed(cases):
        return None
    first, reason = next(iter(failed.items()))
    return f"{len(failed):,} of {counted(cases, 'case')} {what}. '{first}': {reason}"


def _why_it_stops(summary: SuiteSummary) -> str | None:
    gates = (gate for gate in summary.gates if gate.stops_the_run)
    reasons = summary.errors or [f"{gate.name}: {gate.message}" for gate in gates]
    return "\n".join([f"Verdict: {summary.verdict}.", *reasons]) if reasons else None
