"""Refusing a model whose output does not fit its task, with the family that it looks like."""

from __future__ import annotations

from ...handlers.config import ModelConfig
from ...handlers.model.families import FAMILIES, Plain, family_of
from ...handlers.model.families.base import Shapes
from ...handlers.runtimes import Outputs
from ..common import UserError

_OTHER_WAYS = "`task: raw` in --config gives its arrays, and --handler takes your own postprocess"


def check_outputs(outputs: Outputs, config: ModelConfig) -> None:
    """Raise UserError unless the task can make sense of what the model gave for one batch.

    It does not apply to a model with a custom handler, which may read any output.
    """
    shapes = {name: tuple(tensor.shape[1:]) for name, tensor in outputs.items()}
    if config.task in ("classify", "clip"):
        _check_classifier(shapes, config)
    elif config.task == "detect":
        _check_detector(shapes, config)


def _check_classifier(shapes: Shapes, config: ModelConfig) -> None:
    main = shapes.get("logits", next(iter(shapes.values())))
    if sum(side > 1 for side in main) <= 1:
        return
    fault = f"the model gives {_listed(shapes)}, which is not one score for each class"
    if name := _likely_family(shapes, config):
        raise UserError(f"{fault}; {_suggestion(name, config)}")
    if Plain(config).fits(shapes, (0, 0)):
        raise UserError(f"{fault}; it looks like a detector, so give `task: detect` with --config")
    raise UserError(f"{fault}; if it is a detector, name its --family. Otherwise {_OTHER_WAYS}")


def _check_detector(shapes: Shapes, config: ModelConfig) -> None:
    family, size = family_of(config), config.size or (0, 0)
    likely = None if family.resembles(shapes, size) else _likely_family(shapes, config)
    # RF-DETR's output has the shapes of a plain detector's, but holds logits and fractions.
    if not config.family and FAMILIES["rfdetr"](config).resembles(shapes, size):
        likely = "rfdetr" if config.box_format == "xyxy" else None
    count = family.count_classes(shapes) if family.fits(shapes, size) else 0
    # Labels that match the count speak for the family that was named, whatever the rest looks like.
    confirmed = config.labels and count == len(config.labels) and likely == "ultralytics"
    if count == 0 and config.family == "ultralytics" and family.resembles(shapes, size):
        raise UserError(
            f"the model gives {_listed(shapes)}, which has columns that are not accounted for; if "
            "it gives poses, give the number of their points as `keypoints` with --config"
        )
    if count == 0 or (likely and not confirmed):
        kind = f"a {config.family} detector" if config.family else "a detector with no family"
        fault = f"the model gives {_listed(shapes)}, but {kind} gives {family.gives}"
        advice = (
            _suggestion(likely, config) if likely else f"check size and --family. {_OTHER_WAYS}"
        )
        raise UserError(f"{fault}; {advice}")
    if config.labels and count and count != len(config.labels):
        hints = {
            "rfdetr": ", in the order of their ids, and N/A for an id that has none",
            "ultralytics": ", or `keypoints` with --config if it gives poses",
        }
        raise UserError(
            f"the model gives scores for {count} classes, but there are {len(config.labels)} "
            f"labels; give one label for each class{hints.get(config.family or '', '')}"
        )


def _likely_family(shapes: Shapes, config: ModelConfig) -> str | None:
    size = config.size or (0, 0)
    return next((n for n, kind in FAMILIES.items() if kind(config).resembles(shapes, size)), None)


def _suggestion(name: str, config: ModelConfig) -> str:
    labels = "" if config.labels else ", and --labels with a file of names or coco"
    return f"it looks like a detector of the {name} family, so pack it with --family {name}{labels}"


def _listed(shapes: Shapes) -> str:
    return " and ".join(
        f"{name} [{', '.join(['B', *map(str, shape)])}]" for name, shape in shapes.items()
    )
