"""Both ends of the hand-over between a TorchServe worker and the gateway, with no TorchServe."""

import pytest
import uvloop

from framelane.handlers.pipeline.messages import Reply
from framelane.handlers.torchserve.claims import GatewayLink
from framelane.server.gateway.handover import Handovers, WorkerLost
from framelane.server.setup import private_folder


def reply_after(act):
    """The bodies that reach the gateway once a worker has claimed a request and `act` has run."""

    async def run(handovers):
        async with handovers.opened():
            with handovers.ticket("m") as ticket, handovers.ticket("m") as other:
                [path] = handovers.environment.values()
                line = GatewayLink(path, ticket.id, "request")
                line.claim(10)
                await ticket.claimed
                act(line, other)
                return [piece.body async for piece, _ in ticket.pieces()]

    with private_folder() as folder:
        return uvloop.run(run(Handovers(folder, 1)))


@pytest.mark.parametrize("asked_first", [True, False])
def test_a_reply_that_crosses_a_call_to_step_aside_is_not_lost(asked_first):
    def act(line, other):
        steps = [other.sent, lambda: line.send(Reply(b"done"), last=True)]
        for step in steps if asked_first else reversed(steps):
            step()

    assert reply_after(act) == [b"done"]


def test_a_worker_that_goes_with_no_reply_is_noticed():
    with pytest.raises(WorkerLost):
        reply_after(lambda line, _: line.close())
