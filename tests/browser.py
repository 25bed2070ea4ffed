"""Fixtures for tests in a real browser. A test module imports both."""

import shutil
import subprocess
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def page(browser):
    """Fails its test on a script error, a broken security policy, or a request that leaves the page's server."""
    page, trouble = browser.new_page(), []
    page.set_default_timeout(60_000)

    def check_request(request):
        own_server = urlsplit(request.url).hostname == "127.0.0.1" and page.url.startswith("http")
        if not (request.url.startswith(("data:", "blob:")) or request.is_navigation_request() or own_server):
            trouble.append(request.url)

    def check_message(message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            trouble.append(message.text)

    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", check_message)
    page.on("request", check_request)
    yield page
    page.close()
    assert trouble == []


def overflows(page):
    """Whether anything is too wide for the window, on the page or in a part of it that scrolls."""
    return page.evaluate(
        "[document.documentElement, ...document.querySelectorAll('.scroll')].some(e => e.scrollWidth > e.clientWidth)"
    )


def printed(page, path):
    """Print the page to `path`. Gives the text of each sheet, and the number of pictures on each."""
    if not shutil.which("pdftotext"):
        pytest.skip("Poppler's tools are not installed")
    page.pdf(path=path, format="A4")
    sheets = subprocess.check_output(["pdftotext", "-raw", path, "-"], text=True).split("\f")[:-1]
    listed = [line.split() for line in subprocess.check_output(["pdfimages", "-list", path], text=True).splitlines()]
    on_sheet = [int(row[0]) for row in listed[2:] if row[2] == "image"]
    return sheets, [on_sheet.count(number) for number in range(1, len(sheets) + 1)]
