"""Choosing the device and the precision."""

import os
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

from polyp_monai.errors import UsageError


def pick_device(name: str | torch.device = "auto") -> torch.device:
    """`auto` is this process's GPU if there is one, else the CPU."""
    if name == "auto":
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except RuntimeError:
        raise UsageError(f"Unknown device {name!r}. Use auto, cpu, cuda or cuda:N.") from None
    if device.type not in ("cpu", "cuda"):
        raise UsageError(f"The device {name} is not supported. Use auto, cpu, cuda or cuda:N.")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UsageError(f"There is no {device}: PyTorch sees {torch.cuda.device_count()} GPU(s). Use cpu.")
    return device


def half_precision(device: torch.device) -> torch.dtype | None:
    """The 16-bit type that this hardware computes natively, if any."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native and torch.ops.mkldnn._is_mkldnn_bf16_supported() else None  # oneDNN can be capped


def autocast(device: torch.device, enabled: bool) -> AbstractContextManager[Any]:
    """Mixed precision, where it is asked for and the hardware has it."""
    dtype = half_precision(device) if enabled else None
    return torch.autocast(device.type, dtype) if dtype else nullcontext()


def suit_to_half_precision(network: torch.nn.Module, device: torch.device) -> None:
    """PyTorch's fused CPU attention is the slower one in bfloat16."""
    if device.type == "cpu" and half_precision(device):
        for module in network.modules():
            if hasattr(module, "fused_attn"):
                module.fused_attn = False  # type: ignore[assignment]
