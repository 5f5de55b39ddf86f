"""What a stream needs to know of the model, from the server's description of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ...media.geometry import Fit
from ...media.model_input import ModelInput
from ...wire import InputError, Limits, Options
from ..flow.settings import StreamSettings
from .shrinking import Shrinker


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelFacts:
    """`window` is None for a model that answers single frames."""

    takes: ModelInput
    centre_only: bool
    window: int | None
    hop: int
    request_bytes: int
    results: int

    @classmethod
    def of(
        cls,
        described: Mapping[str, Any],
        settings: StreamSettings,
        options: Options,
        workflow: bool,
    ) -> ModelFacts:
        takes = ModelInput.from_dict(described.get("input") or {})
        defaults = described.get("defaults") or {}
        limits, usual = described.get("limits") or {}, Limits()
        window, hop = None, None
        if described.get("clip_frames") or described["task"] == "clip":
            window = options.window or defaults.get("window") or described.get("clip_frames") or 16
            hop = options.hop or (None if options.window else defaults.get("hop")) or window
            for setting in ("passthrough", "only_changes"):
                if getattr(settings, setting):
                    message = f"{setting} cannot make the even windows that a clip model needs"
                    raise InputError("bad_option", f"{message}; leave it out")
        elif options.window or options.hop:
            message = f"window and hop are for clip models, and {described.get('model')} is not one"
            raise InputError("bad_option", f"{message}; leave them out")
        return cls(
            takes=takes if settings.shrink else replace(takes, fit=Fit()),
            # Other views, and a workflow's other nodes, may look outside the centre crop.
            centre_only=not workflow and (options.views or defaults.get("views") or 1) == 1,
            window=window,
            hop=hop or 1,
            request_bytes=limits.get("request_bytes") or usual.request_bytes,
            results=limits.get("results") or usual.results,
        )

    def shrinker(self) -> Shrinker:
        takes = self.takes
        return Shrinker(
            takes.early_fit, takes.interpolation, antialias=takes.antialias, crop=self.centre_only
        )
