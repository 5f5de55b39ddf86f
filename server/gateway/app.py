"""The inference port: its routes, and what is done to a prediction on its way to an engine."""

from __future__ import annotations

from contextlib import nullcontext

from ...handlers.config import model_defaults
from ...web.access import Access
from ...web.answers import Answer, Refusal
from ...web.exchange import Exchange, Port
from ...web.static import page_file
from ...wire import Notice
from ..store.catalogue import LiveBuilds, Loaded, Workers
from .analysis import Analyser
from .calls import Answerer, Call, WorkerLost, by_size
from .forms import URL_ENCODED, boundary_of, is_real_form, media_type, with_unique_names
from .open_inference.inference import Inference
from .open_inference.metadata import find_build, model_metadata, server_metadata
from .openapi import openapi
from .quarantine import Quarantine
from .queries import OPTION_NAMES, OPTIONS_HEADER, asks_to_describe, escaped, move_options
from .replies import amend, error_in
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
        if public := await self._public(exchange):
            await exchange.send(public)
            return
        if exchange.segments != ["api-description"] or exchange.method not in _READS:
            self.access.check_token(exchange.headers, "inference")
        call = Call.of(exchange)
        call.headers.pop("authorization", None)
        if OPTIONS_HEADER in call.headers:
            call.headers[OPTIONS_HEADER] = escaped(call.headers[OPTIONS_HEADER])
        match exchange.segments:
            case ["models"] if exchange.method in _READS:
                await exchange.send(Answer.of_json(self._catalogue.listing(await self._workers())))
            case ["ready", name] if exchange.method in _READS:
                await exchange.send(await self._readiness(name))
            case ["analyse"] if exchange.method == "POST":
                await self._analyser.answer(exchange)
            case ["predictions" | "wfpredict" as route, name, *rest]:
                warnings, call.query = move_options(call.query, call.headers), ""
                call.version = rest[0] if rest and route == "predictions" else None
                file = f"{name}.{'war' if route == 'wfpredict' else 'mar'}"
                await self._pass_on(exchange, call, file, warnings)
            case ["models", name, "invoke"]:  # here the model itself reads the query
                await self._pass_on(exchange, call, f"{name}.mar", [])
            case ["v2"] if exchange.method in _READS:
                await exchange.send(Answer.of_json(server_metadata()))
            case ["v2", "models", name, "versions", version, *rest]:
                await self._open_inference(exchange, call, name, version, rest)
            case ["v2", "models", name, *rest]:
                await self._open_inference(exchange, call, name, None, rest)
            case ["v2", *_]:
                raise Refusal.no_route()
            case _:
                await self._pass_on(exchange, call, "", [])

    async def _open_inference(
        self, exchange: Exchange, call: Call, name: str, version: str | None, rest: list[str]
    ) -> None:
        """A model's routes in the Open Inference Protocol. `rest` is the end of the path."""
        build = find_build(self._catalogue, name, version)
        match exchange.method, rest:
            case "POST", ["infer"]:
                warnings, call.query = move_options(call.query, call.headers), ""
                inference = Inference(call, build)
                await self._pass_on(exchange, call, build.path.name, warnings, inference)
            case "GET" | "HEAD", ["ready"]:
                await self._readiness(name)
                await exchange.send(Answer.of_json({"name": name, "ready": True}))
            case "GET" | "HEAD", []:
                await exchange.send(Answer.of_json(model_metadata(build)))
            case method, [] | ["ready"] | ["infer"]:
                message = f"This route takes {'POST' if rest == ['infer'] else 'GET'}, not {method}"
                raise Refusal(405, "MethodNotAllowedException", message)
            case _:
                raise Refusal.no_route()

    async def _public(self, exchange: Exchange) -> Answer | None:
        """The answer on a route that needs no token, since it tells nothing of what is served."""
        match exchange.segments if exchange.method in _READS else []:
            case [""]:
                return await page_file("index.html")
            case ["page", *names]:
                return await page_file("/".join(names))
            case ["openapi.json"]:
                return Answer.of_json(openapi())
            case ["favicon.ico"]:
                return Answer(200, {"content-type": "image/x-icon"})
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
        return None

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
            raise Refusal(503, "ServiceUnavailableException", f"{fault}; see GET /models")
        return Answer.of_json({"status": "Ready"})

    async def _pass_on(
        self,
        exchange: Exchange,
        call: Call,
        file: str,
        warnings: list[Notice],
        inference: Inference | None = None,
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
                        return await self._ask(exchange, call, reader, warnings, inference)
                except WorkerLost:
                    if exchange.has_begun or call.target is None:
                        raise

    async def _ask(
        self,
        exchange: Exchange,
        call: Call,
        reader: BodyReader,
        warnings: list[Notice],
        inference: Inference | None,
    ) -> None:
        await by_size(_mend_form, call)
        # A long list of indices would not fit in a header, so the node then goes by its own copy.
        if call.target and 0 < len(told := call.target.build.model_defaults) <= _LONGEST_HEADER:
            call.headers[model_defaults.HEADER] = told
        attempt = self._quarantine.attempt(call) if call.target else nullcontext()
        async with attempt, self._engine.ask(call) as answer:
            if call.target:
                describes = asks_to_describe(call.query, call.headers.get(OPTIONS_HEADER, ""))
                await amend(answer, call.target, warnings, describes)
            if inference:
                await inference.rewrite(answer)
            call.body = b""
            reader.free_memory()
            await exchange.send(answer, is_logged=_worker_logs(call.target, answer))


def _mend_form(call: Call) -> None:
    """Mend a body that an engine would misread."""
    if media_type(call.headers) == URL_ENCODED and not is_real_form(call.body):
        call.headers["content-type"] = "application/octet-stream"
    # A stock model looks its parts up by name, so those keep their names.
    if call.target and not call.target.build.is_stock and (boundary := boundary_of(call.headers)):
        call.body = with_unique_names(call.body, boundary, ("options", *OPTION_NAMES))


def _worker_logs(target: Loaded | None, answer: Answer) -> bool:
    """Whether a failure is a model's own, which its worker logs under the reply's id."""
    is_model = target and not target.build.is_workflow and not target.build.is_stock
    return bool(is_model and answer.status >= 400 and error_in(answer))
