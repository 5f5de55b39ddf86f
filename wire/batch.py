"""The frame batch: what the client sends, and what travels between workflow nodes."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import codec
from .errors import InputError, Notice
from .options import Options
from .results import Rectangle, Result, Source

Pixels = NDArray[np.uint8]


@dataclass(frozen=True, slots=True, kw_only=True)
class FrameBatch:
    """Several frames with their places in a source, as one body for a request.

    Attributes:
        frames: Each an encoded image, or uint8 RGB pixels [H, W, 3].
        indices: Each frame's number in the source. 0, 1, 2 and so on if None.
        times: Each frame's time in seconds, where it has one.
        regions: The part of the upright source frame that each shows, as x1, y1, x2, y2. Boxes
            are mapped back through it, and x1 > x2 means mirrored. The whole frame if None.
        crops: For a frame that was cut out of a box, that box's number in its result. Else -1.
        source: The source's facts. A node sets it, and sampling options then no longer apply.
        options: The request's options, for later nodes, which see only its headers.
        warnings: What earlier nodes warned of.
        results: What earlier nodes answered, with the frames that failed.
        summary: What earlier nodes' stages found.
        error: Why an earlier node gave up.
    """

    frames: Sequence[bytes | Pixels] = ()
    indices: Sequence[int] | None = None
    times: Sequence[float | None] | None = None
    regions: Sequence[Rectangle] | None = None
    crops: Sequence[int] | None = None
    source: Source | None = None
    options: Options | None = None
    warnings: Sequence[Notice] = field(default_factory=list)
    results: Sequence[Result] = field(default_factory=list)
    summary: Mapping[str, Any] | None = None
    error: Notice | None = None

    def __post_init__(self) -> None:
        for name in ("indices", "times", "regions", "crops"):
            column = getattr(self, name)
            if column is not None and len(column) != len(self.frames):
                message = f"the batch has {len(self.frames)} frames but {len(column)} {name}"
                raise InputError("bad_request", f"{message}; give one for each frame")
        for frame in self.frames:
            if not isinstance(frame, bytes):
                check_pixels(frame)

    def to_bytes(self) -> bytes:
        """The batch as a safetensors file, ready to post."""
        columns = {
            "indices": np.int64,
            "times": np.float64,
            "regions": np.float64,
            "crops": np.int64,
        }
        values: dict[str, Any] = {
            name: np.array(getattr(self, name), dtype)  # None in times becomes NaN
            for name, dtype in columns.items()
            if getattr(self, name) is not None
        }
        values |= {
            "frames": list(self.frames),
            "source": self.source and self.source.to_dict(),
            "options": self.options and self.options.given(),
            "warnings": [warning.to_dict() for warning in self.warnings],
            "results": [result.to_dict() for result in self.results],
            "summary": self.summary,
            "error": self.error and self.error.to_dict(),
        }
        return codec.dumps(values)

    @classmethod
    def from_bytes(cls, data: bytes | bytearray | memoryview) -> FrameBatch:
        """Read `data`, which `to_bytes` or any other writer of safetensors made."""
        values = codec.loads(data)
        if "frames" not in values:
            message = "the safetensors data has no 'frames'; store uint8 [T, H, W, 3] by that name"
            raise InputError("unsupported", message)
        try:
            return cls._from_values(values)
        except InputError:
            raise
        except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
            message = f"the frame batch is malformed ({str(error)[:200]}); see docs/formats.md"
            raise InputError("bad_request", message) from None

    @classmethod
    def _from_values(cls, values: Mapping[str, Any]) -> FrameBatch:
        def column(name: str, dtype: type, *shape: int) -> Any:
            if values.get(name) is None:
                return None
            array = np.asarray(values[name])
            if array.size and (array.shape[1:] != shape or array.ndim == 0):
                raise ValueError(f"{name} has the shape {list(array.shape)}")
            if np.isinf(array).any() or (name != "times" and np.isnan(array).any()):
                raise ValueError(f"{name} holds a number that is not finite")
            return array.astype(dtype, casting="same_kind").tolist() if array.size else []

        frames = values["frames"]
        if isinstance(frames, np.ndarray):
            if frames.ndim != 4 or not frames.size:
                raise ValueError(f"frames has the shape {list(frames.shape)}, not [T, H, W, 3]")
        elif not isinstance(frames, list):
            raise TypeError("frames is neither an array nor a list")
        times, regions = column("times", np.float64), column("regions", np.float64, 4)
        return cls(
            frames=list(frames),
            indices=column("indices", np.int64),
            times=times and [None if math.isnan(time) else time for time in times],
            regions=regions and [tuple(region) for region in regions],
            crops=column("crops", np.int64),
            source=Source.from_dict(values["source"]) if values.get("source") else None,
            options=None if values.get("options") is None else Options.parse(values["options"]),
            warnings=[Notice.from_dict(item) for item in values.get("warnings", [])],
            results=[Result.from_dict(item) for item in values.get("results", [])],
            summary=None if values.get("summary") is None else dict(values["summary"]),
            error=Notice.from_dict(values["error"]) if values.get("error") else None,
        )


def check_pixels(frame: Any) -> None:
    if not isinstance(frame, np.ndarray):
        found = f"a {type(frame).__name__}"
    elif frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3 or not frame.size:
        found = f"{frame.dtype} {list(frame.shape)}"
    else:
        return
    message = f"a frame is {found}, but must be uint8 RGB of shape [height, width, 3]"
    raise InputError("unsupported", message)
