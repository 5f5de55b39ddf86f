"""Commands that are run alike when a release's fixtures are made and when they are tested."""

import json
import os
import shutil

from support.server import framelane


def run(*arguments, **options):
    """What a command prints. It must succeed."""
    done = framelane(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def evaluate(release, folder, url):
    """Run `eval` on a copy of the release's dataset, with its results in `folder`/out.

    A results file resumes only if the samples have the same absolute paths and times of change.
    So the times are set, and the path goes through /proc/self/cwd, which is the same everywhere.
    """
    shutil.copytree(release / "dataset", folder / "dataset")
    for video in folder.glob("dataset/*/*"):
        os.utime(video, (1e9, 1e9))
    flags = ("--out", "out", "--json", "--url", url)
    return json.loads(run("eval", "colours", "/proc/self/cwd/dataset", *flags, cwd=folder))
