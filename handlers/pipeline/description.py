"""The answer to `describe`: what a model or a workflow takes and gives."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...wire.description import Description, this_machine
from ...wire.results import to_json
from ..model.hooks import Model, input_of, overrides
from .messages import Reply, split_name
from .option_use import usable_options
from .workflow_results import join_facts


def describe(name: str, model: Model, earlier: Mapping[str, Any]) -> Reply:
    """In a workflow, the first node says what to send, and the first model what the task is."""
    config = model.config
    description = Description(
        model=split_name(name)[0],
        task=config.task,
        gives=model.framelane_task.gives,
        options=usable_options(model),
        own_stages=overrides(model, "stages"),
        input=input_of(model, config).to_dict(),
        clip_frames=config.clip_frames,
        labels=config.labels,
        threshold=model.framelane_task.threshold(config.defaults),
        defaults=config.defaults,
        limits=config.limits,
        identity=model.framelane_identity,
        tuning=model.framelane_tuning,
        machine=this_machine(),
    )
    return Reply(to_json(join_facts(earlier, description.to_dict())))
