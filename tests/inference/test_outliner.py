from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from polyp_monai import Segmenter
from polyp_monai.data.phantoms import make_phantom
from polyp_monai.data.prompts import correcting_click, tight_box
from polyp_monai.errors import UsageError
from polyp_monai.evaluation.overlap import dice
from polyp_monai.inference.prompt_model import PromptModel
from scripts.measure_prompts import largest_polyps, score

FRAME, TRUTH = make_phantom(2001, width=330, height=210)
MIDDLE = correcting_click(np.zeros_like(TRUTH), TRUTH)
BOX = tight_box(TRUTH)
pixels = st.tuples(st.integers(0, 329), st.integers(0, 209))


def test_a_model_without_a_prompt_decoder_uses_the_shipped_one(segmenter):
    outline = segmenter.prompt(FRAME)
    for result in (outline(box=BOX), outline(clicks=[MIDDLE]), outline(BOX, [MIDDLE])):
        assert dice(result.mask, TRUTH) > 0.85
        assert result.mask.sum() == sum(polyp.area for polyp in result.polyps)


@settings(max_examples=15)
@given(st.lists(st.tuples(pixels, st.booleans()), min_size=1, max_size=5), st.booleans())
def test_every_click_is_obeyed_however_odd(segmenter, clicks, boxed):
    mask = segmenter.prompt(FRAME)(BOX if boxed else None, [(*pixel, polyp) for pixel, polyp in clicks]).mask
    assert all(mask[y, x] == polyp for (x, y), polyp in dict(clicks).items())


def test_it_outlines_where_the_model_sees_nothing(segmenter):
    healthy = make_phantom(5, 330, 210, polyps=0)[0]
    assert not segmenter(healthy).mask.any()
    mask = segmenter.prompt(healthy)(box=(100, 60, 160, 120)).mask
    assert mask[60:120, 100:160].mean() > 0.4
    assert mask[45:135, 85:175].sum() == mask.sum()


def test_clicks_on_what_is_not_polyp_correct_the_models_own_mask(segmenter):
    outline, own = segmenter.prompt(FRAME), segmenter(FRAME).mask
    assert np.array_equal(outline().mask, own)
    assert np.array_equal(outline(clicks=[(3, 3, False)]).mask, own)
    assert not outline(clicks=[(MIDDLE.x, MIDDLE.y, False)]).mask.any()
    rim = np.flatnonzero(own[MIDDLE.y])[2]
    trimmed = outline(clicks=[(rim, MIDDLE.y, False)]).mask
    assert trimmed[MIDDLE.y, MIDDLE.x]
    assert not trimmed[MIDDLE.y, rim]


def test_work_is_reused_and_history_changes_nothing(segmenter, monkeypatch):
    prompts = [[MIDDLE], [MIDDLE, (MIDDLE.x + 3, MIDDLE.y, True)], [(30, 100, True)], [MIDDLE, (20, 20, False)]]
    fresh = [segmenter.prompt(FRAME)(clicks=clicks).mask for clicks in prompts]
    shared = segmenter.prompt(FRAME)
    with ThreadPoolExecutor(3) as pool:
        again = list(pool.map(lambda clicks: shared(clicks=clicks).mask, prompts[::-1]))
    assert all(map(np.array_equal, fresh, again[::-1]))

    outline = segmenter.prompt(FRAME)
    outline(clicks=prompts[0])
    monkeypatch.delattr(PromptModel, "prepare")
    assert np.array_equal(outline(clicks=prompts[1]).mask, fresh[1])


def test_a_box_may_pass_the_edge_or_be_one_pixel(segmenter):
    outline = segmenter.prompt(FRAME)
    assert np.array_equal(outline(box=(-20, -5, 90, 80)).mask, outline(box=np.array([0, 0, 90, 80])).mask)
    assert outline(box=(329, 209, 330, 210)).mask.any()


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ({"box": (1, 2, 3)}, "four numbers"),
        ({"box": (1, 2, 30, float("nan"))}, "four numbers"),
        ({"box": (50, 50, 20, 80)}, "no part"),
        ({"box": (400, 0, 500, 50)}, "no part"),
        ({"clicks": [(5, 5)]}, "must be x, y"),
        ({"clicks": (5, 5, True)}, "must be x, y"),
        ({"clicks": [(5, 5, "no")]}, "must be x, y"),
        ({"clicks": [(5, 210, True)]}, "outside the 330x210"),
        ({"clicks": [(5, 5, True)] * 101}, "At most 100"),
    ],
)
def test_a_wrong_prompt_is_refused(segmenter, prompt, message):
    with pytest.raises(UsageError, match=message):
        segmenter.prompt(FRAME)(**prompt)


def test_prompts_outline_real_polyps_of_a_centre_that_was_left_out(real_data):
    cases = largest_polyps(real_data / "polypgen/train/C5")[::12]
    figures = score(Segmenter.load("realtime").prompt, cases)
    assert figures["tight box"] > 0.9
    assert figures["3 clicks"] > max(figures["1 click"], 0.88)
    assert figures["clicks obeyed"] == 1
