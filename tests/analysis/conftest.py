from dataclasses import dataclass

import pytest

from framelane.analysis import Chain, stages_for
from framelane.wire import Options, Result


@dataclass
class Run:
    results: list
    closing: list
    summary: dict

    @property
    def events(self):
        return [event for result in self.results for event in result.events] + self.closing

    @property
    def ids(self):
        return [[box.id for box in result.boxes or []] for result in self.results]


@pytest.fixture
def play():
    """Run a drawn scene on a 1000x500 frame. A frame is a list of boxes, or a Result's fields."""

    def play(frames, fps=10, **options):
        chain = Chain(stages_for(Options(**(options or {"track": True}))))
        chain.start((500, 1000))
        results = []
        for index, frame in enumerate(frames):
            fields = frame if isinstance(frame, dict) else {"boxes": frame}
            timed = {"index": index, "time": index / fps if fps else None}
            results.append(chain.update(Result(**timed | fields)))
        return Run(results, chain.finish(), chain.summary())

    return play
