"""Going through many files with one model, as `predict --out`, `eval` and `search` do.

Each of them stores its answers as they come, and on the next run asks only for what is missing.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, TypeVar

from ...common.console import progress_bar
from ...common.terminal import printable
from ...media.threads import ordered_map
from ...wire import Notice, Options, Prediction
from ...wire.description import Description
from ...wire.errors import CodedError
from ..client import Client
from ..http.bodies import Sendable
from ..http.errors import ServerError
from ..http.retries import check_identity, policy_for
from ..uploads.long_video import OnProgress

Item = TypeVar("Item")
Answer = TypeVar("Answer")

# A stored record with no identity has a digest of these facts instead, and of no others.
_STORED_FACTS = {"model", "task", "gives", "options", "own_stages", "input", "clip_frames",
                 "labels", "threshold", "defaults", "limits", "tuning", "build",
                 "packed"}  # fmt: skip
_STORED_OPTIONS = {"top_k", "threshold", "views", "classes", "prompts", "tile", "track", "lines",
                   "zones", "segments", "adaptive"}  # fmt: skip


class JobModel:
    """A model or workflow as it is now. Once it is replaced, using it raises `model_replaced`.

    Attributes:
        facts: Its reply to `describe`, of which stored records may hold a digest.
        description: The same as a record.
    """

    def __init__(self, client: Client, name: str, workflow: bool = False) -> None:
        self.client, self.name, self.workflow = client, name, workflow
        self.facts = client.describe(name, workflow=workflow)
        self.description = Description.from_dict(self.facts)

    def predict(
        self, source: Sendable, options: Options, on_progress: OnProgress | None = None, **more: Any
    ) -> Prediction:
        """`more` are the other keywords of `Client.predict`."""
        given = options.given() | more
        reply = self.client.predict(
            self.name, source, workflow=self.workflow, on_progress=on_progress, **given
        )
        check_identity(reply.identity, self.description)
        return reply

    def check_unchanged(self) -> None:
        now = JobModel(self.client, self.name, self.workflow)
        check_identity(now.description.identity, self.description)

    def without_identity(self) -> dict[str, Any]:
        """The facts whose digest stands for the model in a stored record that has no identity."""
        facts = {key: fact for key, fact in self.facts.items() if key in _STORED_FACTS}
        if tuning := facts.get("tuning"):
            facts["tuning"] = {k: v for k, v in tuning.items() if (k, v) != ("stride", None)}
        if "options" in facts:
            facts["options"] = [name for name in facts["options"] if name in _STORED_OPTIONS]
        return facts


def run_each(
    items: Iterable[Item],
    work: Callable[[Item, OnProgress], Answer],
    *,
    total: int,
    name_of: Callable[[Item], str] = str,
    done: int = 0,
    threads: int = 1,
    misfits: Callable[[Item], bool] = lambda _: False,
) -> Generator[tuple[Item, Answer | Notice], None, None]:
    """Each item in order, with its answer or the reason why it has none, under a progress bar.

    An error that every other item would meet too is raised.

    Args:
        items: The files.
        work: Reads one and asks the model.
        total: How many there are, with those that an earlier run has done.
        name_of: Gives the name that messages call one by.
        done: How many the earlier run has done.
        threads: How many to work on at once.
        misfits: Says whether an option that was refused is wrong for this item alone.
    """

    def attempt(numbered: tuple[int, Item]) -> tuple[Item, Answer | Notice]:
        before, item = numbered
        name = name_of(item)
        bars.update(bar, description=printable(name))

        def on_progress(results: int, of: int) -> None:
            bars.update(bar, completed=before + results / of)

        try:
            return item, work(item, on_progress)
        except OSError as error:
            return item, Notice("damaged", f"{name} cannot be read: {error.strerror}")
        except CodedError as error:
            if policy_for(error).fatal:
                stop = f"stopped at {name}, and the same command carries on from there"
                raise ServerError(error.code, f"{stop}: {error}") from None
            if error.code == "bad_option" and not misfits(item):
                raise
            return item, error.notice

    with progress_bar() as bars:
        bar = bars.add_task("", total=total, completed=done)
        with closing(ordered_map(attempt, enumerate(items, done), threads)) as outcomes:
            for count, outcome in enumerate(outcomes, done + 1):
                bars.update(bar, completed=count)
                yield outcome


def read_records(path: Path) -> Iterator[dict[str, Any]]:
    """The objects in a job's JSON Lines. A line that a kill cut short is only done again."""
    with path.open("rb") as file:
        for line in file:
            with suppress(ValueError):
                if isinstance(record := json.loads(line), dict):
                    yield record
