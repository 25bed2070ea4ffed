"""Building a TensorRT engine from ONNX, and running it in order to check it."""

from pathlib import Path

import tensorrt as trt
import torch
from torch import Tensor

from polyp_monai.errors import PolypError

_LARGEST_BATCH = 8
_LOGGER = trt.Logger(trt.Logger.WARNING)


def build_engine(onnx_file: Path, size: int) -> bytes:
    """An engine for this GPU, for batches of 1 to 8."""
    builder = trt.Builder(_LOGGER)
    network = builder.create_network()
    parser = trt.OnnxParser(network, _LOGGER)
    if not parser.parse_from_file(str(onnx_file)):
        raise PolypError(f"TensorRT cannot read this network: {parser.get_error(0)}")
    profile = builder.create_optimization_profile()
    profile.set_shape("image", (1, 3, size, size), (1, 3, size, size), (_LARGEST_BATCH, 3, size, size))
    config = builder.create_builder_config()
    config.add_optimization_profile(profile)
    if hasattr(trt.BuilderFlag, "FP16"):  # where it is missing, the engine has the ONNX file's precision
        config.set_flag(trt.BuilderFlag.FP16)
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise PolypError("TensorRT could not build an engine; its messages above say why")
    return bytes(engine)


class TensorRtEngine:
    """Maps a batch of images to its logits, both on the CPU."""

    def __init__(self, path: Path) -> None:
        self._runtime = trt.Runtime(_LOGGER)
        self._engine = self._runtime.deserialize_cuda_engine(path.read_bytes())
        self._context = self._engine.create_execution_context()

    def __call__(self, images: Tensor) -> Tensor:
        images = images.cuda().contiguous()
        logits = torch.empty_like(images[:, :1], memory_format=torch.contiguous_format)
        self._context.set_input_shape("image", tuple(images.shape))
        self._context.set_tensor_address("image", images.data_ptr())
        self._context.set_tensor_address("logits", logits.data_ptr())
        if not self._context.execute_async_v3(torch.cuda.current_stream().cuda_stream):
            raise PolypError("TensorRT could not run the engine; its messages above say why")
        return logits.cpu()
