"""The `comparison` step, and the one function that takes stored replies to `decide`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from rag_eval_pipeline.errors import counted, some_of
from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.graph.summary import GraphCensus, GraphFacts
from rag_eval_pipeline.records import Case, digest
from rag_eval_pipeline.reports.case_rows import earlier_row
from rag_eval_pipeline.stages.attempts.attempts import Attempts, Pool
from rag_eval_pipeline.stages.deciding.baselines import HeldTo, ask_what_is_missing
from rag_eval_pipeline.stages.deciding.confirming import AskedAgain, ask_again
from rag_eval_pipeline.stages.deciding.recording import (
    answer_earlier_failures,
    footing_of,
    former_gates,
    terms_of,
    with_onsets,
)
from rag_eval_pipeline.stages.deciding.scorer import Scorer, adopt_layers
from rag_eval_pipeline.stages.deciding.sides import Contest, Remarks, sides_of
from rag_eval_pipeline.stages.deciding.unlabelled import unlabelled_results
from rag_eval_pipeline.stages.results import ComparisonResult, ScoresResult, changes_table
from rag_eval_pipeline.stages.run_options import running_in_ci
from rag_eval_pipeline.store.attempts import Manifest, manifest_key
from rag_eval_pipeline.verdict.changes import reply_changes
from rag_eval_pipeline.verdict.comparison import Side, Yardstick
from rag_eval_pipeline.verdict.decide import Decision, Unlabelled, decide
from rag_eval_pipeline.verdict.diagnosis import diagnose
from rag_eval_pipeline.verdict.gates import Gate
from rag_eval_pipeline.verdict.patterns.search import find_patterns


def reach_verdict(
    contest: Contest,
    yardstick: Yardstick,
    current: Side,
    graph: GraphFacts | None = None,
    gates: Sequence[Gate] | None = None,
) -> Decision:
    """From the stored replies alone. `current` is the contest's pool, scored.

    `gates` take the place of the suite's.
    """
    return _Deciding(contest, yardstick, current, graph, gates).conclude()


def confirm_verdict(
    contest: Contest, yardstick: Yardstick, current: Side, graph: GraphFacts | None
) -> tuple[Decision, AskedAgain]:
    """As `reach_verdict`, after asking again where the suite confirms."""
    deciding = _Deciding(contest, yardstick, current, graph)
    asked = ask_again(contest, yardstick, deciding.so_far)
    decision = deciding.conclude(asked.calls)
    decision.notices.extend(asked.notices)
    return decision, asked


@dataclass
class _Deciding:
    """Every command that compares stored replies comes through here."""

    contest: Contest
    yardstick: Yardstick
    current: Side
    graph: GraphFacts | None
    gates: Sequence[Gate] | None = None
    # The last decision, with the number of calls that had been made by then.
    _last: tuple[int, Decision, Remarks] | None = None

    def so_far(self, calls: int) -> Decision:
        return self._after(calls)[0]

    def conclude(self, calls: int = 0) -> Decision:
        contest, yardstick, (decision, said) = self.contest, self.yardstick, self._after(calls)
        held, attempts = contest.held, contest.scorer.attempts
        if found := unlabelled_results(contest, decision, said):
            decision = self._decide(said, found)
        if decision.baseline:
            change, before = decision.baseline.comparison, decision.baseline.before
            change.because, change.passed_over = held.because, held.passed_over
            change.replies = reply_changes(yardstick.cases, before.replies, self.current.replies)
            if isinstance(held.baseline, Pool) and contest.other_suite is None:
                both = (*held.baseline.attempts[:1], *contest.pool.attempts[:1])
                change.documents_changed = _with_changed_documents(attempts, both, yardstick.cases)
        notices = [*held.notices, *said.notices, *_drift_notices(decision), *decision.notices]
        return replace(
            decision,
            gates=with_onsets(decision, held, contest.pool.commit),
            warnings=list(dict.fromkeys([*decision.warnings, *said.warnings])),
            notices=list(dict.fromkeys(notices)),
        )

    def _after(self, calls: int) -> tuple[Decision, Remarks]:
        if self._last is None or self._last[0] != calls:
            said = Remarks([], [])
            self._last = calls, self._decide(said), said
        return self._last[1:]

    @cached_property
    def _former_gates(self) -> Sequence[Gate] | None:
        held = self.contest.held
        has_history = held.line and held.role != "monitor"
        return former_gates(self.contest.scorer.attempts, held) if has_history else None

    def _decide(self, said: Remarks, unlabelled: Unlabelled | None = None) -> Decision:
        scorer, gates = self.contest.scorer, self.gates
        sides, binds = sides_of(self.contest, self.yardstick, self.current, said)
        return decide(
            scorer.suite.gates_with(self.yardstick.metrics) if gates is None else gates,
            *(sides.yardstick, sides.current, sides.baseline, sides.anchors),
            watched=binds,
            strict=scorer.workspace.options.strict,
            graph=self.graph,
            former_gates=self._former_gates,
            unlabelled_results=unlabelled,
            unknown=self.contest.held.unknown,
        )


def _drift_notices(decision: Decision) -> Iterator[str]:
    drifted = {id_ for pairing in decision.pairings for id_ in pairing.before.drifted}
    if ids := [case.id for case in decision.yardstick.cases if case.id in drifted]:
        yield (
            f"Drift: on {counted(len(ids), 'case')}, such as {some_of(ids)}, an earlier commit now "
            "answers otherwise than when it was evaluated. Something outside the repository has "
            "changed, such as a hosted model. This commit is held to the newer replies."
        )


def compare_commit(
    scorer: Scorer, commit: Commit, layers: Sequence[ScoresResult], census: GraphCensus | None
) -> ComparisonResult:
    """A graph that could not be read has no `census`, and costs only its own gates."""
    attempts = scorer.attempts
    attempt, yardstick = adopt_layers(scorer, layers)
    held = ask_what_is_missing(attempts, commit, attempt)
    pool = attempts.pool(attempt) if attempt else Pool(commit.key)
    before = held.baseline if isinstance(held.baseline, Pool) else None
    pool = held.attempts_to_decide(pool)
    baseline_sha = before.commit if before else None
    graph = attempts.observer.facts(census, baseline_sha) if attempts.observer else GraphFacts()
    current = scorer.side(pool, yardstick, every_case=True)
    decision, asked = confirm_verdict(Contest(scorer, pool, held), yardstick, current, graph)
    result = ComparisonResult(
        attempt=attempt.id if attempt else None,
        baseline_sha=baseline_sha,
        graph=graph.summary,
        role=held.role,
        gates=decision.gates,
        errors=decision.errors,
        inherited=decision.inherited,
        notes=[*_pooling_notes(pool), *asked.notes, *_drift_notes(scorer, held, decision)],
        footing=footing_of(
            scorer.archive, scorer.workspace.repository, commit, held, decision, graph
        ),
        extra_calls=asked.calls,
        notices=decision.notices,
        voided=decision.voided,
        terms=terms_of(scorer.suite, attempt, yardstick.labels, held),
        warnings=list(graph.summary.warnings) if graph.summary else [],
    )
    result.warnings += [*decision.warnings, *(_baseline_warnings(before) if before else ())]
    is_green = decision.verdict in ("pass", "inconclusive")
    if is_green and held.cut_off and scorer.suite.plan.awaiting_baseline:
        result.errors.append(f"{held.cut_off} --allow-no-baseline lets a run pass without it.")
    elif is_green and not yardstick.limited:
        answer_earlier_failures(attempts, commit, held, decision.verdict, result)
    if (pairing := decision.baseline) is None:
        _note_no_baseline(scorer, held, decision, result)
    elif attempt:
        result.baseline = pairing.comparison
        failed = {gate.against for gate in decision.gates if gate.verdict == "fail"}
        anchor = max(
            decision.anchors, key=lambda anchor: anchor.before.name in failed, default=None
        )
        result.anchor = anchor.comparison if anchor else None
        if not pairing.shared:
            result.notices.append("No case is shared with the baseline, so nothing was compared.")
        then = before.attempts[0] if before and before.attempts else attempt
        causes = diagnose(yardstick, pairing.before, scorer.context(then).documents)
        result.earlier_rows = scorer.archive.put(
            earlier_row(case, pairing.before, yardstick, causes.get(case.id))
            for case in yardstick.cases
            if case.id in pairing.before.replies
        )
        earlier = then if before and before.attempts else None
        result.baseline_attempt = (
            manifest_key(then.suite, then.commit, then.id) if earlier else None
        )
        corpora = (scorer.context(side).documents for side in (earlier, attempt))
        result.patterns = find_patterns(pairing, decision.gates, *corpora)
        result.table = changes_table(map(pairing.pairs, yardstick.metrics))
    return result


def _drift_notes(scorer: Scorer, held: HeldTo, decision: Decision) -> Iterator[str]:
    plan, has_fallen = (
        scorer.suite.plan,
        any(g.verdict == "fail" and g.against for g in decision.gates),
    )
    if has_fallen and not (plan.follows_commit or held.is_own or held.nights):
        yield (
            "The baseline cannot be asked today, so this commit cannot be told apart from a change "
            "outside it, such as a hosted model's. 'launch' or `rag-eval run --monitor` can."
        )


def _with_changed_documents(
    attempts: Attempts, both: Sequence[Manifest], cases: Sequence[Case]
) -> list[str]:
    """The cases whose labels may no longer be true, so that a person should look at them."""
    if len({attempt.corpus for attempt in both if attempt.corpus}) < 2:
        return []
    old, new = (
        {
            attempts.replies(attempt).translation.renames.get(document.id, document.id): digest(
                document.text
            )
            for document in attempts.archive.documents(attempt.corpus)
        }
        for attempt in both
    )
    return [
        case.id
        for case in cases
        if any(old.get(id_) != new.get(id_) for id_, grade in case.relevant.items() if grade > 0)
    ]


def _baseline_warnings(baseline: Pool) -> Iterator[str]:
    if count := baseline.set_aside:
        yield f"At the baseline, earlier attempts were set aside with --fresh: {count}."
    yield from (
        f"At the baseline: {attempt.borrowed}"
        for attempt in baseline.attempts[:1]
        if attempt.borrowed
    )


def _pooling_notes(pool: Pool) -> Iterator[str]:
    if len(pool.attempts) > 1:
        yield (
            f"Gates and deltas pool this commit's {len(pool.attempts)} attempts as repeats; the "
            "means are the newest one's. --fresh sets earlier attempts aside."
        )
    if pool.set_aside:
        yield f"Earlier attempts at this commit were set aside with --fresh: {pool.set_aside}."


def _note_no_baseline(
    scorer: Scorer, held: HeldTo, decision: Decision, result: ComparisonResult
) -> None:
    waiting = scorer.suite.plan.awaiting_baseline
    if (
        held.anchors
        or held.cut_off
        or not (any(waiting) or any(gate.needs_baseline for gate in decision.held))
    ):
        return
    if held.role == "monitor":
        result.notices.append("No baseline: later monitoring runs are held to this first one.")
    elif held.first_on_branch:
        result.notices.append(
            "No baseline: this store holds no earlier run of this branch, so the first complete "
            "one becomes its anchor. If every run says so, the store does not persist."
        )
    elif any(waiting) and running_in_ci() and not scorer.workspace.options.allow_no_baseline:
        result.errors.append(
            f"No baseline. {held.because} --allow-no-baseline lets a run pass without one."
        )
    else:
        result.notices.append(f"No baseline. {held.because}")
