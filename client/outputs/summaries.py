"""Summaries in words, for the terminal."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import groupby
from operator import itemgetter
from statistics import median
from typing import Any

from ...wire.display import counted


def summary_lines(summary: Mapping[str, Any]) -> Iterator[str]:
    """A reply's `summary`, with a line for its tracks and for each line, zone and segment."""
    for key, value in summary.items():
        match key, value:
            case "tracks", list():
                labels = Counter(track["label"] for track in value).most_common()
                kinds = ", ".join(f"{count} {label}" for label, count in labels)
                yield f"tracks: {len(value)}" + (f" ({kinds})" if kinds else "")
                if speeds := sorted(t["speed_kmh"] for t in value if "speed_kmh" in t):
                    spread = f"{speeds[0]:.0f} to {speeds[-1]:.0f}, median {median(speeds):.0f}"
                    yield f"speeds: {spread} km/h, for {len(speeds)} of the tracks"
            case "lines", dict():
                for name, counts in value.items():
                    yield f"line {name}: " + ", ".join(f"{n} {way}" for way, n in counts.items())
            case "counts", [{"line": _, "direction": _, "label": _, "count": _}, *_] | []:
                for (name, way), rows in groupby(value, itemgetter("line", "direction")):
                    kinds = ", ".join(f"{row['count']} {row['label']}" for row in rows)
                    yield f"across {name} going {way}: {kinds}"
            case "attributes", dict():
                for name, n in value.items():
                    yield f"attribute {name}: {n['answered']} answered, {n['missing']} missing"
            case "zones", dict():
                for name, total in value.items():
                    visits = counted(total["visits"], "visit")
                    yield f"zone {name}: {visits}, {total['seconds']:.1f} s in all"
            case "segments", list():
                if not value:
                    yield "segments: none"
                for found in value:
                    span = f"{found['start']:.2f} to {found['end']:.2f} s"
                    yield f"segment {span}: {found['label']} {found['score']:.2f}"
            case "adaptive", {
                "frames": frames,
                "runs": runs,
                "checks": checks,
                "agreement": agreed,
            }:
                checked = f", agreement {agreed:.2f} in {checks} checked" if checks else ""
                yield f"adaptive: the model ran on {runs} of {frames} frames{checked}"
            case _:
                yield f"{key}: {str(value)[:200]}"
