"""How much memory JSON will take once it is parsed, told without parsing it.

Three bytes of text, `{},`, become over 70 bytes of objects, so a body's size is no bound.
"""

from __future__ import annotations

from .limits import Limits

# The most bytes of objects that each mark can stand for.
_COSTS = {b"{": 200, b"[": 90, b",": 70, b":": 220}


def check_json(text: bytes, limits: Limits, carried: int = 0) -> None:
    """Refuse `text` if its lists and objects would pass the limit `parsed_bytes`.

    They may always take as much as the body does, so that many real frames are never refused.
    `carried` is the size of the safetensors body, if `text` is the header of one.
    """
    allowed = max(limits.parsed_bytes, len(text), carried)
    if len(text) * max(_COSTS.values()) <= allowed:
        return
    # Looking for a mark is much faster than counting it, and base64 has none.
    spans = ((mark, text.find(mark)) for mark in _COSTS)
    cost = sum(_COSTS[mark] * text.count(mark, at) for mark, at in spans if at >= 0)
    if carried:  # a safetensors header holds more JSON in a string, where escapes can hide marks
        cost += _COSTS[b":"] * text.count(b"\\u00")
    if cost > allowed:
        advice = "send fewer frames or values at a time, or raise the limit"
        limits.check_bytes("parsed_bytes", cost, "the JSON, as objects in memory,", advice)
