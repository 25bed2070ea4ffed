"""Nothing outside the endoscope's picture reaches a preview or an overlay."""

import base64
import re
import shutil
import sqlite3
from contextlib import closing

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyp_monai import Segmenter
from polyp_monai.data.phantoms import make_phantom, on_screen
from polyp_monai.media.sources import open_source, read_image
from polyp_monai.media.stills import encode, write_still
from polyp_monai.media.view import View, resize
from polyp_monai.reports.blanking import blank_outside
from polyp_monai.reports.overlays import draw_overlay, draw_unusable
from polyp_monai.reports.previews import for_page, pixels_of, preview, upgraded
from tests.support import cli, write_video

WHITE = (255, 255, 255)


def screen_with_text(seed, background=(0, 0, 0), ink=WHITE, brightness=1.0, weight=2):
    """An octagonal picture with text beside it and in each cut corner, the picture's shape, and the text's."""
    y, x = np.mgrid[-1:1:480j, -1:1:600j]
    shape = np.pad(np.abs(x) + np.abs(y) < 1.45, ((30, 30), (330, 30)))
    screen = np.pad(make_phantom(seed, 600, 480)[0], ((30, 30), (330, 30), (0, 0)))
    screen = np.where(shape[..., None], screen * brightness, background).astype(np.uint8)
    text = np.zeros(shape.shape, np.uint8)
    for corner in ((20, 60), (20, 100), (332, 52), (810, 52), (332, 506), (810, 506)):
        cv2.putText(text, "DOE 1900", corner, cv2.FONT_HERSHEY_SIMPLEX, 0.75, 1, weight)
    screen[text > 0] = ink
    away = cv2.dilate(shape.view(np.uint8), np.ones((13, 13), np.uint8)) == 0
    return screen, shape, (text > 0) & away


@given(
    seed=st.integers(0, 99),
    colours=st.sampled_from(
        [
            ((0, 0, 0), WHITE),
            ((16, 16, 16), (255, 220, 0)),
            ((45, 45, 48), WHITE),
            ((20, 40, 110), WHITE),
            (WHITE, (0, 0, 90)),
        ]
    ),
    weight=st.integers(1, 4),
    quality=st.sampled_from([60, 95]),
    crops=st.booleans(),
)
def test_text_goes_and_the_picture_stays(seed, colours, weight, quality, crops):
    screen, shape, text = screen_with_text(seed, *colours, weight=weight)
    screen = pixels_of(encode(screen, ".jpg", quality))
    blanked = blank_outside(screen, None if crops else View.whole(screen))
    assert not blanked[text].any()
    assert (blanked == screen).all(axis=2)[shape].mean() > 0.97


@pytest.mark.parametrize(
    ("colour", "ink"),
    [((30, 60, 140), WHITE), ((190, 190, 190), (0, 0, 0)), (WHITE, (0, 0, 0)), ((200, 90, 20), WHITE)],
)
@pytest.mark.parametrize("right", [300, 334], ids=["apart", "touching"])
def test_a_panel_that_floats_on_the_screen_goes(colour, ink, right):
    screen, shape, _ = screen_with_text(3)
    screen[20:520, 15:right] = colour
    for row in (80, 130, 180):
        cv2.putText(screen, "DOE JANE 1900", (30, row), cv2.FONT_HERSHEY_SIMPLEX, 1, ink, 2)
    screen = pixels_of(encode(screen, ".jpg", 80))
    blanked = blank_outside(screen)
    assert not blanked[:, :310].any()
    assert (blanked == screen).all(axis=2)[shape].mean() > 0.96


@pytest.mark.parametrize("background", ["fading", (90, 30, 40)])
def test_a_background_may_fade_or_be_red(background):
    if background == "fading":
        background = np.linspace((0, 0, 0), (50, 60, 90), 540)[:, None]
    screen, shape, text = screen_with_text(3, background)
    blanked = blank_outside(screen)
    assert not blanked[text].any()
    assert (blanked == screen).all(axis=2)[shape].mean() > 0.96


def test_a_dim_picture_stays_beside_bright_text():
    screen, shape, text = screen_with_text(1, brightness=0.1)
    blanked = blank_outside(screen, View(330, 30, 930, 510, 540, 960))
    assert not blanked[text].any()
    assert (blanked == screen).all(axis=2)[shape].mean() > 0.97


