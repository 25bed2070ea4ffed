"""Exporting a network for other runtimes. It takes RGB in [0, 1] at the working size, and gives logits."""

import tempfile
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor

from polyp_monai.errors import PolypError
from polyp_monai.inference.backends.agreement import example_batch, require_agreement
from polyp_monai.inference.models import StoredModel
from polyp_monai.media.files import atomic

FILE_NAMES = {"onnx": "model.onnx", "torchscript": "model.ts", "tensorrt": "model.engine"}


def export(model: StoredModel, folder: Path, kind: str) -> tuple[Path, float]:
    """Write one of `FILE_NAMES`, only if it agrees with PyTorch at batch sizes 1 and 3. Returns the difference too."""
    path = folder / FILE_NAMES[kind]
    if path.exists():
        raise PolypError(f"{path} already exists. Choose another folder.")
    network, images = model.load().eval(), example_batch(model.spec.image_size, 3)
    with atomic(path) as partial, warnings.catch_warnings(action="ignore"):
        write = {"onnx": _onnx, "torchscript": _torchscript, "tensorrt": _tensorrt}[kind]
        exported = write(network, images[:2], partial)
        tolerance = 0.02 if kind == "tensorrt" else 1e-3
        difference = max(require_agreement(kind, exported, network, batch, tolerance) for batch in (images[:1], images))
    return path, difference


def _torchscript(network: torch.nn.Module, images: Tensor, path: Path) -> Callable[[Tensor], Tensor]:
    with torch.no_grad():
        torch.jit.save(torch.jit.trace(network, images, check_trace=False), path)
    return torch.jit.load(path)


def _onnx(network: torch.nn.Module, images: Tensor, path: Path) -> Callable[[Tensor], Tensor]:
    if not (find_spec("onnxscript") and find_spec("onnxruntime")):
        raise PolypError("ONNX export needs more packages: pip install onnx onnxscript onnxruntime")
    import onnxruntime

    torch.onnx.export(
        network,
        (images,),
        path,
        input_names=["image"],
        output_names=["logits"],
        dynamic_shapes=({0: "batch"},),
        dynamo=True,
        external_data=False,
        verbose=False,
    )
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return lambda batch: torch.from_numpy(session.run(None, {"image": batch.numpy()})[0])


def _tensorrt(network: torch.nn.Module, images: Tensor, path: Path) -> Callable[[Tensor], Tensor]:
    if not (torch.cuda.is_available() and find_spec("tensorrt")):
        raise PolypError("TensorRT export needs an NVIDIA GPU and: pip install tensorrt")
    from polyp_monai.inference.tensorrt_engine import TensorRtEngine, build_engine

    with tempfile.TemporaryDirectory() as scratch:
        _onnx(network, images, Path(scratch) / "model.onnx")
        path.write_bytes(build_engine(Path(scratch) / "model.onnx", images.shape[-1]))
    return TensorRtEngine(path)
