"""The metrics of a local Ray, under the names that TorchServe uses."""

from __future__ import annotations

from pathlib import Path

import aiohttp

from ....web.answers import Answer, Refusal


async def read_metrics(port: int, home: Path) -> Answer:
    """`port` is where Ray exports them. It asks for a token that only Ray's `home` holds."""
    token = home / ".ray" / "auth_token"
    headers = {"Authorization": f"Bearer {token.read_text().strip()}"} if token.exists() else {}
    url, patience = f"http://127.0.0.1:{port}/metrics", aiohttp.ClientTimeout(10)
    try:
        async with aiohttp.request("GET", url, headers=headers, timeout=patience) as reply:
            text = (await reply.read()).replace(b"ray_framelane_", b"framelane_")
            kind = reply.headers.get("Content-Type", "text/plain")
            return Answer(reply.status, {"content-type": kind}, text)
    except (aiohttp.ClientError, TimeoutError):
        raise Refusal(503, "Ray gave no metrics.") from None
