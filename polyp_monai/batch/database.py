"""The journal's file: opening it, checking it, upgrading it, and the spare copy that replaces a damaged one."""

import logging
import shutil
import sqlite3
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path

from polyp_monai.batch.outputs import JOURNAL_FILE
from polyp_monai.errors import PolypError
from polyp_monai.media.files import atomic
from polyp_monai.reports.previews import upgraded

logger = logging.getLogger(__name__)
SPARE_FILE = ".progress.spare"
_VERSION = 1
"""Release 0.2.0 wrote version 0."""
_TABLES = {
    "settings": "value TEXT",
    "about": "value TEXT",
    "sources": "path TEXT PRIMARY KEY, name TEXT, done TEXT",
    "progress": "path TEXT PRIMARY KEY, identity TEXT, resume TEXT",
    "records": "path TEXT, kind TEXT, confidence REAL, record TEXT, preview BLOB",
}
_SETUP = """
PRAGMA synchronous = OFF;
PRAGMA journal_mode = TRUNCATE;
PRAGMA cache_size = -1000;
PRAGMA secure_delete = ON;
"""
_INDEXES = """
CREATE INDEX IF NOT EXISTS records_by_path ON records (path);
CREATE INDEX IF NOT EXISTS records_by_kind ON records (path, kind);
"""
_UNSOUND_ROWS = """
SELECT NOT EXISTS (SELECT 1 FROM settings WHERE json_valid(value))
    OR EXISTS (SELECT 1 FROM records WHERE NOT json_valid(record) OR instr(CAST(record AS BLOB), x'00'))
    OR EXISTS (SELECT 1 FROM sources WHERE NOT (json_valid(path) AND json_valid(name) AND json_valid(ifnull(done, 0))))
"""
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")
_WAIT_SECONDS = 60


def exists(folder: Path) -> bool:
    return (folder / JOURNAL_FILE).exists() or (folder / SPARE_FILE).exists()


def create(folder: Path, settings: str) -> None:
    """A journal is never without its settings, so one that is has been damaged."""
    with atomic(folder / JOURNAL_FILE, durable=True) as partial:
        partial.unlink(missing_ok=True)
        with closing(_connect(partial)) as database:
            _add_tables(database)
            database.execute("INSERT INTO settings VALUES (?)", [settings])
            database.execute(f"PRAGMA user_version = {_VERSION}")
            database.commit()
    shutil.copyfile(folder / JOURNAL_FILE, folder / SPARE_FILE)


def open_to_write(folder: Path) -> sqlite3.Connection:
    """The caller holds the folder's lock."""
    path = folder / JOURNAL_FILE
    if not _is_sound(path):
        if not _is_sound(folder / SPARE_FILE):
            raise PolypError(
                f"{path} is damaged, so this batch cannot be continued. The masks and results.jsonl beside it are "
                "untouched. Choose another output folder."
            )
        logger.warning("%s was damaged. Going on from its spare copy; what was done after that is done again.", path)
        path.with_name(f"{path.name}-journal").unlink(missing_ok=True)
        shutil.copyfile(folder / SPARE_FILE, path)
    database = _connect(path)
    database.executescript(_SETUP)
    version = database.execute("PRAGMA user_version").fetchone()[0]
    if version > _VERSION:
        database.close()
        raise PolypError(f"{folder} was written by a later release. Upgrade polyp-monai.")
    if version < _VERSION:
        _upgrade(database)
    return database


def open_to_read(folder: Path) -> sqlite3.Connection:
    path = folder / JOURNAL_FILE
    if not exists(folder):
        raise PolypError(f"{folder} holds no results. Give the output folder of `polyp-monai predict` or `live`.")
    status = path.stat() if path.exists() else None
    if status is None or not _was_sound(path.absolute(), status.st_size, status.st_mtime_ns):
        raise PolypError(f"{path} is damaged. Repeat the predict command that wrote it, to repair it.")
    database = _connect(path)
    present = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
    for name in _TABLES.keys() - present:
        database.execute(f"CREATE TEMP TABLE {name} ({_TABLES[name]})")
    database.execute("PRAGMA query_only = ON")
    return database


def write_spare(folder: Path, database: sqlite3.Connection) -> None:
    """Copy all but the pictures, which can be made again from the inputs."""
    with atomic(folder / SPARE_FILE, durable=True) as partial:
        partial.unlink(missing_ok=True)
        with closing(_connect(partial)) as spare:
            spare.execute("PRAGMA journal_mode = OFF")
            _add_tables(spare)
            spare.execute(f"PRAGMA user_version = {_VERSION}")
            for name, columns in _TABLES.items():
                selected = "path, kind, confidence, record, NULL" if name == "records" else "*"
                rows = database.execute(f"SELECT {selected} FROM {name} ORDER BY rowid")
                spare.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' for _ in columns.split(','))})", rows)
            spare.commit()


def _connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=_WAIT_SECONDS, check_same_thread=False)


def _add_tables(database: sqlite3.Connection) -> None:
    for name, columns in _TABLES.items():
        database.execute(f"CREATE TABLE IF NOT EXISTS {name} ({columns})")
    database.executescript(_INDEXES)


@lru_cache(maxsize=8)
def _was_sound(path: Path, size: int, changed: int) -> bool:
    """The check reads the whole file, and a review opens the journal for every request."""
    return _is_sound(path)


def _is_sound(path: Path) -> bool:
    if not path.is_file():
        return False
    try:
        with closing(_connect(path)) as database:
            if database.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
                return False
            return not database.execute(_UNSOUND_ROWS).fetchone()[0]
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorname", "SQLITE_ERROR").startswith(_DAMAGE):
            return False
        raise


def _upgrade(database: sqlite3.Connection) -> None:
    """The pictures of version 0 show the whole screen, and with it the patient's name."""
    _add_tables(database)
    for (row,) in database.execute("SELECT rowid FROM records WHERE preview IS NOT NULL").fetchall():
        (old,) = database.execute("SELECT preview FROM records WHERE rowid = ?", [row]).fetchone()
        new = None
        with suppress(OSError):  # a damaged picture is made again
            new = upgraded(old)
        database.execute("UPDATE records SET preview = ? WHERE rowid = ?", [new, row])
    database.commit()
    database.execute("VACUUM")
    database.execute(f"PRAGMA user_version = {_VERSION}")
