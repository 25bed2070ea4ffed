"""The prediction and evaluation reports, in a real browser."""

import csv
import itertools
import json
import re
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect

from polyp_monai.batch.summaries import PREVIEWS, write_report
from polyp_monai.data.phantoms import make_phantom
from polyp_monai.media.stills import write_still
from polyp_monai.reports.previews import preview
from tests.browser import browser, overflows, page, printed  # noqa: F401
from tests.support import cli, drifting_frames, records, write_video

# ruff: noqa: F811
NAMES = ["<b>x.png", "=1+1.png", "<!--<script>.png", '"><img src=x onerror=alert(1)>.png']
PHONE = {"width": 360, "height": 740}


def write_awkward(folder):
    for seed, name in enumerate(NAMES):
        for role, pixels in zip(("images", "masks"), make_phantom(seed), strict=True):
            write_still(folder / role / name, pixels)
    return folder


@pytest.fixture(scope="module")
def report(bundle, tmp_path_factory):
    """A prediction report that has been taken out of its folder."""
    folder = tmp_path_factory.mktemp("prediction")
    images = write_awkward(folder) / "images"
    write_still(images / "a-clear.png", make_phantom(9, polyps=0)[0])
    write_video(images / "clip.mp4", drifting_frames(20))
    write_video(images / "healthy.mp4", [np.roll(make_phantom(9, polyps=0)[0], shift, 1) for shift in range(8)])
    write_still(images / "black.png", np.zeros((160, 200, 3), np.uint8))
    (images / "<i>broken.jpg").touch()
    assert cli("predict", images, "-o", folder / "out", "--model", bundle) == 1
    return shutil.copy(folder / "out/report.html", folder / "alone.html")


def test_names_stay_text_and_the_head_says_what_was_done(page, report):
    page.goto(report.as_uri())
    assert sorted(page.locator("#findings strong").all_inner_texts()) == sorted(NAMES)
    assert page.locator("figure strong").last.inner_text() == "a-clear.png"
    assert page.locator("b, i, img").count() == 0
    expect(page.locator("#errors")).to_contain_text("<i>broken.jpg")
    expect(page.locator(".tiles")).to_contain_text("1 finding in 1 of 2 videos")
    expect(page.locator(".facts")).to_contain_text(re.compile(r"Date\d{4}-.*images.*pixel threshold 0.5"))
    expect(page.locator("#videos")).to_contain_text("100% usable")
    expect(page.locator("#unusable li")).to_have_text("black.png: dark")
    page.set_viewport_size(PHONE)
    assert not overflows(page)


def test_a_picture_opens_large_by_mouse_and_by_keyboard(page, report):
    page.goto(report.as_uri())
    small, large = page.locator("#findings .picture").first, page.locator("dialog .picture")
    small.click()
    assert large.bounding_box()["height"] > 2 * small.bounding_box()["height"]
    page.keyboard.press("o")
    expect(large.locator("path")).to_be_hidden()
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Escape")
    expect(page.locator("#findings .zoom").nth(1)).to_be_focused()
    expect(page.locator("#outlines")).not_to_be_checked()
    page.keyboard.press("Enter")
    expect(page.locator("dialog strong")).to_have_text(page.locator("#findings strong").nth(1).inner_text())


def test_the_timeline_leads_to_its_finding(page, report):
    page.goto(report.as_uri())
    expect(page.locator(".timeline text")).to_have_text("1")
    page.click(".timeline rect")
    expect(page.locator("figure:target")).to_contain_text("Finding 1")


def test_the_filter_covers_failed_files_and_survives_back(page, report):
    page.goto(report.as_uri())
    page.fill("input[type=search]", "BROKEN")
    expect(page.locator("h2")).to_have_text(["Not analysed in full (1)"])
    page.fill("input[type=search]", "zebra")
    expect(page.get_by_role("status")).to_have_text("Nothing matches “zebra”.")
    page.fill("input[type=search]", "1+1")
    page.uncheck("#outlines")
    page.goto("about:blank")
    page.go_back()
    expect(page.locator("input[type=search]")).to_have_value("1+1")
    expect(page.locator("figure")).to_have_count(1)
    expect(page.locator("#outlines")).not_to_be_checked()
    expect(page.locator("figure path")).to_be_hidden()


