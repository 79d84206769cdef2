"""Pages opened in the system's Chromium, with no network."""

import shutil
from contextlib import contextmanager

import pytest

LAPTOP = {"width": 1366, "height": 768}


@contextmanager
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("needs Chromium (on Debian: apt-get install chromium)")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@contextmanager
def visit(browser, **options):
    """A fresh profile. It fails on any error in a page, and on any request that leaves the disk."""
    faults = []
    with browser.new_context(viewport=LAPTOP, offline=True, **options) as context:
        context.on("weberror", lambda fault: faults.append(fault.error))
        context.on("console", lambda said: said.type == "error" and faults.append(said.text))
        context.on(
            "request", lambda r: r.url.startswith(("file:", "data:")) or faults.append(r.url)
        )
        yield context
        assert faults == []
