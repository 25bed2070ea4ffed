import contextlib
import csv
import json
import shutil
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from ignite.engine import Events
from mlflow import MlflowClient
from monai.bundle import create_workflow

from polyp_monai import Segmenter
from polyp_monai.bundle.workflows import train, training_workflow
from polyp_monai.data.checks import check_data
from polyp_monai.data.phantoms import make_phantom, write_phantoms
from polyp_monai.errors import PolypError, UsageError
from polyp_monai.evaluation.overlap import dice
from polyp_monai.inference.findings import find_polyps
from polyp_monai.inference.models import StoredModel
from polyp_monai.media.masks import read_mask
from tests.integrations.servers import wait_for
from tests.support import TINY, TRAIN_CONFIG, cli, flags, python

QUIET = {**TINY, "tracking_enabled": False}
KILLED = """
import json, os, signal, sys
from ignite.engine import Events
from monai.bundle import create_workflow
workflow = create_workflow(config_file=sys.argv[1], **json.loads(sys.argv[2]))
trainer = workflow.trainer
kill = lambda: os.kill(os.getpid(), signal.SIGKILL)
trainer.add_event_handler(Events.ITERATION_COMPLETED(once=2 * trainer.state.epoch_length + 2), kill)
workflow.run()
"""
DISTRIBUTED = """
import json, os, sys, torch
from monai.bundle import create_workflow
settings = json.loads(sys.argv[2])
workflow = create_workflow(config_file=sys.argv[1], **settings)
workflow.run()
torch.save(workflow.network_def.state_dict(), f"{settings['output_dir']}/rank{os.environ['RANK']}.pt")
workflow.finalize()
"""


def weights(run):
    return torch.load(run / "bundle/models/model.pt", weights_only=True)


def same(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[key], second[key]) for key in first)


def history(run):
    return list(csv.DictReader((run / "history.csv").read_text().splitlines()))


@pytest.fixture(scope="module")
def killed(phantoms, tmp_path_factory):
    """A run that was killed in the third of four epochs."""
    folder = tmp_path_factory.mktemp("killed") / "run"
    settings = {**TINY, "epochs": 4, "dataset_dir": str(phantoms), "output_dir": str(folder)}
    done = subprocess.run([sys.executable, "-c", KILLED, TRAIN_CONFIG, json.dumps(settings)], capture_output=True)
    assert done.returncode == -signal.SIGKILL, done.stderr.decode()
    assert len(history(folder)) == 2
    return folder


def test_a_killed_run_resumes_to_the_result_of_an_unbroken_one(killed, phantoms, tmp_path):
    resumed = shutil.copytree(killed, tmp_path / "resumed")
    assert StoredModel.find(resumed).spec.image_size == 64
    train(phantoms, resumed, **TINY, epochs=4)
    train(phantoms, tmp_path / "unbroken", **QUIET, epochs=4)
    assert history(resumed) == history(tmp_path / "unbroken")
    assert same(weights(resumed), weights(tmp_path / "unbroken"))
    client = MlflowClient(f"sqlite:///{resumed}/mlruns.db")
    (tracked,) = client.search_runs([client.get_experiment_by_name("polyp-monai").experiment_id])
    assert [point.step for point in client.get_metric_history(tracked.info.run_id, "loss")] == [1, 2, 3, 4]


