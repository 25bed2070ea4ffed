"""Decisions, and the labels that they turn into."""

import base64
import csv
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import requests
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from polyp_monai.data.pairing import find_samples
from polyp_monai.data.phantoms import make_phantom
from polyp_monai.errors import PolypError
from polyp_monai.evaluation.overlap import dice
from polyp_monai.media.masks import read_mask
from polyp_monai.media.sources import open_source, read_image
from polyp_monai.media.stills import write_still
from polyp_monai.reports.previews import pixels_of
from polyp_monai.review import playback
from polyp_monai.review.app import Review
from polyp_monai.review.decisions import ACCEPTED, REJECTED, Decisions, Standing
from polyp_monai.review.export import export_labels
from polyp_monai.review.results import Finding, Results
from polyp_monai.review.selection import FRAMES_PER_FINDING, Selection
from polyp_monai.web.server import serving
from tests.review.conftest import PANEL, recording
from tests.support import cli, save, video_dicom, write_video


def decide(out, *verdicts):
    results = Results(out)
    for finding, verdict in zip(results.findings.values(), verdicts, strict=True):
        Decisions(out).decide(finding, verdict)
    return results


def manifest(folder):
    return list(csv.DictReader((folder / "manifest.csv").read_text().splitlines()))


def test_the_export_holds_the_very_frames_and_their_masks(analysed, out):
    export = export_labels(decide(out, REJECTED, ACCEPTED, None, ACCEPTED, REJECTED))
    rows = manifest(export.folder)
    of_video = [row for row in rows if row["source"] == "a.mp4"]
    frames = [frame.pixels for frame in open_source(analysed / "in/a.mp4").frames]
    for row in of_video:
        number, image = int(row["frame"]), read_image(export.folder / row["image"])
        assert np.array_equal(image[60:130, PANEL + 40 : -40], frames[number][60:130, PANEL + 40 : -40])
        assert not image[:, : PANEL - 10].any()
        if row["mask"] == "none":
            assert 30 <= number < 55
        else:
            assert (
                dice(read_mask(export.folder / row["mask"]), read_mask(out / f"masks/a/frame-{number:06d}.png")) > 0.99
            )
    times = [float(row["time"]) for row in of_video if row["mask"] != "none"]
    assert 3 <= len(times) <= FRAMES_PER_FINDING
    assert max(times) - min(times) > 1.2
    assert {row["labelled_by"] for row in rows} == {"model"}
    assert "Model-labelled" in (export.folder / "README.txt").read_text()
    assert len({(row["source"], row["group"]) for row in rows}) == export.groups == 3
    assert len({sample.group for sample in find_samples(export.folder).samples}) == 3


def test_labels_are_never_overwritten(out, tmp_path, capsys):
    results = decide(out, ACCEPTED, None, None, None, None)
    assert [export_labels(results).folder.name for _ in range(2)] == ["labels-1", "labels-2"]
    assert cli("review", out, "--export", tmp_path / "mine") == 0
    assert "--val_fraction 0" in capsys.readouterr().out
    assert cli("review", out, "--export", tmp_path / "mine") == 1
    assert "never overwritten" in capsys.readouterr().err


def test_stills_of_one_polyp_share_a_group(out):
    results = decide(out, None, None, None, ACCEPTED, None)
    *_, first, second = results.findings.values()
    Decisions(out).merge(second, first)
    with pytest.raises(PolypError, match="already counts as"):
        Decisions(out).merge(first, second)
    export = export_labels(results)
    assert (export.with_polyp, export.groups) == (2, 1)


