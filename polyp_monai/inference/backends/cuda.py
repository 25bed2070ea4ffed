"""A CUDA graph in half precision. At batch 1 these networks spend most of their time launching small kernels."""

import threading

import torch
from torch import Tensor

from polyp_monai.inference.backends.agreement import BackendError, example_batch, require_agreement
from polyp_monai.inference.models import StoredModel

_RECORDING = threading.Lock()
"""PyTorch records one graph at a time in a process."""


class CudaGraphBackend:
    def __init__(self, model: StoredModel, device: torch.device) -> None:
        network = model.load().eval().to(device)
        images = example_batch(model.spec.image_size, 2).to(device)
        self._lock = threading.Lock()
        layout = torch.channels_last if model.spec.is_own else torch.contiguous_format
        self._input = images[:1].clone(memory_format=layout)
        try:
            with torch.cuda.device(device), torch.no_grad(), torch.autocast("cuda", torch.float16, cache_enabled=False):
                # PyTorch's own capture stream lies on whichever GPU recorded first.
                stream = torch.cuda.Stream(device)
                stream.wait_stream(torch.cuda.current_stream(device))
                with torch.cuda.stream(stream):
                    for _ in range(3):  # libraries choose kernels and allocate on first use, which must not be recorded
                        network(self._input)
                torch.cuda.current_stream(device).wait_stream(stream)
                self._graph = torch.cuda.CUDAGraph()
                # By default, CUDA calls in any other thread would break the recording.
                with _RECORDING, torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
                    self._output = network(self._input).float()
        except RuntimeError as error:
            raise BackendError(f"This model cannot be recorded as a CUDA graph: {str(error)[:300]}") from error
        self._network = network  # the graph reads its weights
        require_agreement("The CUDA graph", self, network, images, tolerance=0.02)

    def __call__(self, images: Tensor) -> Tensor:
        results = []
        with self._lock, torch.cuda.device(self._input.device):
            for image in images:
                self._input[0].copy_(image)
                self._graph.replay()
                results.append(self._output.clone())
        return torch.cat(results)
