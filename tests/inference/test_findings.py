from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from polyp_monai.inference.findings import Result, find_polyps, paint
from polyp_monai.inference.tracking import Tracker
from polyp_monai.media.frames import Frame
from polyp_monai.media.view import View


@given(arrays(bool, st.tuples(st.integers(1, 12), st.integers(1, 12))))
def test_polyps_partition_the_mask(mask):
    polyps = find_polyps(mask, mask * np.float32(0.75))
    assert np.array_equal(paint(polyps, mask.shape), mask)
    assert [one.area for one in polyps] == sorted((one.area for one in polyps), reverse=True)
    assert sum(one.area for one in polyps) == mask.sum()
    for polyp in polyps:
        assert polyp.confidence == 0.75
        assert all(mask[y, x] for x, y in polyp.outline)


def test_specks_are_neither_polyps_nor_in_the_mask():
    logits = np.full((100, 100), -9, np.float32)
    logits[10:14, 10:14] = logits[50, 50] = 9
    result = Result.from_logits(logits, View.whole(logits), 0.5)
    assert [polyp.area for polyp in result.polyps] == [result.mask.sum()] == [16]


def test_a_region_counts_only_if_its_peak_exceeds_the_detection_threshold():
    logits = np.full((100, 100), -9, np.float32)
    logits[10:30, 10:30] = logits[60:70, 60:70] = 1
    logits[65, 65] = 4
    both = Result.from_logits(logits, View.whole(logits), 0.5)
    assert [polyp.peak for polyp in both.polyps] == pytest.approx([0.731, 0.982], abs=1e-3)
    sure = Result.from_logits(logits, View.whole(logits), 0.5, detection_threshold=0.9)
    assert [polyp.area for polyp in sure.polyps] == [sure.mask.sum()] == [100]


def track(*lanes, rate=25):
    """Each lane is a polyp that drifts right. A digit is a sighting with that confidence, in tenths."""
    tracker, released = Tracker(), []
    for number in range(len(lanes[0])):
        probability = np.zeros((200, 200), np.float32)
        for row, lane in enumerate(lanes):
            if lane[number] != ".":
                probability[120 * row : 120 * row + 30, 2 * number : 2 * number + 30] = int(lane[number]) / 10
        mask = probability > 0.5
        frame = Frame(np.zeros((200, 200, 3), np.uint8), number, Fraction(number, rate))
        released += tracker.push(frame, Result(mask, probability, find_polyps(mask, probability)))
    released += tracker.finish()
    assert [frame.number for frame, _ in released] == list(range(len(lanes[0])))
    return [result for _, result in released], tracker.closed


@pytest.mark.parametrize(
    ("seen", "shown"),
    [
        ("..8......88.......", ".................."),
        ("..888..88.........", "..1111111........."),
        ("..8.8.8...........", "..11111..........."),
        ("8...888...........", "....111..........."),
        ("888........8......", "111........1......"),
        ("888" + "." * 30 + "888", "111" + "." * 30 + "222"),
        ("8.", "1."),
    ],
)
def test_flicker_goes_and_gaps_are_bridged(seen, shown):
    results, _ = track(seen)
    assert "".join(str(result.polyps[0].finding) if result.polyps else "." for result in results) == shown
    assert [result.mask.any() for result in results] == [mark != "." for mark in shown]


def test_each_polyp_is_one_finding_with_its_times_and_best_frame():
    results, findings = track("..7797.77...", "88888888.888")
    summary = [(one.first_time * 25, one.last_time * 25, one.best_frame.number, one.sightings) for one in findings]
    assert sorted(summary) == [(0, 11, 0, 11), (2, 8, 4, 6)]
    (bridged,) = (polyp for polyp in results[6].polyps if polyp.bridged)
    assert bridged.box == (12, 0, 42, 30)


def test_a_time_lapse_keeps_single_sightings():
    assert len(track("8....8.....8..", rate=1)[1]) == 3


@given(st.text("..8", min_size=1, max_size=60), st.text("..9", min_size=60, max_size=60))
def test_findings_and_frames_agree(first, second):
    results, findings = track(first, second[: len(first)])
    assert {one.number for one in findings} == {polyp.finding for result in results for polyp in result.polyps}
    for finding in findings:
        frames = [at for at, one in enumerate(results) if finding.number in {polyp.finding for polyp in one.polyps}]
        assert (frames[0], frames[-1]) == (finding.first_time * 25, finding.last_time * 25)
        assert finding.best_frame.number in frames
