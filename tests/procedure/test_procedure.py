import json
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyp_monai import Procedure
from polyp_monai.data.phantoms import make_phantom, on_screen
from polyp_monai.inference.findings import Result, find_polyps
from polyp_monai.media.frames import Frame
from polyp_monai.media.sources import open_source
from polyp_monai.media.view import View
from tests.support import drifting_frames, write_video

PROBABILITIES = {"#": 0.999, "+": 0.9999, "?": 0.7, "~": 0.3}


class Reader:
    """In place of a network, reads the probabilities that `frames_of` wrote into the blue channel."""

    streams = 2
    model = SimpleNamespace(spec=SimpleNamespace(field_of_view=False))

    def __call__(self, pixels, view):
        probability = np.float32([0, *PROBABILITIES.values()])[pixels[..., 2]]
        mask = probability > 0.5
        return Result(mask, probability, find_polyps(mask, probability), view)


def frames_of(*lanes, rate=25, times=None):
    """Each lane is a polyp that drifts right: `#` is a sure sighting, `+` a surer one and `?` a doubtful one.

    `~` is a trace too faint for a region, and `=` repeats the frame before.
    """
    frames = []
    for number in range(len(lanes[0])):
        pixels = np.zeros((96, 96, 3), np.uint8)
        pixels[..., :2] = 200, 100
        pixels[40:50, number % 80 :, 0] = 100
        for row, lane in enumerate(lanes):
            if lane[number] in PROBABILITIES:
                left = number % 80
                pixels[70 * row : 70 * row + 16, left : left + 16, 2] = 1 + list(PROBABILITIES).index(lane[number])
        if lanes[0][number] == "=":
            pixels = frames[-1].pixels.copy()
        frames.append(Frame(pixels, number, Fraction(times[number]) if times else Fraction(number, rate)))
    return frames


def run(*lanes, **timing):
    procedure = Procedure(Reader())
    steps = list(procedure.run(frames_of(*lanes, **timing)))
    assert [step.frame.number for step in steps] == list(range(len(lanes[0])))
    return [step.result for step in steps], procedure.findings


def numbers(results):
    assert all(result.mask.any() == bool(result.polyps) for result in results)
    return "".join(str(result.polyps[0].finding) if result.polyps else "." for result in results)


@pytest.mark.parametrize(
    ("rate", "seen", "shown"),
    [
        (25, "..#" + "." * 10 + "###.......", "." * 23),
        (25, "..#####~~####....", "..11111111111...."),
        (10, "..###~#~~#....", "..11111..1...."),
        (10, "..??????????...", "." * 15),
        (10, "###" + "." * 40 + "##.", "111" + "." * 40 + "11."),
        (10, "###" + "." * 70 + "###", "111" + "." * 70 + "222"),
        (25, "#......" * 10, "." * 70),
        (25, "....#" + "=" * 50 + "....", "." * 59),
        (10, "###" + "=" * 100 + "###", "1" * 106),
        (25, "#" + "=" * 40, "1" * 41),
        (25, "#.", "1."),
        (25, ".?????", ".11111"),
        (1, "#" + "." * 8 + "#" + "." * 8 + "?.", "1" + "." * 8 + "2" + "." * 8 + "3."),
    ],
)
def test_evidence_over_time_makes_findings(rate, seen, shown):
    assert numbers(run(seen, rate=rate)[0]) == shown


def test_a_doubtful_polyp_that_stays_is_a_finding():
    assert len(run("?" * 50, rate=10)[1]) == 1


def test_a_polyp_that_looks_quite_different_is_another_finding():
    frames = frames_of("#####" + "." * 10 + "#####", rate=10)
    for frame in frames[10:]:
        frame.pixels[..., 1] = 250
    procedure = Procedure(Reader())
    assert numbers([step.result for step in procedure.run(frames)]) == "11111..........22222"


def test_a_stall_confirms_nothing_and_a_gap_separates():
    for at in range(1, 10):
        stalled = [number / 25 + 0.7 * (number >= at) for number in range(10)]
        assert not run("." * at + "#" + "." * (9 - at), times=stalled)[1]
    assert len(run("#" * 20, times=[number / 25 + 60 * (number > 9) for number in range(20)])[1]) == 2


@pytest.mark.parametrize("time", [lambda number: None, lambda number: 5.0, lambda number: number % 50 / 25])
def test_findings_close_without_a_sound_clock(time):
    procedure = Procedure(Reader())
    for frame in frames_of("#" * 10 + "." * 200 + "#" * 10):
        procedure.update(frame.pixels, time(frame.number))
    assert [finding.picture is None for finding in procedure.findings] == [True, False]


