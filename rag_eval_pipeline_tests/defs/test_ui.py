"""`rag-eval ui` as a real process: its sensor, and what a real browser shows."""

import json
import re

import pytest

from rag_eval_pipeline_tests.support.browser import chromium
from rag_eval_pipeline_tests.support.histories import History
from rag_eval_pipeline_tests.support.servers import free_port, listening, stopping, wait_for

pytestmark = pytest.mark.slow


def test_the_sensor_takes_new_commits_and_head_can_be_materialized(project, repository, tmp_path):
    gates = [{"metric": "MRR", "min": 1}]
    project.configure({"sensor": {"interval_seconds": 2}}, metrics=["MRR"], gates=gates)
    older, tip = repository.commit(message="older"), repository.commit(message="tip")
    repository.git("switch", "-q", "-c", "feature")
    head = repository.commit(message="feature")

    def report_of(commit):
        found = wait_for(lambda: list(project.store.glob(f"reports/{commit}/*report.json")), commit)
        return json.loads(found[0].read_text())["summary"]

    port, log = free_port(), (tmp_path / "ui.log").open("w")
    with (
        log,
        chromium() as browser,
        stopping(project.start("rag-eval", "ui", "--port", port, output=log)),
    ):
        wait_for(lambda: listening(port), "the web server")
        page = browser.new_page(viewport={"width": 1500, "height": 1000})
        page.set_default_timeout(120_000)
        site = f"http://127.0.0.1:{port}"
        page.goto(f"{site}/locations/rag_eval_pipeline.definitions/asset-groups/drinks")
        page.get_by_role("button", name="Materialize all").click()
        page.get_by_text("Select a partition or create one").click()
        page.get_by_role("menuitem", name=head).click()
        page.get_by_text("Launch runs to materialize").click()
        page.get_by_role("button", name=re.compile("Launch (1 )?run")).click()
        assert report_of(head)["verdict"] == report_of(tip)["verdict"] == "pass"

        pushed = repository.git("commit-tree", "-p", tip, "-m", "pushed", f"{tip}^{{tree}}")
        repository.git("update-ref", "refs/heads/main", pushed)
        assert report_of(pushed)["baseline_sha"] == tip

        def shows_the_newest_commit():
            page.goto(f"{site}/assets/drinks/report")
            page.get_by_role("cell", name="verdict", exact=True).wait_for()
            return page.get_by_text(f"rag-eval report {pushed[:10]} --suite drinks").count()

        wait_for(shows_the_newest_commit, "the command that opens the report")
        page.get_by_text(f"/reports/{pushed}/").first.wait_for()
        page.get_by_text("[Show Markdown]").click()
        page.get_by_text("drinks: pass").first.wait_for()
    assert " DEBUG " not in (tmp_path / "ui.log").read_text()
    assert not (project.store / "reports" / older).exists()
    assert len(list(project.store.glob(f"reports/{tip}/*report.json"))) == 1


def colours(marks):
    """Of each mark. Dagster stripes one that stands for both failed and materialized assets."""
    styles = marks.evaluate_all("marks => marks.map(mark => mark.getAttribute('style'))")
    return ["red" if "-red" in one else "green" if "-green" in one else "other" for one in styles]


def test_passed_failed_and_errored_commits_and_a_backfill(project, repository, tmp_path):
    history = History(project, repository, size=4, gates=[{"metric": "Hit@1", "min": 1}])
    # The sensor finds no such branch, so that every run is the test's own.
    config = project.root / "rag-eval.yaml"
    config.write_text(config.read_text() + "branches: [unwatched]\n")
    commits = history.commit(), history.commit(broken=[0]), history.commit(failing=[1, 2])
    passed, failed, errored = commits
    for commit, code in ((errored, 2), (passed, 0), (failed, 1)):
        assert project.process("rag-eval", "run", "--commit", commit).code == code

    port, log = free_port(), (tmp_path / "ui.log").open("w")
    with (
        log,
        chromium() as browser,
        stopping(project.start("rag-eval", "ui", "--port", port, output=log)),
    ):
        wait_for(lambda: listening(port), "the web server")
        page = browser.new_page(viewport={"width": 1500, "height": 1000})
        page.set_default_timeout(120_000)
        site = f"http://127.0.0.1:{port}"
        dots = page.locator("[style*='border-radius: 100%']")

        def shows(marks, *wanted):
            wait_for(lambda: page.wait_for_timeout(300) or colours(marks) == [*wanted], wanted)

        page.goto(f"{site}/assets/drinks/report?view=partitions")
        shows(dots, "green", "red", "red")
        listed = page.locator("[class*=assetListRow] [data-tooltip]")
        assert [one.get_attribute("data-tooltip") for one in listed.all()] == [*commits]
        page.goto(f"{site}/assets/drinks/report?view=partitions&partition={failed}")
        page.get_by_role("button", name=re.compile("historical events")).click()
        events = page.get_by_role("dialog")
        events.get_by_role("row").last.get_by_role("cell").first.click()
        events.get_by_text("Change 2").first.wait_for()
        events.locator(f"a[href*='/reports/{failed}/']").first.wait_for()
        page.screenshot(path=tmp_path / "red-partition.png")

        page.goto(f"{site}/assets/drinks/report?view=partitions&partition={errored}")
        page.get_by_text("View logs").first.click()
        page.get_by_text("Verdict: error.").first.wait_for()
        assert not page.get_by_text("Loading run logs").count()
        page.screenshot(path=tmp_path / "errored-run.png")

        page.goto(f"{site}/assets/drinks/report?view=checks&checkDetail=evaluated")
        page.get_by_role("tab", name="Partitions").nth(1).click()
        shows(dots, "green", "green", "red")
        page.get_by_title(errored).last.click()
        page.get_by_text("2 of 4 cases could not be scored").first.wait_for()

        page.goto(f"{site}/locations/rag_eval_pipeline.definitions/jobs/evaluate/partitions")
        shows(page.locator("[class*=colorSpan]"), "green", "red", "red")
        page.get_by_role("button", name="Materialize").first.click()
        page.get_by_text("Select a partition or create one").click()
        shows(page.get_by_role("menuitem").locator(dots), "green", "red", "red")
        for commit in (passed, failed):
            page.get_by_role("menuitem", name=commit).click()
        page.get_by_text("Launch runs to materialize").click()
        page.get_by_role("button", name=re.compile("Launch .*backfill")).click()
        page.get_by_text(re.compile("Created backfill")).wait_for()

        def reloaded(address, text):
            page.goto(site + address)
            page.wait_for_timeout(5_000)
            return page.get_by_text(text, exact=True).count()

        wait_for(lambda: reloaded("/runs?view=backfills", "Failure"), "the backfill's end", 400)
    assert len(list(project.store.glob(f"reports/{failed}/*report.json"))) == 2
