"""The record of what may be done to a frame on its way to a model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from .geometry import Fit, Size


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelInput:
    """What a model does to each frame, and so what others may do for it beforehand.

    Scaling a frame early saves decoding time and bytes, but must not change the answer. The
    server's decoder, a workflow's decode node and the client all ask this record how far they may
    go. It travels as `input` in the reply to `describe`.

    Attributes:
        fit: How the model scales a frame, and crops or pads it.
        interpolation: The filter that it scales with.
        antialias: Whether that filter widens as it shrinks.
        reduced_jpeg: Whether a large JPEG may be decoded at a half, a quarter or an eighth.
        own_preprocess: Whether a custom handler prepares frames itself. It may look at any pixel,
            so frames must then arrive whole and unchanged.
    """

    fit: Fit = Fit()
    interpolation: str = "bicubic"
    antialias: bool = True
    reduced_jpeg: bool = True
    own_preprocess: bool = False

    @property
    def early_fit(self) -> Fit:
        """The fit that may be applied before the frame reaches the model."""
        return Fit() if self.own_preprocess else self.fit

    @property
    def wants_lossless(self) -> bool:
        """Whether a frame that was scaled for this model should be sent with no further loss.

        At a letterboxed detector's size, even a JPEG of quality 100 changes a tenth of its boxes.
        """
        return self.fit.letterbox is not None

    def least(self, full: Size) -> Size:
        """The smallest size at which a JPEG whose own size is `full` may be decoded."""
        # A reduced decode averages pixels, which a filter with no antialiasing does not. A
        # letterboxed model with such a filter has `reduced_jpeg` only if its config asks for it.
        reduces = self.reduced_jpeg and (self.antialias or self.fit.letterbox)
        return self.early_fit.scaled(full) if reduces else full

    def early_scaling(self) -> dict[str, Any]:
        """The settings with which a decode node scales frames just as the model would."""
        if self.own_preprocess:
            return {}
        fit = self.fit
        settings: dict[str, Any] = (
            {"size": fit.size, "letterbox": fit.letterbox}
            if fit.letterbox
            else {"resize": fit.resize or fit.size, "max_side": fit.max_side}
        )
        return settings | {name: getattr(self, name) for name in _PLAIN if name != "own_preprocess"}

    def feeding(self, later: ModelInput) -> ModelInput:
        """The record of a workflow in which this node's frames go on to `later`."""
        unscaled = self.fit == Fit()
        return replace(self, own_preprocess=True) if unscaled and later.own_preprocess else self

    def to_dict(self) -> dict[str, Any]:
        return self.fit.to_dict() | {name: getattr(self, name) for name in _PLAIN}

    @classmethod
    def from_dict(cls, given: Mapping[str, Any]) -> ModelInput:
        plain = {name: given[name] for name in _PLAIN if given.get(name) is not None}
        return cls(fit=Fit.from_dict(given), **plain)


_PLAIN = [field.name for field in fields(ModelInput) if field.name != "fit"]
