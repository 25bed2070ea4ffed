"""OpenVINO on the CPU."""

import contextlib
import os
import shutil
import sys
import tempfile
import threading
import warnings
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np
import torch
from torch import Tensor

from polyp_monai import __version__
from polyp_monai.inference.backends.agreement import BackendError, example_batch, require_agreement
from polyp_monai.inference.models import StoredModel

_KEPT = 8
_TOLERANCES = {"f32": 1e-3, "bf16": 0.02}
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


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "polyp-monai"
    return Path(os.environ.get("POLYP_CACHE") or default) / "openvino"


class OpenVinoBackend:
    """Converts a model once. The result is cached under the hash of its weights and network, and the versions.

    Args:
        precision: `f32`, whose masks are PyTorch's, or `bf16`.
        streams: how many calls run at once, each on its share of the cores.
    """

    def __init__(self, model: StoredModel, precision: str, streams: int) -> None:
        self._openvino = _import_quietly()
        self._precision, self._streams = precision, streams
        self._called = False
        versions = f"{__version__}-{self._openvino.__version__.split('-')[0]}"
        cached = cache_folder() / f"{model.digest[:32]}-{precision}-{versions}"
        try:
            self._compile(str(cached / "model.xml"))
            with contextlib.suppress(OSError):
                cached.touch()
        except RuntimeError:  # not converted yet, or damaged
            self._convert(model, cached)

    def _compile(self, converted: Any) -> None:
        options = {
            "INFERENCE_PRECISION_HINT": self._precision,
            "NUM_STREAMS": str(self._streams),
            "INFERENCE_NUM_THREADS": torch.get_num_threads(),
            "ENABLE_CPU_PINNING": False,
        }
        compiled = self._openvino.Core().compile_model(converted, "CPU", options)
        self._idle: SimpleQueue[Any] = SimpleQueue()
        for _ in range(self._streams):
            self._idle.put(compiled.create_infer_request())

    def _convert(self, model: StoredModel, cached: Path) -> None:
        network, images = model.load().eval(), example_batch(model.spec.image_size, 2)
        try:
            with warnings.catch_warnings(action="ignore"), torch.no_grad():
                traced = torch.jit.trace(network, images[:1], check_trace=False)
                converted = self._openvino.convert_model(traced, example_input=images[:1], input=list(images[:1].shape))
            self._compile(converted)
        except Exception as error:  # the converter's errors have no common base
            raise BackendError(f"OpenVINO cannot convert this model: {str(error)[:300]}") from error
        require_agreement("OpenVINO", self, network, images, _TOLERANCES[self._precision])
        # A cache that cannot be written costs only time.
        with contextlib.suppress(OSError, RuntimeError):
            cached.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".part-", dir=cached.parent) as partial:
                self._openvino.save_model(converted, Path(partial) / "new" / "model.xml", compress_to_fp16=False)
                shutil.rmtree(cached, ignore_errors=True)
                (Path(partial) / "new").rename(cached)
            for old in sorted(cached.parent.glob("[0-9a-f]*-*"), key=lambda entry: -entry.stat().st_mtime)[_KEPT:]:
                shutil.rmtree(old)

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
