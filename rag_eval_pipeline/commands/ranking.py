"""Sets suites, variants or commits against each other, without touching their standing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any, cast

from rag_eval_pipeline.commands.exporting import writing
from rag_eval_pipeline.errors import (
    ConfigError,
    InputError,
    RagEvalError,
    StoreError,
    counted,
    suggest,
)
from rag_eval_pipeline.git import Commit
from rag_eval_pipeline.metrics.base import SPENT, Metric
from rag_eval_pipeline.metrics.checks.metric import CHECKS
from rag_eval_pipeline.metrics.table import make_metric
from rag_eval_pipeline.records import digest
from rag_eval_pipeline.reports.ranking import (
    CaseChange,
    Contender,
    HeadToHead,
    SideRanking,
    ranking_html,
)
from rag_eval_pipeline.stages.attempts.attempts import Attempts, Pool
from rag_eval_pipeline.stages.deciding.baselines import HeldTo
from rag_eval_pipeline.stages.deciding.comparison import confirm_verdict, reach_verdict
from rag_eval_pipeline.stages.deciding.scorer import Scorer, todays_yardstick
from rag_eval_pipeline.stages.deciding.sides import Contest
from rag_eval_pipeline.stages.deciding.unlabelled import Stored
from rag_eval_pipeline.stages.evaluation import Evaluation
from rag_eval_pipeline.stages.pipeline import Pipeline
from rag_eval_pipeline.stages.suite.plan import SuitePlan, plan_suites
from rag_eval_pipeline.store.base import Store
from rag_eval_pipeline.store.ledger import Standing
from rag_eval_pipeline.verdict.comparison import Pairing, Side, Yardstick
from rag_eval_pipeline.verdict.decide import Decision
from rag_eval_pipeline.verdict.gates import Gate, worst
from rag_eval_pipeline.verdict.leaders import Field, rank
from rag_eval_pipeline.verdict.summary import Latency, summarize_latency

# Shown beside the suite's metrics wherever the replies tell them.
_SPENDING = ("cost", "input_tokens", "output_tokens")


@dataclass(frozen=True)
class _Scored:
    scorer: Scorer
    pool: Pool
    side: Side
    # By the last side's gates, with no baseline.
    decision: Decision


def rank_sides(given: Mapping[str, tuple[Scorer, Pool]], chosen: str | None) -> SideRanking | None:
    """Score all sides by the last side's cases and metrics. None for suites with only a graph.

    `chosen` names the metric that orders the sides. The default is the first metric on which they
    differ, and gated metrics come first.
    """
    if not all(pool.attempts for _, pool in given.values()):
        return None
    last, last_pool = list(given.values())[-1]
    yardstick = todays_yardstick(last, last_pool)
    extras = _extra_metrics(yardstick, chosen)
    widened = replace(yardstick, metrics=[*yardstick.metrics, *extras])
    # A sweep is expected to hold bad settings, so of its gates only those on checks block.
    gates = [
        _only_warning(gate) if not gate.metric or gate.metric.name != CHECKS else gate
        for gate in last.suite.gates
    ]
    scored = {}
    for name, (scorer, pool) in given.items():
        own = scorer.side(pool, yardstick)
        decision = reach_verdict(Contest(last, pool, HeldTo("chosen")), yardstick, own, None, gates)
        scored[name] = _Scored(
            scorer, pool, scorer.side(pool, _at_own_prices(widened, scorer)), decision
        )
    sides = {name: own.side for name, own in scored.items()}
    fields = {
        metric.name: field for metric in widened.metrics if (field := rank(metric, widened, sides))
    }
    if not fields:
        return None
    metric = _named(chosen, fields) if chosen else _deciding(fields, last)
    first, settings = fields[metric], _differing_settings(sides)
    # The sides were timed at different moments, so a test would mostly see the machine's load.
    tested = [metric.name for metric in widened.metrics if metric.family != "speed"]
    return SideRanking(
        metric=metric,
        best=first.best,
        tied=first.at("tied"),
        sides={
            name: _contender(scored[name], settings[name], yardstick)
            for name in dict.fromkeys([*first.sides, *sides])
        },
        metrics={name: fields[name] for name in (metric, "cost", *tested) if name in fields},
        verdict=worst(own.decision.verdict for own in scored.values()),
        warnings=list(_warnings(scored, yardstick, fields)),
        errors=[
            f"{name}: {error}" for name, own in scored.items() for error in own.decision.errors
        ],
    )


def check_metric(chosen: str | None, scorer: Scorer) -> None:
    """Raise for a metric that cannot order the sides, before any of them is asked."""
    if chosen:
        known = [metric.name for metric in scorer.suite.metrics]
        _named(chosen, dict.fromkeys([*known, "latency_ms", *_SPENDING]))


def publish_page(
    store: Store,
    title: str,
    ranking: SideRanking,
    names: Sequence[str],
    result: HeadToHead | None,
    file: Path | None,
) -> None:
    """Write the page to `file`, or else to the store, and note where it is in `ranking`.

    `names` are the sides in the order given, and `result` is the gates' verdict on two sides.
    If the store can only be read, the page is lost, but the comparison still stands.
    """
    page = ranking_html(title, ranking, names, result)
    if file:
        with writing(file, "Give --html a file that can be written.") as draft:
            draft.write_bytes(page)
        ranking.page = str(file.resolve())
        return
    sides = [(ranking.sides[name].suite, ranking.sides[name].commit) for name in names]
    key = f"comparisons/{title}-{digest(sides)[:12]}.html"
    try:
        store.put_rebuildable(key, page)
        ranking.page = store.location(key)
    except StoreError as error:
        ranking.warnings.append(
            f"The page was not stored. {error.cause} --html writes it to a file."
        )


def _only_warning(gate: Gate) -> Gate:
    return replace(gate, config=gate.config.model_copy(update={"blocking": False}))


def _extra_metrics(yardstick: Yardstick, chosen: str | None) -> list[Metric[Any]]:
    names = [*_SPENDING, *["latency_ms"] * ((chosen or "").casefold() == "latency_ms")]
    listed = {metric.name for metric in yardstick.metrics}
    return [make_metric(name) for name in names if name not in listed]


def _at_own_prices(yardstick: Yardstick, scorer: Scorer) -> Yardstick:
    """Prices describe a side's model, so another side's must not stand in for them."""
    metrics = [
        scorer.suite.plan.metrics.get("cost") or make_metric("cost")
        if metric.name == "cost"
        else metric
        for metric in yardstick.metrics
    ]
    return replace(yardstick, metrics=metrics)


def _named(chosen: str, known: Mapping[str, object]) -> str:
    for name in known:
        if name.casefold() == chosen.casefold():
            return name
    raise ConfigError(f"--metric: the sides have no scores on '{chosen}'.", suggest(chosen, known))


def _deciding(fields: Mapping[str, Field], scorer: Scorer) -> str:
    # A broken check is shown as a failed gate. It says little about which side is best.
    gated = {gate.metric.name for gate in scorer.suite.gates if gate.metric}
    spending = {"latency_ms", *_SPENDING}

    def preference(name: str) -> tuple[bool, ...]:
        return name in spending, not fields[name].differs, name == CHECKS, name not in gated

    return min(fields, key=preference)


def _contender(scored: _Scored, settings: dict[str, Any], yardstick: Yardstick) -> Contender:
    failed = [gate for gate in scored.decision.gates if gate.verdict == "fail"]
    repository, key = scored.scorer.workspace.repository, scored.pool.commit
    return Contender(
        suite=scored.scorer.suite.plan.name,
        commit=key,
        subject=repository.subject(key.removesuffix("-dirty")) if repository else "",
        settings=settings,
        latency_ms=_latency(scored, yardstick),
        failed_gates={gate.name: gate.message for gate in failed},
        broke_checks=any(gate.metric == CHECKS and gate.blocking for gate in failed),
    )


def _latency(scored: _Scored, yardstick: Yardstick) -> Latency | None:
    attempts = map(scored.scorer.attempts.replies, scored.pool.attempts)
    by_case = (own for replies in attempts for own in replies.of(yardstick.cases).values())
    return summarize_latency(outcome for own in by_case for outcome in own)


def _differing_settings(sides: Mapping[str, Side]) -> dict[str, dict[str, Any]]:
    flat = {name: dict(_flattened(side.settings)) for name, side in sides.items()}
    first = next(iter(flat.values()))
    keys = dict.fromkeys(key for own in flat.values() for key in own)
    differing = [
        key for key in keys if any(own.get(key) != first.get(key) for own in flat.values())
    ]
    return {name: {key: own.get(key) for key in differing} for name, own in flat.items()}


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _warnings(
    scored: Mapping[str, _Scored], yardstick: Yardstick, fields: Mapping[str, Field]
) -> Iterator[str]:
    for name, own in scored.items():
        if unasked := len(yardstick.cases) - len(own.side.replies):
            yield f"{name} was not asked {counted(unasked, 'case')}, so no side is ranked on those."
        for warning in own.decision.warnings:
            yield f"{name}: {warning}"
        if borrowed := own.pool.attempts[0].borrowed:
            yield f"{name}: {borrowed}"
    for metric in yardstick.metrics:
        field = fields.get(metric.name)
        if field and field.left_out:
            left_out = counted(field.left_out, "case")
            yield f"{metric.name} leaves out {left_out} that it cannot score on every side."
        elif field is None and metric.family != "speed":
            yield f"{metric.name} is not compared: it scores no case on every side."
    for (name, first), (other_name, other) in combinations(scored.items(), 2):
        if first.side.settings != other.side.settings and first.side.replies == other.side.replies:
            yield (
                f"{name} and {other_name} gave the same reply to every case. Check that the "
                "settings in which they differ reach the system."
            )


# From the names that `compare` is given to sides with replies.

# Each side's name, with its suite and commit, in the order given.
LineUp = list[tuple[str, Scorer, Commit]]


def line_ups(evaluation: Evaluation, names: Sequence[str]) -> dict[str, LineUp]:
    """By the suite whose cases, metrics and gates apply.

    Suites and variants make one line-up, under the last one's name. Commits make one for each
    suite. A single name stands for that suite with all its variants.
    """
    plans = plan_suites(evaluation.config, evaluation.options.suite, variants=True)
    found = _family(plans, names[0]) if len(names) == 1 else [_find(plans, name) for name in names]
    distinct = {plan.name if plan else name for plan, name in zip(found, names, strict=False)}
    if len(names) > 2 and len(names) > len(distinct):
        raise ConfigError("A side is named twice.", "Name each side once.")
    if all(found):
        commit = evaluation.commit()
        pipelines = {plan.name: Pipeline(evaluation, plan) for plan in found if plan}
        sides = [(plan.name, pipelines[plan.name].scorer(), commit) for plan in found if plan]
        return {sides[-1][0]: sides}
    try:
        commits = [evaluation.commit(name) for name in names]
    except RagEvalError:
        if not any(found):
            raise
        unknown = names[found.index(None)]
        raise ConfigError(
            f"There is no suite or variant '{unknown}'.",
            suggest(unknown, [plan.name for plan in plans]),
        ) from None
    return {
        suite: [(name, pipeline.scorer(), at) for name, at in zip(names, commits, strict=True)]
        for suite, pipeline in evaluation.suites.items()
    }


def replies_of(name: str, scorer: Scorer, commit: Commit) -> Pool:
    """The stored replies if they are up to date; otherwise the target is asked."""
    attempts = scorer.attempts
    try:
        return (
            attempts.ask_in_full(commit) if _is_stale(attempts, commit) else attempts.ensure(commit)
        )
    except RagEvalError as error:
        raise RagEvalError(f"{name}: {error.cause}", error.remedy) from error


def _is_stale(attempts: Attempts, commit: Commit) -> bool:
    """Variants are edited between comparisons, and git does not see an untracked file change."""
    if not attempts.suite.plan.config.variants or commit != attempts.workspace.work_tree:
        return False
    pool = attempts.stored(commit)
    if pool is None:
        return False
    # A file's replies are not in its fingerprint, and cost nothing to read again.
    recorded = attempts.suite.plan.recorded
    return recorded or pool.attempts[0].fingerprint != attempts.system(commit).fingerprint()


def _find(plans: Sequence[SuitePlan], name: str) -> SuitePlan | None:
    """The suite or variant with this full name, or else the variant with this short name."""
    if exact := next((plan for plan in plans if plan.name == name), None):
        return exact
    short = [plan for plan in plans if plan.variant and plan.variant == name]
    if len(short) > 1:
        raise ConfigError(
            f"Several suites have a variant '{name}'.",
            f"Give its full name, such as '{short[0].name}', or choose with --suite.",
        )
    return short[0] if short else None


def _family(plans: Sequence[SuitePlan], name: str) -> list[SuitePlan | None]:
    family: list[SuitePlan | None] = [plan for plan in plans if plan.entry == name]
    if len(family) < 2:
        entries = {plan.entry for plan in plans if plan.variant}
        advice = f" {suggest(name, entries)}" if entries else ""
        raise ConfigError(
            f"There is nothing to compare '{name}' with.",
            f"Name two or more commits, suites or variants, or one suite with 'variants'.{advice}",
        )
    return family


# The gates' verdict on two sides. It does not enter the ledger.


def head_to_head(first: Stored, second: Stored) -> HeadToHead:
    """Score both sides by the second side's cases and metrics, and let its gates decide."""
    (earlier, baseline), (scorer, pool) = first, second
    history = earlier.workspace.history(earlier.suite.plan.name)
    if Commit.of_key(baseline.commit).reproducible:
        standing = history.standings.get(baseline.commit, Standing())
        baseline = earlier.attempts.level(
            baseline.commit, standing, next(iter(pool.attempts), None)
        )
    yardstick, observer = todays_yardstick(scorer, pool), scorer.attempts.observer
    graph = None
    if observer:
        graph = observer.stored_facts(scorer.workspace.commit(pool.commit), baseline.commit)
    other_suite = None if earlier is scorer else earlier
    current, held = scorer.side(pool, yardstick), HeldTo("chosen", baseline=baseline)
    if other_suite is None:
        bearings = history.bearings(Commit.of_key(pool.commit))
        held.history, held.bearings = history, replace(bearings, line=[])
    contest = Contest(scorer, pool, held, other_suite)
    decision, asked = confirm_verdict(contest, yardstick, current, graph)
    pairing = cast(Pairing, decision.baseline)
    if yardstick.cases and not pairing.shared:
        raise InputError("The two sides share no case.", "Evaluate both on the same golden set.")
    if other_suite:
        pairing.comparison.against = other_suite.suite.plan.name
    worse = _changes(pairing, direction=1)
    # As in the report, a case that lost on any metric counts as worse.
    lost = {change.id for change in worse}
    return HeadToHead(
        verdict=decision.verdict,
        comparison=pairing.comparison,
        gates=decision.gates,
        errors=decision.errors,
        notices=[*decision.notices, *asked.notes],
        worse=worse,
        better=[change for change in _changes(pairing, -1) if change.id not in lost],
    )


def _changes(pairing: Pairing, direction: int) -> list[CaseChange]:
    """The cases that got worse (`direction` 1) or better (-1), the largest change first."""
    questions = {case.id: case.question for case in pairing.yardstick.cases}
    changes: dict[str, CaseChange] = {}
    largest: dict[str, float] = {}
    for metric in pairing.yardstick.metrics:
        if metric.family in SPENT:
            continue
        pairs = pairing.pairs(metric)
        for id_, old, new, drop in zip(
            pairs.ids, pairs.before, pairs.after, pairs.drops, strict=True
        ):
            if drop * direction > 0:
                change = changes.setdefault(id_, CaseChange(id_, questions[id_], {}))
                change.metrics[metric.name] = sum(old) / len(old), sum(new) / len(new)
                largest[id_] = max(abs(drop), largest.get(id_, 0))
    return sorted(changes.values(), key=lambda change: -largest[change.id])
