"""rag-eval bisect: finds the first commit that fails a gate against a good one."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import click
import msgspec

from rag_eval_pipeline.cli import shared
from rag_eval_pipeline.cli.summary import STYLES, show_cases, show_gates
from rag_eval_pipeline.commands.ranking import head_to_head
from rag_eval_pipeline.credentials import redact
from rag_eval_pipeline.errors import ConfigError, RagEvalError, StoreError, suggest
from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.reports.ranking import HeadToHead
from rag_eval_pipeline.reports.wording import one_line
from rag_eval_pipeline.stages.attempts.attempts import Attempts, Pool
from rag_eval_pipeline.stages.evaluation import Evaluation
from rag_eval_pipeline.verdict.gates import GateResult, Verdict, worst


class BisectStep(msgspec.Struct, kw_only=True):
    commit: str
    subject: str
    # Against GOOD, on the gates that are followed. "error" is a commit that was stepped over.
    verdict: Verdict
    # Whether the target was asked, or stored replies were enough.
    asked: bool
    message: str = ""


class Bisection(msgspec.Struct, kw_only=True):
    format: int = 1
    good: str
    bad: str
    commits: int
    first_bad: str
    subject: str
    # Commits just before `first_bad` that could not be evaluated: any of them may be the first.
    untested: list[str]
    # Commits before it that did not fail, but did not pass either. Oldest first.
    inconclusive: list[str]
    # Commits whose target was asked, GOOD and BAD included.
    evaluations: int
    steps: list[BisectStep]
    # For each suite with a gate that is followed: `first_bad` against GOOD.
    suites: dict[str, HeadToHead]
    notes: list[str]


def find_first_bad(
    evaluation: Evaluation,
    good: Commit,
    bad: Commit,
    gates: Collection[str] = (),
    on_step: Callable[[BisectStep], None] = lambda step: None,
) -> Bisection:
    """`gates` are names of gates or metrics. By default: the blocking gates that BAD fails."""
    line = _commits_between(evaluation, good, bad)
    search = _Bisector(evaluation, good, on_step)
    search.start(bad, gates)
    # line[low] is the last commit known not to fail, and line[high] the first known to.
    low, high, stored = -1, len(line) - 1, search.stored_commits()
    while untried := [at for at in range(low + 1, high) if line[at] not in search.steps]:
        at = _next(untried, (low + high) / 2, [at for at in untried if line[at] in stored])
        verdict = search.test(Commit(line[at]))
        if verdict == "fail":
            high = at
        elif verdict != "error":
            low = at
    first, verdicts = line[high], {sha: step.verdict for sha, step in search.steps.items()}
    passed = max((at for at in range(high) if verdicts.get(line[at]) == "pass"), default=-1)
    return Bisection(
        good=good.key,
        bad=bad.key,
        commits=len(line),
        first_bad=first,
        subject=search.steps[first].subject,
        untested=line[low + 1 : high],
        inconclusive=[
            sha for sha in line[passed + 1 : high] if verdicts.get(sha) == "inconclusive"
        ],
        evaluations=len(search.asked),
        steps=list(search.steps.values()),
        suites={name: search.results[first][name] for name in search.followed},
        notes=[*dict.fromkeys(search.notes), *_about_a_merge(evaluation, first)],
    )


def _next(untried: Sequence[int], middle: float, stored: Sequence[int]) -> int:
    """The commit to try next: one with a stored run if there is any, since that costs nothing."""
    if stored:
        return min(stored, key=lambda at: abs(at - middle))
    # Commits that do not start are often neighbours, so halve the longest untried stretch.
    stretches: list[list[int]] = []
    for at in untried:
        if stretches and stretches[-1][-1] == at - 1:
            stretches[-1].append(at)
        else:
            stretches.append([at])
    longest = max(stretches, key=len)
    return longest[len(longest) // 2]


def _commits_between(evaluation: Evaluation, good: Commit, bad: Commit) -> list[str]:
    """BAD's first-parent history after GOOD, oldest first."""
    repository = evaluation.required_repository()
    if good.dirty or bad.dirty:
        raise ConfigError("Uncommitted changes cannot be bisected.", "Name two commits.")
    if good == bad or repository.merge_base(good.key, bad.key) != good.key:
        raise ConfigError(
            f"GOOD ({good.key[:10]}) is not an ancestor of BAD ({bad.key[:10]}).",
            "Give the older commit first. In a shallow clone, fetch the history.",
        )
    span = f"{good.key}..{bad.key}"
    descendants = set(repository.run("rev-list", "--ancestry-path", span, "--").split())
    return [sha for sha in reversed(repository.first_parents(span)) if sha in descendants]


