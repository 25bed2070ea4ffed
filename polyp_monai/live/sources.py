"""What `live` can watch. An address may hold a password, so only a source's `label` is ever shown or stored."""

import re
import sys
import time
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import av

from polyp_monai.errors import MediaError, UsageError
from polyp_monai.live.streams import Incoming, decode_stream
from polyp_monai.media.frames import Frame
from polyp_monai.media.sources import open_source
from polyp_monai.media.video import decode

_SCHEMES = ("rtsp", "rtsps", "http", "https", "tcp", "udp")
_HOST = re.compile(r"(?:[^/?#]*@)?([\w.-]+|\[[\da-f:]+\])(:\d+)?(?:[/?#][^@]*)?", re.IGNORECASE)
_SECONDS_TO_OPEN = 5.0
_SECONDS_TO_READ = 3.0
_QUICK_START = {"analyzeduration": "500000", "fpsprobesize": "2"}
_REFUSALS = (av.HTTPUnauthorizedError, av.HTTPForbiddenError)


class RefusedError(MediaError):
    """A server has turned the user down. Trying again could lock the account."""


@dataclass
class LiveSource:
    """A device, a stream, a pipe or a file.

    Attributes:
        recorded: whether it has a length, and so must be played at its own rate. A stream tells when it is opened.
        comes_back: whether to open it again when it ends or fails.
    """

    label: str
    address: str = field(repr=False)
    format: str | None = None
    options: dict[str, str] = field(default_factory=dict)
    recorded: bool = False
    comes_back: bool = True

    @classmethod
    def named(cls, text: str) -> "LiveSource":
        """`text` is what the user gave as SOURCE."""
        scheme, separator, rest = text.partition("://")
        if separator:
            return cls._stream(scheme.lower(), rest)
        path = Path(text)
        if text == "-":
            return cls("standard input", "pipe:0", comes_back=False)
        if path.is_fifo():
            return cls(text, f"file:{path.absolute()}")
        if path.is_file():
            with closing((source := open_source(path)).frames):
                if source.kind != "video":
                    raise UsageError(f"{text} is not a video. Use `polyp-monai predict` for it.")
            return cls(text, text, "file", recorded=True, comes_back=False)
        return cls._device(text)

    @classmethod
    def _stream(cls, scheme: str, rest: str) -> "LiveSource":
        if scheme not in _SCHEMES:
            raise UsageError(f"A stream's address must start with one of {', '.join(_SCHEMES)}, and then ://")
        # Cameras also take passwords in the path and the query. If the host cannot be told, nothing is shown.
        host = _HOST.fullmatch(rest)
        label = f"{scheme}://{host[1]}{host[2] or ''}" if host else f"{scheme} stream"
        options = {"rtsp_flags": "prefer_tcp"} if scheme.startswith("rtsp") else {}
        return cls(label, f"{scheme}://{rest}", options=options)

    @classmethod
    def _device(cls, text: str) -> "LiveSource":
        if sys.platform == "win32" and text.startswith("video="):
            return cls(text, text, "dshow")
        if sys.platform == "darwin" and text.isdigit():
            return cls(f"device {text}", text, "avfoundation", {"framerate": "30"})
        path = Path(f"/dev/video{text}" if text.isdigit() else text)
        if not path.is_char_device():
            shown = "SOURCE" if "@" in text else path  # perhaps an address without its scheme
            raise UsageError(f"{shown} is not a capture device, the address of a stream, a pipe or a video file")
        return cls(str(path), str(path), "v4l2")

    def frames(self) -> Generator[Incoming, None, None]:
        """The frames of one connection. Any failure is a `MediaError` that does not hold the address."""
        if self.format == "file":
            yield from map(_from_recording, open_source(self.address).frames)
            return
        waits = self.address.startswith(("pipe:", "file:"))  # for its writer, however long that takes
        timeout = None if waits else (_SECONDS_TO_OPEN, _SECONDS_TO_READ)
        try:
            with av.open(self.address, "r", self.format, _QUICK_START | self.options, timeout=timeout) as container:
                if container.duration and container.duration > 0 and self.format is None:
                    self.recorded, self.comes_back = True, False
                    yield from map(_from_recording, decode(container, lost=[]))
                else:
                    yield from decode_stream(container)
        except _REFUSALS:
            raise RefusedError(f"{self.label} refuses the user name or the password") from None
        except av.ExitError:
            raise MediaError("it does not answer") from None
        except (av.FFmpegError, OSError) as error:
            raise MediaError(error.strerror or type(error).__name__) from None


def _from_recording(frame: Frame) -> Incoming:
    return Incoming(lambda: frame.pixels, frame.number, frame.time, time.monotonic())
