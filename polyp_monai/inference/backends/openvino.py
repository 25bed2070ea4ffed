"""OpenVINO on the CPU."""

import contextlib
import os
import sys
import threading
import warnings
from queue import SimpleQueue
from typing import Any

import numpy as np
import torch
from torch import Tensor

from polyp_monai import __version__
from polyp_monai.inference.backends.agreement import BackendError, example_batch, require_agreement
from polyp_monai.inference.backends.cache import CacheEntry
from polyp_monai.inference.models import StoredModel

_BF16_PHANTOMS = 4
_BF16_TOLERANCE = 0.02
_BF16_DICE = 0.995
_FIRST_CALL = threading.Lock()
"""OpenVINO sets up its Python bindings during the first inference. A second thread that joins in deadlocks it."""


def _import_quietly() -> Any:
    """OpenVINO reports every import unless a consent file forbids it, or its telemetry package is missing.

    That file is the user's, so the package is hidden for the moment instead.
    """
    hidden = "openvino_telemetry" not in sys.modules
    if hidden:
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    try:
        import openvino
    except ImportError as error:
        raise BackendError(f"OpenVINO cannot be imported ({error}); pip install openvino") from error
    finally:
        if hidden:
            del sys.modules["openvino_telemetry"]
    return openvino


def _instruction_cap() -> str:
    """The newest instruction set that the user allows oneDNN's kernels, or nothing."""
    return (os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA") or "").upper()


def _has_bfloat16(core: Any) -> bool:
    """OpenVINO lists the capability even when its kernels have been capped at an older instruction set."""
    cap = _instruction_cap()
    capped = cap.startswith(("SSE", "AVX2")) or cap in ("AVX", "AVX512_CORE", "AVX512_CORE_VNNI")
    return not capped and "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def _flatten_layer_norms(converted: Any, operations: Any) -> None:
    """OpenVINO takes (B, H, W, C) for channels first, and reorders it around each layer norm. Rows it leaves alone."""
    for norm in converted.get_ops():
        if norm.get_type_name() != "MVN" or len(norm.get_output_partial_shape(0)) != 4:
            continue
        source, axes = norm.input_values()
        is_static = source.get_partial_shape().is_static and axes.get_node().get_type_name() == "Constant"
        if not is_static or axes.get_node().get_vector().tolist() not in ([-1], [3]):
            continue
        shape = list(source.get_shape())
        rows = operations.reshape(source, [1, -1, shape[-1]], special_zero=False)
        normalised = operations.mvn(rows, [-1], **norm.get_attributes())
        norm.output(0).replace(operations.reshape(normalised, shape, special_zero=False).output(0))


class OpenVinoBackend:
    """Converts a model once, and keeps the result in a `CacheEntry`.

    Args:
        precision: `f32`, whose masks are PyTorch's; `bf16`; or `auto`, which is `bf16` if its masks agree.
        streams: how many calls run at once, each on its share of the cores.

    Attributes:
        precision: the one in use.
    """

    def __init__(self, model: StoredModel, precision: str, streams: int) -> None:
        if _instruction_cap().startswith("AVX2"):
            # OpenVINO's own kernels have a cap of their own, and crash on oneDNN's layouts if the two differ.
            os.environ.setdefault("OV_CPU_MAX_ISA", "AVX2")
        self._openvino = _import_quietly()
        self._core = self._openvino.Core()
        self._size = model.spec.image_size
        entry = CacheEntry(f"{model.digest[:32]}-{__version__}-{self._openvino.__version__.split('-')[0]}")
        facts = entry.read()
        converted: Any = str(entry.model)
        if facts is None:
            fresh = self._convert(model)
            entry.write(lambda path: self._openvino.save_model(fresh, path, compress_to_fp16=False))
            # A saved model compiles a little differently, and the first run must give the masks of later ones.
            facts = entry.read()
            if facts is None:
                converted, facts = fresh, {}
        if precision == "auto" and not _has_bfloat16(self._core):
            precision = "f32"
        if precision != "f32" and "bf16" not in facts:
            facts["bf16"] = self._compare_precisions(converted, model.spec.threshold)
            entry.note(facts)
        if precision == "auto":
            precision = "bf16" if facts["bf16"]["masks agree"] else "f32"
        if precision == "bf16" and not facts["bf16"]["logits agree"]:
            raise BackendError("In bfloat16 this model differs too much from PyTorch. Use the openvino back end.")
        self.precision = precision
        self._compiled = self._compile(converted, precision, streams)

    def __call__(self, images: Tensor) -> Tensor:
        return self._compiled(images)

    def _compile(self, converted: Any, precision: str, streams: int = 1) -> "_Compiled":
        options = {
            "INFERENCE_PRECISION_HINT": precision,
            "NUM_STREAMS": str(streams),
            "INFERENCE_NUM_THREADS": torch.get_num_threads(),
            "ENABLE_CPU_PINNING": False,
        }
        return _Compiled(self._core.compile_model(converted, "CPU", options), streams)

    def _convert(self, model: StoredModel) -> Any:
        network, images = model.load().eval(), example_batch(self._size, 2)
        try:
            with warnings.catch_warnings(action="ignore"), torch.no_grad():
                traced = torch.jit.trace(network, images[:1], check_trace=False)
                converted = self._openvino.convert_model(traced, example_input=images[:1], input=list(images[:1].shape))
            _flatten_layer_norms(converted, self._openvino.opset13)
            compiled = self._compile(converted, "f32")
        except Exception as error:  # the converter's errors have no common base
            raise BackendError(f"OpenVINO cannot convert this model: {str(error)[:300]}") from error
        require_agreement("OpenVINO", compiled, network, images)
        return converted

    def _compare_precisions(self, converted: Any, threshold: float) -> dict[str, bool]:
        """Whether bfloat16 gives the logits and the masks of float32, on phantoms."""
        images = example_batch(self._size, _BF16_PHANTOMS)
        exact = self._compile(converted, "f32")(images)
        try:
            rounded = self._compile(converted, "bf16")(images)
        except RuntimeError:
            return {"logits agree": False, "masks agree": False}
        close = bool((rounded - exact).abs().mean() <= _BF16_TOLERANCE * (1 + exact.abs().mean()))
        masks = exact.sigmoid() > threshold, rounded.sigmoid() > threshold
        differing, marked = (masks[0] ^ masks[1]).sum(), masks[0].sum() + masks[1].sum()
        return {"logits agree": close, "masks agree": close and bool(differing <= (1 - _BF16_DICE) * marked)}


class _Compiled:
    """A compiled model with a request for each stream."""

    def __init__(self, compiled: Any, streams: int) -> None:
        self._called = False
        self._idle: SimpleQueue[Any] = SimpleQueue()
        for _ in range(streams):
            self._idle.put(compiled.create_infer_request())

    def __call__(self, images: Tensor) -> Tensor:
        with contextlib.nullcontext() if self._called else _FIRST_CALL:
            logits = self._infer(images)
            self._called = True
        return logits

    def _infer(self, images: Tensor) -> Tensor:
        request = self._idle.get()
        try:
            results = [request.infer([image[None]], share_inputs=True)[0] for image in images.contiguous().numpy()]
        finally:
            self._idle.put(request)
        return torch.from_numpy(np.concatenate(results))