def test_a_mask_holds_the_accepted_regions_of_a_stack_alone(bundle, tmp_path):
    pages = [make_phantom(seed, polyps=count)[0] for seed, count in ((9, 0), (1, 2), (12, 2))]
    tifffile.imwrite(tmp_path / "stack.tif", np.stack(pages), photometric="rgb")
    assert cli("predict", tmp_path / "stack.tif", "-o", tmp_path / "out", "--model", bundle) == 0
    results = Results(tmp_path / "out")
    found = {(finding.frame, finding.number): finding for finding in results.findings.values()}
    for (frame, number), finding in found.items():
        if frame == 1 or (frame, number) == (2, 1):
            Decisions(tmp_path / "out").decide(finding, ACCEPTED if number == 1 else REJECTED)
    assert {(1, 2), (2, 2)} <= found.keys()
    export = export_labels(results)
    [row] = manifest(export.folder)
    assert row["frame"] == "1"
    assert read_mask(export.folder / row["mask"]).sum() == pytest.approx(found[1, 1].area, rel=0.02)


def test_decisions_follow_the_picture_and_not_its_name(bundle, tmp_path):
    for seed, name in enumerate(("kept", "renamed", "replaced")):
        write_still(tmp_path / f"in/{name}.png", make_phantom(seed)[0])
    predict = ("predict", tmp_path / "in", "-o", tmp_path / "out", "--model", bundle)
    assert cli(*predict) == 0
    results = decide(tmp_path / "out", ACCEPTED, ACCEPTED, ACCEPTED)
    (tmp_path / "in/renamed.png").rename(tmp_path / "in/new-name.png")
    write_still(tmp_path / "in/replaced.png", make_phantom(5)[0])

    export = export_labels(results)
    assert [row["source"] for row in manifest(export.folder)] == ["kept.png"]
    assert len(export.problems) == 2
    assert playback.stored_picture(results, list(results.findings.values())[2])["outline"]

    assert cli(*predict) == 0
    export = export_labels(Results(tmp_path / "out"))
    assert [row["source"] for row in manifest(export.folder)] == ["kept.png", "new-name.png"]


@pytest.mark.parametrize("kind", ["clip.ts", "clip.avi", "clip.dcm"])
def test_recordings_that_no_browser_plays_are_played_without_the_panel(bundle, tmp_path, kind):
    frames = recording((9, 0, 90), (1, 1, 30))["frames"]
    if kind == "clip.dcm":
        save(video_dicom(tmp_path, frames), tmp_path / kind)
    else:
        write_video(tmp_path / kind, frames, "mpeg2video" if kind == "clip.ts" else "mpeg4")
    assert cli("predict", tmp_path / kind, "-o", tmp_path / "out", "--model", bundle) == 0
    results = decide(tmp_path / "out", ACCEPTED)
    [finding] = results.findings.values()
    clip = list(playback.clip(results, finding))
    assert clip[0]["time"] == pytest.approx(finding.times[0] - 2, abs=0.05)
    assert (bool(clip[0]["outline"]), bool(clip[-1]["outline"])) == (False, True)
    assert all(frame["box"][0] > PANEL - 10 for frame in clip)
    assert export_labels(results).with_polyp >= 2


