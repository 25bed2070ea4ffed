"""Reading video through PyAV, a frame at a time and past any damage."""

from collections.abc import Generator, Iterator
from fractions import Fraction
from pathlib import Path
from typing import IO, Any

import av
import numpy as np

from polyp_monai.errors import MediaError
from polyp_monai.media.frames import BT709, Display, Frame, Loss, Start
from polyp_monai.media.pixels import MAX_FRAMES, check_size
from polyp_monai.media.timeline import Timeline

# Playlist formats are left out: they would make FFmpeg open other files and addresses.
_FORMATS = (
    "mov,avi,matroska,mpeg,mpegts,asf,mxf,gxf,flv,dv,ogg,nut,rm,wtv,ivf,yuv4mpegpipe,"
    "mpegvideo,m4v,h264,hevc,vc1,obu,mjpeg,jpeg_pipe"
)
_INDEXED = ("mov", "avi", "matroska", "mxf")
"""A leap is safe in these. The clock of an MPEG stream may start anew at any point."""
_BEGINNING = Start()
_UNSPECIFIED = (0, 2)  # colour tags
_MOST_FAILED_READS = 100
_BLOCK_OVERHEAD = 64
"""Bytes that Matroska may put between two packets."""


def _open(file: IO[bytes]) -> Any:
    options: dict[str, Any] = {"container_options": {"format_whitelist": _FORMATS}}
    try:
        return av.open(file, "r", **options)
    except UnicodeDecodeError:  # PyAV 17 is strict about a title that is not UTF-8; 19 lacks the way out, and the need
        file.seek(0)
        options["metadata_errors"] = "replace"
        return av.open(file, "r", **options)


def _picture_stream(container: Any) -> Any:
    """The first video stream that is not cover art, or None."""
    cover = av.stream.Disposition.attached_pic
    return next((stream for stream in container.streams.video if not stream.disposition & cover), None)


def is_video(path: Path) -> bool:
    """Whether FFmpeg finds a video stream in the file."""
    try:
        with path.open("rb") as file, _open(file) as container:
            stream = _picture_stream(container)
            return bool(stream and stream.codec_context and stream.codec_context.width)
    except (av.FFmpegError, OSError):
        return False


def is_indexed(file: IO[bytes]) -> bool:
    """Whether `decode` leaps to a time in this video."""
    with _open(file) as container:
        return container.format.name.startswith(_INDEXED)


def read_video(
    file: IO[bytes], lost: list[Loss], start: Start, frame_time: Fraction | None = None, count: int = 0
) -> Generator[Frame, None, None]:
    """`decode` for a file."""
    with _open(file) as container:
        yield from decode(container, lost, start, frame_time, count)


def decode(
    container: Any, lost: list[Loss], start: Start = _BEGINNING, frame_time: Fraction | None = None, count: int = 0
) -> Generator[Frame, None, None]:
    """Every frame of an open PyAV container that can be decoded, as a player shows it.

    Args:
        lost: takes the stretches that are missing or damaged.
        frame_time: seconds between frames, for a stream that carries no times.
        count: how many frames there should be, if something other than the container says so.
    """
    stream = _picture_stream(container)
    if stream is None:
        raise MediaError("holds no video stream")
    if stream.codec_context is None:
        raise MediaError("holds video in a coding that FFmpeg cannot decode")
    check_size(stream.codec_context.width, stream.codec_context.height)
    stream.codec_context.thread_type = "SLICE"  # frame threads would hide decoding errors
    timeline = Timeline(frame_time or Fraction(1) / (stream.guessed_rate or 25), lost)
    if start.seconds > 1 and container.format.name.startswith(_INDEXED):
        timeline = _leap(container, stream, timeline, start.seconds - 1)  # frames are stored out of order
    matrix, decoded = None, None
    for decoded in _pictures(container, stream, timeline):
        check_size(decoded.width, decoded.height, timeline.number + 1)
        if matrix is None:
            matrix = _display_matrix(decoded)
        if start.takes(timeline.number, timeline.time):
            pixels = _upright(decoded.to_ndarray(format="rgb24"), matrix)
            yield Frame(pixels, timeline.number, timeline.time, _display(stream, matrix))
    if decoded is None:
        raise MediaError("holds no frame that can be decoded")
    timeline.finish(max(count - timeline.number - 1, _frames_short(container, stream, decoded, timeline)))


def _leap(container: Any, stream: Any, timeline: Timeline, seconds: float) -> Timeline:
    """Go to the last key frame before `seconds`. The first frame is decoded, because times count from it."""
    next(_pictures(container, stream, timeline), None)
    origin = timeline.origin or Fraction(0)
    container.seek(int((origin + seconds) / float(stream.time_base)), stream=stream)
    return Timeline(timeline.step, timeline.lost, origin)


