"""`evaluate` and `calibrate`, as users run them."""

import csv
import json
import shutil

import numpy as np
import pytest

from polyp_monai import Segmenter
from polyp_monai.data.checks import check_data
from polyp_monai.data.phantoms import make_phantom
from polyp_monai.inference.models import StoredModel
from polyp_monai.media.stills import write_still
from polyp_monai.stored.hashes import write_hashes
from tests.support import cli


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A manifest of 12 patients, in whose 48 polyp-free frames are ever clearer things that look like polyps."""
    folder = tmp_path_factory.mktemp("site")
    rows = ["image,mask,group"]
    for number in range(72):
        frame, mask = make_phantom(700 + number)
        clearness = 0.2 + number / 96 if number < 48 else 0.55 + (number - 48) / 52
        frame = clearness * frame + (1 - clearness) * make_phantom(700 + number, polyps=0)[0]
        write_still(folder / f"{number}.png", frame.astype(np.uint8))
        write_still(folder / f"{number}_mask.png", mask)
        rows.append(f"{number}.png,{'none' if number < 48 else f'{number}_mask.png'},p{number % 12}")
    (folder / "site.csv").write_text("\n".join(rows))
    return folder / "site.csv"


def figures_of(tmp_path, *words):
    assert cli(*words, "--json", tmp_path / "figures.json") == 0
    return json.loads((tmp_path / "figures.json").read_text())


def trained_on(bundle, folder, data, count):
    StoredModel.find(bundle).copy_to(folder)
    write_hashes(folder, [entry.image_hash for entry in check_data([data]).checked[:count]])
    return folder


def test_two_models_are_compared_frame_by_frame_and_group_by_group(site, bundle, tmp_path, capsys):
    StoredModel.find(bundle).copy_to(strict := tmp_path / "bundle", threshold=0.8)
    both = figures_of(tmp_path, "evaluate", site, "--model", bundle, "--model", strict, "-o", tmp_path / "out")
    assert f"B ({strict}) minus A ({bundle})" in capsys.readouterr().out
    first, second = both["sets"]["site"], figures_of(tmp_path, "evaluate", site, "--model", strict)["sets"]["site"]
    assert both["second"]["sets"]["site"] == second
    difference = both["comparison"]["site"]
    for name in ("dice", "sensitivity", "false_alarm_rate"):
        assert difference[f"{name}_difference"] == pytest.approx(second[name] - first[name])
    assert difference["interval"][0] < difference["dice_difference"] < difference["interval"][1] < 0

    with (tmp_path / "out/per_image.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["group"] == "p3" and row["dice"]]
    assert len(first["by_group"]) == first["groups"] == 12
    assert np.mean([float(row["second_dice"]) for row in rows]) == pytest.approx(second["by_group"]["p3"]["dice"])
    assert cli("evaluate", site, *["--model", bundle] * 3) == 2


def test_sets_are_pooled_for_the_sensitivity_at_five_percent(phantoms, bundle, tmp_path):
    for seed in range(20):
        write_still(tmp_path / f"polyp-free/{seed}.png", make_phantom(900 + seed, polyps=0)[0])
    summary = figures_of(tmp_path, "evaluate", phantoms, tmp_path / "polyp-free", "--model", bundle)
    assert [one["sensitivity_at_5_percent"] for one in summary["sets"].values()] == [None, None]
    assert [summary["pooled"][key] for key in ("n", "polyp_free", "sensitivity_at_5_percent")] == [21, 23, 1]
    assert summary["sets"]["polyp-free"]["false_alarm_rate_interval"][1] > 0.15


def test_data_of_which_nothing_can_be_read_is_reported(bundle, tmp_path, capsys):
    (tmp_path / "data.csv").write_text("image,mask\nabsent.png,none\n")
    assert cli("evaluate", tmp_path / "data.csv", "--model", bundle, "--model", bundle, "-o", tmp_path / "out") == 1
    assert cli("calibrate", tmp_path / "data.csv", "--model", bundle, "-o", tmp_path / "bundle") == 1
    assert capsys.readouterr().err.count("absent.png") == 2


def test_training_images_are_left_out_under_any_name_and_for_both_models(phantoms, bundle, tmp_path, capsys):
    model = trained_on(bundle, tmp_path / "model", phantoms, 5)
    data = shutil.copytree(phantoms, tmp_path / "data")
    write_still(data / "images/other.bmp", make_phantom(500)[0])
    (data / "images/phantom-000.png").unlink()
    (data / "masks/phantom-000.png").rename(data / "masks/other.png")
    summary = figures_of(tmp_path, "evaluate", data, "--model", bundle, "--model", model)
    assert (summary["left_out"], summary["pooled"]["n"], summary["second"]["pooled"]["n"]) == (5, 16, 16)
    assert "Left out 5 image(s)" in capsys.readouterr().out
    assert figures_of(tmp_path, "evaluate", data, "--model", model, "--keep-trained")["pooled"]["n"] == 21
    assert cli("evaluate", data, "--model", trained_on(bundle, tmp_path / "all", phantoms, 24)) == 1
    assert "All 24 image(s) were trained on" in capsys.readouterr().err


def test_a_calibrated_bundle_gives_the_printed_figures_and_can_be_loosened_again(site, bundle, tmp_path, capsys):
    exact = ["--backend", "torch"]

    def calibrated(model, rate):
        output = tmp_path / f"at {rate}"
        promised = figures_of(
            tmp_path, "calibrate", site, "--model", model, "--false-alarms", rate, "-o", output, *exact
        )
        measured = figures_of(tmp_path, "evaluate", site, "--model", output, *exact)["pooled"]
        assert {key: measured[key] for key in promised["after"]} == promised["after"]
        assert rate - 1 / 48 < measured["false_alarm_rate"] <= rate
        return output, promised

    strict, first = calibrated(bundle, 0.05)
    assert first["after"]["sensitivity"] < first["before"]["sensitivity"]
    printed = capsys.readouterr().out
    assert f"{first['after']['sensitivity'] - first['before']['sensitivity']:+.1%}" in printed
    assert "Too few polyp-free frames to tell whether 5% holds" in printed
    assert Segmenter.load(strict).detection_threshold == first["detection_threshold"]
    all_alarms_but_one = round(first["before"]["false_alarm_rate"] - 0.5 / 48, 3)
    assert 0 < calibrated(strict, all_alarms_but_one)[1]["detection_threshold"] < first["detection_threshold"]


def test_calibrate_writes_nothing_from_too_few_frames_and_overwrites_nothing(site, bundle, tmp_path, capsys):
    model = trained_on(bundle, tmp_path / "model", site, 30)
    assert cli("calibrate", site, "--model", model, "-o", tmp_path / "out") == 1
    message = capsys.readouterr().err
    assert "Too few polyp-free frames to tell a rate of 5%: there are 18" in message
    assert "Left out 30" in message
    assert cli("calibrate", site, "--model", bundle, "-o", model) == 1
    assert "exists already" in capsys.readouterr().err
    with pytest.raises(SystemExit):
        cli("calibrate", site, "--false-alarms", 5, "-o", tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
