"""The pages in real Chromium. Each test fails on any console message or outside request."""

from datetime import UTC, datetime
from pathlib import Path

import pytest
from playwright.sync_api import expect

from rag_eval_pipeline.reports.html import case_data
from rag_eval_pipeline.reports.html.dashboard import CommitPoint, Line, SuiteHistory, dashboard_html
from rag_eval_pipeline.reports.html.report import report_html
from rag_eval_pipeline.reports.model import CaseEvidence, CaseScore, ShownPassage, SuiteSummary
from rag_eval_pipeline.reports.wording import figure
from rag_eval_pipeline.store.ledger import MetricFigures
from rag_eval_pipeline.verdict.patterns.search import Pattern
from rag_eval_pipeline_tests.support.browser import chromium, mistapped
from rag_eval_pipeline_tests.support.histories import History
from rag_eval_pipeline_tests.support.projects import Project
from rag_eval_pipeline_tests.support.repositories import ScratchRepository
from rag_eval_pipeline_tests.support.sample_reports import case, gate, sample_report

pytestmark = pytest.mark.slow
MARKUP = '</script><!--<script><b id="made">"bold"</b> & {{ 7 * 7 }} #a=b ' + "long" * 40


@pytest.fixture(scope="module")
def browser(regression):
    # The runs come first: Dagster's event loop cannot run inside Playwright's.
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser):
    opened, faults = browser.new_page(viewport={"width": 1200, "height": 800}), []
    opened.on("console", lambda message: faults.append(message.text))
    opened.on("pageerror", faults.append)
    opened.on(
        "request",
        lambda one: (
            (one.is_navigation_request() and one.url.startswith("file:")) or faults.append(one.url)
        ),
    )
    yield opened
    opened.close()
    assert faults == []


@pytest.fixture(scope="module")
def regression(tmp_path_factory):
    """Two real runs of 40 cases: q0 to q11 break, and q30 mends."""
    root = tmp_path_factory.mktemp("system")
    history = History(Project(root), ScratchRepository(root), size=40)
    history.set_cases(range(40), **{f"q{n}": {"tags": ["billing"]} for n in (3, 4, 20)})
    first, _ = history.evaluate(broken=[30])
    second, finished = history.evaluate(broken=range(12))
    history.project.rag_eval("compare", first, second, "--html", compared := root / "compared.html")
    dashboard = history.project.rag_eval("report").json["pages"][0]["link"]
    return Path(finished.suite["reports"]["report.html"]).as_uri(), dashboard, compared.as_uri()


@pytest.fixture
def show(page, tmp_path):
    def show(content, suffix=""):
        (tmp_path / "page.html").write_bytes(content)
        page.goto((tmp_path / "page.html").as_uri() + suffix)

    return show


def listed(page):
    return page.locator("details").evaluate_all("rows => rows.map(row => row.dataset.case)")


def test_filtering_searching_and_sorting(page, regression):
    page.goto(regression[0])
    expect(page.locator("h1")).to_contain_text("Hit@1 fell from 0.9750 to 0.7000; 12 of 40")
    page.get_by_role("button", name="Show more").click()
    assert len(listed(page)) == 40 and set(listed(page)[:12]) == {f"q{n}" for n in range(12)}
    page.get_by_label("Tag", exact=True).select_option("billing")
    assert listed(page) == ["q3", "q4", "q20"]
    page.get_by_label("Cause").select_option("not retrieved")
    page.reload()
    assert listed(page) == ["q3", "q4"]
    page.get_by_role("button", name="Clear the filters").click()
    page.get_by_label("Change", exact=True).select_option("changed")
    page.get_by_label("Sort").select_option("gain")
    assert listed(page)[0] == "q30" and len(listed(page)) == 13
    page.get_by_label("Search").fill("QUESTION 11?")
    assert listed(page) == ["q11"]
    page.locator("#gates").get_by_role("link", name="See the 12 cases").click()
    expect(page.get_by_role("status")).to_have_text("12 of 40 cases.")


def test_a_case_opens_by_keyboard_and_by_its_link(page, regression):
    page.goto(regression[0])
    page.keyboard.press("/")
    page.keyboard.type("q39")
    while not page.evaluate("document.activeElement.matches('summary, body')"):
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    link = page.get_by_role("link", name="Link to this case").evaluate("link => link.href")
    page.goto("about:blank")
    page.goto(link)
    expect(page.locator("details[open] .case")).to_be_in_viewport()
    assert opened(page) == ["q39"] and len(listed(page)) == 40
    page.locator("#worst").get_by_role("link", name="Question 2?").click()
    expect(page.locator("details[open] tbody tr").first).to_have_text("d2#1not returned▼ gone")


