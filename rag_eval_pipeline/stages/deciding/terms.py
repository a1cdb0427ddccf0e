"""What a run is held to, as the ledger records it, and what earlier runs were held to."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from rag_eval_pipeline.config import GateConfig
from rag_eval_pipeline.config_yaml import read_yaml
from rag_eval_pipeline.errors import RagEvalError
from rag_eval_pipeline.metrics.table import make_metric
from rag_eval_pipeline.options import parse_options
from rag_eval_pipeline.records import digest
from rag_eval_pipeline.reports.files import DATA_KIND
from rag_eval_pipeline.reports.model import SuiteReport
from rag_eval_pipeline.stages.attempts.attempts import Attempts, Pool
from rag_eval_pipeline.stages.deciding.baselines import HeldTo
from rag_eval_pipeline.stages.run_options import running_in_ci
from rag_eval_pipeline.stages.suite.plan import SuitePlan
from rag_eval_pipeline.stages.suite.suite import Suite
from rag_eval_pipeline.store.attempts import Manifest
from rag_eval_pipeline.store.documents import read_document
from rag_eval_pipeline.store.ledger import Entry, Terms
from rag_eval_pipeline.verdict.gates import Gate, GateResult
from rag_eval_pipeline.verdict.rules.default import default_gates
from rag_eval_pipeline.verdict.rules.table import make_gate

# Keys of a suite that are recorded by themselves, or that change no verdict.
_APART = {"gates", "target", "cases", "corpus", "metrics", "paths", "formerly"}
# Among a run's recorded gates, this stands for the default ones.
_DEFAULT = {"default": True}


def terms_of(suite: Suite, attempt: Manifest | None, labels: str, held: HeldTo) -> Terms:
    plan = suite.plan
    gated = {gate.metric.name: gate.metric.options for gate in plan.gates if gate.metric}
    scoring = [
        plan.config.stated(leaving_out=_APART),
        {name: options.stated() for name, options in gated.items()},
    ]
    return Terms(
        gates=[
            gate.config.model_dump(mode="json", exclude_defaults=True)
            for gate in plan.gates
            if gate.config.limits
        ]
        + [_DEFAULT] * plan.has_default_gates,
        cases=suite.content,
        labels=labels,
        scoring=digest(scoring)[:16],
        system=attempt.system if attempt else "",
        suite=plan.version,
        anchors=_held_to(held),
        in_ci=running_in_ci(),
    )


def _held_to(held: HeldTo) -> list[str]:
    if held.role == "main" and held.bearings and not held.is_own:
        return held.bearings.bar.others
    return [anchor.commit for anchor, _ in held.anchors if held.anchors_bind]


def with_gates(plan: SuitePlan, configs: Iterable[Mapping[str, Any]]) -> SuitePlan:
    """The suite under other gates. One whose metric no longer exists is left out."""
    gates, metrics = [], dict(plan.metrics)
    for given in (given for given in configs if given not in (_DEFAULT, "default")):
        with suppress(RagEvalError):
            config = parse_options(GateConfig, given, "gates")
            metric = config.metric and (metrics.get(config.metric) or make_metric(config.metric))
            gated = metrics.setdefault(metric.name, metric) if metric else None
            gates.append(make_gate(config, gated))
    implied = [gate for gate in plan.gates if not gate.config.limits]
    return replace(plan, metrics=metrics).gated_by([*gates, *implied])


def former_gates(attempts: Attempts, held: HeldTo) -> Sequence[Gate] | None:
    """The baseline's own gates: as its run recorded them, or else as its commit has them."""
    workspace, plan = attempts.workspace, attempts.suite.plan
    sha = held.baseline.commit if isinstance(held.baseline, Pool) else next(iter(held.line), "")
    configs = None
    if (standing := held.standings.get(sha)) and standing.decisive:
        terms = standing.record((standing.earned or [standing.decisive])[0]).terms
        configs = terms.gates if terms else None
    if configs is None and sha and workspace.repository:
        path = workspace.repository.export(sha, workspace.config.path, workspace.new_scratch())
        with suppress(RagEvalError, LookupError, TypeError, AttributeError):
            configs = read_yaml(path)["suites"][plan.entry].get("gates") or [] if path else None
    if configs is None or held.is_own:
        return None
    former = [gate for gate in with_gates(plan, configs).gates if gate.config.limits]
    if _DEFAULT in configs and not plan.has_default_gates:
        listed = plan.config.metrics is not None
        former += plan.together(default_gates(attempts.suite.metrics, listed))
    return former


def failed_gates(attempts: Attempts, entry: Entry) -> list[GateResult]:
    """As that run's report has them."""
    key = attempts.ledger.read(entry).reports.get(DATA_KIND)
    report = read_document(attempts.store, key, SuiteReport) if key else None
    return [gate for gate in (report.summary.gates if report else ()) if gate.verdict == "fail"]
