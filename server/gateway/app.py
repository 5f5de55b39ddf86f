"""The inference port: its routes, and what is done to a prediction on its way to an engine."""

from __future__ import annotations

from contextlib import nullcontext

from ...handlers.config import model_defaults
from ...web.access import Access
from ...web.answers import Answer, Refusal
from ...web.exchange import Exchange, Port
from ...web.static import page_answer
from ..store.catalogue import LiveBuilds, Loaded, Workers
from .analysis import Analyser
from .calls import Answerer, Call, WorkerLost, by_size
from .forms import mend_form
from .open_inference.inference import Inference
from .open_inference.metadata import find_build, model_metadata, server_metadata
from .openapi import openapi
from .quarantine import Quarantine
from .queries import move_options
from .replies import amend, is_logged_by_worker
from .uploads import BodyReader, MemoryBudget

_READS = ("GET", "HEAD")
_LONGEST_HEADER = 2000


class InferencePort(Port):
    """Serves the gateway's own routes, and passes every other request on to the engine."""

    def __init__(
        self, access: Access, budget: MemoryBudget, catalogue: LiveBuilds, engine: Answerer
    ) -> None:
        super().__init__(access)
        self._budget, self._catalogue, self._engine = budget, catalogue, engine
        self._quarantine, self._analyser = Quarantine(), Analyser(budget)

    def check(self, exchange: Exchange) -> None:
        exchange.has_plain_errors = exchange.segments[0] == "v2"
        super().check(exchange)

    async def answer(self, exchange: Exchange) -> None:
        is_read = exchange.method in _READS
        if is_read and (public := await self._public(exchange)):
            await exchange.send(public)
            return
        if not (is_read and exchange.segments == ["api-description"]):
            self.access.check_token(exchange.headers, "inference")
        call = Call.of(exchange)
        call.headers.pop("authorization", None)
        match exchange.segments:
            case ["predictions" | "wfpredict" as route, name, *rest]:
                move_options(call, exchange.added_headers)
                call.version = rest[0] if rest and route == "predictions" else None
                file = f"{name}.{'war' if route == 'wfpredict' else 'mar'}"
                await self._pass_on(exchange, call, file)
            case ["models", name, "invoke"]:  # here the model itself reads the query
                await self._pass_on(exchange, call, f"{name}.mar")
            case ["models"] if is_read:
                await exchange.send(Answer.of_json(self._catalogue.listing(await self._workers())))
            case ["ready", name] if is_read:
                await exchange.send(await self._readiness(name))
            case ["analyse"] if exchange.method == "POST":
                await exchange.send(await self._analyser.answer(exchange, call))
            case ["v2"] if is_read:
                await exchange.send(Answer.of_json(server_metadata()))
            case ["v2", "models", name, "versions", version, *rest]:
                await self._open_inference(exchange, call, name, version, rest)
            case ["v2", "models", name, *rest]:
                await self._open_inference(exchange, call, name, None, rest)
            case ["v2", *_]:
                raise Refusal.no_route()
            case _:
                await self._pass_on(exchange, call, "")

    async def _open_inference(
        self, exchange: Exchange, call: Call, name: str, version: str | None, rest: list[str]
    ) -> None:
        """A model's routes in the Open Inference Protocol. `rest` is the end of the path."""
        build = find_build(self._catalogue, name, version)
        match exchange.method, rest:
            case "POST", ["infer"]:
                move_options(call, exchange.added_headers)
                await self._pass_on(exchange, call, build.path.name, Inference(call, build))
            case "GET" | "HEAD", ["ready"]:
                await self._readiness(name)
                await exchange.send(Answer.of_json({"name": name, "ready": True}))
            case "GET" | "HEAD", []:
                await exchange.send(Answer.of_json(model_metadata(build)))
            case method, [] | ["ready"] | ["infer"]:
                message = f"This route takes {'POST' if rest == ['infer'] else 'GET'}, not {method}"
                raise Refusal(405, message)
            case _:
                raise Refusal.no_route()

    async def _public(self, exchange: Exchange) -> Answer | None:
        """The answer on a route that needs no token, since it tells nothing of what is served."""
        match exchange.segments:
            case ["openapi.json"]:
                return Answer.of_json(openapi())
            case ["ping"]:
                call = Call(id=exchange.id, method="GET", path="/ping", headers={})
                async with self._engine.ask(call) as answer:
                    await answer.gather()
                return answer
            case ["ready"]:
                return await self._readiness(None)
            case ["v2", "health", "live"]:
                return Answer.of_json({"live": True})
            case ["v2", "health", "ready"]:
                await self._readiness(None)
                return Answer.of_json({"live": True, "ready": True})
        return await page_answer(exchange.segments, "index.html")

    async def _workers(self) -> dict[Loaded, Workers]:
        live = self._catalogue.all()
        return dict(zip(live, await self._engine.workers(live), strict=True))

    async def _readiness(self, name: str | None) -> Answer:
        """Whether the named model or workflow has a worker, or with no name whether all have."""
        workers = await self._workers()
        counts = [its.ready for live, its in workers.items() if name in (None, live.build.name)]
        if name and not counts:
            raise Refusal.no_model(name)
        if not counts or not all(counts):
            fault = "A model has no worker" if counts else "No model is served"
            raise Refusal(503, f"{fault}; see GET /models")
        return Answer.of_json({"status": "Ready"})

    async def _pass_on(
        self, exchange: Exchange, call: Call, file: str, inference: Inference | None = None
    ) -> None:
        """Read the body, and ask the live build of `file`, again if a worker is lost meanwhile."""
        reader = BodyReader(self._budget, exchange.receive)
        async with reader.watched(exchange.headers):
            if inference:
                await inference.read(reader)
            else:
                call.body = await reader.read()
            while True:
                try:
                    with self._catalogue.use(file) as call.target:
                        if call.target is None and file in self._catalogue.withheld:
                            raise Refusal.no_model(file[:-4], file.endswith(".war"))
                        return await self._ask(exchange, call, reader, inference)
                except WorkerLost:
                    if exchange.has_begun or call.target is None:
                        raise

    async def _ask(
        self, exchange: Exchange, call: Call, reader: BodyReader, inference: Inference | None
    ) -> None:
        await by_size(mend_form, call)
        # A long list of indices would not fit in a header, so the node then goes by its own copy.
        if call.target and 0 < len(told := call.target.build.model_defaults) <= _LONGEST_HEADER:
            call.headers[model_defaults.HEADER] = told
        attempt = self._quarantine.attempt(call) if call.target else nullcontext()
        async with attempt, self._engine.ask(call) as answer:
            await amend(answer, call)
            if inference:
                await inference.rewrite(answer)
            call.body = b""
            reader.free_memory()
            await exchange.send(answer, is_logged=is_logged_by_worker(answer, call))
