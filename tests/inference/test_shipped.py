from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from monai.bundle import create_workflow
from torch.utils.flop_counter import FlopCounterMode

from polyp_monai import Segmenter
from polyp_monai.data.pairing import find_samples
from polyp_monai.data.samples import read_sample
from polyp_monai.evaluation.overlap import dice
from polyp_monai.inference.models import StoredModel
from polyp_monai.media.masks import read_mask
from polyp_monai.resources import BUNDLE, SHIPPED
from scripts.ship_model import weights_to_ship


@pytest.fixture(scope="module", params=SHIPPED)
def shipped(request):
    return Segmenter.load(request.param, device="cpu")


def test_size_limits(shipped):
    assert shipped.model.weights.stat().st_size < {"accurate": 50e6, "realtime": 25e6}[shipped.model.name]
    if shipped.model.name == "realtime":
        with FlopCounterMode(display=False) as counter:
            shipped.model.load().eval()(torch.rand(1, 3, *[shipped.model.spec.image_size] * 2))
        assert counter.get_total_flops() / 2 < 3e9


@pytest.mark.parametrize("level", [0, 16, 128, 255])
def test_a_blank_frame_has_no_polyp(shipped, level):
    assert shipped(np.full((300, 400, 3), level, np.uint8)).polyps == []


def test_the_weights_are_whole(shipped, real_data):
    """A check on training images that the shipped files load into the right network; it measures nothing."""
    pairs = [read_sample(one) for one in find_samples(real_data / "train").samples[::150]]
    assert np.mean([dice(shipped(frame).mask, truth) for frame, truth in pairs]) > 0.85
    assert not any(shipped(cv2.GaussianBlur(frame, (0, 0), 0.04 * frame.shape[1])).polyps for frame, _ in pairs)


def test_the_bundle_and_a_copy_run_the_same_model(shipped, real_data, tmp_path):
    image = min((real_data / "train/Kvasir/images").iterdir())
    configs = [str(BUNDLE / "configs" / name) for name in SHIPPED[shipped.model.name]]
    create_workflow(config_file=configs, dataset_dir=str(image), output_dir=str(tmp_path), accelerator="cpu").run()
    StoredModel.find(shipped.model.name).copy_to(tmp_path / "copy")
    assert shipped(image).polyps
    assert dice(read_mask(tmp_path / f"masks/{image.stem}.png"), shipped(image).mask) > 0.99  # it may be in bfloat16
    assert Segmenter.load(tmp_path / "copy").fingerprint == shipped.fingerprint


def test_shipping_averages_the_runs(tmp_path):
    first = StoredModel.find("realtime")
    weights = first.load().state_dict()
    torch.save({key: value * 3 for key, value in weights.items()}, tmp_path / "second.pt")
    averaged = weights_to_ship([first, replace(first, weights=tmp_path / "second.pt")])
    first.spec.build().load_state_dict(averaged)
    assert torch.allclose(averaged["presence.judge.3.bias"], 2 * weights["presence.judge.3.bias"])
    assert torch.equal(averaged["presence.deep.weight"], 2 * weights["presence.deep.weight"].half())
