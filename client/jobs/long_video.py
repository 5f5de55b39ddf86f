"""Answering one video of any length, with the reply that a single request would give."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ...analysis import Chain, stages_for
from ...analysis.adaptive.checks import Checks
from ...media.body import empty_body
from ...media.decoding import opened
from ...media.reader import Reader
from ...media.windows import plan_inputs, with_defaults
from ...wire import InputError, Limits, Notice, Options, Prediction, Result
from ...wire.errors import CodedError, in_units
from ...wire.limits import THINNED
from ...wire.options import SAMPLING, STAGES
from ..client import Client
from ..http.errors import ServerError
from ..http.retries import on_one_model, policy_for
from .identity import check_identity
from .parts import FrameCutter, GopCutter, Inputs, VideoPart

Ask = Callable[[Path | bytes, Options], Prediction]
OnProgress = Callable[[int, int], object]

_PART_BYTES = 32 * 2**20
_PART_RESULTS = 512
_ANY_NUMBER = Limits(results=sys.maxsize)


class VideoModel:
    """A model or workflow that answers video files, in parts where one request will not do.

    Args:
        ask: Sends one body with its options, and returns the reply.
        describe: Returns the reply to `describe`. It is called again only for another model.
    """

    def __init__(self, ask: Ask, describe: Callable[[], Mapping[str, Any]]) -> None:
        self._ask, self._describe = ask, describe

    @cached_property
    def described(self) -> Mapping[str, Any]:
        """What the model takes and gives."""
        return self._describe()

    @property
    def defaults(self) -> Options:
        """The options that its archive has for what a request leaves open."""
        return Options.parse(self.described.get("defaults") or {})

    def _limit(self, name: str) -> int:
        return int((self.described.get("limits") or {}).get(name) or getattr(Limits(), name))

    @classmethod
    def served(cls, client: Client, name: str, *, workflow: bool = False) -> VideoModel:
        """The model, or with `workflow` the workflow, that `client`'s server has as `name`."""

        def ask(body: Path | bytes, options: Options) -> Prediction:
            return client.predict(name, body, workflow=workflow, **options.given())

        return cls(ask, lambda: client.describe(name, workflow=workflow))

    def answer(
        self, path: Path | bytes, options: Options, on_progress: OnProgress = lambda *_: None
    ) -> Prediction:
        """The reply for a video. It raises what `Client.predict` does.

        Args:
            path: The file. Bytes, and files of other kinds, go in one request as they are.
            options: What to ask. The archive's defaults fill in the rest.
            on_progress: After each part, is given how many results there are and will be.
        """
        return on_one_model(lambda: self._answer(path, options, on_progress))

    def forget(self) -> None:
        """Ask for the description again when it is next needed."""
        vars(self).pop("described", None)

    def _answer(self, path: Path | bytes, options: Options, on_progress: OnProgress) -> Prediction:
        if isinstance(path, bytes) or not path.is_file():
            return self._ask(path, options)
        if not (size := path.stat().st_size):
            raise empty_body()  # with prompts, the server would take it as asking about the texts
        # A small file is not worth the round trip of asking for the limit.
        if size > _PART_BYTES and size > self._limit("request_bytes"):
            limit = f"the limit request_bytes ({in_units(self._limit('request_bytes'))})"
            message = f"the file is {in_units(size)}, past {limit}; send less, or raise the limit"
            refusal: CodedError = InputError("too_large", message)
        else:
            try:
                reply = self._ask(path, options)
            except CodedError as error:
                if not policy_for(error).split:
                    raise
                refusal = error
            else:
                thinned = _thinning_of(reply)
                if not thinned or reply.source.kind != "video" or self.described.get("own_stages"):
                    return reply
                refusal = thinned
        return self._answer_in_parts(path, options, refusal, on_progress)

    def _answer_in_parts(
        self, path: Path, options: Options, refusal: CodedError, on_progress: OnProgress
    ) -> Prediction:
        """Like `answer`, for a file that got `refusal`. That is raised if it cannot be cut."""
        with opened(path, None, _ANY_NUMBER) as reader:
            if reader.source.kind != "video":
                raise refusal
            if self.described.get("own_stages"):
                reason = "its handler has stages of its own, which must see a video whole"
                message = f"{refusal.message.partition('; ')[0]}, and {reason}"
                raise InputError("too_large", f"{message}; raise the limit, or split the video")
            options = with_defaults(options, reader, self.defaults)
            length = self.described.get("clip_frames")
            inputs = plan_inputs(reader, options, length, _ANY_NUMBER)
            # The stages run here. The server still hears of those that this model cannot feed,
            # so that it refuses them as it would in one request.
            here = [name for name in STAGES if name in self.described.get("options", ())]
            stages = Chain(stages_for(**{name: getattr(options, name) for name in here}))
            stages.start((reader.source.height or 1, reader.source.width or 1))
            each = options.without(*SAMPLING, *here, "window", "hop", "stream")
            if any(getattr(self.defaults, name) for name in here):
                each = replace(each, track=False, segments=False)
            each = replace(each, window=length, hop=length)

            slots = sorted(range(len(inputs)), key=lambda slot: inputs[slot][0])
            found: dict[int, Result | None] = {}
            checks, ordered = Checks(), [inputs[slot] for slot in slots]
            for results in self._in_parts(path, reader, ordered, each, checks):
                for result in results:
                    found[slots[len(found)]] = result and stages.update(result)
                on_progress(len(found), len(slots))
            slot, last = next((slot, each) for slot, each in reversed(found.items()) if each)
            found[slot] = replace(last, events=[*last.events, *stages.finish()])
            results = [result for slot in range(len(slots)) if (result := found[slot])]
            if results[0].error and all(result.error for result in results):
                raise InputError.from_notice(results[0].error)
            summary = stages.summary() | (checks.summary() if checks.frames else {})
            return Prediction(
                model=self.described["model"],
                source=reader.source,
                results=results,
                warnings=[*reader.warnings, *stages.warnings()],
                summary=summary or None,
                identity=self.described.get("identity"),
            )

    def is_fault_of(self, path: Path, options: Options) -> bool:
        """Whether the video at `path` lacks the frames that `options` choose."""
        try:
            with opened(path, None, None) as reader:
                reader.choose(with_defaults(options, reader, self.defaults))
        except InputError:
            return True
        return False

    def _in_parts(
        self, path: Path, reader: Reader, inputs: Inputs, options: Options, checks: Checks
    ) -> Iterator[Sequence[Result | None]]:
        """The results of each part, with None for a frame that `auto_rate` left out.

        Parts are GOPs for as long as that works, and then frames.
        """
        results: Sequence[Result | None]
        most, done = min(_PART_RESULTS, self._limit("results")), 0
        most_bytes = min(_PART_BYTES, int(0.9 * self._limit("request_bytes")))
        with ExitStack() as stack:
            cutter: GopCutter | FrameCutter = GopCutter(path, reader, stack)
            while done < len(inputs):
                part = cutter.cut(inputs[done : done + most], most_bytes)
                if isinstance(part, Result):
                    results = [_failed(reader, inputs[done], options, part.error)]
                else:
                    try:
                        results = self._send(reader, part, options, checks) if part else []
                    except CodedError as error:
                        if not part or not policy_for(error).split:
                            raise
                        if len(part.inputs) > 1:
                            most = len(part.inputs) // 2
                            continue
                        if not part.indices or isinstance(error, ServerError):
                            raise
                        results, most = [], min(_PART_RESULTS, self._limit("results"))
                if not results:
                    cutter = FrameCutter(reader, inputs[done:], stack)
                done += len(results)
                yield results

    def _send(
        self, reader: Reader, part: VideoPart, options: Options, checks: Checks
    ) -> Sequence[Result | None]:
        """A result for each input of a part, or none if its GOPs must be sent as frames."""
        try:
            reply = self._ask(part.body, replace(options, indices=part.indices))
        except InputError as error:
            if error.code == "kills_worker":  # Each later part might cost more workers.
                raise
            if error.code == "too_large" or (error.code == "bad_option" and not part.indices):
                raise
            # A request fails as a whole only if each of its frames does.
            failed = (_failed(reader, each, options, error.notice) for each in part.inputs)
            return [] if part.indices else list(failed)
        try:
            check_identity(reply.model, reply.identity, self.described)
        except ServerError:
            self.forget()
            raise
        if (thinned := _thinning_of(reply)) and len(part.inputs) > 1:
            raise thinned
        if len(reply.results) != len(part.inputs) and not options.auto_rate:
            counts = f"{len(reply.results)} results for {len(part.inputs)} inputs"
            message = f"{reply.model} gave {counts}, so a video's parts cannot be joined"
            raise InputError("too_large", f"{message}; raise its limits, or split the video")
        if reply.summary is not None and reply.summary.keys() != {"adaptive"}:
            message = f"a model in {reply.model} follows each part of a long video by itself"
            way = "take track, lines, zones and segments out of its defaults, and ask for them"
            raise InputError("too_large", f"{message}; {way}")
        if part.indices and _shows_the_cut(reply, reader):
            return []
        if reply.summary:
            checks.add_part(reply.summary["adaptive"])
        for warning in reply.warnings:
            if warning not in reader.warnings:
                reader.warnings.append(warning)
        results: Sequence[Result | None] = reply.results
        if options.auto_rate:
            answered = {result.index: result for result in reply.results}
            results = [answered.get(i) for i in part.indices or (at for [at] in part.inputs)]
        pairs = zip(results, part.inputs, strict=True)
        return [result and _placed(result, reader, at, options) for result, at in pairs]