def made_up_journal(**rows):
    """What `write_report` reads, with more rows than a test has time to predict."""
    return SimpleNamespace(
        about={},
        lines=lambda kind: (json.dumps(record) for record, _ in rows.get(kind, [])),
        ranked=lambda kind, _: iter(rows.get(kind, [])),
    )


@pytest.fixture(scope="module")
def sighting(segmenter):
    frame = make_phantom(1, 640, 512)[0]
    return {"width": 640, "height": 512, "polyps": [polyp.as_json() for polyp in segmenter(frame).polyps]}, preview(
        frame
    )


@pytest.mark.parametrize("width", [360, 1280])
def test_no_timeline_bar_covers_another(page, sighting, tmp_path, width):
    starts = [0, 0, 0.5, 1, 1, 30, 900, 905, 1799, 1800, 1800]
    times = ({"first_time": at, "last_time": min(at + 3, 1800), "best_time": at, "best_frame": 0} for at in starts)
    findings = [({"source": "a", "finding": at + 1, **sighting[0], **time}, None) for at, time in enumerate(times)]
    video = {"source": "a", "name": "a.mp4", "frames": 45_000, "duration": 1800, "complete": True}
    write_report(tmp_path, made_up_journal(finding=findings, video=[(video, None)]), "model", [])
    page.set_viewport_size({"width": width, "height": 900})
    page.goto((tmp_path / "report.html").as_uri())
    page.evaluate("async () => { for (const _ of [1, 2, 3]) await new Promise(requestAnimationFrame) }")
    boxes = [bar.bounding_box() for bar in page.locator(".timeline a").all()]
    assert len(boxes) == len(starts)
    for one, other in itertools.combinations(boxes, 2):
        assert abs(one["y"] - other["y"]) >= one["height"] or one["x"] + one["width"] <= other["x"]
    assert not overflows(page)


def test_ten_thousand_images_make_a_small_page_that_leads_to_each(page, sighting, tmp_path):
    record, picture = sighting
    images = [({"name": f"{number}.png", **record}, picture) for number in range(10_000)]
    write_report(tmp_path, made_up_journal(image=images), "model", [])
    assert (tmp_path / "report.html").stat().st_size < 1.4 * PREVIEWS * len(picture) + 2e6
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("figure")).to_have_count(60)
    page.click("#findings button")
    page.reload()
    expect(page.locator("figure")).to_have_count(120)
    page.fill("input[type=search]", "9999")
    page.get_by_role("link", name="Open the picture").click()
    expect(page.locator("image")).to_be_visible()
    expect(page.locator("path")).to_be_visible()

    write_report(tmp_path, made_up_journal(image=images[:3]), "model", [])
    assert not any((tmp_path / "report-pictures").iterdir())


def test_every_finding_of_a_large_run_is_printed(page, bundle, tmp_path):
    for seed in range(PREVIEWS + 50):
        write_still(tmp_path / f"in/still-{seed:03d}.png", make_phantom(seed, 100, 80)[0])
    for number in range(11):
        write_video(
            tmp_path / f"in/video-{number:02d}.mp4", [np.roll(frame, number, 0) for frame in drifting_frames(12)]
        )
    assert cli("predict", tmp_path / "in", "-o", tmp_path / "out", "--model", bundle) == 0
    page.goto((tmp_path / "out/report.html").as_uri())
    sheets, pictures = printed(page, tmp_path / "report.pdf")

    text = "\n".join(sheets)
    stills = [line for line in records(tmp_path / "out/results.jsonl") if "frame" not in line]
    findings = records(tmp_path / "out/findings.jsonl")
    assert sum(bool(line["polyps"]) for line in stills) > PREVIEWS
    assert len({line["name"] for line in findings}) == 11
    for line in stills:
        confidences = (rf"\nConfidence [\d.]+, {polyp['area']:,} pixels" for polyp in line["polyps"])
        assert re.search(line["name"] + "".join(confidences), text)
    for line in findings:
        assert f"Finding {line['finding']}\n{line['name']}" in text
    # Until the embedded pictures run out, each sheet has as many captions as pictures.
    captions = [len(re.findall(r"^(still-\d+\.png|Finding \d+)$", sheet, re.MULTILINE)) for sheet in sheets]
    last = max(number for number, count in enumerate(pictures) if count)
    assert captions[:last] == pictures[:last]
    assert sum(pictures) == PREVIEWS + len(findings)
    expect(page.locator("#findings figure")).to_have_count(60)


