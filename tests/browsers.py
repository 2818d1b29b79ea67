"""Fixtures for pages: Chromium, or the Firefox that `WHATIFD_FIREFOX` names, as `nox -s firefox` does."""

import os
import shutil
from importlib import import_module

import pytest

FIREFOX = os.environ.get("WHATIFD_FIREFOX")
PHONE = {"width": 390, "height": 800}


@pytest.fixture(scope="module")
def browser():
    """For one module only, since Playwright keeps an event loop running in this thread."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not (FIREFOX or chromium):
        pytest.skip("chromium is not on the PATH")
    load = import_module if FIREFOX else pytest.importorskip  # A pass that was asked for must not skip.
    with load("playwright.sync_api").sync_playwright() as playwright:
        if FIREFOX:
            yield playwright.firefox.launch(channel="moz-firefox", executable_path=FIREFOX)
        else:
            # No name resolves, so the browser's own background requests go nowhere.
            flags = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
            yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def tab(browser):
    """An empty page, which must log nothing and throw nothing."""
    page, problems = browser.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    yield page
    page.close()
    assert not problems, problems


@pytest.fixture
def visit(tab, tmp_path):
    """Open HTML from a file, perhaps at an address such as `#q=refund`. It must ask for nothing else."""
    asked = set()
    tab.on("request", lambda request: asked.add(request.url.partition("#")[0]))
    written = []

    def load(html, address=""):
        written.append(path := tmp_path / f"page-{len(written)}.html")
        path.write_text(html, encoding="utf-8")
        tab.goto(path.as_uri() + address)
        return tab

    yield load
    assert asked <= {path.as_uri() for path in written}


def as_printed(page):
    """Lay the page out for paper. Firefox cannot be told to, so this does what printing does."""
    page.evaluate("""() => {
        dispatchEvent(new Event("beforeprint"));
        for (const rule of document.styleSheets[0].cssRules) {
            if (rule.media?.mediaText === "print") rule.media.mediaText = "all";
        }
    }""")
