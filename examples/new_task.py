"""The task that gives one number for each frame."""

from ...runtimes import Outputs
from ..sample import Sample
from .base import Fields, Task, main_output


class Measure(Task):
    """A model that estimates an amount, such as the number of people in a crowd."""

    reads = ("views",)
    gives = ("amount",)

    def answer(self, outputs: Outputs, sample: Sample) -> Fields:
        return {"amount": round(main_output(outputs).sum().item(), 3)}
