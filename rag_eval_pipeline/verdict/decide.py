"""The one way to a verdict. It touches no store, repository or target."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from msgspec.structs import replace

from rag_eval_pipeline.credentials import redact
from rag_eval_pipeline.errors import counted, suggest
from rag_eval_pipeline.graph.summary import GraphFacts
from rag_eval_pipeline.records import Reply
from rag_eval_pipeline.verdict import fitness, notices, unlabelled
from rag_eval_pipeline.verdict.comparison import Pairing, Side, Yardstick
from rag_eval_pipeline.verdict.gates import (
    Gate,
    GateResult,
    Verdict,
    exit_code,
    overall_verdict,
    worst,
)
from rag_eval_pipeline.verdict.rules.checks import has_only_blind_filters, naming_broken_checks

_NO_BASELINE = Side("", (), {}, {})
_DOWN = (
    "The baseline, asked again today, has lost nearly all that it scored. Something that both "
    "commits need seems to be down, so this one cannot be judged. Run it again later."
)


@dataclass(frozen=True)
class Sides:
    """What is compared, all scored by one yardstick."""

    yardstick: Yardstick
    current: Side
    baseline: Side | None = None
    anchors: Sequence[Side] = ()


@dataclass(frozen=True)
class Unlabelled:
    """What is known of the results that no label covers."""

    # The documents that the baseline's corpus lacked.
    new_documents: Collection[str] = ()
    # The same sides under the assessor's labels, and how many of those each case got.
    assessed: Sides | None = None
    added: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Decision:
    # The gates that had something to hold, and each one's result.
    held: list[Gate]
    gates: list[GateResult]
    errors: list[str]
    warnings: list[str]
    # What the verdict does not cover, or rests on.
    notices: list[str]
    voided: fitness.Voided
    yardstick: Yardstick
    # The commit's side, and every pairing that a gate looked at.
    current: Side
    pairings: list[Pairing]
    # The commit against its baseline, if it has one.
    baseline: Pairing | None
    # On a watched branch, the commit against each anchor; off one, its baseline against each.
    anchors: list[Pairing]
    # Drops that the watched branch had before this one left it.
    inherited: list[str]

    @property
    def verdict(self) -> Verdict:
        return overall_verdict(self.gates, self.errors)

    @property
    def exit_code(self) -> int:
        return exit_code(self.verdict, self.gates)


def decide(
    gates: Sequence[Gate],
    yardstick: Yardstick,
    current: Side,
    baseline: Side | None = None,
    anchors: Sequence[Side] = (),
    *,
    watched: bool = True,
    strict: bool = False,
    graph: GraphFacts | None = None,
    former_gates: Sequence[Gate] | None = None,
    unlabelled_results: Unlabelled | None = None,
    unknown: str = "",
) -> Decision:
    """Whether `current` is worse than its baseline or, on a `watched` branch, than its `anchors`.

        decision = decide(suite.gates, yardstick, current=after, baseline=before)
        decision.verdict, decision.gates[0].message

    Gates look at the pooled attempts, and also fail if the newest attempt alone fails them.
    With `strict`, every inconclusive gate that blocks stops the run. `former_gates` are the
    baseline's own, where they are known. `unknown` says why the baseline is not the right one;
    no gate then passes against it. Nothing changes a result afterwards.
    """
    errors, warnings = _unscored_cases(yardstick, current.newest or current)
    voided = fitness.void_lost_fields(yardstick, baseline, current) if baseline else {}
    sides = Sides(yardstick, fitness.without(voided, current), baseline, anchors if watched else ())
    said = list(fitness.voided_notices(voided))
    pairings, results = _results(gates, sides, graph, said)
    pairing, found = pairings[0], unlabelled_results or Unlabelled()
    held = [gate for gate in gates if gate.name in results]
    rescored = found.assessed.yardstick.metrics if found.assessed else ()
    ranking = [
        gate for gate in held if gate.metric and gate.metric.name in {m.name for m in rescored}
    ]
    assessed = _results(ranking, found.assessed, None, [])[1] if found.assessed else {}
    for gate in held:
        result = results[gate.name]
        if unlabelled.depth_of(gate) and result.verdict in ("fail", "inconclusive"):
            result = unlabelled.with_displacement(result, gate, pairing, found.new_documents)
            if result.verdict == "fail" and gate.name in assessed:
                count = sum(found.added.get(case.id, 0) for case in gate.covered(yardstick.cases))
                result = unlabelled.after_assessing(result, assessed[gate.name], count)
        if unknown and gate.needs_baseline and result.verdict == "pass":
            result = replace(result, verdict="inconclusive", kind="baseline not evaluated")
            result.message += f" {unknown}"
        results[gate.name] = replace(result, strict=result.strict or strict)
    anchored, inherited = pairings[1 : 1 + len(sides.anchors)], list[str]()
    if baseline is None:
        itself = Pairing(yardstick, sides.current, sides.current)
        said += notices.toothless_notices(held, itself, "This run")
    else:
        if not watched:
            anchored = [_anchored(yardstick, old, baseline, graph) for old in anchors]
            inherited = [drop for old in anchored for drop in _inherited_drops(held, old)]
        if former_gates is not None:
            theirs = [_gate_result(gate, pairing, [], []) for gate in former_gates]
            said += notices.changed_gate_notices(gates, former_gates, theirs)
        said += notices.toothless_notices(held, pairing, "The baseline")
        said += notices.golden_set_notices(pairing)
        errors += [_DOWN] * any(side.is_down for side in (baseline, *sides.anchors))
        _tell_as_the_gates_do(pairing, held, results)
    return Decision(
        held=held,
        gates=list(results.values()),
        errors=errors,
        warnings=warnings,
        notices=list(dict.fromkeys(said)),
        voided=voided,
        yardstick=yardstick,
        current=sides.current,
        pairings=[pairing for pairing in pairings if pairing.before is not _NO_BASELINE],
        baseline=pairing if baseline else None,
        anchors=anchored,
        inherited=inherited,
    )


def _results(
    gates: Sequence[Gate], sides: Sides, graph: GraphFacts | None, said: list[str]
) -> tuple[list[Pairing], dict[str, GateResult]]:
    """The pairings, the baseline's first, and by name the result of each gate that applies."""
    yardstick, holding = sides.yardstick, [anchor.holds for anchor in sides.anchors]
    names = {name for own in holding for name in own or ()} or {""}
    comparisons = 1 + max(sum(own is None or name in own for own in holding) for name in names)

    def against_all(side: Side) -> list[Pairing]:
        first = Pairing(yardstick, sides.baseline or _NO_BASELINE, side, graph, True, comparisons)
        others = (_anchored(yardstick, old, side, graph, comparisons) for old in sides.anchors)
        return [first, *others]

    pairings = against_all(sides.current)
    newest = against_all(sides.current.newest) if sides.current.newest else []
    results = {}
    for gate in gates:
        if result := _gate_result(gate, pairings[0], pairings[1:], said):
            alone = _gate_result(gate, newest[0], newest[1:], []) if newest else None
            results[gate.name] = _worse_of_pooled_and_newest(result, alone or result)
    return [*pairings, *newest], results


