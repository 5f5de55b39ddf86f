"""Which candidate is kept, with the timings stated by each test."""

from itertools import cycle

import numpy as np
import pytest
import torch

from framelane.handlers.model.tuning import Tuning
from framelane.tuning.answers import compare
from framelane.tuning.candidate import Candidate
from framelane.tuning.margins import Risk
from framelane.tuning.selection import choose, other_chunks
from framelane.wire import Result


class Stated:
    """A stopwatch that reads out `seconds`, which is by precision or by precision and chunk."""

    def __init__(self, seconds):
        self._seconds = {key: cycle(np.atleast_1d(value)) for key, value in seconds.items()}

    def take_turns(self, candidates, rounds):
        for each in candidates:
            key = each.tuning.precision if each.tuning.runtime == "openvino" else "untuned"
            times = self._seconds.get((key, each.tuning.chunk), self._seconds[key])
            each.times = [next(times) for _ in range(rounds)]


def chosen(seconds, **facts):
    candidates = [Candidate(Tuning(runtime="onnxruntime"), object(), 1.0)] + [
        Candidate(Tuning(runtime="openvino", precision=key), object(), 1.0, **facts.get(key, {}))
        for key in ("fp32", "bf16", "int8")
        if key in seconds
    ]
    best, tried = choose(candidates, [1, 16], Stated({"untuned": 10} | seconds))
    assert best in tried
    assert best.speedup >= 1
    return best.tuning.runtime, best.tuning.precision, best.tuning.chunk


UNTUNED = ("onnxruntime", "fp32", None)


def test_the_fastest_that_agrees_is_kept_with_its_best_chunk():
    seconds = {"fp32": 9, "bf16": 6, ("bf16", 16): 5, "int8": 3}
    assert chosen(seconds, int8={"refusal": "it agrees too little"}) == ("openvino", "bf16", 16)


@pytest.mark.parametrize(
    "seconds",
    [{"fp32": 11, "int8": 12.5}, {"fp32": 9.8}, {"int8": [5, 6, 13, 7, 14, 9, 6]}],
    ids=["slower", "too small a gain", "within the noise"],
)
def test_nothing_changes_unless_it_is_clearly_faster(seconds):
    assert chosen(seconds) == UNTUNED


def test_fp32_is_kept_where_a_lower_precision_gains_nothing_over_it():
    assert chosen({"fp32": 7, "bf16": 6.9}) == ("openvino", "fp32", None)


def test_a_precision_that_is_fast_only_on_easy_footage_is_refused():
    assert chosen({"int8": 5}, int8={"most_repeated": 0.6}) == UNTUNED
    assert chosen({"int8": 5}, int8={"most_repeated": 0.3})[1] == "int8"


def test_one_odd_timing_does_not_cost_a_good_precision_its_place():
    unlucky_at_first = {"bf16": [8] + [5] * 20}
    assert chosen(unlucky_at_first, bf16={"most_repeated": 0.3})[1] == "bf16"
    # int8 leads until the last rounds, which show it to be no gain on hard footage.
    lucky_at_first = {"bf16": 5.5, "int8": [4] * 7 + [6] * 6}
    assert chosen(lucky_at_first, int8={"most_repeated": 0.5})[1] == "bf16"


def test_no_chunk_is_tried_that_would_hold_other_requests_up():
    assert other_chunks(4, 0.04) == [1, 16]
    assert other_chunks(4, 0.1) == [1, 8]
    assert other_chunks(1, 2.0) == []
    assert other_chunks(200, 1e-5) == [50, 256]


def test_a_margin_from_easy_footage_holds_on_hard_footage():
    random = np.random.default_rng(0)
    easy, hard = (torch.tensor(random.gumbel(size=(count, 50))) for count in (100, 5000))
    easy[:, 0] += 15
    fast_easy, fast_hard = (x + torch.tensor(random.normal(0, 0.15, x.shape)) for x in (easy, hard))
    holds = fast_hard.argmax(1) == hard.argmax(1)
    assert torch.equal(fast_easy.argmax(1), easy.argmax(1))
    assert holds.float().mean() < 0.95
    risk = Risk(easy, fast_easy)
    margin = risk.margin_for(0.99)
    is_close = -fast_hard.topk(2).values.diff()[:, 0] < margin
    assert (holds | is_close).float().mean() >= 0.98
    assert float(is_close.float().mean()) == pytest.approx(risk.repeated(margin), abs=0.07)
    assert risk.margin_for(0.5) == 0


def test_fields_of_unknown_meaning_must_be_equal_but_for_rounding():
    def result(scale=1.0, word="cat"):
        nested = [{"word": word, "score": 0.5 * scale}, [1, [2.0]]]
        return [Result(index=0, extra={"map": np.arange(6.0) * scale, "nested": nested})]

    assert compare(result(), result(1.00001)) == 1
    assert compare(result(), result(1.01)) == 0
    assert compare(result(), result(word="dog")) == 0
