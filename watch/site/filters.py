"""What /events and /counts may be asked for: a camera, a label and a time."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from ...web.cameras import query_of
from ...web.exchange import Exchange
from ...wire import InputError
from ...wire.fields import Checks


def filters_of(exchange: Exchange, **more: Any) -> dict[str, Any]:
    """The checked query, which may have `more` names. A time with no offset is in the zone `tz`."""
    given = query_of(exchange, {**_CHECKS, **more})
    for name in given.keys() & {"since", "until"}:
        if given[name].tzinfo is None:
            given[name] = given[name].replace(tzinfo=given.get("tz")).astimezone(given.get("tz"))
    if "since" in given and "until" in given and given["until"] < given["since"]:
        raise InputError("bad_option", "until is before since; give the earlier time as since")
    return given


def _time(text: str) -> datetime:
    with suppress(ValueError):
        # The + of an offset that was not escaped arrives as a space.
        moment = datetime.fromisoformat(re.sub(r"(T\S+) (?=\d)", r"\1+", text))
        if 1970 <= moment.year < 3000:
            return moment
    raise ValueError("a date or a time from 1970 on, such as 2026-05-04 or 2026-05-04T07:30:00Z")


def _time_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise ValueError("a time zone, such as Europe/Berlin") from None


_CHECKS: Checks = {"camera": str, "label": str, "since": _time, "until": _time, "tz": _time_zone}
