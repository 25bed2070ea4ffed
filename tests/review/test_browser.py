"""The review as its user meets it: the command in a process of its own, and the page in a real browser."""

import csv
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from polyp_monai.review.app import Review
from polyp_monai.web.server import serving
from tests.browser import browser, overflows, page  # noqa: F401
from tests.support import cli, records

# ruff: noqa: F811


@contextmanager
def review_command(out, stop):
    command = [sys.executable, "-m", "polyp_monai.cli", "review", str(out)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+/", process.stdout.readline())[0]
        finally:
            process.send_signal(stop)
        assert process.wait(60) == (0 if stop == signal.SIGINT else -stop)


@pytest.fixture
def opened(page, out):
    with serving(Review(out).routes()) as address:
        page.goto(address)
        yield page
        page.goto("about:blank")


def seconds(page):
    minutes, rest = page.inner_text("#time").split(":")
    return 60 * int(minutes) + float(rest)


def test_a_review_survives_a_kill_and_a_repeated_predict_and_trains_a_model(page, analysed, out, bundle, tmp_path):
    with review_command(out, signal.SIGKILL) as address:
        page.goto(address)
        expect(page.locator(".heading h2")).to_have_text("a.mp4, finding 1")
        page.keyboard.press("a")
        page.keyboard.press("m")
        expect(page.locator(".choice").first).to_be_focused()
        page.keyboard.press("Enter")
        page.keyboard.press("r")
        expect(page.locator(".heading h2")).to_have_text("<b>still.png")
        page.click("#accept")
        expect(page.locator("#tally")).to_have_text("2 accepted, 1 rejected, 1 merged, 1 left")
    page.keyboard.press("a")
    expect(page.locator("#trouble")).to_contain_text("Not saved: other.png")

    os.utime(analysed / "in/a.mp4")
    assert cli("predict", analysed / "in", "-o", out, "--model", bundle) == 0
    with review_command(out, signal.SIGINT) as address:
        page.goto(address)
        verdicts = ["Accepted", "Merged, accepted", "Rejected", "Accepted", "Undecided"]
        expect(page.locator("nav .verdict")).to_have_text(verdicts)
        expect(page.locator(".heading h2")).to_have_text("other.png")
        page.click("#export")
        expect(page.locator("#exported")).to_contain_text("1 finding(s) are undecided")
        expect(page.locator("#exported code")).to_contain_text(str(out / "reviewed/labels-1"))

    labels = out / "reviewed/labels-1"
    rows = list(csv.DictReader((labels / "manifest.csv").read_text().splitlines()))
    assert {(row["source"], row["mask"] == "none") for row in rows} == {
        ("a.mp4", False),
        ("b.mkv", True),
        ("<b>still.png", False),
    }
    assert cli("check", labels) == 0
    assert cli("train", labels, "-o", tmp_path / "run", "--from", bundle, "--epochs", 1) == 0
    assert (tmp_path / "run/bundle/models/model.pt").exists()


def test_the_timeline_plays_a_finding_from_just_before_it(opened, out):
    page, second = opened, records(out / "findings.jsonl")[1]
    outline = page.locator(".stage .screen path.predicted")
    expect(outline).to_be_visible()
    page.keyboard.press("o")
    expect(outline).to_be_hidden()
    page.keyboard.press("o")

    page.locator(".timeline a").nth(1).click()
    expect(page.locator(".heading h2")).to_have_text("a.mp4, finding 2")
    expect(page.locator("#time")).to_have_text(re.compile(r"0:2[12]\.\d"))
    expect(outline).to_be_visible()
    page.locator("input[type=range]").press("Home")
    expect(page.locator("#play")).to_contain_text("Play")
    assert seconds(page) == pytest.approx(second["first_time"] - 2, abs=0.11)
    expect(outline).to_have_count(0)
    before = seconds(page)
    page.keyboard.press(".")
    assert seconds(page) == pytest.approx(before + 0.1)
    page.keyboard.press("b")
    expect(outline).to_be_visible()


def test_a_decision_is_undone_and_a_held_key_decides_once(opened):
    page = opened
    page.keyboard.down("r")
    page.keyboard.down("r")
    page.keyboard.up("r")
    expect(page.locator("#tally")).to_have_text("0 accepted, 1 rejected, 0 merged, 4 left")
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("a")
    page.keyboard.press("u")
    expect(page.locator(".heading")).to_contain_text("a.mp4, finding 1Rejected")
    page.keyboard.press("c")
    expect(page.locator("#tally")).to_have_text("0 accepted, 0 rejected, 0 merged, 5 left")
    page.click("#export")
    expect(page.locator("#exported")).to_contain_text("nothing to export")
    page.click("#accept")
    page.keyboard.press("Space")
    expect(page.locator("#time")).to_have_text(re.compile(r"0:\d"))
    expect(page.locator("#tally")).to_have_text("1 accepted, 0 rejected, 0 merged, 4 left")


def test_the_page_fits_a_phone_and_names_stay_text(opened):
    opened.set_viewport_size({"width": 360, "height": 740})
    assert not overflows(opened)
    opened.get_by_role("link", name="<b>still.png").click()
    expect(opened.locator(".heading h2")).to_have_text("<b>still.png")
    expect(opened.locator(".stage .screen")).to_be_in_viewport()
    expect(opened.locator("#play")).to_be_hidden()
    assert opened.locator("b").count() == 0
