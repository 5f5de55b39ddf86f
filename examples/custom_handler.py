from typing import Any

from torch import Tensor

from framelane.handlers import Handler, Sample


class Doubt(Handler):
    """Adds to each result how unsure the model is."""

    def postprocess(self, output: Tensor, sample: Sample) -> dict[str, Any]:
        scores = output.softmax(-1)
        entropy = -(scores * scores.clamp_min(1e-12).log()).sum()
        return super().postprocess(output, sample) | {"entropy": round(entropy.item(), 3)}
