"""The answer to `describe`: what a model or a workflow takes and gives."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...media.model_input import ModelInput
from ...wire import Options
from ...wire.description import Description, this_machine
from ...wire.options import SAMPLING, STAGES
from ...wire.results import to_json
from .. import identity
from ..model.hooks import Model, input_of, overrides
from .messages import Reply, split_name
from .option_use import usable_options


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


def join_facts(first: Mapping[str, Any], *others: Mapping[str, Any]) -> dict[str, Any]:
    """One answer to `describe` from those of a workflow's nodes. Of two values, the first wins."""
    joined = dict(first)
    for facts in others:
        later = ModelInput.from_dict(facts["input"])
        takes = ModelInput.from_dict(joined["input"]).feeding(later) if joined else later
        parts = [each.get("identity", "") for each in (joined, facts) if each]
        defaults = _joined_defaults(joined, facts) if joined else facts["defaults"]
        joined = {**facts, **joined, "input": takes.to_dict(), "defaults": defaults}
        joined["identity"] = identity.joined(*parts) if len(parts) > 1 else parts[0]
        for name in ("gives", "options"):
            joined[name] = [*dict.fromkeys([*joined.get(name, ()), *facts.get(name, ())])]
        joined["own_stages"] = bool(joined.get("own_stages") or facts.get("own_stages"))
    return joined


def _joined_defaults(first: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    """The first node chooses the frames, and the first model has the other defaults.

    A client must also know of any later model's tiles and stages, since it scales frames and runs
    the stages itself.
    """
    theirs = Options.parse(later["defaults"]).without(*SAMPLING, "auto_rate")
    theirs = theirs.only("tile", *STAGES) if "task" in first else theirs
    return Options.parse(first["defaults"]).over(theirs).given()
