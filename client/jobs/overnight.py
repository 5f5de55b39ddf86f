"""The overnight job: a reply file for each of many videos, in a run that can be taken up again."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path
from typing import Any

from ...analysis.attributes import Attribute
from ...common.console import note, warn
from ...common.output_files import OutputFile, OutputFiles, head_of, remove_drafts
from ...media.decoding import opened
from ...media.windows import with_defaults
from ...wire import InputError, Notice, Options, Prediction
from ...wire.results import to_json
from ..attributes.questions import MISSING
from ..http.retries import on_one_model
from ..outputs.printing import in_brief
from ..uploads.long_video import OnProgress
from .ledger import JobLedger, LedgerEntry, digest_of, open_ledger
from .runner import JobModel, run_each

# These say what is wrong with a file, so it is not sent again until something changes.
_FILE_FAILED = ("damaged", "no_frames", "unsupported")
_ERROR = b'{"error":'

# A new reply, or the error from this run or an earlier one, or None if the stored reply holds.
Outcome = Prediction | Notice | None


@dataclass(slots=True)
class _Video:
    """A video, the file for its reply or why it can have none, and what the two are like now."""

    name: str
    path: Path
    file: OutputFile | Notice
    entry: LedgerEntry | None = None
    is_unnamed: bool = False


class OvernightJob:
    """Writes the reply for each video to a folder, unless the one that is there still holds.

    Args:
        model: What answers the videos.
        options: What is asked of each.
        ledger: That of the folder, from `open_ledger`.
        attributes: What second models are to say of each object.
        names_sources: Whether a new reply has its video's path as `source.name`.
    """

    def __init__(
        self,
        model: JobModel,
        options: Options,
        ledger: JobLedger,
        attributes: Mapping[str, Attribute] | None = None,
        names_sources: bool = False,
    ) -> None:
        self._model, self._options, self._ledger = model, options, ledger
        self._names_sources = names_sources
        self._attributes = {name: each.to_dict() for name, each in (attributes or {}).items()}
        self._others = [JobModel(model.client, each.model) for each in (attributes or {}).values()]
        self._question = self._question_for(model.description.identity)
        # Whether the model has shown, by one reply, that it made those whose entries lack its
        # identity. None until there has been such an entry.
        self._is_proven: bool | None = None
        self._swept = {ledger.folder}

    def run(self, videos: Mapping[str, Path]) -> Iterator[tuple[str, Outcome]]:
        """Bring each video's reply up to date. `videos` is what `find_videos` gives.

        Raises:
            InputError: An option is wrong, whatever the video.
            ServerError: The server is gone or will not answer, or the model was replaced.
            OSError: A reply cannot be written.
        """
        items = (_Video(name, path, self._output(name, path)) for name, path in videos.items())
        for video, answer in run_each(
            items, self._ask, total=len(videos), name_of=attrgetter("name"), misfits=self._misfits
        ):
            yield video.name, self._store(video, answer)
        for model in (self._model, *self._others):
            model.check_unchanged()

    def _ask(self, video: _Video, on_progress: OnProgress) -> Prediction | None:
        """A new reply, or None if none is needed."""
        if isinstance(video.file, Notice):
            return None
        # The file is measured first, so one that grows meanwhile is answered again next time.
        entry = video.entry = self._entry(video.name, video.path, video.file)
        known = self._ledger.entries.get(video.name)
        video.is_unnamed = known == replace(entry, question=self._question_for(None))
        if self._is_proven if video.is_unnamed else known == entry:
            if known != entry:
                self._ledger.add(entry)
            return None
        try:
            reply = self._model.predict(
                video.path, self._options, on_progress, attributes=self._attributes or None
            )
        except OSError:
            video.entry = None  # so that the next run tries it again
            raise
        if any(warning.code == MISSING for warning in reply.warnings):
            video.entry = None
        return named(reply, video.path) if self._names_sources else reply

    def _store(self, video: _Video, answer: Outcome) -> Outcome:
        file, entry = video.file, video.entry
        if isinstance(file, Notice):
            return file
        if answer is None:
            return _error_in(file)
        answer, reply = _encoded(answer)
        written = hashlib.sha256(reply).hexdigest()
        if (
            entry
            and video.is_unnamed
            and self._is_proven is None
            and isinstance(answer, Prediction)
        ):
            self._is_proven = written == entry.reply
            answer = None if self._is_proven else answer
        if not file.has_earlier:
            file.target.unlink(missing_ok=True)  # an empty file would be filled bit by bit
        if not file.has_earlier or digest_of(file.path) != written:
            file.write(reply, keep=file.has_earlier and not _error_in(file))
        if entry and (not isinstance(answer, Notice) or answer.code in _FILE_FAILED):
            self._ledger.add(replace(entry, reply=written))
        return answer

    def _misfits(self, video: _Video) -> bool:
        """Whether it lacks the frames that the options choose."""
        try:
            with opened(video.path, None, None) as reader:
                defaults = self._model.description.defaults
                reader.choose(with_defaults(self._options, reader, defaults))
        except InputError:
            return True
        return False

    def _question_for(self, identity: str | None) -> str:
        model = identity or self._model.without_identity()
        asked: list[object] = [model, self._options.to_query()]
        if self._others:
            asked += [
                list(self._attributes.items()),
                [m.description.identity for m in self._others],
            ]
        question = json.dumps(asked, sort_keys=True)
        return hashlib.sha256(question.encode()).hexdigest()

    def _output(self, name: str, video: Path) -> OutputFile | Notice:
        path = reply_path(self._ledger.folder, name)
        if path.parent not in self._swept:
            path.parent.mkdir(parents=True, exist_ok=True)
            remove_drafts(path.parent)
            self._swept.add(path.parent)
        try:
            file = OutputFiles([video], note).add(path, "the reply")
        except InputError as error:
            return error.notice
        return file.refusal("is not a file").notice if file.is_stream else file

    def _entry(self, name: str, video: Path, file: OutputFile) -> LedgerEntry:
        """The entry that the video and its reply have now. A file that was only touched or copied
        has its new time noted."""
        status, known = video.stat(), self._ledger.entries.get(name)
        stamp = (status.st_size, status.st_mtime_ns)
        is_untouched = known and (known.size, known.modified) == stamp
        entry = LedgerEntry(
            video=name,
            size=status.st_size,
            modified=status.st_mtime_ns,
            content=known.content if known and is_untouched else digest_of(video),
            question=self._question,
            reply=digest_of(file.path) if file.has_earlier else "",
        )
        if known and not is_untouched and known.content == entry.content:
            self._ledger.add(replace(known, modified=entry.modified))
        return entry


def run_job(
    folder: Path, videos: Mapping[str, Path], new_job: Callable[[JobLedger], OvernightJob]
) -> dict[str, Any]:
    """Answer every video with one model, and print a line for each that was done now.

    `new_job` is called again if the model is replaced. The result is what `--json` prints.
    """
    answered, failed = set[str](), dict[str, Any]()

    def go_through_all() -> None:
        if answered or failed:
            note("the model was replaced, so the videos that the earlier one answered go again")
        failed.clear()
        for number, (name, outcome) in enumerate(new_job(ledger).run(videos), 1):
            place = f"[{number}/{len(videos)}] {name}"
            if isinstance(outcome, Notice):
                failed[name] = outcome.to_dict()
                note(f"{place}: failed: {outcome.code}: {outcome.message}")
            elif outcome:
                answered.add(name)
                note(f"{place}: {in_brief(outcome)}")
                for warning in outcome.warnings:
                    warn(warning)

    with open_ledger(folder) as ledger:
        on_one_model(go_through_all)
    return {
        "answered": [name for name in videos if name in answered and name not in failed],
        "unchanged": [name for name in videos if name not in answered and name not in failed],
        "failed": failed,
    }


def reply_path(folder: Path, name: str) -> Path:
    """Where a job in `folder` keeps the reply for the video that it calls `name`."""
    return folder / f"{name}.json"


def named(reply: Prediction, path: Path) -> Prediction:
    """The reply with the name that its source has in tables."""
    return replace(reply, source=replace(reply.source, name=str(path)))


def _encoded(answer: Prediction | Notice) -> tuple[Outcome, bytes]:
    """The outcome as its file holds it, and that file's bytes."""
    if isinstance(answer, Prediction):
        try:
            return answer, to_json(answer.to_dict()) + b"\n"
        except ValueError:
            answer = Notice("internal", "the model gave NaN or infinity, which JSON cannot hold")
    return answer, to_json({"error": answer.to_dict()}) + b"\n"


def _error_in(file: OutputFile) -> Notice | None:
    """The error that a reply file holds, if it holds one of ours."""
    if not head_of(file.path).startswith(_ERROR):
        return None
    try:
        return Notice.from_dict(json.loads(file.path.read_bytes())["error"])
    except (LookupError, TypeError, ValueError):
        return None
