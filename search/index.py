"""The stored embeddings of videos' frames. It is an SQLite file, so a kill leaves it whole."""

from __future__ import annotations

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..wire import InputError, Options

Vectors = NDArray[np.float32]

VERSION = 1
_APPLICATION = int.from_bytes(b"FLsi")
_PIECE_FRAMES = 1024
_TABLES = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS models (name TEXT PRIMARY KEY, digest TEXT, probe BLOB);
CREATE TABLE IF NOT EXISTS videos (
    id INTEGER PRIMARY KEY, model TEXT REFERENCES models ON DELETE CASCADE, options TEXT, path BLOB,
    size INTEGER, modified INTEGER, places BLOB, UNIQUE (model, options, path));
CREATE TABLE IF NOT EXISTS pieces (
    video INTEGER REFERENCES videos ON DELETE CASCADE, first INTEGER, vectors BLOB,
    PRIMARY KEY (video, first));
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {VERSION};
COMMIT;
"""


def default_path() -> Path:
    """In the user's cache, because a folder of footage is often read-only."""
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(cache, "framelane", "search.sqlite")


@dataclass(frozen=True, slots=True)
class Scores:
    """How well each indexed frame of one video fits a query.

    Attributes:
        places: A row for each frame: its index, its time, and the time up to which it stands.
        values: The cosine of each frame's embedding with the query's.
    """

    places: NDArray[np.float64]
    values: Vectors


class SearchIndex:
    """What one model, asked with one set of options, has made of each video. See `open_index`."""

    def __init__(self, database: sqlite3.Connection, model: str, options: Options) -> None:
        self._database, self._key = database, (model, options.to_query())

    def has_model(self, identity: str) -> bool:
        """Whether what it holds under this name was made by the model with this `identity`."""
        query = "SELECT 1 FROM models WHERE name = ? AND digest = ?"
        return bool(self._database.execute(query, (self._key[0], identity)).fetchone())

    def follow_model(
        self, described: Mapping[str, Any], probe: Vectors, identity: str | None = None
    ) -> bool:
        """Forget what another model of the same name gave. Return whether there was any.

        Args:
            described: The model's answer to `describe`.
            probe: Its embedding of a fixed picture, where `described` cannot tell new weights.
            identity: The model's identity, which is stored in place of those two if it has one.
        """
        model = self._key[0]
        digest = hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()
        query = "SELECT digest, probe FROM models WHERE name = ?"
        known = self._database.execute(query, (model,)).fetchone()
        if known and known[0] == digest and len(known[1]) == probe.nbytes:
            stored = np.frombuffer(known[1], "<f4")
            if np.allclose(stored, probe, rtol=0, atol=1e-3 * np.abs(probe).max(initial=0)):
                with self._database:
                    query = "UPDATE models SET digest = ? WHERE name = ?"
                    self._database.execute(query, (identity or digest, model))
                return False
        with self._database:
            self._database.execute("DELETE FROM models WHERE name = ?", (model,))
            row = (model, identity or digest, probe.astype("<f4").tobytes())
            self._database.execute("INSERT INTO models VALUES (?, ?, ?)", row)
        return known is not None

    def has(self, path: Path, status: os.stat_result) -> bool:
        """Whether the video is indexed as it is now."""
        row = self._row("size, modified", path)
        return bool(row == (status.st_size, status.st_mtime_ns))

    def put(
        self, path: Path, status: os.stat_result, places: NDArray[np.float64], vectors: Vectors
    ) -> None:
        """Store a video whole, in place of any earlier state of it. See `Scores` for `places`."""
        key, units = (*self._key, _real(path)), unit_length(vectors).astype("<f4")
        with self._database as database:
            database.execute(f"DELETE FROM videos WHERE {_IS_VIDEO}", key)
            row = (*key, status.st_size, status.st_mtime_ns, places.astype("<f8").tobytes())
            added = database.execute("INSERT INTO videos VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)
            for first in range(0, len(units), _PIECE_FRAMES):
                piece = (added.lastrowid, first, units[first : first + _PIECE_FRAMES].tobytes())
                database.execute("INSERT INTO pieces VALUES (?, ?, ?)", piece)

    def scores(self, path: Path, query: Vectors) -> Scores:
        """Compare an indexed video's frames with `query`, holding few of them in memory at once."""
        number, places = self._row("id, places", path)
        direction = unit_length(query)
        select = "SELECT vectors FROM pieces WHERE video = ? ORDER BY first"
        values = [
            np.frombuffer(vectors, "<f4").reshape(-1, len(direction)) @ direction
            for (vectors,) in self._database.execute(select, (number,))
        ]
        return Scores(np.frombuffer(places, "<f8").reshape(-1, 3), np.concatenate(values))

    def _row(self, columns: str, path: Path) -> Any:
        select = f"SELECT {columns} FROM videos WHERE {_IS_VIDEO}"
        return self._database.execute(select, (*self._key, _real(path))).fetchone()


_IS_VIDEO = "model = ? AND options = ? AND path = ?"


@contextmanager
def open_index(path: Path, model: str, options: Options) -> Iterator[SearchIndex]:
    """Open the index at `path`, or make it. Any other file there is refused, and left alone."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=60)) as database:
            application, version, tables = database.execute(
                "SELECT *, (SELECT count(*) FROM sqlite_master) "
                "FROM pragma_application_id, pragma_user_version"
            ).fetchone()
            if tables and application != _APPLICATION:
                raise sqlite3.DatabaseError("another program made it")
            if version > VERSION:
                message = f"{path} has format version {version}, and this Framelane reads {VERSION}"
                raise InputError("unsupported", f"{message}; upgrade, or give another --index")
            if not tables:
                database.executescript(_TABLES)
            database.executescript(f"PRAGMA foreign_keys = ON; PRAGMA mmap_size = {2**30};")
            yield SearchIndex(database, model, options)
    except sqlite3.DatabaseError as error:
        message = f"the search index {path} cannot be used ({error})"
        raise InputError("bad_option", f"{message}; give another with --index") from None


def unit_length(vectors: Vectors) -> Vectors:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), np.float32)


def _real(path: Path) -> bytes:
    return os.fsencode(os.path.realpath(path))
