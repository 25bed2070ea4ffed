"""An overlay video that is written in parts, so that a stopped video can continue it."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from polyp_monai.media.files import atomic
from polyp_monai.media.frames import Frame
from polyp_monai.media.video_writer import VideoWriter, join_videos
from polyp_monai.media.view import resize


class OverlayVideo:
    """Nothing is at `path` before `finish`.

    Args:
        parts: a folder for the parts.
        state: what `pause` returned, to go on from there.
    """

    def __init__(self, path: Path, parts: Path, state: dict[str, Any] | None = None) -> None:
        self._path = path
        self._parts = parts
        self._sizes: list[int] = state["sizes"] if state else []
        self._shape: list[int] | None = state["shape"] if state else None
        self._writer: VideoWriter | None = None

    def is_whole(self) -> bool:
        """Whether the parts so far are as they were written."""
        parts = map(self._part, range(len(self._sizes)))
        return [part.stat().st_size for part in parts if part.is_file()] == self._sizes

    def write(self, frame: Frame) -> None:
        height, width = self._shape = self._shape or list(frame.pixels.shape[:2])
        if frame.pixels.shape[:2] != (height, width):
            frame = frame._replace(pixels=resize(frame.pixels, width, height))
        if self._writer is None:
            self._parts.mkdir(parents=True, exist_ok=True)
            self._writer = VideoWriter(self._part(len(self._sizes)))
        self._writer.write(frame)

    def pause(self) -> dict[str, Any]:
        writer, self._writer = self._writer, None
        if writer is not None:
            writer.close()
            self._sizes.append(self._part(len(self._sizes)).stat().st_size)
        return {"sizes": list(self._sizes), "shape": self._shape}

    def finish(self) -> None:
        self.pause()
        if self._sizes:
            with atomic(self._path) as partial:
                join_videos(map(self._part, range(len(self._sizes))), partial)
            shutil.rmtree(self._parts)

    def abandon(self) -> None:
        with suppress(OSError):  # the disk may be full
            self.pause()

    def _part(self, number: int) -> Path:
        return self._parts / f"{number}.mp4"
