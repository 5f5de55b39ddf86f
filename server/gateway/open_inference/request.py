"""An inference request, rewritten as a body and options that a worker reads."""

from __future__ import annotations

import io
import math
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Any
from urllib.parse import urlencode

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import from_json, to_json

from ....media.images.bundles import unpack_json
from ....wire import InputError, Limits
from ....wire.errors import brief
from ....wire.json_cost import check_json
from ..calls import MULTIPART, SMALL_BYTES, Call
from .metadata import INPUTS, JSON_LENGTH_HEADER, OUTPUTS

# Hints for Triton's scheduler and for other servers' decoders, which change no answer.
_HINTS = ("priority", "timeout", "content_type")
_MOST_ELEMENTS = Limits().results
# Longer options go in a multipart field, since an engine's headers are limited.
_LONGEST_HEADER = 4096

Size = Annotated[int, Field(ge=0, lt=2**63)]
Pieces = list[bytes | memoryview]


class _Record(BaseModel):
    model_config = ConfigDict(strict=True)

    parameters: dict[str, Any] | None = None

    def parameter(self, name: str, default: Any = None) -> Any:
        return (self.parameters or {}).get(name, default)


class _Output(_Record):
    name: str


class _Input(_Output):
    shape: list[Size] = Field(max_length=8)
    datatype: str
    data: list[Any] | None = None


class _Request(_Record):
    id: str | None = None
    inputs: list[_Input] = Field(max_length=8)
    outputs: list[_Output] | None = Field(None, max_length=8)


@dataclass(frozen=True, slots=True)
class Wanted:
    """What a request says of its response. `outputs` tells of each whether it goes as binary."""

    id: str
    outputs: dict[str, bool]


def json_length(call: Call) -> int:
    """How much of the body is JSON."""
    given = call.headers.get(JSON_LENGTH_HEADER, str(len(call.body))).strip()
    if not (given.isdecimal() and len(given) < 20 and int(given) <= len(call.body)):
        raise _bad(
            f"Inference-Header-Content-Length is {brief(given)}, but must be the length of the "
            f"JSON at the start of the body, which has {len(call.body)} bytes"
        )
    return int(given)


def translate(call: Call) -> Wanted:
    """Put a plain body and its options in place of the inference request that `call` holds."""
    length = json_length(call)
    request = _parse(bytes(memoryview(call.body)[:length]))
    wanted = Wanted(request.id or call.id, _outputs(request))
    files = _files(request.inputs, memoryview(call.body)[length:])
    options = {
        name: value
        for name, value in (request.parameters or {}).items()
        if name not in ("binary_data_output", *_HINTS) and value is not None
    }
    if len(as_json := to_json(options)) > SMALL_BYTES:
        raise InputError("too_large", "the parameters are over 1 MiB; give fewer or shorter ones")
    query = urlencode(options)
    if len(query) > _LONGEST_HEADER or any(isinstance(v, list | dict) for v in options.values()):
        _set_multipart(call, files, as_json)
        return wanted
    call.add_options(query)
    if len(files) > 1:
        _set_multipart(call, files, None)
    else:
        call.headers["content-type"] = "application/octet-stream"
        call.body = b"".join(chain(*files))
    return wanted


def _parse(text: bytes) -> _Request:
    try:
        check_json(text, Limits())
    except InputError:
        message = "the JSON holds too many values; send the tensor as binary data"
        raise InputError("too_large", f"{message}, with Inference-Header-Content-Length") from None
    try:
        fields = from_json(text.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)
    except ValueError as error:
        raise _bad(
            f"the request is not JSON ({error}); binary tensors need the JSON's length in "
            "Inference-Header-Content-Length, and a plain file goes to /predictions/NAME"
        ) from None
    try:
        return _Request.model_validate(fields)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = ".".join(map(str, first["loc"])) or "the request"
        fault = "Input should be an object" if first["type"] == "model_type" else first["msg"]
        raise _bad(f"{place}: {fault}; see the Open Inference Protocol in docs/http.md") from None


def _outputs(request: _Request) -> dict[str, bool]:
    is_binary = request.parameter("binary_data_output", False)
    chosen = {}
    for output in request.outputs or [_Output(name=name) for name in OUTPUTS]:
        if output.name not in OUTPUTS:
            raise _bad(f"there is no output {brief(output.name)}; ask for results or summary")
        for extension in ("classification", "shared_memory_region"):
            if output.parameter(extension):
                raise _bad(f"this server's outputs take no {extension}; leave that out")
        chosen[output.name] = output.parameter("binary_data", is_binary)
    if not all(isinstance(each, bool) for each in chosen.values()):
        raise _bad("binary_data and binary_data_output must be true or false")
    return chosen


