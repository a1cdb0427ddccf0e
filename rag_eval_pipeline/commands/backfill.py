"""Which commits of a range still need a run, and for which suites."""

from dataclasses import dataclass, field

from rag_eval_pipeline.errors import ConfigError
from rag_eval_pipeline.git import Commit, GitError
from rag_eval_pipeline.stages.evaluation import Evaluation
from rag_eval_pipeline.store.ledger import Ledger


@dataclass
class Pending:
    commit: Commit
    subject: str
    suites: list[str] = field(default_factory=list)
    # Suites that cannot be asked at this commit, each with the reason.
    refused: dict[str, str] = field(default_factory=dict)


def plan_backfill(evaluation: Evaluation, span: str, last: int | None = None) -> list[Pending]:
    """The first-parent commits of `span`, oldest first. An evaluated one has no suites."""
    repository = evaluation.required_repository()
    try:
        commits = repository.first_parents(span, limit=last)
    except GitError:
        raise ConfigError(
            f"Git cannot read '{span}' as a range of commits.",
            "Write it as OLD..NEW, such as v1.0..main, and fetch both ends.",
        ) from None
    if not commits:
        raise ConfigError(
            f"The range '{span}' holds no commit.", "Write it as OLD..NEW; OLD itself is left out."
        )
    planned = [Pending(Commit(sha), repository.subject(sha)) for sha in reversed(commits)]
    for name, pipeline in evaluation.suites.items():
        # Bad cases or gates would fail every commit alike.
        attempts, observer = pipeline.scorer().attempts, pipeline.observer
        standings = Ledger(evaluation.open_store(), name).standings()
        done = {sha for sha, standing in standings.items() if standing.decisive}
        waiting = [one for one in planned if one.commit.key not in done]
        for one in waiting:
            why = attempts.why_not_askable(one.commit)
            if why := why or (observer.why_todays(one.commit) if observer else None):
                one.refused[name] = why
            else:
                one.suites.append(name)
        past = [one for one in waiting if one.commit != evaluation.work_tree]
        if past and all(name in one.refused for one in past):
            raise ConfigError(
                f"'{name}' cannot be evaluated at a past commit such as "
                f"{past[-1].commit.key[:10]}: {past[-1].refused[name]}",
                "Pick other suites with --suite." if len(evaluation.suites) > 1 else "",
            )
    return planned
