"""A CUDA graph in half precision. At batch 1 these networks spend most of their time launching small kernels."""

import threading

import torch
from torch import Tensor

from polyp_monai.inference.backends.agreement import BackendError, example_batch, require_agreement
from polyp_monai.inference.models import StoredModel


class CudaGraphBackend:
    def __init__(self, model: StoredModel, device: torch.device) -> None:
        network = model.load().eval().to(device)
        images = example_batch(model.spec.image_size, 2).to(device)
        self._lock = threading.Lock()
        self._input = images[:1].clone(memory_format=torch.channels_last)
        try:
            with torch.cuda.device(device), torch.no_grad(), torch.autocast("cuda", torch.float16, cache_enabled=False):
                # Libraries choose their kernels and allocate on first use, which a graph must not record.
                warm_up = torch.cuda.Stream()
                warm_up.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(warm_up):
                    for _ in range(3):
                        network(self._input)
                torch.cuda.current_stream().wait_stream(warm_up)
                self._graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(self._graph):
                    self._output = network(self._input)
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
