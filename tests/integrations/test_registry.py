"""The registry, the gate and the model server, on a real MLflow store."""

import base64
import itertools
import re
import shutil
import sqlite3
import textwrap
from contextlib import closing
from pathlib import Path

import mlflow
import pytest
import requests
import torch
from monai.networks.nets import SegResNet

import polyp_monai
from polyp_monai import Segmenter
from polyp_monai.data.checks import check_data
from polyp_monai.data.phantoms import make_phantom, write_phantoms
from polyp_monai.evaluation.overlap import dice
from polyp_monai.inference.models import StoredModel
from polyp_monai.media.stills import encode
from polyp_monai.stored.hashes import write_hashes
from tests.data.exporters import coco, write, write_frames
from tests.integrations.servers import mask_of, serving
from tests.support import cli

REPOSITORY = Path(__file__).parents[2]
FRAME = make_phantom(2001)[0]
IMAGE = base64.b64encode(encode(FRAME, ".png")).decode()


@pytest.fixture(scope="module")
def store(tmp_path_factory, bundle):
    """A store in which version 1 of `polyps` is the tests' model."""
    folder = tmp_path_factory.mktemp("store")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{folder}/mlflow.db")
        assert cli("register", bundle, "--name", "polyps") == 0
        yield folder


@pytest.fixture(scope="module")
def held_out(tmp_path_factory):
    write_phantoms(folder := tmp_path_factory.mktemp("held-out"), 56, first_seed=3000)
    return folder


def holder(alias):
    return str(mlflow.MlflowClient().get_model_version_by_alias("polyps", alias).version)


def test_no_path_reaches_the_registry_even_from_a_fine_tune_of_release_0_2(store, tmp_path):
    shutil.unpack_archive(REPOSITORY / "tests/stored/format1.tar.xz", tmp_path / "patient-jones", filter="data")
    settings = tmp_path / "patient-jones/bundle/configs/train.yaml"
    assert "patient-jones/encoder.pt" in settings.read_text()
    settings.write_text(settings.read_text().replace("init_from: null", r"init_from: C:\Users\jones\run"))
    assert cli("register", settings.parents[1], "--name", "old") == 0
    with closing(sqlite3.connect(store / "mlflow.db")) as database:
        rows = "\n".join(line for line in database.iterdump() if line.startswith("INSERT"))
    uploaded = {"mlflow.db": rows.replace(f"{store}/mlruns", "where the store keeps its files")}
    for path in (store / "mlruns").rglob("*"):
        if path.is_file() and path.suffix != ".py":
            uploaded[str(path)] = path.read_text(errors="replace")
    assert any(name.endswith("MLmodel") for name in uploaded)
    roots = {Path(polyp_monai.__file__).parts[1], store.parts[1], "home", "usr"}
    private = re.compile(rf"jones|smith|(?<![\w.:/-])/({'|'.join(roots)})/\w")
    assert {name: found for name, text in uploaded.items() if (found := private.search(text))} == {}


@pytest.fixture(scope="module")
def served(store):
    words = ["models", "serve", "-m", "models:/polyps/1", "--env-manager", "local"]
    with serving("mlflow", *words, health="/ping", log=store / "serve.log") as server:
        yield lambda body: requests.post(f"{server.url}/invocations", json=body, timeout=120)


@pytest.mark.parametrize(
    "body",
    [
        {"dataframe_records": [{"image": IMAGE}]},
        {"dataframe_split": {"columns": ["image"], "data": [[IMAGE]]}},
        {"inputs": [IMAGE, IMAGE]},
        {"inputs": {"image": IMAGE}},
        {"inputs": {"image": [IMAGE]}},
        {"inputs": [{"image": IMAGE}]},
        {"instances": [base64.encodebytes(encode(FRAME, ".jpg")).decode()]},
        {"instances": [{"image": IMAGE}, {"image": IMAGE}]},
    ],
)
def test_the_server_takes_every_form_of_request(served, segmenter, body):
    response = served(body)
    assert response.ok, response.text
    assert dice(mask_of(response), segmenter(FRAME).mask) > 0.97
    assert all(answer["usable"] for answer in response.json()["predictions"])


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"inputs": [IMAGE, IMAGE[:2000]]}, "image 1"),
        ({"dataframe_records": [{"image": IMAGE[:2000]}]}, "image 0"),
        ({"instances": [IMAGE[1:]]}, "image 0"),
        ({"inputs": {"picture": [IMAGE]}}, "Send image files in base64"),
        ({"instances": [IMAGE + "é"]}, "Send image files in base64"),
        ({"inputs": [IMAGE, None]}, "Send image files in base64"),
        ({"dataframe_records": [{"picture": IMAGE}]}, "Send image files in base64"),
        ([IMAGE], "Send image files in base64"),
    ],
)
def test_a_refusal_names_the_cause_and_quotes_no_image(served, store, body, cause):
    response = served(body)
    assert response.status_code == 400
    assert cause in response.json()["message"]
    for text in (response.text, (store / "serve.log").read_text()):
        assert IMAGE[1:20] not in text
        assert "x89PNG" not in text


