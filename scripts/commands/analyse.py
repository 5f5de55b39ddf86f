"""framelane analyse."""

from __future__ import annotations

from pathlib import Path

from ... import analysis
from ...analysis.hindsight import records_in
from ...analysis.replay import OPTIONS
from ...client.outputs.predictions import read_predictions
from ...client.outputs.run_note import settings_of
from ...client.outputs.summaries import summary_lines
from ...client.outputs.tables import Names, Tables
from ...client.outputs.words import event_line
from ...common.console import note, say, say_json
from ...common.errors import UserError
from ...common.output_files import OutputFiles
from ...wire import Options, Prediction
from ...wire.options import STAGES
from ..flags import (
    AsJson,
    FrameSize,
    StoredResults,
    frame_size,
    with_options,
    with_tables,
)


@with_tables
@with_options(only=OPTIONS)
def analyse(
    file: StoredResults,
    options: Options,
    tables: Tables,
    size: FrameSize = None,
    as_json: AsJson = False,
) -> None:
    """Track and count in stored results, with no model and no server."""
    given, stored, settings = frame_size(size), read_predictions(file), settings_of(file)
    # With no option, it tells what the run that made the file found.
    options = options if options.given() else Options.parse({n: settings.get(n) for n in STAGES})
    analysed = {name: _analysed(each, file, given, options) for name, each in stored.items()}
    summary = {"attributes": settings.get("attributes", ())}
    summary |= next(iter(analysed.values())).summary or {}
    if tables and "tracks" not in summary:
        raise UserError(f"--objects and --counts need a detector's results, and {file} has none")
    tables.open(OutputFiles([file], note), Names.of(summary), len(analysed))
    for name, found in analysed.items():
        tables.add_prediction(name or found.source.name or str(file), found)
        prefix = f"{name}: " if len(stored) > 1 else ""
        if as_json:
            say_json(found.to_dict())
        else:
            events = [event for result in found.results for event in result.events]
            events.sort(key=lambda event: event.get("time") or 0)
            for line in [*map(event_line, events), *summary_lines(found.summary or {})]:
                say(prefix + line)
        for warning in found.warnings:
            note(f"warning: {prefix}{warning.code}: {warning.message}")
    tables.close()


def _analysed(
    stored: Prediction, file: Path, size: tuple[int, int] | None, options: Options
) -> Prediction:
    if not options.given() and any("score" in each for each in records_in(stored.summary).values()):
        return stored  # a reply does not hold its lines, but its records hold what came of them
    if (options.lines or options.zones or options.ground) and not (size or stored.source.width):
        raise UserError(
            f"{file} does not say how large its frames were, which lines, zones and ground need; "
            "give their width and height, as in --size 1280x720"
        )
    return analysis.analyse(stored, size, **options.given())