def test_update_answers_for_its_own_frame():
    procedure = Procedure(Reader())
    results = [procedure.update(frame.pixels, frame.time) for frame in frames_of("..#####.#..", rate=10)]
    assert numbers(results) == "....111.1.."
    assert results[5].polyps[0].box == (5, 0, 21, 16)
    (finding,) = procedure.findings
    assert (finding.first_time, finding.confirmed_time, finding.last_time) == (0.2, 0.4, 0.8)


def test_each_polyp_is_one_finding_with_its_times_and_best_frame():
    results, findings = run("....#####+##~##...", "######.###########", rate=10)
    assert [(one.first_frame, one.last_frame, one.best_frame) for one in findings] == [(0, 17, 0), (4, 14, 9)]
    (bridged,) = (polyp for polyp in results[12].polyps if polyp.bridged)
    assert bridged.box == (12, 0, 28, 16)
    assert not any(polyp.bridged for polyp in results[6].polyps)  # the network saw no trace of it there


lanes = st.lists(st.tuples(st.sampled_from("..##+?="), st.integers(1, 9)), min_size=1, max_size=14).map(
    lambda runs: "." + "".join(mark * count for mark, count in runs)
)


@given(lanes, lanes, st.sampled_from([1, 3, 10, 25]))
def test_findings_and_frames_agree(first, second, rate):
    results, findings = run(first, second.ljust(len(first), "."), rate=rate)
    assert {one.number for one in findings} == {polyp.finding for result in results for polyp in result.polyps}
    for finding in findings:
        frames = [at for at, one in enumerate(results) if finding.number in {polyp.finding for polyp in one.polyps}]
        assert (frames[0], frames[-1]) == (finding.first_frame, finding.last_frame)
        assert finding.best_frame in frames


@given(lanes, lanes)
def test_a_restored_procedure_goes_on_as_the_unbroken_one(first, second):
    def told(step):
        return step.frame.number, [polyp.as_json() for polyp in step.result.polyps]

    frames, whole = frames_of(first, second.ljust(len(first), "."), rate=10), Procedure(Reader())
    steps = [(told(step), json.dumps(whole.state_after(step))) for step in whole.run(frames)]
    for at, (_, text) in list(enumerate(steps))[::5]:
        if state := json.loads(text):
            later = Procedure(Reader())
            later.restore(state)
            assert [told(step) for step in later.run(frames[at:])] == [step for step, _ in steps[at + 1 :]]
            assert all(one.state()["sightings"] == whole.findings[one.number - 1].sightings for one in later.findings)


def test_a_freeze_costs_no_inference_even_when_compressed(segmenter, tmp_path, monkeypatch):
    moving = drifting_frames(12)
    video = write_video(tmp_path / "clip.mpg", moving + moving[-1:] * 40, "mpeg2video")
    calls, infer = [], segmenter._infer
    monkeypatch.setattr(segmenter, "_infer", lambda batch: calls.append(1) or infer(batch))
    procedure = Procedure(segmenter)
    steps = list(procedure.run(open_source(video).frames))
    assert 12 <= len(calls) <= 13  # a key frame can sharpen the picture
    assert all(step.result.polyps for step in steps)
    assert [finding.sightings for finding in procedure.findings] == [len(calls)]


def test_the_field_of_view_is_steady_and_follows_a_new_layout(segmenter):
    def views(width, start, shade):
        screen, placed = on_screen(make_phantom(1, width, 160, polyps=0)[0], 0)
        found = []
        for number in range(8):
            frame = screen.copy()
            if shade:
                placed.crop(frame)[:, : 60 * number] = 0
            found.append(procedure.update(frame[::4, ::4], start + number / 2).view)
        return found, np.divide(placed.box, 4)

    procedure = Procedure(segmenter)
    procedure.update(np.zeros((270, 480, 3), np.uint8), 0)
    found, placed = views(200, 1, shade=True)
    assert len(set(found)) == 1
    assert np.abs(found[0].box - placed).max() <= 3
    found, moved = views(150, 5, shade=False)
    assert np.abs(moved - placed).max() > 12
    assert np.abs(found[-1].box - moved).max() <= 3


def test_the_field_of_view_can_be_stated(segmenter):
    frame = np.hstack([make_phantom(1)[0], make_phantom(2)[0]])
    result = Procedure(segmenter, field_of_view=(200, 0, 400, 160), tracking=False).update(frame)
    assert result.view == View(200, 0, 400, 160, 160, 400)
    assert result.mask[:, 200:].any()
    assert not result.mask[:, :200].any()
    with pytest.raises(ValueError, match="does not fit a 400x160 frame"):
        segmenter(frame, (0, 0, 500, 100))
