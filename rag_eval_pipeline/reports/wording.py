"""Words and figures that read the same in the terminal and in every file."""

import math
import re
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from rag_eval_pipeline.metrics.base import Family
from rag_eval_pipeline.records import Binding, IndexOrigin
from rag_eval_pipeline.reports.model import CaseRow, SuiteSummary, TagSummary
from rag_eval_pipeline.verdict.corrected_mean import CorrectedMean
from rag_eval_pipeline.verdict.gates import GateResult
from rag_eval_pipeline.verdict.summary import MetricSummary

# A header, and the rows under it.
Rows = tuple[list[str], list[list[str]]]

# The figures in a suite's history that count things.
COUNTS = ("graph_nodes", "graph_relations")
VERDICT_WORDS = {
    "pass": "Passed",
    "fail": "Failed",
    "inconclusive": "Inconclusive",
    "error": "Could not evaluate",
}
_BINDINGS: dict[Binding, str] = {
    "launched": "launched (this run started the commit's own system)",
    "verified": "verified (the target reported this SHA before and after)",
    "asserted": "asserted (nothing checked that the replies come from this commit)",
}
_INDEXES: dict[IndexOrigin, str] = {
    "built": "built by this run",
    "verified": "verified by this run",
    "unknown": "not known to come from this commit",
}
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


def one_line(text: str, limit: int | None = None) -> str:
    """Users' text without line breaks, terminal escapes or direction overrides."""
    line = " ".join(_UNPRINTABLE.sub(" ", text).split())
    return line if limit is None or len(line) <= limit else line[: limit - 1] + "…"


def figure(value: float | None) -> str:
    if value is None:
        return "–"
    if 1e-6 <= abs(value) < 1e-3:
        # Such as the cost of one reply.
        return f"{value:.6f}".removesuffix("00")
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.4f}"


def metric_figure(metric: str, value: float | None) -> str:
    """As `figure`, but a count is a whole number."""
    return f"{value:,.0f}" if metric in COUNTS and value is not None else figure(value)


def signed(value: float) -> str:
    return f"{'-' if round(value, 6) < 0 else '+'}{figure(abs(value))}"


def interval(ends: tuple[float, float] | None, show: Callable[[float], str] = figure) -> str:
    return "–" if ends is None else f"{show(ends[0])} to {show(ends[1])}"


def short_commit(key: str) -> str:
    return re.sub(r"^([0-9a-f]{10})[0-9a-f]+", r"\1", key)


def provenance(summary: SuiteSummary) -> str:
    """How sure it is that the replies, and the index behind them, come from this commit."""
    if summary.binding is None or summary.index is None:
        return "The target was not asked."
    source = " Stored replies were scored again." if summary.rescored else ""
    return f"Commit: {_BINDINGS[summary.binding]}. Index: {_INDEXES[summary.index]}.{source}"


def against_chance(summary: SuiteSummary, metric: str) -> str:
    """Two decimals, since the mismatched pairs are a sample."""
    own, unrelated = summary.matched[metric], summary.mismatched[metric]
    return f"{own:.2f}, where mismatched pairs score about {unrelated:.2f}"


def corrected_sentence(metric: str, found: CorrectedMean) -> str:
    """Two decimals, since the corrected mean rests on a sample."""
    low, high = found.interval
    return (
        f"{metric}, corrected by a random sample of {found.sample:,} answers that people marked: "
        f"{found.mean:.2f} (95% interval {low:.2f} to {high:.2f}) on these {found.cases:,} cases. "
        f"The judge alone gives {found.judged:.2f}, and agrees on "
        f"{found.calibration.accuracy:.0%} of the sample."
    )


def measurements(summary: SuiteSummary) -> Iterator[str]:
    """A line for each figure that no table has."""
    for name, metric in summary.metrics.items():
        if metric.corrected:
            yield corrected_sentence(name, metric.corrected)
    if times := summary.latency_ms:
        yield f"Latency: p50 {times.p50:,.0f} ms, p95 {times.p95:,.0f} ms."
    if summary.matched:
        listed = [f"{name} {against_chance(summary, name)}" for name in summary.matched]
        yield f"Refusals aside: {'; '.join(listed)}."
    for spender, counts in summary.usage.items():
        listed = [f"{count:,} {kind.replace('_', ' ')}" for kind, count in counts.items()]
        yield f"Used by {spender}: {', '.join(listed)}."
    if summary.uncited:
        yield f"Answers without a citation: {summary.uncited:,}."
    if found := summary.ids_in_corpus:
        shares = {"labelled": found.labels, "returned": found.returned}
        # Rounded down, so that 100% means every one.
        listed = [
            f"{math.floor(round(share * 100, 6))}% of {kind} ids"
            for kind, share in shares.items()
            if share is not None
        ]
        if listed:
            yield f"In the corpus: {', '.join(listed)}."


