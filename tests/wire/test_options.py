from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from framelane.wire import InputError, Options
from framelane.wire.options import query_pairs


def parsed(query):
    return Options.parse(query_pairs(query))


def test_text_and_python_values_mean_the_same():
    given = {"indices": np.array([0, 5]), "start": 1, "stream": True, "top_k": np.int64(3)}
    expected = Options(indices=(0, 5), start=1.0, stream=True, top_k=3)
    assert parsed(" ?indices=0,5&start=1&stream=TRUE&top_k=3") == Options.parse(given) == expected


@pytest.mark.parametrize(
    "query", ["", "fps=1e+30", "times=0.5,1e-07", "frames=4&keyframes=true&start=0&threshold=0"]
)
def test_a_query_round_trips(query):
    options = parsed(query.replace("+", "%2B"))
    assert parsed(options.to_query()) == options


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("fsp=2", "did you mean fps"),
        ("fps=0", "fps is '0', but must be a number above 0"),
        ("fps=nan", "above 0"),
        ("fps=", "above 0"),
        ("frames=2.5", "whole number"),
        ("indices=1,-1", "0 or more"),
        ("indices=", "a list"),
        ("threshold=2", "from 0 to 1"),
        ("stream=maybe", "true or false"),
        ("fps=1&fps=2", "keep one"),
        ("fps=1&every=2", "fps and every"),
        ("keyframes=true&indices=1", "not with indices"),
        ("start=2&end=2", "must be after start"),
    ],
)
def test_a_bad_option_is_named(query, words):
    with pytest.raises(InputError, match=words) as caught:
        parsed(query)
    assert caught.value.code == "bad_option"


def test_a_choice_replaces_the_default_choice_and_a_range_does_not():
    defaults = parsed("fps=1&top_k=5")
    assert parsed("frames=3").over(defaults) == parsed("frames=3&top_k=5")
    assert parsed("keyframes=true").over(defaults) == parsed("keyframes=true&top_k=5")
    assert parsed("start=2").over(defaults) == parsed("fps=1&start=2&top_k=5")


names = st.sampled_from(list(Options.__dataclass_fields__))
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text("0123456789.,-e_ n")


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.dictionaries(names, scalars | st.lists(scalars), max_size=2), st.text())
def test_anything_parses_or_is_refused(values, query):
    with suppress(InputError):
        parsed(query)
    with suppress(InputError):
        options = Options.parse(values)
        assert parsed(options.to_query()) == options
