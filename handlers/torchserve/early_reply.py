"""Keeping a quick workflow node's reply from being lost by a plain `torchserve`.

TorchServe queues a node's job first, and only then says where its reply goes. A reply that comes
in between is dropped, and the request hangs until its timeout. That gap is
open only while the thread that queued the job is waiting for a core, which Linux lets us see.
`framelane serve` closes the gap in TorchServe itself, for every kind of node.
"""

from __future__ import annotations

import os
import time

_THREAD = b"(wf-execute"
# No thread waits this long for a core, so a slower reply needs no check.
_SAFE_SECONDS = 1.0
_BLIND_SECONDS = 0.02

# When each of the JVM's threads was first seen, and those that are known to queue no jobs.
_first_seen: dict[str, float] = {}
_others: set[str] = set()


def wait_until_caller_listens(began: float) -> None:
    """Return once the JVM can take the reply to a job that arrived at `began` (time.monotonic)."""
    tasks = f"/proc/{os.getppid()}/task"
    if not os.path.isdir(tasks):
        time.sleep(max(0, began + _BLIND_SECONDS - time.monotonic()))
        return
    threads = set(os.listdir(tasks))
    _others.intersection_update(threads)
    for thread in _first_seen.keys() - threads:
        del _first_seen[thread]
    waiting = threads - _others
    while time.monotonic() < began + _SAFE_SECONDS:
        waiting = {thread for thread in waiting if _may_be_queueing(tasks, thread)}
        if not waiting:
            return
        time.sleep(0.001)


def _may_be_queueing(tasks: str, thread: str) -> bool:
    try:
        with open(f"{tasks}/{thread}/stat", "rb", buffering=0) as file:
            name, _, fields = file.read(128).rpartition(b") ")
    except OSError:
        return False
    # A new thread bears its parent's name until it has started up, and may be the next job's.
    now = time.monotonic()
    if _THREAD not in name and now - _first_seen.setdefault(thread, now) > _SAFE_SECONDS:
        _others.add(thread)
    return _THREAD in name and fields.startswith((b"R", b"D"))
