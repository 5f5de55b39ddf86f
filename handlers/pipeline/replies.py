"""Gathering one request's results into a reply that the server can carry."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import replace

from ...analysis import Stage
from ...analysis.hindsight import Hindsight
from ...media.reader import Reader
from ...wire import InputError, Notice, Result, Source, codec
from ...wire.errors import in_units
from ...wire.results import Rectangle, to_json
from .messages import Reply, split_name
from .stages import StageRunner
from .upload import batch_of
from .workflow_results import Fields, combine

JSON_LINES = "application/x-ndjson"
_LEFT_OUT: tuple[Fields, bytes] = ({}, b"")


def check_reply_size(size: int, limit: int, advice: str) -> None:
    """TorchServe kills a worker whose reply is too large, so one is never sent."""
    if size > limit:
        message = f"the reply would pass the server's limit max_response_size ({in_units(limit)})"
        raise InputError("too_large", f"{message}; {advice}")


def text_reply(
    name: str, texts: Sequence[str], embeddings: Sequence[list[float]], warnings: Sequence[Notice]
) -> Reply:
    """The reply to a request that has prompts and no frames: the embedding of each."""
    results = [
        {"index": index, "time": None, "text": text, "embedding": embedding}
        for index, (text, embedding) in enumerate(zip(texts, embeddings, strict=True))
    ]
    source = Source(kind="text", frames=len(texts)).to_dict()
    whole = {"model": split_name(name)[0], "source": source, "results": results}
    return Reply(to_json(whole | {"warnings": [warning.to_dict() for warning in warnings]}))


class ReplyBuilder:
    """Results arrive in any order, each for its slot, and leave in the order of the slots.

    `positions` has, for each slot, the position of its first frame in the reader.
    """

    def __init__(
        self,
        name: str,
        reader: Reader,
        positions: Sequence[int],
        reply_bytes: int,
        *,
        stages: Sequence[Stage],
        raw: bool,
        streams: bool,
        send: Callable[[Reply], None] | None,
    ) -> None:
        self._reader, self._limit, self._raw = reader, reply_bytes, raw
        self._name, node = split_name(name)
        self._batch = batch_of(reader)
        self._earlier = [result.to_dict() for result in self._batch.results]
        # A workflow passes on only the first piece of a stream, so a node never streams.
        self._streams = streams and not node and not self._earlier
        if raw and self._streams:
            raise InputError("bad_option", "this model gives tensors, not JSON; leave stream out")
        self._send = send
        self._slots: list[tuple[Fields, bytes] | None] = [None] * len(positions)
        self._positions = positions
        self._held = self._sent = self._filled = 0
        self._any_good = False
        size = (reader.source.height or 1, reader.source.width or 1)
        self._stage_runner = StageRunner(stages, positions, size) if stages else None

    def add(self, slot: int, fields: Fields | None, region: Rectangle | None = None) -> None:
        """Take the result for `slot`, or None if it is left out of the reply.

        `region` is the part of the source that its frame showed.
        """
        if self._stage_runner is None:
            self._store(slot, fields)
            return
        # Images may each have a size of their own, unless an earlier node has cut them.
        own_size = region if self._batch.source is None else None
        size = own_size and (round(max(own_size[1::2])), round(max(own_size[::2])))
        for ready in self._stage_runner.add(slot, fields, size):
            self._store(*ready)

    def _store(self, slot: int, fields: Fields | None) -> None:
        self._filled += 1
        if fields is None:
            self._slots[slot] = _LEFT_OUT
            return
        text = b"" if self._raw else self._encode(fields)
        self._held += (
            len(text) + 1 if text else sum(getattr(v, "nbytes", 0) for v in fields.values())
        )
        # The text is a small part of the size of the values, so it alone is kept where it will do.
        keep = self._raw or self._earlier or "error" in fields
        self._slots[slot] = (fields if keep else {}, text)
        self._any_good |= "error" not in fields
        self._check_size(self._held)

    @property
    def complete(self) -> bool:
        """Whether every slot has its result."""
        return self._filled == len(self._slots)

    def flush(self) -> None:
        """Stream the results that are ready. The first piece fixes the status, so it waits."""
        if self._streams and self._send and self._any_good and (lines := self._ready_lines()):
            self._send(self._piece(lines))

    def failure(self, error: Notice) -> Reply:
        if not self._sent:
            return Reply.failure(error)
        return replace(self._piece(to_json({"error": error.to_dict()}) + b"\n"), error=error)

    def finish(self, own: Fields) -> Reply:
        """The whole reply, or its last piece. `own` has further keys for its summary."""
        reply = self._rest(own)
        self._check_size(len(reply.body))
        return reply

    def _rest(self, own: Fields) -> Reply:
        assert self.complete, "a frame got no result"
        pairs = zip(self._slots, self._positions, strict=True)
        answered = [(slot, at) for slot, at in pairs if slot and slot is not _LEFT_OUT]
        if answered and not self._any_good:
            raise InputError.from_notice(Notice.from_dict(answered[0][0][0]["error"]))
        chain = self._stage_runner.chain if self._stage_runner else None
        warnings = [*self._reader.warnings, *(chain.warnings() if chain else ())]
        tail: Fields = {"warnings": [warning.to_dict() for warning in warnings]}
        earlier = self._batch.summary
        if chain or own or earlier is not None:
            tail["summary"] = {**(earlier or {}), **(chain.summary() if chain else {}), **own}
        if self._streams:
            last = to_json(tail) + b"\n" if tail != {"warnings": []} else b""
            return self._piece(self._ready_lines() + last)
        if self._stage_runner:
            hindsight = Hindsight(tail["summary"])
            answered = [(self._revised(slot, hindsight), at) for slot, at in answered]
        head = {"model": self._name, "source": self._reader.source.to_dict()}
        if self._raw or self._earlier:
            placed = [(fields, at) for (fields, _), at in answered]
            results = combine(self._earlier, placed, self._batch)
            whole = head | {"results": results} | tail
            if self._raw:
                return Reply(codec.dumps(whole), content_type=codec.CONTENT_TYPE)
            return Reply(to_json(whole))
        texts = b",".join(text for (_, text), _ in answered)
        return Reply(b'%s,"results":[%s],%s' % (to_json(head)[:-1], texts, to_json(tail)[1:]))

    def _revised(self, slot: tuple[Fields, bytes], hindsight: Hindsight) -> tuple[Fields, bytes]:
        fields, text = slot
        if text and not hindsight.has_speeds and b'"events":' not in text:
            return slot
        revised = hindsight.apply(Result.from_dict(fields or json.loads(text))).to_dict()
        return fields and revised, text and self._encode(revised)

    def _encode(self, fields: Fields) -> bytes:
        try:
            return to_json(fields)
        except ValueError:
            raise ValueError(
                f"the model gave NaN or infinity for frame {fields['index']}"
            ) from None

    def _ready_lines(self) -> bytes:
        lines = []
        while self._sent < len(self._slots) and (slot := self._slots[self._sent]):
            if slot is not _LEFT_OUT:
                lines.append(slot[1] + b"\n")
                self._slots[self._sent] = (slot[0], b"")
            self._sent += 1
        self._held -= sum(map(len, lines))
        return b"".join(lines)

    def _piece(self, lines: bytes) -> Reply:
        headers = {"Framelane-Source": to_json(self._reader.source.to_dict()).decode()}
        return Reply(lines, content_type=JSON_LINES, headers=headers)

    def _check_size(self, size: int) -> None:
        more = "" if self._raw else ", lower top_k, use stream=true"
        check_reply_size(size, self._limit, f"choose fewer frames{more}, or raise the limit")
