import msgspec
import pytest

from rag_eval_pipeline.graph.report import GraphFailure
from rag_eval_pipeline.graph.summary import GraphSummary
from rag_eval_pipeline.metrics.table import METRICS
from rag_eval_pipeline.reports.headline import headline
from rag_eval_pipeline.reports.html import case_data
from rag_eval_pipeline.reports.html.report import report_html
from rag_eval_pipeline.reports.model import IdResolution, SuiteSummary
from rag_eval_pipeline.reports.wording import meaning_of
from rag_eval_pipeline_tests.support.pages import embedded, visible_text
from rag_eval_pipeline_tests.support.sample_reports import case, gate, sample_report

OWN_WORDS = "nDCG@10 max_drop: The gate's own words."
UNCLEAR = f"It is not clear whether retrieval got worse. {OWN_WORDS}"


@pytest.mark.parametrize(
    ("verdict", "gates", "sentence"),
    [
        (
            "fail",
            [gate("fail")],
            "Retrieval got worse: nDCG@10 fell from 0.8000 to 0.6000; 12 of 40 cases got worse.",
        ),
        (
            "fail",
            [gate("fail", blocking=False), gate("fail", "latency_ms")],
            "Speed got worse: latency_ms rose from 400 to 650; 12 of 40 cases got worse.",
        ),
        # The whole suite's change against the baseline is not what these gates judged.
        ("fail", [gate("fail", cases=9)], f"Retrieval got worse. {OWN_WORDS}"),
        ("fail", [gate("fail", against="a" * 40)], f"Retrieval got worse. {OWN_WORDS}"),
        ("fail", [gate("fail", against=None)], f"Retrieval missed a limit. {OWN_WORDS}"),
        ("fail", [gate("fail", value=-0.1)], f"Retrieval got worse. {OWN_WORDS}"),
        ("inconclusive", [gate("pass", "bert_f1"), gate("inconclusive")], UNCLEAR),
        (
            "inconclusive",
            [gate("inconclusive", strict=True)],
            f"{UNCLEAR} Under 'strict', that fails the run.",
        ),
        ("error", [gate("error")], f"Retrieval could not be measured. {OWN_WORDS}"),
        ("pass", [gate("pass"), gate("pass")], "It is within every limit that you set."),
        (
            "pass",
            [gate("fail", blocking=False)],
            "Retrieval got worse: nDCG@10 fell from 0.8000 to 0.6000; 12 of 40 cases got worse. "
            "That gate only warns.",
        ),
    ],
)
def test_the_verdict_in_a_sentence(verdict, gates, sentence):
    assert headline(sample_report(verdict=verdict, gates=gates).summary) == sentence


def test_a_margin_is_drawn_on_the_worse_side_and_only_for_the_cases_that_it_holds():
    gates = [gate("fail"), gate("pass", "false_refusal"), gate("pass", "bert_f1", cases=9)]
    plots = embedded(report_html(sample_report(gates=gates)))["plots"]
    margins = {name: plot["margin"] for name, plot in plots.items() if plot["margin"]}
    assert margins == {"nDCG@10": -0.02, "false_refusal": 0.02}
    assert {name for name, plot in plots.items() if plot["scale"]} == {"latency_ms", "tone"}


def test_a_very_wide_interval_does_not_stretch_the_axis_of_the_others():
    report = sample_report()
    report.summary.comparison.metrics["false_refusal"].interval = (-1.0, 1.0)
    plots = embedded(report_html(report))["plots"]
    assert plots["false_refusal"]["scale"] != plots["nDCG@10"]["scale"] == plots["bert_f1"]["scale"]


def test_the_page_says_what_stands_behind_each_figure():
    text = visible_text(report_html(sample_report("Words")))
    for phrase in (
        "Baseline ba5eba5eba On 40 shared cases",
        "Commit: verified",
        "Cases removed from the golden set (1)",
        "Inherited from main",
        "+0.2000 worse",
        "+1.0000 better",
        "0.71, where mismatched pairs score about 0.43",
        "Judged by ollama Words: it agrees with 86% of 200 labels, kappa 0.70 (0.60 to 0.80).",
        "tone From a plug-in",
        "The tag that lost most is Words (nDCG@10 -0.3000)",
        "12,345 input tokens",
        "p95 910 ms",
    ):
        assert phrase in text


