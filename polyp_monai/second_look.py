"""A second look at a doubtful frame: closer, and upside down.

Each step is continuous in the logits, so back ends that differ by rounding still give the same mask. This module lies
outside `networks` because a converted model uses it, and should not wait for timm's import.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

# TorchScript reads no constants of a module, so the settings are default arguments.


def doubt(logits: Tensor, faint: float = -0.5, certain: float = 5.5) -> Tensor:
    """(B, 1, 1, 1), from 0 to 1. It is 0 for a frame whose highest logit is at most `faint` or at least `certain`."""
    peak = logits.amax(dim=(1, 2, 3), keepdim=True)
    return torch.minimum(peak - faint, certain - peak).clamp(0.0, 1.0)


def find_window(logits: Tensor, spreads: float = 8.8, least: float = 0.45) -> tuple[Tensor, Tensor]:
    """A square around what the logits mark: its centre (B, 2) as x and y from -1 to 1, and its relative side (B, 1).

    A disc is four standard deviations wide, so by default the window is 2.2 times as wide as a round candidate.
    """
    marked = (logits[:, 0] + 1).clamp(0.0, 1.0) + 1e-12
    centres, variances = [], []
    for profile in (marked.sum(dim=1), marked.sum(dim=2)):
        shares = profile / profile.sum(dim=1, keepdim=True)
        positions = _positions(profile.shape[1], profile)
        centres.append((shares * positions).sum(dim=1, keepdim=True))
        variances.append((shares * (positions - centres[-1]).square()).sum(dim=1, keepdim=True))
    share = (torch.maximum(variances[0], variances[1]).sqrt() * spreads / 2).clamp(least, 1.0)
    return torch.cat(centres, dim=1).clamp(share - 1, 1 - share), share


def close_up(image: Tensor, window: tuple[Tensor, Tensor]) -> Tensor:
    """The window, upside down, at the image's size."""
    centre, share = window
    return F.grid_sample(image, _grid(image, centre, -share), padding_mode="border", align_corners=False)


def merge(logits: Tensor, closer: Tensor, window: tuple[Tensor, Tensor]) -> Tensor:
    """Within the window, move the logits towards the mean of both looks, as far as they were in `doubt`."""
    centre, share = window
    layers = torch.cat([closer, torch.ones_like(closer)], dim=1)
    placed = F.grid_sample(layers, _grid(logits, centre / share, -1 / share), align_corners=False)
    second, inside = placed[:, :1], placed[:, 1:]
    return logits + doubt(logits) / 2 * (second - inside * logits)


def look_twice(look: Callable[[Tensor], Tensor], image: Tensor) -> Tensor:
    """The logits that `look` gives, with a second look if any frame is in doubt."""
    logits = look(image)
    if not doubt(logits).any():
        return logits
    window = find_window(logits)
    return merge(logits, look(close_up(image, window)), window)


def _positions(count: int, like: Tensor) -> Tensor:
    """The centres of `count` pixels that span -1 to 1."""
    steps = torch.ones_like(like[:1, :1]).expand(1, count).cumsum(dim=1)
    return (2 * steps - 1) / count - 1


def _grid(image: Tensor, offset: Tensor, scale: Tensor) -> Tensor:
    """For `grid_sample`: each pixel of `image` reads from its own position times `scale`, plus `offset`."""
    height, width = image.shape[2], image.shape[3]
    across = offset[:, :1] + scale * _positions(width, scale)
    down = offset[:, 1:] + scale * _positions(height, scale)
    return torch.stack([across[:, None].expand(-1, height, -1), down[:, :, None].expand(-1, -1, width)], dim=3)
