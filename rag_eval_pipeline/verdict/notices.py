"""What a verdict does not cover, or rests on. Summaries say these first."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from rag_eval_pipeline.errors import counted, some_of
from rag_eval_pipeline.verdict.comparison import Pairing
from rag_eval_pipeline.verdict.gates import Gate, GateResult

_LISTED = 10


def golden_set_notices(pairing: Pairing) -> Iterator[str]:
    found, reworded = pairing.comparison, pairing.before.reworded
    asked = pairing.after.replies
    groups = {
        "Cases added, and so not compared": found.added,
        "Cases replaced by another question, and so not compared": [
            id_ for id_ in found.reworded if id_ not in reworded
        ],
        "Cases reworded; gates hold them to their old wording's score": list(reworded),
        "Cases that this commit was not asked, and so not compared": [
            case.id for case in pairing.yardstick.cases if case.id not in asked
        ],
        "Cases whose ids changed since the baseline, and so not compared on ranking": list(
            pairing.stranded
        ),
    }
    for title, ids in groups.items():
        if ids:
            yield f"{title} ({len(ids):,}): {some_of(ids, _LISTED)}."
    moves: dict[str, list[str]] = {}
    for id_, (old, new) in found.retagged.items():
        for verb, tags, others in (("lost", old, new), ("gained", new, old)):
            for tag in (tag for tag in tags if tag not in others):
                moves.setdefault(f"{verb} the tag '{tag}'", []).append(id_)
    for move, ids in moves.items():
        yield f"{counted(len(ids), 'case')} {move}: {some_of(ids, _LISTED)}."


def changed_gate_notices(
    gates: Sequence[Gate], former: Sequence[Gate], results: Sequence[GateResult | None]
) -> Iterator[str]:
    """`results` are those of the `former` gates, the baseline's own, on this commit."""
    today, then = ([_rules(gate) for gate in side] for side in (gates, former))
    gone = [gate.description for gate in former if _rules(gate) not in today]
    new = [gate.description for gate in gates if _rules(gate) not in then and gate.config.limits]
    if gone or new:
        parts = (("Gone", gone), ("New", new))
        listed = " ".join(f"{word}: {some_of(names, _LISTED)}." for word, names in parts if names)
        yield f"The gates have changed since the baseline. {listed}"
    for gate, result in zip(former, results, strict=True):
        if result and result.verdict == "fail" and gate.blocking and _rules(gate) not in today:
            yield (
                f"The baseline's own gate '{gate.description}' would have failed this commit. "
                f"{result.message}"
            )


def _rules(gate: Gate) -> object:
    """A gate that only changed its name is the same gate."""
    return gate.description, gate.blocking, gate.config.strict


def toothless_notices(gates: Sequence[Gate], pairing: Pairing, whose: str) -> Iterator[str]:
    """For gates that no drop from `pairing.before` could fail."""
    for gate in gates:
        if gate.blocking and gate.metric and not pairing.yardstick.limited:
            pairs = pairing.pairs(gate.metric, gate.covered_in(pairing))
            if pairs.ids and not all(rule.could_fail(gate, pairs) for rule in gate.rules):
                yield (
                    f"{whose} scores so low on {gate.metric.name} "
                    f"({fmean(map(fmean, pairs.before)):.4f}) that no drop from it could fail "
                    f"'{gate.name}'. Check the corpus, the ids and the target."
                )
