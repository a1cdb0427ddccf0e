"""The Markdown report: aggregates, then every case."""

import re
from collections.abc import Iterable, Sequence

from rag_eval_pipeline.errors import counted
from rag_eval_pipeline.graph.summary import summary_lines
from rag_eval_pipeline.metrics.base import Layer
from rag_eval_pipeline.reports.changes import (
    baseline_line,
    change_notes,
    change_table,
    changed_replies,
    drops,
    move_table,
    point_table,
    reply_change_table,
    warnings_of,
)
from rag_eval_pipeline.reports.headline import headline, lead_lines, verdict_words
from rag_eval_pipeline.reports.model import CaseRow, SuiteReport
from rag_eval_pipeline.reports.wording import (
    cause_sentence,
    figure,
    follow_up_table,
    for_people,
    gate_verdict,
    measurements,
    metric_table,
    one_line,
    provenance,
    short_commit,
    tag_table,
)

# An underscore inside a word, as in bert_f1, is no markup.
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
_MENTION = re.compile(r"(?<!\w)([@#])(?=\w)")
_IDS_SHOWN = 10
_TEXT_SHOWN = 300
_REMARKS = 10
_REMARK_SHOWN = 1500
_WORST_CASES = 10
# GitHub refuses a comment of more than 65,536 characters.
_LONGEST_COMMENT = 60_000


