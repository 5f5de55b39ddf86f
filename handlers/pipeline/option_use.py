"""Which of a request's options a model acts on, and telling the caller of those that it cannot."""

from __future__ import annotations

from collections.abc import Sequence

from ...wire import InputError, Notice, Options
from ..model.hooks import Model, overrides
from .workflow_results import UNUSED

# Each option that only some models can honour: the kind of model that it is for, and the fields of
# a result that it can work on, whichever task made them. With no fields, the task must read it.
_MEANT_FOR: dict[str, tuple[str, set[str]]] = {
    "classes": ("a classifier or a detector", set()),
    "prompts": ("an image-text model", set()),
    **dict.fromkeys(
        ("tile", "track", "lines", "zones", "anchor", "ground", "auto_rate"),
        ("a detector", {"boxes"}),
    ),
    "segments": ("a classifier", {"labels"}),
    "adaptive": (
        "a model that gives boxes, labels or embeddings for single frames",
        {"boxes", "labels", "embedding"},
    ),
}


def usable_options(model: Model) -> list[str]:
    """The options that this model acts on, besides those that choose frames."""
    task = model.framelane_task
    # A custom `postprocess` may give any field, whatever the task is.
    gives = {"boxes", "labels"} if overrides(model, "postprocess") else set(task.gives)
    usable = [*task.reads, *(name for name, (_, fields) in _MEANT_FOR.items() if fields & gives)]
    for_frames = ("adaptive", "auto_rate") if model.config.clip_frames else ()
    return [name for name in dict.fromkeys(usable) if name not in for_frames]


def refuse_unusable(model: Model, options: Options) -> None:
    """Raise `bad_option` if a model that is called directly cannot do what was asked."""
    for name in _unusable(model, options):
        raise InputError("bad_option", f"{_reason(name)}, and this is not one; leave it out")


def pass_over_unusable(
    model: Model, options: Options, warnings: Sequence[Notice], is_first: bool
) -> tuple[Options, list[Notice]]:
    """The options that a workflow's model acts on, and the warnings that go on from it.

    Every node gets every option, and another model may be the one that it is meant for. So the
    first model only warns, and a later one that acts on the option takes the warning back.
    """
    unusable = _unusable(model, options)
    settled = [_warning(name) for name in _MEANT_FOR if name not in unusable]
    kept = [warning for warning in warnings if warning not in settled]
    # The caller has seldom asked for `auto_rate`. The first node adds it to a request for tracks.
    new = [_warning(name) for name in unusable if is_first and name != "auto_rate"]
    return options.without(*unusable), kept + new


def check_views(model: Model, options: Options) -> None:
    views = options.views or 1
    if views > 1 and ("views" not in model.framelane_task.reads or overrides(model, "postprocess")):
        raise InputError("bad_option", "views averages labels or embeddings; leave it out")
    if views > 2 and overrides(model, "preprocess"):
        message = f"views is {views}, but this handler crops for itself; use views=2 to mirror"
        raise InputError("bad_option", message)


def _unusable(model: Model, options: Options) -> list[str]:
    usable = usable_options(model)
    return [name for name in _MEANT_FOR if getattr(options, name) and name not in usable]


def _reason(name: str) -> str:
    return f"{name} is for {_MEANT_FOR[name][0]}"


def _warning(name: str) -> Notice:
    return Notice(UNUSED, f"{_reason(name)}, and this workflow has none")
