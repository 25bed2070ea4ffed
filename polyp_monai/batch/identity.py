"""Knowing a file again."""

import hashlib
import os
from pathlib import Path
from typing import Any, NamedTuple

_SAMPLE = 2**16


class Identity(NamedTuple):
    """Both are None for what cannot be read.

    Attributes:
        stamp: the file's size and time of change.
        content: a hash of its size, start, middle and end, which a copy or a move keeps. Release 0.2.0 stored none.
    """

    stamp: list[int] | None = None
    content: str | None = None

    @classmethod
    def of(cls, path: str) -> "Identity":
        try:
            if not Path(path).is_file():  # opening a pipe would wait for ever
                return cls()
            with Path(path).open("rb") as file:
                status = os.fstat(file.fileno())
                digest = hashlib.sha256(str(status.st_size).encode())
                for start in (0, status.st_size // 2, max(status.st_size - _SAMPLE, 0)):
                    file.seek(start)
                    digest.update(file.read(_SAMPLE))
        except OSError:
            return cls()
        return cls([status.st_size, status.st_mtime_ns], digest.hexdigest()[:16])

    @property
    def mark(self) -> Any:
        """What a moved file is known by."""
        return self.content or tuple(self.stamp or ())

    def is_still(self, now: "Identity") -> bool:
        """Whether the file has not been touched."""
        return self.stamp is not None and self.stamp == now.stamp and self.content in (None, now.content)
