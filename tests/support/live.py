"""Calling the `live` server of tests/server, which has auth on."""

import json

import requests
from typer.testing import CliRunner

from framelane.scripts.commands.token import token as token_command
from support.pictures import encode, plain

JPEG = encode(plain(1))
TINY = encode(plain(1, size=(1, 1)), ".png")
PATIENCE = 300


def tokens(server, *words):
    ran = CliRunner().invoke(token_command, [*words, "--tokens", f"{server.folder}/tokens.json"])
    assert ran.exit_code == 0, ran.output
    return ran.stdout.strip()


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def ask(server, route="predictions/colours", body=JPEG, token=None):
    headers = bearer(token or server.token)
    return requests.post(f"{server.url}/{route}", body, headers=headers, timeout=PATIENCE)


def listing(server):
    return requests.get(f"{server.url}/models", headers=bearer(server.token), timeout=60).json()


def builds(server):
    return {each["name"]: each["build"] for each in listing(server)["models"]}


def manage(server, method, route, **headers):
    key = json.loads((server.folder / "key_file.json").read_text())["management"]["key"]
    url = f"{server.management}/{route}"
    return requests.request(method, url, headers=bearer(key) | headers, timeout=60)
