"""What a stream needs to know of the model, from the server's description of it."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ...media.geometry import Fit
from ...media.model_input import ModelInput
from ...wire import InputError, Options
from ...wire.description import Description
from ...wire.options import SAMPLING, STAGES
from ..flow.settings import StreamSettings
from ..flow.shared import log
from .shrinker import Shrinker

# The defaults of an archive that the client must know of.
_IN_THE_CLIENT = (*STAGES, "tile", "adaptive")


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelFacts:
    """What a stream must know of its model, and so which options it answers itself.

    Attributes:
        takes: How far a frame may be scaled before it is sent.
        centre_only: Whether the model sees only its centre crop.
        window: The frames in each clip, or None for a model that answers single frames.
        hop: The frames from one clip's start to the next.
        request_bytes: The server's limit on a request's size.
        results: The server's limit on a request's results.
        options: The caller's options, with the stages, `tile` and `adaptive` of the archive.
        sent: The options that go with each request.
        is_workflow: Whether it is a workflow, whose nodes join their results by index.
        spans_frames: Whether one frame's answer may depend on the others in its request.
        adapts: Whether the client itself answers `adaptive`, which it does unless it sends GOPs.
        threshold: The score below which the model leaves boxes out.
        identity: The digest of the model, if the server gives one.
    """

    takes: ModelInput
    centre_only: bool
    window: int | None
    hop: int
    request_bytes: int
    results: int
    options: Options
    sent: Options
    is_workflow: bool
    spans_frames: bool
    adapts: bool
    threshold: float
    identity: str | None

    @classmethod
    def of(
        cls,
        described: Mapping[str, Any],
        settings: StreamSettings,
        options: Options,
        workflow: bool,
    ) -> ModelFacts:
        model = Description.from_dict(described)
        takes, defaults = ModelInput.from_dict(model.input), model.defaults
        window, hop = None, None
        if model.clip_frames or model.task == "clip":
            window = options.window or defaults.window or model.clip_frames or 16
            hop = options.hop or (None if options.window else defaults.hop) or window
            for setting in ("passthrough", "only_changes"):
                if getattr(settings, setting):
                    message = f"{setting} cannot make the even windows that a clip model needs"
                    raise InputError("bad_option", f"{message}; leave it out")
        elif options.window or options.hop:
            message = f"window and hop are for clip models, and {model.model} is not one"
            raise InputError("bad_option", f"{message}; leave them out")
        # Tiles are cut from the source's own pixels.
        shrinks = settings.shrink and not (options.tile or defaults.tile)
        staged = Options(**{name: getattr(defaults, name) for name in _IN_THE_CLIENT})
        if settings.only_changes and options.adaptive:
            message = "only_changes drops the frames that adaptive would fill in"
            raise InputError("bad_option", f"{message}; keep one")
        if settings.only_changes:
            options = replace(options, adaptive=False if staged.adaptive else None)
        usable = _usable(options.over(staged), model, workflow)
        adapts = bool(usable.adaptive and not settings.passthrough)
        sent = for_each_request(options, staged)
        if adapts:
            sent = replace(sent, adaptive=False if staged.adaptive else None)
        return cls(
            takes=takes if shrinks else replace(takes, fit=Fit()),
            # Other views, and a workflow's other nodes, may look outside the centre crop.
            centre_only=not workflow and (options.views or defaults.views or 1) == 1,
            window=window,
            hop=hop or 1,
            request_bytes=model.limits.request_bytes,
            results=model.limits.results,
            options=usable,
            sent=sent,
            is_workflow=workflow,
            spans_frames=bool(window or model.own_stages or (usable.adaptive and not adapts)),
            adapts=adapts,
            threshold=model.threshold if options.threshold is None else options.threshold,
            identity=model.identity,
        )

    @property
    def shape(self) -> Hashable:
        """What decides how frames are encoded. Those made for another shape give wrong answers."""
        return self.takes, self.centre_only, self.window, self.hop

    @property
    def client_options(self) -> Options:
        """The options that decide which threads and stages a stream has."""
        return self.options.without("tile")

    def may_mix(self, sources: int) -> bool:
        """Whether frames from several of a stream's `sources` may go in one request."""
        # A user's own code may go by a frame's index, or compare the frames of a request.
        has_own_code = self.is_workflow or self.takes.own_preprocess
        return sources > 1 and not (self.spans_frames or has_own_code)

    def shrinker(self) -> Shrinker:
        takes = self.takes
        return Shrinker(
            takes.early_fit, takes.interpolation, antialias=takes.antialias, crop=self.centre_only
        )


def for_each_request(options: Options, defaults: Options) -> Options:
    """The client chooses the frames and runs the stages, so the server must do neither."""
    return replace(
        options.without(*SAMPLING, *STAGES, "window", "hop"),
        track=False if defaults.tracks else None,
        segments=False if defaults.segments else None,
    )


def _usable(options: Options, described: Description, workflow: bool) -> Options:
    """The options less the stages that a workflow cannot feed. For a model, those are refused."""
    model, usable = described.model, described.options
    if described.own_stages:
        message = "%s has stages of its own, which start anew with each request of a stream"
        log.warning(f"{message}; in Python, give them to the client as stages", model)
    if options.adaptive and "adaptive" not in usable:
        message = "adaptive is for a model that gives boxes, labels or embeddings for single frames"
        raise InputError("bad_option", f"{message}, and {model} is not one; leave it out")
    for name in (name for name in STAGES if getattr(options, name)):
        kind = "classifier" if name == "segments" else "detector"
        if name not in usable and workflow:
            log.warning("%s is for a %s, and this workflow has none", name, kind)
            options = options.without(name)
        elif name not in usable:
            message = f"{name} is for a {kind}, and {model} is not one"
            raise InputError("bad_option", f"{message}; leave it out")
    return options
