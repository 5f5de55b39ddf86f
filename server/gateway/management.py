"""The two ports beside the inference port: TorchServe's management API, and the metrics."""

from __future__ import annotations

from ...web.access import Access
from ...web.exchange import Exchange, Port
from ..store.catalogue import LiveBuilds
from .calls import SMALL_BYTES, Call, Route
from .uploads import BodyReader, MemoryBudget


class ManagementPort(Port):
    """Answers only callers that name this machine, and only with the key file's keys."""

    def __init__(self, access: Access, catalogue: LiveBuilds, manage: Route) -> None:
        super().__init__(access)
        self._catalogue, self._manage = catalogue, manage
        self._budget = MemoryBudget(SMALL_BYTES, SMALL_BYTES)

    async def answer(self, exchange: Exchange) -> None:
        if exchange.segments != ["api-description"]:
            # TorchServe then checks that the key is the right one of the two.
            self.access.check_token(exchange.headers, "management", "API")
        call = Call.of(exchange)
        match exchange.segments:
            case ["models", name, version, *_]:
                call.target, call.version = self._catalogue.get(f"{name}.mar"), version
        reader = BodyReader(self._budget, exchange.receive)
        async with reader.watched(exchange.headers):
            call.body = await reader.read()
        # This goes on if the caller leaves, so that a rotated key is always taken up.
        await exchange.send(await self._manage(call))


class MetricsPort(Port):
    """Gives the engine's metrics to callers that name this machine. It asks for no token."""

    def __init__(self, access: Access, metrics: Route) -> None:
        super().__init__(access)
        self._metrics = metrics

    async def answer(self, exchange: Exchange) -> None:
        await exchange.send(await self._metrics(Call.of(exchange)))
