import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyp_monai.data.phantoms import make_phantom, on_screen
from polyp_monai.evaluation.overlap import dice
from polyp_monai.media.view import View, find_view, prepare, restore


@pytest.mark.parametrize("seed", range(8))
def test_the_picture_is_found_on_a_screen(seed, segmenter):
    frame = make_phantom(seed)[0]
    screen, placed = on_screen(frame, seed)
    assert np.abs(np.subtract(find_view(screen), placed)).max() <= 8
    mask = segmenter(screen).mask
    assert mask.sum() == placed.crop(mask).sum()
    assert dice(placed.crop(mask), segmenter(placed.crop(screen)).mask) > 0.95


@pytest.mark.parametrize("value", [0, 128, 255])
def test_a_blank_frame_is_left_whole(value):
    frame = np.full((90, 120, 3), value, np.uint8)
    assert find_view(frame) == View.whole(frame)


@given(st.integers(1, 900), st.integers(1, 900))
def test_any_frame_goes_to_the_square_and_back(height, width):
    image, view = prepare(np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8), 64, True)
    assert image.shape == (3, 64, 64)
    probability = restore(np.full((64, 64), 0.5, np.float32), view)
    assert probability.shape == (height, width)
    assert (view.crop(probability) == 0.5).all()


@pytest.mark.parametrize("gain", [0.06, 0.1, 0.2, 0.35])
@pytest.mark.parametrize("seed", [0, 2, 4])
def test_a_dim_picture_keeps_its_view(seed, gain):
    frame = make_phantom(seed)[0]
    screen, placed = on_screen(frame, seed)
    placed.crop(screen)[:] = np.rint(placed.crop(screen) * gain)
    assert np.abs(np.subtract(find_view(screen), placed)).max() <= 10
    shaded = frame * np.linspace(0.25, 1, frame.shape[1])[:, None]
    assert find_view(np.rint(shaded * gain).astype(np.uint8)).left <= 4


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize(("side", "top", "overlap"), [(200, 100, 0), (280, 400, 8), (380, 170, 20), (380, 20, -30)])
def test_an_inset_is_left_out(turns, side, top, overlap):
    screen, live = np.zeros((720, 1280, 3), np.uint8), np.zeros((720, 1280), bool)
    screen[10:710, 470:1270], live[10:710, 470:1270] = make_phantom(1, 800, 700, polyps=0)[0], True
    right = 470 + overlap
    screen[top : top + side, right - side : right] = make_phantom(2, side, side)[0]
    screen, live = np.ascontiguousarray(np.rot90(screen, turns)), np.rot90(live, turns)
    seen = find_view(screen).crop(live)
    assert seen.mean() > 0.98
    assert seen.sum() > 0.96 * live.sum()


@pytest.mark.parametrize("seed", range(4))
def test_what_a_black_box_leaves_of_the_picture_is_no_inset(seed):
    frame = make_phantom(seed, 620, 530)[0]
    frame[280:, :250] = 0
    assert find_view(frame) == View.whole(frame)
