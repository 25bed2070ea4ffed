"""Files of tensors: weights and checkpoints."""

import io
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import nn

from polyp_monai.errors import PolypError
from polyp_monai.media.files import atomic


def read_tensors(path: Path) -> Any:
    """What `torch.save` wrote. `torch.load` ignores the archive's checksums, so they are tested first."""
    with zipfile.ZipFile(path) as archive:
        if archive.testzip():
            raise ValueError("its contents do not match their checksum")
    return torch.load(path, map_location="cpu", weights_only=True)


def write_tensors(path: Path, content: Any) -> None:
    """Replace `path` whole or not at all. Python does the writing, since PyTorch hides why a write failed."""
    buffer = io.BytesIO()
    torch.save(content, buffer)
    with atomic(path, durable=True) as partial:
        partial.write_bytes(buffer.getbuffer())


def load_weights(network: nn.Module, path: Path) -> None:
    """Load a `model.pt` strictly. MONAI Label and some uses of `CheckpointSaver` nest the weights under `model`."""
    try:
        weights = read_tensors(path)
        network.load_state_dict(weights.get("model", weights))
    except Exception as error:  # a damaged archive fails in zipfile, pickle or torch
        raise PolypError(f"Cannot load the weights {path}: {str(error)[:300]}") from error
