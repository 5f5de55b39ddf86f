"""The receiver that posts each event to an address."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime

import httpx2

from ...wire import InputError
from ..http.addresses import basic_login, origin_of, without_login
from ..http.transport import Transport, new_request, tls_context, tls_fault
from .formats import FORMATS, format_of
from .messages import EventMessage
from .receiver import Blame, HungUp, NotDelivered, Receiver, split_address

# These statuses say that something is wrong with one message, so sending it again cannot help.
_REFUSALS = (400, 409, 413, 415, 422)
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
# A service bans a caller that goes on after a refusal, so the pause doubles between these seconds.
_FIRST_PAUSE, _LONGEST_PAUSE = 5.0, 300.0
_LONGEST_GAP = 5.0


class Webhook(Receiver):
    """Posts each event. It is delivered once the reply's status is in the 200s.

    Args:
        url: An http or https address, which may hold a user and password.
        format: "json", "slack", "discord" or "ntfy". By default it goes by the address.
        headers: More headers to send, such as Authorization.
        timeout: How many seconds to wait for a reply before trying again.
        ca_file: A PEM file to check the receiver's certificate against, in place of the usual ones.

    Raises:
        InputError: The address, the format or a header cannot be used.
    """

    def __init__(
        self,
        url: str,
        *,
        format: str | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float = 10,
        ca_file: str | None = None,
    ) -> None:
        parts = split_address(url, "a webhook", ("http", "https"))
        format = format or format_of(parts, headers or ())
        if format not in FORMATS:
            raise InputError("bad_option", f"a webhook's format is one of {', '.join(FORMATS)}")
        if format == "ntfy" and not parts.path.strip("/"):
            raise InputError("bad_option", "an ntfy address ends in its topic: ntfy.sh/my-topic")
        self._format = FORMATS[format]
        self.shown = f"{self._format.service or 'the webhook'} at {origin_of(parts.geturl())}"
        self._url, self._timeout = without_login(parts), timeout
        self._headers = httpx2.Headers()
        for name, value in (headers or {}).items():
            if not _HEADER_NAME.fullmatch(name):
                raise InputError("bad_option", "a header's name must be one word, as in X-Api-Key")
            if not (value.isascii() and value.strip().isprintable()):
                raise InputError("bad_option", f"the header {name} must be one line of ASCII text")
            self._headers[name] = value.strip()
        self._headers.update(basic_login(parts))
        if self._format.service:  # its body is JSON or a form by turns
            self._headers.pop("Content-Type", None)
        self._transport = Transport(self._url, tls_context(ca_file) if ca_file else None)
        self._next_turn, self._pause = 0.0, _FIRST_PAUSE

    def close(self) -> None:
        self._transport.close()

    def send(self, message: EventMessage) -> None:
        time.sleep(max(0.0, self._next_turn - time.monotonic()))
        reply = self._post(message)
        # Discord says so when the next request would be one too many.
        is_spent = reply.headers.get("X-RateLimit-Remaining") == "0"
        reset = _seconds(reply.headers.get("X-RateLimit-Reset-After")) if is_spent else None
        self._next_turn = time.monotonic() + min(reset or self._format.gap, _LONGEST_GAP)
        if reply.is_success:
            self._pause = _FIRST_PAUSE
            return
        status, wait = reply.status_code, _seconds(reply.headers.get("Retry-After"))
        blame = self._blame(status)
        if wait is None and blame == "receiver" and reply.is_client_error and self._format.service:
            wait, self._pause = reset or self._pause, min(2 * self._pause, _LONGEST_PAUSE)
        # Following a redirect would turn most POSTs into GETs.
        advice = ", so give the address that it redirects to" if reply.is_redirect else ""
        raise NotDelivered(f"it answered {status}{advice}", blame, wait)

    def _post(self, message: EventMessage) -> httpx2.Response:
        made = self._format.request(self._url, message)
        made.headers.update(self._headers)
        request = new_request("POST", str(made.url), made.headers, made.read())
        try:
            reply = self._transport.send(request, self._timeout)
        except httpx2.ReadTimeout:
            raise NotDelivered(f"it did not answer within {self._timeout:g} s", "either") from None
        except (httpx2.ReadError, httpx2.WriteError, httpx2.RemoteProtocolError):
            raise HungUp("it hung up with no answer") from None
        except httpx2.RequestError as error:
            if isinstance(error, httpx2.ConnectError) and tls_fault(error):
                raise NotDelivered("its certificate is refused, or it does not speak TLS") from None
            raise NotDelivered("it cannot be reached") from None
        reply.close()  # Its body is of no use, and may have no end.
        return reply

    def _blame(self, status: int) -> Blame:
        if status in self._format.picture_refusals:
            return "picture"
        return "message" if status in _REFUSALS else "either" if status == 500 else "receiver"


def _seconds(header: str | None) -> float | None:
    """The wait that a header asks for, as seconds or as a date. None if it is neither."""
    if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", header or ""):
        return float(header or 0)
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(header or "")
        return max(0.0, date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time())
    return None