def test_a_picture_from_outside_the_body_cannot_be_made_out_in_a_clip(bundle, tmp_path):
    video = recording((9, 0, 10), (1, 1, 20))
    squares = (np.indices((192, 360)) // 24).sum(axis=0) % 2
    tablecloth = np.where(squares[..., None], [250, 230, 40], [120, 60, 30]).astype(np.uint8)
    video["frames"][:10] = [np.roll(tablecloth, shift, 1) for shift in range(10)]
    assert cli("predict", write_video(tmp_path / "a.mp4", **video), "-o", tmp_path / "out", "--model", bundle) == 0
    results = Results(tmp_path / "out")
    first = next(playback.clip(results, next(iter(results.findings.values()))))
    green = pixels_of(base64.b64decode(first["picture"].partition(",")[2]))[:60, :, 1]
    assert first["time"] == 0
    assert green.mean() > 100
    assert green.std() < 20


def test_a_live_session_is_reviewed_from_the_frames_that_it_kept(bundle, tmp_path):
    video = write_video(tmp_path / "a.mp4", **recording((1, 1, 30)))
    assert cli("live", video, "-o", tmp_path / "out", "--model", bundle, "--port", 0) == 0
    video.unlink()
    results = decide(tmp_path / "out", ACCEPTED)
    [finding] = results.findings.values()
    assert playback.sharp_picture(results, finding)["outline"]
    assert all(frame["outline"] for frame in playback.clip(results, finding))
    export = export_labels(results)
    assert export.with_polyp >= 2
    assert cli("check", export.folder) == 0


def test_bad_requests_change_nothing(out):
    review = Review(out)
    key = next(iter(review.results.findings))
    bodies = [
        "",
        "[]",
        "{",
        '{"verdict": "maybe"}',
        '{"verdict": []}',
        '{"into": 3}',
        '{"into": "nothing"}',
        " " * 9999,
    ]
    with serving(review.routes()) as address:
        url = f"{address}findings/{key}/decision"
        for body in (*bodies, json.dumps({"into": key}), b"\xff\xfe\x00"):
            assert requests.put(url, body).status_code == 400, body
        assert requests.put(url, json={"verdict": ACCEPTED}, headers={"Origin": "http://a.example"}).status_code == 403
        assert requests.get(address, headers={"Host": "a.example"}).status_code == 403
        assert requests.get(f"{address}findings/..%2Freport.html/thumbnail").status_code in (400, 404)
    assert not (out / "review.json").exists()


def test_several_reviewers_lose_no_decision(out):
    findings = Results(out).findings
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(lambda finding: Decisions(out).decide(finding, ACCEPTED), findings.values()))
    assert {standing.verdict for standing in Decisions(out).standings(findings).values()} == {ACCEPTED}


@pytest.mark.parametrize("text", ['{"decisions": {"a', "[]", '{"decisions": {"a": {"verdict": "merged"}}}'])
def test_a_damaged_review_is_refused_and_kept(out, text, capsys):
    (out / "review.json").write_text(text)
    assert cli("review", out) == 1
    assert "review.json is damaged" in capsys.readouterr().err
    assert (out / "review.json").read_text() == text


def test_a_folder_without_results_is_refused(out, tmp_path):
    shutil.rmtree(out)
    assert cli("review", out) != 0
    assert cli("review", tmp_path) != 0
    assert not any(tmp_path.iterdir())


@given(
    st.lists(
        st.tuples(st.sets(st.integers(0, 79), min_size=1), st.sampled_from([ACCEPTED, REJECTED, None])),
        min_size=1,
        max_size=3,
    ),
    st.integers(0, 60),
)
def test_no_exported_frame_can_hold_a_polyp_without_its_outline(tracks, shift):
    tracks = [({frame // 2 + shift * at for frame in seen}, verdict) for at, (seen, verdict) in enumerate(tracks)]
    findings = [
        Finding(str(at), "a", "a", at, min(seen), 1, 1, (min(seen) / 10, max(seen) / 10))
        for at, (seen, _) in enumerate(tracks)
    ]
    selection = Selection(findings, {str(at): Standing(track[1], None, str(at)) for at, track in enumerate(tracks)})
    frames = [
        {
            "frame": n,
            "time": n / 10,
            "polyps": [{"finding": at, "confidence": n * 7 % 11} for at, (seen, _) in enumerate(tracks) if n in seen],
        }
        for n in range(200)
    ]
    chosen = selection.choose(frames)
    assert len(chosen) <= FRAMES_PER_FINDING * len(tracks)
    assert chosen or len(tracks) > 1 or tracks[0][1] is None
    for number in chosen:
        outlined = {polyp["finding"] for polyp in selection.accepted(frames[number])}
        for at, (seen, verdict) in enumerate(tracks):
            if verdict == REJECTED:
                assert at not in outlined
            elif min(seen) <= number <= max(seen):
                assert verdict == ACCEPTED
                assert at in outlined
            elif not outlined:
                assert min(abs(number - frame) for frame in seen) >= 10
