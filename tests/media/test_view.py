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
