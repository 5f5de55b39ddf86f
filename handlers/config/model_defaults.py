"""What the first node of a workflow must know of the defaults of the models that come after it.

That node chooses the frames, leaves out still ones and scales the rest, and it cannot ask a later
node. So the gateway tells it in a header, from the archives that are live. Where there is no
gateway, the variable that `pack` wrote into the node's entry point stands in.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ...wire import Options
from ...wire.options import SAMPLING
from . import ModelConfig

HEADER = "framelane-model-defaults"
VARIABLE = "FRAMELANE_MODEL_DEFAULTS"


def model_defaults(configs: Sequence[ModelConfig]) -> str:
    """Those defaults as a query string, for a workflow's models with parents first.

    Frames are chosen for the first model that tracks, or else for the first of all. They are kept
    fine enough for the smallest tiles. Stock models and packed nodes have no say.
    """
    if not configs:
        return ""
    leader = next((each for each in configs if each.defaults.tracks), configs[0])
    own = leader.defaults
    tile = min((each.defaults.tile for each in configs if each.defaults.tile), default=None)
    needed = replace(own.only(*SAMPLING, "auto_rate"), track=own.tracks or None, tile=tile)
    is_one_clip = leader.clip_frames and not (own.window or own.hop)
    usual = Options(frames=leader.clip_frames) if is_one_clip else Options(every=1)
    return needed.over(usual).to_query()
