"""The site's port, and which route answers what."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ...common.console import note
from ...web.access import Access
from ...web.addresses import PortSettings
from ...web.answers import Answer
from ...web.cameras import CamerasPort, LiveFrame, shapes_of
from ...web.exchange import Exchange
from ...web.listener import Listener, bind, listening
from ..fleet import Fleet
from . import counts, events
from .health import faults_of, health
from .metrics import metrics


@contextmanager
def serving(fleet: Fleet, settings: PortSettings) -> Iterator[None]:
    """Serve a fleet's site while the block runs."""
    tokens, bound = settings.tokens, bind(settings.host, settings.port)
    access = Access(None, tokens, settings.origins, settings.own_names)
    with listening([Listener(SitePort(access, fleet), bound, settings.tls)]):
        note(f"the site's page is at {replace(settings, port=bound.getsockname()[1]).url}")
        if tokens:
            note(f"it needs a token from: framelane token add NAME --tokens {tokens.path}")
        yield


class SitePort(CamerasPort):
    """The page of live cameras, with what a fleet has stored and what it knows of its health."""

    def __init__(self, access: Access, fleet: Fleet) -> None:
        super().__init__(access)
        self._fleet = fleet

    def reply(self, exchange: Exchange) -> Answer:
        fleet = self._fleet
        if exchange.segments == ["health"]:
            return health(fleet.status(), self.access.admits(exchange.headers, "inference"))
        self.access.check_token(exchange.headers, "inference")
        match exchange.segments:
            case ["metrics"]:
                return metrics(fleet.status())
            case ["events"]:
                return events.listing(fleet.store, exchange)
            case ["events", event_id, name]:
                return events.media(fleet.store, event_id, name)
            case ["counts"]:
                return counts.as_json(fleet.store, exchange)
            case ["counts.csv"]:
                return counts.as_csv(fleet.store, exchange)
            case ["filters"]:
                cameras = [*dict.fromkeys([*fleet.config.cameras, *fleet.store.cameras()])]
                return Answer.of_json({"cameras": cameras, "labels": fleet.store.labels()})
        return super().reply(exchange)

    def status(self) -> dict[str, Any]:
        status = self._fleet.status()
        return {
            "cameras": [self._camera(*pair) for pair in status["cameras"].items()],
            "receivers": [{"name": name, **own} for name, own in status["receivers"].items()],
            "faults": [fault._asdict() for fault in faults_of(status)],
        }

    def frames(self) -> dict[str, LiveFrame | None]:
        return {name: self._frame(name) for name in self._fleet.config.cameras}

    def _frame(self, name: str) -> LiveFrame | None:
        camera = self._fleet.cameras.get(name)
        result = camera.latest if camera else None
        if result is None or (pixels := result.pixels) is None:
            return None
        return LiveFrame(result.index, pixels, (len(pixels), pixels.shape[1]), result)

    def _camera(self, name: str, own: dict[str, Any]) -> dict[str, Any]:
        camera = self._fleet.cameras[name]
        lines, zones = camera.feed.shapes if camera.latest else (None, None)
        inside = {zone: {"inside": sum(n.values())} for zone, n in own["occupancy"].items()}
        return own | {
            "name": name,
            "dropped": sum(own["dropped"].values()),
            "warnings": [f"{each['code']}: {each['message']}" for each in own["warnings"]],
            "shapes": shapes_of(lines, own["crossings"], zones, inside),
        }