def _files(inputs: list[_Input], binary: memoryview) -> list[Pieces]:
    """The input as the files of an upload. `binary` is what follows the JSON."""
    if len(inputs) > 1:
        raise _bad(f"the request has {len(inputs)} inputs; give one, either media or frames")
    size = inputs[0].parameter("binary_data_size") if inputs else None
    if (size or 0) != len(binary):
        raise _bad(
            f"binary_data_size is {brief(size) if size is not None else 'not given'}, but "
            f"{len(binary)} bytes follow the JSON; check it and Inference-Header-Content-Length"
        )
    if not inputs:  # `describe` and the embeddings of prompts need none
        return []
    [tensor] = inputs
    if tensor.name not in INPUTS:
        raise _bad(f"there is no input {brief(tensor.name)}; give media or frames")
    if tensor.datatype != (datatype := INPUTS[tensor.name][0]):
        raise _bad(f"{tensor.name} is {brief(tensor.datatype)}, but must be {datatype}")
    if (size is None) == (tensor.data is None):
        raise _bad(f"{tensor.name} needs either data or the parameter binary_data_size")
    if not math.prod(tensor.shape):
        raise _bad(f"{tensor.name} has the shape {tensor.shape}, and so is empty")
    if tensor.name == "frames":
        return [_as_npy(tensor, binary)]
    return [[element] for element in _media(tensor, binary)]


def _media(tensor: _Input, binary: memoryview) -> Pieces:
    if (count := math.prod(tensor.shape)) > _MOST_ELEMENTS:
        message = f"media has {count} elements, past the limit of {_MOST_ELEMENTS}"
        raise InputError("too_large", f"{message}; send it in parts")
    if tensor.data is None:
        return [*_elements(binary, count)]
    texts = _flat(tensor.data)
    _check_count(tensor, len(texts))
    return [bytes(decode()) for decode in unpack_json(texts)]


def _elements(binary: memoryview, count: int) -> Iterator[memoryview]:
    """Each element of a BYTES tensor has its length before it."""
    end = 0
    for _ in range(count):
        start = end + 4
        end = start + int.from_bytes(binary[end:start], "little")
        yield binary[start:end]
    if end != len(binary):
        raise _bad(
            f"the binary data of media does not hold the {count} elements of its shape; write "
            "each as its length in four little-endian bytes, and then its bytes"
        )


def _as_npy(tensor: _Input, binary: memoryview) -> Pieces:
    if len(tensor.shape) != 4 or tensor.shape[-1] != 3:
        raise _bad(f"frames has the shape {tensor.shape}, but must be [T, H, W, 3], in RGB")
    try:
        pixels = binary if tensor.data is None else bytes(_flat(tensor.data))
    except (TypeError, ValueError):
        raise _bad("the data of frames must be whole numbers from 0 to 255") from None
    _check_count(tensor, len(pixels))
    header = io.BytesIO()
    fields = {"descr": "|u1", "fortran_order": False, "shape": tuple(tensor.shape)}
    np.lib.format.write_array_header_1_0(header, fields)
    return [header.getvalue(), pixels]


def _flat(data: list[Any]) -> list[Any]:
    """JSON data may be nested as its shape is."""
    while data and all(isinstance(item, list) for item in data):
        data = [*chain.from_iterable(data)]
    return data


def _check_count(tensor: _Input, count: int) -> None:
    if count != (needed := math.prod(tensor.shape)):
        message = f"{tensor.name} has {count} values, but its shape {tensor.shape} needs {needed}"
        raise _bad(message)


def _set_multipart(call: Call, files: list[Pieces], options: bytes | None) -> None:
    boundary = secrets.token_hex(16).encode()
    start = b"--%s\r\nContent-Disposition: form-data; name=" % boundary
    pieces: Pieces = [start, b'"options"\r\n\r\n', options, b"\r\n"] if options else []
    for number, file in enumerate(files):
        head = b'"f%d"; filename="f"\r\nContent-Type: application/octet-stream\r\n\r\n' % number
        pieces += [start, head, *file, b"\r\n"]
    call.headers["content-type"] = f"{MULTIPART}; boundary={boundary.decode()}"
    call.body = b"".join([*pieces, b"--%s--\r\n" % boundary])


def _bad(message: str) -> InputError:
    return InputError("bad_request", message)
