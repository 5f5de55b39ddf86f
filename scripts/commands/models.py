"""framelane models."""

from __future__ import annotations

from ...client.client import DEFAULT_URL, open_client
from ...common.console import note, say_json, say_table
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
        say_json({"models": served})
        return
    headings = ("name", "kind", "task", "build", "device", "workers", "packed")
    facts = (each | {"kind": "workflow" if each["workflow"] else "model"} for each in served)
    rows = (["-" if own.get(key) is None else str(own[key]) for key in headings] for own in facts)
    say_table(headings, rows, texts=headings)
    for each in served:
        if problem := each.get("problem"):
            note(f"{each['name']} stays on this build, since the store's is refused: {problem}")
