"""Headless Chromium that can reach nothing but this machine."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from rag_eval_pipeline_tests.support.prerequisites import program

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def chromium():
    executable = program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=_FLAGS)
        try:
            yield browser
        finally:
            browser.close()


def mistapped(page):
    """The links and buttons where a tap on the middle of any line lands on something else."""
    return page.locator("a:visible, button:visible").evaluate_all(
        """targets => targets.filter((target) => {
          target.scrollIntoView({ block: "center", inline: "center" });
          const words = document.createRange();
          words.selectNodeContents(target);
          return [target.getClientRects()[0], ...words.getClientRects()].some((box) => {
            const [x, y] = [box.x + box.width / 2, box.y + box.height / 2];
            const found = document.elementFromPoint(x, y);
            return found && !target.contains(found);
          });
        }).map((target) => target.textContent)"""
    )
