"""`evaluate` on folders of frames and on videos."""

import json

import numpy as np
import pytest

from polyp_monai.data.checks import check_data
from polyp_monai.data.phantoms import make_phantom
from polyp_monai.evaluation.timelines import COUNTS, Moment, summarize_timeline
from polyp_monai.inference.findings import find_polyps
from polyp_monai.inference.models import StoredModel
from polyp_monai.media.stills import write_still
from polyp_monai.stored.hashes import write_hashes
from tests.data.exporters import coco, write
from tests.support import cli, write_video

LEFT, RIGHT = (10, 10), (90, 10)


def counts(figures):
    return [figures[name] for name in COUNTS]


def test_findings_are_sorted_into_first_repeated_and_false():
    moments = [
        Moment(0, [], [], {9}),
        Moment(1, [LEFT], [set()], set()),
        Moment(2, [RIGHT, LEFT], [set(), {1}], {1}),
        Moment(3, [LEFT, RIGHT], [{1}, set()], {1}),
        Moment(4, [], [], set()),
        Moment(6, [LEFT], [{2}], {2}),
        Moment(12, [], [], set()),
        Moment(13, [LEFT], [{3}], {3}),
    ]
    figures = summarize_timeline(moments, {1: 2.5, 2: 6, 3: 13.5, 8: 20, 9: 0})
    assert counts(figures) == [8, 3, 2, 4, 1, 1]
    assert (figures["delays"], figures["seconds_to_first_detection"]) == ([1.5, 0.5], 1)


def test_a_polyp_that_is_cut_in_two_for_one_frame_or_seldom_labelled_is_one_polyp():
    moments = [
        Moment(0, [LEFT], [{1}], {1}),
        Moment(1, [LEFT, (14, 10)], [{1}, {1}], {1}),
        Moment(60, [LEFT], [{1}], {1}),
    ]
    assert counts(summarize_timeline(moments, {1: 0})) == [3, 1, 1, 1, 0, 0]
    assert counts(summarize_timeline([], {})) == [0] * 6


def scene(seed):
    """One second of bare wall and two of a polyp, at ten frames a second."""
    pairs = [make_phantom(seed, polyps=int(number >= 10)) for number in range(30)]
    return [[np.roll(picture, number % 10, axis=1) for picture in pair] for number, pair in enumerate(pairs)]


def evaluated(tmp_path, *words):
    assert cli("evaluate", *words, "--json", tmp_path / "figures.json") == 0
    return json.loads((tmp_path / "figures.json").read_text())


def test_folders_of_frames_are_followed_in_the_order_of_their_numbers(bundle, tmp_path):
    data = tmp_path / "data"
    for name, seed in (("labelled", 2001), ("a fold", 2002)):
        for number, (frame, mask) in enumerate(scene(seed)):
            write_still(data / "images" / name / f"{number}.png", frame)
            write_still(data / "masks" / name / f"{number}.png", mask & (name == "labelled"))
    summary = evaluated(tmp_path, data, "--sequences", "--model", bundle, "-o", tmp_path / "out")
    sequences = summary["sequences"]
    assert counts(sequences) == [60, 1, 1, 2, 1, 0]
    assert counts(sequences["by_sequence"]["a fold"]) == [30, 0, 0, 1, 1, 0]
    assert 0 < sequences["seconds_to_first_detection"] < 2
    assert (sequences["untracked"]["false_region_frames"], summary["pooled"]["groups"]) == (20, 2)
    assert cli("evaluate", data, "--fps", 10) == 2

    StoredModel.find(bundle).copy_to(model := tmp_path / "model")
    write_hashes(model, [check_data([data]).checked[20].image_hash])
    both = evaluated(tmp_path, data, "--sequences", "--model", bundle, "--model", model)
    assert both["sequences"]["left_out"] == ["a fold"]
    assert counts(both["second"]["sequences"]) == counts(both["sequences"]) == [30, 1, 1, 1, 0, 0]


@pytest.fixture
def video(tmp_path):
    return write_video(tmp_path / "clip.mp4", [frame for frame, _ in scene(2001)])


@pytest.mark.parametrize(("first", "step"), [(0, 1), (1, 1), (0, 5)])
def test_a_video_is_scored_on_the_frames_that_have_a_mask(bundle, video, tmp_path, first, step):
    for number, (_, mask) in list(enumerate(scene(2001), first))[::step]:
        write_still(tmp_path / f"clip-labels/frame_{number:06d}.png", mask)
    summary = evaluated(tmp_path, video, "--model", bundle, "-o", tmp_path / "out")
    assert counts(summary["sequences"]) == [30 // step, 1, 1, 1, 0, 0]
    assert [summary["sequences"]["untracked"][key] for key in ("sensitivity", "false_alarm_rate")] == [1, 0]
    assert summary["sequences"]["untracked"]["dice"] > 0.8


def test_a_video_is_scored_on_an_export_without_images(bundle, video, tmp_path):
    cases = [(None, f"frame_{number:06d}", *pair) for number, pair in enumerate(scene(2001))]
    write(tmp_path / "clip-labels/annotations/instances_default.json", coco(cases))
    write(tmp_path / "clip-labels/polyp-monai.yaml", "unlabelled: polyp-free")
    summary = evaluated(tmp_path, video, "--model", bundle)
    assert counts(summary["sequences"]) == [30, 1, 1, 1, 0, 0]
    assert summary["sequences"]["untracked"]["dice"] > 0.8


def test_a_video_is_scored_on_boxes_and_labels_that_do_not_fit_are_refused(bundle, video, tmp_path, capsys):
    assert cli("evaluate", video, "--model", bundle) == 1
    assert "needs its labels beside it" in capsys.readouterr().err
    frames = [[{"bbox": polyp.box} for polyp in find_polyps(mask, mask)] for _, mask in scene(2001)]
    (labels := tmp_path / "clip-boxes.json").write_text(json.dumps({"frames": frames}), encoding="utf-8-sig")
    summary = evaluated(tmp_path, video, "--model", bundle)
    assert counts(summary["sequences"]) == [30, 1, 1, 1, 0, 0]
    assert (summary["mean_dice"], summary["pooled"]["detection"]["precision"]) == (None, 1)
    for wrong, cause in ((frames[1:], "has 30 frames, but its labels are for 29"), ([[], [{"bbox": [5]}]], "frame 1")):
        labels.write_text(json.dumps({"frames": wrong}))
        assert cli("evaluate", video, "--model", bundle) == 1
        assert cause in capsys.readouterr().err
