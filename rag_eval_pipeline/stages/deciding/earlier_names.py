"""A suite that is renamed keeps its history, so that renaming clears no failure."""

from rag_eval_pipeline.errors import LostError
from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.records import Request
from rag_eval_pipeline.stages.attempts.attempts import Attempts
from rag_eval_pipeline.stages.suite.plan import plan_suites
from rag_eval_pipeline.store.attempts import Manifest, finished_attempts
from rag_eval_pipeline.store.ledger import LEDGER


def carry_history_over(attempts: Attempts, commit: Commit, current: Manifest | None) -> list[str]:
    """Record in the ledger which earlier names the suite has. Returns notices.

    `formerly` names them. Without it, a new suite takes over the history of one that the
    configuration no longer has, if that asked the same target mostly the same questions.
    """
    ledger, plan = attempts.ledger, attempts.suite.plan
    if (formerly := plan.config.formerly) is not None:
        names = [name + plan.name.removeprefix(plan.entry) for name in formerly]
        if ledger.names[1 : len(names) + 1] != names or (not names and ledger.names[1:]):
            ledger.continue_from(names)
        return []
    every = (entry for standing in ledger.standings().values() for entry in standing.entries)
    if current is None or any(
        entry.state == "accepted" or (entry.role == "main" and entry.state == "pass")
        for entry in every
        if entry.suite == plan.name
    ):
        return []
    if not ledger.names[1:]:
        name, earlier = _likely_earlier_name(attempts, commit, current)
        if earlier is None:
            return []
        if earlier.target != current.target:
            return [
                f"The store has a history of these cases under '{name}', with other target "
                f"settings, and it was not used. If the suite was renamed, add: formerly: {name}"
            ]
        ledger.continue_from([name])
    name = ledger.names[1]
    return [
        f"The suite seems to have been renamed from '{name}', and is held to that history. To say "
        f"so, add 'formerly: {name}' to it; to start with none, 'formerly: []'."
    ]


def _likely_earlier_name(
    attempts: Attempts, commit: Commit, current: Manifest
) -> tuple[str, Manifest | None]:
    workspace, store = attempts.workspace, attempts.store
    stored = {key.split("/")[1] for key in store.keys(LEDGER)} if commit.sha else set()
    today = {Request.of(case).key for case in attempts.suite.cases}
    found = []
    for name in sorted(stored - {plan.name for plan in plan_suites(workspace.config)}):
        history = workspace.history(name)
        standings, line = history.listing.standings, history.bearings(commit).line
        evaluated = (sha for sha in line if sha in standings)
        sha = next((sha for sha in evaluated if standings[sha].usable), None)
        for attempt in finished_attempts(store, name, sha)[:1] if sha else ():
            try:
                then = {Request.of(case).key for case in attempts.archive.cases(attempt.cases)}
            except LostError:
                continue
            if 2 * len(then & today) > len(then):
                nearness = line.index(attempt.commit)
                found.append((attempt.target != current.target, nearness, name, attempt))
    return min(found, key=lambda candidate: candidate[:3])[2:] if found else ("", None)
