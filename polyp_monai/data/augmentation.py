"""Random MONAI dictionary transforms on channel-first pictures in [0, 1]. None changes its input in place."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any

import cv2
import numpy as np
from monai.config import KeysCollection
from monai.transforms import MapTransform, Randomizable

from polyp_monai.data.channels import to_channels, to_pixels
from polyp_monai.data.transforms import Item
from polyp_monai.media.view import resize


class RandPixelTransform(Randomizable, MapTransform):
    """Changes the picture under each key, all with the same random draws."""

    def __call__(self, data: Item) -> dict[Hashable, Any]:
        changed = dict(data)
        draws = self.R.get_state()
        for key in self.key_iterator(data):
            self.R.set_state(draws)
            pixels = to_pixels(data[key])
            result = self.change(pixels)
            if result is not pixels:
                changed[key] = to_channels(result)
        return changed

    @abstractmethod
    def change(self, pixels: np.ndarray) -> np.ndarray:
        """uint8 (H, W, 3) or (H, W), to the same."""


class RandGeometryd(RandPixelTransform):
    """Flip, rotate, zoom and shift into a square of `size`, in one resampling.

    Args:
        rotate: quarter turns always, and any angle for half of the samples.
        zoom: the least and the greatest magnification.
    """

    def __init__(
        self, keys: KeysCollection, size: int, flip: bool = True, rotate: bool = True, zoom: Sequence[float] = (1, 1)
    ) -> None:
        super().__init__(keys)
        self.size = size
        self.flip = flip
        self.rotate = rotate
        self.zoom = zoom

    def change(self, pixels: np.ndarray) -> np.ndarray:
        zoom = np.exp(self.R.uniform(*np.log(self.zoom)))
        stretch = np.exp(self.R.uniform(-0.12, 0.12)) if self.zoom[0] != self.zoom[1] else 1.0
        sides = np.rint(self.size * zoom * np.array([stretch, 1 / stretch])).astype(int)
        angle = 0.0
        if self.rotate:
            angle = self.R.uniform(0, 2 * np.pi) if self.R.rand() < 0.5 else self.R.randint(4) * np.pi / 2
        linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        if self.flip:
            linear = linear * self.R.choice([-1, 1], 2)
        shift = self.R.uniform(-0.5, 0.5, 2) * np.abs(sides - self.size)
        matrix = np.column_stack([linear, (self.size - 1) / 2 + shift - linear @ (sides - 1) / 2])
        return cv2.warpAffine(resize(pixels, *sides.tolist()), matrix, (self.size, self.size))


class RandAppearanced(RandPixelTransform):
    """Vary what differs between endoscopes: white balance, saturation, exposure, sharpness and noise.

    Args:
        strength: 0 changes nothing; 1 spans the differences between the public data sets and more.
    """

    def __init__(self, keys: KeysCollection, strength: float = 1.0) -> None:
        super().__init__(keys)
        self.strength = strength

    def change(self, image: np.ndarray) -> np.ndarray:
        if not self.strength:
            return image
        if self.R.rand() < 0.85:
            saturation = self._factor(0.45)
            image = cv2.transform(image, saturation * np.eye(3) + (1 - saturation) * np.array([[0.3, 0.59, 0.11]]))
            gamma = self._factor(0.35) * np.array([self._factor(0.12) for _ in range(3)])
            gain = self._factor(0.3) * np.array([self._factor(0.12) for _ in range(3)])
            curves = (np.arange(256)[:, None] / 255) ** gamma * gain * 255
            image = cv2.LUT(image, curves.clip(0, 255).astype(np.uint8)[None])
        choice = self.R.rand() / self.strength
        if choice < 0.2:
            image = cv2.GaussianBlur(image, (0, 0), self.R.uniform(0.001, 0.007) * len(image))
        elif choice < 0.3:
            image = cv2.filter2D(image, -1, self._motion_kernel(len(image)))
        elif choice < 0.45:
            amount = self.R.uniform(0.3, 1.5)
            image = cv2.addWeighted(image, 1 + amount, cv2.GaussianBlur(image, (0, 0), 1.5), -amount, 0)
        if self.R.rand() < 0.15 * self.strength:
            image = (image + self.R.normal(0, self.R.uniform(1, 7), image.shape)).clip(0, 255).astype(np.uint8)
        return image

    def _factor(self, spread: float) -> float:
        return float(np.exp(self.R.uniform(-spread, spread) * self.strength))

    def _motion_kernel(self, side: int) -> np.ndarray:
        reach = max(side // 64, 1)
        x, y = self.R.randint(0, 2 * reach + 1, 2).tolist()
        kernel = np.zeros((2 * reach + 1, 2 * reach + 1), np.float32)
        cv2.line(kernel, (x, y), (2 * reach - x, 2 * reach - y), (1.0,))
        return kernel / kernel.sum()
