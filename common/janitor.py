"""A small process that waits for a server or a command to end, and removes what that has left.

Its argument is the temporary folder. Its input is a pipe, which closes however the program ends.
"""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

OWNER = "FRAMELANE_SERVER_FOLDER"
# A Python script of this name in the folder undoes what the server set up on other machines.
LAST_SCRIPT = "tidy.py"
_PATIENCE = 60


def kill_processes(folder: str) -> bool:
    """Kill each process that is marked as this folder's, and say whether there was any."""
    import psutil  # here, since the base install lacks it

    found = False
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(OWNER) == folder:
                process.kill()
                found = True
    return found


def main(folder: str) -> None:
    # A service manager may signal every process at once, and this one must be the last.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    sys.stdin.buffer.read(1)
    deadline = time.monotonic() + _PATIENCE
    while kill_processes(folder) and time.monotonic() < deadline:
        time.sleep(0.05)
    if os.path.exists(script := os.path.join(folder, LAST_SCRIPT)):
        with suppress(subprocess.TimeoutExpired):
            subprocess.run([sys.executable, script], timeout=_PATIENCE, check=False)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(sys.argv[1])
