"""Standing between a client and its server, or its local archives."""

from copy import copy


def spied(client, before=lambda body, options: None, **facts):
    """A client that shows `before` each request first, and whose models have other `facts`."""
    real, client = client._connection, copy(client)
    client._connection = spy = copy(real)

    def predict(target, body, options, timeout=None):
        before(body.read(0, body.size), options)
        return real.predict(target, body, options, timeout)

    spy.predict, spy.describe = predict, lambda target: real.describe(target) | facts
    return client
