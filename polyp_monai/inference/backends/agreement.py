"""Checking a converted network against PyTorch before it is trusted."""

from collections.abc import Callable

import torch
from torch import Tensor

from polyp_monai.data.phantoms import make_phantom
from polyp_monai.errors import PolypError
from polyp_monai.media.view import channels_first


class BackendError(PolypError):
    """A network could not be converted, or its conversion computes something else."""


def example_batch(size: int, count: int) -> Tensor:
    return torch.stack([torch.from_numpy(channels_first(make_phantom(seed, size, size)[0])) for seed in range(count)])


def require_agreement(
    name: str, converted: Callable[[Tensor], Tensor], network: torch.nn.Module, images: Tensor, tolerance: float = 1e-3
) -> float:
    """The mean difference between the two sets of logits, relative to their size. Raises above `tolerance`."""
    with torch.no_grad():
        expected, logits = network(images), converted(images)
    if logits.shape != expected.shape:
        raise BackendError(f"{name} gives the shape {tuple(logits.shape)}, not {tuple(expected.shape)}")
    difference = float((logits - expected).abs().mean() / (1 + expected.abs().mean()))
    if not difference <= tolerance:
        raise BackendError(f"{name} differs from PyTorch by {difference:.2g}, more than {tolerance:g}")
    return difference