def _anchored(
    yardstick: Yardstick, anchor: Side, side: Side, graph: GraphFacts | None, comparisons: int = 1
) -> Pairing:
    graphs = graph.between(anchor.name, side.name) if graph else None
    return Pairing(yardstick, anchor, side, graphs, keeps_old_tags=False, comparisons=comparisons)


def _gate_result(
    gate: Gate, pairing: Pairing, anchored: Sequence[Pairing], said: list[str]
) -> GateResult | None:
    """Apply each rule against the baseline, and rules on drops against the anchors too.

    Notices are added to `said`. Returns None for a default gate that has nothing to hold.
    """
    has_baseline = pairing.before is not _NO_BASELINE
    if has_only_blind_filters(gate, pairing):
        return None
    if gate.is_default and not _has_scores(gate, pairing):
        return _lost_field(gate, pairing)
    if not gate.is_default and (unscored := _nothing_scored(gate, pairing)):
        return unscored
    parts = [
        rule.apply(gate, pairing) for rule in gate.rules if has_baseline or not rule.needs_baseline
    ]
    if gate.needs_baseline and not has_baseline:
        parts.append(gate.result("inconclusive", "There is no baseline to compare with."))
    for part in (part for anchor in anchored for part in _drop_results(gate, anchor)):
        if part.verdict == "error":
            # An old anchor may lack a new gate's cases; the baseline still holds the line.
            said.append(
                f"The anchor cannot be compared on '{gate.name}', so only the baseline holds it. "
                f"{part.message}"
            )
        elif part.kind == "thin drop" and (part.value or 0) <= (part.margin or 0):
            # Nothing points to a drop, and noise alone would keep most commits from passing.
            unsure = f" Against the anchor, up to {part.largest_drop or 0:.4f} is not ruled out."
            parts[0].message += unsure
        elif part.verdict != "pass" and (part.cases or not gate.is_default):
            parts.append(replace(part, message=f"Against the anchor: {part.message}"))
    return naming_broken_checks(_worst_of(parts), gate, pairing.yardstick.cases, pairing.after)


