"""Decoding a stream without falling behind it."""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import av
import numpy as np

from polyp_monai.errors import MediaError
from polyp_monai.media.pixels import check_size

_SECONDS_BEHIND = 0.5
_MOST_WAITING = 1000


class Incoming(NamedTuple):
    """A frame that may never be looked at, so that its RGB pixels are made only on request.

    Attributes:
        time: in seconds, if it comes from a recording.
        at: when its data came in, by `time.monotonic`.
    """

    pixels: Callable[[], np.ndarray]
    number: int
    time: Fraction | None
    at: float


def decode_stream(container: Any) -> Generator[Incoming, None, None]:
    """The frames of an open PyAV container. A damaged packet is passed over."""
    if not container.streams.video or container.streams.video[0].codec_context is None:
        raise MediaError("it holds no video that can be decoded")
    stream = container.streams.video[0]
    stream.codec_context.thread_type = "SLICE"  # each frame thread would hold a frame back
    packets, number, frames_owed = _Packets(container, stream), 0, 0
    try:
        for packet, at, dropped in packets:
            frames_owed += dropped
            with suppress(av.FFmpegError):
                for picture in stream.decode(packet):
                    check_size(picture.width, picture.height)
                    number, frames_owed = number + frames_owed, 1
                    yield Incoming(partial(picture.to_ndarray, format="rgb24"), number, None, at)
    finally:
        packets.close()


class _Packets:
    """Reads packets as they come, so that none waits unseen in a socket or a pipe.

    When the decoder is behind, all that waits is dropped at the next key frame.
    """

    def __init__(self, container: Any, stream: Any) -> None:
        self._waiting: deque[tuple[Any, float]] = deque()
        self._dropped = 0
        self._changed = threading.Condition()
        self._over = False
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._read, args=(container, stream), name="live packets", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """The container must stay open until its read has returned."""
        self._over = True
        self._thread.join()

    def __iter__(self) -> Iterator[tuple[Any, float, int]]:
        """Each packet, when it came, and how many were dropped before it."""
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._over)
                if not self._waiting:
                    break
                packet, at = self._waiting.popleft()
                dropped, self._dropped = self._dropped, 0
            yield packet, at, dropped
        if self._error:
            raise self._error

    def _read(self, container: Any, stream: Any) -> None:
        try:
            for packet in container.demux(stream):
                if self._over:
                    break
                self._add(packet, time.monotonic())
        except IndexError:  # PyAV's answer to a stream that damage has made up
            self._error = MediaError("it is damaged")
        except (av.FFmpegError, OSError) as error:
            self._error = error
        finally:
            with self._changed:
                self._over = True
                self._changed.notify()

    def _add(self, packet: Any, now: float) -> None:
        with self._changed:
            behind = bool(self._waiting) and now - self._waiting[0][1] > _SECONDS_BEHIND
            if (behind and packet.is_keyframe) or len(self._waiting) >= _MOST_WAITING:
                self._dropped += len(self._waiting)
                self._waiting.clear()
            self._waiting.append((packet, now))
            self._changed.notify()
