"""Recordings that are damaged in the middle."""

import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyp_monai.media.timeline import Timeline
from tests.support import drifting_frames, read_all, write_video

FRAMES = drifting_frames(40)


def record(path, codec):
    return write_video(
        path, FRAMES, codec, pixel_format="yuvj420p" if codec == "mjpeg" else "yuv420p", coding={"g": "10"}
    )


def packets(path):
    with av.open(path) as container:
        return [(packet.pos, bytes(packet)) for packet in container.demux() if packet.size]


def zero_frame(path, number, before=0):
    content, packet = bytearray(path.read_bytes()), packets(path)[number]
    start = content.index(packet[1], packet[0])
    content[start - before : start + len(packet[1])] = bytes(before + len(packet[1]))
    path.write_bytes(content)


def assert_all_is_accounted_for(path, sound):
    """Each frame is as in the sound file, under its number and time there, or lies in a listed stretch."""
    frames, lost, error = read_all(path)
    assert f"{path.name}: is incomplete" in error
    listed = {number for loss in lost for number in range(loss.first_frame, (loss.last_frame or loss.first_frame) + 1)}
    intact = {
        frame.number
        for frame in frames
        if frame.time == sound[frame.number].time and np.array_equal(frame.pixels, sound[frame.number].pixels)
    }
    assert listed | intact == set(range(40))
    assert len(listed) <= 20
    later, lost_later, _ = read_all(path, start=30)
    assert ([frame[1:] for frame in later], lost_later) == ([frame[1:] for frame in frames if frame.number >= 30], lost)
    return frames


@pytest.mark.parametrize("number", [0, 14, 39])
@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.avi", "mjpeg"), ("a.mov", "mjpeg"), ("a.mp4", "libx264"), ("a.mkv", "libx264"), ("b.avi", "mpeg4")],
)
def test_one_bad_frame(tmp_path, name, codec, number):
    sound = read_all(path := record(tmp_path / name, codec))[0]
    zero_frame(path, number)
    frames = assert_all_is_accounted_for(path, sound)
    assert len(frames) >= (39 if codec == "mjpeg" else 30)


@pytest.mark.parametrize(("name", "codec", "header"), [("a.mkv", "libx264", 7), ("a.mxf", "mpeg2video", 20)])
def test_a_block_that_the_container_passes_over(tmp_path, name, codec, header):
    path = write_video(tmp_path / name, FRAMES, codec, coding={"g": "10"}, cluster_time_limit="300")
    sound = read_all(path)[0]
    zero_frame(path, 14, before=header)
    assert assert_all_is_accounted_for(path, sound)[-1].number == 39


@pytest.mark.parametrize("codec", ["libx264", "mpeg2video"])
@pytest.mark.parametrize("count", [1, 40])
def test_lost_transport_packets(tmp_path, codec, count):
    sound = read_all(path := record(tmp_path / "a.ts", codec))[0]
    content, cut = path.read_bytes(), packets(path)[12][0] + 188
    path.write_bytes(content[:cut] + content[cut + 188 * count :])
    assert assert_all_is_accounted_for(path, sound)[-1].number == 39


def test_joined_recordings_are_read_whole(tmp_path):
    path = record(tmp_path / "a.ts", "libx264")
    path.write_bytes(path.read_bytes() * 2)
    assert [(frame.number, frame.time * 25) for frame in read_all(path)[0]] == [(one, one) for one in range(80)]


def test_a_stated_length_is_not_held_against_the_limit(tmp_path):
    content = bytearray(record(path := tmp_path / "a.avi", "mjpeg").read_bytes())
    struct.pack_into("<I", content, content.index(b"strh") + 40, 1 << 30)  # as FFmpeg writes to a pipe
    path.write_bytes(content)
    frames, _, error = read_all(path)
    assert (len(frames), error) == (40, None)


@given(st.lists(st.tuples(st.none() | st.integers(-50, 50) | st.integers(0, 10**7), st.booleans(), st.booleans())))
def test_numbers_and_times_rise_whatever_the_stamps(events):
    timeline = Timeline(Fraction(1, 25), [])
    for ticks, failed, damaged in events:
        stamp, number, time = None if ticks is None else Fraction(ticks, 25), timeline.number, timeline.time
        if failed:
            timeline.note_damage(stamp)
        else:
            timeline.advance(stamp, damaged, key_frame=not damaged)
            assert timeline.number > number
            assert timeline.time > time
    timeline.finish(0)
    assert bool(timeline.lost) == any(failed or damaged for _, failed, damaged in events)
    firsts = [loss.first_frame for loss in timeline.lost]
    assert firsts == sorted(firsts)


@pytest.mark.parametrize(
    ("case", "count"), [("video-ts-gap/joined.ts", 80), ("video-ts-gap/lost.ts", 40), ("video-bad-frame/case.avi", 39)]
)
def test_real_recordings(real_data, case, count):
    frames, lost, _ = read_all(real_data.parent / "cases" / case)
    assert (len(frames), len(lost)) == (count, 1)
