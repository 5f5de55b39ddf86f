"""The store's SQLite file. docs/formats.md describes its tables."""

from __future__ import annotations

import sqlite3
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...client.log import log
from ...common.errors import UserError

VERSION = 1
_APPLICATION = int.from_bytes(b"FLwt")
# Times are milliseconds since 1970.
_TABLES = f"""
BEGIN;
CREATE TABLE events (
    number INTEGER PRIMARY KEY AUTOINCREMENT, event_id TEXT UNIQUE, at INTEGER,
    camera TEXT, label TEXT, fields TEXT, snapshot TEXT, clip TEXT);
CREATE INDEX events_by_time ON events (at);
CREATE INDEX events_by_camera ON events (camera, at);
CREATE INDEX events_by_label ON events (label, at);
CREATE INDEX events_by_both ON events (camera, label, at);
CREATE TABLE deliveries (
    receiver TEXT, event INTEGER, PRIMARY KEY (receiver, event)) WITHOUT ROWID;
CREATE TABLE counts (
    quarter INTEGER, camera TEXT, type TEXT, place TEXT, direction TEXT, label TEXT, count INTEGER,
    PRIMARY KEY (quarter, camera, type, place, direction, label)) WITHOUT ROWID;
CREATE TABLE watched (
    quarter INTEGER, camera TEXT, seconds REAL, PRIMARY KEY (quarter, camera)) WITHOUT ROWID;
CREATE TABLE objects (at INTEGER, camera TEXT, record TEXT);
CREATE INDEX objects_by_time ON objects (at);
CREATE TABLE cameras (name TEXT PRIMARY KEY, state TEXT);
CREATE TABLE files (path TEXT PRIMARY KEY, at INTEGER, bytes INTEGER);
CREATE INDEX files_by_time ON files (at);
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {VERSION};
COMMIT;
"""
_DISK_FAULTS = ("SQLITE_FULL", "SQLITE_IOERR")

Statement = tuple[str, Sequence[Any]]


class Database:
    """One connection, which any thread may use.

    While the disk takes no more, changes wait in an open transaction. Reads see them there, so
    events are still delivered, and `flush` saves them once there is room.

    Attributes:
        error: Why changes are not being saved, or None if they are.

    Raises:
        UserError: The file is damaged, is another program's, or has a newer format.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.RLock()
        self._unsaved: list[Statement] = []
        self.error: str | None = None
        try:
            self._connection = _open_even_if_full(path)
        except sqlite3.Error as error:
            if not error.sqlite_errorname.startswith(_DISK_FAULTS):
                advice = "move it away to start a new one, or set storage.folder"
                raise UserError(f"{path} cannot be used ({error}); {advice}") from None
            self._connection = _open(":memory:")
            self._warn(error, "events are sent but not stored; make room and start again")

    def read(self, query: str, *values: Any) -> list[Any]:
        with self._lock:
            return self._connection.execute(query, values).fetchall()

    def write(self, statements: Iterable[Statement]) -> None:
        """Make these changes, all or none."""
        with self._lock:
            is_waiting, new = bool(self._unsaved), list(statements)
            self._unsaved += new
            self._run(new, commit=not is_waiting)

    def flush(self) -> None:
        """Save the changes that wait, and make all so far safe from a power cut."""
        with self._lock:
            self._connection.rollback()
            # After a checkpoint SQLite writes over its log, which needs no more room.
            with suppress(sqlite3.OperationalError):
                self._connection.execute("PRAGMA wal_checkpoint(PASSIVE)")
            if self._unsaved:
                self._run([], commit=True)

    def close(self) -> None:
        with self._lock:
            self.flush()
            if self._unsaved:
                log.warning("%s: its latest changes are lost, as there was no room", self._path)
            self._connection.close()
            self._connection, self._unsaved = _open(":memory:"), []  # for a thread that is late

    def _run(self, statements: Sequence[Statement], commit: bool) -> None:
        connection = self._connection
        try:
            if not connection.in_transaction:
                connection.execute("BEGIN")
                statements = self._unsaved
            for statement in statements:
                connection.execute(*statement)
            if commit:
                connection.commit()
                self._unsaved = []
                if self.error and self._is_on_disk:
                    self.error = None
                    log.warning("%s is being saved again", self._path)
        except sqlite3.OperationalError as error:
            connection.rollback()
            if commit:
                self._warn(error, "events are still sent, and are stored once it can be")
                self._run([], commit=False)

    @property
    def _is_on_disk(self) -> bool:
        return bool(self.read("SELECT file FROM pragma_database_list")[0][0])

    def _warn(self, error: sqlite3.Error, outcome: str) -> None:
        if not self.error:
            self.error = f"{self._path} cannot be written ({error})"
            log.warning("%s; %s", self.error, outcome)


def _open_even_if_full(path: Path) -> sqlite3.Connection:
    try:
        return _open(path)
    except sqlite3.OperationalError as error:
        if not error.sqlite_errorname.startswith(_DISK_FAULTS):
            raise
    # Sharing it with other programs takes a file of 32 KiB, for which there is no room.
    return _open(path, "EXCLUSIVE")


def _open(path: Path | str, locking: str = "NORMAL") -> sqlite3.Connection:
    connection = sqlite3.connect(path, 1, isolation_level=None, check_same_thread=False)
    try:
        connection.execute(f"PRAGMA locking_mode = {locking}")
        application, version, tables = connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if tables and application != _APPLICATION:
            raise UserError(f"{path} is another program's; set storage.folder to another place")
        if version > VERSION:
            message = f"{path} has format version {version}, and this Framelane reads {VERSION}"
            raise UserError(f"{message}; upgrade, or set storage.folder to another place")
        # With the last two, a transaction touches no disk until it is committed.
        connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; "
            "PRAGMA cache_spill = OFF; PRAGMA temp_store = MEMORY;"
        )
        if not tables:
            connection.executescript(_TABLES)
    except BaseException:
        connection.close()
        raise
    return connection