def _about_a_merge(evaluation: Evaluation, sha: str) -> list[str]:
    repository = evaluation.required_repository()
    parents = repository.parents(sha)
    base = repository.merge_base(*parents[:2]) if len(parents) > 1 else None
    if base is None:
        return []
    return [f"It is a merge. To search its branch: rag-eval bisect {base[:10]} {parents[1][:10]}"]


class _Bisector:
    def __init__(
        self, evaluation: Evaluation, good: Commit, on_step: Callable[[BisectStep], None]
    ) -> None:
        self._evaluation = evaluation
        self._good = good
        self._on_step = on_step
        self._pools: dict[tuple[str, Commit], Pool] = {}
        # Suite to the names of its gates that decide.
        self.followed: dict[str, set[str]] = {}
        self.steps: dict[str, BisectStep] = {}
        self.results: dict[str, dict[str, HeadToHead]] = {}
        self.asked: set[Commit] = set()
        self.notes: list[str] = []

    def start(self, bad: Commit, wanted: Collection[str]) -> None:
        """Follow the gates that GOOD does not fail and BAD does."""
        chosen = _chosen_gates(self._evaluation, wanted)
        at_good, at_bad = (self._gates(commit, chosen) for commit in (self._good, bad))
        broken = {(suite, gate.name) for suite, gate in at_good if gate.verdict == "fail"}
        self.notes += [f"'{name}' fails at GOOD too, so it was left out." for _, name in broken]
        others = [(suite, gate) for suite, gate in at_bad if (suite, gate.name) not in broken]
        failing = [(suite, gate) for suite, gate in others if gate.verdict == "fail"]
        if not failing:
            found = [f"{gate.name}: {gate.verdict}. {gate.message}" for _, gate in others]
            cause = f"BAD ({bad.key[:10]}) fails no gate against GOOD, so there is nothing to find."
            raise ConfigError(
                "\n  ".join([cause, *found, *self.notes]),
                "Pick an earlier GOOD, or add a gate that sees the change, such as 'max_worse'.",
            )
        blocking = [(suite, gate) for suite, gate in failing if gate.blocking or wanted]
        for suite, gate in blocking or failing:
            self.followed.setdefault(suite, set()).add(gate.name)
        self._record(self._good, "pass")
        self.test(bad)

    def stored_commits(self) -> set[str]:
        stored = []
        for name in self.followed:
            folder = "attempts" if self._evaluation.suites[name].plan.target else "graphs"
            keys = self._evaluation.open_store().keys(f"{folder}/{name}")
            stored.append({key.split("/")[2] for key in keys})
        return set.intersection(*stored)

    def test(self, commit: Commit) -> Verdict:
        try:
            gates = [gate for _, gate in self._gates(commit, self.followed)]
        except StoreError:
            raise
        except RagEvalError as error:
            return self._record(commit, "error", redact(str(error)))
        verdicts = [gate.verdict for gate in gates]
        verdict: Verdict = "fail" if "fail" in verdicts else worst(verdicts)
        telling = next(gate for gate in gates if gate.verdict == verdict)
        return self._record(commit, verdict, f"{telling.name}: {telling.message}")

    def _record(self, commit: Commit, verdict: Verdict, message: str = "") -> Verdict:
        subject = self._evaluation.required_repository().subject(commit.key)
        asked = commit in self.asked
        step = BisectStep(
            commit=commit.key, subject=subject, verdict=verdict, asked=asked, message=message
        )
        self.steps[commit.key] = step
        self._on_step(step)
        return verdict

    def _gates(self, commit: Commit, names: dict[str, set[str]]) -> list[tuple[str, GateResult]]:
        results = self.results.setdefault(commit.key, {})
        for suite in names.keys() - results.keys():
            scorer = self._evaluation.suites[suite].scorer()
            pools = (self._pool(scorer.attempts, end) for end in (self._good, commit))
            result = head_to_head(*((scorer, pool) for pool in pools))
            if result.errors:
                raise RagEvalError(result.errors[0])
            results[suite] = result
        return [
            (suite, gate)
            for suite in names
            for gate in results[suite].gates
            if gate.name in names[suite]
        ]

    def _pool(self, attempts: Attempts, commit: Commit) -> Pool:
        key = attempts.suite.plan.name, commit
        if key not in self._pools:
            # A run made on fewer cases may lack the cases that broke, so it is a last resort.
            pool, askable = attempts.stored_in_full(commit), not attempts.why_not_askable(commit)
            if pool is None and not askable and (pool := attempts.stored(commit)):
                self.notes.append(
                    f"The stored run of {commit.key[:10]} lacks some of today's cases, and the "
                    "commit cannot be asked again. It was compared on those that it has."
                )
            if pool is None and askable:
                self.asked.add(commit)
            self._pools[key] = pool = pool or attempts.ask_in_full(commit)
            self.notes += [warning for attempt in pool.attempts[:1] for warning in attempt.warnings]
        return self._pools[key]