def test_a_fine_tune_resumes_after_its_starting_model_was_replaced(bundle, killed, phantoms, tmp_path):
    start = shutil.copytree(bundle, tmp_path / "start")
    settings = {"dataset_dir": str(phantoms), "init_from": str(start), "epochs": 2, "tracking_enabled": False}
    settings |= {"config_file": str(TRAIN_CONFIG), "output_dir": str(tmp_path / "run")}
    stopped = create_workflow(**settings).trainer
    stopped.add_event_handler(Events.EPOCH_STARTED(once=2), lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        stopped.run()
    shutil.rmtree(start)
    shutil.copytree(killed / "bundle", start)
    create_workflow(**settings).run()
    assert len(history(tmp_path / "run")) == 2
    assert StoredModel.find(tmp_path / "run").spec == StoredModel.find(bundle).spec != StoredModel.find(start).spec


def test_worse_epochs_after_a_resume_do_not_replace_the_best_model(killed, phantoms, tmp_path):
    resumed = shutil.copytree(killed, tmp_path / "resumed")
    checkpoint = torch.load(resumed / "checkpoint.pt", weights_only=True)
    checkpoint["best"]["metrics"]["val_score"] = 0.99
    torch.save(checkpoint, resumed / "checkpoint.pt")
    train(phantoms, resumed, **QUIET, epochs=4)
    assert len(history(resumed)) == 4
    assert same(weights(resumed), weights(killed))


def test_a_run_overwrites_nothing(killed, run, phantoms, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    before = weights(run)
    for folder, message in ((killed, "epochs was 4"), (run, "finished run"), (tmp_path, "not empty")):
        with pytest.raises(PolypError, match=message):
            train(phantoms, folder, **QUIET, epochs=5)
    assert same(before, weights(run))


def test_two_processes_agree_with_each_other_and_with_one(bundle, phantoms, tmp_path):
    (tmp_path / "worker.py").write_text(DISTRIBUTED)
    shared = {"dataset_dir": str(phantoms), "val_fraction": 0.3, "amp": False, "tracking_enabled": False}
    settings = {**shared, "polyp_free_share": 0, "init_from": str(bundle), "epochs": 2, "batch_size": 3}
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", "--master-port=29731"]
    python(*launch, tmp_path / "worker.py", TRAIN_CONFIG, json.dumps({**settings, "output_dir": str(tmp_path / "run")}))
    first, second = (torch.load(tmp_path / f"run/rank{rank}.pt") for rank in (0, 1))
    assert same(first, second)
    assert not same(first, weights(bundle.parent))

    alone = create_workflow(config_file=str(TRAIN_CONFIG), **{**settings, "init_from": str(tmp_path / "run")})
    alone.evaluator.run()
    summary = json.loads((tmp_path / "run/run.json").read_text())["summary"]
    assert summary["validation_images"] % 2 == 1  # so one process's share was padded
    assert summary["val_score"] > 0.5
    assert alone.evaluator.state.metrics["val_score"] == pytest.approx(summary["val_score"], abs=1e-6)


def test_tracking_has_settings_and_curves_but_no_file_names(run):
    client = MlflowClient(f"sqlite:///{run}/mlruns.db")
    tracked = client.get_run(json.loads((run / "run.json").read_text())["mlflow_run_id"])
    assert tracked.info.status == "FINISHED"
    assert {"encoder": "resnet10t", "epochs": "9", "zoom": "[0.75, 1.35]"}.items() <= tracked.data.params.items()
    assert len(tracked.data.params["data_fingerprint"]) == 32
    assert tracked.data.tags["version.torch"] == torch.__version__.split("+")[0]
    assert tracked.data.metrics["best_val_dice"] > 0.8
    for path in (run / "mlruns.db", *(run / "bundle").rglob("*.*")):
        assert b"patient-smith" not in path.read_bytes()
        assert b"phantom-0" not in path.read_bytes()
    assert client.list_artifacts(tracked.info.run_id) == []


def test_samples_go_to_the_named_store_on_request(phantoms, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/shared.db")
    train(phantoms, tmp_path / "run", **TINY, epochs=1, log_samples=True)
    run_id = json.loads((tmp_path / "run/run.json").read_text())["mlflow_run_id"]
    assert {one.path for one in MlflowClient().list_artifacts(run_id)} == {"samples", "split.csv"}
    assert not (tmp_path / "run/mlruns.db").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epoch": 3}, "Unknown setting 'epoch'. Did you mean 'epochs'"),
        ({"epochs": 0}, "epochs must be a whole number from 1"),
        ({"threshold": 0}, "threshold must be above 0"),
        ({"accelerator": "mps"}, "mps is not supported"),
        ({"train#handler": []}, "Did you mean 'handlers'"),
        ({"flip": "maybe"}, "flip must be true or false"),
        ({"network_args": {"sarah": False}}, "sarah"),
        ({"architecture": "UNet"}, "'UNet'"),
        ({"accelerator": "cuda:99"}, "no cuda:99"),
    ],
)
def test_wrong_settings_are_named(phantoms, tmp_path, settings, message):
    with pytest.raises(UsageError, match=message):
        train(phantoms, tmp_path / "run", **{**QUIET, **settings})


def test_monais_own_command_refuses_a_mistyped_override(phantoms, tmp_path):
    words = flags(config_file=TRAIN_CONFIG, dataset_dir=phantoms, output_dir=tmp_path, epoch=3)
    with pytest.raises(AssertionError, match="Did you mean 'epochs'"):
        python("-m", "monai.bundle", "run", "training", *words)


def test_bad_data_stops_training_before_it_starts(phantoms, tmp_path, capsys):
    data = shutil.copytree(phantoms, tmp_path / "data")
    (data / "masks/phantom-002.png").unlink()
    assert cli("train", data, "-o", tmp_path / "run", "--recipe", "demo") == 1
    assert "phantom-002.png: no mask has this name" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_fine_tuning_keeps_the_network_and_leaves_the_source_alone(bundle, phantoms, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = shutil.copytree(phantoms, tmp_path / "$data")
    shutil.copytree(data / "images", data / "polyp-free", ignore=lambda _, names: set(names) - {"phantom-007.png"})
    (data / "images/phantom-007.png").unlink()
    (data / "masks/phantom-007.png").unlink()
    before = weights(bundle.parent)
    assert cli("train", "$data", "-o", "@run", "--from", bundle, "--epochs", 1, "--set", "tracking_enabled=false") == 0
    assert StoredModel.find("@run").spec == StoredModel.find(bundle).spec
    assert float(history(tmp_path / "@run")[0]["val_dice"]) > 0.8
    assert same(before, weights(bundle.parent))
    assert cli("train", data, "-o", "other", "--from", bundle, "--encoder", "resnet18") == 2


def test_a_fine_tune_keeps_its_models_settings_and_hashes_but_no_path(bundle, phantoms, tmp_path):
    start = tmp_path / "patient-jones"
    StoredModel.find(bundle).copy_to(start, threshold=0.3, detection_threshold=0.6, field_of_view=False)
    tuned = StoredModel.find(train(phantoms, tmp_path / "run #1", init_from=start, epochs=1, presence=False))
    assert (tuned.spec.threshold, tuned.spec.detection_threshold, tuned.spec.field_of_view) == (0.3, 0.6, False)
    assert tuned.load().presence is None
    assert float(history(tmp_path / "run #1")[0]["val_dice"]) > 0.8
    for path in (tmp_path / "run #1/mlruns.db", *tuned.root.rglob("*.*")):
        assert b"patient-jones" not in path.read_bytes()

    ancestral = StoredModel.find(bundle).training_hashes
    own = [entry for entry in check_data([phantoms]).checked if tuned.trained_on(entry.image_hash)]
    assert len(own) == 22
    assert ancestral <= tuned.training_hashes
    assert len(tuned.training_hashes) == len(ancestral) + 22


def test_a_killed_run_is_marked_so_in_mlflow(killed):
    client = MlflowClient(f"sqlite:///{killed}/mlruns.db")
    run_id = json.loads((killed / "run.json").read_text())["mlflow_run_id"]
    assert wait_for(lambda: client.get_run(run_id).info.status == "KILLED")


def test_a_damaged_checkpoint_names_the_way_on(killed, phantoms, tmp_path):
    checkpoint = shutil.copytree(killed, tmp_path / "run") / "checkpoint.pt"
    checkpoint.write_bytes(checkpoint.read_bytes()[:100_000])
    with pytest.raises(PolypError, match=r"checkpoint\.pt is damaged.*--from"):
        train(phantoms, tmp_path / "run", **QUIET, epochs=4)
    assert same(weights(tmp_path / "run"), weights(killed))


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_a_full_disk_is_named_and_costs_one_epoch(killed, phantoms, tmp_path):
    run = shutil.copytree(killed, tmp_path / "run")
    (run / ".part-checkpoint.pt").symlink_to("/dev/full")
    with pytest.raises(PolypError, match=r"is full\. Free some space"):
        train(phantoms, run, **QUIET, epochs=4)
    train(phantoms, run, **QUIET, epochs=4)
    assert len(history(run)) == 4


def test_an_mlflow_store_that_hangs_does_not_hold_training_up(phantoms, tmp_path, caplog, capsys):
    workflow = training_workflow(phantoms, tmp_path, (), {**TINY, "epochs": 3})
    with contextlib.ExitStack() as later:

        def hang():
            workflow.parser.get_parsed_content("run_handler").log.patience = 0.1
            database = later.enter_context(contextlib.closing(sqlite3.connect(tmp_path / "mlruns.db", timeout=60)))
            database.execute("BEGIN EXCLUSIVE")

        workflow.trainer.add_event_handler(Events.EPOCH_STARTED(once=1), hang)
        workflow.run()
    assert "did not answer" in caplog.text
    assert len(history(tmp_path)) == 3
    assert "batch 1/5 of epoch 1" in capsys.readouterr().out


def test_boxes_alone_teach_outlines(tmp_path):
    write_phantoms(tmp_path / "data", 64)
    images, annotations = [], []
    for number, path in enumerate(sorted(tmp_path.glob("data/masks/*"))):
        mask = read_mask(path)
        images.append({"id": number, "file_name": f"images/{path.name}", "width": 200, "height": 160})
        for polyp in find_polyps(mask, mask):
            left, top, right, bottom = polyp.box
            box = [left, top, right - left, bottom - top]
            annotations.append({"id": len(annotations), "image_id": number, "category_id": 1, "bbox": box})
    shutil.rmtree(tmp_path / "data/masks")
    labelled = {one["image_id"] for one in annotations}
    coco = {"images": [one for one in images if one["id"] in labelled], "annotations": annotations}
    (tmp_path / "data/coco.json").write_text(json.dumps(coco | {"categories": [{"id": 1, "name": "polyp"}]}))
    bundle = train(tmp_path / "data/coco.json", tmp_path / "run", ["demo"], epochs=9, tracking_enabled=False)
    assert float(history(tmp_path / "run")[-1]["val_box_dice"]) > 0.7
    segmenter = Segmenter.load(bundle, backend="torch")
    results = [(segmenter(frame), truth) for frame, truth in map(make_phantom, range(700, 710))]
    assert np.mean([dice(result.mask, truth) for result, truth in results]) > 0.8
    assert np.mean([result.polyps[0].region.mean() for result, _ in results]) < 0.87  # a filled box would give 1
