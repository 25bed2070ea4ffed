"""A training epoch against a plain loop, and the GPU path."""

import contextlib
import io
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from ignite.engine import Events
from ignite.handlers import Timer
from monai.bundle import create_workflow
from PIL import Image
from torch import Tensor
from torchvision.transforms.functional import to_tensor

from polyp_monai import Segmenter
from polyp_monai.data.pairing import find_samples
from polyp_monai.inference.backends import Backend, open_backend
from polyp_monai.media.spreadsheets import write_csv
from polyp_monai.networks import MSIRANet
from polyp_monai.resources import BUNDLE, SHIPPED
from scripts.benchmarks.models import untrained
from scripts.benchmarks.timing import Row, once, real_frames, typical

_SIZE = 256


def _plain_step(network: MSIRANet, optimizer: torch.optim.Optimizer, image: Tensor, mask: Tensor) -> None:
    losses = []
    for logits in network(image, all_heads=True)["maps"]:
        weight = 1 + 5 * (F.avg_pool2d(mask, 31, 1, 15) - mask).abs()
        bce = F.binary_cross_entropy_with_logits(logits, mask, weight, reduction="sum") / weight.sum()
        overlap, total = ((value * weight).sum((2, 3)) for value in (logits.sigmoid() * mask, logits.sigmoid() + mask))
        losses.append(bce + (1 - (overlap + 1) / (total - overlap + 1)).mean())
    optimizer.zero_grad()
    torch.stack(losses).sum().backward()
    torch.nn.utils.clip_grad_value_(network.parameters(), 0.5)
    optimizer.step()


def _compare_epochs(data: Path, encoder: str, device: str, count: int, batch: int) -> Iterator[Row]:
    """The second epoch of each, so that neither pays for warming up. Neither counts saving a checkpoint."""
    samples = find_samples(data / "train/Kvasir").samples[:count]
    network = MSIRANet(encoder, pretrained=False).to(device)
    optimizer = torch.optim.AdamW(network.parameters())

    def load(paths: list[Any], mode: str) -> Tensor:
        images = (Image.open(str(path)).convert(mode).resize((_SIZE, _SIZE)) for path in paths)
        return torch.stack([to_tensor(image) for image in images]).to(device)

    def plain_epoch() -> None:
        for start in range(0, count, batch):
            part = samples[start : start + batch]
            _plain_step(
                network, optimizer, load([one.image for one in part], "RGB"), load([one.mask for one in part], "L")
            )
        next(network.parameters()).sum().item()  # waits for a GPU

    plain = [once(plain_epoch) for _ in range(2)][1]
    for amp in (True, False):
        with tempfile.TemporaryDirectory() as scratch:
            rows = ({"image": str(one.image.resolve()), "mask": str(Path(str(one.mask)).resolve())} for one in samples)
            write_csv(manifest := Path(scratch) / "data.csv", ("image", "mask"), rows)
            settings: dict[str, Any] = {
                "encoder": encoder,
                "pretrained": False,
                "presence": False,
                "scales": [1],
                "batch_size": batch,
            }
            config = str(BUNDLE / "configs/train.yaml")
            settings |= {
                "dataset_dir": str(manifest),
                "val_fraction": 0,
                "amp": amp,
                "accelerator": device,
                "epochs": 2,
                "output_dir": str(Path(scratch) / "run"),
                "tracking_enabled": False,
            }
            workflow = create_workflow(config_file=config, **settings)
            clock = Timer().attach(
                workflow.trainer,
                start=Events.EPOCH_STARTED,
                resume=Events.GET_BATCH_STARTED,
                pause=Events.ITERATION_COMPLETED,
            )
            with contextlib.redirect_stdout(io.StringIO()):
                workflow.run()
        case = f"MSIRANet on {encoder}, {count} images, {'mixed' if amp else 'single'} precision"
        yield Row(case, clock.value(), "plain loop", plain)


def epoch(data: Path) -> Iterator[Row]:
    return _compare_epochs(data, "resnet18", "cpu", count=32, batch=8)


def gpu(data: Path) -> Iterator[Row]:
    if not torch.cuda.is_available():
        print("Unmeasured: there is no GPU.")
        return
    device = torch.device("cuda")

    @torch.no_grad()
    def run(network: Backend, image: Tensor) -> None:
        network(image)
        torch.cuda.synchronize()

    with tempfile.TemporaryDirectory() as scratch:
        model, images = (
            untrained("MSIRANet", _SIZE, Path(scratch)),
            [torch.rand(1, 3, _SIZE, _SIZE, device=device)] * 200,
        )
        fast, eager = (
            typical(partial(run, open_backend(name, model, device)[1]), images) for name in ("cuda-graph", "torch")
        )
    yield Row("MSIRANet, 256 px, batch 1", fast, "eager PyTorch", eager)
    frames = real_frames(data, 1280, 1024) * 5
    for name in SHIPPED:
        fast, eager = (typical(Segmenter.load(name, backend=backend), frames) for backend in ("cuda-graph", "torch"))
        yield Row(f"`{name}`, 1280x1024 array to mask", fast, "eager PyTorch", eager)
    yield from _compare_epochs(data, "pvt_v2_b2", "cuda", count=800, batch=16)
