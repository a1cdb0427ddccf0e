"""Why a commit has the baseline that it has, or none, in words."""

from collections.abc import Mapping

from rag_eval_pipeline.git import Commit, Repository
from rag_eval_pipeline.history.reading import Bearings, History
from rag_eval_pipeline.store.ledger import Standing

_NEVER_RUN = Standing()
_FETCH = "Fetch the history (fetch-depth: 0 on GitHub, GIT_DEPTH: 0 on GitLab)."


def passed_over(
    bearings: Bearings, standings: Mapping[str, Standing], baseline: str
) -> dict[str, str]:
    """The commits between the start and the baseline, newest first, each with why it is none."""
    reasons = {}
    for sha in bearings.line[: bearings.line.index(baseline)] if baseline in bearings.line else ():
        standing = standings.get(sha, _NEVER_RUN)
        if standing.usable:
            reasons[sha] = "failed" if standing.failed else "compared only with a failed commit"
        else:
            reasons[sha] = "errored" if standing.entries else "not evaluated"
    return reasons


def is_first_on_branch(history: History, bearings: Bearings, commit: Commit) -> bool:
    """Whether nothing before this commit was ever evaluated on its watched branch."""
    if bearings.place.role != "main" or bearings.bar.previous:
        return False
    others = (
        sha
        for sha, standing in history.standings.items()
        if any(entry.role == "main" and entry.state != "error" for entry in standing.entries)
    )
    return all(sha == commit.key or commit.key in history.ancestors(sha) for sha in others)


def why_no_baseline(
    history: History, bearings: Bearings, repository: Repository | None, store: str
) -> str:
    """The likely cause, and its remedy."""
    line, standings = bearings.line, history.standings
    if failed := [sha for sha in line if standings.get(sha, _NEVER_RUN).failed]:
        return (
            "Every evaluated ancestor failed its gates. If that is the level to hold, run: "
            f"rag-eval baseline accept {failed[0][:10]} --reason '…'."
        )
    if repository is not None and repository.is_shallow():
        return f"This is a shallow clone, so earlier commits cannot be seen. {_FETCH}"
    if not line:
        return (
            f"Git names none: {bearings.place.description}. Check 'repo' and 'branches', or give "
            "--baseline."
        )
    wanted = f"{line[0][:10]} ({bearings.place.description})"
    if not standings:
        return (
            f"The store at {store} holds no earlier run of this suite, so it may not persist "
            f"between jobs. Use a bucket or a cache, and evaluate {wanted}."
        )
    return (
        f"Neither {wanted} nor an ancestor has a complete run in {store}. Evaluate it, and check "
        "that every job uses the same, persistent store."
    )


def too_shallow(history: History, bearings: Bearings, repository: Repository | None) -> str:
    """Why this clone may not see all that its watched branch has earned. Empty if it does."""
    if repository is None or bearings.bar.accepted or not repository.is_shallow():
        return ""
    unplaced = (
        sha
        for sha, standing in history.standings.items()
        if sha not in bearings.replay.rows and any(run.role == "main" for run in standing.earned)
    )
    if (sha := next((sha for sha in unplaced if not repository.resolve(sha)), None)) is None:
        return ""
    return (
        f"This clone is too shallow to place {sha[:10]}, which was evaluated on a watched branch. "
        f"A shallow clone can miss the level to hold. {_FETCH}"
    )
