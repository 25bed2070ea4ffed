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

FILE_NAMES = {"onnx": "model.onnx", "torchscript": "model.ts", "tensorrt": "model_trt.ts"}


def export(model: StoredModel, folder: Path, kind: str) -> tuple[Path, float]:
    """Write one of `FILE_NAMES`, only if it agrees with PyTorch at batch sizes 1 and 3. Returns the difference too."""
    path = folder / FILE_NAMES[kind]
    if path.exists():
        raise PolypError(f"{path} already exists. Choose another folder.")
    network, images = model.load().eval(), example_batch(model.spec.image_size, 3)
    with atomic(path) as partial, warnings.catch_warnings(action="ignore"):
        if kind == "tensorrt":
            exported = _tensorrt(model, partial)
        else:
            exported = (_onnx if kind == "onnx" else _torchscript)(network, images[:2], partial)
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


def _tensorrt(model: StoredModel, path: Path) -> Callable[[Tensor], Tensor]:
    if not (torch.cuda.is_available() and find_spec("torch_tensorrt")):
        raise PolypError("TensorRT export needs an NVIDIA GPU and: pip install torch-tensorrt")
    from monai.bundle import trt_export

    with tempfile.TemporaryDirectory() as scratch:
        model.copy_to(root := Path(scratch))
        trt_export(
            "network_def",
            str(path),
            str(root / "models" / "model.pt"),
            config_file=str(root / "configs" / "inference.yaml"),
            precision="fp16",
            input_shape=[1, 3, model.spec.image_size, model.spec.image_size],
            dynamic_batchsize=[1, 1, 8],
            use_trace=True,
        )
    engine = torch.jit.load(path)
    return lambda batch: engine(batch.cuda()).float().cpu()
