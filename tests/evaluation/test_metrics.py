import json
import shutil

import numpy as np
import py_sod_metrics as sod
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import gaussian_filter

from polyp_monai.data.phantoms import make_phantom
from polyp_monai.evaluation import protocol
from tests.support import cli

PRANET = {
    "CVC-ClinicDB": (62, 0, 0.8990, 0.8491, 0.8963, 0.9362, 0.9790, 0.0093, 0.9053),
    "CVC-300": (60, 0, 0.8709, 0.7966, 0.8433, 0.9253, 0.9716, 0.0099, 0.8767),
    "CVC-ColonDB": (359, 21, 0.7090, 0.6401, 0.6959, 0.8185, 0.8688, 0.0451, 0.7123),
    "Kvasir": (100, 0, 0.8944, 0.8362, 0.8803, 0.9125, 0.9443, 0.0303, 0.8993),
}


@pytest.mark.parametrize("name", PRANET)
def test_pranets_maps_score_as_published(real_data, tmp_path, name):
    masks = real_data / ("CVC-300.csv" if name == "CVC-300" else f"test/{name}/masks")
    assert cli("score", real_data / "pranet-maps" / name, masks, "--json", tmp_path / "score.json") == 0
    figures = json.loads((tmp_path / "score.json").read_text())
    keys = ("n", "masks_without_prediction", *protocol.METRICS, "dice")
    assert [figures[key] for key in keys] == pytest.approx(PRANET[name], abs=2e-4)


@given(st.integers(0, 1000), st.integers(0, 25), st.integers(0, 255))
def test_the_protocol_agrees_with_pysodmetrics_on_a_smooth_map(seed, shift, peak):
    truth = make_phantom(seed, 60, 48)[1]
    assert_as_reference((gaussian_filter(np.roll(truth, shift, axis=1) * 1.0, 2) * peak).astype(np.uint8), truth)


@given(st.integers(0, 1000), st.sampled_from([0, 0.02, 0.5, 1]), st.integers(0, 200))
def test_the_protocol_agrees_with_pysodmetrics_on_noise_from_one_pixel_to_a_full_mask(seed, share, floor):
    random = np.random.default_rng(seed)
    truth = random.random((23, 31)) < share
    truth[9, 12] = True
    assert_as_reference(random.integers(floor, 256, truth.shape).astype(np.uint8), truth)


def test_a_perfect_map_of_a_polyp_on_the_last_row_has_full_structure():
    truth = np.zeros((20, 20), bool)
    truth[-1, 5:10] = True
    assert protocol.score_map(truth * np.uint8(255), truth).s_measure == pytest.approx(1)


def assert_as_reference(saved, truth):
    expected = {}
    for metric in (sod.WeightedFmeasure(), sod.Smeasure(), sod.Emeasure(), sod.MAE()):
        metric.step(saved, truth * np.uint8(255))
        expected |= metric.get_results()
    stretched = (saved - saved.min()) / max(np.ptp(saved), 1)
    masks = [stretched >= level / 255 - 1e-12 for level in range(256)]
    mdice = np.mean([2 * (mask & truth).sum() / (mask.sum() + truth.sum()) for mask in masks])
    miou = np.mean([(mask & truth).sum() / (mask | truth).sum() for mask in masks])
    assert list(protocol.summarize([protocol.score_map(saved, truth)]).values()) == pytest.approx(
        [mdice, miou, expected["wfm"], expected["sm"], expected["em"]["curve"].max(), expected["mae"]], abs=1e-9
    )


def test_score_reports_what_it_could_not_score(phantoms, tmp_path, capsys):
    maps = shutil.copytree(phantoms / "masks", tmp_path / "maps")
    (maps / "phantom-000.png").rename(maps / "stray.png")
    Image.open(maps / "phantom-001.png").transpose(Image.Transpose.TRANSPOSE).save(maps / "phantom-001.png")
    Image.open(maps / "phantom-002.png").point(lambda value: value // 255).save(maps / "phantom-002.png")
    assert cli("score", maps, phantoms, "--json", tmp_path / "score.json") == 1
    figures = json.loads((tmp_path / "score.json").read_text())
    assert [figures[key] for key in ("n", "dice", "empty_masks", "masks_without_prediction")] == [19, 1, 3, 1]
    assert "transposed" in capsys.readouterr().err


def test_evaluate_counts_false_alarms_and_goes_on_past_a_bad_file(phantoms, bundle, tmp_path):
    shutil.copytree(phantoms / "images", tmp_path / "polyp-free")
    (tmp_path / "polyp-free/broken.png").touch()
    assert cli("evaluate", phantoms, tmp_path / "polyp-free", "--model", bundle, "-o", tmp_path / "out") == 1
    figures = json.loads((tmp_path / "out/metrics.json").read_text())
    assert [one["false_alarm_rate"] for one in figures["sets"].values()] == [0, 21 / 24]
    assert "broken.png" in figures["problems"][0]
    assert len((tmp_path / "out/per_image.csv").read_text().splitlines()) == 49
