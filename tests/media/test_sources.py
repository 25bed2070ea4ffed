import os
import shutil
import wave
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from polyp_monai.errors import MediaError
from polyp_monai.media.sources import open_source, read_image, why_not_source
from tests.support import dicom, drifting_frames, read_all, save, write_video

FRAMES = drifting_frames(3)


def test_contents_decide_what_is_read(tmp_path):
    Image.fromarray(FRAMES[0]).save(tmp_path / "capture.001", "JPEG")
    write_video(tmp_path / "recording", FRAMES, format="mpegts")
    write_video(tmp_path / "clip.png", FRAMES, format="mp4")
    write_video(tmp_path / "camera.mjpeg", FRAMES, "mjpeg", pixel_format="yuvj420p")
    save(dicom(FRAMES[0]), tmp_path / "export.jpg")
    counts = {path.name: len(read_all(path)[0]) for path in tmp_path.iterdir() if why_not_source(path) is None}
    assert counts == {"capture.001": 1, "recording": 3, "clip.png": 3, "camera.mjpeg": 3, "export.jpg": 1}
    assert [path.name for path in tmp_path.iterdir() if not why_not_source(path, dicom_only=True)] == ["export.jpg"]


@pytest.mark.parametrize("text", ["", "P1 had two polyps", "BMI,age\n23,61\n", "#EXTM3U\nother.ts\n"])
def test_text_is_skipped(tmp_path, text):
    (tmp_path / "notes.txt").write_text(text)
    assert why_not_source(tmp_path / "notes.txt") == "is not a kind of file that can be segmented"


def test_sound_is_skipped(tmp_path):
    with wave.open(str(tmp_path / "dictation.wav"), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(8000))
    assert why_not_source(tmp_path / "dictation.wav")


def test_an_archive_a_url_and_a_pipe_are_called_that(tmp_path):
    (tmp_path / "study").mkdir()
    save(dicom(FRAMES[0]), tmp_path / "study/IM1")
    os.mkfifo(tmp_path / "pipe.mp4")
    paths = {
        "is a zip archive": Path(shutil.make_archive(tmp_path / "study", "zip", tmp_path / "study")),
        "is a tar archive": Path(shutil.make_archive(tmp_path / "study", "tar", tmp_path / "study")),
        "is a URL": Path("https://pacs.invalid/a.mp4"),
        "is a pipe": tmp_path / "pipe.mp4",
    }
    for words, path in paths.items():
        assert why_not_source(path).startswith(words)
        with pytest.raises(MediaError, match=words):
            open_source(path)


@pytest.mark.parametrize(
    "case",
    ["dicom-jpeg-planar", "dicom-jpeg-adobe", "dicom-jpeg-says-rgb", "dicom-jpeg-lossless", "jpeg-no-end-marker"],
)
def test_real_stills(real_data, case):
    cases = real_data.parent / "cases"
    (path,) = (cases / case).iterdir()
    assert np.abs(read_image(path) - read_image(cases / "clean.png").astype(int)).mean() < 2
