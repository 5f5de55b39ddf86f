"""The overnight job: a reply file for each of many videos, in a run that can be taken up again."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from ...common.output_files import OutputFile, OutputFiles, head_of, remove_drafts
from ...wire import InputError, Notice, Options, Prediction
from ...wire.errors import CodedError
from ...wire.results import to_json
from ..http.retries import policy_for
from .identity import without_identity
from .ledger import JobLedger, LedgerEntry, digest_of
from .long_video import OnProgress, VideoModel

# These say what is wrong with a file, so it is not sent again until something changes.
_FILE_FAILED = ("damaged", "no_frames", "unsupported")
_ERROR = b'{"error":'


@dataclass(frozen=True, slots=True)
class VideoOutcome:
    """What became of one video.

    Attributes:
        prediction: The reply, if this run got one.
        error: Why there is no reply, from this run or an earlier one.
    """

    prediction: Prediction | None = None
    error: Notice | None = None


class OvernightJob:
    """Writes the reply for each video to `folder`, unless the one that is there still holds.

    Args:
        model: What answers the videos.
        options: What is asked of each.
        folder: Where the replies go.
        ledger: That folder's ledger, from `open_ledger`.
        notify: Is given a sentence whenever an earlier reply is kept under another name.
    """

    def __init__(
        self,
        model: VideoModel,
        options: Options,
        folder: Path,
        ledger: JobLedger,
        notify: Callable[[str], object],
    ) -> None:
        self._model, self._options, self._folder = model, options, folder
        self._ledger, self._notify = ledger, notify
        self._question = self._question_for(model.described.get("identity"))
        self._has_met_another = False
        # Whether the model has shown, by one reply, that it made those whose entries lack its
        # identity. None until there has been such an entry.
        self._is_proven: bool | None = None
        self._swept = {folder}

    def do(self, name: str, video: Path, on_progress: OnProgress) -> VideoOutcome:
        """Bring one video's reply up to date.

        Args:
            name: What `find_videos` calls it.
            video: Its file.
            on_progress: As for `VideoModel.answer`.

        Raises:
            InputError: An option is wrong, whatever the video.
            ServerError: The server is gone or will not answer.
            OSError: The reply cannot be written.
        """
        try:
            file = self._output(name, video)
        except InputError as error:
            return VideoOutcome(error=error.notice)
        entry = None
        try:
            # The file is measured first, so one that grows meanwhile is answered again next time.
            entry = self._entry(name, video, file)
            known = self._ledger.entries.get(name)
            is_unnamed = known == replace(entry, question=self._question_for(None))
            if (is_unnamed and self._is_proven) or (known == entry and not is_unnamed):
                if known != entry:
                    self._ledger.add(entry)
                return VideoOutcome(error=_error_in(file))
            outcome = self._ask(video, on_progress)
            if is_unnamed and self._is_proven is None and outcome.prediction:
                self._is_proven = hashlib.sha256(_encoded(outcome)[1]).hexdigest() == entry.reply
                if self._is_proven:
                    self._ledger.add(entry)
                    return VideoOutcome()
        except OSError as error:
            entry = None
            message = f"{name} cannot be read: {error.strerror}"
            outcome = VideoOutcome(error=Notice("damaged", message))
        outcome, reply = _encoded(outcome)
        written = hashlib.sha256(reply).hexdigest()
        if not file.has_earlier:
            file.target.unlink(missing_ok=True)  # an empty file would be filled bit by bit
        if not file.has_earlier or digest_of(file.path) != written:
            file.write(reply, keep=file.has_earlier and not _error_in(file))
        if entry and (outcome.error is None or outcome.error.code in _FILE_FAILED):
            self._ledger.add(replace(entry, question=self._question, reply=written))
        return outcome

    def must_go_again(self) -> bool:
        """Whether the model was replaced since the last call, so that some replies are stale."""
        self._model.forget()
        self._follow(self._model.described.get("identity"))
        has_met_another, self._has_met_another = self._has_met_another, False
        return has_met_another

    def _follow(self, identity: str | None) -> None:
        if identity and (question := self._question_for(identity)) != self._question:
            self._question, self._has_met_another, self._is_proven = question, True, None
            self._model.forget()

    def _question_for(self, identity: str | None) -> str:
        model = identity or without_identity(self._model.described)
        question = json.dumps([model, self._options.to_query()], sort_keys=True)
        return hashlib.sha256(question.encode()).hexdigest()

    def _output(self, name: str, video: Path) -> OutputFile:
        path = self._folder / f"{name}.json"
        if path.parent not in self._swept:
            path.parent.mkdir(parents=True, exist_ok=True)
            remove_drafts(path.parent)
            self._swept.add(path.parent)
        file = OutputFiles([video], self._notify).add(path, "the reply")
        if file.is_stream:
            raise file.refusal("is not a file")
        return file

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

    def _ask(self, video: Path, on_progress: OnProgress) -> VideoOutcome:
        try:
            reply = self._model.answer(video, self._options, on_progress)
        except CodedError as error:
            if policy_for(error).fatal:
                raise
            if error.code == "bad_option" and not self._model.is_fault_of(video, self._options):
                raise
            return VideoOutcome(error=Notice(error.code, error.message, error.node))
        self._follow(reply.identity)
        return VideoOutcome(reply)


def _encoded(outcome: VideoOutcome) -> tuple[VideoOutcome, bytes]:
    """The outcome as its file holds it, and that file's bytes."""
    error = outcome.error
    if outcome.prediction:
        try:
            return outcome, to_json(outcome.prediction.to_dict()) + b"\n"
        except ValueError:
            error = Notice("internal", "the model gave NaN or infinity, which JSON cannot hold")
    assert error
    return VideoOutcome(error=error), to_json({"error": error.to_dict()}) + b"\n"


def _error_in(file: OutputFile) -> Notice | None:
    """The error that a reply file holds, if it holds one of ours."""
    if not head_of(file.path).startswith(_ERROR):
        return None
    try:
        return Notice.from_dict(json.loads(file.path.read_bytes())["error"])
    except (LookupError, TypeError, ValueError):
        return None
