"""framelane models."""

from __future__ import annotations

from rich.table import Table

from ...client.client import DEFAULT_URL, open_client
from ...common.console import note, results, say_json
from ...wire.results import to_json
from ..flags import AsJson, Token, TokenFile, Url


def models(
    url: Url = DEFAULT_URL,
    token: Token = None,
    token_file: TokenFile = None,
    as_json: AsJson = False,
) -> None:
    """List what a server is serving, which build of each is live, and on what device."""
    with open_client(url, token, token_file) as client:
        served = client.models()
    if as_json:
        say_json(to_json({"models": served}).decode())
        return
    table = Table(box=None, pad_edge=False)
    for head in ("name", "kind", "task", "build", "device", "workers", "packed"):
        table.add_column(head, overflow="fold")
    for each in served:
        kind = "workflow" if each["workflow"] else "model"
        facts = (each.get(key) for key in ("task", "build", "device", "workers", "packed"))
        table.add_row(each["name"], kind, *("-" if fact is None else str(fact) for fact in facts))
    results.print(table)
    for each in served:
        if problem := each.get("problem"):
            note(f"{each['name']} stays on this build, since the store's is refused: {problem}")
