"""Running the stages over results that are already in hand, with no model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..wire import Box, InputError, Label, Options, Prediction, Result, Source
from ..wire.errors import brief
from ..wire.fields import check_names
from ..wire.options import STAGES
from .attributes import STORED_FIELD
from .factory import stages_for
from .hindsight import in_hindsight, records_in
from .objects import OBJECT_EVENTS
from .speeds import NO_TIMES, with_speed
from .stage import Chain, Stage
from .tracking.undersampling import UNDERSAMPLED

# The last two leave out some of what a result holds, which needs no model either.
OPTIONS = (*STAGES, "classes", "threshold")
_OUR_WARNINGS = (UNDERSAMPLED, NO_TIMES)
_OUR_KEYS = (
    "tracks",
    "tracks_left_out",
    "lines",
    "counts",
    "zones",
    "segments",
    "segments_left_out",
)


def analyse(
    results: Prediction | Iterable[Result | Mapping[str, Any]],
    size: tuple[int, int] | None = None,
    *,
    stages: Sequence[Stage] = (),
    **options: Any,
) -> Prediction:
    """Find tracks, crossings, visits and segments in stored results, as a request would have.

    Any earlier ids, crossings, visits and speeds are replaced, so a line can be moved and counted
    again. Attributes need a model, so each object keeps those that it had.

    Args:
        results: A prediction, or the results of one source, as records or as their JSON has them.
        size: The frame's height and width, which lines and zones need. A prediction has its own.
        stages: Stages of your own, which run last.
        **options: Any of `track`, `lines`, `zones`, `anchor`, `ground`, `segments`, `classes` and
            `threshold`. With none of the stages, boxes are tracked and labels get segments.

    Raises:
        InputError: An option is wrong, or the results cannot answer it.
    """
    check_names(options, OPTIONS)
    asked = Options.parse(options)
    stored = results if isinstance(results, Prediction) else _as_prediction(results)
    source = stored.source
    if size is not None:
        height, width = _checked_size(size)
        source = replace(source, height=height, width=width)
    asked = _checked(asked, stored.results, source)
    plain = Prediction(
        model=stored.model,
        source=source,
        results=[_as_new(filtered(result, asked)) for result in stored.results],
        warnings=[warning for warning in stored.warnings if warning.code not in _OUR_WARNINGS],
        summary={k: value for k, value in (stored.summary or {}).items() if k not in _OUR_KEYS},
    )
    return _with_attributes_of(stored, through_stages(plain, asked, stages))


def through_stages(plain: Prediction, asked: Options, stages: Sequence[Stage] = ()) -> Prediction:
    """A prediction that no stage has seen, after the stages that are `asked` for and `stages`."""
    source, found = plain.source, list(plain.results)
    chain = Chain([*stages_for(asked), *stages])
    if source.height and source.width:
        chain.start((source.height, source.width))
    order = sorted(range(len(found)), key=lambda place: found[place].index)
    for place in order:
        found[place] = chain.update(found[place])
    if (closing := chain.finish()) and found:
        found[order[-1]] = replace(found[order[-1]], events=[*found[order[-1]].events, *closing])
    warnings, summary = plain.warnings + chain.warnings(), (plain.summary or {}) | chain.summary()
    return in_hindsight(replace(plain, results=found, warnings=warnings, summary=summary))


def _with_attributes_of(stored: Prediction, found: Prediction) -> Prediction:
    """Give each object the attributes of the stored one with which it shares the most boxes."""
    known = {int(n): a for r in stored.results for n, a in r.extra.get(STORED_FIELD, {}).items()}
    known |= {
        n: r["attributes"] for n, r in records_in(stored.summary).items() if "attributes" in r
    }
    if not known:
        return found
    shared: Counter[tuple[int | None, int | None]] = Counter()
    for then, now in zip(stored.results, found.results, strict=True):
        ids = {box.box: box.id for box in then.boxes or () if box.id is not None}
        shared.update((box.id, ids[box.box]) for box in now.boxes or () if box.box in ids)
    records = records_in(found.summary)
    for (new, old), _ in reversed(shared.most_common()):
        if new in records and old in known:
            records[new]["attributes"] = known[old]
    return in_hindsight(found)


def _as_prediction(given: Iterable[Result | Mapping[str, Any]]) -> Prediction:
    results = [each if isinstance(each, Result) else Result.from_dict(each) for each in given]
    if len(names := {result.source for result in results}) > 1:
        message = f"these results are of {len(names)} sources, whose objects must not be mixed"
        raise InputError("bad_option", f"{message}; analyse one source at a time")
    return Prediction(model="", source=Source.of(results), results=results)


def _checked_size(size: Any) -> tuple[int, int]:
    try:
        height, width = map(int, size)
    except (TypeError, ValueError):
        height = width = 0
    if min(height, width) < 1:
        message = f"size is {brief(size)}, but must be the frame's height and width"
        raise InputError("bad_option", f"{message}, such as (720, 1280)")
    return height, width


def _checked(options: Options, results: list[Result], source: Source) -> Options:
    """The options with the obvious stage filled in. Those that cannot be answered are refused."""
    good = [result for result in results if not result.error]
    has_boxes = any(result.boxes is not None for result in good)
    has_labels = any(result.labels is not None for result in good)
    if not (options.tracks or options.segments):
        options = options.over(Options(track=has_boxes, segments=has_labels))
    if good and options.tracks and not has_boxes:
        message = (
            "track, lines, zones and ground need a detector's results, and these have no boxes"
        )
        raise InputError("bad_option", f"{message}; leave them out")
    if good and options.segments and not has_labels:
        message = "segments needs a classifier's results, and these have no labels"
        raise InputError("bad_option", f"{message}; leave it out")
    if (options.lines or options.zones or options.ground) and not (source.height and source.width):
        message = "lines, zones and ground are in fractions of the frame, whose size is not known"
        raise InputError("bad_option", f"{message}; give size=(height, width)")
    return options


def _untracked(box: Box) -> Box:
    return box if box.id is None else replace(with_speed(box, None), id=None)


def _as_new(result: Result) -> Result:
    """The result as it was before any of our stages saw it."""
    events = [event for event in result.events if event["type"] not in OBJECT_EVENTS]
    boxes = result.boxes and list(map(_untracked, result.boxes))
    extra = {name: value for name, value in result.extra.items() if name != STORED_FIELD}
    return replace(result, boxes=boxes, events=events, extra=extra)


def filtered(result: Result, options: Options) -> Result:
    """The result less the boxes and labels that `classes` and `threshold` leave out."""

    def is_wanted(found: Box | Label) -> bool:
        is_named = not options.classes or found.label in options.classes
        return is_named and (options.threshold is None or found.score >= options.threshold)

    boxes = result.boxes and [box for box in result.boxes if is_wanted(box)]
    labels = result.labels and [label for label in result.labels if is_wanted(label)]
    return replace(result, boxes=boxes, labels=labels)