def test_a_share_of_ids_is_rounded_down_only_where_it_is_not_whole():
    page = report_html(sample_report(ids_in_corpus=IdResolution(29 / 100, 0.999)))
    assert "29% of labelled ids, 99% of returned ids" in visible_text(page)


def test_a_pooled_change_is_not_passed_off_as_this_runs_mean():
    report = sample_report()
    report.summary.metrics["nDCG@10"].mean = 0.55
    assert "0.8000 0.6000 this run's 40 cases: 0.5500" in visible_text(report_html(report))


def test_every_built_in_metric_has_a_meaning():
    assert [name for name in METRICS.built_in if "plug-in" in meaning_of(name)] == []


def test_a_run_with_nothing_but_an_error_is_a_small_page():
    report = sample_report(cases=[])
    report.summary = SuiteSummary(verdict="error", errors=["The target is down.", "So is S3."])
    page = report_html(report)
    assert "Could not evaluate The target is down." in visible_text(page)
    assert "So is S3." in visible_text(page) and len(page) < 60_000


def test_a_long_error_is_a_short_headline_and_is_given_whole():
    error = f"The launch failed. Its last lines: {'no module named app; ' * 20}Check it."
    report = sample_report(verdict="error", errors=[error])
    assert headline(report.summary) == "The launch failed."
    assert error in visible_text(report_html(report))


def test_a_suite_may_have_only_a_graph():
    failure = GraphFailure("dangling", "2 relations lack an end", 2, ("r1",), "acme")
    report = sample_report(cases=[])
    graph = GraphSummary(source="a file", failures=[failure])
    report.summary = SuiteSummary(verdict="fail", gates=[gate("fail", None)], graph=graph)
    assert "Tenant 'acme' fails dangling" in visible_text(report_html(report))


def test_the_fixed_weight_is_small():
    assert len(report_html(sample_report())) < 350_000


@pytest.mark.parametrize(("bound", "value"), [("MOST_CASES", 3), ("MOST_BYTES", 4_000)])
def test_a_bounded_page_keeps_the_worst_cases_and_says_so(monkeypatch, bound, value):
    monkeypatch.setattr(case_data, bound, value)
    page = report_html(sample_report(cases=[case(f"q{n}", ndcg=(1, 1 - n / 10)) for n in range(9)]))
    assert [one["id"] for one in embedded(page)["cases"]] == ["q8", "q7", "q6"]
    assert [row[0] for row in embedded(page)["brief"]["rows"]] == [
        f"q{n}" for n in range(5, -1, -1)
    ]
    assert "the worst 3 of 9 cases" in visible_text(page)


def test_without_a_baseline_the_lowest_scores_come_first():
    rows = [case(f"q{n}", ndcg=(1, value)) for n, value in enumerate((0.9, 0.4, 0.0, 0.1))]
    for row in rows:
        row.before = None
    data = embedded(report_html(sample_report(cases=rows, comparison=None)))
    assert [one["id"] for one in data["cases"]] == ["q2", "q3", "q1", "q0"]


def test_the_expected_documents_that_fell_are_listed_among_hundreds():
    row = case("q")
    row.expected = [*(f"d{n}" for n in range(300)), "cocoa", "tea"]
    row.returned = ["(other)", "cocoa", "(other)", "tea"]
    row.before = msgspec.structs.replace(row.before, returned=["tea", "(other)", "cocoa"])
    data = embedded(report_html(sample_report(cases=[row])))
    (shown,) = data["cases"]
    ranks = [(data["documents"][number][0], *rest) for number, *rest in shown["expected"]]
    assert ranks[:3] == [("tea", 1, 4), ("cocoa", 3, 2), ("d0", 0, 0)]
    assert [entry[1:] for entry in shown["returned"]] == [[-1], [3, 1], [-1], [1, 1]]