def _has_scores(gate: Gate, pairing: Pairing) -> bool:
    """Whether either side has a value on any of the gate's cases."""
    name, cases = gate.metric.name if gate.metric else "", gate.covered_in(pairing)
    columns = [side.scores.get(name, {}) for side in (pairing.after, pairing.before)]
    return any(
        case.id in column and column[case.id].samples for column in columns for case in cases
    )


def _lost_field(gate: Gate, pairing: Pairing) -> GateResult | None:
    """A metric is left out where no reply has its field. If the baseline's had, that is a loss."""
    name = "sources" if gate.metric and gate.metric.layer == "retrieval" else "answer"

    def having(replies: Mapping[str, Reply | None]) -> list[str]:
        cases = gate.covered(pairing.yardstick.cases)
        return [case.id for case in cases if getattr(replies.get(case.id), name, None) is not None]

    had, metric = having(pairing.before.replies), gate.metric
    if (
        not had
        or metric is None
        or metric.name in pairing.after.scores
        or having(pairing.after.replies)
    ):
        return None
    message = (
        f"No reply has the field '{name}' any more. If it was renamed, give its path under the "
        "target's 'reply'."
    )
    return gate.result(
        "fail", message, cases=len(had), failing_cases=had, against=pairing.before.name
    )


def _tell_as_the_gates_do(
    pairing: Pairing, gates: Sequence[Gate], results: Mapping[str, GateResult]
) -> None:
    """Where a gate has asked again, its metric's row gives the same drop and the same counts."""
    changes = pairing.comparison.metrics
    for gate in sorted(gates, key=lambda gate: results[gate.name].verdict == "fail"):
        result, metric = results[gate.name], gate.metric
        if (
            gate.confirms
            and metric
            and metric.name in changes
            and result.against == pairing.before.name
        ):
            whole = pairing.pairs(metric).with_repeats
            if (
                result.cases == len(whole.ids)
                and not whole.set_aside
                and result.value == fmean(whole.drops)
            ):
                counts = {"worse": len(result.failing_cases), "better": len(result.better)}
                changes[metric.name] = replace(whole.change(), **counts)


def _drop_results(gate: Gate, pairing: Pairing) -> list[GateResult]:
    rules = gate.rules if gate.holds(pairing) else ()
    return [rule.apply(gate, pairing) for rule in rules if rule.measures_drop]


