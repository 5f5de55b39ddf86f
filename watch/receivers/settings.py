"""The receivers' sections of a file of cameras: `file`, `webhook`, `mqtt` and the like."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar
from urllib.parse import SplitResult, unquote

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, ValidationInfo

from ...client.events import Receiver, Webhook
from ...client.events.formats import FORMATS
from ...client.events.receiver import split_address
from ...client.flow.settings import StreamSettings
from ...wire import InputError, values
from ...wire.errors import ConfigError
from ...wire.fields import checks_of
from ..document import FilePath, Flag, Mistake, Seconds, Section, Text, is_disabled, named, path
from .file import EventFile
from .mqtt import Mqtt
from .topics import checked_prefix

STANDARD_OUTPUT = "/dev/stdout"

Certificates = Annotated[FilePath, AfterValidator(checks_of(StreamSettings)["ca_file"])]
FormatName = Annotated[str, PlainValidator(values.one_of(*FORMATS))]
Prefix = Annotated[Text, AfterValidator(checked_prefix)]


class ReceiverSettings(Section):
    """What every kind of receiver has."""

    name: Text = Field("", description="What an alert's `to` calls it")
    enabled: Flag = Field(True, description="Whether it gets events")

    def receiver(self) -> Receiver:
        raise NotImplementedError


def _events_path(value: Any, info: ValidationInfo) -> str:
    found = STANDARD_OUTPUT if value == "-" else path(value, info)
    if Path(found).suffix.lower() in (".csv", ".yaml", ".yml"):
        raise Mistake("{place} is written as JSON Lines; give it a name that ends .jsonl")
    return found


def _snapshot_folder(value: Any, info: ValidationInfo) -> str:
    if str(value).lower() in ("true", "false", "yes", "no", "on", "off"):
        raise ValueError("a folder; for no snapshots, write snapshots: false under defaults")
    return path(value, info)


class FileSettings(ReceiverSettings):
    bare = "path"

    path: Annotated[str, PlainValidator(_events_path)] = Field(description="The file, or -")
    snapshots: Annotated[str, PlainValidator(_snapshot_folder)] | None = Field(
        None, description="The folder for snapshots"
    )

    def receiver(self) -> Receiver:
        return EventFile(self.path, self.snapshots)


class WebhookSettings(ReceiverSettings):
    bare = "url"

    url: Text = Field(description="The address to post to")
    format: FormatName | None = Field(None, description="The body's form, if not by the address")
    headers: Annotated[dict[str, Text], BeforeValidator(named)] = Field({}, description="To add")
    timeout: Seconds = Field(10.0, description="How long to wait for a reply")
    ca_file: Certificates | None = Field(None, description="The certificates to trust")

    def receiver(self) -> Receiver:
        passed = ("format", "headers", "timeout", "ca_file")
        return Webhook(self.url, **{name: getattr(self, name) for name in passed})


class SlackSettings(WebhookSettings):
    format: FormatName | None = "slack"


class DiscordSettings(WebhookSettings):
    format: FormatName | None = "discord"


class NtfySettings(WebhookSettings):
    format: FormatName | None = "ntfy"


class MqttSettings(ReceiverSettings):
    bare = "host"
    aliases: ClassVar = {"url": "host", "username": "user", "tls_ca_certs": "ca_file"}

    host: Text = Field(description="The broker's name, or its mqtt:// or mqtts:// address")
    port: Annotated[int, PlainValidator(values.whole(1, 65535))] | None = None
    user: Text | None = None
    password: Text | None = None
    tls: Flag = Field(False, description="Whether to connect over TLS")
    ca_file: Certificates | None = Field(None, description="The certificates to trust")
    client_id: Text | None = None
    topic_prefix: Prefix = Field("framelane", description="What each topic starts with")
    discovery: Flag = Field(True, description="Whether Home Assistant is told of the cameras")
    discovery_prefix: Prefix = Field("homeassistant", description="Where Home Assistant looks")

    @property
    def address(self) -> SplitResult:
        scheme, _, host = self.host.strip().rstrip("/").rpartition("://")
        if scheme.lower() in ("", "mqtt"):
            scheme = "mqtts" if self.tls or self.ca_file else "mqtt"
        if host.count(":") > 1 and not any(sign in host for sign in "[@"):
            host = f"[{host}]"
        port = f":{self.port}" if self.port else ""
        return split_address(f"{scheme}://{host}{port}", "a broker", ("mqtt", "mqtts"))

    @property
    def login(self) -> tuple[str, str]:
        """The user and the password, from the address where the settings have none."""
        user, password = self.address.username or "", self.address.password or ""
        return self.user or unquote(user), self.password or unquote(password)

    def receiver(self) -> Receiver:
        return Mqtt(self)


KINDS: dict[str, type[ReceiverSettings]] = {
    "file": FileSettings,
    "webhook": WebhookSettings,
    "slack": SlackSettings,
    "discord": DiscordSettings,
    "ntfy": NtfySettings,
    "mqtt": MqttSettings,
}


def read_receivers(sections: Mapping[str, Any], folder: Path) -> dict[str, Receiver | None]:
    """The receivers that `sections` give, by name. One that is not enabled is None.

    Args:
        sections: The value of each of the keys in `KINDS` that the file has.
        folder: The file's folder, which paths are taken from.
    """
    receivers: dict[str, Receiver | None] = {}
    for kind, given in sections.items():
        entries = given if isinstance(given, list) else [given]
        for number, entry in enumerate(entries, 1):
            place = kind if len(entries) == 1 else f"{kind}[{number}]"
            # Of one that is not enabled, `Variables.fill` has left only the switch and the name.
            model = ReceiverSettings if is_disabled(entry) else KINDS[kind]
            settings = model.read(entry, place, folder)
            try:
                receiver = settings.receiver() if settings.enabled else None
            except InputError as error:
                raise ConfigError(f"{place}: {error.message}") from None
            except OSError as error:
                raise ConfigError(f"{place}: {error.filename}: {error.strerror}") from None
            if receiver:
                receiver.settings = settings
            if (name := settings.name) in receivers:
                raise ConfigError(f"{place}.name is {name}, as another receiver's is; rename one")
            # A queue goes with its name, so the name must not hang on the order of the list.
            name = name or (receiver.shown if receiver and len(entries) > 1 else kind)
            receivers[f"{name} ({number})" if name in receivers else name] = receiver
    return receivers
