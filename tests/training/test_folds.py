import csv
import json

import pytest
from mlflow import MlflowClient

from polyp_monai.bundle.folds import cross_validate
from polyp_monai.errors import PolypError
from polyp_monai.media.spreadsheets import write_csv
from polyp_monai.training.folder import RunFolder
from tests.support import cli


def rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def test_folds_resume_judge_each_image_unseen_and_are_children_of_one_run(
    bundle, phantoms, tmp_path, monkeypatch, capsys
):
    listed = [
        {"image": str(path), "mask": str(phantoms / "masks" / path.name), "group": f"patient {number // 2}"}
        for number, path in enumerate(sorted(phantoms.glob("images/*")))
    ]
    write_csv(manifest := tmp_path / "data.csv", ("image", "mask", "group"), listed)
    run, save = tmp_path / "run", RunFolder.save

    def interrupt(folder, checkpoint):
        save(folder, checkpoint)
        if folder.path.name == "fold-2":
            raise KeyboardInterrupt

    command = ("train", manifest, "-o", run, "--from", bundle, "--epochs", 2, "--folds", 3)
    with monkeypatch.context() as patch:
        patch.setattr(RunFolder, "save", interrupt)
        assert cli(*command) == 130
    finished = (run / "fold-1/checkpoint.pt").stat().st_mtime_ns
    assert cli(*command) == 0
    assert "Resuming" in capsys.readouterr().out
    assert (run / "fold-1/checkpoint.pt").stat().st_mtime_ns == finished

    tested = []
    for fold in run.glob("fold-*"):
        split = rows(fold / "split.csv")
        tested += [row["image"] for row in split if row["split"] == "test"]
        assert len({(row["group"], row["split"]) for row in split}) == 12
    assert sorted(tested) == sorted(row["image"] for row in listed)
    assert sorted(row["image"] for row in rows(run / "evaluation/per_image.csv")) == sorted(tested)
    pooled = json.loads((run / "evaluation/metrics.json").read_text())["pooled"]
    assert 0.6 < pooled["dice_interval"][0] < pooled["dice"] < pooled["dice_interval"][1]

    client = MlflowClient(f"sqlite:///{run}/mlruns.db")
    parent = client.get_run(json.loads((run / "folds.json").read_text())["mlflow_run_id"])
    children = client.search_runs([parent.info.experiment_id], f"tags.mlflow.parentRunId = '{parent.info.run_id}'")
    assert [one.info.status for one in (parent, *children)] == ["FINISHED"] * 4
    assert parent.data.metrics["out_of_fold_dice"] == pooled["dice"]
    for folds, epochs, message in ((4, 2, "holds 3 folds"), (3, 5, "epochs was 2")):
        with pytest.raises(PolypError, match=message):
            cross_validate(manifest, run, folds, init_from=bundle, epochs=epochs)
