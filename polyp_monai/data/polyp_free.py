"""Polyp-free frames made from frames with a polyp.

Every benchmark image holds a polyp, so a network trained on them alone finds one everywhere. Each edit here can
either remove the polyp or keep it, and training uses both, so that the edit itself tells the network nothing.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import cv2
import numpy as np
from monai.config import KeysCollection
from monai.transforms import Randomizable
from numpy.random import RandomState

from polyp_monai.data.transforms import Item, PairTransform
from polyp_monai.media.view import resize

Pair = tuple[np.ndarray, np.ndarray]
_GRID = 64
_TRIES = 40
_ENOUGH_BACKGROUNDS = 20
_LEAST_SCALE = 0.4
"""A polyp that is shrunk further takes the whole bowel around it along, and looks pasted."""


def _coarse(image: np.ndarray, label: np.ndarray) -> Pair:
    """On a small grid: where there is lit mucosa, and where there is polyp or its margin."""
    lit = resize(image, _GRID, _GRID).max(axis=2) > 25
    polyp = cv2.dilate((resize(label, _GRID, _GRID) > 0).astype(np.uint8), np.ones((5, 5), np.uint8))
    return lit, polyp > 0


def _enlarge(image: np.ndarray, label: np.ndarray, box: np.ndarray, random: RandomState) -> Pair:
    """Fill the frame with `box` (left, top, right, bottom), and often give it the cut corners of a whole frame."""
    left, top, right, bottom = box
    image, label = (resize(array[top:bottom, left:right], len(array), len(array)) for array in (image, label))
    if random.rand() < 0.6:
        distance = np.abs(np.linspace(-1, 1, len(image)))
        picture = distance[:, None] + distance < random.uniform(1.45, 1.8)
        return image * picture[..., None], label * picture
    return image, label


def close_up(image: np.ndarray, label: np.ndarray, random: RandomState) -> Pair | None:
    """Zoom in on the polyp until it fills much of the view, which otherwise only bare mucosa does.

    In a polyp-free frame, zoom in anywhere.
    """
    side = len(image)
    left, top, width, height = cv2.boundingRect((label > 0).astype(np.uint8))
    if not width:
        span = int(random.uniform(0.25, 0.7) * side)
        left, top = random.randint(side - span + 1, size=2)
        return _enlarge(image, label, np.array([left, top, left + span, top + span]), random)
    size = np.clip(np.sqrt([width, height]) * (width * height) ** 0.25 * random.uniform(0.9, 1.9), 0.22 * side, side)
    centre = np.array([left + width / 2, top + height / 2]) + random.uniform(-0.3, 0.3, 2) * size
    corner = (centre - size / 2).clip(0, side - size)
    x0, y0, x1, y1 = box = np.rint([*corner, *(corner + size)]).astype(int)
    return _enlarge(image, label, box, random) if 10 <= label[y0:y1, x0:x1].mean() <= 215 else None


def crop(image: np.ndarray, label: np.ndarray, keep: bool, random: RandomState) -> Pair | None:
    """Zoom into a large part of the frame."""
    lit, polyp = _coarse(image, label)
    for side in np.linspace(random.uniform(0.55, 0.85), 0.33, _TRIES) * _GRID:
        stretch = np.exp(random.uniform(-0.3, 0.3))
        width, height = min(int(side * stretch), _GRID), min(int(side / stretch), _GRID)
        left, top = random.randint(_GRID - width + 1), random.randint(_GRID - height + 1)
        box = np.s_[top : top + height, left : left + width]
        inside = polyp[box].sum()
        if lit[box].mean() > 0.75 and (inside >= 0.7 * polyp.sum() if keep else inside == 0):
            corners = np.array([left, top, left + width, top + height]) * len(image) // _GRID
            return _enlarge(image, label, corners, random)
    return None


def mirror(image: np.ndarray, label: np.ndarray, keep: bool, random: RandomState) -> Pair | None:
    """Replace one side of the frame by a squeezed reflection of the other."""
    polyp = _coarse(image, label)[1]
    for turns in random.permutation(4):
        columns = np.flatnonzero(np.rot90(polyp, turns).any(axis=0)) / _GRID
        low, high = (max(columns[-1], 0.45), 0.85) if keep else (max(0.45, columns[0] - 0.1), min(columns[0], 0.85))
        if low < high:
            side, fold = len(image), int(random.uniform(low, high) * len(image))
            kept = (np.ascontiguousarray(np.rot90(array, turns)[:, :fold]) for array in (image, label))
            image, label = (np.hstack([part, resize(part, side - fold, side)[:, ::-1]]) for part in kept)
            return image, label
    return None


def cover(image: np.ndarray, label: np.ndarray, keep: bool, random: RandomState) -> Pair | None:
    """Blend mucosa from elsewhere in the frame over the polyp or, to keep it, over another spot of its shape."""
    lit, polyp = _coarse(image, label)
    rows, columns = np.nonzero(cv2.dilate(polyp.astype(np.uint8), np.ones((5, 5), np.uint8)))
    low, high = (-rows.min(), -columns.min()), (_GRID - rows.max(), _GRID - columns.max())
    clear = lit & ~polyp
    shifts = [shift for shift in random.randint(low, high, (_TRIES, 2)) if _fits(clear, polyp, rows, columns, shift)]
    if len(shifts) < 2:
        return None
    target, donor = (shifts[1] if keep else np.zeros(2, int)), shifts[0]
    patch = np.zeros((_GRID, _GRID), np.float32)
    patch[rows + target[0], columns + target[1]] = 1
    moved = np.roll(image, tuple((target - donor) * len(image) // _GRID), axis=(0, 1))
    return _blend(image, moved, patch, lit), label if keep else label * 0


def _blend(image: np.ndarray, donor: np.ndarray, patch: np.ndarray, lit: np.ndarray) -> np.ndarray:
    """Fade to `donor` under the coarse `patch`, with its shading matched to the image's in the ring around that."""
    side = len(image)
    ring = (cv2.dilate(patch, np.ones((5, 5), np.uint8)) - patch)[..., None] * lit[..., None] + 1e-6
    around = [cv2.GaussianBlur((resize(one, _GRID, _GRID) + 8.0) * ring, (0, 0), 5) for one in (image, donor)]
    shading = resize((around[0] / around[1]).clip(0.4, 2.5).astype(np.float32), side, side)
    weight = resize(cv2.GaussianBlur(patch, (0, 0), 1.2), side, side)[..., None]
    return (image + weight * (donor * shading - image)).clip(0, 255).astype(np.uint8)


