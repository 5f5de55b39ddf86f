"""A webhook, a proxy and a real MQTT broker on loopback, which can be killed and started again."""

import json
import socket
import subprocess
from contextlib import suppress
from http.server import BaseHTTPRequestHandler

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from support.cameras import Peer, Quiet, need, unused_port, wait_for


class Hook(Peer):
    """Keeps the `events` that it accepts. `rule(event)` gives the status, and may take its time."""

    def __init__(self, rule=lambda event: 204):
        self.rule, self.events, self.requests = rule, [], []

    def handler(hook):
        class Handler(Quiet, BaseHTTPRequestHandler):
            def do_POST(self):
                event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                hook.requests.append((self.path, self.headers))
                status = hook.rule(event)
                if status < 300:
                    hook.events.append(event)
                self.send_response(status)
                self.send_header("Content-Length", "0")
                self.end_headers()

        return Handler


class Proxy(Peer):
    """Notes what it is `asked` for, and passes nothing on."""

    def __init__(self):
        self.asked = []

    def handler(proxy):
        class Handler(Quiet, BaseHTTPRequestHandler):
            def do_GET(self):
                proxy.asked.append(self.path)
                self.rfile.read(int(self.headers.get("Content-Length", 0)))
                self.send_error(404)

            do_POST = do_CONNECT = do_GET

        return Handler


class Broker:
    """mosquitto, with more `settings` if any. `received` holds each topic and event published,
    and `state` the latest text on every other topic.

    The subscriber has a port of its own, and a session that outlasts a restart. So it misses no
    message that comes before it is back.
    """

    def __init__(self, folder, settings=""):
        self.program, self.folder, self.settings = need("mosquitto"), folder, settings
        self.port, self.own_port = unused_port(), unused_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.received, self.state, self.process = [], {}, None

    @property
    def events(self):
        return [event for _, event in self.received]

    def start(self):
        if not (self.folder / "mosquitto.db").exists():
            # A first run leaves the subscription on disk, so that later runs start with it.
            self._run("")
            self.kill(gently=True)
        self._run(f"listener {self.port} 127.0.0.1\nallow_anonymous true\n{self.settings}\n")
        return self

    def _run(self, listener):
        config = self.folder / "mosquitto.conf"
        config.write_text(
            f"per_listener_settings true\nuser root\npersistence true\n"
            f"persistence_location {self.folder}/\n"
            f"listener {self.own_port} 127.0.0.1\nallow_anonymous true\n{listener}"
        )
        with open(self.folder / "mosquitto.log", "ab") as log:
            self.process = subprocess.Popen([self.program, "-c", config], stdout=log, stderr=log)
        wait_for(self._listens, what="mosquitto")
        subscribed = []
        self.subscriber = Client(CallbackAPIVersion.VERSION2, "tests", clean_session=False)
        self.subscriber.on_subscribe = lambda *_: subscribed.append(True)
        self.subscriber.on_message = self._take
        self.subscriber.connect("127.0.0.1", self.own_port)
        self.subscriber.subscribe("#", qos=1)
        self.subscriber.loop_start()
        wait_for(lambda: subscribed, what="the subscription")

    def _take(self, _client, _data, message):
        if message.topic.endswith("/events"):
            self.received.append((message.topic, json.loads(message.payload)))
        else:
            self.state[message.topic] = message.payload.decode()

    def retained(self):
        """What a subscriber is given that comes only now."""
        found, client = {}, Client(CallbackAPIVersion.VERSION2)
        client.on_message = lambda _, __, got: found.update({got.topic: got.payload.decode()})
        client.connect("127.0.0.1", self.own_port)
        client.subscribe("#")
        client.publish("end/of/retained")
        client.loop_start()
        wait_for(lambda: found.pop("end/of/retained", None) is not None)
        client.disconnect()
        client.loop_stop()
        return found

    def _listens(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.own_port), 1):
            return True
        return False

    def kill(self, gently=False):
        process, self.process = self.process, None
        if process:
            self.subscriber.disconnect()
            process.terminate() if gently else process.kill()
            process.wait()
            self.subscriber.loop_stop()

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()
