"""TorchServe's rows and context as requests, and replies back into them."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from http import HTTPStatus
from typing import Any

from ts.handler_utils.utils import send_intermediate_predict_response
from ts.service import Service

from ...media.images.bundles import natural_key
from ..pipeline.messages import Part, Reply, Request, split_name
from .claims import GatewayLink
from .early_reply import wait_until_caller_listens

Row = dict[str, Any]


class PartedRow(dict[str, Any]):
    """One of TorchServe's rows, which also has the request's parts in order, repeated or not."""

    def __init__(self, row: Row, parts: list[Part]) -> None:
        super().__init__(row)
        self.parts = parts


def keep_every_part() -> None:
    """Make each row remember its parts.

    The worker receives them all, then puts them in a dict, where a repeated name loses frames
    without a trace. Content-Length cannot show the loss of a small one.
    """
    stock = Service.retrieve_data_for_inference
    if stock.__module__ == __name__:
        return

    def retrieve(batch: list[Row]) -> tuple[Any, list[PartedRow], Any]:
        headers, plain_rows, ids = stock(batch)
        rows = [
            PartedRow(
                row,
                [
                    Part(p["name"], p["value"], bool(p["contentType"]) or p["name"] == "body")
                    for p in request["parameters"]
                ],
            )
            for row, request in zip(plain_rows, batch, strict=True)
        ]
        return headers, rows, ids

    Service.retrieve_data_for_inference = staticmethod(retrieve)


def _read_requests(data: Sequence[Row], context: Any) -> list[Request]:
    requests = []
    for place, row in enumerate(data):
        # Beside the headers, this dict holds a dict for each part.
        fields = context.get_all_request_header(place).items()
        headers = {name.lower(): value for name, value in fields if isinstance(value, str)}
        parts = row.parts if isinstance(row, PartedRow) else [Part(*item) for item in row.items()]
        if "host" not in headers:  # gRPC, which keeps no order
            parts = sorted(parts, key=lambda part: natural_key(part.name))
        streams = "host" in headers and hasattr(context, "cl_socket")
        send = partial(_send_piece, context, place) if streams else None
        requests.append(
            Request(parts=parts, headers=headers, id=context.get_request_id(place), send=send)
        )
    return requests


def serve_rows(
    data: Sequence[Row], context: Any, answer: Callable[[list[Request]], list[Reply]]
) -> list[bytes]:
    began = time.monotonic()
    requests = _read_requests(data, context)
    is_node = split_name(context.model_name)[1] is not None
    links = [GatewayLink.of(request) if is_node else None for request in requests]
    try:
        watched = zip(requests, links, strict=True)
        replies = answer([replace(r, gone=link.watch) if link else r for r, link in watched])
    finally:
        for link in filter(None, links):
            link.close()
    for place, reply in enumerate(replies):
        _describe(reply, context, place)
    if is_node and not any(links):  # behind the gateway, TorchServe itself waits
        wait_until_caller_listens(began)
    return [reply.body for reply in replies]


def _describe(reply: Reply, context: Any, place: int) -> None:
    # A phrase that is not one ASCII line kills the worker, so the message stays in the body.
    context.set_response_status(reply.status, HTTPStatus(reply.status).phrase, place)
    context.set_response_content_type(place, reply.content_type)
    for name, value in reply.headers.items():
        context.set_response_header(place, name, value)


def _send_piece(context: Any, place: int, piece: Reply) -> None:
    _describe(piece, context, place)
    ids = {place: context.request_ids[place]}
    send_intermediate_predict_response({place: piece.body}, ids, "OK", 200, context)
