"""Seeded damage to labels. Whatever comes of it must be a result or a refusal, never another exception."""

import json
import random
import re
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from polyp_monai.data.checks import check_data
from polyp_monai.errors import MediaError, PolypError
from polyp_monai.media.masks import binarize, read_mask
from polyp_monai.media.view import find_view, prepare, restore
from tests.data import exporters as ex
from tests.media.test_masks import FORMS

ROUNDS = 40
TEXT_PIECES = [
    *"\"',;:\t|\n\r\0 -./\\[]{}<>&*!#%",
    "\ufeff",
    "é",
    "none",
    "nan",
    "1e999",
    "9" * 30,
    "a" * 300,
    "..",
    "²",
]
JSON_VALUES = [None, True, -1, 0, 0.5, 1e300, 10**30, float("nan"), "", "x", "\0", "/", [], [[]], [1], [[1, "a"]], {}]


def damaged_bytes(content, draw):
    content = bytearray(content)
    for _ in range(draw.randint(1, 4)):
        content[min(int(draw.expovariate(1 / 80)), len(content) - 1)] = draw.randrange(256)
    return content[: draw.randrange(len(content))] if draw.random() < 0.2 else content


def damaged_text(text, draw):
    pieces = re.findall(r"\w+|\W", text) or [""]
    for _ in range(draw.randint(1, 3)):
        at = draw.randrange(len(pieces))
        pieces[at] = draw.choice(["", pieces[at]]) + draw.choice(["", *TEXT_PIECES])
    return "".join(pieces)


def damaged_json(value, draw):
    if not value or not isinstance(value, list | dict) or draw.random() < 0.15:
        return draw.choice(JSON_VALUES)
    key = draw.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = damaged_json(value[key], draw)
    if draw.random() < 0.1:
        del value[key]
    return value


def manifest(root, cases):
    ex.mask_folder(root, cases)
    rows = [f'images/{split}/{name}.png,masks/{split}/{name}.png,{name},{split},"a, b"' for split, name, *_ in cases]
    ex.write(root / "manifest.csv", "\n".join(["image,mask,patient,split,note", *rows]))


TEXTS = {"manifest": manifest, **ex.OUTLINED, **{f"{name}-boxes": form for name, form in ex.BOXED.items()}}


@pytest.mark.parametrize("form", TEXTS)
def test_damaged_manifests_and_exports(tmp_path, form):
    TEXTS[form](tmp_path, ex.phantom_cases()[1::3])
    files = sorted(path for path in tmp_path.rglob("*.*") if path.suffix not in (".png", ".gz"))
    draw = random.Random(form)
    for _ in range(ROUNDS * (5 if form == "manifest" else 1)):
        path = draw.choice(files)
        text = path.read_text()
        if path.suffix == ".json" and draw.random() < 0.8:
            path.write_text(json.dumps(damaged_json(json.loads(text), draw)))
        elif text and draw.random() < 0.1:
            path.write_bytes(damaged_bytes(text.encode(), draw))
        else:
            path.write_text(damaged_text(text, draw))
        try:
            report = check_data([tmp_path])
            assert report.checked or report.problems
        except PolypError as error:
            assert str(tmp_path) in str(error)
        path.write_text(text)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", FORMS)
def test_damaged_mask_files(tmp_path, name):
    FORMS[name](path := tmp_path / name)
    content, draw = path.read_bytes(), random.Random(name)
    for _ in range(ROUNDS // 2):
        path.write_bytes(damaged_bytes(content, draw))
        with suppress(MediaError):
            mask = read_mask(path)
            assert (mask.dtype, mask.ndim) == (bool, 2)


@settings(max_examples=5 * ROUNDS)
@given(st.data(), st.sampled_from(["?", "u1", "u2", "i2", "i8", "f2", "f4", "f8", "c8"]), st.integers(0, 5))
def test_any_array_is_a_mask_or_is_refused(data, dtype, channels):
    shape = data.draw(array_shapes(min_dims=2, max_dims=2, max_side=12))
    pixels = data.draw(arrays(dtype, (*shape, channels) if channels else shape))
    with suppress(MediaError):
        mask = binarize(pixels)
        assert (mask.dtype, mask.shape) == (bool, shape)


@pytest.mark.parametrize("seed", range(3))
def test_any_frame_has_a_view_within_it(seed):
    draw = np.random.default_rng(seed)
    for _ in range(ROUNDS):
        height, width = np.exp(draw.uniform(0, 7, 2)).astype(int)
        frame = np.full((height, width, 3), draw.choice([0, 16, 255]), np.uint8)
        for _ in range(draw.integers(4)):
            (top, bottom), (left, right) = (sorted(draw.integers(0, side + 1, 2)) for side in (height, width))
            frame[top:bottom, left:right] = draw.integers(0, 256, (bottom - top, right - left, 3)) // draw.choice(
                [1, 20]
            )
        view = find_view(frame)
        assert 0 <= view.left < view.right <= width
        assert 0 <= view.top < view.bottom <= height
        image, view = prepare(frame, 32, True)
        assert image.shape == (3, 32, 32)
        assert restore(image[0], view).shape == (height, width)