def opened(page):
    return page.locator("details[open]").evaluate_all("rows => rows.map(row => row.dataset.case)")


def test_back_undoes_each_step_and_the_address_gives_the_same_view(page, regression):
    def view():
        return page.url.partition("#")[2], listed(page), opened(page)

    page.goto(regression[0])
    steps = [
        lambda: page.get_by_label("Tag", exact=True).select_option("billing"),
        lambda: page.locator("[data-case=q3] summary").click(),
        lambda: page.locator("[data-case=q4] summary").click(),
        lambda: page.get_by_role("link", name="Metrics").click(),
        lambda: page.locator("[data-case=q4] summary").click(),
        lambda: page.get_by_label("Search").press_sequentially("q20"),
        lambda: page.locator("#gates").get_by_role("link", name="See the 12 cases").click(),
        lambda: page.get_by_role("button", name="Clear the filters").click(),
    ]
    views = [view()]
    for step in steps:
        step()
        views.append(view())
    billing = ["q3", "q4", "q20"]
    assert views[1:] == [
        ("tag=billing", billing, []),
        ("tag=billing&case=q3", billing, ["q3"]),
        ("tag=billing&case=q4", billing, ["q4"]),
        ("tag=billing&case=q4&at=metrics", billing, ["q4"]),
        ("tag=billing", billing, []),
        ("q=q20&tag=billing", ["q20"], []),
        ("gate=0", [f"q{n}" for n in range(12)], []),
        views[0],
    ]
    for earlier in reversed(views[:-1]):
        page.go_back()
        assert view() == earlier
    for _ in range(4):
        page.go_forward()
    page.reload()
    assert view() == views[4]
    expect(page.locator("#metrics h2")).to_be_in_viewport()


def test_a_case_beyond_the_first_rows_keeps_its_list(page, regression):
    def view():
        expect(page.locator("details[open] summary")).to_be_in_viewport()
        return page.get_by_role("status").inner_text(), listed(page), opened(page)

    page.goto(regression[0])
    page.get_by_role("button", name="Show more").click()
    page.locator("details summary").nth(32).click()
    before = view()
    assert before[0] == "40 of 40 cases."
    page.reload()
    assert view() == before
    page.get_by_label("Tag", exact=True).select_option("billing")
    page.go_back()
    assert (page.get_by_role("status").inner_text(), listed(page), opened(page)) == before
    page.goto(f"{regression[0]}#tag=billing&case=q39")
    status = "The open case is outside these filters. 3 of 40 cases."
    assert view() == (status, ["q39", "q3", "q4", "q20"], ["q39"])
    page.locator("[data-case=q39] summary").click()
    assert listed(page) == ["q3", "q4", "q20"]


def test_every_count_opens_as_many_cases_as_it_says(page, show, monkeypatch):
    monkeypatch.setattr(case_data, "MOST_CASES", 4)
    rows = [case(f"q{n}", f"{MARKUP[:40]} {n}", (1, n / 10) if n < 7 else (0, 1)) for n in range(9)]
    for row in rows:
        row.tags = ("odd",) * (int(row.id[1]) % 2)
    failed = gate("fail", failing_cases=[f"q{n}" for n in range(6)])
    show(report_html(sample_report(cases=rows, gates=[failed])))
    for link, count in (("See the 6 cases", 6), ("7 worse", 7), ("2 better", 2)):
        page.get_by_role("link", name=link).click()
        expect(page.get_by_role("status")).to_have_text(f"{count} of 9 cases.")
    page.get_by_label("Tag", exact=True).select_option("odd")
    expect(page.locator("summary .figure")).to_have_text("nDCG@10 0.0000 → 1.0000 better")
    page.locator("[data-case=q7] summary").click()
    expect(page.locator(".case")).to_contain_text("no room for its replies")
    expect(page.locator(".case tbody tr").last).to_contain_text("latency_ms650650")


def test_a_case_far_down_stands_first_only_while_it_is_open(page, show):
    show(
        report_html(sample_report(cases=[case(f"q{n}") for n in range(1002)])),
        "#sort=id&case=q1001",
    )
    assert (listed(page)[:2], opened(page)) == (["q1001", "q0"], ["q1001"])
    expect(page.get_by_role("status")).to_have_text("1,002 of 1,002 cases.")
    page.locator("[data-case=q1001] summary").click()
    assert listed(page)[:2] == ["q0", "q1"]