def escape(text: str, limit: int | None = None) -> str:
    """Users' text as text: no markup, HTML, table break or mention."""
    line = _MENTION.sub("\\1\u200b", one_line(text, limit))
    line = line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _MARKUP.sub(lambda found: "\\" + found[0], line)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Cells are given as plain text."""
    lines = [map(escape, header), ["---"] * len(header), *(map(escape, row) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def summary_markdown(report: SuiteReport) -> str:
    """Short enough for a pull-request comment, however many cases there are."""
    summary = for_people(report.summary)
    subject = f" ({escape(report.commit_subject, 100)})" if report.commit_subject else ""
    remarks = {"Error": summary.errors, "Warning": warnings_of(summary)}
    blocks = [
        f"# {escape(report.suite)}{', monitored' * summary.monitoring}: {verdict_words(summary)}",
        *[f"**{escape(headline(summary, report.commit_sha))}**"] * (not summary.errors),
        *(escape(line, _REMARK_SHOWN) for line in lead_lines(summary, report.commit_sha)),
        f"Commit `{short_commit(report.commit_sha)}`{subject}, "
        f"{counted(summary.case_count, 'case')}, {report.timestamp:%Y-%m-%d %H:%M} UTC.",
        *(
            f"> **{kind}:** {escape(text, _REMARK_SHOWN)}"
            for kind, texts in remarks.items()
            for text in texts[: 2 * _REMARKS]
        ),
    ]
    if summary.gates:
        rows = (
            [one_line(gate.name, 100), gate_verdict(gate), one_line(gate.message, _REMARK_SHOWN)]
            for gate in summary.gates
        )
        blocks += ["## Gates", table(["Gate", "Verdict", "Why"], rows)]
    blocks += _comparison_section(report)
    if summary.metrics:
        blocks += ["## Metrics", table(*metric_table(summary))]
    if summary.causes:
        blocks.append(cause_sentence(summary))
    blocks += [f"**Advice:** {escape(first.statement)}" for first in summary.advice[:1]]
    if summary.follow_ups:
        blocks.append(table(*follow_up_table(summary)))
    if summary.graph:
        blocks += ["## Graph", _bullets(summary_lines(summary.graph)[: 3 * _REMARKS])]
    facts = [provenance(summary), *measurements(summary), *summary.notes]
    text = "\n\n".join([*blocks, _bullets(facts)]) + "\n"
    if len(text) > _LONGEST_COMMENT:
        return (
            text[:_LONGEST_COMMENT].rpartition("\n")[0] + "\n\nCut short; report.json has it all.\n"
        )
    return text


def _comparison_section(report: SuiteReport) -> list[str]:
    comparison = report.summary.comparison
    if comparison is None:
        return []
    blocks = [
        "## Change",
        f"{escape(baseline_line(comparison))}:",
        table(*change_table(comparison)),
    ]
    if notes := list(change_notes(comparison))[: 2 * _REMARKS]:
        blocks.append(_bullets(notes))
    if worse := drops(report):
        first = f", the first {_WORST_CASES}" if len(worse) > _WORST_CASES else ""
        blocks += [
            f"Cases that got worse ({len(worse):,}{first}):",
            table(*move_table(worse[:_WORST_CASES])),
        ]
    if report.summary.points:
        blocks += ["Points of the references:", table(*point_table(report, _WORST_CASES))]
    if replies := changed_replies(comparison):
        largest = reply_change_table(replies, _WORST_CASES)
        blocks += ["The replies that changed most:", table(*largest)]
    return blocks


def _bullets(texts: Iterable[str]) -> str:
    return "\n".join(f"- {escape(text, _REMARK_SHOWN)}" for text in texts)


def report_markdown(report: SuiteReport) -> bytes:
    blocks = [summary_markdown(report).rstrip()]
    if report.summary.models:
        rows = (
            [name, str(used.get("model", "")), str(used.get("revision", ""))]
            for name, used in report.summary.models.items()
        )
        blocks.append(table(["Metric", "Model", "Revision"], rows))
    if report.summary.advice:
        rows = ([item.statement, _ids(item.cases)] for item in report.summary.advice)
        blocks += ["## What to fix next", table(["Advice", "Cases"], rows)]
    if report.summary.tags:
        blocks += ["## By tag", table(*tag_table(report.summary))]
    blocks += _retrieval_section(report) + _answer_section(report)
    return ("\n\n".join(blocks) + "\n").encode()


def _retrieval_section(report: SuiteReport) -> list[str]:
    names, cases = _of_layer(report, "retrieval")
    rows = (
        [
            *(row.id, one_line(row.question, _TEXT_SHOWN), _ids(row.expected), _ids(row.returned)),
            *(str(row.rank or "–"), _result(row, "retrieval", names)),
        ]
        for row in cases
    )
    header = ["Case", "Query", "Expected", "Returned", "Rank", "Result"]
    return ["## Retrieval by case", table(header, rows)] if names else []


def _answer_section(report: SuiteReport) -> list[str]:
    names, cases = _of_layer(report, "answer")
    rows = (
        [
            *(row.id, one_line(row.question, _TEXT_SHOWN), _reference(row)),
            "(refused)" if row.abstained else one_line(row.answer or "", _TEXT_SHOWN),
            *(figure(row.scores[name].value) for name in names),
            _result(row, "answer", names),
        ]
        for row in cases
    )
    header = ["Case", "Question", "Expected", "Returned", *names, "Result"]
    return ["## Answers by case", table(header, rows)] if names else []


def _of_layer(report: SuiteReport, layer: Layer) -> tuple[list[str], list[CaseRow]]:
    """The layer's metrics, and the cases with errors and failures first."""
    names = [name for name, metric in report.summary.metrics.items() if metric.layer == layer]
    order = {False: 0, True: 1, None: 2}
    return names, sorted(
        report.cases, key=lambda row: -1 if row.error else order[row.passed.get(layer)]
    )


def _result(row: CaseRow, layer: Layer, names: Sequence[str]) -> str:
    cells = {name: row.scores[name] for name in names}
    if errors := [cell.note for cell in cells.values() if cell.status == "error"]:
        return f"error: {one_line(errors[0], _TEXT_SHOWN)}"
    if layer not in row.passed:
        return "not applicable"
    failed = (name for name, cell in cells.items() if cell.passed is False)
    return "pass" if row.passed[layer] else f"fail ({row.cause}): {', '.join(failed)}"


def _reference(row: CaseRow) -> str:
    label = f"({row.answer_origin}) " if row.answer_origin not in (None, "given") else ""
    return label + one_line(" / ".join(row.references), _TEXT_SHOWN)


def _ids(ids: Sequence[str]) -> str:
    rest = f" and {len(ids) - _IDS_SHOWN:,} more" if len(ids) > _IDS_SHOWN else ""
    return ", ".join(id_ if len(id_) < 80 else one_line(id_, 80) for id_ in ids[:_IDS_SHOWN]) + rest
