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
from polyp_monai.inference.backends import open_backend
from polyp_monai.inference.backends.agreement import BackendError, require_agreement
from polyp_monai.inference.backends.cache import CacheEntry, cache_folder
from polyp_monai.inference.devices import half_precision
from polyp_monai.inference.models import StoredModel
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
    whole = stored.read_bytes()
    half = len(whole) // 2
    stored.write_bytes(whole[:half] + bytes(len(whole) - half))
    assert np.array_equal(Segmenter.load(root, backend="openvino")(FRAMES[0]).probability, first.probability)
    assert stored.read_bytes() == whole

    weights = torch.load(root / "models/model.pt")
    weights["decoder.final_head.1.bias"] -= 100
    torch.save(weights, root / "models/model.pt")
    assert first.polyps
    assert not Segmenter.load(root, backend="openvino")(FRAMES[0]).polyps

    monkeypatch.setenv("POLYP_CACHE", str(root / "LICENSE"))  # not a folder
    assert Segmenter.load(bundle, backend="openvino")(FRAMES[0]).polyps


@pytest.mark.parametrize("name", ["model.xml", "model.bin", "facts.json"])
@pytest.mark.parametrize("damage", [lambda data: data[:-3], lambda data: data[:4] + b"0" + data[5:], lambda data: b""])
def test_a_damaged_cache_entry_is_not_trusted(name, damage, tmp_path, monkeypatch):
    monkeypatch.setenv("POLYP_CACHE", str(tmp_path))
    entry = CacheEntry("abc-1")
    entry.write(lambda path: [path.with_suffix(end).write_text("contents") for end in (".xml", ".bin")])
    entry.note({"fast": True})
    assert entry.read() == {"fast": True}
    file = entry.model.with_name(name)
    file.write_bytes(damage(file.read_bytes()))
    assert entry.read() is None


@NEEDS_BF16
def test_auto_takes_bfloat16_only_if_the_masks_agree_and_keeps_the_fingerprint(bundle, tmp_path, monkeypatch):
    monkeypatch.setenv("POLYP_CACHE", str(tmp_path))
    exact, fast = Segmenter.load(bundle, backend="openvino"), Segmenter.load(bundle, device="cpu")
    assert (fast.backend, fast.fingerprint) == ("openvino-bf16", exact.fingerprint)
    with monkeypatch.context() as capped:
        capped.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
        capped.setenv("OV_CPU_MAX_ISA", "AVX2")  # or the back end sets it, for all later tests
        assert Segmenter.load(bundle, device="cpu").backend == "openvino"

    monkeypatch.setattr("polyp_monai.inference.backends.openvino._BF16_DICE", 1.1)
    assert Segmenter.load(bundle, device="cpu").backend == "openvino-bf16"  # the verdict is cached
    (folder,) = cache_folder().iterdir()
    CacheEntry(folder.name).note({})
    assert Segmenter.load(bundle, device="cpu").backend == "openvino"


def test_new_processes_never_hang_on_their_first_frames(bundle):
    Segmenter.load(bundle, backend="openvino")
    script = f"""
import sys, threading, torch
from polyp_monai import Segmenter
sys.setswitchinterval(1e-6)
torch.set_num_threads(2)
segmenter = Segmenter.load({str(bundle)!r}, backend="openvino", throughput=True)
together, image = threading.Barrier(2), torch.rand(1, 3, *[segmenter.model.spec.image_size] * 2)
def first_call():
    together.wait()
    sys.stdout.write(f"{{segmenter._infer(image).ndim}} ")
for _ in range(2):
    threading.Thread(target=first_call).start()
"""
    for _ in range(4):
        assert python("-c", script).split() == ["4", "4"]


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


def test_every_way_to_run_a_model_takes_the_same_second_look(bundle, tmp_path):
    once = StoredModel.find(bundle)
    once.copy_to(tmp_path / "twice", network_args=once.spec.network_args | {"second_look": True})
    plain = make_phantom(3, polyps=0)[0]
    frames = [(share * make_phantom(3)[0] + (1 - share) * plain).astype(np.uint8) for share in np.linspace(0, 1, 12)]
    images = torch.stack([torch.from_numpy(prepare(frame, 96, field_of_view=False)[0]) for frame in frames])
    twice = StoredModel.find(tmp_path / "twice")
    with torch.no_grad():
        expected = twice.load().eval()(images)
        assert (expected - once.load().eval()(images)).abs().max() > 0.2

    assert cli("export", "--model", twice.root, "-o", tmp_path) == 0
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    ways = [open_backend(name, twice, torch.device("cpu"))[1] for name in ("torch", "openvino")]
    ways += [torch.jit.load(tmp_path / "model.ts"), lambda image: session.run(None, {"image": image.numpy()})[0]]
    with torch.no_grad():
        for run in ways:
            np.testing.assert_allclose(np.concatenate([run(image[None]) for image in images]), expected, atol=0.01)
    assert Segmenter.load(twice.root).fingerprint != Segmenter.load(bundle).fingerprint


def test_a_second_look_on_openvino_leaves_each_callers_number_of_threads():
    script = """
import threading, torch
from polyp_monai import Segmenter
from polyp_monai.data.phantoms import make_phantom
torch.set_num_threads(3)
segmenter = Segmenter.load("realtime", backend="openvino")
def call():
    segmenter(make_phantom(0)[0])
    print(torch.get_num_threads())
call()
threading.Thread(target=call).start()
"""
    assert python("-c", script).split() == ["3", "3"]
