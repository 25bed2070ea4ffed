import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from polyp_monai.batch.inputs import with_names
from polyp_monai.batch.journal import Journal
from polyp_monai.data.phantoms import make_phantom, on_screen
from polyp_monai.media.masks import read_mask
from polyp_monai.media.sources import open_source
from polyp_monai.media.stills import write_still
from polyp_monai.reports.previews import view_of
from tests.support import drifting_frames, records, write_video


def test_every_file_gets_its_own_result(predict, segmenter, tmp_path):
    for seed, name in enumerate(
        ("in/a.png", "in/a.jpg", "in/deep/er/a.png", "more/a.png", os.fsdecode(b"in/\xe9.png"))
    ):
        write_still(tmp_path / name, make_phantom(seed)[0])
    for name in ("._a.png", ".DS_Store", "Thumbs.db", "broken.png"):
        (tmp_path / "in" / name).write_text("not a picture")
    assert predict(tmp_path / "in", tmp_path / "more", "--overlays", "--probabilities", "--coco") == 1
    lines = records(tmp_path / "out/results.jsonl")
    (failed,) = (line for line in lines if line["status"] == "error")
    assert "broken.png" in failed["error"]
    assert "polyps" not in failed
    lines.remove(failed)
    assert {line["mask"] for line in lines} > {f"masks/{name}.png" for name in ("a", "a.jpg", "deep/er/a", "more/a")}
    assert len(lines) == len(list((tmp_path / "out/overlays").rglob("*.jpg"))) == 5
    for line in lines:
        result = segmenter(line["source"])
        assert np.array_equal(read_mask(tmp_path / "out" / line["mask"]), result.mask)
        saved = Image.open(tmp_path / "out" / line["mask"].replace("masks", "probabilities"))
        assert np.abs(np.asarray(saved) / 255 - result.probability).max() < 0.003
        rows, columns = np.nonzero(result.mask)
        assert line["polyps"][0]["box"] == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    coco = json.loads((tmp_path / "out/coco.json").read_text())
    assert [one["area"] for one in coco["annotations"]] == [line["polyps"][0]["area"] for line in lines]
    assert [one["image_id"] for one in coco["annotations"]] == [one["id"] for one in coco["images"]]


@given(
    st.lists(
        st.tuples(
            st.sampled_from("xy"),
            st.sampled_from(["a", "A", "a.png", "x/a", "a-2", "a/frame-000000"]),
            st.sampled_from([".png", ".jpg", ""]),
        )
    )
)
def test_no_two_inputs_share_a_name(files):
    found = {f"/{folder}/{stem}{end}": (Path(stem + end), folder) for folder, stem, end in files}
    names = {file.name.casefold() for file in with_names(found, {})}
    assert len(names) == len({file.shown for file in with_names(found, {})}) == len(found)
    assert not names & {f"{name}/frame-000000" for name in names}


def test_labels_and_inputs_are_never_written_over(predict, phantoms, tmp_path, capsys):
    data = shutil.copytree(phantoms, tmp_path / "data")
    assert predict(data / "images", out=data) == 1
    assert "already exists" in capsys.readouterr().err
    assert predict(data / "masks", out=data) == 2
    assert all(path.read_bytes() == (phantoms / "masks" / path.name).read_bytes() for path in data.glob("masks/*"))
    for _ in range(2):
        assert predict(data / "images", "--overlays", out=data / "images") == 0
        assert "0 skipped" in capsys.readouterr().out
        assert len(records(data / "images/results.jsonl")) == 24


def test_nothing_to_do_is_an_error(predict, tmp_path):
    assert predict(tmp_path) == 1
    assert predict(tmp_path / "absent") == 2
    assert not (tmp_path / "out").exists()


def test_a_killed_batch_continues_but_not_with_another_model(predict, bundle, tmp_path, capsys):
    for number in range(150):
        write_still(tmp_path / f"in/{number:03d}.png", make_phantom(number)[0])
    command = [sys.executable, "-m", "polyp_monai.cli", "predict", "in", "-o", "out", "--model", bundle]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        while not (tmp_path / "out/masks/010.png").exists() and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    assert not (tmp_path / "out/results.jsonl").exists()
    written = (tmp_path / "out/masks/000.png").stat().st_mtime_ns
    assert predict(tmp_path / "in", "--threshold", 0.7) == 1
    assert "another model" in capsys.readouterr().err

    write_still(tmp_path / "in/001.png", make_phantom(1, polyps=0)[0])
    (tmp_path / "out/masks/002.png").unlink()
    assert predict(tmp_path / "in") == 0
    lines = records(tmp_path / "out/results.jsonl")
    assert [line["name"] for line in lines] == [f"{number:03d}.png" for number in range(150)]
    assert lines[1]["polyps"] == []
    assert len(list(tmp_path.glob("out/masks/*"))) == 150
    assert (tmp_path / "out/masks/000.png").stat().st_mtime_ns == written


