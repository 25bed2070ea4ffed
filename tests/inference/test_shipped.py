import os
import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch
from monai.bundle import create_workflow
from torch.utils.flop_counter import FlopCounterMode

from polyp_monai import Segmenter
from polyp_monai.data.pairing import find_samples
from polyp_monai.data.phantoms import make_phantom
from polyp_monai.data.samples import read_sample
from polyp_monai.evaluation.overlap import dice
from polyp_monai.inference.models import StoredModel
from polyp_monai.media.masks import read_mask
from polyp_monai.resources import BUNDLE, PROMPT_WEIGHTS, SHIPPED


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


def test_it_runs_with_the_kernels_capped_at_avx2(shipped):
    code = (
        "from polyp_monai import Segmenter; from polyp_monai.data.phantoms import make_phantom; "
        f"print(Segmenter.load({shipped.model.name!r}, device='cpu')(make_phantom(3)[0]).probability.max())"
    )
    capped = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    printed = subprocess.run([sys.executable, "-c", code], env=capped, capture_output=True, check=True).stdout
    assert float(printed) == pytest.approx(shipped(make_phantom(3)[0]).probability.max(), abs=0.05)


def test_the_prompt_decoder_is_small():
    assert PROMPT_WEIGHTS.stat().st_size < 5e6