def test_a_stock_network_is_registered_and_loaded(store, bundle, tmp_path):
    arguments = {"spatial_dims": 2, "in_channels": 3, "out_channels": 1}
    StoredModel.find(bundle).copy_to(tmp_path, architecture="SegResNet", network_args=arguments)
    torch.save(SegResNet(**arguments).state_dict(), tmp_path / "models/model.pt")
    assert cli("register", tmp_path, "--name", "stock", "--alias", "live") == 0
    (answer,) = mlflow.pyfunc.load_model("models:/stock@live").predict({"image": encode(FRAME, ".png")})["mask"]
    assert answer == encode(Segmenter.load(tmp_path)(FRAME).mask, ".png")


def test_only_a_candidate_that_is_shown_to_be_no_worse_is_promoted(store, bundle, phantoms, held_out, tmp_path, capsys):
    StoredModel.find(bundle).copy_to(worse := tmp_path / "worse", threshold=0.1)
    write_hashes(worse, [check_data([phantoms]).checked[4].image_hash])
    gate = ["--name", "polyps", "--alias", "gated", "--gate"]
    assert cli("promote", 1, *gate, held_out) == 0
    assert cli("register", worse, *gate, held_out) == 1
    assert re.search(r"Dice .* \(-0\.\d+ to -0\.\d+\) +0\.0300 +worse", capsys.readouterr().out)
    assert holder("gated") == "1"
    tags = mlflow.MlflowClient().get_model_version("polyps", "2").tags
    assert float(tags["gate.gated.candidate_dice"]) < float(tags["gate.gated.holder_dice"])
    assert float(tags["gate.gated.dice_high"]) < 0

    assert cli("promote", 2, *gate, phantoms) == 1
    assert "phantom-004.png" in capsys.readouterr().err
    assert cli("promote", 2, *gate[:-1]) == 0
    assert cli("promote", 1, *gate, phantoms) == 1
    assert "refuses 1 image(s) that the candidate or the holder trained on" in capsys.readouterr().err
    # The holder marks nearly everything, so whether its sensitivity can be matched is up to the training's luck.
    assert cli("promote", 1, *gate, held_out, "--rate-margin", 0.3) == 0
    assert "with their polyps removed" in capsys.readouterr().out
    assert holder("gated") == "1"


def test_the_gate_refuses_data_that_is_too_small_to_tell(store, phantoms, tmp_path, capsys):
    alias = ["--name", "polyps", "--alias", "small"]
    assert cli("promote", 1, *alias) == 0
    write_phantoms(tmp_path, 8, first_seed=4000)
    assert cli("promote", 1, *alias, "--gate", tmp_path, tmp_path) == 1
    assert "too small to tell: it has 7" in capsys.readouterr().err
    assert cli("promote", 1, *alias, "--gate", phantoms) == 1
    assert "too little data to tell" in capsys.readouterr().out
    assert cli("promote", 1, *alias, "--gate", phantoms, "--rate-margin", 0.3) == 0
    assert cli("promote", 1, *alias, "--rate-margin", 0.3) == 2
    assert cli("promote", 9, *alias) == cli("evaluate", phantoms, "--model", "models:/polyps@nothing") == 1


def test_the_manuals_way_from_a_cvat_export_to_a_promoted_model(store, bundle, tmp_path, monkeypatch, capsys):
    page = (REPOSITORY / "docs/loop.md").read_text().split("\n## ")[1]
    monkeypatch.chdir(tmp_path)
    seeds = itertools.count(5000)
    for split, count in (("Train", 8), ("Validation", 40), ("Test", 80)):
        numbers = itertools.islice(seeds, count)
        cases = [(split, f"patient{seed}_0", *make_phantom(seed, polyps=seed % 2)) for seed in numbers]
        write_frames(Path("EXPORT"), cases, "images/{split}/{name}.png")
        write(Path(f"EXPORT/annotations/instances_{split}.json"), coco(cases))
    write(Path("EXPORT/polyp-monai.yaml"), textwrap.dedent(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1]))
    commands = [line.split() for line in re.findall(r"^ +polyp-monai (.*)", page, re.MULTILINE)]
    assert [words[0] for words in commands][::3] == ["check", "calibrate", "register"]
    commands[1] += ["--epochs", "1"]
    commands[-1] += ["--dice-margin", "0.2", "--rate-margin", "0.3"]  # what one epoch does is not under test
    for words in commands:
        assert cli(*({"accurate": bundle, "polyps": "site"}.get(word, word) for word in words)) == 0, words
    assert Segmenter.load("models:/site@live").fingerprint == Segmenter.load("NEW").fingerprint
    assert cli("promote", 2, "--name", "site", "--alias", "live", "--gate", "EXPORT") == 1
    assert "refuses 8 image(s)" in capsys.readouterr().err
