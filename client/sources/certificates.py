"""Checking the certificates of cameras that are reached over TLS."""

from __future__ import annotations

import hashlib
import socket
import ssl
from contextlib import suppress
from urllib.parse import urlsplit

from ..flow.settings import StreamSettings
from ..http.addresses import origin_of
from ..http.transport import authorities, tls_context

TLS_PORTS = {"https": 443, "rtsps": 322, "rtmps": 443}


def tls_options(settings: StreamSettings) -> dict[str, str]:
    """FFmpeg's options for the check. Its wheel does not know where the system's list is."""
    if not settings.checks_certificates:
        return {"tls_verify": "0"}
    return {"tls_verify": "1", "ca_file": authorities(settings.ca_file)}


def camera_context(settings: StreamSettings) -> ssl.SSLContext:
    """The same check, for a connection that is made here."""
    return tls_context(settings.ca_file) if settings.checks_certificates else unchecked_context()


def unchecked_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def handshake(url: str, context: ssl.SSLContext, seconds: float) -> ssl.SSLSocket:
    """A connection to the host of `url`, on which nothing has been sent yet."""
    parts = urlsplit(url)
    place = (parts.hostname, parts.port or TLS_PORTS[parts.scheme])
    with socket.create_connection(place, seconds) as link:
        return context.wrap_socket(link, server_hostname=parts.hostname)


def fingerprint_of(link: ssl.SSLSocket) -> str:
    return hashlib.sha256(link.getpeercert(binary_form=True) or b"").hexdigest()


def shown_fingerprint(url: str, settings: StreamSettings) -> str | None:
    """The fingerprint of the certificate that a camera shows, if it can be reached."""
    context = unchecked_context()
    with suppress(OSError, ValueError), handshake(url, context, settings.camera_timeout) as link:
        return fingerprint_of(link)
    return None


def certificate_fault(url: str, settings: StreamSettings) -> str | None:
    """Why a camera's certificate is refused and how to trust it, if it is refused.

    FFmpeg reports that as an I/O error like any other, so a handshake of our own finds the reason.
    """
    if not settings.checks_certificates or urlsplit(url).scheme not in TLS_PORTS:
        return None
    try:
        handshake(url, camera_context(settings), settings.camera_timeout).close()
    except ssl.SSLCertVerificationError as error:
        fingerprint = shown_fingerprint(url, settings)
        if fingerprint and fingerprint not in settings.tls_fingerprint:
            return (
                f"the certificate of {origin_of(url)} is refused "
                f"({error.verify_message.rstrip('.')}); if it is the camera's own, trust it with "
                f"--tls-fingerprint {fingerprint} (tls_fingerprint in Python or a file of cameras)"
            )
    except (OSError, ValueError):
        pass
    return None
