"""The tasks. Each turns a model's output for one frame or clip into the fields of a result."""

from __future__ import annotations

from ....wire import values
from ....wire.errors import ConfigError, brief
from .base import Task
from .classify import Classify, ClassifyClips
from .detect import Detect
from .embed import Embed
from .image_text import ImageText
from .raw import Raw

# Each name that a config may give as `task`.
TASKS: dict[str, type[Task]] = {
    "classify": Classify,
    "clip": ClassifyClips,
    "detect": Detect,
    "embed": Embed,
    "image_text": ImageText,
    "raw": Raw,
}


def find_task(name: str) -> type[Task]:
    if name not in TASKS:
        raise ConfigError(f"task is {brief(name)}, which is unknown; {values.suggest(name, TASKS)}")
    return TASKS[name]
