from fractions import Fraction

import numpy as np
import pytest

from polyp_monai.errors import MediaError
from polyp_monai.media.sources import open_source
from polyp_monai.media.video import VideoWriter
from tests.support import drifting_frames, write_video

FRAMES = drifting_frames(30)
FORMS = [
    ("a.MP4", "libx264"),
    ("a.mkv", "libx264"),
    ("h264.avi", "libx264"),
    ("a.avi", "mpeg4"),
    ("a.mpg", "mpeg2video"),
    ("a.ts", "libx264"),
]


def read(path):
    return list(open_source(path).frames)


def close(frames, expected):
    return all(np.abs(one.pixels - other.astype(int)).mean() < 4 for one, other in zip(frames, expected, strict=True))


@pytest.mark.parametrize(("name", "codec"), FORMS)
def test_containers(tmp_path, name, codec):
    frames = read(write_video(tmp_path / name, FRAMES, codec))
    assert close(frames, FRAMES)
    assert [frame.time for frame in frames] == [Fraction(number, 25) for number in range(30)]


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_rotation_metadata(tmp_path, turns):
    stored = [np.rot90(frame, -turns) for frame in FRAMES[:3]]
    assert close(read(write_video(tmp_path / "a.mp4", stored, rotation=90 * turns)), FRAMES[:3])


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_uneven_times_and_odd_sizes_survive_reading_and_writing(tmp_path, name):
    milliseconds, odd = [0, 40, 50, 400, 420, 1500], drifting_frames(6, 201, 161)
    frames = read(write_video(tmp_path / name, odd, milliseconds=milliseconds, pixel_format="yuv444p"))
    assert close(frames, odd)
    writer = VideoWriter(tmp_path / "out.mp4")
    for frame in frames:
        writer.write(frame)
    writer.close()
    for copy in (frames, read(tmp_path / "out.mp4")):
        assert [frame.time * 1000 for frame in copy] == milliseconds


@pytest.mark.parametrize(("name", "codec"), [*FORMS[:5], ("fast.mp4", "libx264")])
def test_a_truncated_video_is_an_error(tmp_path, name, codec):
    path = write_video(tmp_path / name, FRAMES, codec, **({"movflags": "faststart"} if "fast" in name else {}))
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * 0.6)])
    with pytest.raises(MediaError, match=name):
        read(path)


def test_a_playlist_cannot_open_other_files(tmp_path):
    write_video(tmp_path / "other.mp4", FRAMES[:3])
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(MediaError, match=r"list\.mp4"):
        read(tmp_path / "list.mp4")
