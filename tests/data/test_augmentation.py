import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st

from polyp_monai.data import polyp_free
from polyp_monai.data.augmentation import RandAppearanced, RandGeometryd
from polyp_monai.data.degradation import RandDegraded
from polyp_monai.evaluation.overlap import dice

seeds = st.integers(0, 10_000)


def blue_polyp(seed):
    """Red mucosa with a blue polyp, so that the image itself shows where the polyp went."""
    top, left = np.random.default_rng(seed).integers(5, 95, 2)
    image, label = np.full((128, 128, 3), (200, 60, 0), np.uint8), np.zeros((128, 128), np.uint8)
    image[top : top + 26, left : left + 22], label[top : top + 26, left : left + 22] = (0, 60, 255), 255
    return image, label


@given(seeds)
def test_the_label_moves_with_the_image_and_the_cache_is_untouched(seed):
    image, label = blue_polyp(seed)
    moved = RandGeometryd(96, True, True, (0.7, 1.4)).set_random_state(seed)({"image": image, "label": label})
    RandAppearanced(1).set_random_state(seed)({"image": image})
    RandDegraded(3).set_random_state(seed)({"image": image})
    assert dice(moved["image"][..., 2] > 127, moved["label"] > 127) > 0.99
    assert all(map(np.array_equal, (image, label), blue_polyp(seed)))


@given(seeds, st.sampled_from([polyp_free.crop, polyp_free.mirror, polyp_free.cover]), st.booleans())
def test_an_edit_removes_the_polyp_or_keeps_it_labelled(seed, edit, keep):
    edited = edit(*blue_polyp(seed), keep, np.random.RandomState(seed))
    assume(edited)
    image, label = edited
    assert image.shape == (128, 128, 3)
    assert label.any() == keep
    assert dice(image[..., 2] > 127, label > 127) > 0.99


@given(seeds, st.booleans())
def test_a_transplant_is_labelled_where_it_shows_and_a_decoy_shows_no_polyp(seed, keep):
    edited = polyp_free.transplant(*blue_polyp(seed), keep, np.random.RandomState(seed))
    assume(edited)
    image, label = edited
    assert label.any() == keep
    assert dice(image[..., 2] > 127, label > 127) > 0.9


@given(seeds)
def test_a_close_up_enlarges_the_polyp_with_its_label(seed):
    image, label = blue_polyp(seed)
    near_image, near_label = polyp_free.close_up(image, label, np.random.RandomState(seed))
    assert near_image.shape == image.shape
    assert near_label.mean() > 2 * label.mean()
    assert dice(near_image[..., 2] > 127, near_label > 127) > 0.99
    assert polyp_free.close_up(image, label * 0, np.random.RandomState(seed)) is None


def test_close_ups_are_the_share_asked_for():
    image, label = blue_polyp(0)
    for share, expected in ((0, [0]), (0.5, range(80, 120))):
        transform = polyp_free.RandPolypFreed(0, close_ups=share).set_random_state(0)
        labels = [transform({"image": image, "label": label})["label"] for _ in range(200)]
        assert sum(one.sum() > label.sum() for one in labels) in expected


@given(seeds)
def test_degrading_changes_the_look_but_leaves_the_polyp_where_it_was(seed):
    label = blue_polyp(seed)[1]
    image = np.where(label[..., None], (230, 200, 180), (50, 30, 20)).astype(np.uint8)
    assert RandDegraded(0)({"image": image})["image"] is image
    degraded = RandDegraded(20).set_random_state(seed)({"image": image})["image"]
    assert (degraded.shape, degraded.dtype) == (image.shape, np.uint8)
    assert not np.array_equal(degraded, image)
    brightness = degraded.mean(axis=2)
    assert dice(brightness >= np.sort(brightness, axis=None)[-np.count_nonzero(label)], label > 0) > 0.75
