import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from polyp_monai.second_look import close_up, find_window, look_twice

PLACES = st.floats(0.1, 0.9)


def disc(x, y, radius, height=96, width=128):
    """A picture whose brightness falls from 1 to 0 across the rim of a disc."""
    down, across = torch.meshgrid(torch.linspace(0, 1, height), torch.linspace(0, 1, width), indexing="ij")
    return ((radius - torch.hypot(across - x, down - y)) * 25 + 0.5).clamp(0, 1).expand(1, 3, -1, -1)


def brightness(low, high):
    return lambda image: low + (high - low) * image[:, :1]


@given(PLACES, PLACES, st.floats(0.04, 0.4))
def test_two_looks_that_agree_change_nothing(x, y, radius):
    look, image = brightness(-4, 3), disc(x, y, radius)
    assert (look_twice(look, image) - look(image)).abs().max() < 0.35


@given(PLACES, PLACES)
def test_a_small_candidate_is_enlarged_whole(x, y):
    image = disc(x, y, 0.06)
    closer = close_up(image, find_window(brightness(-4, 3)(image)))
    assert closer.sum() / image.sum() == pytest.approx(1 / 0.45**2, rel=0.02)


@pytest.mark.parametrize(("peak", "looks"), [(-1, 1), (0, 2), (3, 2), (5, 2), (6, 1)])
def test_only_a_doubtful_frame_costs_a_second_look(peak, looks):
    seen = []

    def look(image):
        seen.append(image)
        return brightness(-8, peak)(image)

    look_twice(look, disc(0.3, 0.6, 0.1))
    assert len(seen) == looks


def test_the_second_look_overrules_within_its_window_and_leaves_the_other_frames_of_a_batch():
    first = torch.cat([brightness(-4, peak)(disc(0.25, 0.25, 0.08)) for peak in (2, 9, -3)])
    answers = iter([first, torch.full_like(first, -6)])
    logits = look_twice(lambda image: next(answers), torch.zeros(3, 3, 96, 128))
    assert logits[0].max() == pytest.approx(-2)
    assert torch.equal(logits[0, :, 60:], first[0, :, 60:])
    assert torch.equal(logits[1:], first[1:])
