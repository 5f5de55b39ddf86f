"""A real `framelane serve`, on ports and in a folder of its own."""

import os
import random
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from framelane.server.setup import busy_port
from support.forking import forked

FRAMELANE = str(Path(sys.executable).with_name("framelane"))


def framelane(*arguments, program=FRAMELANE, **options):
    command = [str(word) for word in (program, *arguments)]
    # A benchmark times the whole command, and some variables are read as Python starts.
    is_plain = "env" not in options or "--help" in command
    if "PYTEST_CURRENT_TEST" in os.environ and program == FRAMELANE and is_plain:
        command = forked(command)
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def free_ports():
    """The first of five. They lie below the range that outgoing connections take from."""
    ports = (random.SystemRandom().randrange(20000, 32000, 5) for _ in range(200))
    return next(port for port in ports if not busy_port("127.0.0.1", port))


class Server:
    """Serves `store`, or only the archives named in `models`."""

    def __init__(self, store, folder, models=None, workers=1, flags=(), program=FRAMELANE):
        self.folder, self.store = Path(folder).resolve(), Path(store).resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        if models is not None:
            self.store = self.folder / "store"
            self.store.mkdir()
            for archive in Path(store).glob("*.[mw]ar"):
                if archive.stem in models:
                    os.link(archive, self.store / archive.name)
        self.port = free_ports()
        self.url = f"http://127.0.0.1:{self.port}"
        self.management = f"http://127.0.0.1:{self.port + 1}"
        self.metrics = f"http://127.0.0.1:{self.port + 2}"
        self._command = [program, "serve", "--store", self.store, "--port", self.port]
        self._command += ["--workers", workers, *flags]
        self._log = self.folder / "serve.log"
        self.process = None

    @property
    def log(self):
        return self._log.read_text()

    def launch(self):
        with self._log.open("w") as log:
            command = [str(word) for word in self._command]
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        return self

    def start(self):
        self.launch()
        deadline = time.monotonic() + 900
        while not any(line.startswith("ready") for line in self.log.splitlines()):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise RuntimeError(f"the server did not start:\n{self.log}")
            time.sleep(0.1)
        return self

    def family(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def stop(self):
        if self.process and self.process.poll() is None:
            self.process.terminate()
            self.process.wait(60)

    def kill(self):
        """End TorchServe with no warning. `serve` then tidies up and exits."""
        family = self.family()
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait(60)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