def _thinning_of(reply: Prediction) -> InputError | None:
    """The warning that the reply has too few frames because of a limit, as an error."""
    warnings = (warning for warning in reply.warnings if warning.code == THINNED)
    return next((InputError("too_large", warning.message) for warning in warnings), None)


def _shows_the_cut(reply: Prediction, reader: Reader) -> bool:
    """Whether the reply for some GOPs may differ from the one that they would get in their video.

    They are numbered and timed from 0, which would show in a message about damage, and perhaps in
    the fields of a custom handler. And a video that changes size is answered at its first size.
    """
    part, whole = reply.source, reader.source
    return (
        (part.height, part.width) != (whole.height, whole.width)
        or any(warning.code in ("damaged", "skipped") for warning in reply.warnings)
        or any(result.error or result.extra for result in reply.results)
    )


def _placed(result: Result, reader: Reader, positions: Sequence[int], options: Options) -> Result:
    """The result with the numbers and times that its frames have in the whole video."""
    times = reader.timeline.times or ()
    start, end = (times[at] if at < len(times) else None for at in (positions[0], positions[-1]))
    result = replace(result, index=positions[0], time=start)
    if options.window:
        return replace(result, start=start, end=end, indices=list(positions))
    return result


def _failed(
    reader: Reader, positions: Sequence[int], options: Options, error: Notice | None
) -> Result:
    return _placed(Result(index=0, error=error), reader, positions, options)
