"""Writing video through PyAV."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from polyp_monai.media.frames import BT709, Display, Frame

_TIME_BASE = Fraction(1, 90_000)
_LIMITED_RANGE = 1


class VideoWriter:
    """H.264 in MP4, with each frame at its own time. Odd sizes are padded by a pixel, as players require.

    The first frame sets the size, the pixel shape and the colour tags.
    """

    def __init__(self, path: Path) -> None:
        self._container = av.open(str(path.absolute()), "w", format="mp4")
        self._stream: Any = None
        self._held: Any = None
        self._step = 3600

    def write(self, frame: Frame) -> None:
        height, width = frame.pixels.shape[:2]
        pixels = np.pad(frame.pixels, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
        if self._stream is None:
            self._stream = self._add_stream(pixels, frame.display)
        coder = self._stream.codec_context
        picture = av.VideoFrame.from_ndarray(pixels, format="rgb24").reformat(
            coder.width, coder.height, "yuv420p", dst_colorspace="ITU709", dst_color_range=_LIMITED_RANGE
        )
        picture.pts, picture.time_base = round((frame.time or 0) / _TIME_BASE), _TIME_BASE
        self._mux(self._stream.encode(picture))

    def _add_stream(self, pixels: np.ndarray, display: Display) -> Any:
        options = {"preset": "ultrafast", "tune": "zerolatency", "crf": "21"}
        stream = self._container.add_stream("libx264", options=options, time_base=_TIME_BASE)
        coder: Any = stream.codec_context
        coder.height, coder.width = pixels.shape[:2]
        coder.time_base = _TIME_BASE
        coder.sample_aspect_ratio = display.aspect
        coder.colorspace, coder.color_range = BT709, _LIMITED_RANGE
        coder.color_primaries, coder.color_trc = display.primaries, display.transfer
        return stream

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


def join_videos(parts: Iterable[Path], path: Path) -> None:
    """Join what `VideoWriter`s wrote of one video, in order and without recoding. Frames keep their times."""
    with av.open(str(path.absolute()), "w", format="mp4") as joined:
        stream = None
        for part in parts:
            with av.open(str(part.absolute()), format="mp4") as container:
                stream = stream or joined.add_stream_from_template(container.streams.video[0])
                for packet in container.demux():
                    if packet.size:
                        packet.stream = stream
                        joined.mux(packet)
