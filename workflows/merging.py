"""The node that joins branches."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from ..handlers.pipeline.messages import Reply, Request, split_name
from ..handlers.pipeline.workflow_results import UNUSED, Fields, join, join_facts, join_summaries
from ..wire import FrameBatch, InputError, codec
from ..wire.results import to_json
from .base import Node, Place, parents

_SHARED = {"index", "time", "start", "end", "indices", "error", "events"}


class Merge(Node):
    """Joins its parents' results by frame index.

    A field that several parents give is named after each, as in `labels.resnet18`. The plain
    name keeps the value of the parent that comes first in the alphabet.
    """

    def work(self, request: Request, place: Place) -> Reply:
        branches = {name: _as_reply(name, sent) for name, sent in parents(request).items()}
        first = next(iter(branches.values()))
        if "input" in first:  # they answer `describe`
            return Reply(to_json(join_facts(*branches.values())))
        givers = Counter(
            field
            for branch in branches.values()
            for field in {field for result in branch["results"] for field in result} - _SHARED
        )

        def renamed(name: str, result: Fields) -> Fields:
            return result | {f"{k}.{name}": v for k, v in result.items() if givers[k] > 1}

        # A detector that tracks may have left frames out, and a result must not lack its boxes.
        tracking = [each for each in branches.values() if "tracks" in each.get("summary", ())]
        kept = {result["index"] for each in tracking for result in each["results"]}
        results = [
            [renamed(name, r) for r in branch["results"] if not kept or r["index"] in kept]
            for name, branch in branches.items()
        ]
        warnings = [warning for branch in branches.values() for warning in branch["warnings"]]
        # An option went unused only if no branch acted on it.
        warnings = [
            warning
            for warning in warnings
            if warning["code"] != UNUSED or warnings.count(warning) >= len(branches)
        ]
        merged = {
            "model": split_name(place.name)[0],
            "source": first["source"],
            "results": join(reversed(results)),
            "warnings": [w for at, w in enumerate(warnings) if w not in warnings[:at]],
        }
        summary = join_summaries(reversed(branches.values()))
        return Reply(to_json(merged if summary is None else merged | {"summary": summary}))


def _as_reply(name: str, sent: Any) -> Mapping[str, Any]:
    if not isinstance(sent, Mapping | list) and codec.is_safetensors(bytes(sent[:16])):
        data, sent = sent, codec.loads(sent)
        if "frames" in sent and (error := FrameBatch.from_bytes(data).error):
            raise InputError.from_notice(error)
    if not isinstance(sent, Mapping) or not ("input" in sent or "results" in sent):
        raise ValueError(f"merge joins Framelane results, but {name} sent something else")
    return sent


merge = Merge()
