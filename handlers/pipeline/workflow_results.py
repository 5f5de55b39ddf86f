"""Joining a model's results, or its description, to what earlier workflow nodes answered."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ...media.model_input import ModelInput
from ...wire import FrameBatch, Options
from ...wire.options import SAMPLING, STAGES
from .. import identity

Fields = dict[str, Any]
# The code of the warning that no model of a workflow acted on an option.
UNUSED = "unused_option"


def join(branches: Iterable[Sequence[Fields]]) -> list[Fields]:
    """One result for each frame index, with the fields of all. Of two alike, the later wins."""
    joined: dict[tuple[int, int], Fields] = {}
    interleaved = False
    for branch in branches:
        before, seen = len(joined), Counter[int]()
        for fields in branch:
            seen[fields["index"]] += 1  # a frame may have been asked for twice
            held = joined.setdefault((fields["index"], seen[fields["index"]]), {})
            events = held.get("events"), fields.get("events")
            held.update(fields)
            if isinstance(events[0], list) and isinstance(events[1], list):
                held["events"] = events[0] + events[1]
        interleaved |= 0 < before < len(joined)
    return [joined[key] for key in (sorted(joined) if interleaved else joined)]


def join_summaries(replies: Iterable[Mapping[str, Any]]) -> Fields | None:
    """One summary with the keys of all, or None if no reply has one."""
    summaries = [reply["summary"] for reply in replies if "summary" in reply]
    return {key: value for each in summaries for key, value in each.items()} if summaries else None


def combine(
    earlier: list[Fields], own: Sequence[tuple[Fields, int]], batch: FrameBatch
) -> list[Fields]:
    """Add a model's `own` results, each given with its frame's position in `batch`.

    The answer for a frame that was cut out of a box goes into that box.
    """
    boxes: dict[tuple[int, int], list[Fields]] = {}
    for fields in earlier:
        for number, box in enumerate(fields.get("boxes", ())):
            boxes.setdefault((fields["index"], number), []).append(box)
    whole_frames = []
    for fields, position in own:
        matches = boxes.get((fields["index"], batch.crops[position]), []) if batch.crops else []
        for box in matches:
            box.update({k: v for k, v in fields.items() if k not in ("index", "time")})
        if not matches:
            whole_frames.append(fields)
    return join([earlier, whole_frames])


def join_facts(first: Mapping[str, Any], *others: Mapping[str, Any]) -> dict[str, Any]:
    """One answer to `describe` from those of a workflow's nodes. Of two values, the first wins."""
    joined = dict(first)
    for facts in others:
        later = ModelInput.from_dict(facts["input"])
        takes = ModelInput.from_dict(joined["input"]).feeding(later) if joined else later
        parts = [each.get("identity", "") for each in (joined, facts) if each]
        defaults = _joined_defaults(joined, facts) if joined else facts["defaults"]
        joined = {**facts, **joined, "input": takes.to_dict(), "defaults": defaults}
        joined["identity"] = identity.joined(*parts) if len(parts) > 1 else parts[0]
        for name in ("gives", "options"):
            joined[name] = [*dict.fromkeys([*joined.get(name, ()), *facts.get(name, ())])]
        joined["own_stages"] = bool(joined.get("own_stages") or facts.get("own_stages"))
    return joined


def _joined_defaults(first: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    """The first node chooses the frames, and the first model has the other defaults.

    A client must also know of any later model's tiles and stages, since it scales frames and runs
    the stages itself.
    """
    theirs = Options.parse(later["defaults"]).without(*SAMPLING, "auto_rate")
    theirs = theirs.only("tile", *STAGES) if "task" in first else theirs
    return Options.parse(first["defaults"]).over(theirs).given()
