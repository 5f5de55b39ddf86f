"""Nested Python values as one safetensors file, with nothing pickled.

Arrays, tensors and bytes are stored as tensors, named by their path ("frames.0"). The metadata
entry "framelane" holds the version and a JSON tree that says how to put the values together.
"""

from __future__ import annotations

import functools
import importlib
import json
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from .errors import InputError
from .json_cost import check_json
from .limits import Limits

VERSION = 1
CONTENT_TYPE = "application/x-safetensors"

# safetensors' name for each type, and the name that numpy and torch share.
_NUMPY_TYPES = {
    "BOOL": "bool", "U8": "uint8", "U16": "uint16", "U32": "uint32", "U64": "uint64",
    "I8": "int8", "I16": "int16", "I32": "int32", "I64": "int64",
    "F16": "float16", "F32": "float32", "F64": "float64", "C64": "complex64",
}  # fmt: skip


def is_safetensors(head: bytes) -> bool:
    return head[8:9] == b"{" and head[4:8] == bytes(4)


def check_header(data: bytes | bytearray | memoryview, limits: Limits) -> None:
    """Refuse safetensors data whose header, which is JSON, would take too much memory to load."""
    check_json(bytes(data[8 : 8 + int.from_bytes(data[:8], "little")]), limits, len(data))


def dumps(values: Mapping[str, Any]) -> bytes:
    """Encode a dict as the bytes of a safetensors file, with nothing pickled.

    Args:
        values: Arrays, tensors, bytes, scalars and text, and lists, tuples and dicts of them.
    """
    tensors: dict[str, Any] = {}
    tree = _flatten(dict(values), "", tensors)
    metadata = {"framelane": json.dumps({"version": VERSION, "tree": tree})}
    if all(isinstance(tensor, np.ndarray) for tensor in tensors.values()):
        return safetensors.numpy.save(tensors, metadata)
    # One of the values is a torch tensor, so torch is here. Copies end any sharing of memory.
    torch = sys.modules["torch"]
    copies = {name: torch.asarray(tensor, copy=True) for name, tensor in tensors.items()}
    return bytes(importlib.import_module("safetensors.torch").save(copies, metadata))


def loads(data: bytes | bytearray | memoryview) -> dict[str, Any]:
    """Decode what `dumps` wrote. Any other safetensors file gives its tensors as arrays.

    Args:
        data: The bytes of the file.
    """
    data = bytes(data)
    try:
        stored = dict(safetensors.deserialize(data))
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        entry = (header.get("__metadata__") or {}).get("framelane")
        if entry is None:
            return {name: _array(name, tensor) for name, tensor in stored.items()}
        document = json.loads(entry)
        if document["version"] > VERSION:
            raise InputError(
                "unsupported",
                f"this data has format version {document['version']}, and this Framelane reads "
                f"up to {VERSION}; upgrade Framelane and pack the model again",
            )
        as_torch = functools.cache(lambda: _torch_tensors(data))
        return dict(_rebuild(document["tree"], stored, as_torch))
    except InputError:
        raise
    except (
        safetensors.SafetensorError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        message = f"the safetensors data is malformed ({str(error)[:200]}); write it again"
        raise InputError("bad_request", message) from None


def _flatten(value: Any, path: str, tensors: dict[str, Any]) -> Any:
    def store(kind: str, tensor: Any) -> dict[str, str]:
        name = path
        while name in tensors or name == "__metadata__":
            name += "_"
        tensors[name] = tensor
        return {kind: name}

    def refuse(kind: str) -> InputError:
        return InputError(
            "unsupported",
            f"{path or 'the value'} is {kind}, which cannot be sent; use an array or tensor of "
            "numbers, bytes, text, a number, or a list or dict of these",
        )

    torch = sys.modules.get("torch")
    if isinstance(value, np.ndarray | np.generic) and not isinstance(value, str | bytes):
        if value.dtype.name not in _NUMPY_TYPES.values():
            raise refuse(f"an array of {value.dtype}")
        array = np.asarray(value, value.dtype.newbyteorder("<"), order="C")
        return store("array" if isinstance(value, np.ndarray) else "scalar", array)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, bytes | bytearray | memoryview):
        return store("bytes", np.frombuffer(bytes(value), np.uint8))
    if torch and isinstance(value, torch.Tensor):
        if value.layout != torch.strided or not _has_torch_type(torch, value.dtype):
            raise refuse(f"a {value.layout} tensor of {value.dtype}")
        return store("tensor", value.detach().cpu().contiguous())
    prefix = f"{path}." if path else ""
    if isinstance(value, list | tuple):
        items = [_flatten(item, f"{prefix}{i}", tensors) for i, item in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, Mapping):
        for key in value:
            if not isinstance(key, str):
                raise refuse(f"a dict with a key of type {type(key).__name__}")
        return {"dict": {key: _flatten(item, prefix + key, tensors) for key, item in value.items()}}
    raise refuse(f"a {type(value).__module__}.{type(value).__qualname__}")


def _has_torch_type(torch: Any, dtype: Any) -> bool:
    """Ask safetensors, since each of its releases knows more types than the last."""
    if str(dtype).removeprefix("torch.") in _NUMPY_TYPES.values():
        return True
    module = importlib.import_module("safetensors.torch")
    try:
        module.load(module.save({"trial": torch.empty(2, dtype=dtype)}))
    except (safetensors.SafetensorError, KeyError, RuntimeError, ValueError):
        return False
    return True


def _rebuild(node: Any, stored: dict[str, Any], as_torch: Callable[[], dict[str, Any]]) -> Any:
    if isinstance(node, list):
        return [_rebuild(item, stored, as_torch) for item in node]
    if not isinstance(node, dict):
        return node
    [(kind, content)] = node.items()
    if kind == "dict":
        return {key: _rebuild(item, stored, as_torch) for key, item in content.items()}
    if kind == "tuple":
        return tuple(_rebuild(item, stored, as_torch) for item in content)
    if kind == "tensor":
        return as_torch()[content]
    # Popped, so that a small tree cannot name one large tensor many times over.
    array = _array(content, stored.pop(content))
    return array.tobytes() if kind == "bytes" else array[()] if kind == "scalar" else array


def _torch_tensors(data: bytes) -> dict[str, Any]:
    try:
        return dict(importlib.import_module("safetensors.torch").load(data))
    except ImportError:
        message = "this data holds torch tensors; install torch to read it"
        raise InputError("unsupported", message) from None


def _array(name: str, tensor: Mapping[str, Any]) -> np.ndarray[Any, Any]:
    if tensor["dtype"] not in _NUMPY_TYPES:
        message = f"{name} holds {tensor['dtype']}, which numpy lacks; store it as float32"
        raise InputError("unsupported", message)
    return np.frombuffer(tensor["data"], _NUMPY_TYPES[tensor["dtype"]]).reshape(tensor["shape"])
