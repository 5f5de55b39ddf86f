"""The image's health check. It asks the port of whichever runs, `serve` or `watch`."""

import argparse
import os
import ssl
import sys
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path


def fault_of(command: list[str]) -> str | None:
    """What is wrong with the process that runs `command`, if anything is."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for name in ("host", "port", "tls_cert"):
        default = os.environ.get(f"FRAMELANE_{name.upper()}", "").strip()
        parser.add_argument(f"--{name.replace('_', '-')}", default=default)
    flags, words = parser.parse_known_args([word for word in command if word != "--"])
    name = next((word for word in words if word in ("serve", "watch")), None)
    port = int(flags.port) if flags.port.isdecimal() else 8080 if name == "serve" else 0
    if not name or not port:
        return None  # it has no port to ask
    host = "127.0.0.1" if flags.host in ("", "0.0.0.0", "::") else flags.host
    connection = HTTPConnection(host, port, timeout=8)
    if flags.tls_cert:  # the certificate is for the name that others call
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        connection = HTTPSConnection(host, port, timeout=8, context=context)
    try:
        connection.request("GET", "/ready" if name == "serve" else "/health")
        reply = connection.getresponse()
        # With --direct there is no such route, and a refusal shows that TorchServe is up.
        return reply.read().decode() if reply.status >= 500 else None
    except (OSError, HTTPException) as error:
        return f"port {port} does not answer: {error}"


if __name__ == "__main__":
    sys.exit(fault_of(os.fsdecode(Path("/proc/1/cmdline").read_bytes()).split("\0")))
