"""Video in and out through PyAV, a frame at a time."""

from collections.abc import Generator
from fractions import Fraction
from pathlib import Path
from typing import IO, Any

import av
import numpy as np

from polyp_monai.errors import MediaError
from polyp_monai.media.frames import Frame
from polyp_monai.media.pixels import check_size

# Playlist formats are left out: they would make FFmpeg open other files and addresses.
_FORMATS = "mov,avi,matroska,mpeg,mpegts,mpegvideo,asf,h264,hevc"
_TIME_BASE = Fraction(1, 90_000)


def read_video(file: IO[bytes], frame_time: Fraction | None = None) -> Generator[Frame, None, None]:
    """Decode upright frames. A damaged or shortened video raises after the frames that could be read.

    Args:
        frame_time: seconds between frames, for a stream that carries no times.
    """
    with av.open(file, "r", container_options={"format_whitelist": _FORMATS}) as container:
        if not container.streams.video:
            raise MediaError("holds no video stream")
        stream = container.streams.video[0]
        check_size(stream.width, stream.height, stream.frames)
        stream.thread_type = "SLICE"  # frame threads would hide decoding errors
        step = frame_time or Fraction(1) / (stream.guessed_rate or 25)
        number, start, time, last_shown = 0, None, -step, step
        for packet in container.demux(stream):
            if packet.is_corrupt:
                raise MediaError(f"is damaged or cut short after {number} frames")
            for decoded in packet.decode():
                check_size(decoded.width, decoded.height, number + 1)
                if decoded.is_corrupt:
                    raise MediaError(f"is damaged at frame {number}")
                base = stream.time_base or _TIME_BASE
                # AVI stores no presentation times, and FFmpeg's guesses for it come out of order.
                ticks = decoded.dts if container.format.name == "avi" else decoded.pts
                if start is None:
                    start = (ticks or 0) * base
                stamped = None if ticks is None else ticks * base - start
                time = stamped if stamped is not None and stamped > time else time + step
                last_shown = max((decoded.duration or 0) * base, step)
                pixels = np.rot90(decoded.to_ndarray(format="rgb24"), round(decoded.rotation / 90))
                yield Frame(np.ascontiguousarray(pixels), number, time)
                number += 1
        if not number:
            raise MediaError("holds no frame that can be decoded")
        declared = _declared_seconds(container, stream)
        if declared > (start or 0) * (container.format.name != "avi") + time + last_shown + 3 * step:
            raise MediaError(f"is cut short: it ends at {float(time):.2f} s of {declared:.2f} s")


def _declared_seconds(container: Any, stream: Any) -> float:
    """The length that the header promises. MPEG streams promise none."""
    if container.format.name == "avi":
        return float(stream.frames * stream.time_base)
    if "mp4" in container.format.name:
        return float((stream.duration or 0) * stream.time_base)
    if tagged := stream.metadata.get("DURATION"):
        return sum(float(part) * unit for part, unit in zip(tagged.split(":"), (3600, 60, 1), strict=True))
    only_video = "matroska" in container.format.name and len(container.streams) == 1
    return (container.duration or 0) / av.time_base if only_video else 0.0


class VideoWriter:
    """H.264 in MP4, with each frame at its own time. Odd sizes are padded by a pixel, as players require."""

    def __init__(self, path: Path) -> None:
        self._container = av.open(str(path.absolute()), "w", format="mp4")
        self._stream: Any = None
        self._held: Any = None
        self._step = 3600

    def write(self, frame: Frame) -> None:
        height, width = frame.pixels.shape[:2]
        pixels = np.pad(frame.pixels, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
        if self._stream is None:
            options = {"preset": "ultrafast", "tune": "zerolatency", "crf": "21"}
            self._stream = self._container.add_stream("libx264", options=options, time_base=_TIME_BASE)
            self._stream.height, self._stream.width = pixels.shape[:2]
            self._stream.codec_context.time_base = _TIME_BASE
        picture = av.VideoFrame.from_ndarray(pixels, format="rgb24")
        picture.pts, picture.time_base = round((frame.time or 0) / _TIME_BASE), _TIME_BASE
        self._mux(self._stream.encode(picture))

    def _mux(self, packets: list[Any]) -> None:
        """A packet lasts until the next one, so each is held back by one."""
        for packet in packets:
            if self._held is not None:
                self._step = self._held.duration = packet.pts - self._held.pts
                self._container.mux(self._held)
            self._held = packet

    def close(self) -> None:
        if self._stream is not None:
            self._mux(self._stream.encode())
            self._held.duration = self._step
            self._container.mux(self._held)
        self._container.close()
