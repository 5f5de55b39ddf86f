"""The management port, which passes calls on to TorchServe's own management API."""

from __future__ import annotations

from ..catalogue import LiveBuilds
from .access import Access, check_host
from .calls import Call, Manager
from .exchange import Exchange, Port
from .uploads import Intake, Room

_BODY_BYTES = 2**20


class ManagementPort(Port):
    """Answers only callers that name this machine, and only with the key file's keys."""

    def __init__(self, access: Access, catalogue: LiveBuilds, manager: Manager) -> None:
        super().__init__(access)
        self._catalogue, self._manager = catalogue, manager
        self._room = Room(_BODY_BYTES, _BODY_BYTES)

    def check(self, exchange: Exchange) -> None:
        check_host(exchange.headers)
        super().check(exchange)

    async def answer(self, exchange: Exchange) -> None:
        if exchange.segments != ["api-description"]:
            # TorchServe then checks that the key is the right one of the two.
            self.access.check_token(exchange.headers, "management", "API")
        call = Call(
            id=exchange.id,
            method=exchange.method,
            path=exchange.path,
            query=exchange.query,
            headers=exchange.headers_to_pass_on(),
        )
        match exchange.segments:
            case ["models", name, version, *_]:
                call.target, call.version = self._catalogue.get(f"{name}.mar"), version
        intake = Intake(self._room, exchange.receive)
        async with intake.watched(exchange.headers):
            call.body = b"".join([piece async for piece in intake.pieces(b"")])
        # This goes on if the caller leaves, so that a rotated key is always taken up.
        async with self._manager.manage(call) as answer:
            await exchange.send(answer)
