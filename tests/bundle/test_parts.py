"""MONAI's contract: stock parts swap in. The named overlays are the manual's own examples."""

import csv
import json
import logging
import re
import shutil
from pathlib import Path

import mlflow
import monai.bundle
import numpy as np
import pytest
import torch
import yaml
from monai.engines import IterationEvents
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from polyp_monai import Segmenter
from polyp_monai.bundle.workflows import train, training_workflow
from polyp_monai.data.phantoms import make_phantom, write_phantoms
from polyp_monai.errors import PolypError, UsageError
from polyp_monai.evaluation.overlap import dice
from polyp_monai.inference.models import StoredModel
from polyp_monai.media.stills import encode
from tests.integrations.servers import ask_mlflow, mask_of, serving
from tests.support import TINY, TRAIN_CONFIG, cli, flags, python

MANUAL = (Path(__file__).parents[2] / "docs/parts.md").read_text()
EXAMPLES = dict(re.findall(r"```yaml\n# (\w+)\.yaml\n(.*?)```", MANUAL, re.DOTALL))
BRIEF = {"image_size": 64, "epochs": 1, "tracking_enabled": False}
RGB_2D = {"spatial_dims": 2, "in_channels": 3}


def example(name, folder):
    (folder / f"{name}.yaml").write_text(EXAMPLES[name])
    return folder / f"{name}.yaml"


def history(run):
    return list(csv.DictReader((run / "history.csv").read_text().splitlines()))


def metadata(bundle):
    return json.loads((bundle / "configs/metadata.json").read_text())


def test_this_file_runs_every_example():
    assert set(EXAMPLES) == set(re.findall(r'example\("(\w+)"', Path(__file__).read_text()))


def test_segresnet_is_trained_by_an_overlay_then_evaluated_registered_and_served(phantoms, tmp_path, monkeypatch):
    write_phantoms(tmp_path / "data", 48)
    configs = [str(TRAIN_CONFIG), str(example("segresnet", tmp_path))]
    settings = {
        "image_size": 64,
        "epochs": 6,
        "scales": [1],
        "learning_rate": "5E-3",
        "appearance": 0,
        "degradation": 0,
    }
    words = flags(config_file=configs, dataset_dir="data", output_dir="run", tracking="mlflow", **settings)
    python("-m", "monai.bundle", "run", "training", *words, cwd=tmp_path)
    bundle = tmp_path / "run/bundle"
    assert "MSIRANet" not in (bundle / "docs/README.md").read_text() + json.dumps(metadata(bundle))
    assert yaml.safe_load((bundle / "configs/train.yaml").read_text())["learning_rate"] == 0.005

    client = mlflow.MlflowClient(f"sqlite:///{tmp_path}/run/mlruns.db")
    (stock,) = client.search_runs([client.get_experiment_by_name("monai_experiment").experiment_id])
    assert {"train_loss", "val_dice"} <= set(stock.data.metrics)
    assert str(tmp_path / "data").encode() not in (tmp_path / "run/mlruns.db").read_bytes()

    assert cli("evaluate", phantoms, "--model", bundle, "--json", tmp_path / "figures.json") == 0
    assert json.loads((tmp_path / "figures.json").read_text())["mean_dice"] > 0.75
    assert cli("export", "--model", bundle, "-o", tmp_path / "export") == 0
    assert cli("train", phantoms, "-o", tmp_path / "tuned", "--from", bundle, "--epochs", 1) == 0
    assert StoredModel.find(tmp_path / "tuned").spec == StoredModel.find(bundle).spec

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/registry.db")
    python("-m", "polyp_monai.cli", "register", bundle, "--name", "stock", "--alias", "live")
    frame = make_phantom(2001, width=330, height=210)[0]
    command = ("mlflow", "models", "serve", "-m", "models:/stock@live", "--env-manager", "local")
    with serving(*command, health="/ping", log=tmp_path / "log") as server:
        served = mask_of(ask_mlflow(server, encode(frame, ".png")))
    assert served.any()
    assert np.array_equal(served, Segmenter.load(bundle)(frame).mask)


