import json
import shutil

import numpy as np
import onnxruntime
import pytest
import torch
import yaml
from monai.bundle import ckpt_export, create_workflow, onnx_export, verify_net_in_out
from PIL import Image

from polyp_monai import Segmenter
from polyp_monai.bundle.workflows import train
from polyp_monai.data.phantoms import make_phantom, write_phantoms
from polyp_monai.errors import PolypError
from polyp_monai.evaluation.overlap import dice
from polyp_monai.inference.models import StoredModel
from polyp_monai.resources import BUNDLE
from tests.support import cli, flags, python


@pytest.mark.parametrize("tiles", [1, 2])
def test_every_interface_gives_the_same_upright_mask(bundle, tmp_path, tiles):
    moved = shutil.copytree(bundle, tmp_path / "moved")
    frame, truth = make_phantom(2001, width=330, height=210)
    (tmp_path / "in").mkdir()
    Image.fromarray(frame).save(tmp_path / "in/frame.png")
    words = flags(config_file=moved / "configs/inference.yaml", dataset_dir="in", output_dir="monai", tiles=tiles)
    python("-m", "monai.bundle", "run", *["inference"] * (tiles == 1), *words, cwd=tmp_path)
    assert (
        cli("predict", tmp_path / "in", "-o", tmp_path / "cli", "--model", moved, *flags(tiles=tiles, backend="torch"))
        == 0
    )
    mask = Segmenter.load(moved, tiles=tiles, backend="torch")(frame).mask
    assert dice(mask, truth) > 0.8
    for folder in ("monai", "cli"):
        assert np.array_equal(np.asarray(Image.open(tmp_path / folder / "masks/frame.png")), mask * np.uint8(255))


@pytest.mark.parametrize("configs", [["evaluate.yaml"], ["train.yaml", "evaluate.yaml"]])
def test_the_bundle_evaluates_as_the_command_does(bundle, phantoms, tmp_path, configs):
    files = [str(bundle / "configs" / name) for name in configs]
    create_workflow(config_file=files, run_id="evaluating", dataset_dir=str(phantoms), output_dir=str(tmp_path)).run()
    assert cli("evaluate", phantoms, "--model", bundle, "--backend", "torch", "--json", tmp_path / "cli.json") == 0
    figures = json.loads((tmp_path / "metrics.json").read_text())
    assert figures == json.loads((tmp_path / "cli.json").read_text())
    assert figures["mean_dice"] > 0.85


def test_inference_refuses_an_empty_folder_and_a_folder_of_labels(bundle, phantoms, tmp_path):
    for data, output, message in ((tmp_path, tmp_path / "out", "No image"), (phantoms / "images", phantoms, "exists")):
        config = str(bundle / "configs/inference.yaml")
        with pytest.raises(RuntimeError) as caught:
            create_workflow(config_file=config, dataset_dir=str(data), output_dir=str(output)).run()
        assert message in str(caught.value.__cause__)


@pytest.mark.parametrize(
    ("name", "kind", "settings"), [("train.yaml", "train", {"pretrained": False}), ("inference.yaml", "infer", {})]
)
def test_the_built_in_bundle_has_monais_properties_but_does_not_run_without_data(name, kind, settings):
    workflow = create_workflow(config_file=str(BUNDLE / "configs" / name), workflow_type=kind, **settings)
    assert workflow.check_properties() == []
    with pytest.raises(RuntimeError) as caught:
        workflow.run()
    assert "Give --dataset_dir" in str(caught.value.__cause__)


