"""Telling cheaply whether files have changed."""

from pathlib import Path

# Which files these are and when they were written, which is cheaper to find than their digests.
Stamp = tuple[tuple[int, int, int] | None, ...]


def stamp_of(files: list[Path]) -> Stamp:
    def one(path: Path) -> tuple[int, int, int] | None:
        try:
            facts = path.stat()
        except OSError:
            return None
        return facts.st_ino, facts.st_size, facts.st_ctime_ns

    return tuple(map(one, files))
