"""Repeating `predict` after its inputs have changed, or after something went wrong."""

import errno
import itertools
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from polyp_monai.batch.journal import Journal
from polyp_monai.batch.videos import VideoRecorder
from polyp_monai.data.phantoms import make_phantom, on_screen
from polyp_monai.media.sources import open_source
from polyp_monai.media.stills import encode, write_still
from polyp_monai.reports.previews import view_of
from tests.support import drifting_frames, records, write_video


@pytest.fixture
def stills(tmp_path):
    for seed, name in enumerate(("a", "b", "deep/c")):
        write_still(tmp_path / f"in/{name}.png", make_phantom(seed)[0])
    return tmp_path / "in"


def names(folder):
    return [line["name"] for line in records(folder / "results.jsonl")]


def files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.glob("*/**/*") if path.is_file())


def test_a_replaced_input_leaves_nothing_behind(predict, tmp_path):
    options = ("--overlays", "--probabilities", "--coco")
    for count in (20, 8):
        video = write_video(tmp_path / "clip.mp4", drifting_frames(count))
        assert predict(video, *options) == 0
    assert predict(video, *options, out=tmp_path / "fresh") == 0
    assert files(tmp_path / "out") == files(tmp_path / "fresh")
    assert len(list(tmp_path.glob("out/masks/clip/*"))) == len(names(tmp_path / "out")) == 8
    video.write_bytes(b"no video")
    assert predict(video, *options) == 1
    assert files(tmp_path / "out") == []
    assert not (tmp_path / "out/findings.jsonl").exists()


def test_a_replacement_of_the_same_size_and_date_is_noticed(predict, tmp_path):
    for polyps in (1, 0):
        write_still(tmp_path / "a.bmp", make_phantom(1, polyps=polyps)[0])
        os.utime(tmp_path / "a.bmp", (0, 0))
        assert predict(tmp_path / "a.bmp") == 0
        assert len(records(tmp_path / "out/results.jsonl")[0]["polyps"]) == polyps


def test_renamed_deleted_and_moved_inputs_have_one_row_or_none(predict, stills, tmp_path):
    out = tmp_path / "out"
    assert predict(stills) == 0
    (stills / "a.png").rename(stills / "z.png")
    assert predict(stills) == 0
    assert names(out) == ["b.png", "deep/c.png", "z.png"]
    shutil.rmtree(stills / "deep")
    moved = stills.rename(tmp_path / "moved")
    assert predict(moved) == 0
    assert names(out) == ["b.png", "z.png"]
    assert sorted(path.name for path in out.glob("masks/*")) == ["b.png", "z.png"]
    (moved / "z.png").unlink()
    assert predict(moved / "b.png") == 0
    assert names(out) == ["b.png"]


def test_the_results_of_an_unplugged_drive_stay(predict, stills, tmp_path):
    assert predict(stills) == 0
    stills.rename(tmp_path / "unplugged")
    write_still(tmp_path / "other/d.png", make_phantom(9)[0])
    assert predict(tmp_path / "other") == 0
    assert len(names(tmp_path / "out")) == len(files(tmp_path / "out")) == 4


def test_earlier_results_never_become_inputs(predict, stills):
    for out in (stills / "first", stills / "second"):
        assert predict(stills, "--overlays", out=out) == 0
        assert names(out) == ["a.png", "b.png", "deep/c.png"]


@pytest.mark.parametrize("stop_at", [8, 23, 30])
def test_a_stopped_video_continues_to_the_same_results(predict, tmp_path, monkeypatch, stop_at):
    clear = make_phantom(1, polyps=0)[0]
    video = write_video(tmp_path / "clip.mp4", [*drifting_frames(18), *[clear] * 2, *drifting_frames(15), clear])
    assert predict(video, "--overlays", out=tmp_path / "whole") == 0
    monkeypatch.setattr("polyp_monai.batch.videos.SAVE_EVERY", 0)
    add, added = VideoRecorder.add, []

    def add_until_stopped(recorder, step):
        added.append(step.frame.number)
        if added.count(stop_at) == 1 and step.frame.number == stop_at:
            raise KeyboardInterrupt
        return add(recorder, step)

    monkeypatch.setattr(VideoRecorder, "add", add_until_stopped)
    assert predict(video, "--overlays") == 130
    assert len(added) == stop_at + 1
    if stop_at > 20:
        assert "was stopped" in records(tmp_path / "out/results.jsonl")[-1]["error"]
    assert predict(video, "--overlays") == 0
    assert len(added) <= 36 + 9
    assert files(tmp_path / "out") == files(tmp_path / "whole")
    for name in ("results.jsonl", "findings.jsonl", "videos.jsonl"):
        assert records(tmp_path / "out" / name) == records(tmp_path / "whole" / name)
    assert [frame.time * 25 for frame in open_source(tmp_path / "out/overlays/clip.mp4").frames] == [*range(36)]