def test_a_screen_with_no_picture_is_all_blanked():
    screen, _, _ = screen_with_text(1, brightness=0)
    assert not blank_outside(screen).any()


@pytest.mark.parametrize("size", [(1, 1), (3, 500), (90, 120), (700, 900)])
def test_a_frame_that_is_all_picture_is_unchanged(size):
    frame = resize(make_phantom(2)[0][30:130, 40:160], *size)
    assert np.array_equal(blank_outside(frame), frame)


@given(st.integers(1, 300), st.integers(1, 300), st.integers(1, 12), st.integers(0, 99))
def test_blanking_only_ever_turns_pixels_black(width, height, cells, seed):
    blocks = np.random.default_rng(seed).choice(np.uint8([0, 20, 130, 255]), (cells, cells, 3))
    frame = cv2.resize(blocks, (width, height), interpolation=cv2.INTER_NEAREST)
    blanked = blank_outside(frame)
    assert ((blanked == frame).all(axis=2) | ~blanked.any(axis=2)).all()
    assert pixels_of(preview(frame)).size


def test_overlays_and_previews_are_blanked():
    screen, view = on_screen(make_phantom(1, 640, 512)[0], seed=3)
    overlay = draw_overlay(screen, [])
    assert overlay.shape == screen.shape
    assert not overlay[:, :540].any()
    assert np.ptp(draw_unusable(screen, "blurred")[100:420, :500].astype(int), axis=(0, 1)).max() < 100
    box = [view.left, view.top, view.right - view.left, view.bottom - view.top]
    assert for_page(preview(screen), 1920, 1080)["box"] == pytest.approx(box, abs=8)


def test_a_preview_of_the_whole_screen_is_upgraded():
    screen, view = on_screen(make_phantom(1, 640, 512)[0], seed=0)
    old = encode(resize(screen, 360, 202), ".jpg", 72)
    assert for_page(old, 1920, 1080)["box"][:2] == pytest.approx([view.left, view.top], abs=45)
    assert upgraded(upgraded(old)) == upgraded(old) != old


def embedded_pictures(report):
    return [pixels_of(base64.b64decode(text)) for text in re.findall(r"jpeg;base64,([\w+/=]+)", report.read_text())]


@pytest.mark.parametrize("crops", [True, False])
def test_no_picture_of_a_run_shows_text(bundle, tmp_path, crops):
    model = shutil.copytree(bundle, tmp_path / "model")
    config = model / "configs/inference.yaml"
    config.write_text(config.read_text().replace("field_of_view: true", f"field_of_view: {crops}"))
    assert Segmenter.load(model, backend="torch").model.spec.field_of_view == crops
    screen = screen_with_text(1)[0]
    write_still(tmp_path / "data/images/screen.png", screen)
    write_still(tmp_path / "data/masks/screen.png", np.pad(make_phantom(1, 600, 480)[1], ((30, 30), (330, 30))))
    video = write_video(tmp_path / "clip.mp4", [np.roll(screen, shift, 0) for shift in range(6)])
    out, options = tmp_path / "out", ["--model", model, "--backend", "torch"]
    assert cli("predict", tmp_path / "data/images", video, "-o", out, "--overlays", *options) == 0
    assert cli("evaluate", tmp_path / "data", "-o", tmp_path / "scores", *options) == 0

    with closing(sqlite3.connect(out / ".progress.db")) as database:
        stored = [pixels_of(jpeg) for (jpeg,) in database.execute("SELECT preview FROM records WHERE preview NOTNULL")]
    overlays = [frame.pixels for path in (out / "overlays").iterdir() for frame in open_source(path).frames]
    reported = [embedded_pictures(folder / "report.html") for folder in (out, tmp_path / "scores")]
    for pictures in (stored, overlays, *reported):
        assert pictures
        assert max(picture.min(axis=2).max() for picture in pictures) < 200  # only the text is white


def test_the_real_screen_loses_its_panel(real_data):
    screen = read_image(real_data.parent / "cases/screen/inset.jpg")
    blanked = blank_outside(screen)
    assert not blanked[:200, :320].any()
    assert np.array_equal(blanked[130:590, 450:1260], screen[130:590, 450:1260])