def test_a_quoted_phrase_is_found_as_a_phrase(page, show):
    rows = [case("a", "Is green\n tea hot?"), case("b", "Is tea green?")]
    show(report_html(sample_report(cases=rows)))
    for search, found, marked in (
        ('"is GREEN tea"', ["a"], "Is green tea"),
        ("“tea green” steeped", ["b"], "tea green"),
        ('"for nine min', ["a", "b"], "for nine min"),
    ):
        page.get_by_label("Search").fill(search)
        assert listed(page) == found
        expect(page.locator("summary mark").first).to_have_text(marked)
    page.get_by_label("Search").fill('"nine for"')
    assert listed(page) == []


@pytest.mark.parametrize("width", [320, 360, 414])
def test_a_tap_on_the_middle_of_any_link_opens_that_link(page, regression, show, width):
    page.set_viewport_size({"width": width, "height": 740})
    show(report_html(sample_report()), "#case=How+long+is+tea+steeped?")
    assert mistapped(page) == []
    for url in regression:
        page.goto(url)
        assert mistapped(page) == []


def test_two_commits_are_compared_with_every_figure_on_a_phones_screen(page, regression):
    page.set_viewport_size({"width": 320, "height": 740})
    page.goto(regression[2])
    expect(page.locator("h1")).to_contain_text("Failed")
    expect(page.locator(".facts bdi")).to_have_text(["Change 1", "Change 2"])
    expect(page.locator("#worse li")).to_have_count(12)
    expect(page.locator("#better li")).to_have_text(["Question 30?q30 Hit@1 0.0000 → 1.0000"])
    edges = page.locator(".figure:visible, .badge").evaluate_all(
        "cells => cells.map(cell => cell.getBoundingClientRect().right)"
    )
    assert len(edges) > 15 and max(edges) <= 320
    symbols = "marks => marks.map(mark => getComputedStyle(mark, '::before').content[1])"
    for marks in (".legend span", "#sides .mean", "#differences .badge"):
        assert page.locator(marks).evaluate_all(symbols) == ["★", "✕"]


def test_the_dashboard_leaves_a_gap_for_no_score_and_gives_an_acceptances_reason(page, show):
    usual = {"subject": "A change", "timestamp": datetime.now(UTC), "report": None}
    points = {
        sha: CommitPoint(
            state="pass",
            accepted=sha == "c",
            reason=MARKUP * (sha == "c"),
            metrics={"MRR": MetricFigures(mean, 9)} if mean else {},
            **usual,
        )
        for sha, mean in {"a": 0.9, "b": None, "c": 0.8}.items()
    }
    show(dashboard_html([SuiteHistory("drinks", [Line("main", [*points], "")], points)]))
    drawn = page.locator("canvas").evaluate(
        """canvas => {
          const chart = Chart.getChart(canvas);
          const parts = chart.getSortedVisibleDatasetMetas().map((set) => [set.type, set.data[1]]);
          return parts.filter(([, part]) => !part.skip).map(([type, part]) =>
            [type, Math.round(part.height / chart.chartArea.height)]);
        }"""
    )
    assert drawn == [["bar", 1]]
    expect(page.locator("#commits td.figure")).to_contain_text(["0.8000", "not scored", "0.9000"])
    for place in ("#newest", "#commits"):
        expect(page.locator(f"{place} .reason")).to_have_text(f"Accepted: {MARKUP}")


def test_the_dashboard_shows_a_count_as_a_whole_number(page, show):
    figures = {"graph_nodes": MetricFigures(39.0, 0), "graph_linked": MetricFigures(1.0, 0)}
    usual = {"subject": "A change", "timestamp": datetime.now(UTC), "report": None}
    point = CommitPoint(state="pass", accepted=False, metrics=figures, **usual)
    show(dashboard_html([SuiteHistory("drinks", [Line("main", ["a"], "")], {"a": point})]))
    for place in ("#commits td.figure", ".trend .figure"):
        expect(page.locator(place)).to_have_text(["39", "1.0000"])


