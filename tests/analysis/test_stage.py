from dataclasses import replace

from framelane.analysis import Stage
from framelane.analysis.stage import Chain
from framelane.wire import Result


class Signs(Stage):
    def __init__(self, name):
        self.name = name

    def start(self, size):
        self.size = size

    def update(self, result):
        return replace(result, extra={"signed": [*result.extra.get("signed", []), self.name]})

    def finish(self):
        return [{"type": self.name}]

    def summary(self):
        return {self.name: self.size}


def test_a_chain_runs_its_stages_in_order_and_a_bare_stage_changes_nothing():
    chain = Chain([Signs("a"), Stage(), Signs("b")])
    chain.start((90, 160))
    assert chain.update(Result(index=0)) == Result(index=0, extra={"signed": ["a", "b"]})
    assert chain.finish() == [{"type": "a"}, {"type": "b"}]
    assert chain.summary() == {"a": (90, 160), "b": (90, 160)}