@pytest.mark.parametrize("architecture", ["MSIRANet", "CFAPVT"])
def test_monais_checks_and_exports(architecture, phantoms, tmp_path):
    settings = {"encoder": "pvt_v2_b0", "pretrained": False, "image_size": 64, "epochs": 1, "tracking_enabled": False}
    twice = {"second_look": architecture == "CFAPVT"}
    root = train(phantoms, tmp_path / "run", architecture=architecture, network_args=twice, **settings)
    files = {"config_file": str(root / "configs/inference.yaml"), "meta_file": str(root / "configs/metadata.json")}
    assert create_workflow(**files, workflow_type="infer").check_properties() == []
    verify_net_in_out("network_def", device="cpu", **files)
    ckpt_export("network_def", str(tmp_path / "model.ts"), str(root / "models/model.pt"), **files)
    onnx_export("network_def", str(tmp_path / "model.onnx"), str(root / "models/model.pt"), **files)

    image = torch.rand(1, 3, 64, 64)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    with torch.no_grad():
        expected = StoredModel.find(root).load().eval()(image)
        scripted = torch.jit.load(tmp_path / "model.ts")(image)
    for logits in (scripted.numpy(), session.run(None, {session.get_inputs()[0].name: image.numpy()})[0]):
        np.testing.assert_allclose(logits, expected, atol=1e-3)


def test_a_damaged_or_newer_bundle_is_named(bundle, tmp_path):
    root = shutil.copytree(bundle, tmp_path / "bundle")
    (root / "models/model.pt").write_bytes(b"cut")
    with pytest.raises(PolypError, match="Cannot load the weights"):
        Segmenter.load(root)
    (root / "configs/metadata.json").write_text('{"polyp_monai_format": 99}')
    with pytest.raises(PolypError, match="format 99"):
        Segmenter.load(root)


def test_opening_a_bundle_runs_none_of_its_expressions(bundle, tmp_path):
    root = shutil.copytree(bundle, tmp_path / "bundle")
    config = yaml.safe_load((root / "configs/inference.yaml").read_text())
    config["network"] = config["initialize"] = f"$open('{tmp_path}/ran', 'w')"
    (root / "configs/inference.yaml").write_text(yaml.safe_dump(config))
    assert Segmenter.load(root)(make_phantom(1)[0]).polyps
    assert not (tmp_path / "ran").exists()


def test_zeroed_bytes_in_the_weights_are_noticed(bundle, tmp_path):
    weights = shutil.copytree(bundle, tmp_path / "bundle") / "models/model.pt"
    content = bytearray(weights.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 50] = bytes(50)
    weights.write_bytes(content)
    with pytest.raises(PolypError, match="checksum"):
        Segmenter.load(tmp_path)


@pytest.mark.parametrize(
    ("configs", "settings"),
    [(["inference.yaml", "realtime.yaml", "evaluate.yaml"], {}), (["evaluate.yaml"], {"model": "realtime"})],
)
def test_layered_configs_decide_which_model_is_evaluated_and_how(configs, settings, tmp_path):
    write_phantoms(tmp_path / "data", 3)
    settings = {**settings, "dataset_dir": str(tmp_path / "data"), "output_dir": str(tmp_path / "out")}
    create_workflow(config_file=[str(BUNDLE / "configs" / name) for name in configs], threshold=0.2, **settings).run()
    options = flags(model="realtime", threshold=0.2, backend="torch", json=tmp_path / "cli.json")
    assert cli("evaluate", tmp_path / "data", *options) == 0
    figures = json.loads((tmp_path / "out/metrics.json").read_text())
    assert (figures["model"], figures["threshold"]) == ("realtime", 0.2)
    assert figures == json.loads((tmp_path / "cli.json").read_text())


def test_segmenter_follows_a_bundles_tiles_and_detection_threshold(bundle, segmenter, tmp_path):
    frame = make_phantom(2001, width=330, height=210)[0]
    StoredModel.find(bundle).copy_to(tmp_path / "tiled", tiles=2)
    tiled = Segmenter.load(tmp_path / "tiled")
    assert np.array_equal(tiled(frame).probability, Segmenter.load(bundle, tiles=2)(frame).probability)
    StoredModel.find(bundle).copy_to(tmp_path / "strict", detection_threshold=(1 + segmenter(frame).polyps[0].peak) / 2)
    strict = Segmenter.load(tmp_path / "strict")
    assert not strict(frame).mask.any()
    assert len({one.fingerprint for one in (segmenter, tiled, strict)}) == 3
    assert np.array_equal(Segmenter.load(tmp_path / "strict", detection_threshold=0)(frame).mask, segmenter(frame).mask)
