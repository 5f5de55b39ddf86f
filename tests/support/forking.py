"""Commands that do not each pay for their imports, which is most of what a short one costs.

One process imports the command line, and forks for each command. The command then runs as it
always does, from `main` to the interpreter's exit, with its caller's files, folder and variables.
Signals do not reach it, so a test that sends one starts the program itself.
"""

import json
import os
import socket
import sys

_VARIABLES = dict(os.environ)
_parents = {}


def forked(command):
    """What to run in place of `command`, which is the framelane program and its arguments."""
    words = [str(word) for word in command]
    modules = ("framelane.scripts.cli", *["torch"] * ("--local" in words or "doctor" in words))
    if modules not in _parents:
        _parents[modules] = _start(modules)
    return [sys.executable, "-IS", __file__, "call", _parents[modules][0], *words]


def _start(modules):
    """The address of a new parent, and its process, which ends with this one."""
    import atexit
    import shutil
    import subprocess
    import tempfile

    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := os.path.join(folder, "socket"))
        listener.listen()
        command = [sys.executable, "-P", __file__, "serve", str(listener.fileno()), *modules]
        # Python learns as it starts whether it can seek in its files, so these are pipes too.
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(command, pass_fds=[listener.fileno()], env=_VARIABLES, **pipes)
    return address, process


def _call(address, *words):
    with socket.socket(socket.AF_UNIX) as parent:
        parent.connect(address)
        socket.send_fds(parent, [b"."], [0, 1, 2])
        parent.sendall(json.dumps([words, os.getcwd(), dict(os.environ)]).encode() + b"\n")
        sys.exit(int(parent.recv(16)))


def _serve(descriptor, *modules):
    import gc
    import importlib
    import select
    import signal

    cli, *_ = map(importlib.import_module, modules)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=int(descriptor)) as listener:
        while True:
            if sys.stdin in select.select([sys.stdin, listener], [], [])[0]:
                return
            caller, _ = listener.accept()
            if not os.fork():
                break
            caller.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if child := os.fork():
        caller.sendall(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        os._exit(0)
    with caller, caller.makefile() as lines:
        for number, file in enumerate(socket.recv_fds(caller, 1, 3)[1]):
            os.dup2(file, number)
            os.close(file)
        sys.argv, folder, variables = json.loads(lines.readline())
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    cli.main()


if __name__ == "__main__":
    {"call": _call, "serve": _serve}[sys.argv[1]](*sys.argv[2:])
