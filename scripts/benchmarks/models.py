"""From an array to a mask, in Python."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import timm
import torch

from polyp_monai import Segmenter
from polyp_monai.inference.backends import open_backend
from polyp_monai.inference.devices import half_precision
from polyp_monai.inference.export import export
from polyp_monai.inference.models import StoredModel
from polyp_monai.resources import SHIPPED
from polyp_monai.stored.spec import ModelSpec
from scripts.benchmarks.timing import Row, average, mixed_frames, typical

CPU = torch.device("cpu")


@torch.no_grad()
def shipped_models(data: Path) -> Iterator[Row]:
    baseline = typical(timm.create_model("pvt_v2_b2", features_only=True).eval(), [torch.rand(1, 3, 352, 352)] * 15)
    for name in SHIPPED:
        segmenter = Segmenter.load(name, device="cpu")
        for size in ((384, 288), (1280, 1024), (3840, 2160)):
            seconds = average(segmenter, mixed_frames(data, *size))
            yield Row(f"`{name}`, {size[0]}x{size[1]}", seconds, "PVTv2-B2 encoder alone", baseline)


def untrained(architecture: str, size: int, folder: Path) -> StoredModel:
    spec = ModelSpec(architecture, {"encoder": "pvt_v2_b2"}, size, 0.5, False)
    torch.save(spec.build().state_dict(), folder / "model.pt")
    return StoredModel(architecture, spec, folder / "model.pt", {})


@torch.no_grad()
def paper_networks(data: Path) -> Iterator[Row]:
    for architecture, size in (("MSIRANet", 256), ("CFAPVT", 352)):
        with tempfile.TemporaryDirectory() as scratch:
            model, images = untrained(architecture, size, Path(scratch)), [torch.rand(1, 3, size, size)] * 15
            fast, eager = (typical(open_backend(name, model, CPU)[1], images) for name in ("openvino", "torch"))
        yield Row(f"{architecture} on PVTv2-B2, {size} px", fast, "eager PyTorch", eager)


def runtimes(data: Path) -> Iterator[Row]:
    import onnxruntime

    for name in SHIPPED:
        shipped = StoredModel.find(name)
        model = replace(shipped, spec=shipped.spec.without("second_look"))  # an export would take it on every frame
        images = [torch.rand(1, 3, model.spec.image_size, model.spec.image_size)] * 20
        ours = typical(open_backend("openvino", model, CPU)[1], images)
        with tempfile.TemporaryDirectory() as scratch:
            session = onnxruntime.InferenceSession(export(model, Path(scratch), "onnx")[0])
        theirs = typical(lambda image, session=session: session.run(None, {"image": image.numpy()}), images)
        yield Row(f"`{name}`, one look, OpenVINO", ours, "ONNX Runtime", theirs)
        if half_precision(CPU):
            halved = typical(open_backend("openvino-bf16", model, CPU)[1], images)
            yield Row(f"`{name}`, one look, `openvino-bf16`", halved, "`openvino`", ours)
