"""A worker's reply, rewritten as an inference response."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Any

from pydantic_core import to_json

from ....handlers.pipeline.messages import JSON
from ....web.answers import Answer
from ....wire import InputError, codec
from ....wire.errors import in_units
from ...store.builds import Build
from .metadata import JSON_LENGTH_HEADER
from .request import Wanted

# As JSON, arrays take about five times their own size.
_MOST_ARRAY_BYTES = 2**25
_RESULTS = re.compile(r'"results"\s*:\s*\[\s*')
_BETWEEN = re.compile(r"\s*,?\s*")


def translate(answer: Answer, build: Build, wanted: Wanted) -> None:
    """Put an inference response in place of the whole reply that `answer` holds."""
    split = _split_arrays if codec.is_safetensors(answer.body[:9]) else _split_json
    results, rest = split(answer.body)
    tensors = {"results": results, "summary": [rest]}
    outputs, binary = [], []
    for name, is_binary in wanted.outputs.items():
        elements = tensors[name]
        output: dict[str, Any] = {"name": name, "datatype": "BYTES", "shape": [len(elements)]}
        if is_binary:
            pieces = [part for each in elements for part in (len(each).to_bytes(4, "little"), each)]
            output["parameters"] = {"binary_data_size": sum(map(len, pieces))}
            binary += pieces
        else:
            output["data"] = [_as_text(each) for each in elements]
        outputs.append(output)
    fields = {"model_name": build.name, "model_version": build.version, "id": wanted.id}
    head = to_json(fields | {"outputs": outputs})
    answer.body, answer.headers["content-type"] = b"".join([head, *binary]), JSON
    if any(wanted.outputs.values()):
        answer.headers["content-type"] = "application/octet-stream"
        answer.headers[JSON_LENGTH_HEADER] = str(len(head))


def _split_json(body: bytes) -> tuple[list[bytes], bytes]:
    """Each result and the rest. A reply of another form, such as a stock model's, is all rest.

    The results are read one at a time, so that a long reply never stands in memory as objects.
    """
    with suppress(ValueError, IndexError):
        text, decoder, results = body.decode(), json.JSONDecoder(), []
        if found := _RESULTS.search(text):
            at = found.end()
            json.loads(text[:at] + "]}")  # which fails unless the key is the outermost object's
            while text[at] != "]":
                end = decoder.raw_decode(text, at)[1]
                results.append(text[at:end].encode())
                at = between.end() if (between := _BETWEEN.match(text, end)) else end
            rest = json.loads(text[: found.end()] + text[at:])
            del rest["results"]
            return results, to_json(rest)
    return [], body


def _split_arrays(body: bytes) -> tuple[list[bytes], bytes]:
    """The same for a raw model, whose arrays become nested lists."""
    if len(body) > _MOST_ARRAY_BYTES:
        raise InputError(
            "too_large",
            f"the model's arrays are {in_units(len(body))}, and only {in_units(_MOST_ARRAY_BYTES)} "
            "are given as JSON; choose fewer frames, or get them whole from /predictions/NAME",
        )
    rest = codec.loads(body)
    results = rest.pop("results") if isinstance(rest.get("results"), list) else []
    return [_with_lists(result) for result in results], _with_lists(rest)


def _with_lists(value: Any) -> bytes:
    return to_json(value, bytes_mode="base64", inf_nan_mode="null", fallback=lambda a: a.tolist())


def _as_text(element: bytes) -> str:
    try:
        return element.decode()
    except UnicodeDecodeError:
        message = "this model's reply is not text; set the parameter binary_data_output to true"
        raise InputError("bad_request", message) from None
