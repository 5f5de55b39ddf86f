"""Starting the servers that Framelane is measured beside."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import psutil
import requests
import timm

from support.server import Server, free_ports
from support.stock import pack_stock

HERE = Path(__file__).resolve().parent
BATCHING = "batchSize: 8\nmaxBatchDelay: 10\njobQueueSize: 1000\n"


def pack_peers(store: Path) -> None:
    """ResNet-18 for the stock handler: plain, with server batching, and with base64 batches."""
    model = timm.create_model("resnet18.a1_in1k", pretrained=True)
    labels = [timm.data.ImageNetInfo().index_to_description(number) for number in range(1000)]
    kinds = {
        "stock": {},
        "tuned": {"settings": BATCHING},
        "base64": {"handler": str(HERE / "base64_handler.py")},
    }
    for name, settings in kinds.items():
        if not (store / f"{name}.mar").exists():
            pack_stock(model, labels, store.resolve(), name, **settings)


@contextmanager
def single_threaded(server: Server) -> Iterator[Server]:
    with patch.dict(os.environ, OMP_NUM_THREADS="1"):
        server.start()
    try:
        yield server
    finally:
        server.stop()


@contextmanager
def litserve(workers: int) -> Iterator[str]:
    port = free_ports()
    command = [sys.executable, HERE / "litserve_server.py", str(port), str(workers)]
    with open(os.devnull, "w") as nowhere:
        process = psutil.Popen(command, stdout=nowhere)
    try:
        for _ in range(600):
            with suppress(requests.ConnectionError):
                if requests.get(f"http://127.0.0.1:{port}/health", timeout=10).ok:
                    break
            time.sleep(0.3)
        yield f"http://127.0.0.1:{port}/predict"
    finally:
        for each in (*process.children(recursive=True), process):
            with suppress(psutil.NoSuchProcess):
                each.kill()
