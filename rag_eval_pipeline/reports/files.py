"""A report's files: those that programs read, the table of all kinds, and their keys."""

from collections.abc import Callable
from statistics import fmean, median
from xml.etree import ElementTree

import msgspec

from rag_eval_pipeline.reports.html.report import report_html
from rag_eval_pipeline.reports.markdown import report_markdown, summary_markdown
from rag_eval_pipeline.reports.model import SuiteReport
from rag_eval_pipeline.reports.wording import gate_verdict, one_line
from rag_eval_pipeline.store.base import Store
from rag_eval_pipeline.store.documents import timestamp

_CASES_IN_A_TEST = 100
_SIMILARITY_RANGES = {"bert_f1": (0.0, 1.0), "sentence_bert_cosine": (-1.0, 1.0)}
# Indenting a very large report costs more than it helps.
_MOST_CASES_INDENTED = 2000


def flat_rows(report: SuiteReport) -> list[dict[str, object]]:
    """The cases as flat rows, for a DataFrame, CSV or Parquet."""
    compared = list(report.summary.comparison.metrics) if report.summary.comparison else []
    return [
        {
            "id": row.id,
            "question": row.question,
            "result": row.result,
            "cause": row.cause,
            **{name: score.value for name, score in row.scores.items()},
            **{f"{name} before": row.before and row.before.scores.get(name) for name in compared},
            "rank": row.rank,
            "expected": "; ".join(row.expected),
            "returned": "; ".join(row.returned),
            "reference": " / ".join(row.references),
            "answer": row.answer,
            "tags": "; ".join(row.tags),
            "error": row.error,
        }
        for row in report.cases
    ]


def junit_xml(report: SuiteReport) -> bytes:
    """One test for each gate. A test fails exactly where its gate stops the run."""
    summary, root = report.summary, ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root, "testsuite", name=report.suite, timestamp=f"{report.timestamp:%Y-%m-%dT%H:%M:%S}"
    )

    def add(name: str, outcome: str | None, message: str, detail: str = "") -> None:
        classname = f"rag-eval.{report.suite}"
        test = ElementTree.SubElement(suite, "testcase", classname=classname, name=one_line(name))
        if outcome:
            # GitLab shows only the text, and other services only the message.
            text = "\n\n".join(filter(None, (one_line(message), detail)))
            ElementTree.SubElement(test, outcome, message=one_line(message)).text = text
        else:
            ElementTree.SubElement(test, "system-out").text = one_line(message)

    add("evaluated", "error" if summary.errors else None, " ".join(summary.errors))
    for gate in summary.gates:
        outcome = None if gate.verdict == "pass" else "skipped"
        if gate.stops_the_run:
            outcome = "error" if gate.verdict == "error" else "failure"
        listed = [*dict.fromkeys([*gate.failing_cases, *gate.reasons])][:_CASES_IN_A_TEST]
        lines = (f"{id_}: {gate.reasons[id_]}" if id_ in gate.reasons else id_ for id_ in listed)
        cases = "\n".join(map(one_line, lines))
        add(
            gate.name,
            outcome,
            f"{gate_verdict(gate)}: {gate.message}",
            cases and f"Cases:\n{cases}",
        )
    counted = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for element in (root, suite):
        for attribute, tag in counted.items():
            element.set(attribute, str(len(suite.findall(f".//{tag}"))))
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def retrieval_json(report: SuiteReport) -> bytes | None:
    metrics = {
        name: metric
        for name, metric in report.summary.metrics.items()
        if metric.layer == "retrieval"
    }
    if not metrics:
        return None
    queries = [
        {
            "id": row.id,
            "query": row.question,
            "expected": row.expected,
            "returned": row.returned,
            "rank": row.rank,
            "passed": row.passed.get("retrieval"),
            "scores": {name: row.scores[name].value for name in metrics},
            "error": row.error,
        }
        for row in report.cases
    ]
    header = {"commit_sha": report.commit_sha, "timestamp": report.timestamp}
    return _encode(
        {**header, "suite": report.suite, "metrics": metrics, "queries": queries}, report
    )


def answers_json(report: SuiteReport) -> bytes | None:
    """Other programs parse this file: it has exactly these keys, and never a null."""
    questions, columns = [], {name: list[float]() for name in _SIMILARITY_RANGES}
    for row in report.cases:
        values = {
            name: min(max(cell.value, low), high)
            for name, (low, high) in _SIMILARITY_RANGES.items()
            if (cell := row.scores.get(name)) and cell.value is not None
        }
        if len(values) == len(_SIMILARITY_RANGES):
            best = row.references[row.scores["bert_f1"].detail.get("reference", 0)]
            texts = {"ground_truth_answer": best, "generated_answer": row.answer or ""}
            questions.append({"question": row.question, **texts, **values})
            for name, value in values.items():
                columns[name].append(value)
    if not questions:
        return None
    document: dict[str, object] = {"commit_sha": report.commit_sha, "timestamp": report.timestamp}
    for name, column in columns.items():
        document |= {f"{name}_mean": fmean(column), f"{name}_median": median(column)}
    return _encode(document | {"questions": questions}, report)


def _encode(document: object, report: SuiteReport) -> bytes:
    compact = msgspec.json.encode(document)
    small = len(report.cases) <= _MOST_CASES_INDENTED
    return (msgspec.json.format(compact, indent=2) if small else compact) + b"\n"


# The file that people are pointed to, and the one that programs read back.
MAIN_KIND, DATA_KIND = "report.html", "report.json"
# A renderer returns None where its file has nothing to say.
RENDERERS: dict[str, Callable[[SuiteReport], bytes | None]] = {
    "answers.json": answers_json,
    "retrieval.json": retrieval_json,
    "junit.xml": junit_xml,
    "summary.md": lambda report: summary_markdown(report).encode(),
    "report.md": report_markdown,
    MAIN_KIND: report_html,
    # Written last: a report counts as stored once this file is there.
    DATA_KIND: lambda report: _encode(report, report),
}


def newest_page(store: Store, suite: str, commit: str) -> str | None:
    """The key of the suite's newest report.html at that commit, if it has one."""
    keys = store.keys(f"reports/{commit}")
    own = (
        key for key in keys if key.rpartition("/")[2].partition("-")[2] == f"{suite}-{MAIN_KIND}"
    )
    return max(own, default=None)


def publish(store: Store, report: SuiteReport) -> dict[str, str]:
    """Write each file in one step. Returns their keys, by kind."""
    # A monitoring run's report must never be taken for its commit's.
    keys, folder = {}, "monitoring" if report.summary.monitoring else "reports"
    stamp = timestamp(report.timestamp)
    for kind, render in RENDERERS.items():
        if (content := render(report)) is not None:
            keys[kind] = f"{folder}/{report.commit_sha}/{stamp}-{report.suite}-{kind}"
            store.put(keys[kind], content)
    return keys
