"""Reading the user's footage into inputs of a model, just as a worker would."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ..common.console import note
from ..common.errors import UserError
from ..handlers.model.hooks import Model
from ..handlers.pipeline.inputs.feeder import Feeder, Input
from ..handlers.pipeline.slices import Slicer
from ..handlers.pipeline.workflow_results import Fields
from ..media import signatures
from ..media.body import open_body
from ..media.discovery import find_videos, images_in
from ..media.images.reader import StillReader
from ..media.opening import open_reader
from ..media.reader import Budget, Reader
from ..media.sampling import evenly
from ..media.threads import default_threads
from ..media.windows import plan_inputs, with_defaults
from ..wire import InputError, Limits, Options

LEAST_INPUTS = 6
# The inputs are cut into this many stretches, of which every third calibrates.
_STRETCHES = 12
# A long video has more windows than any reply may hold, and only a few of them are read.
_LIMITS = Limits(results=2**31)

# A video, or images that are read as one sequence.
Footage = Path | list[Path]


def find_footage(paths: Sequence[Path]) -> list[Footage]:
    """The videos and the images among files and folders."""
    videos: list[Footage] = []
    images: list[Path] = []
    for path in dict.fromkeys(paths):
        if not path.is_dir():
            (images if signatures.kind_of_file(path) in signatures.IMAGES else videos).append(path)
            continue
        before = len(videos) + len(images)
        # Each of these refuses a folder that holds only the other kind.
        with suppress(InputError):
            videos += find_videos([path], lambda _: None).values()
        with suppress(InputError):
            images += images_in(path, lambda _: None)
        if len(videos) + len(images) == before:
            raise UserError(f"there is no video or image in {path}; give a folder that holds some")
    return [*videos, images] if images else videos


def read_inputs(
    model: Model, footage: Sequence[Footage], count: int, warn: Callable[[str], None] = note
) -> list[Input]:
    """Up to `count` frames or clips, spread evenly over each source, and in their order."""
    sources = [footage[place] for place in evenly(len(footage), count)]
    inputs: list[Input] = []
    for done, source in enumerate(sources):
        share = (count - len(inputs)) // (len(sources) - done)
        name = source if isinstance(source, Path) else "the images"
        try:
            found, warnings = _read(model, source, share)
        except InputError as error:
            raise UserError(f"{name}: {error}") from None
        inputs += found
        for warning in warnings:
            warn(f"warning: {name}: {warning}")
    return inputs


def split(inputs: Sequence[Input]) -> tuple[list[Input], list[Input]]:
    """A third of the inputs to calibrate with, and the rest to judge by.

    They are dealt out in stretches, because a frame says little new about its neighbour.
    """
    stretches = min(_STRETCHES, len(inputs))
    calibrates = [place * stretches // len(inputs) % 3 == 1 for place in range(len(inputs))]
    return (
        [each for each, does in zip(inputs, calibrates, strict=True) if does],
        [each for each, does in zip(inputs, calibrates, strict=True) if not does],
    )


def _read(model: Model, source: Footage, count: int) -> tuple[list[Input], list[str]]:
    """The inputs from one source, and what there is to warn of."""
    config, failures = model.config, []

    def failed(slot: int, fields: Fields | None, shows: object) -> None:
        assert fields
        failures.append(fields["error"]["message"])

    with (
        closing(Slicer(None, None)) as slicer,
        _opened(source, Budget(_LIMITS, default_threads(), slicer)) as reader,
    ):
        # A clip has the archive's own window. Single frames are taken from all there are.
        if config.clip_frames:
            window = Options(window=config.defaults.window or config.clip_frames)
            chosen = with_defaults(window, reader, config.defaults).without("hop", "start", "end")
        else:
            chosen = Options()
        plan = plan_inputs(reader, chosen, config.clip_frames, _LIMITS)
        feeder = Feeder(model, reader, config.defaults.without("tile", "views"), slicer, failed)
        made = feeder.inputs([plan[place] for place in evenly(len(plan), count)])
        inputs = [each for each in made if each]
        warnings = [notice.message for notice in reader.warnings if notice.code != "skipped"]
    if failures:
        warnings.append(f"left out {len(failures)} that cannot be read, the first as {failures[0]}")
    return inputs, warnings


@contextmanager
def _opened(source: Footage, budget: Budget) -> Iterator[Reader]:
    if isinstance(source, Path):
        with open_body(source, budget.limits) as body:
            yield open_reader(body, budget)
    else:
        yield StillReader([path.read_bytes for path in source], budget)
