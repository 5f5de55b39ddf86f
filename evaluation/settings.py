"""What an evaluation is asked to do."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..common.text_files import read_lines
from ..wire import Options


@dataclass(frozen=True, slots=True, kw_only=True)
class EvalSettings:
    """The arguments and flags of `framelane eval`, which docs/datasets.md describes."""

    dataset: Sequence[str]
    out: Path
    options: Options
    root: Path | None
    split: str | None
    label_key: str
    classes: Path | None
    fresh: bool
    strict: bool
    jobs: int

    def class_names(self) -> list[str] | None:
        """What the dataset calls the model's classes, in the model's order, if that was given."""
        return [line.strip() for _, line in read_lines(self.classes)] if self.classes else None
