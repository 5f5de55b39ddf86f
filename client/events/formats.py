"""The bodies that webhooks take: Framelane's own JSON, and those of Slack, Discord and ntfy.

A label or a name must reach a chat as the text that it is, and never as a mention or as markup.
`words.as_name` bounds each of them, and `_LONGEST_TEXT` the whole.
"""

from __future__ import annotations

import base64
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import SplitResult, parse_qs

import httpx2

from ...wire.results import to_json
from ..outputs.words import as_name, sentence
from .messages import EventMessage

# With its title, and with every letter escaped, this fits Discord's 2,000 characters, Slack's
# 3,000 and ntfy's 4,096 bytes.
_LONGEST_TEXT = 400
_JSON = {"Content-Type": "application/json"}
_NO_LINK_PREVIEWS = 1 << 2  # Discord's flag SUPPRESS_EMBEDS


@dataclass(frozen=True, slots=True)
class Format:
    """How one kind of webhook is spoken to.

    Attributes:
        request: Makes the request that takes a message to an address.
        service: The service's name, or None for a webhook of the user's own.
        gap: The least seconds between two requests.
        picture_refusals: The statuses that its snapshot may be to blame for.
    """

    request: Callable[[str, EventMessage], httpx2.Request]
    service: str | None = None
    gap: float = 0
    picture_refusals: tuple[int, ...] = (413,)


def _json(url: str, message: EventMessage) -> httpx2.Request:
    headers = _JSON | {"Idempotency-Key": message.fields["event_id"]}
    return httpx2.Request("POST", url, headers=headers, content=message.to_json())


def _slack(url: str, message: EventMessage) -> httpx2.Request:
    """An incoming webhook takes no file, so the snapshot stays behind."""
    text = f"{_title(message.fields)}\n{_text(message.fields)}\n{_local_time(message.fields)}"
    # Servers that copy Slack's format, such as Mattermost, obey a bare @channel.
    escapes = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@\N{ZERO WIDTH SPACE}"}
    text = text.translate(str.maketrans(escapes))
    block = {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}}
    plain = dict.fromkeys(("mrkdwn", "unfurl_links", "unfurl_media"), False)
    body = to_json({"text": text, "blocks": [block], **plain})
    return httpx2.Request("POST", url, headers=_JSON, content=body)


def _discord(url: str, message: EventMessage) -> httpx2.Request:
    title, text = (
        re.sub(r"[\\*_~`|<>#\[\]:@-]", r"\\\g<0>", words(message.fields))
        for words in (_title, _text)
    )
    second = int(datetime.fromisoformat(message.fields["at"]).timestamp())
    payload = {
        "content": f"**{title}**\n{text}\n<t:{second}:d> <t:{second}:T>",  # in the reader's time
        "allowed_mentions": {"parse": []},
        "flags": _NO_LINK_PREVIEWS,
    }
    # Without `wait`, Discord answers that all is well before it has saved the message.
    address = httpx2.URL(url).copy_set_param("wait", "true")
    if not message.snapshot:
        return httpx2.Request("POST", address, headers=_JSON, content=to_json(payload))
    form = {"payload_json": to_json(payload).decode()}
    files = {"files[0]": ("snapshot.jpg", message.snapshot, "image/jpeg")}
    return httpx2.Request("POST", address, data=form, files=files)


def _ntfy(url: str, message: EventMessage) -> httpx2.Request:
    """The body is the snapshot, with the text in a header, or else the text."""
    text = f"{_text(message.fields)}\n{_local_time(message.fields)}"
    headers = {"X-Title": _encoded_word(_title(message.fields))}
    if message.snapshot:
        # In this header, ntfy takes a backslash and an n for a line break.
        text = text.replace("\\n", "\\\N{ZERO WIDTH SPACE}n")
        headers |= {"X-Message": _encoded_word(text), "X-Filename": "snapshot.jpg"}
    return httpx2.Request("POST", url, headers=headers, content=message.snapshot or text.encode())


def _encoded_word(text: str) -> str:
    """Any text as a header's value, by RFC 2047."""
    return f"=?UTF-8?B?{base64.b64encode(text.encode()).decode()}?="


def _title(event: Mapping[str, Any]) -> str:
    return ": ".join(as_name(event[key]) for key in ("camera", "alert") if event.get(key))


def _text(event: Mapping[str, Any]) -> str:
    text = sentence(event)
    return text if len(text) <= _LONGEST_TEXT else f"{text[: _LONGEST_TEXT - 3]}..."


def _local_time(event: Mapping[str, Any]) -> str:
    """With its day, since an event may have waited for its receiver."""
    return f"{datetime.fromisoformat(event['at']).astimezone():%Y-%m-%d %H:%M:%S %Z}"


FORMATS = {
    "json": Format(_json),
    "slack": Format(_slack, "Slack", gap=1),
    "discord": Format(_discord, "Discord", picture_refusals=(400, 413)),
    # A server with no folder for attachments answers 400, and one whose quota is used up 413.
    "ntfy": Format(_ntfy, "ntfy", picture_refusals=(400, 413)),
}


def format_of(address: SplitResult, header_names: Iterable[str] = ()) -> str:
    """The name of the format that an address takes, as far as its spelling tells."""
    host, path = (address.hostname or "").rstrip("."), address.path.rstrip("/")
    # Slack's other addresses start workflows, which take any JSON.
    if host in ("hooks.slack.com", "hooks.slack-gov.com") and path.startswith("/services/"):
        return "slack"
    if re.fullmatch(r"(\w+\.)?discord(app)?\.com", host) and "/webhooks/" in path:
        return "slack" if path.endswith("/slack") else "discord"
    # With a template, ntfy makes the message from our own JSON.
    given = {name.lower() for name in (*parse_qs(address.query), *header_names)}
    if host.partition(".")[0] == "ntfy" and not given & {"x-template", "template", "tpl"}:
        return "ntfy"
    return "json"
