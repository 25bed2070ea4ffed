"""The reports, in a real browser."""

import csv
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from polyp_monai.batch.inputs import Input
from polyp_monai.batch.journal import Journal
from polyp_monai.batch.summaries import PREVIEWS, write_report
from polyp_monai.data.phantoms import make_phantom
from polyp_monai.media.stills import write_still
from polyp_monai.reports.overlays import preview
from tests.support import cli, drifting_frames, write_video

NAMES = ["<b>x.png", "=1+1.png", "<!--<script>.png", '"><img src=x onerror=alert(1)>.png']


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def page(browser):
    page, trouble = browser.new_page(offline=True), []
    page.on("pageerror", trouble.append)
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on(
        "request",
        lambda request: (
            request.url.startswith("data:") or request.is_navigation_request() or trouble.append(request.url)
        ),
    )
    yield page
    assert trouble == []


@pytest.fixture
def awkward(tmp_path):
    for seed, name in enumerate(NAMES):
        for role, pixels in zip(("images", "masks"), make_phantom(seed), strict=True):
            write_still(tmp_path / "=set" / role / name, pixels)
    return tmp_path / "=set"


def test_the_prediction_report(page, awkward, bundle, tmp_path):
    write_still(awkward / "images/a-clear.png", make_phantom(9, polyps=0)[0])
    write_video(awkward / "images/clip.mp4", drifting_frames(8))
    (awkward / "images/<i>broken.jpg").touch()
    assert cli("predict", awkward / "images", "-o", tmp_path / "out", "--model", bundle) == 1
    page.goto(shutil.copy(tmp_path / "out/report.html", tmp_path / "alone.html").as_uri())

    assert sorted(page.locator("#findings strong").all_inner_texts()) == sorted(NAMES)
    assert page.locator("figure strong").last.inner_text() == "a-clear.png"
    assert page.locator("b, i, img").count() == 0
    expect(page.locator("#errors")).to_contain_text("<i>broken.jpg")
    expect(page.locator("#findings path").first).to_be_visible()
    page.uncheck("#outlines")
    expect(page.locator("#findings path").first).to_be_hidden()
    page.click(".timeline rect")
    expect(page.locator("figure:target")).to_contain_text("Finding 1")
    page.fill("input[type=search]", "1+1")
    expect(page.locator("figure")).to_have_count(1)


def test_the_evaluation_report_and_its_csv(page, awkward, bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("evaluate", awkward.name, "-o", "out", "--model", bundle) == 0
    page.goto((tmp_path / "out/report.html").as_uri())
    assert {"By the papers' protocol", "Dice by polyp size"} < set(page.locator("h2").all_inner_texts())
    assert sorted(page.locator("#worst strong").all_inner_texts()) == sorted(NAMES)
    assert page.locator("#worst path.labelled").count() == page.locator("#worst path.predicted").count() == 4
    assert page.locator("b, img").count() == 0
    rows = list(csv.DictReader((tmp_path / "out/per_image.csv").read_text().splitlines()))
    assert {row["set"] for row in rows} == {"'=set"}
    assert {row["image"] for row in rows} == {f"'=set/images/{name}" for name in NAMES}


def test_ten_thousand_images_make_a_small_page(page, segmenter, tmp_path):
    frame = make_phantom(1, 640, 512)[0]
    record = {"width": 640, "height": 512, "polyps": [polyp.as_json() for polyp in segmenter(frame).polyps]}
    journal, picture = Journal(tmp_path, {}), preview(frame)
    for number in range(10_000):
        journal.add(Input(f"/{number}.png", f"{number}.png", str(number)), "image", record, picture)
    write_report(tmp_path, journal, "model", [])
    journal.close()
    assert (tmp_path / "report.html").stat().st_size < 1.4 * PREVIEWS * len(picture) + 5e6
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("figure")).to_have_count(60)
    page.click("#findings button")
    expect(page.locator("figure")).to_have_count(120)
    page.fill("input[type=search]", "9999")
    expect(page.locator("figure")).to_have_count(1)
