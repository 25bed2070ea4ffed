"""Ways to run a network. Each maps a float32 (B, 3, size, size) tensor to (B, 1, size, size) logits."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

from polyp_monai.errors import UsageError
from polyp_monai.inference.backends.agreement import BackendError
from polyp_monai.inference.devices import half_precision
from polyp_monai.inference.models import StoredModel
from polyp_monai.second_look import look_twice

logger = logging.getLogger(__name__)
Backend = Callable[[Tensor], Tensor]
DEVICE_OF = {"openvino": "cpu", "openvino-bf16": "cpu", "cuda-graph": "cuda"}


def open_backend(name: str, model: StoredModel, device: torch.device, streams: int = 1) -> tuple[str, Backend]:
    """The back end and its name. `auto` takes the device's fast one, or `torch` if that cannot run this model."""
    if model.spec.has_second_look:  # converted whole, the network would take it on every frame
        name, look = open_backend(name, replace(model, spec=model.spec.without("second_look")), device, streams)
        both_looks: Backend = partial(look_twice, look)
        return name, _on_one_thread(both_looks) if name.startswith("openvino") else both_looks
    if name not in ("auto", "torch", *DEVICE_OF):
        raise UsageError(f"Unknown back end {name!r}. Use one of auto, torch, {', '.join(DEVICE_OF)}.")
    if DEVICE_OF.get(name, device.type) != device.type:
        raise UsageError(f"The {name} back end needs the device {DEVICE_OF[name]}, not {device}")
    if name == "openvino-bf16" and not half_precision(device):
        raise UsageError(f"The {name} back end needs a CPU with AVX-512 BF16, which this is not")
    automatic = name == "auto"
    if automatic:
        name = "cuda-graph" if device.type == "cuda" else "openvino" if find_spec("openvino") else "torch"
    try:
        if name.startswith("openvino") and device.type == "cpu":
            from polyp_monai.inference.backends.openvino import OpenVinoBackend

            precision = "bf16" if name == "openvino-bf16" else "f32"
            if automatic and half_precision(device):
                precision = "auto"
            backend = OpenVinoBackend(model, precision, streams)
            return "openvino-bf16" if backend.precision == "bf16" else "openvino", backend
        if name == "cuda-graph":
            from polyp_monai.inference.backends.cuda import CudaGraphBackend

            return name, CudaGraphBackend(model, device)
    except BackendError as error:
        if not automatic:
            raise
        logger.warning("Using the slower torch back end. %s", error)
    return "torch", model.load().eval().to(device)


def _on_one_thread(backend: Backend) -> Backend:
    """Keep PyTorch's threads asleep during a call. Once woken, they spin on the cores that OpenVINO needs."""
    openmp = ThreadpoolController().select(user_api="openmp")

    def call(images: Tensor) -> Tensor:
        torch.get_num_threads()  # on a new thread, this sets the number that the limit must restore
        with openmp.limit(limits=1):
            return backend(images)

    return call