def zero_a_record(data):
    at = data.index(b'"polyps"')
    return data[:at] + bytes(40) + data[at + 40 :]


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: b"?" * len(data), zero_a_record]
)
def test_a_damaged_journal_is_repaired_and_nothing_is_done_again(predict, stills, tmp_path, capsys, caplog, damage):
    out = tmp_path / "out"
    assert predict(stills) == 0
    before, journal = records(out / "results.jsonl"), out / ".progress.db"
    journal.write_bytes(damage(journal.read_bytes()))
    assert predict(stills) == 0
    assert "was damaged" in caplog.text
    assert "3 done earlier" in capsys.readouterr().out
    assert records(out / "results.jsonl") == before
    with closing(Journal.read(out)) as repaired:
        assert all(preview for _, preview in repaired.ranked("image", 3))

    journal.write_bytes(damage(journal.read_bytes()))
    (out / ".progress.spare").unlink()
    assert predict(stills) == 1
    assert "is damaged" in capsys.readouterr().err
    assert records(out / "results.jsonl") == before


def test_a_full_disk_gets_a_sentence_and_loses_nothing(predict, stills, tmp_path, monkeypatch, capsys):
    write, count = Path.write_bytes, itertools.count()

    def fill_up(path, data):
        if path.suffix == ".png" and next(count) >= 2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(path, data)

    with monkeypatch.context() as full:
        full.setattr(Path, "write_bytes", fill_up)
        assert predict(stills) == 1
    assert "is full. Make room and repeat" in capsys.readouterr().err
    with monkeypatch.context() as full:
        full.setattr("polyp_monai.batch.database._SETUP", "PRAGMA max_page_count = 1;")
        assert predict(stills) == 1
    assert "is full. Make room and repeat" in capsys.readouterr().err
    assert predict(stills) == 0
    assert "1 file(s) segmented, 2 done earlier" in capsys.readouterr().out


def test_a_folder_of_release_0_2_continues_and_loses_the_names_in_its_pictures(predict, segmenter, tmp_path, capsys):
    screen, out, source = on_screen(make_phantom(0)[0], 0)[0], tmp_path / "out", tmp_path / "in/a.png"
    write_still(source, screen)
    write_still(out / "masks/a.png", segmenter(screen).mask)
    settings = {"model, threshold or tiling": segmenter.fingerprint, "setting for tracking": True}
    settings |= {"setting for probabilities": False, "setting for overlays": False}
    done = {"stamp": [source.stat().st_size, source.stat().st_mtime_ns], "mask": "masks/a.png"}
    record = {"source": str(source), "name": "a.png", "status": "ok", "width": 1920, "height": 1080}
    record |= {"mask": "masks/a.png", "polyps": []}
    key, old = json.dumps(str(source)), encode(screen[::5, ::5].copy(), ".jpg")
    with closing(sqlite3.connect(out / ".progress.db")) as database, database:
        database.execute("CREATE TABLE settings (value TEXT)")
        database.execute("CREATE TABLE sources (path TEXT PRIMARY KEY, name TEXT, done TEXT)")
        database.execute("CREATE TABLE records (path TEXT, kind TEXT, confidence REAL, record TEXT, preview BLOB)")
        database.execute("INSERT INTO settings VALUES (?)", [json.dumps(settings)])
        database.execute("INSERT INTO sources VALUES (?, ?, ?)", [key, '"a"', json.dumps(done)])
        database.execute("INSERT INTO records VALUES (?, 'image', 0, ?, ?)", [key, json.dumps(record), old])
    with closing(Journal.read(out)) as journal:
        assert (journal.about, journal.is_unchanged(str(source))) == ({}, True)
    assert predict(source) == 0
    assert "1 done earlier" in capsys.readouterr().out
    assert records(out / "results.jsonl") == [record]
    assert old[1000:1040] not in (out / ".progress.db").read_bytes()
    with closing(Journal.read(out)) as journal:
        assert view_of(journal.preview(str(source), "image"), 1920, 1080).left > 500


def test_ctrl_c_ends_a_command_that_is_busy_in_a_library(tmp_path):
    script = """
import sys, threading, time
from polyp_monai.cli import main, prediction
def predict(arguments):
    threading.Thread(target=time.sleep, args=[600]).start()
    print("busy", flush=True)
    time.sleep(600)
prediction.predict = predict
sys.exit(main.main())
"""
    command = [sys.executable, "-c", script, "predict", "in", "-o", "out"]
    restored = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)  # noqa: E731
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=restored) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
