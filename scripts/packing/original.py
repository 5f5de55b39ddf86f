"""A model as its source gives it, before it is exported."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from ...wire.batch import Pixels


@dataclass(frozen=True, slots=True, kw_only=True)
class Original:
    """Either a `module` to export, or a `file` that is ready to run.

    `settings` is the config that the source implies. `preprocess` is the source's own, from
    frames [T, H, W, 3] to a batch, for the archive's to be checked against.
    """

    module: torch.nn.Module | None = None
    file: Path | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    preprocess: Callable[[Pixels], torch.Tensor] | None = None
