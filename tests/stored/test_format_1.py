"""`format1.tar.xz` was written by release 0.2.0 from phantoms: a bundle, its masks and an unfinished fine-tune."""

import csv
import json
import tarfile
from pathlib import Path

import monai.bundle
import numpy as np
import pytest
import yaml

from polyp_monai import Segmenter
from polyp_monai.bundle.workflows import train
from polyp_monai.data.phantoms import make_phantom
from polyp_monai.errors import PolypError
from polyp_monai.inference.models import StoredModel
from polyp_monai.media.files import write_text
from polyp_monai.media.masks import read_mask
from polyp_monai.media.stills import write_still
from polyp_monai.stored.migration import inherited_hashes
from tests.support import cli

FRAMES = {seed: make_phantom(seed, 230, 150)[0] for seed in (900, 901, 902)}


@pytest.fixture
def old(tmp_path):
    with tarfile.open(Path(__file__).with_name("format1.tar.xz")) as archive:
        archive.extractall(tmp_path / "old", filter="data")
    return tmp_path / "old"


def test_a_bundle_gives_the_masks_that_it_gave_before_and_after_an_upgrade(old, tmp_path):
    assert cli("upgrade", old / "bundle", "-o", tmp_path / "new") == 0
    for root in (old / "bundle", tmp_path / "new"):
        segmenter = Segmenter.load(root, backend="torch")
        assert segmenter.fingerprint == (old / "fingerprint.txt").read_text()
        for seed, frame in FRAMES.items():
            assert np.count_nonzero(segmenter(frame).mask != read_mask(old / f"masks/{seed}.png")) <= 2
    assert cli("upgrade", old / "bundle", "-o", tmp_path / "new") == 2


def test_monai_runs_the_upgraded_bundle_and_the_old_one_names_the_way(old, tmp_path):
    write_still(tmp_path / "in/900.png", FRAMES[900])
    folders = {"dataset_dir": str(tmp_path / "in"), "output_dir": str(tmp_path / "out")}
    with pytest.raises(RuntimeError) as caught:
        monai.bundle.run(config_file=str(old / "bundle/configs/inference.yaml"), **folders)
    assert "polyp-monai upgrade" in str(caught.value.__cause__)
    assert cli("upgrade", old / "bundle", "-o", tmp_path / "new") == 0
    monai.bundle.run(config_file=str(tmp_path / "new/configs/inference.yaml"), **folders)
    assert np.count_nonzero(read_mask(tmp_path / "out/masks/900.png") != read_mask(old / "masks/900.png")) <= 2


def test_an_upgrade_keeps_the_settings_and_figures_and_drops_the_paths(old, tmp_path):
    for source, new in ((old / "bundle", tmp_path / "a"), (old / "unfinished", tmp_path / "b")):
        assert cli("upgrade", source, "-o", new) == 0
        assert not any(b"patient-jones" in path.read_bytes() for path in new.rglob("*.*"))
    settings = yaml.safe_load((tmp_path / "a/configs/train.yaml").read_text())
    assert {"epochs": 25, "encoder": "test_resnet", "threshold": 0.4}.items() <= settings.items()
    before, after = (
        json.loads((root / "configs/metadata.json").read_text()) for root in (old / "bundle", tmp_path / "a")
    )
    assert after == before | {"polyp_monai_format": 2}


def test_a_fine_tune_inherits_the_images_that_the_shipped_models_then_had(tmp_path):
    write_text(tmp_path / "configs/train.yaml", "init_from: accurate")
    inherited = inherited_hashes(tmp_path)
    assert len(inherited) == 1450
    assert inherited < StoredModel.find("accurate").training_hashes


def test_an_unfinished_run_resumes(old, phantoms):
    run = old / "unfinished"
    earlier = list(csv.DictReader((run / "history.csv").read_text().splitlines()))
    start = json.loads((run / "run.json").read_text())["settings"]["init_from"]
    settings = {"init_from": start, "batch_size": 4, "frozen_layers": 99, "tracking_enabled": False, "amp": False}
    (old / "none.yaml").write_text("{}")
    with pytest.raises(PolypError, match="epochs was 3"):
        train(phantoms, run, [old / "none.yaml"], epochs=4, **settings)
    bundle = train(phantoms, run, [old / "none.yaml"], epochs=3, **settings)
    rows = list(csv.DictReader((run / "history.csv").read_text().splitlines()))
    assert (len(rows), rows[:2]) == (3, earlier)
    assert float(rows[2]["val_dice"]) > 0.85
    assert json.loads((bundle / "configs/metadata.json").read_text())["polyp_monai_format"] == 2
    assert Segmenter.load(bundle, backend="torch")(FRAMES[900]).polyps
