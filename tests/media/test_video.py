import struct
from fractions import Fraction

import av
import numpy as np
import pytest

from polyp_monai.errors import MediaError
from polyp_monai.media.frames import Display, Frame
from polyp_monai.media.sources import can_leap, open_source
from polyp_monai.media.video_writer import VideoWriter, join_videos
from tests.support import drifting_frames, read_all, write_video

FRAMES = drifting_frames(30)
FORMS = [
    ("a.MP4", "libx264"),
    ("a.mkv", "libx264"),
    ("h264.avi", "libx264"),
    ("a.avi", "mpeg4"),
    ("a.mpg", "mpeg2video"),
    ("a.ts", "libx264"),
    ("a.vob", "mpeg2video"),
    ("a.m2t", "mpeg2video"),
    ("a.m2v", "mpeg2video"),
    ("a.mxf", "mpeg2video"),
    ("a.flv", "libx264"),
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


def test_tags_need_not_be_utf_8(tmp_path):
    path = write_video(tmp_path / "a.avi", FRAMES[:3], "mpeg4")
    path.write_bytes(path.read_bytes().replace(b"Lavf", "Läüf".encode("latin-1")))
    assert len(read(path)) == 3


def test_a_playlist_cannot_open_other_files(tmp_path):
    write_video(tmp_path / "other.mp4", FRAMES[:3])
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(MediaError, match=r"list\.mp4"):
        read(tmp_path / "list.mp4")


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((0, 1, 1, 0), lambda pixels: pixels.swapaxes(0, 1)),
        ((0, -1, -1, 0), lambda pixels: np.rot90(pixels, 2).swapaxes(0, 1)),
    ],
)
def test_mirroring_metadata(tmp_path, matrix, shown):
    content = bytearray(write_video(path := tmp_path / "a.mp4", FRAMES[:2]).read_bytes())
    a, b, c, d = (value << 16 for value in matrix)
    struct.pack_into(">5i", content, content.rindex(b"tkhd") + 44, a, b, 0, c, d)
    path.write_bytes(content)
    assert close(read(path), [shown(frame) for frame in FRAMES[:2]])


def write(path, frames):
    writer = VideoWriter(path)
    for frame in frames:
        writer.write(frame)
    writer.close()
    return path


def test_written_video_keeps_the_pixel_shape_and_tags_its_colours(tmp_path):
    display, colour = Display(Fraction(4, 3), primaries=9, transfer=14), np.full((64, 96, 3), (200, 60, 40), np.uint8)
    frames = [Frame(colour, number, Fraction(number, 25), display) for number in range(6)]
    join_videos([write(tmp_path / "1.mp4", frames[:4]), write(tmp_path / "2.mp4", frames[4:])], tmp_path / "all.mp4")
    for name, count in (("1.mp4", 4), ("all.mp4", 6)):
        copy = read(tmp_path / name)
        assert [frame[1:] for frame in copy] == [frame[1:] for frame in frames[:count]]
        assert np.abs(copy[0].pixels - colour.astype(int)).max() <= 3
        with av.open(tmp_path / name) as container:
            coder = container.streams.video[0].codec_context
            assert (coder.colorspace, coder.color_range) == (1, 1)


@pytest.mark.parametrize(("name", "codec"), FORMS[:6])
def test_reading_from_a_frame_or_a_time(tmp_path, name, codec):
    path = write_video(tmp_path / name, drifting_frames(90, 96, 64), codec, coding={"g": "10"})
    whole = read(path)
    assert can_leap(path) == (name not in ("a.mpg", "a.ts"))
    for where, first in (({"start": 61}, 61), ({"seek": 2.44}, 61), ({"seek": 1.04}, 26)):
        frames, _, error = read_all(path, **where)
        assert ([frame[1:] for frame in frames], error) == ([frame[1:] for frame in whole[first:]], None)
        assert np.array_equal(frames[0].pixels, whole[first].pixels)
