import csv
import json
import shutil
import signal
import subprocess
import sys

import pytest
import torch
from mlflow import MlflowClient

from polyp_monai.bundle.workflows import train
from polyp_monai.errors import PolypError, UsageError
from polyp_monai.inference.models import StoredModel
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
    from ignite.engine import Events
    from monai.bundle import create_workflow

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
    from monai.bundle import create_workflow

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
