import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyp_monai import Segmenter
from polyp_monai.data.phantoms import make_phantom, on_screen
from polyp_monai.media.files import walk
from polyp_monai.media.sources import read_image
from polyp_monai.media.usability import why_unusable
from polyp_monai.media.view import View

PHANTOM = make_phantom(3, 400, 320)[0]
BARS = [(191, 191, 191), (191, 191, 0), (0, 191, 191), (0, 191, 0), (191, 0, 191), (191, 0, 0), (0, 0, 191)]


def reason(frame):
    return why_unusable(frame, View.whole(frame))


def field(colour, noise=2):
    return np.random.default_rng(0).normal(colour, noise, PHANTOM.shape).clip(0, 255).astype(np.uint8)


UNUSABLE = {
    "black": (field(0, 0), "dark"),
    "noisy black": (field(16), "dark"),
    "white": (field(250), "bright"),
    "red": (field((200, 40, 20)), "red-out"),
    "out of focus": (cv2.GaussianBlur(PHANTOM // 2 + 70, (0, 0), 12), "blurred"),
    "colour bars": (cv2.resize(np.uint8([BARS]), (400, 320), interpolation=cv2.INTER_NEAREST), "not endoscopy"),
    "snow": (field(128, 80), "not endoscopy"),
}


@pytest.mark.parametrize("name", UNUSABLE)
def test_an_unusable_frame_has_a_reason_and_no_polyps(name, segmenter):
    frame, expected = UNUSABLE[name]
    for picture in (frame, on_screen(frame, 0)[0]):
        result = segmenter(picture)
        assert not result.usable
        assert result.reason == expected or picture is not frame
        assert (result.polyps, result.mask.shape, result.mask.any()) == ([], picture.shape[:2], False)


@given(st.integers(0, 999), st.integers(0, 2), st.sampled_from([1, 0.5, 0.1]))
def test_a_phantom_is_usable_even_when_dim(seed, polyps, gain):
    frame = np.rint(make_phantom(seed, polyps=polyps)[0] * gain).astype(np.uint8)
    assert reason(frame) is None


def test_photographs_are_not_endoscopy():
    data = pytest.importorskip("skimage.data")
    for photograph in (data.coffee(), data.astronaut(), data.chelsea(), data.rocket()):
        assert reason(photograph) == "not endoscopy"


def test_real_frames_with_a_polyp_are_usable_even_when_dim(real_data):
    for path in list(walk(real_data / "train/Kvasir/images"))[::30]:
        frame = read_image(path)
        assert (reason(frame), reason(frame // 10)) == (None, None)


def test_a_frozen_inset_is_not_searched_for_polyps(real_data):
    result = Segmenter.load("realtime")(real_data.parent / "cases/screen/inset.jpg")
    assert (result.usable, result.polyps) == (True, [])
