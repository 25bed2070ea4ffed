"""What poor optics, lighting and recording do to a frame.

A network that meets these faults only in polyp-free frames, or never, falls silent on a real polyp that has them.
Each function takes and returns a uint8 (H, W, 3) image.
"""

from typing import Any

import cv2
import numpy as np
from monai.config import KeysCollection
from numpy.random import RandomState

from polyp_monai.data.augmentation import RandPixelTransform
from polyp_monai.media.stills import encode
from polyp_monai.media.view import resize


def _uneven_light(image: np.ndarray, random: RandomState) -> np.ndarray:
    coarse = np.exp(random.normal(0, 0.28, (3, 3))).astype(np.float32)
    gain = cv2.resize(coarse, image.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    return (image * gain[..., None]).clip(0, 255).astype(np.uint8)


def _other_hue(image: np.ndarray, random: RandomState) -> np.ndarray:
    return cv2.transform(image, cv2.Rodrigues(np.full(3, random.uniform(-0.25, 0.25)))[0])


def _haze(image: np.ndarray, random: RandomState) -> np.ndarray:
    veil = np.array(cv2.mean(image)[:3]) * random.uniform(0.8, 1.5)
    share = random.uniform(0.1, 0.5)
    return cv2.transform(image, np.column_stack([(1 - share) * np.eye(3), share * veil]))


def _defocus(image: np.ndarray, random: RandomState) -> np.ndarray:
    # Stays well under the blur from which `polyp_free.blind` calls a frame unusable.
    return cv2.GaussianBlur(image, (0, 0), random.uniform(0.002, 0.01) * len(image))


def _few_pixels(image: np.ndarray, random: RandomState) -> np.ndarray:
    coarse = min(random.randint(90, 220), len(image))
    return resize(resize(image, coarse, coarse), *image.shape[1::-1])


def _torn(image: np.ndarray, random: RandomState) -> np.ndarray:
    """Movement between the two fields of interlaced video, or between colours that are captured in turn."""
    reach = len(image) // 64 + 1
    moved = np.roll(image, tuple(random.randint(-reach, reach + 1, 2)), axis=(0, 1))
    part: Any = [np.s_[::2], np.s_[:, ::2], np.s_[..., random.randint(3)]][random.randint(3)]
    torn = image.copy()
    torn[part] = moved[part]
    return torn


def _grey(image: np.ndarray, _: RandomState) -> np.ndarray:
    return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


def through_jpeg(image: np.ndarray, quality: int) -> np.ndarray:
    return np.asarray(cv2.imdecode(np.frombuffer(encode(image, ".jpg", quality), np.uint8), cv2.IMREAD_COLOR_RGB))


def _compressed(image: np.ndarray, random: RandomState) -> np.ndarray:
    return through_jpeg(image, random.randint(25, 85))


_CHANCES = {
    _uneven_light: 0.35,
    _other_hue: 0.35,
    _haze: 0.3,
    _torn: 0.1,
    _defocus: 0.2,
    _few_pixels: 0.2,
    _grey: 0.06,
    _compressed: 0.25,
}


class RandDegraded(RandPixelTransform):
    """Give the image some of the faults, in the order in which an endoscope adds them.

    Args:
        strength: scales the chance of each; 0 changes nothing.
    """

    def __init__(self, keys: KeysCollection, strength: float = 1.0) -> None:
        super().__init__(keys)
        self.strength = strength

    def change(self, image: np.ndarray) -> np.ndarray:
        for fault, chance in _CHANCES.items():
            if self.R.rand() < chance * self.strength:
                image = fault(image, self.R)
        return image
