"""framelane doctor."""

from __future__ import annotations

from typing import Annotated

import typer

from ..flags import DEFAULT_STORE, Store


def doctor(
    store: Store = DEFAULT_STORE,
    port: Annotated[int, typer.Option(help="The port that serve would use")] = 8080,
) -> None:
    """Check that this machine can decode, pack and serve, and say how to mend what cannot."""
    from ...server.doctor import check_machine

    raise typer.Exit(0 if check_machine(store, port) else 1)