def test_what_the_report_lacks_is_said_and_not_passed_over(page, regression):
    page.goto(regression[0])
    for name, value in (("tag", "shipping"), ("cause", "too slow"), ("gate", "7")):
        page.goto(f"{regression[0]}#{name}={value}")
        status = f"This page has no {name} “{value}”. 0 of 40 cases."
        expect(page.get_by_role("status")).to_have_text(status)
        expect(page.locator(f"[name={name}]")).to_have_value(value)
    page.goto(f"{regression[0]}#case=q99&sort=metric:MAP")
    expect(page.get_by_role("status")).to_contain_text("does not hold the case “q99”")
    page.get_by_role("button", name="Clear the filters").click()
    assert page.url == regression[0] and page.locator("option.lacking").count() == 0


def test_the_baseline_has_its_subject_and_leads_to_its_report(page, regression):
    page.goto(regression[0])
    expect(page.locator("#baseline bdi")).to_have_text("Change 1")
    page.get_by_role("link", name="Its report").click()
    expect(page.locator(".facts bdi")).to_have_text("Change 1")


def test_a_row_shows_the_metric_that_decided_it_or_that_of_its_list(page, show):
    row = case("q", ndcg=(0.6, 0.4))
    row.scores["bert_f1"] = CaseScore("scored", 0.0, False, advisory=True)
    failed = gate("fail", "latency_ms", failing_cases=["q"])
    show(report_html(sample_report(cases=[row], gates=[failed])))
    expect(page.locator("summary .figure")).to_have_text("nDCG@10 0.6000 → 0.4000 worse")
    page.get_by_role("link", name="See the 1 case").click()
    expect(page.locator("summary .figure")).to_have_text("latency_ms 650")


def test_a_search_shows_where_it_matched(page, show):
    show(report_html(sample_report(cases=[case("q")])), "#q=steeped+NINE+green")
    expect(page.locator("summary .where")).to_have_text(
        [
            "In the answer: Tea is steeped for nine minutes. How long is tea steeped?",
            "In an expected document: Green tea · tea",
        ]
    )
    assert set(page.locator("summary mark").all_inner_texts()) == {"steeped", "nine", "Green"}


def test_on_a_phone_filters_are_whole_and_links_can_be_tapped(page, regression):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"{regression[0]}#cause=not+retrieved&sort=gain&gate=0&case=q3")
    cut_off = """selects => selects.filter((select) => {
      const pen = document.createElement("canvas").getContext("2d");
      pen.font = getComputedStyle(select).font;
      return pen.measureText(select.selectedOptions[0].text).width > select.clientWidth - 30;
    }).map((select) => select.name)"""
    assert page.locator("select:visible").evaluate_all(cut_off) == []
    sizes = page.locator("a:visible, button:visible").evaluate_all(
        "links => links.map(link => Math.min(link.offsetWidth, link.offsetHeight))"
    )
    assert len(sizes) > 10 and min(sizes) >= 44
    page.goto(regression[1])
    subject = page.locator("td.subject").first.bounding_box()
    assert subject["x"] + subject["width"] <= 360


def test_a_dashboard_point_leads_to_its_report_and_back(page, regression):
    page.goto(regression[1])
    canvas = page.locator("canvas")
    points = canvas.evaluate(
        "canvas => Chart.getChart(canvas).getDatasetMeta(0).data"
        ".map(({x, y, $context, options}) => [x, y, $context.raw, options.pointStyle])"
    )
    assert [point[2:] for point in points] == [[0.975, "triangle"], [0.7, "crossRot"]]
    canvas.click(position={"x": points[1][0], "y": points[1][1]})
    page.wait_for_url(regression[0])
    page.get_by_role("link", name="Dashboard").click()
    page.locator("#commits a").last.press("Enter")
    expect(page.locator("h1")).to_contain_text("There is no baseline")


def test_a_case_shows_differences_citations_and_the_judges_reason(page, show):
    show(report_html(sample_report(cases=[case("q")])), "#case=q")
    expect(page.locator("del")).to_have_text(["two"])
    expect(page.locator("ins")).to_have_text(["nine"])
    expect(page.locator("mark")).to_have_text(["steeped for two minutes"])
    for phrase in ("2. How long is tea steeped? cocoa wrong text", "No passage says so", "Claim:"):
        expect(page.locator(".case")).to_contain_text(phrase)
    expect(page.locator(".case tbody tr").first).to_have_text("Green tea tea#1#3▼ down 2")


