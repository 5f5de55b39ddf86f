"""A model's config: what users write for `pack`, and what an archive holds as framelane.yaml.

None of this needs torch.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import yaml

from ...common.label_files import parse_labels, read_labels
from ...common.yaml_files import read_yaml
from ...media.geometry import LONGEST_SIDE, Fit, Size, check_size
from ...media.model_input import ModelInput
from ...wire import Limits, Options, values
from ...wire.errors import ConfigError
from ...wire.fields import check_settings, checks_of, declare
from .presets import COCO, COCO_91, FAMILY_SETTINGS, LABEL_SETS

VERSION = 1
FILE = "framelane.yaml"
DEADLINE = 300.0
FILL = 114  # the grey that the YOLO families pad with


def _resize(value: Any) -> int | Size:
    size = check_size(value)
    return size[0] if isinstance(value, int) or str(value).isdecimal() else size


def _channels(each: values.Check[float]) -> values.Check[tuple[float, ...]]:
    def check(value: Any) -> tuple[float, ...]:
        numbers = values.several(each)(value)
        if len(numbers) not in (1, 3):
            raise ValueError("one number, or three for red, green and blue")
        return numbers * (3 // len(numbers))

    return check


def check_mapping(value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise ValueError("a mapping of names to values")
    return value


def check_defaults(value: Any) -> Options:
    return Options.parse(check_mapping(value))


def check_limits(value: Any) -> Limits:
    checks = {limit.name: values.whole(1) for limit in fields(Limits)}
    given = check_settings(check_mapping(value), checks | {"seconds": values.positive}, "limits.")
    given.setdefault("seconds", DEADLINE)
    return Limits(**given)


def check_version(value: Any) -> int:
    version = values.whole(1)(value)
    if version > VERSION:
        raise ConfigError(
            f"version is {version}, and this Framelane reads up to {VERSION}; upgrade"
        )
    return version


def _task(value: Any) -> str:
    """Whether there is such a task is checked by the table of tasks, which needs torch."""
    return str(value).strip().lower()


def _pixel_range(value: Any) -> int:
    return int(values.number("one of 1, 255", lambda number: number in (1, 255))(value))


def _keypoints(value: Any) -> tuple[int, int]:
    numbers = values.several(values.whole(1))(value)
    if numbers[1:] not in ((), (2,), (3,)):
        raise ValueError("the number of points, or [points, 2] if they have no scores")
    return numbers[0], (*numbers, 3)[1]


def _labels(value: Any) -> list[str]:
    if isinstance(value, str) and value.lower() in LABEL_SETS:
        return list(LABEL_SETS[value.lower()])
    try:
        return parse_labels(value)
    except ValueError as error:
        raise ConfigError(f"labels: {error}") from None


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelConfig:
    """A model's settings. docs/models.md and docs/detectors.md say what each one means."""

    version: int = declare(check_version, VERSION)
    task: str = declare(_task, "classify")
    family: str | None = declare(values.one_of(*FAMILY_SETTINGS))
    size: Size | None = declare(check_size)
    resize: int | Size | None = declare(_resize)
    max_side: int | None = declare(values.whole(1, LONGEST_SIDE))
    letterbox: str = declare(values.one_of("centre", "top_left", "none"), "none")
    stride: int | None = declare(values.whole(0, 16384))
    fill: int = declare(values.whole(0, 255), FILL)
    interpolation: str = declare(values.one_of("bicubic", "bilinear", "nearest"), "bilinear")
    crop_rounding: str = declare(values.one_of("nearest", "down"), "nearest")
    antialias: bool = declare(values.flag, True)
    channels: str = declare(values.one_of("RGB", "BGR"), "RGB")
    pixel_range: int = declare(_pixel_range, 1)
    mean: tuple[float, ...] = declare(
        _channels(values.number("a number", lambda _: True)), (0.0,) * 3
    )
    std: tuple[float, ...] = declare(_channels(values.positive), (1.0,) * 3)
    layout: str = declare(values.one_of("BCHW", "BHWC", "BCTHW", "BTCHW"), "BCHW")
    clip_frames: int | None = declare(values.whole(1, 1024))
    labels: list[str] | None = declare(_labels)
    activation: str = declare(values.one_of("softmax", "sigmoid", "none"), "softmax")
    box_format: str = declare(
        values.one_of("xyxy", "cxcywh", "xyxy_fraction", "cxcywh_fraction"), "xyxy"
    )
    nms: float | None = declare(values.fraction)
    nms_across_classes: bool = declare(values.flag, False)
    keypoints: tuple[int, int] | None = declare(_keypoints)
    keypoints_per_class: tuple[int, ...] | None = declare(values.several(values.whole(0)))
    trace_alpha: float = declare(values.number("a number, 0 or more", lambda n: n >= 0), 0.2)
    reduced_jpeg: bool = declare(values.flag, True)
    chunk: int | None = declare(values.whole(1))
    batch_size: int = declare(values.whole(1, 1024), 8)
    defaults: Options = declare(check_defaults, Options())
    limits: Limits = declare(check_limits, Limits(seconds=DEADLINE))

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> ModelConfig:
        parsed = check_config(given)
        if "family" in parsed:
            parsed = _with_family(parsed)
        if "family" in parsed or parsed.get("letterbox", "none") != "none":
            # Decoding smaller averages pixels, and that changes a detector's close calls.
            parsed.setdefault("reduced_jpeg", parsed.get("antialias", True))
        if parsed.get("task") == "clip" or "clip_frames" in parsed:
            parsed.setdefault("layout", "BCTHW")
        if "T" in parsed.get("layout", "") and parsed.get("task", "classify") == "classify":
            parsed["task"] = "clip"
        return cls(**parsed)

    @classmethod
    def read(cls, folder: Path) -> ModelConfig:
        return cls.parse(read_yaml(folder / FILE, packed=True))

    def __post_init__(self) -> None:
        over_time = "T" in self.layout
        if self.size is None and (self.resize is None or over_time):
            raise ConfigError("size is missing; give the model's input, such as `size: 224`")
        if not over_time and (self.task == "clip" or self.clip_frames):
            raise ConfigError(f"layout is {self.layout}, but a clip needs BCTHW or BTCHW")
        if over_time and not self.clip_frames:
            raise ConfigError("clip_frames is missing; give the number of frames the model takes")
        if self.max_side and (self.size or not isinstance(self.resize, int)):
            raise ConfigError("max_side goes with a short side in resize, and without size")
        if self.letterbox != "none" and self.resize:
            raise ConfigError("letterbox scales the whole frame to fit size; leave resize out")
        if self.stride and (self.letterbox == "none" or over_time):
            raise ConfigError("stride goes with letterbox, in a model for single frames")
        if self.size and self.resize:
            least = (self.resize,) * 2 if isinstance(self.resize, int) else self.resize
            if least[0] < self.size[0] or least[1] < self.size[1]:
                raise ConfigError(f"resize is {self.resize}, too small to crop {self.size} from")
        if self.pixel_range == 1 and max(self.mean) > 1.5 and min(self.std) >= 1:
            raise ConfigError(
                f"mean is {self.mean}, but pixels run from 0 to 1; divide mean and std by 255, "
                "or set `pixel_range: 255`"
            )
        if self.pixel_range == 255 and 0 < max(self.mean) < 1 and max(self.std) < 1:
            raise ConfigError(
                f"mean is {self.mean}, but pixels run from 0 to 255; multiply mean and std by 255, "
                "or set `pixel_range: 1`"
            )

    @property
    def fit(self) -> Fit:
        return Fit(
            size=self.size,
            resize=self.resize,
            max_side=self.max_side,
            crop_rounding=self.crop_rounding,
            letterbox=None if self.letterbox == "none" else self.letterbox,
            stride=self.stride or None,
        )

    def size_of(self, shape: Sequence[int]) -> Size:
        """The height and width in the shape of a batch that has the model's layout."""
        return shape[self.layout.index("H")], shape[self.layout.index("W")]

    def model_input(self, own_preprocess: bool = False) -> ModelInput:
        return ModelInput(
            fit=self.fit,
            interpolation=self.interpolation,
            antialias=self.antialias,
            reduced_jpeg=self.reduced_jpeg,
            own_preprocess=own_preprocess,
        )

    def to_yaml(self) -> str:
        plain = {item.name: getattr(self, item.name) for item in fields(self)}
        plain |= {"defaults": self.defaults.given(), "limits": asdict(self.limits)}
        plain["labels"] = plain.pop("labels")  # the long one goes last
        return yaml.safe_dump(plain, sort_keys=False, allow_unicode=True)


