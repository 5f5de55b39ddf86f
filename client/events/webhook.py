"""The receiver that posts each event to an address."""

from __future__ import annotations

import re
from collections.abc import Mapping
from urllib.parse import unquote_to_bytes

import requests
from requests.auth import HTTPBasicAuth

from ...wire import InputError
from ..http.transport import new_session
from .messages import EventMessage
from .receiver import NotDelivered, Receiver, host_of, split_address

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
        self.shown = f"the webhook at {host_of(parts)}"
        self._url, self._timeout, self._ca_file = parts.geturl(), timeout, ca_file
        self._session = new_session()
        self._session.headers["Content-Type"] = "application/json"
        for name, value in (headers or {}).items():
            if not _HEADER_NAME.fullmatch(name):
                raise InputError("bad_option", "a header's name must be one word, as in X-Api-Key")
            if not (value.isascii() and value.strip().isprintable()):
                raise InputError("bad_option", f"the header {name} must be one line of ASCII text")
            self._session.headers[name] = value.strip()
        if parts.password is not None:
            # As bytes, because requests can encode only a Latin-1 password.
            login = unquote_to_bytes(parts.username or ""), unquote_to_bytes(parts.password)
            self._session.auth = HTTPBasicAuth(*login)

    def deliver(self, message: EventMessage) -> None:
        try:
            with self._session.post(
                self._url,
                data=message.to_json(),
                headers={"Idempotency-Key": message.fields["event_id"]},
                timeout=self._timeout,
                verify=self._ca_file or True,
                allow_redirects=False,  # most would turn the POST into a GET, and lose the event
                stream=True,  # the reply's body is of no use, and may have no end
            ) as reply:
                status = reply.status_code
        # None is chained or quoted, since requests puts the whole address in its errors.
        except requests.exceptions.SSLError:
            raise NotDelivered("its certificate is refused, or it does not speak TLS") from None
        except requests.ReadTimeout:
            raise NotDelivered(f"it did not answer within {self._timeout:g} s", "either") from None
        except requests.RequestException:
            raise NotDelivered("it cannot be reached") from None
        if status in _REFUSALS:
            raise NotDelivered(f"it answered {status}", "message")
        if 300 <= status < 400:
            raise NotDelivered(f"it answered {status}, so give the address that it redirects to")
        if not 200 <= status < 300:
            raise NotDelivered(f"it answered {status}", "either" if status == 500 else "receiver")

    def close(self) -> None:
        self._session.close()
