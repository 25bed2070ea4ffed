"""Resizing a frame on the device that runs the network."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor


def upload(picture: np.ndarray, size: int, device: torch.device) -> Tensor:
    """A uint8 (H, W, 3) picture as a float32 (1, 3, size, size) batch in [0, 1].

    It takes the steps of `media.view.resize`, so that a mask does not depend on the device.
    """
    staged = torch.empty(picture.shape, dtype=torch.uint8, pin_memory=device.type == "cuda")
    staged.numpy()[:] = picture
    image = staged.to(device, non_blocking=True).permute(2, 0, 1)[None] / 255
    while min(image.shape[-2:]) >= 2 * size:
        image = F.avg_pool2d(image, 2)
    if min(image.shape[-2:]) <= size:
        return F.interpolate(image, (size, size), mode="bilinear")
    rows, columns = (_coverage(side, size, device) for side in image.shape[-2:])
    return rows @ image @ columns.T


def _coverage(side: int, size: int, device: torch.device) -> Tensor:
    """(size, side): the share of each new pixel that each old one covers. PyTorch's `area` counts whole pixels only."""
    edges = torch.linspace(0, side, size + 1, device=device)[:, None]
    return (edges - torch.arange(side, device=device)).clamp(0, 1).diff(dim=0) * (size / side)
