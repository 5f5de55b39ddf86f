"""What a stream needs to know of the model, from the server's description of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...media.geometry import Fit
from ...media.model_input import ModelInput
from ...wire import InputError, Options
from ...wire.description import Description
from ...wire.options import SAMPLING, STAGES
from ..log import log
from .settings import StreamSettings

# The defaults of an archive that the client must know of.
_IN_THE_CLIENT = (*STAGES, "tile", "adaptive")


class ModelFacts:
    """What a stream must know of its model, and so which options it answers itself.

    Attributes:
        identity: The digest of the model, if the server gives one.
        limits: The most that one request may hold.
        threshold: The score below which the model leaves boxes out.
        is_workflow: Whether it is a workflow, whose nodes join their results by index.
        takes: How far a frame may be scaled before it is sent.
        centre_only: Whether the model sees only its centre crop.
        window: The frames in each clip, or None for a model that answers single frames.
        hop: The frames from one clip's start to the next.
        shape: What decides how frames are encoded. Those made for another give wrong answers.
        options: The caller's options, with the stages, `tile` and `adaptive` of the archive.
        adapts: Whether the client itself answers `adaptive`, which it does unless it sends GOPs.
        sent: The options that go with each request.
        may_mix: Whether frames from several sources may go in one request.
    """

    def __init__(
        self,
        described: Mapping[str, Any],
        settings: StreamSettings,
        options: Options,
        workflow: bool,
    ) -> None:
        model = Description.from_dict(described)
        takes, defaults = ModelInput.from_dict(model.input), model.defaults
        self.identity, self.limits, self.is_workflow = model.identity, model.limits, workflow
        self.threshold = model.threshold if options.threshold is None else options.threshold

        # Tiles are cut from the source's own pixels.
        shrinks = settings.shrink and not (options.tile or defaults.tile)
        self.takes = takes if shrinks else replace(takes, fit=Fit())
        # Other views, and a workflow's other nodes, may look outside the centre crop.
        self.centre_only = not workflow and (options.views or defaults.views or 1) == 1
        self.window, self.hop = _window_and_hop(model, settings, options)
        self.shape = self.takes, self.centre_only, self.window, self.hop

        staged = defaults.only(*_IN_THE_CLIENT)
        if settings.only_changes and options.adaptive:
            message = "only_changes drops the frames that adaptive would fill in"
            raise InputError("bad_option", f"{message}; keep one")
        every_frame = replace(options, adaptive=False if staged.adaptive else None)
        options = every_frame if settings.only_changes else options
        self.options = _usable(options.over(staged), model, workflow)
        self.adapts = bool(self.options.adaptive and not settings.passthrough)
        self.sent = for_each_request(every_frame if self.adapts else options, staged)

        server_adapts = self.options.adaptive and not self.adapts
        # A user's own code may go by a frame's index, or compare the frames of a request.
        has_own_code = workflow or takes.own_preprocess or model.own_stages
        self.may_mix = settings.mix_sources and not (self.window or server_adapts or has_own_code)


def _window_and_hop(
    model: Description, settings: StreamSettings, options: Options
) -> tuple[int | None, int]:
    if not (model.clip_frames or model.task == "clip"):
        if options.window or options.hop:
            message = f"window and hop are for clip models, and {model.model} is not one"
            raise InputError("bad_option", f"{message}; leave them out")
        return None, 1
    for setting in ("passthrough", "only_changes"):
        if getattr(settings, setting):
            message = f"{setting} cannot make the even windows that a clip model needs"
            raise InputError("bad_option", f"{message}; leave it out")
    window = options.window or model.defaults.window or model.clip_frames or 16
    return window, options.hop or model.defaults.hop or window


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