def test_the_evaluation_report_and_its_csv(page, bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("evaluate", write_awkward(tmp_path / "=set").name, "-o", "out", "--model", bundle, "--keep-trained") == 0
    rows = list(csv.DictReader((tmp_path / "out/per_image.csv").read_text().splitlines()))
    assert {row["set"] for row in rows} == {"'=set"}
    assert {row["image"] for row in rows} == {f"'=set/images/{name}" for name in NAMES}

    page.goto((tmp_path / "out/report.html").as_uri())
    assert {"By the papers' protocol", "Dice by polyp size"} < set(page.locator("h2").all_inner_texts())
    assert sorted(page.locator("#worst strong").all_inner_texts()) == sorted(NAMES)
    expect(page.locator("#worst figure .picture:has(.labelled):has(.predicted)")).to_have_count(4)
    assert page.locator("b, img").count() == 0
    expect(page.locator(".facts")).to_contain_text(re.compile(r"Date\d{4}-.*=set.*pixel threshold 0.5"))
    page.set_viewport_size(PHONE)
    assert not overflows(page)
    expect(page.locator("td[data-column=Dice]").first).to_be_visible()
    sheets, pictures = printed(page, tmp_path / "report.pdf")
    assert sum(pictures) == 4
    assert "Dice by polyp size" in "".join(sheets)


def test_an_unusable_frame_is_a_worst_case_without_a_picture(page, bundle, tmp_path):
    bars = np.repeat(np.indices((2, 2, 2)).reshape(3, 8).T * 191, 25, axis=0)
    write_still(tmp_path / "data/images/bars.png", np.tile(bars.astype(np.uint8), (160, 1, 1)))
    write_still(tmp_path / "data/masks/bars.png", make_phantom(1)[1])
    assert cli("evaluate", tmp_path / "data", "-o", tmp_path / "out", "--model", bundle) == 0
    assert "base64" not in (tmp_path / "out/report.html").read_text()
    page.goto((tmp_path / "out/report.html").as_uri())
    expect(page.locator("#worst figure")).to_contain_text("An unusable frame is never shown")


def test_two_models_are_compared(page, bundle, phantoms, tmp_path):
    rows = [f"{image},{phantoms}/masks/{image.name},p{at // 4}" for at, image in enumerate(phantoms.glob("images/*"))]
    (tmp_path / "site.csv").write_text("\n".join(["image,mask,group", *rows]))
    models = ["--model", bundle, "--model", "realtime", "--backend", "torch"]
    assert cli("evaluate", tmp_path / "site.csv", *models, "-o", tmp_path / "out") == 0
    groups = list(csv.DictReader((tmp_path / "out/per_group.csv").read_text().splitlines()))
    assert sorted(row["group"] for row in groups) == [f"p{number}" for number in range(6)]

    page.goto((tmp_path / "out/report.html").as_uri())
    expect(page.locator("h2").first).to_contain_text("minus A")
    expect(page.locator("#curve svg[role=img] .curve")).to_have_count(2)
    expect(page.get_by_role("region", name="Per group").locator("tbody tr")).to_have_count(6)
    page.locator("#disagreements .zoom").first.click()
    expect(page.locator("dialog .picture")).to_have_count(2)
    page.keyboard.press("Escape")
    page.set_viewport_size(PHONE)
    assert not overflows(page)

    assert cli("evaluate", phantoms, "--model", bundle, "-o", tmp_path / "out") == 0
    assert not (tmp_path / "out/per_group.csv").exists()