def _chosen_gates(evaluation: Evaluation, wanted: Collection[str]) -> dict[str, set[str]]:
    chosen: dict[str, set[str]] = {}
    known, folded = set[str](), {name.casefold() for name in wanted}
    for suite, pipeline in evaluation.suites.items():
        # Every commit is scored on today's golden set, so a gate on that set says nothing.
        spellings = {
            gate.name: {gate.name, *([gate.metric.name] if gate.metric else [])}
            for gate in pipeline.scorer().suite.gates
            if any(rule.reads != "golden set" for rule in gate.rules)
        }
        for gate_name, names in spellings.items():
            known |= names
            if not folded or folded & {name.casefold() for name in names}:
                chosen.setdefault(suite, set()).add(gate_name)
    if not known:
        raise ConfigError(
            "There is no gate on a metric, so no commit can fail.",
            "Add one to the suite, such as: gates: [{metric: nDCG@10, max_drop: 0.02}].",
        )
    for name in wanted:
        if name.casefold() not in map(str.casefold, known):
            raise ConfigError(f"There is no gate '{name}'.", suggest(name, known))
    return chosen


@click.command()
@click.argument("good")
@click.argument("bad")
@shared.config_option
@shared.suite_option
@click.option("--gate", multiple=True, help="Follow only this gate, or this metric's gates.")
@shared.verdict_output_option
def bisect(
    good: str,
    bad: str,
    config: str | None,
    gate: tuple[str, ...],
    output: Path | None,
    **flags: Any,
) -> None:
    """Find the first commit after GOOD, up to BAD, that fails a gate against GOOD.

    Stored runs are reused, and commits that do not start are stepped over. The work tree is left
    alone. Exits 0 once it has an answer.
    """
    with shared.open_evaluation(config, **flags) as evaluation:
        ends = evaluation.commit(good), evaluation.commit(bad)
        found = find_first_bad(evaluation, *ends, gate, _show_step)
    show_answer(found)
    shared.say(f"To write its report: rag-eval run --commit {found.first_bad[:10]} --rescore")
    shared.emit_json(found, output)


def _show_step(step: BisectStep) -> None:
    skipped = step.verdict == "error"
    label = f"{'skipped' if skipped else step.verdict:<12}"
    source = "" if step.asked or skipped else " (stored)"
    style = "yellow" if skipped else STYLES[step.verdict]
    shared.say(f"{step.commit[:10]} {one_line(step.subject, 70)}{source}", label, style)
    if step.verdict in ("error", "inconclusive"):
        shared.say(f"    {one_line(step.message, 300)}")


def show_answer(found: Bisection) -> None:
    shared.say("")
    for name, result in found.suites.items():
        shared.say(f"{found.first_bad[:10]} against {found.good[:10]}", name, "bold")
        show_gates(gate for gate in result.gates if gate.verdict != "pass")
        show_cases("Worse", result.worse)
    label = "First commit known to fail:" if found.untested else "First bad commit:"
    shared.say(f"{found.first_bad} {found.subject}", label, "bold red")
    if found.untested:
        shared.show_warning(
            "The commits just before it could not be evaluated, so the fault may have come with "
            f"any of them: {', '.join(sha[:10] for sha in found.untested)}."
        )
    if found.inconclusive:
        shared.show_warning(
            "Commits before it were inconclusive, so the drop may have begun earlier: "
            f"{', '.join(sha[:10] for sha in found.inconclusive)}. Each step above says "
            "what would settle it."
        )
    for note in found.notes:
        shared.say(note)
    reused = sum(not step.asked and step.verdict != "error" for step in found.steps)
    shared.say(
        f"Commits searched: {found.commits:,}. Evaluations: {found.evaluations:,}. "
        f"Stored runs reused: {reused:,}."
    )
