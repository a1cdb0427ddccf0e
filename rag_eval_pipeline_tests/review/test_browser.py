"""The page in real Chromium."""

import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from rag_eval_pipeline_tests.support.browser import chromium, mistapped
from rag_eval_pipeline_tests.support.reviews import SIZE, Desk, serving
from rag_eval_pipeline_tests.support.servers import free_port, stopping

pytestmark = pytest.mark.slow
MARKUP = '</p><b id="made">bold</b> & {review}'
PATIENCE = {"timeout": 60_000}
PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def window(browser):
    """Makes a browser profile, whose tabs share their storage. No script in any may fail."""
    profiles, faults = [], []

    def make(**options):
        profiles.append(browser.new_context(**options))
        profiles[-1].on("weberror", lambda fault: faults.append(fault.error))
        profiles[-1].on("dialog", lambda dialog: dialog.accept())
        return profiles[-1]

    yield make
    for profile in profiles:
        profile.close()
    assert faults == []


def apart(work, *arguments):
    """A run has an event loop, which cannot start in the thread of Playwright's."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(work, *arguments).result()


@contextmanager
def served(desk):
    with desk.session() as session, serving(session) as server:
        yield server


class Tab:
    def __init__(self, profile, url, desk):
        self.page, self.desk = profile.new_page(), desk
        self.card = self.page.locator("#card")
        self.page.goto(url)
        expect(self.card.locator("h1")).to_be_visible(**PATIENCE)

    def press(self, key):
        """Returns the id of the card that got the key."""
        shown = self.card.get_attribute("data-id")
        self.page.keyboard.press(key)
        return shown

    def shows(self, id_):
        expect(self.card).to_have_attribute("data-id", id_, **PATIENCE)

    def says(self, selector, text):
        expect(self.page.locator(selector)).to_contain_text(text, **PATIENCE)

    def has_saved(self, expected):
        self.says("#saved", "All saved, as Ada")
        assert sorted((label.id, label.grade) for label in self.desk.labels()) == sorted(
            expected.items()
        )


@contextmanager
def reviewing(desk, port):
    """The real command, and the address that it prints."""
    arguments = ("review", "--port", port, "--by", "Ada")
    with desk.project.start("rag-eval", *arguments) as process, stopping(process):
        found = (re.search(r"http://\S+", line) for line in process.stderr)
        yield process, next(filter(None, found))[0]


def test_labels_undo_reload_and_a_killed_server_lose_nothing(desk, window):
    desk.set_corpus(new3=f"Text of new3. {MARKUP}")
    apart(desk.evaluate_both)
    port, profile = free_port(), window()
    with reviewing(desk, port) as (process, url):
        tab = Tab(profile, url, desk)
        page = tab.page
        tab.says(".judged", MARKUP)
        assert page.locator("#made").count() == page.locator(".keys .remark").count() == 0
        tab.says("#prospect", "fail8 open items can still change it.")
        tab.press("m")
        tab.says(".keys .remark", "says: Relevant")
        first, second, slip = tab.press("1"), tab.press("1"), tab.press("0")
        tab.press("u")
        tab.has_saved({first: 1, second: 1})
        assert [label.id for label in desk.labels() if label.hinted] == [first]

        page.reload()
        tab.shows(slip)
        tab.press("Control+z")
        tab.shows(second)
        tab.has_saved({first: 1})
        # A key that is held down labels once.
        for _ in range(3):
            page.keyboard.down("1")
        page.keyboard.up("1")
        tab.has_saved({first: 1, second: 1})

        os.kill(process.pid, signal.SIGKILL)
        process.wait()
        third, fourth, _ = tab.press("1"), tab.press("1"), tab.press("0")
        tab.press("u")
        tab.says("#trouble", "4 steps are kept")
        assert len(desk.labels()) == 2

    with reviewing(desk, port) as (process, new_url):
        tab.says("#trouble", "It has a new token")
        Tab(profile, new_url, desk).page.close()
        tab.has_saved(dict.fromkeys([first, second, third, fourth], 1))
        assert page.url == new_url != url
        for _ in range(SIZE - 4):
            page.get_by_role("button", name="1 Relevant").click()
        tab.says("#prospect", "passSettled: no open item can change it. You can stop.")
        tab.says("#outlook dl", "At the startfails, worse by 0.7500Nowpasses, no change")
        tab.says("#card", "Nothing is left")
        process.terminate()
        stdout, stderr = process.communicate()
    assert process.returncode == 0
    assert '"verdict": "pass"' in stdout and "holds 8 labels" in stderr


def test_two_tabs_move_on_together_and_undo_only_their_own_steps(project, repository, window):
    desk, profile, given = Desk(project, repository, 12), window(), {}
    apart(desk.evaluate_both)
    with served(desk) as server:
        tabs = [Tab(profile, server.url, desk) for _ in range(2)]
        for turn in range(10):
            given[shown := tabs[turn % 2].press(str(turn % 2))] = turn % 2
            expect(tabs[1 - turn % 2].card).not_to_have_attribute("data-id", shown)
        assert len(given) == 10
        tabs[0].has_saved(given)

        skipped = tabs[0].press("s")
        tabs[0].page.reload()
        tabs[1].shows(skipped)
        given[tabs[1].press("1")] = 1
        tabs[0].says("#kinds", "1 left")
        tabs[0].press("u")
        tabs[0].says("#said", "Undone: Skip")
        tabs[0].has_saved(given)
        # A new tab has nothing to undo.
        expect(Tab(profile, server.url, desk).page.get_by_text("Undo")).to_be_disabled()


def test_a_stale_card_replaces_no_label_until_the_reviewer_says_so(desk, window):
    apart(desk.evaluate_both)
    with served(desk) as server:
        here, there = (Tab(window(), server.url, desk) for _ in range(2))
        first = here.press("1")
        here.has_saved({first: 1})
        assert there.press("0") == first
        there.says("#trouble", "Not relevant was not saved for “Question 3?”, new3: you have")
        there.page.reload()
        there.says("#saved", "1 not saved yet")
        here.has_saved({first: 1})
        there.page.get_by_role("button", name="Use this one instead").click()
        there.has_saved({first: 0})

        here.press("u")
        here.says("#trouble", "Nothing was removed")
        here.page.get_by_role("button", name="Keep that label").click()
        here.has_saved({first: 0})


def test_an_old_label_is_changed_from_the_history_and_undo_has_a_redo(project, repository, window):
    desk = Desk(project, repository, 24)
    apart(desk.evaluate_both)
    with served(desk) as server:
        tab = Tab(window(), server.url, desk)
        given = {tab.press("1"): 1 for _ in range(22)}
        (first, *_, last), next_ = given, tab.card.get_attribute("data-id")
        tab.has_saved(given)
        tab.page.get_by_role("button", name="Show more (2 older)").click(**PATIENCE)
        expect(tab.page.locator("#entries button")).to_have_count(22, **PATIENCE)
        tab.page.get_by_label("Find a label").press_sequentially("question new3")
        expect(tab.page.locator("#entries button")).to_have_count(1, **PATIENCE)
        tab.page.locator("#entries button").click()
        tab.says("#card", "Relevant, by Ada")
        assert tab.press("0") == first
        tab.shows(next_)
        tab.has_saved(given | {first: 0})

        tab.press("u")
        tab.has_saved(given)
        tab.press("u")
        tab.shows(last)
        tab.has_saved({id_: 1 for id_ in given if id_ != last})
        tab.press("r")
        tab.press("r")
        tab.has_saved(given | {first: 0})

        tab.page.locator("#entries button").click()
        tab.page.get_by_role("button", name="Remove my label").click()
        tab.has_saved({id_: 1 for id_ in given if id_ != first})


def test_typing_and_double_clicks_give_no_label_that_was_not_meant(desk, window):
    bare = {"tags": ["to-review"], "metadata": {"rejected_answer": MARKUP}}
    desk.set_cases(q0=bare, q1=bare, q2=bare)
    apart(desk.evaluate_both)
    with served(desk) as server:
        tab = Tab(window(), server.url, desk)
        page, given = tab.page, {tab.card.get_attribute("data-id"): 1}
        page.get_by_role("button", name="1 Relevant").dblclick()
        tab.has_saved(given)

        page.get_by_role("button", name="Questions").click()
        tab.says(".earlier", MARKUP)
        page.keyboard.type("Use your usual ")
        # A click on the text, as to copy from it, does not turn letters into commands.
        page.locator(".earlier").click()
        page.keyboard.type("account, 20 times")
        page.reload()
        expect(page.locator("textarea")).to_have_value("Use your usual account, 20 times")
        given[tab.press("Enter")] = 1
        # On some keyboards, the key in the place of a digit begins an accented letter.
        page.locator("textarea").dispatch_event("keydown", {"key": "Dead", "code": "Digit2"})
        page.keyboard.type("2 minutes")
        given[tab.press("Enter")] = 1
        tab.press("Control+z")
        expect(page.locator("textarea")).to_have_value("2 minutes")
        tab.press("Enter")
        tab.press("Escape")
        given[tab.press("2")] = 2
        tab.has_saved(given)
    written = {label.answer for label in desk.labels() if label.answer}
    assert written == {"Use your usual account, 20 times", "2 minutes"}


def test_on_a_phone_each_card_opens_at_its_question(desk, window):
    desk.set_corpus(**{f"new{n}": f"Text of new{n}. " * 200 for n in range(SIZE)})
    apart(desk.evaluate_both)
    with served(desk) as server, server.opener(desk.project.root) as opener:
        tab = Tab(window(**PHONE), opener.as_uri(), desk)
        first = tab.card.get_attribute("data-id")
        tab.page.evaluate("scrollTo(0, 900)")
        expect(tab.card.locator("h1")).not_to_be_in_viewport()
        tab.page.get_by_role("button", name="Not relevant").tap()
        tab.has_saved({first: 0})
        question, keys = (tab.card.locator(part).bounding_box() for part in ("h1", ".keys"))
        assert 0 < question["y"] < keys["y"] - 200
        tab.says("#entries", "Not relevant")
        assert mistapped(tab.page) == []
        assert tab.page.evaluate("document.documentElement.scrollWidth") == 360