@pytest.mark.parametrize(
    "parts",
    [
        {
            "network_def": {"_target_": "monai.networks.nets.UNet", **RGB_2D, "out_channels": 2}
            | {"channels": [4, 8, 16], "strides": [2, 2]},
            "loss": {"_target_": "DiceFocalLoss", "softmax": True, "to_onehot_y": True},
        },
        {
            "network_def": {"_target_": "DynUNet", **RGB_2D, "out_channels": 1, "deep_supervision": True}
            | {"kernel_size": [3] * 4, "strides": [1, 2, 2, 2], "upsample_kernel_size": [2] * 3, "filters": [4] * 4},
        },
        {
            "network_def": {"_target_": "SegResNetDS", **RGB_2D, "out_channels": 2, "init_filters": 4, "dsdepth": 2},
        },
        {
            "network_def": {"_target_": "UNETR", **RGB_2D, "out_channels": 1, "img_size": "@size"}
            | {"hidden_size": 24, "mlp_dim": 24, "feature_size": 4},
            "loss": {"_target_": "torch.nn.BCEWithLogitsLoss"},
            "scales": [1],
        },
    ],
    ids=lambda parts: parts["network_def"]["_target_"],
)
def test_other_networks_give_one_mask_in_python_and_in_monai(parts, phantoms, tmp_path):
    bundle = train(phantoms, tmp_path / "run", **BRIEF, **parts)
    name = parts["network_def"]["_target_"].rpartition(".")[2]
    assert type(monai.bundle.load("bundle", bundle_dir=tmp_path / "run")).__name__ == name

    image = phantoms / "images/phantom-000.png"
    segmenter = Segmenter.load(bundle, backend="torch")
    threshold = float(np.median(segmenter(image).probability))  # an untrained network may mark nothing at 0.5
    config = str(bundle / "configs/inference.yaml")
    monai.bundle.run(config_file=config, dataset_dir=str(image), output_dir=str(tmp_path), threshold=threshold)
    mask = Segmenter.load(bundle, backend="torch", threshold=threshold)(image).mask
    assert mask.any()
    assert np.array_equal(np.asarray(Image.open(tmp_path / "masks/phantom-000.png")) > 0, mask)


class Prompted(torch.nn.Module):
    """A user's own class, with a further input and a further output."""

    def __init__(self, width):
        super().__init__()
        self.body = torch.nn.Sequential(torch.nn.Conv2d(3, width, 1), torch.nn.Conv2d(width, 1, 1))

    def forward(self, image, hint=None):
        return {"pred": self.body(image), "echo": hint}


def test_a_class_of_ones_own_trains_with_named_inputs_and_outputs_but_segmenter_never_builds_it(phantoms, tmp_path):
    parts = {
        "network_def": {"_target_": "tests.bundle.test_parts.Prompted", "width": 2},
        "train#trainer#prepare_batch": {"_target_": "PrepareBatchExtraInput", "extra_keys": {"hint": "sample"}},
    }
    workflow = training_workflow(phantoms, tmp_path, (), BRIEF | parts)
    workflow.run()
    state = workflow.trainer.state
    assert [one["echo"] for one in state.output] == [one["sample"] for one in state.batch]
    with pytest.raises(UsageError, match="no other code is run"):
        Segmenter.load(tmp_path, backend="torch")


@pytest.mark.parametrize(
    "target", ["os.system", "monai.networks.nets.unet.nn.Linear", "monai.networks.utils.eval_mode"]
)
def test_segmenter_builds_nothing_but_networks_of_the_two_packages(bundle, tmp_path, target):
    config_file = shutil.copytree(bundle, tmp_path / "bundle") / "configs/inference.yaml"
    config_file.write_text(
        yaml.safe_dump(yaml.safe_load(config_file.read_text()) | {"network_def": {"_target_": target}})
    )
    with pytest.raises(PolypError, match="no other code is run"):
        Segmenter.load(tmp_path, backend="torch")


def test_a_stock_loss_optimiser_and_transforms_run_and_are_recorded(phantoms, tmp_path):
    recipes = [example("dice", tmp_path), example("noise", tmp_path)]
    bundle = train(phantoms, tmp_path / "run", recipes, **TINY, epochs=1)
    assert {"loss_function": "DiceCELoss", "optimizer": "SGD"}.items() <= metadata(bundle)["training"].items()
    stored = yaml.safe_load((bundle / "configs/train.yaml").read_text())
    assert stored["extra_transforms"][0]["_target_"] == "RandGaussianNoised"
    client = mlflow.MlflowClient(f"sqlite:///{tmp_path}/run/mlruns.db")
    parameters = client.get_run(metadata(bundle)["training"]["mlflow_run_id"]).data.params
    assert parameters["loss_function"] == "DiceCELoss"
    assert "encoder_rate" not in parameters  # only our optimiser reads it

    again = {"dataset_dir": str(phantoms), "output_dir": str(tmp_path / "again"), "tracking_enabled": False}
    monai.bundle.run(config_file=str(bundle / "configs/train.yaml"), **again)
    assert history(tmp_path / "again") == history(tmp_path / "run")