def checks_for(*names: str) -> dict[str, values.Check[Any]]:
    """The checks of those settings that a workflow's node shares with a model."""
    return {name: checks_of(ModelConfig)[name] for name in names}


def _with_family(parsed: dict[str, Any]) -> dict[str, Any]:
    """Checked settings, with what they leave open taken from their family's."""
    usual = {"task": "detect"} | FAMILY_SETTINGS[parsed["family"]]
    if "resize" in parsed:
        usual.pop("letterbox", None)
    # RF-DETR numbers its classes by COCO's own ids, which have gaps.
    if parsed["family"] == "rfdetr" and parsed.get("labels") == COCO:
        parsed = parsed | {"labels": list(COCO_91)}
    return usual | parsed


def check_config(given: Mapping[str, Any]) -> dict[str, Any]:
    return check_settings(given, checks_of(ModelConfig))


def read_settings(path: Path) -> dict[str, Any]:
    """A user's config file, unchecked, with the labels read if it names a file of them."""
    settings = read_yaml(path)
    if isinstance(settings.get("labels"), str):
        labels = path.parent / settings["labels"]
        if labels.is_file():
            settings["labels"] = read_labels(labels)
        elif settings["labels"].lower() not in LABEL_SETS:
            raise ConfigError(
                f"{path}: labels names {labels}, which is no file; give one, or a list, or coco"
            )
    return settings