def gate_verdict(gate: GateResult) -> str:
    if gate.blocking and gate.strict and gate.verdict == "inconclusive":
        return "inconclusive (strict)"
    return gate.verdict if gate.blocking else f"{gate.verdict} (not blocking)"


def metric_table(summary: SuiteSummary) -> Rows:
    """A header and rows, without the columns that would be empty."""
    rows = [_metric_cells(name, metric) for name, metric in summary.metrics.items()]
    header = [title for title in (rows[0] if rows else ()) if any(row[title] for row in rows)]
    return header, [[row[title] for title in header] for row in rows]


def _metric_cells(name: str, metric: MetricSummary) -> dict[str, str]:
    return {
        "Metric": name,
        "Mean": figure(metric.mean),
        "95% interval": interval(metric.interval),
        "Ceiling": "" if metric.ceiling is None else figure(metric.ceiling),
        "Scored": f"{metric.scored:,}",
        "Passing": f"{metric.passed:,}",
        "N/A": f"{metric.not_applicable:,}" if metric.not_applicable else "",
        "Errors": f"{metric.errors:,}" if metric.errors else "",
    }


def cause_sentence(summary: SuiteSummary) -> str:
    listed = (
        f"{count.cases:,} {cause}" + (f" ({count.change:+,})" if count.change else "")
        for cause, count in summary.causes.items()
    )
    return f"Why cases failed: {', '.join(listed)}."


def tag_table(summary: SuiteSummary) -> Rows:
    """Each cell is a mean, its change, and the number of cases where that is not all of them."""

    def cell(tag: TagSummary, metric: str) -> str:
        if (found := tag.metrics.get(metric)) is None:
            return "–"
        change = f" ({signed(found.delta)})" if found.delta and round(found.delta, 4) else ""
        count = f", n={found.scored:,}" if found.scored != tag.cases else ""
        return figure(found.mean) + change + count

    return ["Tag", "Cases", "Failed", *summary.metrics], [
        [name, f"{tag.cases:,}", f"{tag.failed:,}", *(cell(tag, name) for name in summary.metrics)]
        for name, tag in summary.tags.items()
    ]


def follow_up_table(summary: SuiteSummary) -> Rows:
    return ["Follow-ups", "With history", "Without", "Cases"], [
        [name, figure(found.with_history), figure(found.without_history), f"{found.cases:,}"]
        for name, found in summary.follow_ups.items()
    ]


# Messages name cases by id, which is what programs want. People get the questions.

_QUOTED = re.compile(r"(?<!\w)'([^'\n]+)'(?!\w)")
# The id that is made up for a case without one. Such an id tells a reader nothing.
_MADE_UP = re.compile(r"q-[0-9a-f]{12}")
_LONGEST_QUESTION = 70
_CHECKS_NAMED = 3


def questions_named(summary: SuiteSummary, rows: Sequence[CaseRow]) -> dict[str, str]:
    """By id, the questions of the cases that the summary's messages name."""
    texts = [*summary.errors, *summary.warnings, *summary.notes]
    texts += [gate.message for gate in summary.gates]
    named = {id_ for text in texts for id_ in _QUOTED.findall(text)}
    named.update(id_ for gate in summary.gates for id_ in list(gate.reasons)[:_CHECKS_NAMED])
    # Where a document has the same id, a message could mean either.
    named.difference_update(id_ for row in rows for id_ in (*row.expected, *row.returned))
    return {
        row.id: one_line(row.question, _LONGEST_QUESTION)
        for row in rows
        if row.id in named and row.question
    }


def with_questions(text: str, summary: SuiteSummary) -> str:
    def name(quoted: re.Match[str]) -> str:
        if (question := summary.questions.get(quoted[1])) is None:
            return quoted[0]
        return f"“{question}”" if _MADE_UP.fullmatch(quoted[1]) else f"“{question}” ({quoted[0]})"

    return _QUOTED.sub(name, text)


def for_people(summary: SuiteSummary) -> SuiteSummary:
    """A copy whose messages name cases by their questions."""
    texts = {
        kind: [with_questions(text, summary) for text in getattr(summary, kind)]
        for kind in ("errors", "warnings", "notices", "notes")
    }
    gates = [replace(gate, message=with_questions(gate.message, summary)) for gate in summary.gates]
    return replace(summary, gates=gates, **texts)


# A line on what each family of metrics, each metric and each cause of failure means.

