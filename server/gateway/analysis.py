"""POST /analyse: tracks and counts in a reply that the caller already has, with no model."""

from __future__ import annotations

import asyncio
import json
import os
import subprocess
import sys
from contextlib import suppress

from ...web.answers import Answer, Refusal
from ...web.exchange import Exchange
from ...wire import InputError, Notice
from . import analysis_process
from .calls import Body
from .queries import OPTIONS_HEADER, escaped
from .uploads import BodyReader, MemoryBudget

CSV = "text/csv"
_MOST_WAITING = 16
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class Analyser:
    """Answers the route, for one request at a time.

    Tracking is seconds of plain Python, which even in a thread would slow the gateway's other
    requests. So each request gets a process, which is killed if its caller leaves.
    """

    def __init__(self, budget: MemoryBudget) -> None:
        self._budget = budget
        self._turn = asyncio.Lock()
        self._waiting = 0

    async def answer(self, exchange: Exchange) -> None:
        options = escaped(f"{exchange.headers.get(OPTIONS_HEADER, '')}&{exchange.query}")
        as_table = CSV in exchange.headers.get("accept", "")
        reader = BodyReader(self._budget, exchange.receive)
        async with reader.watched(exchange.headers):
            output = await self._in_turn(options, as_table, await reader.read())
        kind = f"{CSV}; charset=utf-8" if as_table else "application/json"
        await exchange.send(Answer(200, {"content-type": kind}, output))

    async def _in_turn(self, options: str, as_table: bool, body: Body) -> bytes:
        if self._waiting >= _MOST_WAITING:
            message = "Too many replies are waiting to be analysed; try again"
            raise Refusal(503, "ServiceUnavailableException", message)
        self._waiting += 1
        try:
            async with self._turn:
                return await _run(options, as_table, body)
        finally:
            self._waiting -= 1


async def _run(options: str, as_table: bool, body: Body) -> bytes:
    # With -P, no file in the server's folder is taken for a module.
    command = [sys.executable, "-P", "-m", analysis_process.__name__, *["table"] * as_table]
    pipe = subprocess.PIPE
    process = subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=pipe, env=os.environ | _ONE_THREAD
    )

    def talk() -> tuple[bytes, bytes]:
        assert process.stdin
        with suppress(BrokenPipeError):
            process.stdin.write(f"{options}\n".encode())
        return process.communicate(body)  # type: ignore[arg-type]

    try:
        output, complaint = await asyncio.to_thread(talk)
    finally:
        process.kill()
    if process.returncode == analysis_process.REFUSED:
        raise InputError.from_notice(Notice.from_dict(json.loads(complaint.splitlines()[-1])))
    if process.returncode:
        said = complaint.decode(errors="replace")
        raise RuntimeError(f"the analysis ended with the status {process.returncode}\n{said}")
    return output
