import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from monai import transforms

from polyp_monai.data import polyp_free
from polyp_monai.data.augmentation import RandAppearanced, RandGeometryd
from polyp_monai.data.channels import to_channels, to_pixels
from polyp_monai.data.degradation import RandDegraded
from polyp_monai.data.transforms import ResizePaird, ShrinkPaird
from polyp_monai.errors import UsageError
from polyp_monai.evaluation.overlap import dice

seeds = st.integers(0, 10_000)
PAIR = ("image", "label")


def as_item(image, label):
    return {"image": to_channels(image), "label": to_channels(label), "patient": "kept"}


def blue_polyp(seed):
    """Red mucosa with a blue polyp, so that the image itself shows where the polyp went."""
    top, left = np.random.default_rng(seed).integers(5, 95, 2)
    image, label = np.full((128, 128, 3), (200, 60, 0), np.uint8), np.zeros((128, 128), np.uint8)
    image[top : top + 26, left : left + 22], label[top : top + 26, left : left + 22] = (0, 60, 255), 255
    return image, label


@given(seeds)
def test_the_label_moves_with_the_image_and_the_cache_is_untouched(seed):
    item = as_item(*blue_polyp(seed))
    moved = RandGeometryd(PAIR, 96, zoom=(0.7, 1.4)).set_random_state(seed)(item)
    RandAppearanced("image").set_random_state(seed)(item)
    RandDegraded("image", 3).set_random_state(seed)(item)
    assert dice(moved["image"][2].numpy() > 0.5, moved["label"][0].numpy() > 0.5) > 0.99
    assert all(torch.equal(item[key], as_item(*blue_polyp(seed))[key]) for key in PAIR)


@given(seeds, st.permutations(range(9)))
def test_our_transforms_and_monais_compose_in_any_order(seed, order):
    parts = [
        ShrinkPaird(PAIR, 100, field_of_view=False),
        polyp_free.RandPolypFreed(PAIR, 0.3, transplants=0.5, close_ups=0.5),
        RandGeometryd(PAIR, 96),
        RandAppearanced("image"),
        RandDegraded("image", 3),
        transforms.RandGaussianNoised("image", prob=1),
        transforms.RandSpatialCropd(PAIR, (80, 64)),
        transforms.RandRotate90d(PAIR, prob=1),
        transforms.RandAdjustContrastd("image", prob=1),
    ]
    assert all(isinstance(part, transforms.MapTransform) for part in parts)
    pipeline = transforms.Compose([*(parts[index] for index in order), ResizePaird(PAIR, 48)]).set_random_state(seed)
    item = pipeline(as_item(*blue_polyp(seed)))
    assert (item["image"].shape, item["label"].shape, item["patient"]) == ((3, 48, 48), (1, 48, 48), "kept")
    assert 0 <= item["image"].min() <= item["image"].max() <= 1


@given(seeds)
def test_pixels_survive_the_way_between_transforms_in_each_form(seed):
    pixels = np.random.default_rng(seed).integers(0, 256, (9, 14, 3), np.uint8)
    for form in (to_channels(pixels), pixels, pixels.astype(np.float32), pixels.transpose(2, 0, 1)):
        assert np.array_equal(to_pixels(form), pixels)
    with pytest.raises(UsageError, match="standardised"):
        to_pixels(torch.randn(3, 64, 64, generator=torch.manual_seed(seed)) - 0.3)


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
    near_image, near_label = polyp_free.close_up(image, label * 0, np.random.RandomState(seed))
    assert not near_label.any()
    assert not np.array_equal(near_image, image)


def test_transplants_go_into_real_polyp_free_frames_when_there_are_enough():
    image, label = blue_polyp(0)
    green = np.full((90, 90, 3), (0, 200, 0), np.uint8)
    for count, expected in ((5, set()), (20, {True, False})):
        backgrounds = [(green, green[..., 0])] * count
        transform = polyp_free.RandPolypFreed(PAIR, 0.5, transplants=0.99, backgrounds=backgrounds).set_random_state(0)
        items = [transform(as_item(image, label)) for _ in range(40)]
        on_green = [item for item in items if (to_pixels(item["image"]) == green[0, 0]).all(axis=2).mean() > 0.5]
        assert {bool(item["label"].any()) for item in on_green} == expected


def test_close_ups_are_the_share_asked_for():
    image, label = blue_polyp(0)
    for share, expected in ((0, [0]), (0.5, range(80, 120))):
        transform = polyp_free.RandPolypFreed(PAIR, 0, close_ups=share).set_random_state(0)
        labels = [to_pixels(transform(as_item(image, label))["label"]) for _ in range(200)]
        assert sum(one.sum() > label.sum() for one in labels) in expected


@given(seeds)
def test_degrading_changes_the_look_but_leaves_the_polyp_where_it_was(seed):
    label = blue_polyp(seed)[1]
    image = np.where(label[..., None], (230, 200, 180), (50, 30, 20)).astype(np.uint8)
    assert RandDegraded("image", 0).change(image) is image
    degraded = RandDegraded("image", 20).set_random_state(seed).change(image)
    assert (degraded.shape, degraded.dtype) == (image.shape, np.uint8)
    assert not np.array_equal(degraded, image)
    brightness = degraded.mean(axis=2)
    assert dice(brightness >= np.sort(brightness, axis=None)[-np.count_nonzero(label)], label > 0) > 0.75
