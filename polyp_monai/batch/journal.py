"""The record of a batch, kept on disk so that it can continue after a stop and memory stays flat."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from polyp_monai.batch import database
from polyp_monai.batch.identity import Identity
from polyp_monai.batch.inputs import Input
from polyp_monai.batch.outputs import OUTPUT_FILES, OUTPUT_FOLDERS, remove_outputs
from polyp_monai.errors import PolypError

_KEY = "coalesce(json_extract(record, '$.finding'), json_extract(record, '$.frame'), 0)"
"""What tells a record from the others of its source and kind."""


def refuse_foreign_results(folder: Path) -> None:
    """A data set's own `masks` folder must never be written into."""
    for name in (*OUTPUT_FOLDERS, *OUTPUT_FILES):
        if (folder / name).is_file() or any((folder / name).glob("*")):
            raise PolypError(
                f"{folder / name} already exists and is not from this batch. Choose another output folder."
            )


class Journal:
    """The records of every input, by kind: `image`, `video frame`, `finding`, `video` and `error`.

    Paths and names are stored as JSON, because a file name need not be valid Unicode. Changes last from `commit` on.

    Args:
        settings: what the results depend on. A folder that was started with other settings is refused.
            Without them, the journal is opened only to be read.
    """

    def __init__(self, folder: Path, settings: dict[str, Any] | None) -> None:
        self._folder = folder
        self._lock = FileLock(folder / ".lock", timeout=0, thread_local=False)
        if settings is None:
            self._database = database.open_to_read(folder)
            return
        if not database.exists(folder):
            refuse_foreign_results(folder)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except Timeout:
            raise PolypError(f"Another process is writing to {folder}") from None
        try:
            self._open_to_write(json.dumps(settings))
        except BaseException:
            self._lock.release()
            raise

    @classmethod
    def read(cls, folder: Path) -> "Journal":
        return cls(folder, None)

    def _open_to_write(self, settings: str) -> None:
        if not database.exists(self._folder):
            database.create(self._folder, settings)
        self._database = database.open_to_write(self._folder)
        stored, wanted = self._value("SELECT value FROM settings"), json.loads(settings)
        if changed := [key for key in stored | wanted if stored.get(key) != wanted.get(key)]:
            self._database.close()
            raise PolypError(
                f"{self._folder} holds results made with another {changed[0]}. Choose another output folder."
            )

    def close(self) -> None:
        self._database.close()
        self._lock.release()

    def commit(self) -> None:
        self._database.commit()

    def abandon(self) -> None:
        """Drop the changes since the last commit."""
        self._database.rollback()

    def write_spare(self) -> None:
        database.write_spare(self._folder, self._database)

    @property
    def about(self) -> dict[str, Any]:
        """The model, the inputs, the date and the operating point of the latest batch."""
        return self._value("SELECT value FROM about") or {}

    @about.setter
    def about(self, about: dict[str, Any]) -> None:
        self._database.execute("REPLACE INTO about (rowid, value) VALUES (1, ?)", [json.dumps(about)])
        self.commit()

    def names(self) -> dict[str, str]:
        """The names that inputs were given, by path."""
        rows = self._database.execute("SELECT path, name FROM sources")
        return {json.loads(path): json.loads(name) for path, name in rows}

    def identity(self, source: str) -> Identity:
        """That of the file from which this source's records were made."""
        if stored := self._value("SELECT identity FROM progress WHERE path = ?", source):
            return Identity(*stored)
        done = self._value("SELECT done FROM sources WHERE path = ?", source)
        return Identity(done["stamp"] if done else None)

    def is_unchanged(self, source: str) -> bool:
        """Whether the file is there, and holds what its records were made from."""
        stored, now = self.identity(source), Identity.of(source)
        return stored.content == now.content if stored.content else stored.is_still(now)

    def is_done(self, source: Input, identity: Identity) -> bool:
        """Whether this file, as it is now, was finished earlier and its results are still there."""
        done = self._value("SELECT done FROM sources WHERE path = ?", source.path)
        return bool(done) and self._still_holds(source, identity)

    def resume_point(self, source: Input, identity: Identity) -> dict[str, Any] | None:
        """What `pause` stored for this file, if it and its results so far are as they were."""
        resume = self._value("SELECT resume FROM progress WHERE path = ?", source.path)
        return resume if resume and self._still_holds(source, identity) else None

    def _still_holds(self, source: Input, identity: Identity) -> bool:
        if not self.identity(source.path).is_still(identity):
            return False
        query = """SELECT json_extract(record, '$.mask', '$.seg', '$.key_frame', '$.overlay')
            FROM records WHERE path = ?"""
        for (paths,) in self._database.execute(query, [json.dumps(source.path)]).fetchall():
            for path in filter(None, json.loads(paths)):
                file = self._folder / path
                if not file.is_file() or not file.stat().st_size:  # a power cut leaves empty files
                    return False
        return True

    def forget(self, source: str) -> None:
        """Delete a source's records and its files."""
        if (name := self._value("SELECT name FROM sources WHERE path = ?", source)) is None:
            return
        remove_outputs(self._folder, name)
        for table in ("records", "progress", "sources"):
            self._database.execute(f"DELETE FROM {table} WHERE path = ?", [json.dumps(source)])
        self.commit()

    def begin(self, source: Input, identity: Identity | None = None) -> None:
        """Start on a file, in place of all that was made from it earlier."""
        self.forget(source.path)
        key = json.dumps(source.path)
        self._database.execute("INSERT INTO sources VALUES (?, ?, NULL)", [key, json.dumps(source.name)])
        self._database.execute("INSERT INTO progress VALUES (?, ?, NULL)", [key, json.dumps(identity)])
        self.commit()

    def rewind(self, source: Input, last_frame: int, last_finding: int) -> None:
        """Delete what came after a video's resume point."""
        query = f"DELETE FROM records WHERE path = ? AND kind = ? AND {_KEY} > ?"
        for kind, last in (("video frame", last_frame), ("finding", last_finding)):
            self._database.execute(query, [json.dumps(source.path), kind, last])
        self.commit()
        remove_outputs(self._folder, source.name, last_frame, last_finding)

    def add(self, source: Input, kind: str, record: dict[str, Any], preview: bytes | None = None) -> str:
        """Returns the record's line."""
        confidence = max((polyp["confidence"] for polyp in record.get("polyps", ())), default=0)
        text = json.dumps({"source": source.path, "name": source.shown, **record})
        values = [json.dumps(source.path), kind, confidence, text, preview]
        self._database.execute("INSERT INTO records VALUES (?, ?, ?, ?, ?)", values)
        return text

    def take(self, source: Input, kind: str, key: int = 0) -> tuple[dict[str, Any], bytes | None]:
        """Remove a record, and return it with its picture. It is empty if there was none."""
        query = f"SELECT rowid, record, preview FROM records WHERE path = ? AND kind = ? AND {_KEY} = ?"
        row = self._database.execute(query, [json.dumps(source.path), kind, key]).fetchone()
        if row is None:
            return {}, None
        self._database.execute("DELETE FROM records WHERE rowid = ?", [row[0]])
        return json.loads(row[1]), row[2]

    def pause(self, source: Input, resume: dict[str, Any] | None) -> None:
        """Store where a video can go on."""
        query = "UPDATE progress SET resume = ? WHERE path = ?"
        self._database.execute(query, [json.dumps(resume), json.dumps(source.path)])

    def end(self, source: Input, done: bool) -> None:
        """The next batch tries a file again that is not `done`."""
        self.pause(source, None)
        values = [json.dumps({"stamp": self.identity(source.path).stamp}) if done else None, json.dumps(source.path)]
        self._database.execute("UPDATE sources SET done = ? WHERE path = ?", values)
        self.commit()

    def lines(self, *kinds: str, source: str | None = None) -> Iterator[str]:
        """Records as JSON text, by source and then in the order they were made, or findings by number."""
        where, values = f"kind IN ({', '.join('?' * len(kinds))})", list(kinds)
        if source is not None:
            where += " AND path = ?"
            values.append(json.dumps(source))
        order = _KEY if kinds == ("finding",) else "rowid"
        query = f"SELECT record FROM records WHERE {where} ORDER BY path, {order}"
        return (record for (record,) in self._database.execute(query, values))

    def ranked(self, kind: str, previews: int) -> Iterator[tuple[dict[str, Any], bytes | None]]:
        """Records, the most confident first. The first `previews` come with their picture."""
        query = "SELECT rowid FROM records WHERE kind = ? ORDER BY confidence DESC, rowid"
        for rank, (row,) in enumerate(self._database.execute(query, [kind])):
            record, preview = self._database.execute(
                "SELECT record, preview FROM records WHERE rowid = ?", [row]
            ).fetchone()
            yield json.loads(record), preview if rank < previews else None

    def preview(self, source: str, kind: str, key: int = 0) -> bytes | None:
        """The picture of a finding or a stack's frame by its number, or of a still."""
        query = f"SELECT preview FROM records WHERE path = ? AND kind = ? AND {_KEY} = ?"
        row = self._database.execute(query, [json.dumps(source), kind, key]).fetchone()
        return row[0] if row else None

    def without_preview(self) -> list[tuple[int, dict[str, Any]]]:
        """The records that should have a picture and do not, each with the row to give to `set_preview`."""
        query = """SELECT rowid, record FROM records WHERE kind IN ('image', 'finding') AND preview IS NULL
            AND json_extract(record, '$.reason') IS NULL ORDER BY path"""
        return [(row, json.loads(record)) for row, record in self._database.execute(query)]

    def set_preview(self, row: int, preview: bytes) -> None:
        self._database.execute("UPDATE records SET preview = ? WHERE rowid = ?", [preview, row])

    def _value(self, query: str, *sources: str) -> Any:
        row = self._database.execute(query, [json.dumps(source) for source in sources]).fetchone()
        return json.loads(row[0]) if row and row[0] else None
