"""The messages between the gateway and a TorchServe worker that has taken a long request.

TorchServe gives a worker no new request until it has answered all that it holds, and never tells
it that a caller has left. So a worker *claims* a long request on the gateway's Unix socket, and
sends the reply there. It can then give TorchServe a placeholder at any time, and take new requests
while the long one goes on. The gateway closes the connection when the caller leaves.

TorchServe's continuous batching cannot do this with more than one worker. Between slices a busy
worker waits for the lock of the model's queue, which an idle worker holds until a request comes.

A message is a JSON object and a body, each after its length. The worker sends:

    {"ticket": ..., "worker": ..., "seconds": ...}   first, to claim the request
    {"ticket": ...}                                  first, only to learn when the caller leaves
    {"aside": true}                                  once it is free for new requests
    {"status": ..., "type": ..., "headers": ..., "last": ...}   with each piece of the reply

The gateway sends only the byte STEP_ASIDE, when other requests are waiting for a worker.
"""

from __future__ import annotations

import json
import struct
from collections.abc import Mapping
from typing import Any

# The variable that holds the socket's path. A header could be set by any caller.
SOCKET_VARIABLE = "FRAMELANE_GATEWAY_V1"
TICKET_HEADER = "framelane-ticket"
PLACEHOLDER_HEADER = "framelane-handed-over"
STEP_ASIDE = b"!"
LENGTHS = struct.Struct("!IQ")


def message_head(fields: Mapping[str, Any], body_bytes: int = 0) -> bytes:
    """All of a message but its body."""
    text = json.dumps(fields).encode()
    return LENGTHS.pack(len(text), body_bytes) + text
