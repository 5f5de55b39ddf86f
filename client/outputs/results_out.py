"""The file that a stream's results go to, begun anew or carried on from an earlier run."""

from __future__ import annotations

import io
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from ...common.output_files import OutputFile, naming
from ...wire import Box, InputError, Label, Result
from ..flow.records import Resumed
from ..flow.stages import CLOSING
from .run_note import ANOTHER_MODEL, RunNote, cannot_resume
from .stored import NotResults, Stored, read_csv, read_json_lines
from .writers import CSV_HEADER, csv_rows, json_line


class _Entry(NamedTuple):
    """Where a stored result is in the file, and what it takes to tell whether it stays."""

    start: int
    end: int
    frame: int
    is_good: bool
    is_clip: bool


class ResultsOut:
    """A file of results: CSV if its name ends in .csv, and else JSON Lines.

    The file is left as it is until the first result is written.

    Args:
        output: The file.
        note: How this run's results are made.
    """

    def __init__(self, output: OutputFile, note: RunNote) -> None:
        self._output, self._note = output, note
        self._is_csv = output.path.suffix.lower() == ".csv"
        self._header = CSV_HEADER if self._is_csv else ""
        self._open = ExitStack()
        self._open.callback(output.close)
        self._earlier: IO[bytes] | None = None
        # Where no note names the earlier model, the result that is made again shows if it is this.
        self._to_repeat: dict[str | None, Result] = {}
        self._noted: set[tuple[str | None, int]] = set()
        self._kept: list[_Entry] = []

    def resume(self, sources: Collection[str]) -> dict[str, Resumed]:
        """Read what an earlier run wrote, and say where each of these sources carries on."""
        output = self._output
        if output.is_stream:
            raise InputError("bad_option", f"--resume needs a file, and {output.path} is not one")
        if not output.has_earlier:
            return {}
        earlier = self._open.enter_context(output.target.open("rb"))
        entries: dict[str, list[_Entry]] = {}
        try:
            for result, start, end in self._read(earlier, sources):
                if result.source is None or result.source not in sources:
                    raise NotResults(f"it has results for {result.source}, which is not a source")
                is_good = not result.error and result.extra.get(CLOSING) is not True
                entry = _Entry(start, end, result.index, is_good, result.indices is not None)
                entries.setdefault(result.source, []).append(entry)
        except NotResults as error:
            raise cannot_resume(output.path, str(error)) from None
        if not entries:
            return {}
        is_same_model = self._note.check()
        self._earlier, resumed = earlier, {}
        for name, own in entries.items():
            if found := _split(own):
                kept, frame = found
                self._kept += kept
                if not is_same_model:
                    last = [entry for entry in own if entry.is_good][-1:]
                    self._to_repeat[name] = next(self._replay(name, last))
                replay = partial(self._replay, name, kept)
                refusal = partial(cannot_resume, output.path)
                resumed[name] = Resumed([entry.frame for entry in kept], frame, replay, refusal)
        return resumed

    def write(self, result: Result) -> None:
        """Add one result, and flush it."""
        output, text = self._output, (csv_rows if self._is_csv else json_line)(result)
        if self._earlier and not output.is_begun:
            if not self._repeats_the_last(result):
                raise cannot_resume(output.path, ANOTHER_MODEL, "leave out --resume")
            with naming(output.path):
                self._cut_back(self._earlier)
        output.append(text if output.is_begun else self._header + text)
        # A source's size is known from its first good result on, and a model may be replaced.
        state = (None if result.error else result.source, len(self._note.identities))
        if state not in self._noted and not output.is_stream:
            self._noted.add(state)
            self._note.write(is_resumed=self._earlier is not None)

    def finish(self) -> None:
        """End a run that went well. If it found nothing, no older result passes for its own."""
        if not (self._output.is_begun or self._earlier):
            self._output.append(self._header)

    def close(self) -> None:
        self._open.close()

    def _repeats_the_last(self, result: Result) -> bool:
        stored = self._to_repeat.get(result.source)
        if stored is None or result.error or stored.index != result.index:
            return True
        # The stored one may have lost its later rows, so only the best findings are compared.
        then, now = _best_of(stored), _best_of(result)
        pairs = zip(then, now, strict=False)
        is_alike = all(a.label == b.label and abs(a.score - b.score) < 0.1 for a, b in pairs)
        return len(then) == len(now) and is_alike

    def _cut_back(self, earlier: IO[bytes]) -> None:
        """Leave only the kept results in the file, by a draft, so that a kill loses nothing.

        The draft is renamed and never copied, since the stages have yet to read from `earlier`.
        """
        target = self._output.target
        descriptor, draft = tempfile.mkstemp(prefix=".framelane-", dir=target.parent)
        try:
            with open(descriptor, "wb") as file:
                file.write(self._header.encode())
                file.writelines(_bytes_of(entry, earlier) for entry in sorted(self._kept))
                file.flush()
                os.fsync(descriptor)
            shutil.copymode(target, draft)
            os.replace(draft, target)
            self._output.is_begun = True
        finally:
            Path(draft).unlink(missing_ok=True)

    def _read(
        self, file: IO[bytes], sources: Collection[str], is_whole: bool = True
    ) -> Iterator[Stored]:
        return read_csv(file, sources, is_whole) if self._is_csv else read_json_lines(file)

    def _replay(self, name: str, entries: Sequence[_Entry]) -> Iterator[Result]:
        assert self._earlier
        for entry in entries:
            piece = io.BytesIO(_bytes_of(entry, self._earlier))
            yield next(self._read(piece, [name], is_whole=False))[0]


def _best_of(result: Result) -> Sequence[Box | Label]:
    return (result.boxes or result.labels or [])[:1]


def _split(entries: list[_Entry]) -> tuple[list[_Entry], int] | None:
    """The results of one source that stay, and the frame to go on from. None if none was good.

    The last good result is made again. It may lack rows, or hold the events that closed the run.
    """
    last = next((at for at in reversed(range(len(entries))) if entries[at].is_good), None)
    if last is None:
        return None
    frame = entries[last].frame
    # A frame that failed inside a clip is written before that clip, and will be read again.
    return [e for e in entries[:last] if e.frame < frame or not entries[last].is_clip], frame


def _bytes_of(entry: _Entry, file: IO[bytes]) -> bytes:
    file.seek(entry.start)
    return file.read(entry.end - entry.start)
