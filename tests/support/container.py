"""A stand-in for a container engine: it follows the Dockerfile in a debootstrap tree, as root.

A container is a process that is rooted in the tree, with mounts and process ids of its own.
"""

import json
import os
import shlex
import shutil
import ssl
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil

from support.source import ROOT

# What the build takes from this machine, so that it reaches the same package indexes.
_CARRIED = ("PIP_INDEX_URL", "PIP_DEFAULT_TIMEOUT", "http_proxy", "https_proxy", "no_proxy")
_DEVICES = ("null", "zero", "random", "urandom")
_LOOPBACK_UP = """
import fcntl, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP
print(flush=True)
sys.stdin.read()
"""


def instructions():
    lines = (ROOT / "Dockerfile").read_text().splitlines()
    return [line.split(" ", 1) for line in lines if line and not line.startswith("#")]


def context():
    """The files and folders that .dockerignore lets through."""
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    return [line[1:] for line in lines if line.startswith("!")]


class Image:
    def __init__(self, tree):
        self.tree, self.user, self.folder = tree, "0:0", "/"
        self.variables = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
        self.commands = {}

    def build(self, **arguments):
        given = {name: os.environ[name] for name in _CARRIED if name in os.environ}
        given["PIP_CERT"] = "/trusted.pem"
        for word, rest in instructions():
            if word == "FROM":
                self._bootstrap(rest.removeprefix("debian:").removesuffix("-slim"))
            elif word == "ARG":
                name, default = rest.split("=")
                given[name] = arguments.get(name, default)
            elif word == "ENV":
                self.variables |= dict(pair.split("=") for pair in rest.split())
            elif word == "COPY":
                self._copy(*rest.split())
            elif word == "RUN":
                subprocess.run(self.command(["sh", "-c", rest], given), check=True)
            elif word == "USER":
                self.user = rest
            elif word == "WORKDIR":
                self.folder = rest
            elif word != "EXPOSE":
                self.commands[word] = json.loads(rest[rest.index("[") :])
        return self

    def _bootstrap(self, release):
        subprocess.run(["debootstrap", "--variant=minbase", release, self.tree], check=True)
        trusted = ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt"
        shutil.copy(trusted, self.tree / "trusted.pem")

    def _copy(self, source, target):
        target = self.tree / target.lstrip("/")
        pairs = (
            [(name, target / name) for name in context()] if source == "." else [(source, target)]
        )
        for name, place in pairs:
            place.parent.mkdir(parents=True, exist_ok=True)
            if (ROOT / name).is_dir():
                shutil.copytree(ROOT / name, place, ignore=shutil.ignore_patterns("__pycache__"))
            else:
                shutil.copy(ROOT / name, place)

    def command(self, words, variables=None, volumes=(), user=None):
        """The command that runs `words` in a new container. A volume is FOLDER:PLACE[:ro]."""
        tree = shlex.quote(str(self.tree))
        steps = [f"mount -t proc proc {tree}/proc", f"mount -t tmpfs shm {tree}/dev/shm"]
        steps += [f"mount --bind /dev/{name} {tree}/dev/{name}" for name in _DEVICES]
        for volume in volumes:
            folder, place, mode, *_ = *map(shlex.quote, volume.split(":")), "rw"
            steps += [f"mkdir -p {tree}{place}", f"mount --bind -o {mode} {folder} {tree}{place}"]
        steps.append(f"exec {shlex.join(self._rooted(words, variables, user))}")
        return ["unshare", "--pid", "--mount", "--kill-child", "sh", "-ec", "; ".join(steps)]

    def inside(self, container, words, variables=None):
        """The command that runs `words` in the running `container`, as `docker exec` does."""
        enter = ["nsenter", "--target", str(first_process(container).pid), "--pid", "--mount"]
        return [*enter, *self._rooted(words, variables, None)]

    def _rooted(self, words, variables, user):
        pairs = [f"{name}={value}" for name, value in (self.variables | (variables or {})).items()]
        root = ["chroot", f"--userspec={user or self.user}", str(self.tree)]
        return [*root, "env", "-i", f"--chdir={self.folder}", *pairs, *words]


def first_process(container):
    [first] = psutil.Process(container.pid).children()
    return first


@contextmanager
def private_network():
    """Gives the words to put before a command, so that it runs on a loopback of its own."""
    command = ["unshare", "--net", sys.executable, "-c", _LOOPBACK_UP]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        yield ["nsenter", f"--net={Path('/proc', str(holder.pid), 'ns', 'net')}"]
