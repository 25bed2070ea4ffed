"""Sliding-window inference for networks that learn from whole frames."""

from collections.abc import Callable
from typing import Any

import torch.nn.functional as F
from monai.inferers import SlidingWindowInferer
from monai.utils import convert_to_tensor
from torch import Tensor

from polyp_monai.inference.devices import autocast
from polyp_monai.networks.layers import resize_like
from polyp_monai.networks.outputs import polyp_logits


class FrameInferer(SlidingWindowInferer):
    """A window of the network's working size.

    A frame prepared at that size is one window. A larger one is tiled, and the tiles' logits are averaged with
    those of the whole frame, which supply the context that a tile lacks.
    """

    def __init__(self, size: int, amp: bool = False) -> None:
        super().__init__(roi_size=(size, size), sw_batch_size=4, overlap=0.25, mode="gaussian")
        self.size = size
        self.amp = amp

    def __call__(self, inputs: Tensor, network: Callable[..., Any], *args: Any, **kwargs: Any) -> Tensor:
        inputs = convert_to_tensor(inputs)  # a MetaTensor would slow each of the network's operations

        def logits_of(images: Tensor) -> Tensor:
            return polyp_logits(network(images, *args, **kwargs)).float()

        with autocast(inputs.device, self.amp):
            if inputs.shape[-2:] == (self.size, self.size):  # one window, with nothing to blend
                return logits_of(inputs)
            tiled: Any = super().__call__(inputs, logits_of)
            whole = logits_of(F.interpolate(inputs, size=(self.size, self.size), mode="area"))
        return (tiled + resize_like(whole, tiled)) / 2