def _fits(clear: np.ndarray, polyp: np.ndarray, rows: np.ndarray, columns: np.ndarray, shift: np.ndarray) -> bool:
    spot = (rows + shift[0], columns + shift[1])
    return bool(clear[spot].mean() > 0.9 and not polyp[spot].any())


def blind(image: np.ndarray, random: RandomState) -> np.ndarray:
    """A frame on which nothing can be judged: badly blurred, black, white or one colour."""
    side = len(image)
    if random.rand() < 0.7:
        blurred = cv2.GaussianBlur(resize(image, 128, 128), (0, 0), 128 * np.exp(random.uniform(-3.8, -2.3)))
        return resize(blurred, side, side)
    colour = [0, 255, random.randint(256), image.mean(axis=(0, 1))][random.randint(4)]
    noise = random.normal(0, random.choice([0, 3]), image.shape)
    return (colour + noise).clip(0, 255).astype(np.uint8)


_EDITS: tuple[Callable[[np.ndarray, np.ndarray, bool, RandomState], Pair | None], ...] = (crop, mirror, cover)
_EDIT_SHARES = (0.5, 0.2, 0.3)


def edit(image: np.ndarray, label: np.ndarray, keep: bool, random: RandomState) -> Pair | None:
    """Apply one of the edits to a square pair. None if there is no polyp, or it is too large for all of them."""
    if resize(label, _GRID, _GRID).any():
        for index in random.choice(len(_EDITS), len(_EDITS), replace=False, p=_EDIT_SHARES):
            if edited := _EDITS[index](image, label, keep, random):
                return edited
    return None


