import json
import pickle
from contextlib import suppress

import numpy as np
import pytest
import safetensors.numpy
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from framelane.wire import FrameBatch, InputError, dumps, loads

SHARED = ["bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64",
          "float16", "float32", "float64", "complex64"]  # fmt: skip
SHAPES = [(2, 3), (), (0, 4)]
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def through(value):
    return loads(dumps({"value": value}))["value"]


@pytest.mark.parametrize("dtype", SHARED)
def test_numpy_types(dtype):
    for shape in SHAPES:
        array = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
        for back in (through(array), through([array, torch.ones(1)])[0]):
            np.testing.assert_array_equal(back, array, strict=True)
            assert isinstance(back, np.ndarray)
            assert back.flags.writeable
    assert type(through(np.dtype(dtype).type(1))) is np.dtype(dtype).type


@pytest.mark.parametrize("dtype", [*SHARED, "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_torch_types(dtype):
    for shape in SHAPES:
        tensor = torch.arange(np.prod(shape)).reshape(shape).to(getattr(torch, dtype))
        back = through(tensor)
        assert (back.dtype, back.shape, back.tolist()) == (tensor.dtype, shape, tensor.tolist())


def test_views_and_shared_memory():
    array = np.arange(12, dtype=">i4").reshape(3, 4)
    tensor = torch.arange(12.0, requires_grad=True).reshape(3, 4)
    turned = torch.tensor([1 + 2j])
    values = [array.T, array[::-2], tensor, tensor, tensor.T, tensor[1], turned.conj()]
    for back, value in zip(through(values), values, strict=True):
        assert back.tolist() == value.tolist()
    assert through(memoryview(b"abcd")[::2]) == b"ac"


plain = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(st.sampled_from(["", "0", "a", "a.0", "dict", "__metadata__"]), inner)
    ),
    max_leaves=8,
)


@seeded
@given(plain)
def test_plain_values(value):
    assert repr(through(value)) == repr(value)


@pytest.mark.parametrize(
    ("value", "name"),
    [
        ({1, 2}, "set"),
        (1j, "complex"),
        (np.array([{}]), "object"),
        (np.array(["a"]), "<U1"),
        (np.ones(1, np.complex128), "complex128"),
        (torch.ones(1, dtype=torch.complex128), "complex128"),
        (torch.ones(1).to_sparse(), "sparse"),
        ({1: 2}, "key of type int"),
    ],
)
def test_what_cannot_be_sent_is_named(value, name):
    with pytest.raises(InputError, match=rf"a\.0 is .*{name}") as caught:
        dumps({"a": [value]})
    assert caught.value.code == "unsupported"


def with_document(document):
    tensors = {"a": np.ones((1, 1, 1, 3), np.uint8), "b": np.ones(1), "c": np.ones((), np.int64)}
    return safetensors.numpy.save(tensors, {"framelane": json.dumps(document)})


def test_a_later_version_is_refused():
    with pytest.raises(InputError, match="version 2"):
        loads(with_document({"version": 2, "tree": {"dict": {}}}))


@pytest.mark.parametrize("data", [b"", pickle.dumps({}), dumps({"a": b"abc"})[:-1]])
def test_other_bytes_are_refused(data):
    with pytest.raises(InputError, match="malformed"):
        loads(data)


KEYS = ["dict", "tuple", "array", "bytes", "scalar", "tensor", "index", "time", "code", "kind"]
trees = st.recursive(
    st.none() | st.integers() | st.floats() | st.sampled_from(["a", "b", "c", ""]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=1)
    ),
    max_leaves=4,
)


@seeded
@given(st.dictionaries(st.sampled_from(list(FrameBatch.__dataclass_fields__)), trees, max_size=2))
def test_any_tree_loads_or_is_refused(fields):
    data = with_document({"version": 1, "tree": {"dict": {"frames": {"array": "a"}, **fields}}})
    with suppress(InputError):
        assert isinstance(FrameBatch.from_bytes(data), FrameBatch)
