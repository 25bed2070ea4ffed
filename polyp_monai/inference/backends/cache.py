"""Converted models on disk. A cache that is damaged or cannot be written costs only time."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

_KEPT = 8
_FILES = ("model.xml", "model.bin")
_FACTS = "facts.json"


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "polyp-monai"
    return Path(os.environ.get("POLYP_CACHE") or default) / "openvino"


class CacheEntry:
    """One converted model, and the facts that were found out about it.

    OpenVINO loads damaged weights without complaint, so the files' hashes are checked at every reading.
    """

    def __init__(self, key: str) -> None:
        self._folder = cache_folder() / key
        self.model = self._folder / _FILES[0]

    def read(self) -> dict[str, Any] | None:
        """The facts, or None if the entry is missing or damaged."""
        try:
            stored = json.loads((self._folder / _FACTS).read_bytes())
            if stored["hashes"] != _hashes(self._folder):
                return None
            facts = stored["facts"]
        except (OSError, KeyError, TypeError, ValueError):
            return None
        with suppress(OSError):
            os.utime(self._folder)
        return facts

    def write(self, save: Callable[[Path], object]) -> None:
        """`save` writes the model to the path that it is given. The entries unused for longest make room."""
        with suppress(OSError, RuntimeError):
            self._folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".part-", dir=self._folder.parent) as partial:
                new = Path(partial) / "new"
                new.mkdir()
                save(new / self.model.name)
                (new / _FACTS).write_text(json.dumps({"hashes": _hashes(new), "facts": {}}))
                if self.read() is None:  # or another process was quicker, and may be loading it
                    shutil.rmtree(self._folder, ignore_errors=True)
                    new.rename(self._folder)
            entries = sorted(self._folder.parent.glob("[0-9a-f]*-*"), key=lambda entry: -entry.stat().st_mtime)
            for old in entries[_KEPT:]:
                shutil.rmtree(old)

    def note(self, facts: dict[str, Any]) -> None:
        with suppress(OSError, ValueError):
            stored = json.loads((self._folder / _FACTS).read_bytes())
            partial = self._folder / f".part-{os.getpid()}"  # processes that start together all get here
            partial.write_text(json.dumps(stored | {"facts": facts}))
            partial.replace(self._folder / _FACTS)


def _hashes(folder: Path) -> list[str]:
    hashes = []
    for name in _FILES:
        with (folder / name).open("rb") as file:
            hashes.append(hashlib.file_digest(file, "sha256").hexdigest())
    return hashes
