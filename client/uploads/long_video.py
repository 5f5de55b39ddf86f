"""Answering one video of any length, with the reply that a single request would give."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property

from ...analysis.adaptive.checks import Checks
from ...analysis.replay import through_stages
from ...media.body import Body
from ...media.opening import open_reader
from ...media.reader import Budget, Reader
from ...media.threads import default_threads
from ...media.video.gops import CannotCut
from ...media.windows import plan_inputs, with_defaults
from ...wire import InputError, Limits, Notice, Options, Prediction, Result
from ...wire.description import Description
from ...wire.errors import CodedError
from ...wire.limits import THINNED, Deadline
from ...wire.options import STAGES
from ..flow.model_facts import for_each_request
from ..http.connection import Connection, Target
from ..http.errors import Aborted, ServerError
from ..http.retries import check_identity, policy_for, retried
from .parts import FrameCutter, Inputs, PacketCutter, VideoPart

# It is given how many results there are so far, and how many there will be.
OnProgress = Callable[[int, int], object]

_PART_BYTES = 32 * 2**20
_PART_RESULTS = 512
ANY_LENGTH = Limits(results=sys.maxsize, video_frames=sys.maxsize)


def open_whole(body: Body, connection: Connection) -> Reader:
    """A reader for a body of any length, which stops decoding once `connection` is aborted."""
    return open_reader(body, Budget(ANY_LENGTH, default_threads(), _UntilAborted(connection)))


class _UntilAborted(Deadline):
    def __init__(self, connection: Connection) -> None:
        super().__init__(ANY_LENGTH.seconds)
        self._connection = connection

    def check(self) -> None:
        if self._connection.is_aborted:
            raise Aborted
        super().check()


class Upload:
    """One body on its way to one model: whole, or in parts if it is a video past the limits."""

    def __init__(
        self, connection: Connection, target: Target, body: Body, on_progress: OnProgress | None
    ) -> None:
        self._connection, self._target, self._body = connection, target, body
        self._on_progress = on_progress

    @cached_property
    def _model(self) -> Description:
        return Description.from_dict(retried(lambda: self._connection.describe(self._target)))

    def _ask(self, body: Body, options: Options) -> Prediction:
        return retried(lambda: self._connection.predict(self._target, body, options))

    def answer(self, options: Options) -> Prediction:
        """The reply. It raises `model_replaced` if two models have answered its parts."""
        try:
            reply = self._ask_whole(options)
        except CodedError as error:
            if not policy_for(error).split:
                raise
            refusal = error
        else:
            thinned = _thinning_of(reply)
            if not thinned or reply.source.kind != "video" or self._model.own_stages:
                return reply
            refusal = thinned
        try:
            reader = open_whole(self._body, self._connection)
        except InputError as error:
            is_to_blame = error.code == "damaged" and isinstance(refusal, InputError)
            raise (error if is_to_blame else refusal) from None
        if reader.source.kind != "video":
            raise refusal
        if self._model.own_stages:
            reason = "its handler has stages of its own, which must see a video whole"
            message = f"{refusal.message.partition('; ')[0]}, and {reason}"
            raise InputError("too_large", f"{message}; raise the limit, or split the video")
        return self._answer_in_parts(reader, options)

    def _ask_whole(self, options: Options) -> Prediction:
        # A small body is not worth the round trip of asking for the limit.
        if self._body.size > _PART_BYTES:
            advice = "send less, or raise the limit"
            self._model.limits.check_bytes("request_bytes", self._body.size, "the input", advice)
        return self._ask(self._body, options)

    def _answer_in_parts(self, reader: Reader, options: Options) -> Prediction:
        model, length = self._model, self._model.clip_frames
        options = with_defaults(options, reader, model.defaults)
        inputs = plan_inputs(reader, options, length, ANY_LENGTH)
        # The stages run here. The server still hears of those that this model cannot feed,
        # so that it refuses them as it would in one request.
        unfed = {name: getattr(options, name) for name in STAGES if name not in model.options}
        each = for_each_request(options, model.defaults)
        each = replace(each, **unfed, window=length, hop=length, stream=False)

        slots = sorted(range(len(inputs)), key=lambda slot: inputs[slot][0])
        found: list[Result | None] = []
        checks = Checks()
        for part in self._in_parts(reader, [inputs[slot] for slot in slots], each, checks):
            found += part
            if self._on_progress:
                self._on_progress(len(found), len(slots))
        by_slot = dict(zip(slots, found, strict=True))
        results = [result for slot in range(len(slots)) if (result := by_slot[slot])]
        if results[0].error and all(result.error for result in results):
            raise InputError.from_notice(results[0].error)
        joined = Prediction(
            model=model.model,
            source=reader.source,
            results=results,
            warnings=reader.warnings,
            identity=model.identity,
        )
        staged = through_stages(joined, options.without(*unfed))
        summary = (staged.summary or {}) | (checks.summary() if checks.frames else {})
        return replace(staged, summary=summary or None)

    def _in_parts(
        self, reader: Reader, inputs: Inputs, options: Options, checks: Checks
    ) -> Iterator[Sequence[Result | None]]:
        """The results of each part, with None for a frame that `auto_rate` left out.

        Parts are GOPs for as long as that works, and then frames.
        """
        results: Sequence[Result | None]
        limits = self._model.limits
        most, done = min(_PART_RESULTS, limits.results), 0
        most_bytes = min(_PART_BYTES, int(0.9 * limits.request_bytes))
        with ExitStack() as stack:
            cutter: PacketCutter | FrameCutter | None = None
            with suppress(CannotCut):
                cutter = PacketCutter(reader, stack)
            while done < len(inputs):
                part = cutter and cutter.cut(inputs[done : done + most], most_bytes)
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
                        results, most = [], min(_PART_RESULTS, limits.results)
                if not results:
                    cutter = FrameCutter(reader, inputs[done:], stack)
                done += len(results)
                yield results

    def _send(
        self, reader: Reader, part: VideoPart, options: Options, checks: Checks
    ) -> Sequence[Result | None]:
        """A result for each input of a part, or none if its GOPs must be sent as frames."""
        try:
            reply = self._ask(Body(part.body), replace(options, indices=part.indices))
        except InputError as error:
            if error.code == "kills_worker":  # Each later part might cost more workers.
                raise
            if error.code == "too_large" or (error.code == "bad_option" and not part.indices):
                raise
            # A request fails as a whole only if each of its frames does.
            failed = (_failed(reader, each, options, error.notice) for each in part.inputs)
            return [] if part.indices else list(failed)
        check_identity(reply.identity, self._model)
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
