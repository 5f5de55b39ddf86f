"""A stream's state for people: the live table in a terminal, and the closing lines."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from rich.console import Group
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from ...common.terminal import printable
from ...drawing.text import one_line
from ...wire.display import counted, headline
from ...wire.errors import in_units
from ..flow.lane import Lane
from . import summaries

_STYLES = {"reading": "green", "done": "green", "failed": "red"}


def status_of(lane: Lane) -> dict[str, Any]:
    """A source's name, state, counts, latency and latest answer."""
    with lane.shared.lock:
        stats = lane.stats
        return {
            "name": lane.name,
            "state": "done" if lane.finished and lane.state == "reading" else lane.state,
            "answered": stats.answered,
            "failed": stats.failed,
            "dropped": stats.dropped.total(),
            "total": lane.total,
            "latency_ms": lane.latency and lane.latency * 1000,
            "latest": one_line(headline(lane.latest)) if lane.latest else "",
            "warnings": [f"{warning.code}: {warning.message}" for warning in lane.warnings],
        }


class LiveTable:
    """A table of the sources for rich.live.Live, which draws it again a few times a second.

    Args:
        status: Gives the latest `status_of` each source.
    """

    def __init__(self, status: Callable[[], list[dict[str, Any]]]) -> None:
        self._status = status
        self._history: deque[tuple[float, list[int]]] = deque(maxlen=12)

    def __rich__(self) -> Group:
        rows = self._status()
        now = time.monotonic()
        self._history.append((now, [row["answered"] for row in rows]))
        then, counts = self._history[0]
        table = Table(box=None, header_style="dim", padding=(0, 1, 0, 0))
        table.add_column("source", no_wrap=True, max_width=20)
        table.add_column("", no_wrap=True)
        for name in ("answered", "per s", "latency", "dropped"):
            table.add_column(name, justify="right", no_wrap=True, min_width=len(name))
        table.add_column("latest")
        for row, before in zip(rows, counts, strict=True):
            state: Text | ProgressBar = Text(row["state"], _STYLES.get(row["state"], "yellow"))
            if row["total"] and row["state"] == "reading":
                done = row["answered"] + row["failed"] + row["dropped"]
                state = ProgressBar(row["total"], done, width=8)
            name = printable(row["name"])
            table.add_row(
                Text(name if len(name) <= 20 else f"…{name[-19:]}"),
                state,
                f"{row['answered']}",
                f"{(row['answered'] - before) / max(now - then, 0.1):.1f}",
                "" if row["latency_ms"] is None else f"{row['latency_ms']:.0f} ms",
                f"{row['dropped']}",
                Text(row["latest"], no_wrap=True, overflow="ellipsis"),
            )
        found = [(row["name"], ", ".join(_findings(row["found"]))) for row in rows]
        lines = [printable(f"{name}: {text}") for name, text in found if text]
        doubts = [printable(f"{row['name']}: {text}") for row in rows for text in row["warnings"]]
        return Group(
            table,
            *(Text(line, no_wrap=True, overflow="ellipsis") for line in lines),
            *(Text(line, "yellow") for line in doubts),
        )


def _findings(found: Mapping[str, Any]) -> list[str]:
    """The summary of one source's stages, as a few words for each thing in it."""
    words = []
    for name, counts in found.get("lines", {}).items():
        words.append(f"{name} " + " and ".join(f"{n} {way}" for way, n in counts.items()))
    for name, counts in found.get("zones", {}).items():
        words.append(f"{name} {counted(counts['visits'], 'visit')} for {counts['seconds']:.1f} s")
    for noun in ("track", "segment"):
        if f"{noun}s" in found:
            count = len(found[f"{noun}s"]) + found.get(f"{noun}s_left_out", 0)
            words.append(counted(count, noun))
    if adaptive := found.get("adaptive"):
        words.append(f"{counted(adaptive['saved'], 'run')} saved")
    return words


def warning_lines(source: Mapping[str, Any]) -> list[str]:
    """The warnings in one source's part of a summary."""
    return [f"warning: {each['code']}: {each['message']}" for each in source.get("warnings", ())]


def summary_lines(summary: Mapping[str, Any]) -> list[str]:
    """The closing lines for `Stream.summary`: what each source's stages found, and the counts."""
    found = [
        printable(f"{name}: {line}")
        for name, own in summary["sources"].items()
        for line in [*summaries.summary_lines(own.get("summary", {})), *warning_lines(own)]
    ]
    dropped, latency = summary["dropped"], summary["latency_ms"]
    reasons = ", ".join(f"{count} {reason}" for reason, count in dropped.items())
    counts = (
        f"{summary['captured']} captured = {summary['answered']} answered + "
        f"{summary['failed']} failed + {sum(dropped.values())} dropped"
    )
    if reasons:
        counts += f" ({reasons})"
    if resumed := sum(own.get("resumed", 0) for own in summary["sources"].values()):
        counts += f", after {counted(resumed, 'result')} of the earlier run"
    costs = f"{summary['seconds']:.1f} s, {in_units(summary['bytes_sent'])} sent"
    if latency["p50"] is not None:
        costs += f", latency p50 {latency['p50']:.0f} ms and p99 {latency['p99']:.0f} ms"
    return [
        *found,
        counts,
        f"{costs}, reconnects: {summary['reconnects']}",
    ]
