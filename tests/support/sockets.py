"""Requests written by hand, for callers that stall or leave."""

import http.client
import json
import socket


def begin_request(port, path, body, announced=None, headers=None):
    """Send `body` as the start of one of `announced` bytes, and leave the connection open."""
    fields = {"Host": f"127.0.0.1:{port}", "Content-Length": announced or len(body)}
    head = "".join(f"{name}: {value}\r\n" for name, value in (fields | (headers or {})).items())
    connection = socket.create_connection(("127.0.0.1", port), 60)
    connection.sendall(f"POST {path} HTTP/1.1\r\n{head}\r\n".encode())
    connection.sendall(body)
    return connection


def read_reply(connection):
    """The status and the JSON that come on a connection."""
    with http.client.HTTPResponse(connection) as reply:
        reply.begin()
        return reply.status, json.loads(reply.read())
