import re
from dataclasses import replace
from pathlib import Path

from framelane.analysis import Stage
from framelane.analysis.stage import Chain
from framelane.wire import Box, Result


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


def test_the_stage_in_the_manual_works():
    page = (Path(__file__).parents[2] / "docs" / "events.md").read_text()
    names = {}
    exec(next(block for block in re.split("```(?:python)?", page) if "class Crowd" in block), names)
    chain, person = Chain([names["Crowd"]()]), Box("person", 0.9, (0, 0, 9, 9))
    results = [
        chain.update(Result(index=index, time=index, boxes=[person] * people))
        for index, people in enumerate([1, 3, 4, 2])
    ]
    assert [event["time"] for result in results for event in result.events] == [1]
    assert chain.summary() == {"most_people": 4}
