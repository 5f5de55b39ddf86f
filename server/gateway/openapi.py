"""The OpenAPI document, made from the records and tables that the code itself uses."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields
from functools import cache
from importlib.metadata import version
from types import UnionType
from typing import Any, get_args, get_type_hints

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from ...analysis.replay import OPTIONS
from ...handlers.pipeline.messages import JSON
from ...handlers.pipeline.replies import JSON_LINES
from ...wire import Options, Prediction, codec
from ...wire.description import Description
from ...wire.errors import STATUS
from ...wire.options import HEADER
from .analysis import CSV
from .calls import MULTIPART

Schema = dict[str, Any]

_PLAIN = {bool: "boolean", int: "integer", float: "number"}
_REFERENCE = "#/components/schemas/{model}"
_BYTES = {"type": "string", "format": "binary"}
_TEXT = {"type": "string"}
_OBJECT = {"type": "object"}
_NAME = {"name": "name", "in": "path", "required": True, "schema": _TEXT}
_REFUSALS = {
    400: "a bad token",
    403: "a page of another site, or a name that is not the server's",
    404: "an unknown name",
    408: "an upload that stalled",
    500: "a worker that died",
    503: "a full queue",
    507: "full memory",
}


class _SentFields(GenerateJsonSchema):
    """Leaves out the fields of a record that no reply has under their own names."""

    def field_is_present(self, field: Any) -> bool:
        return field["name"] not in ("extra", "pixels")


@cache
def openapi() -> Schema:
    replies = TypeAdapter[Any](Prediction | Description, config={"arbitrary_types_allowed": True})
    reply = replies.json_schema(ref_template=_REFERENCE, schema_generator=_SentFields)
    records = reply.pop("$defs")
    records["Error"] = _object(error=_named("Notice"))
    records["Refusal"] = _object(code={"type": "integer"}, type=_TEXT, message=_TEXT)
    records["Model"] = _object(
        name=_TEXT,
        task={"type": ["string", "null"]},
        workflow={"type": "boolean"},
        build=_TEXT,
        packed=_TEXT,
        since=_TEXT,
        workers={"type": "integer"},
        device={"type": ["string", "null"]},
    )
    paths = _paths(reply)
    for path, route in paths.items():
        if "{name}" in path:
            route["parameters"] = [_NAME]
    return {
        "openapi": "3.1.0",
        "info": {"title": "Framelane", "version": version("framelane")},
        "security": [{}, {"token": []}],
        "paths": paths,
        "components": {
            "schemas": records,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _paths(reply: Schema) -> dict[str, Schema]:
    header = {"name": HEADER, "in": "header", "description": "A query string", "schema": _TEXT}
    uploads = {
        "application/octet-stream": _BYTES,
        MULTIPART: _OBJECT | {"additionalProperties": _BYTES},
        JSON: {"type": ["array", "object"], "description": "Frames in base64"},
    }
    answers = {JSON: reply, JSON_LINES: _named("Result"), codec.CONTENT_TYPE: _BYTES}
    results = "A result for each chosen frame, or with describe=true the model's facts"
    asking = {
        "parameters": [header, *_options()],
        "requestBody": _content("A video, or images", uploads),
        "responses": {"200": _content(results, answers)} | _failures(),
    }
    stored = {JSON: _named("Prediction")}
    counted = "The new reply, or for those who accept CSV the table of its objects"
    analysing = {
        "parameters": [option for option in _options() if option["name"] in OPTIONS],
        "requestBody": _content("A model's reply", stored) | {"required": True},
        "responses": {"200": _content(counted, stored | {CSV: _TEXT})} | _failures(),
    }
    inputs = {JSON: _object(inputs={"type": "array", "items": {}})}
    listing = _giving({JSON: _object(models={"type": "array", "items": _named("Model")})})
    alive = _giving({JSON: _object(status=_TEXT)})
    unready = {"503": _content("no worker", {JSON: _named("Refusal")})}
    ready = {"responses": alive["responses"] | unready}
    # The Open Inference Protocol has its own document for its bodies.
    any_json, v2 = _giving({JSON: _OBJECT}), "Open Inference Protocol:"
    inferring = any_json | {"requestBody": _content("An inference request", inputs)}
    return {
        "/predictions/{name}": _route("predict", "Ask a model", asking),
        "/models/{name}/invoke": _route("invoke", "Ask a model, with no spare query", asking),
        "/wfpredict/{name}": _route("wfpredict", "Ask a workflow", asking),
        "/analyse": _route("analyse", "Track and count in a reply, with no model", analysing),
        "/models": _route("models", "The live models and workflows", listing),
        "/ping": _route("ping", "Whether the server is alive", alive),
        "/ready": _route("ready", "Whether every model has a worker", ready),
        "/ready/{name}": _route("readyByName", "Whether one has", ready),
        "/v2": _route("v2Server", f"{v2} The server's metadata", any_json),
        "/v2/health/live": _route("v2Live", f"{v2} Whether the server is alive", any_json),
        "/v2/health/ready": _route("v2Ready", f"{v2} Whether every model has a worker", any_json),
        "/v2/models/{name}": _route("v2Model", f"{v2} A model's inputs and outputs", any_json),
        "/v2/models/{name}/ready": _route("v2ModelReady", f"{v2} Whether it is ready", any_json),
        "/v2/models/{name}/infer": _route("v2Infer", f"{v2} Ask a model or a workflow", inferring),
        "/openapi.json": _route("openapi", "This document", any_json),
        "/": _route("page", "The browser page", _giving({"text/html": _TEXT})),
    }


def _route(name: str, summary: str, operation: Schema) -> Schema:
    method = "post" if "requestBody" in operation else "get"
    return {method: {"operationId": name, "summary": summary, **operation}}


def _giving(forms: Schema) -> Schema:
    return {"responses": {"200": _content("OK", forms)}}


def _content(description: str, forms: Schema) -> Schema:
    """A body. `forms` has the schema of each media type that it may have."""
    content = {kind: {"schema": schema} for kind, schema in forms.items()}
    return {"description": description, "content": content}


def _options() -> Iterator[Schema]:
    hints = get_type_hints(Options)
    for option in fields(Options):
        hint, meaning = hints[option.name], option.metadata["meaning"]
        # A list or a shape is one text, with commas or bars between its entries.
        kind = _PLAIN.get(get_args(hint)[0] if isinstance(hint, UnionType) else hint, "string")
        yield {"name": option.name, "in": "query", "description": meaning, "schema": {"type": kind}}


def _failures() -> Schema:
    replies = {}
    for status in sorted({*STATUS.values(), *_REFUSALS}):
        codes = [code for code, number in STATUS.items() if number == status]
        forms = [_named("Error")] * bool(codes) + [_named("Refusal")] * (status in _REFUSALS)
        causes = ", ".join(filter(None, [*codes, _REFUSALS.get(status)]))
        replies[str(status)] = _content(causes, {JSON: {"anyOf": forms}})
    return replies


def _object(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _named(record: str) -> Schema:
    return {"$ref": _REFERENCE.format(model=record)}
