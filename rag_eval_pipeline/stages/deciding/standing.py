"""What a run leaves in the ledger, so that `history` can place it without its replies."""

from datetime import UTC, datetime

from msgspec.structs import replace

from rag_eval_pipeline.git import Commit, Repository
from rag_eval_pipeline.graph.summary import DIFF, GraphFacts
from rag_eval_pipeline.history.levels import Recorded, level_of
from rag_eval_pipeline.history.standings import overturned
from rag_eval_pipeline.stages.attempts.attempts import Attempts, Pool
from rag_eval_pipeline.stages.deciding.baselines import HeldTo
from rag_eval_pipeline.stages.deciding.terms import failed_gates
from rag_eval_pipeline.stages.results import ComparisonResult, Footing
from rag_eval_pipeline.stages.run_options import running_in_ci
from rag_eval_pipeline.stages.workspace import Archive
from rag_eval_pipeline.store.ledger import Failure, Record
from rag_eval_pipeline.verdict.decide import Decision
from rag_eval_pipeline.verdict.gains import gains_over
from rag_eval_pipeline.verdict.gates import GateResult, Verdict
from rag_eval_pipeline.verdict.rounds import learned

# A commit's first parents are recorded back to an evaluated one, but no further than this.
_ANCESTORS_RECORDED = 50


def with_onsets(decision: Decision, held: HeldTo, commit: str) -> list[GateResult]:
    """The decision's gates. Each that failed says where its drop began."""
    history, bearings = held.history, held.bearings
    if not any(gate.verdict == "fail" for gate in decision.gates) or held.role == "monitor":
        return decision.gates
    if history is None or bearings is None or Commit.of_key(commit).sha is None:
        return decision.gates
    run, found = Recorded(commit, level_of(decision), learned(decision)), []
    for gate in decision.gates:
        if gate.verdict == "fail":
            failure = Failure(gate.metric, gate.against)
            onset = history.onset(
                commit, run, gate.name, failure, bearings.bar.previous, bearings.replay
            )
            gate = replace(gate, since=onset.since, unevaluated=onset.unevaluated)
        found.append(gate)
    return found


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
    footing.level = archive.put([level_of(decision)])
    names = [DIFF, *(metric.name for metric in decision.yardstick.metrics)]
    marks = [(anchor.commit, anchor.holds(names)) for anchor, _ in held.anchors]
    if held.role != "main" and held.baseline:
        marks = [(held.baseline.commit, set(names))]
    footing.gained = gains_over(decision, marks)
    if beaten := [sha for sha, holds in marks if DIFF in holds and graph.gains(sha, commit.key)]:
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
    """Overturn those of the commit's failures that this run disproves, and own up to the rest."""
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