def _pictures(container: Any, stream: Any, timeline: Timeline) -> Iterator[Any]:
    """Decoded frames. The timeline stands at each as it is yielded."""
    suspect, spoiled = set(), False
    for packet in _packets(container, stream, timeline):
        stamp = _stamp(container, stream, packet)
        try:
            pictures = stream.decode(packet)
        except av.FFmpegError:
            timeline.note_damage(stamp)
            spoiled = True
            continue
        if packet is not None:
            if packet.is_corrupt:
                timeline.note_damage(stamp)
            # What is stored after a bad packet may depend on it, even if it is shown earlier.
            spoiled = packet.is_corrupt or (spoiled and not packet.is_keyframe)
            if spoiled and stamp is not None:
                suspect.add(stamp)
        for decoded in pictures:
            stamp = _stamp(container, stream, decoded)
            timeline.advance(stamp, decoded.is_corrupt or stamp in suspect, decoded.key_frame)
            suspect.discard(stamp)
            yield decoded


def _packets(container: Any, stream: Any, timeline: Timeline) -> Iterator[Any]:
    """The stream's packets, and then None, which drains the decoder."""
    skips_silently = "matroska" in container.format.name
    failures, expected = 0, None
    while failures < _MOST_FAILED_READS:
        try:
            for packet in container.demux():
                if not packet.size:
                    continue
                failures = 0
                if packet.stream is stream:
                    skipped = skips_silently and expected is not None and (packet.pos or 0) > expected
                    if skipped or container.format.name == "mxf":  # whose frame rate never varies
                        timeline.distrust_gaps()
                    expected = packet.pos
                    yield packet
                if expected is not None:
                    expected += packet.size + _BLOCK_OVERHEAD
            break
        except IndexError:  # PyAV's answer to a stream that damage has made up
            failures += 1
        except av.FFmpegError as error:
            if isinstance(error, av.ExitError | OSError):  # a time limit, or the disk or network
                raise
            failures += 1
            timeline.note_damage(None)
    yield None


def _stamp(container: Any, stream: Any, item: Any) -> Fraction | None:
    """A packet's or a frame's own time in seconds."""
    if item is None or not stream.time_base:
        return None
    # AVI stores no presentation times, and FFmpeg's guesses for it come out of order.
    ticks = item.dts if container.format.name == "avi" else item.pts
    return None if ticks is None else ticks * _fraction(stream.time_base)


def _fraction(rational: Any) -> Fraction:
    return Fraction(rational.numerator, rational.denominator)


def _display_matrix(decoded: Any) -> tuple[int, ...]:
    """(a, b, c, d), by which the stored point (x, y) is shown at (ax + cy, bx + dy)."""
    side_data = decoded.side_data.get("DISPLAYMATRIX")
    if side_data is None:
        return 1, 0, 0, 1
    return tuple(np.frombuffer(bytes(side_data), np.int32)[[0, 1, 3, 4]].tolist())


def _upright(pixels: np.ndarray, matrix: tuple[int, ...]) -> np.ndarray:
    a, b, c, d = matrix
    across, down = a, d
    if abs(b) > abs(a):
        pixels, across, down = pixels.swapaxes(0, 1), c, b
    return np.ascontiguousarray(pixels[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1])


def _display(stream: Any, matrix: tuple[int, ...]) -> Display:
    aspect = _fraction(stream.sample_aspect_ratio or 1)
    tags = (stream.codec_context.color_primaries, stream.codec_context.color_trc)
    primaries, transfer = (BT709 if tag in _UNSPECIFIED else int(tag) for tag in tags)
    return Display(1 / aspect if abs(matrix[1]) > abs(matrix[0]) else aspect, primaries, transfer)


def _frames_short(container: Any, stream: Any, last: Any, timeline: Timeline) -> int:
    """How many frames the header promises after the `last`. A few are rounding, except in MXF, which counts them."""
    declared = _declared_seconds(container, stream)
    if declared > MAX_FRAMES * timeline.step:  # a recorder that cannot seek leaves a huge number there
        return 0
    shown = max((last.duration or 0) * stream.time_base, timeline.step)
    reached = timeline.time
    if container.format.name != "avi":
        reached = max(reached, _stamp(container, stream, last) or reached)
    short = float((declared - float(reached + shown)) / timeline.step)
    return round(short) if short > 3 or container.format.name == "mxf" else 0


def _declared_seconds(container: Any, stream: Any) -> float:
    """The length that the header promises. MPEG streams promise none."""
    if container.format.name == "avi":
        return float(stream.frames * stream.time_base)
    if "mp4" in container.format.name or container.format.name == "mxf":
        return float((stream.duration or 0) * stream.time_base)
    if "matroska" not in container.format.name:
        return 0.0
    if tagged := stream.metadata.get("DURATION"):
        return sum(float(part) * unit for part, unit in zip(tagged.split(":"), (3600, 60, 1), strict=True))
    return (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0.0