def test_a_video_gives_findings_and_an_overlay_with_its_timing(predict, tmp_path):
    clear, polyp = make_phantom(1, polyps=0)[0], drifting_frames(10)
    frames = [clear] * 3 + [polyp[0]] + [clear] * 8 + polyp + [clear] * 3
    times = [40 * number + 7 * (number % 3) for number in range(len(frames))]
    video = write_video(tmp_path / "clip.mkv", frames, milliseconds=times)
    assert predict(video, "--overlays") == predict(video, "--no-tracking", out=tmp_path / "raw") == 0
    for folder, expected in (("out", [*range(12, 22)]), ("raw", [3, *range(12, 22)])):
        assert [line["frame"] for line in records(tmp_path / folder / "results.jsonl") if line["polyps"]] == expected
    assert [path.stem for path in sorted(tmp_path.glob("out/masks/clip/*"))] == [
        f"frame-{n:06d}" for n in range(12, 22)
    ]
    assert [line["mask"] is None for line in records(tmp_path / "out/results.jsonl")] == [
        n not in range(12, 22) for n in range(25)
    ]
    (finding,) = records(tmp_path / "out/findings.jsonl")
    assert (finding["first_time"], finding["last_time"]) == (times[12] / 1000, times[21] / 1000)
    assert [frame.time * 1000 for frame in open_source(tmp_path / "out/overlays/clip.mp4").frames] == times


def test_a_truncated_video_keeps_what_was_read_and_fails(predict, tmp_path):
    video = write_video(tmp_path / "cut.mkv", drifting_frames(40), "ffv1")
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    assert predict(video) == 1
    *frames, last = records(tmp_path / "out/results.jsonl")
    assert 10 < len(frames) < 30
    assert last["status"] == "error"
    assert last["lost"][-1]["cause"] == "cut short"
    assert len(records(tmp_path / "out/findings.jsonl")) == 1


def test_coco_names_pictures_that_exist(predict, tmp_path):
    def pictures(root):
        images = json.loads((tmp_path / "out/coco.json").read_text())["images"]
        assert all(Image.open(root / one["file_name"]).size == (one["width"], one["height"]) for one in images)
        return len(images)

    write_still(tmp_path / "in/deep/a.png", make_phantom(0)[0])
    assert predict(tmp_path / "in", "--coco") == 0
    assert pictures(tmp_path / "in") == 1
    write_video(tmp_path / "in/clip.mp4", drifting_frames(12) + [make_phantom(1, polyps=0)[0]] * 5)
    assert predict(tmp_path / "in") == 0
    assert pictures(tmp_path / "out") == 13


def test_no_picture_shows_the_screen_around_the_view(predict, tmp_path):
    screens = [on_screen(frame, 0)[0][::2, ::2] for frame in drifting_frames(10)]
    write_still(tmp_path / "in/a.png", screens[0])
    write_video(tmp_path / "in/clip.mp4", screens)
    assert screens[0][:, :270].max() > 200
    assert predict(tmp_path / "in", "--overlays", "--coco") == 0
    paths = [*tmp_path.glob("out/overlays/*"), *tmp_path.glob("out/saved-frames/**/*.jpg")]
    assert len(paths) == 13
    assert all(frame.pixels[:, :270].max() < 10 for path in paths for frame in open_source(path).frames)
    with closing(Journal.read(tmp_path / "out")) as journal:
        for kind in ("image", "finding"):
            ((_, preview),) = journal.ranked(kind, 1)
            assert view_of(preview, 960, 540).left > 270


def test_a_stated_field_of_view_is_used_and_must_fit(predict, tmp_path, capsys):
    pairs = [np.hstack([make_phantom(2)[0], frame]) for frame in drifting_frames(10)]
    write_still(tmp_path / "in/a.png", pairs[0])
    write_video(tmp_path / "in/clip.mp4", pairs)
    write_still(tmp_path / "in/small.png", make_phantom(2)[0])
    write_video(tmp_path / "in/small.mp4", drifting_frames(2))
    assert predict(tmp_path / "in", "--field-of-view", "200,0,400,160") == 1
    lines = records(tmp_path / "out/results.jsonl")
    assert [line["polyps"][0]["box"][0] > 200 for line in lines[:11]] == [True] * 11
    assert all(f"{line['source']}: the field of view" in line["error"] for line in lines[11:])
    assert len(lines) == 13
    assert predict(tmp_path / "in") == 1
    assert "another setting for field of view" in capsys.readouterr().err


def test_an_unusable_picture_is_called_so(predict, tmp_path, capsys):
    black = np.zeros((160, 200, 3), np.uint8)
    write_still(tmp_path / "in/a.png", black)
    write_video(tmp_path / "in/clip.mp4", [black] * 5 + drifting_frames(15))
    assert predict(tmp_path / "in") == 0
    still = records(tmp_path / "out/results.jsonl")[0]
    assert (still["usable"], still["reason"], still["polyps"]) == (False, "dark", [])
    assert records(tmp_path / "out/videos.jsonl")[0]["usable_share"] == 0.75
    assert "75% of 20 frames are usable (5 dark)" in capsys.readouterr().err
