import base64
import json
import os
import re
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from polyp_monai.batch.writer import Options
from polyp_monai.data.phantoms import make_phantom
from polyp_monai.live.feed import patience
from polyp_monai.live.page import routes
from polyp_monai.live.session import Session
from polyp_monai.live.sources import LiveSource
from polyp_monai.media.masks import read_mask
from polyp_monai.media.stills import encode
from polyp_monai.web.server import serving
from tests.browser import browser, overflows, page  # noqa: F401
from tests.support import cli, drifting_frames, records, write_video

PASSWORD = "s3cret-word"
JPEGS = [encode(frame, ".jpg") for frame in drifting_frames(20)]


class Camera(BaseHTTPRequestHandler):
    """Motion JPEG at 25 frames a second, behind a password, for as long as the server's `on` is set."""

    def do_GET(self):
        if self.headers.get("Authorization") != "Basic " + base64.b64encode(f"nurse:{PASSWORD}".encode()).decode():
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            self.end_headers()
            return
        self.send_response(200 if self.server.on.is_set() else 503)
        self.send_header("Content-Type", "multipart/x-mixed-replace;boundary=next")
        self.end_headers()
        number = 0
        with suppress(OSError):
            while self.server.on.is_set():
                jpeg = JPEGS[(number := number + 1) % len(JPEGS)]
                head = f"--next\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                self.wfile.write(head.encode() + jpeg + b"\r\n")
                time.sleep(0.04)

    def log_message(self, *_):
        pass


@pytest.fixture
def camera():
    with ThreadingHTTPServer(("127.0.0.1", 0), Camera) as server:
        server.on = threading.Event()
        server.on.set()
        server.url = f"http://nurse:{PASSWORD}@127.0.0.1:{server.server_port}/video?key={PASSWORD}"
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.on.clear()
        server.shutdown()


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextmanager
def watching(segmenter, source, folder=None):
    session, stop = Session(segmenter, LiveSource.named(str(source)), Options(), folder), threading.Event()
    thread = threading.Thread(target=session.run, args=[stop, lambda _: None])
    thread.start()
    try:
        yield session
    finally:
        stop.set()
        thread.join()


def test_the_page_shows_the_picture_and_says_when_the_signal_is_lost(segmenter, camera, page, tmp_path):  # noqa: F811
    with watching(segmenter, camera.url, tmp_path) as session, serving(routes(session, "tiny")) as address:
        page.set_viewport_size({"width": 360, "height": 700})
        page.goto(address)
        expect(page.locator("#signal")).to_contain_text("In view: finding")
        expect(page.locator(".screen path.predicted")).to_have_count(1)
        expect(page.locator("figure").last).to_contain_text("Finding 1")
        expect(page.locator(".tile").first).to_contain_text(re.compile(r"\d+ ms delay"))
        assert not overflows(page)
        camera.on.clear()
        expect(page.locator("#signal")).to_contain_text("Signal lost")
        expect(page.locator(".screen path")).to_have_count(0)
        camera.on.set()
        expect(page.locator("#signal")).to_contain_text("In view: finding")
        assert PASSWORD not in page.content()
    expect(page.locator("#signal")).to_contain_text("has stopped")
    (video,) = records(tmp_path / "videos.jsonl")
    assert video["complete"]
    assert video["lost"]
    frames = [line["frame"] for line in records(tmp_path / "results.jsonl")]
    assert frames == sorted(set(frames))


def test_a_killed_session_leaves_its_results_and_no_password(bundle, camera, tmp_path):
    out, log = tmp_path / "out", tmp_path / "log"
    command = [sys.executable, "-m", "polyp_monai.cli", "live", camera.url, "-o", out, "--model", bundle]
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            wait_for(lambda: (out / "findings.jsonl").exists() and (out / "results.jsonl").read_text().count("\n") > 30)
        finally:
            process.kill()
    seen = [line for line in records(out / "results.jsonl") if line["polyps"]]
    assert all(read_mask(out / line["mask"]).any() and (out / line["image"]).exists() for line in seen)
    assert {line["polyps"][0]["finding"] for line in seen} <= {
        one["finding"] for one in records(out / "findings.jsonl")
    }
    assert seen
    assert "data:image/jpeg" in (out / "report.html").read_text()
    assert "Watch http://127.0.0.1" in log.read_text()
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and PASSWORD.encode() in path.read_bytes()]


