import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from polyp_monai import Segmenter
from polyp_monai.data.phantoms import make_phantom
from polyp_monai.errors import UsageError
from polyp_monai.evaluation.overlap import dice
from polyp_monai.inference.backends.agreement import BackendError, require_agreement
from polyp_monai.inference.backends.openvino import cache_folder
from polyp_monai.inference.devices import half_precision
from polyp_monai.inference.upload import upload
from polyp_monai.media.view import prepare
from tests.support import cli, python

FRAMES = [make_phantom(seed, 300, 200)[0] for seed in range(6)]
NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
NEEDS_BF16 = pytest.mark.skipif(not half_precision(torch.device("cpu")), reason="the CPU has no bfloat16")


@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("openvino", 0.9995),
        pytest.param("openvino-bf16", 0.99, marks=NEEDS_BF16),
        pytest.param("cuda-graph", 0.995, marks=NEEDS_GPU),
    ],
)
@pytest.mark.parametrize(("tiles", "throughput"), [(1, False), (1, True), (2, True)])
def test_a_back_end_gives_pytorchs_masks_from_several_threads(bundle, name, least, tiles, throughput):
    fast = Segmenter.load(bundle, backend=name, tiles=tiles, throughput=throughput)
    plain = Segmenter.load(bundle, backend="torch", tiles=tiles)
    assert (fast.backend, plain.backend) == (name, "torch")
    assert (fast.fingerprint == plain.fingerprint) == (name != "openvino-bf16")
    with ThreadPoolExecutor(3) as pool:
        for frame, result in zip(FRAMES, pool.map(fast, FRAMES), strict=True):
            assert result.polyps
            assert dice(result.mask, plain(frame).mask) >= least


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NEEDS_GPU)])
@given(st.integers(1, 300), st.integers(1, 300))
def test_resizing_on_the_device_differs_from_opencvs_only_by_rounding(device, height, width):
    noise = np.random.default_rng(0).integers(0, 256, (height, width + 3, 3), np.uint8)[:, 3:]
    uploaded = upload(noise, 32, torch.device(device))[0].cpu()
    np.testing.assert_allclose(uploaded, prepare(noise, 32, field_of_view=False)[0], atol=2 / 255)


def test_the_cache_is_never_stale_and_survives_damage(bundle, tmp_path, monkeypatch):
    monkeypatch.setenv("POLYP_CACHE", str(tmp_path / "cache"))
    root = shutil.copytree(bundle, tmp_path / "bundle")
    first = Segmenter.load(root, backend="openvino")(FRAMES[0])
    (stored,) = cache_folder().glob("*/model.bin")
    stored.write_bytes(stored.read_bytes()[:1000])
    assert np.array_equal(Segmenter.load(root, backend="openvino")(FRAMES[0]).probability, first.probability)

    weights = torch.load(root / "models/model.pt")
    weights["decoder.final_head.1.bias"] -= 100
    torch.save(weights, root / "models/model.pt")
    assert first.polyps
    assert not Segmenter.load(root, backend="openvino")(FRAMES[0]).polyps

    monkeypatch.setenv("POLYP_CACHE", str(root / "LICENSE"))  # not a folder
    assert Segmenter.load(bundle, backend="openvino")(FRAMES[0]).polyps


def test_a_warm_cache_needs_neither_monai_nor_timm(bundle):
    Segmenter.load(bundle, backend="openvino")
    script = f"import sys, polyp_monai as p; p.Segmenter.load({str(bundle)!r}, device='cpu'); print(*sys.modules)"
    assert not {"monai", "timm", "mlflow", "openvino_telemetry"} & set(python("-c", script).split())


def test_a_wrong_conversion_or_name_is_refused(bundle):
    for wrong in (lambda x: x + 0.1, lambda x: x * torch.nan, lambda x: x[:1]):
        with pytest.raises(BackendError):
            require_agreement("copy", wrong, torch.nn.Identity(), torch.rand(2, 1, 4, 4))
    with pytest.raises(UsageError, match="'tensorflow'"):
        Segmenter.load(bundle, backend="tensorflow")


def test_export_takes_any_batch_and_overwrites_nothing(bundle, segmenter, tmp_path):
    assert cli("export", "--model", bundle, "-o", tmp_path) == 0
    assert {path.name for path in tmp_path.iterdir()} == {"model.onnx", "model.ts"}
    images = torch.rand(5, 3, 96, 96)
    with torch.no_grad():
        expected = segmenter.model.load().eval()(images)
        np.testing.assert_allclose(torch.jit.load(tmp_path / "model.ts")(images), expected, atol=1e-3)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    np.testing.assert_allclose(session.run(["logits"], {"image": images.numpy()})[0], expected, atol=1e-3)
    assert cli("export", "--model", bundle, "-o", tmp_path) == 1
