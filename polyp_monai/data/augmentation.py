"""Random MONAI transforms on a uint8 (H, W, 3) `image` and (H, W) `label`. None changes its input in place."""

from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np
from monai.transforms import RandomizableTransform

from polyp_monai.media.view import resize


class RandGeometryd(RandomizableTransform):
    """Flip, rotate, zoom and shift into a square of `size`, in one resampling.

    Args:
        rotate: quarter turns always, and any angle for half of the samples.
        zoom: the least and the greatest magnification.
    """

    def __init__(self, size: int, flip: bool, rotate: bool, zoom: Sequence[float]) -> None:
        super().__init__()
        self.size, self.flip, self.rotate, self.zoom = size, flip, rotate, zoom

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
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
        moved = {
            key: cv2.warpAffine(resize(data[key], *sides.tolist()), matrix, (self.size, self.size))
            for key in ("image", "label")
        }
        return {**data, **moved}


class RandAppearanced(RandomizableTransform):
    """Vary what differs between endoscopes: white balance, saturation, exposure, sharpness and noise.

    Args:
        strength: 0 changes nothing; 1 spans the differences between the public data sets and more.
    """

    def __init__(self, strength: float) -> None:
        super().__init__()
        self.strength = strength

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        if not self.strength:
            return dict(data)
        image = data["image"]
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
        return {**data, "image": image}

    def _factor(self, spread: float) -> float:
        return float(np.exp(self.R.uniform(-spread, spread) * self.strength))

    def _motion_kernel(self, side: int) -> np.ndarray:
        reach = max(side // 64, 1)
        x, y = self.R.randint(0, 2 * reach + 1, 2).tolist()
        kernel = np.zeros((2 * reach + 1, 2 * reach + 1), np.float32)
        cv2.line(kernel, (x, y), (2 * reach - x, 2 * reach - y), (1.0,))
        return kernel / kernel.sum()