def _nothing_scored(gate: Gate, pairing: Pairing) -> GateResult | None:
    """The result of a gate whose metric has no value on any of its cases."""
    if gate.metric is None:
        return None
    yardstick, scores = pairing.yardstick, pairing.after.scores.get(gate.metric.name)
    if scores is None:
        return gate.result("error", f"{gate.metric.name} was not scored.")
    covered = [scores[case.id] for case in gate.covered_in(pairing) if case.id in scores]
    if any(score.value is not None for score in covered):
        return None
    if not any(score.status == "error" for score in scores.values()):
        # Scores that all vanished through the replies are a drop, not a fault of the run.
        for result in _drop_results(gate, pairing):
            if result.verdict == "fail":
                return result
    errors = [score for score in covered if score.status == "error"]
    if yardstick.limited and not errors:
        return gate.result("inconclusive", "None of the cases that were tried applies to it.")
    if covered:
        return gate.result("error", f"No case was scored: {(errors or covered)[0].note}")
    tags = {tag for case in yardstick.cases for tag in case.tags}
    advice = suggest(gate.config.tag or "", tags) if tags else "No case has any tag."
    return gate.result("error", f"No case has the tag '{gate.config.tag}'. {advice}")


def _worst_of(parts: Sequence[GateResult]) -> GateResult:
    verdict = worst(part.verdict for part in parts)
    telling = [part for part in parts if part.verdict == verdict]
    # The anchor adds nothing where the baseline already gives the same verdict.
    nearest = next((part.against for part in telling if part.against), None)
    same = [part for part in telling if part.against in (None, nearest)]
    sorted_by = next((part for part in (*same, *parts) if part.tallies or part.better), telling[0])
    return replace(
        telling[0],
        message=" ".join(dict.fromkeys(part.message for part in same)),
        failing_cases=list(dict.fromkeys(id_ for part in same for id_ in part.failing_cases)),
        **{
            name: getattr(sorted_by, name)
            for name in ("confirmed", "unstable", "better", "tallies", "means")
        },
    )


def _worse_of_pooled_and_newest(pooled: GateResult, newest: GateResult) -> GateResult:
    """Earlier good attempts must not hide a system that has broken since."""
    if newest.verdict != "fail" or pooled.verdict in ("fail", "error"):
        return pooled
    return replace(newest, message=f"The newest attempt alone fails. {newest.message}")


def _inherited_drops(gates: Sequence[Gate], pairing: Pairing) -> Iterator[str]:
    for gate in gates:
        for found in _drop_results(gate, pairing):
            beyond = found.margin is not None and (found.value or 0) > found.margin
            if found.verdict == "fail" or (beyond and not gate.is_default):
                anchor = pairing.before.name[:10]
                yield f"'{gate.name}', against the anchor {anchor}: {found.message}"


def _unscored_cases(yardstick: Yardstick, side: Side) -> tuple[list[str], list[str]]:
    """Errors and warnings. Cases without a score are a warning while `max_errors` allows them."""
    errors, warnings = list[str](), list[str]()
    if failed := side.errors():
        first = next(case.id for case in yardstick.cases if case.id in failed)
        share = f"{len(failed):,} of {counted(len(yardstick.cases), 'case')}"
        found = redact(f"{share} could not be scored. '{first}': {failed[first]}")
        (warnings if len(failed) <= yardstick.errors_allowed else errors).append(found)
    scores = [score for column in side.scores.values() for score in column.values()]
    if yardstick.cases and not errors and all(score.value is None for score in scores):
        if yardstick.is_bare:
            why = f" ({scores[0].note})" if scores else ""
            warnings.append(f"Nothing was scored{why}, so only changes in the replies are shown.")
            return errors, warnings
        why = scores[0].note if scores else "no metric fits the replies"
        errors.append(
            f"No case was scored on any metric ({why}). Check the labels, 'min_grade' and "
            "'metrics'."
        )
    return errors, warnings
