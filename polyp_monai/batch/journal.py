"""The record of a batch, kept on disk so that it can continue after a stop and memory stays flat."""

import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from polyp_monai.batch.inputs import OUTPUT_FILES, OUTPUT_FOLDERS, Input
from polyp_monai.errors import PolypError

_FILE = ".progress.db"
_SCHEMA = """
PRAGMA synchronous = OFF;
PRAGMA journal_mode = TRUNCATE;
PRAGMA cache_size = -1000;
CREATE TABLE IF NOT EXISTS settings (value TEXT);
CREATE TABLE IF NOT EXISTS sources (path TEXT PRIMARY KEY, name TEXT, done TEXT);
CREATE TABLE IF NOT EXISTS records (path TEXT, kind TEXT, confidence REAL, record TEXT, preview BLOB);
CREATE INDEX IF NOT EXISTS records_by_path ON records (path);
"""


def stored_names(folder: Path) -> dict[str, str]:
    """The names that earlier batches in `folder` gave to their inputs."""
    if not (folder / _FILE).exists():
        return {}
    database = sqlite3.connect(folder / _FILE)
    try:
        database.executescript(_SCHEMA)
        return {json.loads(path): json.loads(name) for path, name in database.execute("SELECT path, name FROM sources")}
    finally:
        database.close()


def refuse_foreign_results(folder: Path) -> None:
    """A data set's own `masks` folder must never be written into."""
    for name in (*OUTPUT_FOLDERS, *OUTPUT_FILES):
        if (folder / name).is_file() or any((folder / name).glob("*")):
            raise PolypError(
                f"{folder / name} already exists and is not from this batch. Choose another output folder."
            )


class Journal:
    """The records of every input, by kind: `image`, `video frame`, `finding`, `video` and `error`.

    Paths and names are stored as JSON, because a file name need not be valid Unicode.

    Args:
        settings: what the results depend on. A folder that was started with other settings is refused.
    """

    def __init__(self, folder: Path, settings: dict[str, Any]) -> None:
        if not (folder / _FILE).exists():
            refuse_foreign_results(folder)
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._lock = FileLock(folder / ".lock", timeout=0)
        try:
            self._lock.acquire()
        except Timeout:
            raise PolypError(f"Another process is writing to {folder}") from None
        self._database = sqlite3.connect(folder / _FILE, check_same_thread=False)
        self._database.executescript(_SCHEMA)
        stored = self._database.execute("SELECT value FROM settings").fetchone()
        if stored is None:
            self._database.execute("INSERT INTO settings VALUES (?)", [json.dumps(settings)])
        elif changed := [key for key, value in json.loads(stored[0]).items() if settings.get(key) != value]:
            self.close()
            raise PolypError(f"{folder} holds results made with another {changed[0]}. Choose another output folder.")
        self._database.execute("DELETE FROM records WHERE path IN (SELECT path FROM sources WHERE done IS NULL)")
        self._database.commit()

    def close(self) -> None:
        self._database.close()
        self._lock.release()

    def is_done(self, source: Input) -> bool:
        """Whether this file, as it is now, was finished earlier and its mask is still there."""
        row = self._database.execute("SELECT done FROM sources WHERE path = ?", [json.dumps(source.path)]).fetchone()
        if not row or not row[0]:
            return False
        done = json.loads(row[0])
        return done["stamp"] == stamp(source) and (self._folder / done["mask"]).exists()

    def begin(self, source: Input) -> None:
        key = json.dumps(source.path)
        self._database.execute("DELETE FROM records WHERE path = ?", [key])
        self._database.execute("REPLACE INTO sources VALUES (?, ?, NULL)", [key, json.dumps(source.name)])

    def add(self, source: Input, kind: str, record: dict[str, Any], preview: bytes | None = None) -> None:
        confidence = max((polyp["confidence"] for polyp in record.get("polyps", ())), default=0)
        text = json.dumps({"source": source.path, "name": source.shown, **record})
        values = [json.dumps(source.path), kind, confidence, text, preview]
        self._database.execute("INSERT INTO records VALUES (?, ?, ?, ?, ?)", values)

    def end(self, source: Input, done: dict[str, Any] | None) -> None:
        """`done` holds the file's `stamp` and its last `mask`; without it, the next batch tries the file again."""
        values = [json.dumps(done) if done else None, json.dumps(source.path)]
        self._database.execute("UPDATE sources SET done = ? WHERE path = ?", values)
        self._database.commit()

    def abandon(self) -> None:
        """Drop the records of the file in progress."""
        self._database.rollback()

    def lines(self, *kinds: str) -> Iterator[str]:
        """Records as JSON text, by source and then in the order they were made."""
        query = f"SELECT record FROM records WHERE kind IN ({', '.join('?' * len(kinds))}) ORDER BY path, rowid"
        return (record for (record,) in self._database.execute(query, kinds))

    def ranked(self, kind: str, previews: int) -> Iterator[tuple[dict[str, Any], bytes | None]]:
        """Records, the most confident first. The first `previews` come with their picture."""
        query = "SELECT rowid FROM records WHERE kind = ? ORDER BY confidence DESC, rowid"
        for rank, (row,) in enumerate(self._database.execute(query, [kind])):
            record, preview = self._database.execute(
                "SELECT record, preview FROM records WHERE rowid = ?", [row]
            ).fetchone()
            yield json.loads(record), preview if rank < previews else None


def stamp(source: Input) -> list[int] | None:
    """The file's size and time of change."""
    try:
        status = Path(source.path).stat()
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns]
