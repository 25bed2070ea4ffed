"""Between transforms, a picture is a channel-first tensor in [0, 1]. Within ours it is OpenCV's uint8 (H, W, C)."""

from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from polyp_monai.errors import UsageError

_CHANNEL_COUNTS = (1, 3, 4)


def to_channels(pixels: np.ndarray) -> Tensor:
    """uint8 (H, W, C) or (H, W) as float32 (C, H, W) in [0, 1]."""
    scaled = np.atleast_3d(pixels) * np.float32(1 / 255)
    return torch.from_numpy(scaled).permute(2, 0, 1)


def to_pixels(picture: Any) -> np.ndarray:
    """The reverse of `to_channels`, with values beyond the range clipped.

    It also takes what MONAI's `LoadImage` and MONAI Deploy give: whole numbers up to 255, with the channels last.
    """
    array = picture.detach().cpu().numpy() if isinstance(picture, Tensor) else np.asarray(picture)
    if array.ndim == 3 and array.shape[0] in _CHANNEL_COUNTS:
        array = array.transpose(1, 2, 0)
    array = np.ascontiguousarray(array, np.float32)
    probe = array[::8, ::8]
    if np.mean(probe < -0.25) > 0.25:
        raise UsageError("These transforms take RGB in [0, 1], not standardised values. Normalise within the network.")
    scale = 1 if probe.max() > 1 and np.array_equal(probe, probe.round()) else 255
    return cv2.addWeighted(array, scale, array, 0, 0, dtype=cv2.CV_8U)


def image_pixels(image: Any) -> np.ndarray:
    """uint8 (H, W, 3)."""
    pixels = to_pixels(image)
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels[..., :3]


def label_pixels(label: Any) -> np.ndarray:
    """uint8 (H, W), where 255 is polyp."""
    pixels = to_pixels(label)
    return pixels if pixels.ndim == 2 else pixels[..., :3].max(axis=2)