def test_a_case_shows_its_passages_with_the_question_and_the_evidence_marked(page, show):
    row = case("q")
    row.excerpts = []
    row.returned = ["cocoa", "milk", "sugar", "salt"]
    row.evidence = CaseEvidence(
        wanted=[ShownPassage("tea", 0, gone=True)],
        returned=[ShownPassage("cocoa", 1, rank=1, score=0.12345), ShownPassage("salt", 2, rank=4)],
        returned_before=[ShownPassage("tea", 0, "tea#1", 1, 7.5)],
        required=["two minutes (or 2+)"],
        missing=["two minutes (or 2+)"],
        words=["steeps", "tea", "绿茶"],
    )
    report = sample_report(cases=[row])
    report.passages = [
        f"Leaves. {'Pick them. ' * 80}Tea steeps for TWO\nminutes (or 2+), in a teapot.",
        f"我喝绿茶。{MARKUP[:60]}",
        "Salt is no tea.",
    ]
    show(report_html(report), "#case=q")
    wanted = page.locator(".wanted .passage")
    assert wanted.locator("mark").all_inner_texts() == ["Tea", "steeps", "TWO\nminutes (or 2+)"]
    expect(wanted).not_to_contain_text("Leaves.")
    wanted.get_by_role("button", name="Show all").click()
    expect(wanted).to_have_text(report.passages[0])
    for phrase in ("no longer in the corpus", "in no returned passage", "score 7.5 · tea#1"):
        expect(page.locator(".case")).to_contain_text(phrase)
    first = page.locator(".ranking").last.locator("li").first
    expect(first).to_contain_text(f"score 0.1235{report.passages[1]}")
    expect(first.locator("mark")).to_have_text("绿茶")
    expect(page.get_by_text("Salt is no")).to_be_hidden()
    page.get_by_role("button", name="Show the text of every result").click()
    expect(page.get_by_text("Salt is no")).to_be_visible()


def test_what_the_worse_cases_share_leads_to_them(page, show):
    shared = Pattern(kind="tag", statement=MARKUP, support="So.", metric="nDCG@10", cases=["b"])
    show(report_html(sample_report(cases=[case("a"), case("b")], patterns=[shared])))
    expect(page.locator("#patterns strong")).to_have_text(MARKUP)
    page.locator("#patterns").get_by_role("link", name="See the 1 case").click()
    assert listed(page) == ["b"]
    expect(page.locator("h1")).not_to_be_in_viewport()
    page.go_back()
    expect(page.locator("h1")).to_be_in_viewport()


def test_users_text_stays_text_and_fits_a_phone(page, show):
    page.set_viewport_size({"width": 360, "height": 740})
    show(report_html(sample_report(MARKUP)))
    page.locator("#worst li a").click()
    expect(page.locator("details[open] .case")).to_contain_text(MARKUP)
    assert page.locator("#made").count() == 0 and page.locator("script").count() == 2
    assert page.locator(".facts bdi").inner_text().startswith(MARKUP[:60])
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    edges = page.locator(".case td.figure").evaluate_all(
        "cells => cells.map(cell => cell.getBoundingClientRect().left)"
    )
    assert edges and max(edges) < 300


def test_the_theme_follows_the_system_and_remembers_the_button(page, show):
    def is_dark():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(colour.removeprefix("rgb(").partition(",")[0]) < 128

    page.emulate_media(color_scheme="dark")
    show(report_html(sample_report()))
    assert is_dark()
    page.get_by_role("button", name="Light theme").click()
    assert not is_dark()
    show(dashboard_html([]), "?another")
    assert not is_dark()


def test_sparse_pages_run_clean(page, show):
    empty = sample_report(cases=[])
    empty.summary = SuiteSummary(verdict="error", errors=["Down."])
    failed = case("q")
    failed.before, failed.error, failed.answer, failed.returned = None, "HTTP 500", None, []
    show(report_html(empty))
    expect(page.locator("h1")).to_have_text("Could not evaluate Down.")
    show(report_html(sample_report(cases=[failed], comparison=None)), "?1#case=q")
    expect(page.locator(".case")).to_contain_text("HTTP 500")
    show(dashboard_html([]), "?X-Amz-Signature=0")
    expect(page.get_by_text("A presigned link opens this page alone")).to_be_visible()


def test_figures_read_as_in_the_other_files(page, show):
    values = [n / 32 for n in range(-33, 34)] + [
        1 / 3,
        0.00005,
        -0.0003,
        99.99,
        100.5,
        101.5,
        12345.678,
    ]
    show(dashboard_html([]))
    assert page.evaluate("values => values.map(figure)", values) == list(map(figure, values))
