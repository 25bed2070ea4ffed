"""Small layers that both networks use."""

import torch.nn.functional as F
from torch import Tensor, nn


def resize_like(x: Tensor, reference: Tensor) -> Tensor:
    """Resize `x` bilinearly to the height and width of `reference`."""
    if x.shape[-2] == reference.shape[-2] and x.shape[-1] == reference.shape[-1]:
        return x
    return F.interpolate(x, size=reference.shape[-2:], mode="bilinear", align_corners=False)


def as_rows(x: Tensor) -> Tensor:
    """(B, C, H, W) as (B, H * W, C). The fast back ends keep channels last, so they copy nothing."""
    return x.permute(0, 2, 3, 1).flatten(1, 2)


class ConvNorm(nn.Sequential):
    """A padded convolution, batch normalisation and, unless `relu` is false, a ReLU."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int = 3, *, dilation: int = 1, stride: int = 1, relu: bool = True
    ) -> None:
        super().__init__(
            nn.Conv2d(inputs, outputs, kernel, stride, dilation * (kernel // 2), dilation, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(inplace=True) if relu else nn.Identity(),
        )


class Residual(nn.Module):
    """ReLU(x + body(x))."""

    def __init__(self, *body: nn.Module) -> None:
        super().__init__()
        self.body = nn.Sequential(*body)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(x + self.body(x))
