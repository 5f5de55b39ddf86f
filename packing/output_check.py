"""Refusing a model whose output does not fit its task, with the family that it looks like."""

from __future__ import annotations

from torch import Tensor

from ..common.errors import UserError
from ..handlers.config import ModelConfig
from ..handlers.model.families import FAMILIES, Plain, family_of
from ..handlers.model.families.base import Arrays, Shapes, are_fractions, shapes_of
from ..handlers.model.families.plain import in_order
from ..handlers.model.tasks.detect import as_arrays
from ..handlers.runtimes import Outputs
from ..media.geometry import Size

_OTHER_WAYS = "`task: raw` in --config gives its arrays, and --handler takes your own postprocess"
# A detector that needs no NMS has at most this many queries. More boxes than that come from a grid.
_MOST_QUERIES = 2000
_POSE_SETTINGS = {
    "ultralytics": "the number of their points as `keypoints`",
    "rfdetr": "the number of each class's points as `keypoints_per_class`",
}
_LABEL_HINTS = {
    "rfdetr": ", in the order of their ids, and N/A for an id that has none. A fine-tuned model "
    "has one such id: the last if its classes count from 0, and else the first",
    "ultralytics": ", or `keypoints` with --config if it gives poses",
}


def check_outputs(batch: Tensor, outputs: Outputs, config: ModelConfig) -> None:
    """Raise UserError unless the task can make sense of what the model gave for `batch`.

    It does not apply to a model with a custom handler, which may read any output.
    """
    first = {name: tensor[0] for name, tensor in outputs.items()}
    size = config.size_of(batch.shape)
    if config.task in ("classify", "clip"):
        _check_classifier(as_arrays(first), config, size)
    elif config.task == "detect":
        _check_detector(as_arrays(first), config, size)


def _check_classifier(arrays: Arrays, config: ModelConfig, size: Size) -> None:
    shapes = shapes_of(arrays)
    main = shapes.get("logits", next(iter(shapes.values())))
    if sum(side > 1 for side in main) <= 1:
        return
    fault = f"the model gives {_listed(shapes)}, which is not one score for each class"
    if name := _likely_family(arrays, config, size):
        raise UserError(f"{fault}; {_suggestion(name, config)}")
    if Plain(config).fits(shapes, (0, 0)):
        raise UserError(f"{fault}; it looks like a detector, so give `task: detect` with --config")
    raise UserError(f"{fault}; if it is a detector, name its --family. Otherwise {_OTHER_WAYS}")


def _check_detector(arrays: Arrays, config: ModelConfig, size: Size) -> None:
    family, shapes = family_of(config), shapes_of(arrays)
    resembles = family.resembles(arrays, size)
    likely = None if resembles else _likely_family(arrays, config, size)
    # RF-DETR's output has the shapes of a plain detector's, but holds logits and fractions.
    if not config.family and FAMILIES["rfdetr"](config).resembles(arrays, size):
        likely = "rfdetr" if config.box_format == "xyxy" else None
    count = family.count_classes(shapes) if family.fits(shapes, size) else 0
    # Labels that match the count speak for the family that was named, whatever the rest looks like.
    confirmed = config.labels and count == len(config.labels) and likely == "ultralytics"
    if count == 0 and resembles and config.family in _POSE_SETTINGS:
        raise UserError(
            f"the model gives {_listed(shapes)}, which has columns that are not accounted for; if "
            f"it gives poses, give {_POSE_SETTINGS[config.family]} with --config"
        )
    if count == 0 or (likely and not confirmed):
        kind = f"a {config.family} detector" if config.family else "a detector with no family"
        fault = f"the model gives {_listed(shapes)}, but {kind} gives {family.gives}"
        advice = (
            _suggestion(likely, config) if likely else f"check size and --family. {_OTHER_WAYS}"
        )
        raise UserError(f"{fault}; {advice}")
    if config.labels and count and count != len(config.labels):
        raise UserError(
            f"the model gives scores for {count} classes, but there are {len(config.labels)} "
            f"labels; give one label for each class{_LABEL_HINTS.get(config.family or '', '')}"
        )
    if not config.family:
        _check_plain_boxes(arrays, config, size)


def _check_plain_boxes(arrays: Arrays, config: ModelConfig, size: Size) -> None:
    """Refuse a detector with no family whose boxes need a setting that the config leaves out."""
    boxes = in_order(arrays)[0]
    if are_fractions(boxes) and not config.box_format.endswith("fraction"):
        raise UserError(
            "the model's boxes are fractions, but the config takes them for pixels; give "
            "`box_format: xyxy_fraction` or `cxcywh_fraction` with --config"
        )
    is_yolonas = FAMILIES["yolonas"](config).resembles(arrays, size)
    if config.nms is None and (is_yolonas or len(boxes) > _MOST_QUERIES):
        family = f"{_suggestion('yolonas', config)}. Otherwise " if is_yolonas else ""
        raise UserError(
            f"the model gives {len(boxes)} boxes for each frame, so many will show one object; "
            f"{family}give `nms` with --config, such as 0.5, or 1 to drop none"
        )


def _likely_family(arrays: Arrays, config: ModelConfig, size: Size) -> str | None:
    return next((n for n, kind in FAMILIES.items() if kind(config).resembles(arrays, size)), None)


def _suggestion(name: str, config: ModelConfig) -> str:
    labels = "" if config.labels else ", and --labels with a file of names or coco"
    return f"it looks like a detector of the {name} family, so pack it with --family {name}{labels}"


def _listed(shapes: Shapes) -> str:
    return " and ".join(
        f"{name} [{', '.join(['B', *map(str, shape)])}]" for name, shape in shapes.items()
    )
