"""All that is particular to the ledger's entries of formats 1 and 2, which hold no level."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

if TYPE_CHECKING:
    from rag_eval_pipeline.store.ledger import Record

# Those entries do not say which way a metric points.
_LOWER_IS_BETTER = ("false_refusal", "false_answer")
_RANKING_AND_ANSWERS = (
    *("nDCG", "Recall", "CappedRecall", "Precision", "Hit", "MRR", "MAP", "assessed_relevance"),
    *("retrieval_coverage", "exact_match", "token_f1", "answer_correctness", "abstention"),
    *("faithfulness", "citation_validity", "cited", "checks"),
)


def upgraded(record: "Record") -> "Record":
    """With the counts of unstable cases where they are kept now."""
    if not record.asked_again:
        return record
    noisy = dict.fromkeys(record.metrics if record.unstable else (), -1)
    known = replace(
        record.steadiness, varied=record.unstable, runs=record.asked_again, agreeing=noisy
    )
    return replace(record, steadiness=known, unstable={}, asked_again=0)


def golden_set_of(record: "Record") -> object:
    """Entries of format 1 do not name their cases, so the counts stand in."""
    if record.terms:
        return record.terms.cases
    return max((figures.scored for figures in record.metrics.values()), default=0)


def overturns_unsaid(new: "Record", old: "Record") -> bool:
    """Format 1 did not say what a run overturned. It counts if it had anything new to go on."""
    is_new = (new.attempt, new.baseline) != (old.attempt, old.baseline)
    return is_new and bool(new.baseline or not old.baseline)


def gains_by_means(record: "Record", anchor: "Record") -> list[str]:
    """The metrics whose whole interval lies beyond the anchor's mean, on the same cases."""
    gains = []
    for name in record.metrics.keys() & anchor.metrics.keys():
        new, old = record.metrics[name], anchor.metrics[name]
        if new.interval and old.mean is not None and golden_set_of(record) == golden_set_of(anchor):
            is_higher = (
                name.partition("@")[0] in _RANKING_AND_ANSWERS and new.interval[0] > old.mean
            )
            if is_higher or (name in _LOWER_IS_BETTER and new.interval[1] < old.mean):
                gains.append(name)
    return gains
