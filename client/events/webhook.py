"""The receiver that posts each event to an address."""

from __future__ import annotations

import re
from collections.abc import Mapping

import httpx2

from ...wire import InputError
from ..http.addresses import basic_login, origin_of, without_login
from ..http.transport import Transport, new_request, tls_context, tls_fault
from .messages import EventMessage
from .receiver import NotDelivered, Receiver, split_address

# These statuses say that something is wrong with one message, so sending it again cannot help.
_REFUSALS = (400, 409, 413, 415, 422)
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class Webhook(Receiver):
    """Posts each event as JSON. It is delivered once the reply's status is in the 200s.

    Args:
        url: An http or https address, which may hold a user and password.
        headers: More headers to send, such as Authorization.
        timeout: How many seconds to wait for a reply before trying again.
        ca_file: A PEM file to check the receiver's certificate against, in place of the usual ones.

    Raises:
        InputError: The address or a header cannot be used.
    """

    def __init__(
        self,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        timeout: float = 10,
        ca_file: str | None = None,
    ) -> None:
        parts = split_address(url, "a webhook", ("http", "https"))
        self.shown = f"the webhook at {origin_of(parts.geturl())}"
        self._url, self._timeout = without_login(parts), timeout
        self._headers = httpx2.Headers({"Content-Type": "application/json"})
        for name, value in (headers or {}).items():
            if not _HEADER_NAME.fullmatch(name):
                raise InputError("bad_option", "a header's name must be one word, as in X-Api-Key")
            if not (value.isascii() and value.strip().isprintable()):
                raise InputError("bad_option", f"the header {name} must be one line of ASCII text")
            self._headers[name] = value.strip()
        self._headers.update(basic_login(parts))
        self._transport = Transport(self._url, tls_context(ca_file) if ca_file else None)

    def deliver(self, message: EventMessage) -> None:
        request = new_request("POST", self._url, self._headers, message.to_json())
        request.headers["Idempotency-Key"] = message.fields["event_id"]
        try:
            reply = self._transport.send(request, self._timeout)
        except httpx2.ReadTimeout:
            raise NotDelivered(f"it did not answer within {self._timeout:g} s", "either") from None
        except httpx2.RequestError as error:
            if isinstance(error, httpx2.ConnectError) and tls_fault(error):
                raise NotDelivered("its certificate is refused, or it does not speak TLS") from None
            raise NotDelivered("it cannot be reached") from None
        reply.close()  # Its body is of no use, and may have no end.
        status = reply.status_code
        if status in _REFUSALS:
            raise NotDelivered(f"it answered {status}", "message")
        if 300 <= status < 400:  # Following it would turn most POSTs into GETs.
            raise NotDelivered(f"it answered {status}, so give the address that it redirects to")
        if not 200 <= status < 300:
            raise NotDelivered(f"it answered {status}", "either" if status == 500 else "receiver")

    def close(self) -> None:
        self._transport.close()
