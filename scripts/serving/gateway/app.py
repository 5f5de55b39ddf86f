"""The inference port: its routes, and what is done to a prediction on its way to an engine."""

from __future__ import annotations

from ....wire import Notice
from ..catalogue import LiveBuilds, Loaded
from .access import Access
from .amending import amend, error_in
from .calls import MULTIPART, Answer, Answerer, Call, Refusal
from .exchange import Exchange, Port
from .forms import URL_ENCODED, PartNamer, boundary_of, is_real_form
from .openapi import openapi
from .queries import OPTION_NAMES, OPTIONS_HEADER, asks_to_describe, escaped, move_options
from .static import page_file
from .uploads import Intake, Room

_READS = ("GET", "HEAD")
_FORM_START = 64  # this many bytes tell a form from a file


class InferencePort(Port):
    """Serves the gateway's own routes, and streams every other request through to the engine."""

    def __init__(self, access: Access, room: Room, catalogue: LiveBuilds, engine: Answerer) -> None:
        super().__init__(access)
        self._room, self._catalogue, self._engine = room, catalogue, engine

    async def answer(self, exchange: Exchange) -> None:
        if public := await self._public(exchange):
            await exchange.send(public)
            return
        if exchange.segments != ["api-description"] or exchange.method not in _READS:
            self.access.check_token(exchange.headers, "inference")
        call = Call(
            id=exchange.id,
            method=exchange.method,
            path=exchange.path,
            query=exchange.query,
            headers=exchange.headers_to_pass_on(),
        )
        call.headers.pop("authorization", None)
        if OPTIONS_HEADER in call.headers:
            call.headers[OPTIONS_HEADER] = escaped(call.headers[OPTIONS_HEADER])
        match exchange.segments:
            case ["models"] if exchange.method in _READS:
                await exchange.send(Answer.of_json(self._catalogue.listing()))
            case ["predictions" | "wfpredict" as route, name, *rest]:
                warnings, call.query = move_options(call.query, call.headers), ""
                call.version = rest[0] if rest and route == "predictions" else None
                await self._predict(exchange, call, name, route == "wfpredict", warnings)
            case ["models", name, "invoke"]:  # here the model itself reads the query
                await self._predict(exchange, call, name, False, [])
            case _:
                await self._pass_on(exchange, call, [])

    async def _public(self, exchange: Exchange) -> Answer | None:
        """The answer on a route that needs no token, since it is the same on every server."""
        match exchange.segments if exchange.method in _READS else []:
            case [""]:
                return await page_file("index.html")
            case ["page", *names]:
                return await page_file("/".join(names))
            case ["openapi.json"]:
                return Answer.of_json(openapi())
            case ["favicon.ico"]:
                return Answer(200, {"content-type": "image/x-icon"})
        return None

    async def _predict(
        self, exchange: Exchange, call: Call, name: str, is_workflow: bool, warnings: list[Notice]
    ) -> None:
        file = f"{name}.{'war' if is_workflow else 'mar'}"
        with self._catalogue.use(file) as call.target:
            if call.target is None and file in self._catalogue.withheld:
                raise Refusal.no_model(name, is_workflow)
            await self._pass_on(exchange, call, warnings)

    async def _pass_on(self, exchange: Exchange, call: Call, warnings: list[Notice]) -> None:
        intake = Intake(self._room, exchange.receive)
        async with intake.watched(exchange.headers):
            await _attach_body(call, intake)
            async with self._engine.ask(call) as answer:
                intake.free_memory()
                if call.target:
                    describes = asks_to_describe(call.query, call.headers.get(OPTIONS_HEADER, ""))
                    await amend(answer, call.target, warnings, describes)
                await exchange.send(answer, is_logged=_worker_logs(call.target, answer))


async def _attach_body(call: Call, intake: Intake) -> None:
    """Start on the body, and mend it where an engine would misread it."""
    content_type = call.headers.get("content-type", "")
    kind = content_type.partition(";")[0].strip().lower()
    start = await intake.read()
    while kind == URL_ENCODED and len(start) < _FORM_START and not intake.is_complete:
        start += await intake.read()
    call.body = start if intake.is_complete else intake.pieces(start)
    if kind == URL_ENCODED and not is_real_form(start):
        call.headers["content-type"] = "application/octet-stream"
    # A stock model looks its parts up by name, so those keep their names.
    is_ours = call.target and not call.target.build.is_stock
    if kind == MULTIPART and is_ours and (boundary := boundary_of(content_type)):
        namer = PartNamer(boundary, ("options", *OPTION_NAMES))
        call.headers.pop("content-length", None)
        call.body = namer.whole(start) if intake.is_complete else namer.pieces(intake.pieces(start))


def _worker_logs(target: Loaded | None, answer: Answer) -> bool:
    """Whether a failure is a model's own, which its worker logs under the reply's id."""
    is_model = target and not target.build.is_workflow and not target.build.is_stock
    return bool(is_model and answer.status >= 400 and error_in(answer))