def test_stock_handlers_see_the_loss_and_a_stock_metric_picks_the_best_epoch(phantoms, tmp_path, caplog):
    workflow = training_workflow(
        phantoms, tmp_path / "run", [example("handlers", tmp_path)], TINY | BRIEF | {"epochs": 2}
    )
    fired = []
    for event in (one for one in IterationEvents if not one.name.startswith("INNER")):
        workflow.trainer.add_event_handler(event, lambda _, name: fired.append(name), event.name)
    with caplog.at_level(logging.INFO, workflow.trainer.logger.name):
        workflow.run()
    steps = workflow.trainer.state.iteration
    assert fired == ["FORWARD_COMPLETED", "LOSS_COMPLETED", "BACKWARD_COMPLETED", "MODEL_COMPLETED"] * steps
    assert len(re.findall(r"Iter: .* loss: \d", caplog.text)) == steps
    assert len(EventAccumulator(str(tmp_path / "run/tensorboard")).Reload().Scalars("loss")) == steps
    assert [float(row["learning_rate"]) for row in history(tmp_path / "run")] == [1e-3, 5e-4]
    best = max(float(row["val_mean_dice"]) for row in history(tmp_path / "run"))
    assert metadata(tmp_path / "run/bundle")["eval_metrics"] == {"val_mean_dice": pytest.approx(best)}


def test_monais_own_step_loader_and_lists_still_give_a_true_bundle(bundle, phantoms, tmp_path):
    pairs = [{"image": str(path), "label": str(phantoms / "masks" / path.name)} for path in phantoms.glob("images/*")]
    parts = {
        "load": {"_target_": "LoadImaged", "keys": ["image", "label"], "ensure_channel_first": True},
        "train#dataset#data": pairs[:16],
        "validate#dataset#data": pairs[16:],
        "train#handlers": [],
        "train#trainer#train_handlers": "@train#handlers",
        "output_dir": str(tmp_path / "run"),
    }
    configs = [str(TRAIN_CONFIG), str(example("stock_step", tmp_path))]
    monai.bundle.run(config_file=configs, init_from=str(bundle), epochs=1, tracking_enabled=False, **parts)
    training = metadata(tmp_path / "run/bundle")["training"]
    assert (training["training_images"], training["validation_images"]) == (16, 8)
    assert training["val_dice"] > 0.7
    assert "phantom-0" not in (tmp_path / "run/bundle/configs/train.yaml").read_text()


def test_stock_readers_and_writers_keep_the_mask_upright(bundle, tmp_path):
    frame, truth = make_phantom(2001, width=330, height=210)
    Image.fromarray(frame).save(image := tmp_path / "frame.png")
    config = str(bundle / "configs/inference.yaml")
    reader = {"preprocessing#transforms#0": {"_target_": "LoadImaged", "keys": "image"}}
    monai.bundle.run(config_file=config, dataset_dir=str(image), output_dir=str(tmp_path / "read"), **reader)
    configs = [config, str(example("largest", tmp_path))]
    monai.bundle.run(config_file=configs, dataset_dir=str(image), output_dir=str(tmp_path / "written"))
    for path in ("read/masks/frame.png", "written/frame_trans.png"):
        assert dice(np.asarray(Image.open(tmp_path / path)) > 0, truth) > 0.8


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"network_def": {"_target_": "SegResNet", "in_channels": 3}}, "fails on a 2D RGB image"),
        ({"network_def": {"_target_": "SegResNet", **RGB_2D, "out_channels": 5}}, "one or two channels"),
        ({"network_def": "$torch.nn.Conv2d(3, 1, 1)"}, "as a _target_"),
        (
            {**TINY, "validate#preprocessing#transforms#2": {"_target_": "NormalizeIntensityd", "keys": "image"}},
            "standard",
        ),
    ],
)
def test_a_part_that_cannot_work_is_refused_before_training(phantoms, tmp_path, parts, message):
    with pytest.raises(UsageError, match=message):
        train(phantoms, tmp_path / "run", **BRIEF | parts)
    assert not (tmp_path / "run").exists()