def test_a_wrong_password_is_tried_once(bundle, camera, capsys):
    assert cli("live", camera.url.replace("nurse", "visitor"), "--model", bundle) == 1
    told = capsys.readouterr()
    assert "refuses the user name or the password" in told.err
    assert PASSWORD not in told.out + told.err


@given(st.text("ab@:/?#%[]", max_size=6), st.sampled_from(["u:{}@cam/x", "cam/x?key={}", "cam:554/pass={}/main"]))
def test_no_part_of_a_password_is_in_the_label(middle, form):
    source = LiveSource.named("rtsp://" + form.format(f"QQ{middle}ZZ"))
    assert source.label in ("rtsp://cam", "rtsp://cam:554", "rtsp stream")
    assert "ZZ" not in repr(source)


def test_a_file_plays_at_its_own_rate_and_gives_predicts_masks(bundle, tmp_path):
    video = write_video(tmp_path / "clip.mp4", [make_phantom(1, polyps=0)[0]] * 10 + drifting_frames(50))
    started = time.monotonic()
    assert cli("live", video, "-o", tmp_path / "live", "--model", bundle) == 0
    assert time.monotonic() - started > 59 / 25
    assert cli("predict", video, "-o", tmp_path / "all", "--model", bundle) == 0
    whole, lines = records(tmp_path / "all/results.jsonl"), records(tmp_path / "live/results.jsonl")
    assert lines[-1]["frame"] == 59
    assert lines[-1]["polyps"]
    for line in lines:
        expected = whole[line["frame"]]
        assert line["time"] == expected["time"]
        assert line.keys() - {"image"} == expected.keys()
        if line["polyps"]:
            masks = read_mask(tmp_path / "live" / line["mask"]), read_mask(tmp_path / "all" / expected["mask"])
            assert np.mean(masks[0] != masks[1]) < 0.01


def test_a_slow_model_takes_the_newest_frame(segmenter, tmp_path, monkeypatch):
    video, infer = write_video(tmp_path / "clip.mp4", drifting_frames(40)), segmenter._infer
    with watching(segmenter, video) as session:

        def slow(batch):
            wait_for(lambda: session.status()["signal"] == "ended")
            return infer(batch)

        monkeypatch.setattr(segmenter, "_infer", slow)
        wait_for(lambda: (shown := session.shown_after(0, 1)) and shown.frame.number == 39)
    assert len(session.delays) < 10


@given(st.floats(0, 2), st.floats(0, 2))
def test_no_frame_is_held_back_for_long(age, step):
    assert 0 <= patience(age, step) <= 0.045


@pytest.mark.parametrize(
    ("age", "step", "waits"), [(0.002, 0.04, False), (0.025, 0.04, True), (0.025, 0.2, False), (0.3, 0.04, False)]
)
def test_only_a_stale_frame_gives_way_and_only_to_one_that_is_due(age, step, waits):
    assert (patience(age, step) > 0) == waits


def test_a_slow_decoder_skips_ahead_and_does_not_lag(camera):
    with closing(LiveSource.named(camera.url).frames()) as frames:
        taken = [next(frames)]
        time.sleep(3)
        wait_for(lambda: taken.append(next(frames)) or taken[-1].at > taken[0].at + 2)
    assert len(taken) < taken[-1].number
    assert taken[-1].pixels().shape == (160, 200, 3)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="there are no named pipes")
def test_a_named_pipe_is_opened_again_for_its_next_writer(segmenter, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    clip = write_video(tmp_path / "clip.ts", drifting_frames(20)).read_bytes()
    with watching(segmenter, pipe) as session:
        for received in (20, 40):
            pipe.write_bytes(clip)
            wait_for(lambda: session.status()["received"] == received)  # noqa: B023
            wait_for(lambda: session.status()["signal"] == "lost")
    assert session.failures == []


def test_a_failing_disk_does_not_end_the_session(segmenter, camera, tmp_path):
    with watching(segmenter, camera.url, tmp_path) as session:
        wait_for(lambda: session.cards)
        (tmp_path / "videos.jsonl").unlink(missing_ok=True)
        (tmp_path / ".part-videos.jsonl").mkdir()
        wait_for(lambda: session.failures)
        count = len(session.delays)
        wait_for(lambda: len(session.delays) > count + 30)
    assert "Results are no longer saved" in json.dumps(session.status())


@pytest.mark.parametrize("source", ["absent.mp4", f"ftp://nurse:{PASSWORD}@camera", f"nurse:{PASSWORD}@camera", "."])
def test_what_is_no_source_is_refused(source, capsys):
    assert cli("live", source) == 2
    assert PASSWORD not in capsys.readouterr().err
