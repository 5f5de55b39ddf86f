"""Refuses and records any look-up or connection beyond loopback, before it is made.

Python loads this at start-up when its folder is on PYTHONPATH, so it holds in every thread and in
every child process. Native code raises no such events, so a library that is known to report is
refused too, unless its reporting was switched off before its import.
"""

import ipaddress
import os
import sys


def is_local(host):
    host = host.decode() if isinstance(host, bytes) else host
    try:
        return host in (None, "", "localhost") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def offence(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        return None if is_local(arguments[0]) else arguments[0]
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg", "socket.getnameinfo"):
        address = arguments[-1]  # that of a Unix socket is a path
        return address[0] if isinstance(address, tuple) and not is_local(address[0]) else None
    if event == "import":
        package = arguments[0].partition(".")[0]
        if package == "onnxruntime" and os.environ.get("ORT_DISABLE_TELEMETRY") != "1":
            return package
        if package in ("openvino", "nncf") and sys.modules.get("openvino_telemetry", True):
            return package
    return None


def guard(event, arguments):
    if found := offence(event, arguments):
        # Recorded as well, because a library may swallow the error.
        with open(os.environ["REFUSED_LOG"], "a") as log:
            log.write(f"{event} {found}\n")
        raise PermissionError(f"refused: {event} {found}")


sys.addaudithook(guard)
# With the guard in place, it is left to Framelane to switch the reporting off.
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
sys.modules.pop("openvino_telemetry", None)
