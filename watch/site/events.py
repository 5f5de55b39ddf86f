"""The stored events, and their pictures and clips."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from ...web.answers import Answer, Refusal
from ...web.exchange import Exchange
from ...wire import values
from ..store import EventStore, StoredEvent
from .filters import filters_of

_MOST_EVENTS = 1000
_ID_LENGTH = 36
# For each field of an event, the name of its file on this server.
_FILES = {"snapshot": "snapshot.jpg", "clip": "clip.mp4"}


def listing(store: EventStore, exchange: Exchange) -> Answer:
    """A page of events, newest first. `next` is the `cursor` that gives the page after it."""
    given = filters_of(exchange, cursor=str, limit=values.whole(1, _MOST_EVENTS))
    given.pop("tz", None)
    page = store.events(**given)
    listed = [_listed(store, event) for event in page.events]
    return Answer.of_json({"events": listed, "next": page.next})


def media(store: EventStore, event_id: str, name: str) -> Answer:
    """An event's file. Its path comes from the store, and never from the request."""
    event = store.event(event_id)
    files = {own: getattr(event, field, None) for field, own in _FILES.items()}
    if not files.get(name):
        raise Refusal.no_route("No event has such a file. It may have been deleted to make room.")
    return Answer(200, {"cache-control": "private, max-age=3600"}, file=files[name])


def _listed(store: EventStore, event: StoredEvent) -> dict[str, Any]:
    home = f"/events/{event.fields['event_id']}"
    paths = {field: getattr(event, field) and f"{home}/{name}" for field, name in _FILES.items()}
    return event.fields | paths | {"clip_offset": event.clip and _offset_in_clip(store, event)}


def _offset_in_clip(store: EventStore, event: StoredEvent) -> float:
    """How long after the first of the events that share its clip this one came."""
    assert event.clip
    first = store.event(event.clip.stem[-_ID_LENGTH:]) or event  # a clip is named after that one
    own, earliest = (datetime.fromisoformat(each.fields["at"]) for each in (event, first))
    return max(0.0, (own - earliest).total_seconds())
