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
    listing = _object(models={"type": "array", "items": _named("Model")})
    return {
        "openapi": "3.1.0",
        "info": {"title": "Framelane", "version": version("framelane")},
        "security": [{}, {"token": []}],
        "paths": {
            "/predictions/{name}": _asking("predict", "Ask a model", reply),
            "/models/{name}/invoke": _asking("invoke", "Ask a model, with no spare query", reply),
            "/wfpredict/{name}": _asking("wfpredict", "Ask a workflow", reply),
            "/analyse": _analysing(),
            "/models": _reading("models", "The live models and workflows", JSON, listing),
            "/ping": _reading("ping", "Whether the server is alive", JSON, _object(status=_TEXT)),
            "/ready": _readiness("ready", "Whether every model has a worker"),
            "/ready/{name}": _readiness("readyByName", "Whether one has") | {"parameters": [_NAME]},
            **_open_inference(),
            "/openapi.json": _reading("openapi", "This document", JSON, {"type": "object"}),
            "/": _reading("page", "The browser page", "text/html", _TEXT),
        },
        "components": {
            "schemas": records,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _reading(name: str, summary: str, kind: str, schema: Schema) -> Schema:
    found = {"description": summary, "content": {kind: {"schema": schema}}}
    return {"get": {"operationId": name, "summary": summary, "responses": {"200": found}}}


def _readiness(name: str, summary: str) -> Schema:
    route = _reading(name, summary, JSON, _object(status=_TEXT))
    refusal = {"description": "no worker", "content": {JSON: {"schema": _named("Refusal")}}}
    route["get"]["responses"]["503"] = refusal
    return route


def _asking(name: str, summary: str, reply: Schema) -> Schema:
    answered = {
        "description": "A result for each chosen frame, or with describe=true the model's facts",
        "content": {
            JSON: {"schema": reply},
            "application/x-ndjson": {"schema": _named("Result")},
            codec.CONTENT_TYPE: {"schema": _BYTES},
        },
    }
    bodies = {
        "application/octet-stream": {"schema": _BYTES},
        MULTIPART: {"schema": {"type": "object", "additionalProperties": _BYTES}},
        JSON: {"schema": {"type": ["array", "object"], "description": "Frames in base64"}},
    }
    return {
        "post": {
            "operationId": name,
            "summary": summary,
            "parameters": [
                _NAME,
                {"name": HEADER, "in": "header", "description": "A query string", "schema": _TEXT},
                *_options(),
            ],
            "requestBody": {"description": "A video, or images", "content": bodies},
            "responses": {"200": answered} | _failures(),
        }
    }


def _open_inference() -> Schema:
    """Only the routes, since the protocol has its own document for their bodies."""
    routes: Schema = {}
    for path, name, summary in (
        ("", "v2Server", "The server's metadata"),
        ("/health/live", "v2Live", "Whether the server is alive"),
        ("/health/ready", "v2Ready", "Whether every model has a worker"),
        ("/models/{name}", "v2Model", "A model's inputs and outputs"),
        ("/models/{name}/ready", "v2ModelReady", "Whether a model has a worker"),
        ("/models/{name}/infer", "v2Infer", "Ask a model or a workflow"),
    ):
        route = _reading(name, f"Open Inference Protocol: {summary}", JSON, {"type": "object"})
        if path.endswith("infer"):
            body = {"content": {JSON: {"schema": _object(inputs={"type": "array", "items": {}})}}}
            route = {"post": route["get"] | {"requestBody": body}}
        routes[f"/v2{path}"] = route | ({"parameters": [_NAME]} if "{name}" in path else {})
    return routes


def _analysing() -> Schema:
    reply = {JSON: {"schema": _named("Prediction")}}
    answered = {
        "description": "The new reply, or for those who accept CSV the table of its objects",
        "content": reply | {CSV: {"schema": _TEXT}},
    }
    return {
        "post": {
            "operationId": "analyse",
            "summary": "Track and count in a reply, with no model",
            "parameters": [option for option in _options() if option["name"] in OPTIONS],
            "requestBody": {"required": True, "content": reply},
            "responses": {"200": answered} | _failures(),
        }
    }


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
        replies[str(status)] = {
            "description": ", ".join(filter(None, [*codes, _REFUSALS.get(status)])),
            "content": {JSON: {"schema": {"anyOf": forms}}},
        }
    return replies


def _object(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _named(record: str) -> Schema:
    return {"$ref": _REFERENCE.format(model=record)}
