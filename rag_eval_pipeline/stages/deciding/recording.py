"""What a run leaves in the ledger, so that `history` can place it without its replies."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from rag_eval_pipeline.config import GateConfig
from rag_eval_pipeline.config_yaml import read_yaml
from rag_eval_pipeline.errors import RagEvalError
from rag_eval_pipeline.git import Commit, Repository
from rag_eval_pipeline.graph.summary import DIFF, GraphFacts
from rag_eval_pipeline.history.levels import Recorded, level_of, level_of_baseline
from rag_eval_pipeline.history.onsets import onsets_of_new_run
from rag_eval_pipeline.history.standings import overturned
from rag_eval_pipeline.metrics.table import make_metric
from rag_eval_pipeline.options import parse_options
from rag_eval_pipeline.records import digest
from rag_eval_pipeline.reports.files import DATA_KIND
from rag_eval_pipeline.reports.model import SuiteReport
from rag_eval_pipeline.stages.attempts.attempts import Attempts, Pool
from rag_eval_pipeline.stages.deciding.baselines import HeldTo
from rag_eval_pipeline.stages.results import ComparisonResult
from rag_eval_pipeline.stages.run_options import running_in_ci
from rag_eval_pipeline.stages.suite.plan import SuitePlan
from rag_eval_pipeline.stages.suite.suite import Suite
from rag_eval_pipeline.stages.workspace import Archive
from rag_eval_pipeline.store.attempts import Manifest
from rag_eval_pipeline.store.documents import read_document
from rag_eval_pipeline.store.ledger import Entry, Failure, Footing, Onset, Record, Terms
from rag_eval_pipeline.verdict.decide import Decision
from rag_eval_pipeline.verdict.gates import Gate, GateResult, Verdict
from rag_eval_pipeline.verdict.levels import gains_over
from rag_eval_pipeline.verdict.rounds import learned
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
    return dataclasses.replace(plan, metrics=metrics).gated_by([*gates, *implied])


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
    """The gates that the entry's run failed, as its report has them."""
    key = attempts.ledger.read(entry).reports.get(DATA_KIND)
    report = read_document(attempts.store, key, SuiteReport) if key else None
    return [gate for gate in (report.summary.gates if report else ()) if gate.verdict == "fail"]


# A commit's first parents are recorded back to an evaluated one, but no further than this.
_ANCESTORS_RECORDED = 50


def with_onsets(decision: Decision, held: HeldTo, commit: str) -> list[GateResult]:
    """The decision's gates. Each that failed says where its drop began."""
    history, bearings = held.history, held.bearings
    if not any(gate.verdict == "fail" for gate in decision.gates) or held.role == "monitor":
        return decision.gates
    if history is None or bearings is None or Commit.of_key(commit).sha is None:
        return decision.gates
    run = Recorded(commit, level_of(decision), learned(decision))
    failed = (gate for gate in decision.gates if gate.verdict == "fail")
    failures = {gate.name: Failure(gate.metric, gate.against) for gate in failed}
    return telling_onsets(decision.gates, onsets_of_new_run(history, bearings, run, failures))


def telling_onsets(gates: Iterable[GateResult], onsets: Mapping[str, Onset]) -> list[GateResult]:
    return [
        replace(gate, since=onset.since, unevaluated=onset.unevaluated)
        if (onset := onsets.get(gate.name))
        else gate
        for gate in gates
    ]


def footing_of(
    archive: Archive,
    repository: Repository | None,
    commit: Commit,
    held: HeldTo,
    decision: Decision,
    graph: GraphFacts,
) -> Footing:
    footing, history, bearings = Footing(steadiness=learned(decision)), held.history, held.bearings
    footing.branch = bearings.place.branch if bearings else ""
    if history is None or bearings is None or not commit.reproducible or decision.yardstick.limited:
        return footing
    ancestors = history.ancestors(commit.key)[:_ANCESTORS_RECORDED]
    reached = next((at for at, sha in enumerate(ancestors, 1) if sha in held.standings), None)
    footing.previous = bearings.bar.previous
    footing.tree, footing.follows = history.tree(commit.key), ancestors[:reached]
    footing.is_shared = running_in_ci() or _is_pushed(repository, commit.key, footing.branch)
    if not isinstance(held.baseline, Pool | None):
        # A committed baseline takes history's place.
        return footing
    level = level_of(decision)
    footing.level, footing.saw_drift = archive.put([level]), bool(level.drifted)
    pairing = decision.baseline
    if pairing and (pairing.before.was_down or not held.standing(pairing.before.name).usable):
        footing.baseline_level = archive.put([level_of_baseline(pairing, level)])
    names = [DIFF, *(metric.name for metric in decision.yardstick.metrics)]
    marks = {
        anchor.commit: anchor.holds(names) for anchor, _ in held.anchors if held.role == "main"
    }
    if held.baseline:
        # A backfill or an acceptance can make the baseline an anchor afterwards.
        marks[held.baseline.commit] = set(names)
    footing.gained = gains_over(decision, marks.items())
    if beaten := [sha for sha in marks if DIFF in marks[sha] and graph.gains(sha, commit.key)]:
        footing.gained[DIFF] = beaten
    return footing


def _is_pushed(repository: Repository | None, sha: str, branch: str) -> bool:
    """Without a remote, this clone's branch is the team's."""
    remote = repository.remote() if repository else None
    tip = repository.resolve(f"refs/remotes/{remote}/{branch}") if repository and remote else None
    return repository is None or tip is None or repository.merge_base(sha, tip) == sha


def answer_earlier_failures(
    attempts: Attempts, commit: Commit, held: HeldTo, verdict: Verdict, result: ComparisonResult
) -> None:
    """Overturn the commit's earlier failures that this run disproves; say if others stand."""
    standing = held.standings.get(commit.key)
    if standing is None or not standing.failed or held.role == "monitor":
        return
    new = Record(timestamp=datetime.now(UTC), attempt=result.attempt, baseline=result.baseline_sha)
    new.terms, names = result.terms, {gate.name for gate in result.gates}
    result.overturns = [
        failure.name
        for failure in overturned(standing, verdict, held.role, new)
        # An entry of format 1 does not name its gates, but its report does.
        if standing.record(failure).terms
        or all(gate.name in names for gate in failed_gates(attempts, failure))
    ]
    if len(result.overturns) < len(standing.failures):
        result.notices.append(
            "An earlier run of this commit failed, and it still counts as failed. Only new replies "
            "that pass the same gates, on the same cases and target, overturn that; or: "
            f"rag-eval baseline accept {commit.key[:10]} --reason '…'."
        )
