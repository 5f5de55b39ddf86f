"""Webhooks that limit what they take, and the formats of Slack, Discord and ntfy."""

import re
import time
from datetime import UTC, datetime
from email.utils import formatdate
from urllib.parse import urlsplit

import pytest

from framelane.client.events import Outboxes, Webhook
from framelane.client.events.formats import format_of
from framelane.client.events.messages import message_for
from framelane.client.events.receiver import NotDelivered
from framelane.wire import InputError
from support.cameras import wait_for
from support.chats import Busy, Discord, Ntfy, Slack
from support.receivers import Hook

NOON = datetime(2030, 1, 2, 12, tzinfo=UTC)
JPEG = b"\xff\xd8 a picture"
MARKUP = "<!channel> @everyone <@1> *a* [b](http://c) `d` &\r\nX-Email: é"


def crossing(label="car", camera="door", snapshot=JPEG, **more):
    event = {"type": "cross", "line": "gate", "direction": "up", "id": 7, "label": label}
    return message_for(event | more, camera, NOON, snapshot)


def longest():
    """Names that are far too long, of the letters that take the most room."""
    long = "&\N{POLICE CAR}" * 3000
    attributes = {f"{n}{long}": {"label": long} for n in range(50)}
    return crossing(long, long, None, line=long, alert=long, attributes=attributes)


def send(service, *messages, path="/hook", **settings):
    with service, Outboxes({"chat": Webhook(service.url + path, **settings)}) as outboxes:
        outboxes.send(messages)
        wait_for(lambda: not outboxes.summary()["chat"]["pending"], 60)
    assert outboxes.summary()["chat"]["delivered"] == len(messages)
    return service


@pytest.mark.parametrize(
    ("url", "format"),
    [
        ("https://hooks.slack.com/services/T0/B0/X", "slack"),
        ("https://hooks.slack.com/triggers/T0/1/X", "json"),
        ("https://discord.com/api/webhooks/1/X", "discord"),
        ("https://canary.discordapp.com/api/v10/webhooks/1/X?thread_id=2", "discord"),
        ("https://discord.com/api/webhooks/1/X/slack", "slack"),
        ("https://notdiscord.com/api/webhooks/1/X", "json"),
        ("https://NTFY.sh/door", "ntfy"),
        ("http://ntfy.example.com:8080/door", "ntfy"),
        ("https://ntfy.sh/door?tpl=yes&m={{.label}}", "json"),
        ("https://example.com/ntfy.sh/hooks.slack.com/services/", "json"),
    ],
)
def test_a_service_is_known_by_its_address(url, format):
    assert format_of(urlsplit(url)) == format


def test_slack_gets_plain_text_at_its_own_pace():
    first = crossing(alert="arriving", speed_kmh=51.6, attributes={"colour": {"label": "red"}})
    slack = send(Slack(), first, crossing(MARKUP, MARKUP), longest(), format="slack")
    assert slack.statuses == [200, 200, 200]
    title, text, when = slack.posts[0]["text"].splitlines()
    assert (title, text) == ("door: arriving", "car 7 crossed gate going up (colour: red, 52 km/h)")
    assert when.startswith(f"{NOON.astimezone():%Y-%m-%d %H:%M:%S}")
    marked = slack.posts[1]
    [block] = marked["blocks"]
    assert (marked["mrkdwn"], block["text"]["type"]) == (False, "plain_text")
    assert block["text"]["text"] == marked["text"]
    assert "&lt;!channel&gt;" in marked["text"]
    assert not re.search(r"[<>]|@\w", marked["text"])


def test_discord_gets_the_picture_and_mentions_nobody():
    messages = crossing(), crossing(MARKUP), crossing(snapshot=bytes(2000)), longest()
    discord = send(Discord(), *messages, format="discord", path="/hook?thread_id=5")
    assert discord.statuses == [200, 200, 413, 200, 200]
    plain, marked, large, _ = discord.posts
    assert plain["content"].startswith("**door**\ncar 7 crossed gate going up\n<t:1893585600:")
    assert (plain["file"], plain["path"]) == (JPEG, "/hook?thread_id=5&wait=true")
    assert (large["content"], large["file"]) == (plain["content"], None)
    assert marked["allowed_mentions"] == {"parse": []}
    text = marked["content"].splitlines()[1]
    assert not re.search(r"(?<!\\)[<@*\[`:]", text)
    assert text.replace("\\", "").startswith(MARKUP.replace("\r\n", "  "))


@pytest.mark.parametrize("takes_attachments", [True, False])
def test_ntfy_gets_a_title_and_the_picture_if_it_takes_one(takes_attachments):
    ntfy = send(Ntfy(takes_attachments), crossing(camera=MARKUP), longest(), format="ntfy")
    first, long = ntfy.posts
    assert first["title"] == MARKUP.replace("\r\n", "  ")
    assert first["text"].startswith("car 7 crossed gate going up\n2030-01-0")
    assert (first["file"], long["file"]) == (JPEG if takes_attachments else None, None)


def test_ntfy_needs_a_topic():
    with pytest.raises(InputError, match="ends in its topic"):
        Webhook("http://127.0.0.1:1/", format="ntfy")


def test_an_event_whose_picture_is_too_large_goes_without_it():
    hook = Hook(lambda event: 413 if len(event["snapshot"] or "") > 100 else 200)
    messages = crossing(snapshot=bytes(1000)), crossing()
    large, small = send(hook, *messages).events
    assert large == messages[0].fields | {"snapshot": None}
    assert small["snapshot"]


def test_so_it_does_for_a_receiver_that_hangs_up_on_a_large_body(caplog):
    class Abrupt(Hook):
        hang_ups = 0

        def handler(hook):
            class Handler(super().handler()):
                def do_POST(self):
                    if int(self.headers["Content-Length"]) < 1000:
                        super().do_POST()
                    else:
                        hook.hang_ups += 1

            return Handler

    large = [crossing(snapshot=bytes(300_000)) for _ in range(3)]
    hook = send(Abrupt(), *large, crossing())
    assert [bool(event["snapshot"]) for event in hook.events] == [False, False, False, True]
    assert hook.hang_ups == 2
    assert "raise its size limit" in caplog.text


def test_nothing_is_sent_until_retry_after_has_passed():
    refused, again, _ = send(Busy(429, 1), crossing(), crossing()).posts
    assert again - refused >= 1


@pytest.mark.parametrize(
    ("format", "status", "header", "seconds"),
    [
        ("json", 503, "120", 120),
        ("json", 429, "a date", pytest.approx(600, abs=60)),
        ("json", 429, "Thu, 01 Jan 1970 00:00:00 GMT", 0),
        ("json", 429, "nan", None),
        ("json", 429, "-5", None),
        ("discord", 429, "0.25", 0.25),
        ("ntfy", 429, None, 5),
    ],
)
def test_retry_after_is_seconds_or_a_date(format, status, header, seconds):
    header = formatdate(time.time() + 600, usegmt=True) if header == "a date" else header
    with Busy(status, header) as busy, pytest.raises(NotDelivered) as caught:
        Webhook(f"{busy.url}/hook", format=format).deliver(crossing())
    assert (caught.value.blame, caught.value.retry_after) == ("receiver", seconds)