FAMILIES: dict[Family, tuple[str, str]] = {
    "retrieval": ("Retrieval", "Whether the labelled documents came back. Scored without a model."),
    "assessed": ("Assessed", "A model's opinion of what came back. It needs no label."),
    "grounding": ("Grounding", "Whether evidence, citations and refusals hold up."),
    "similarity": ("Similarity", "How alike answer and reference read. Alike is not correct."),
    "judged": ("Judged", "A model's opinion, as good as its agreement with people."),
    "speed": ("Speed", "As the caller saw it, so it moves with the machine and its load."),
    "cost": ("Cost", "What the target says that it spent on a reply. Judges are not counted."),
    "checks": ("Checks", "What must always, or never, be in a reply."),
    "own": ("Own metrics", "Scored by the functions that the suite names."),
}
_METRIC_MEANINGS = {
    "nDCG": "How near the order{top} is to the best possible one.",
    "Recall": "The share of the relevant documents that is found{top}.",
    "CappedRecall": "Recall{top}, out of as many as could fit there.",
    "Precision": "The share of the results{top} that is relevant.",
    "Hit": "Whether anything relevant is found{top}.",
    "MRR": "One over the rank of the first relevant result{top}.",
    "MAP": "Precision at each relevant result{top}, averaged.",
    "Judged": "The share of the results{top} that has a label, of any grade.",
    "assessed_relevance": "How early and how often a model finds a relevant passage{top}.",
    "exact_match": "Whether the answer has a reference's very words.",
    "token_f1": "The overlap of words between answer and reference.",
    "bert_f1": "BERTScore: how well the words match in meaning.",
    "sentence_bert_cosine": "The cosine between the two texts' embeddings.",
    "retrieval_coverage": "The share of the required evidence that was retrieved{top}.",
    "citation_validity": "The share of citations that match the text they cite.",
    "cited": "Whether an answer cites anything.",
    "abstention": "Whether it answered exactly when it should.",
    "false_refusal": "Answerable questions that were refused.",
    "false_answer": "Unanswerable questions that were answered.",
    "answer_outcome": "1 for a right answer, 0.5 for a refusal and 0 for a wrong answer.",
    "answer_correctness": "Whether the answer agrees with a reference.",
    "answer_coverage": "How much of a reference the answer states, less what it contradicts.",
    "faithfulness": "How well the retrieved text supports the weakest claims.",
    "citation_support": "The share of citing sentences that the cited text supports.",
    "answer_relevance": "Whether the answer addresses the question.",
    "context_relevance": "The share of retrieved passages that help to answer.",
    "latency_ms": "Milliseconds from question to reply.",
    "first_token_ms": "Milliseconds from question to the first word of a streamed answer.",
    "input_tokens": "The tokens that the target's model read.",
    "output_tokens": "The tokens that the target's model wrote.",
    "cost": "The price of a reply, as it tells it or from its tokens.",
    "checks": "Whether all of a case's checks hold, in every reply to it.",
    "rubric": "Whether the answer meets its case's rubric.",
    "graph_nodes": "How many nodes the knowledge graph has.",
    "graph_relations": "How many relations the knowledge graph has.",
    "graph_linked": "The share of the graph's nodes that have a relation.",
    "graph_largest_component": "The share of the graph's nodes in its largest connected part.",
}
_PLUG_IN = "From a plug-in, or the suite's own function or rubric."
CAUSES = {
    "target error": "The system gave no reply.",
    "not in the corpus": "What was missed is not there to be found.",
    "not retrieved": "What the question needs did not come back.",
    "retrieved but ranked too low": "The same results in a better order would pass.",
    "answer not in the returned text": "The sources hold nothing of the reference answer.",
    "retrieved but not in the prompt": "The evidence came back, but the model never saw it.",
    "evidence there but refused": "The system declined a question that it could answer.",
    "evidence there but answered wrongly": "It fails its judge, or conflicts with the reference.",
    "not supported by the sources": "It claims what the retrieved text does not bear out.",
    "wordier than the reference": "It holds the reference among other words, and may be right.",
    "unlike the reference": "It is worded otherwise. Only a judge can say whether it is wrong.",
    "fails another answer metric": "No judge or reference found it wrong; see its scores.",
    "should have refused": "The system answered an unanswerable question.",
    "bad citation": "A citation is missing, or does not match its source.",
    "broke a check": "The reply holds what it must not, or lacks what it must hold.",
    "fails an own metric": "Only a function of the suite's missed its threshold.",
    "too costly": "Only tokens or cost missed their threshold.",
    "too slow": "Only the latency missed its threshold.",
}


def meaning_of(metric: str) -> str:
    base, _, depth = metric.partition("@")
    return _METRIC_MEANINGS.get(base, _PLUG_IN).format(top=f" in the top {depth}" if depth else "")
