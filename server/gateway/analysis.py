"""POST /analyse: tracks and counts in a reply that the caller already has, with no model."""

from __future__ import annotations

import asyncio
import json
import os
import signal
import subprocess
import sys

from ...web.answers import Answer, Refusal
from ...web.exchange import Exchange
from ...wire import InputError, Notice
from . import analysis_process
from .calls import Call
from .uploads import BodyReader, MemoryBudget

CSV = "text/csv"
_MOST_WAITING = 16
_CPU_SECONDS = 120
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

    async def answer(self, exchange: Exchange, call: Call) -> Answer:
        reader = BodyReader(self._budget, exchange.receive)
        async with reader.watched(exchange.headers):
            call.body = await reader.read()
            if self._waiting >= _MOST_WAITING:
                message = "Too many replies are waiting to be analysed; try again"
                raise Refusal(503, message)
            self._waiting += 1
            try:
                async with self._turn:
                    return await _run(call)
            finally:
                self._waiting -= 1
                call.body = b""


async def _run(call: Call) -> Answer:
    form = "table" if CSV in call.headers.get("accept", "") else "reply"
    # With -P, no file in the server's folder is taken for a module.
    command = [sys.executable, "-P", "-m", analysis_process.__name__, str(_CPU_SECONDS), form]
    call.body += f"\n{call.options}".encode()
    pipe = subprocess.PIPE
    process = subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=pipe, env=os.environ | _ONE_THREAD
    )
    try:
        output, complaint = await asyncio.to_thread(process.communicate, call.body)  # type: ignore[arg-type]
    finally:
        process.kill()
    if process.returncode == -signal.SIGPROF:
        raise analysis_process.too_large(f"more than {_CPU_SECONDS} s of the server's time")
    if process.returncode == analysis_process.REFUSED:
        raise InputError.from_notice(Notice.from_dict(json.loads(complaint.splitlines()[-1])))
    if process.returncode:
        said = complaint.decode(errors="replace")
        raise RuntimeError(f"the analysis ended with the status {process.returncode}\n{said}")
    kind = f"{CSV}; charset=utf-8" if form == "table" else "application/json"
    return Answer(200, {"content-type": kind}, output)