def transplant(
    image: np.ndarray, label: np.ndarray, keep: bool, random: RandomState, background: np.ndarray | None = None
) -> Pair | None:
    """Make the frame polyp-free, then blend in a small copy of its polyp or, without `keep`, of its mucosa.

    The two outcomes differ in nothing but the polyp, and it is as small as most are in screening.

    Args:
        background: a real polyp-free frame to blend into instead. Such frames come from few videos, and a network
            that never sees a polyp in them learns to know the videos.
    """
    emptied = edit(image, label, False, random)
    if emptied is None:
        return None
    side = len(image)
    frame = emptied[0] if background is None else resize(background, side, side)
    left, top, width, height = cv2.boundingRect((label > 0).astype(np.uint8))
    wanted = side * np.exp(random.uniform(np.log(0.07), np.log(0.28)))
    scale = np.clip(wanted / max(width, height), _LEAST_SCALE, 1.0)
    small = max(round(side * scale), 1)
    donor, outline = (resize(array, small, small) for array in (image if keep else emptied[0], label))
    centre = np.array([left + width / 2, top + height / 2]) * scale
    lit = _coarse(frame, label)[0]
    for place in random.uniform(0.15, 0.85, (8, 2)) * side:
        shift = np.column_stack([np.eye(2), np.rint(place - centre)])
        placed = cv2.warpAffine(outline, shift, (side, side))
        patch = _coarse(frame, placed)[1]
        if patch.any() and lit[patch].all():
            moved = cv2.warpAffine(donor, shift, (side, side), borderMode=cv2.BORDER_REPLICATE)
            return _blend(frame, moved, patch.astype(np.float32), lit), placed if keep else placed * 0
    return None


def _squared(image: np.ndarray, label: np.ndarray) -> Pair:
    side = min(label.shape)
    return (image, label) if side == max(label.shape) else (resize(image, side, side), resize(label, side, side))


class RandPolypFreed(Randomizable, PairTransform):
    """Make up to `share` of the samples polyp-free, and edit almost as many alike while keeping their polyp.

    Args:
        transplants: the share of these edits that are transplants.
        close_ups: the share of the samples left unedited that become close-ups.
        backgrounds: real polyp-free frames with their empty labels. With enough of them, transplants go into these.
    """

    def __init__(
        self,
        keys: KeysCollection,
        share: float,
        transplants: float = 0.0,
        close_ups: float = 0.0,
        backgrounds: Sequence[Pair] = (),
    ) -> None:
        super().__init__(keys)
        self.share = share
        self.transplants = transplants
        self.close_ups = close_ups
        self.backgrounds = backgrounds

    def __call__(self, data: Item) -> dict[Hashable, Any]:
        edited = None
        draw = self.R.rand()
        if draw < 0.12 * self.share:
            image, label = _squared(*self.read(data))
            edited = blind(image, self.R), label * 0
        elif draw < 1.7 * self.share:
            image, label = _squared(*self.read(data))
            keep = draw >= self.share
            if self.transplants and self.R.rand() < self.transplants:
                edited = transplant(image, label, keep, self.R, self._background())
            else:
                edited = edit(image, label, keep, self.R)
        if not edited and self.close_ups and self.R.rand() < self.close_ups:
            edited = close_up(*_squared(*self.read(data)), self.R)
        if not edited:
            return dict(data)
        height, width = data[self.keys[0]].shape[-2:]
        return self.written(data, resize(edited[0], width, height), resize(edited[1], width, height))

    def _background(self) -> np.ndarray | None:
        if len(self.backgrounds) < _ENOUGH_BACKGROUNDS:
            return None
        return self.backgrounds[self.R.randint(len(self.backgrounds))][0]


class MakePolypFreed(PairTransform):
    """Make a validation item polyp-free if it has an `erase` seed above 0, the same way every time."""

    def __call__(self, data: Item) -> dict[Hashable, Any]:
        if not data.get("erase"):
            return dict(data)
        image, label = _squared(*self.read(data))
        random = RandomState(data["erase"])
        edited = edit(image, label, False, random)
        return self.written(data, edited[0] if edited else blind(image, random), label * 0)
