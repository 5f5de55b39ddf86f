"""The answers that curl gets, against which other ways of asking are checked."""

import json
import subprocess


def curl(url, path):
    command = ["curl", "--silent", "--fail-with-body", "--noproxy", "*", "-T", path, url]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
