"""Checking the certificates of cameras that are reached over TLS."""

from __future__ import annotations

import socket
import ssl
from urllib.parse import urlsplit

from ..flow.settings import StreamSettings
from ..http.transport import authorities

_PORTS = {"https": 443, "rtsps": 322, "rtmps": 443}


def tls_options(settings: StreamSettings) -> dict[str, str]:
    """FFmpeg's options for the check that the settings ask for."""
    if not settings.checks_certificates:
        return {"tls_verify": "0"}
    return {"tls_verify": "1", "ca_file": authorities(settings.ca_file)}


def certificate_fault(url: str, settings: StreamSettings) -> str | None:
    """What is wrong with a camera's certificate, if it is checked and does not pass.

    FFmpeg reports a refused certificate as an I/O error like any other. A handshake of our own,
    in which nothing is sent, finds the reason.
    """
    parts = urlsplit(url)
    if not settings.checks_certificates or parts.scheme not in _PORTS:
        return None
    context = ssl.create_default_context(cafile=authorities(settings.ca_file))
    # FFmpeg does not ask for the extensions that cameras' certificates often lack.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    try:
        place = (parts.hostname, parts.port or _PORTS[parts.scheme])
        with socket.create_connection(place, settings.camera_timeout) as link:
            context.wrap_socket(link, server_hostname=parts.hostname).close()
    except ssl.SSLCertVerificationError as error:
        return error.verify_message.rstrip(".")
    except (OSError, ValueError):
        pass
    return None
