"""A few bytes that are changed in three classes of the pinned TorchServe, which gets no more fixes.

The classes are copied, changed, and put first on the class path. The installed jar stays as it is.
"""

from __future__ import annotations

import struct
import zipfile
from pathlib import Path

from ....common.errors import UserError


def _name(text: bytes) -> bytes:
    """A name as a class file's constant pool holds it."""
    return struct.pack("!BH", 1, len(text)) + text


def _if_no_promise(jump: int) -> bytes:
    """The instructions aload_0, getfield responsePromise, and ifnull with this jump."""
    return struct.pack("!BBHBh", 0x2A, 0xB4, 320, 0xC6, jump)


def _promise_field(flags: int) -> bytes:
    return struct.pack("!HHH", flags, 322, 323)


# A workflow queues a node's job first, and only then gives it the promise that takes its reply. A
# reply that comes in between is dropped, and the request hangs until its timeout. So where a job
# has no promise, it jumps back and looks again. The field is made volatile for that.
_NO_LOST_REPLIES = {
    "job/RestJob": {
        _if_no_promise(12): _if_no_promise(-4),
        _if_no_promise(19): _if_no_promise(-4),
        _promise_field(0x02): _promise_field(0x42),
    },
}

# TorchServe has one switch for tokens and one for the model API, and each covers gRPC as well as
# HTTP. Its gRPC ports are open to the whole machine, so both switches must stay as the user set
# them. The gateway needs them otherwise for the Unix sockets, which only it can reach.
_TRUSTED_SOCKETS = {
    # The HTTP inference chain checks no key. The gateway has, and a named token must not depend
    # on whether the key file's key has expired or is rotated during an upload.
    "ServerInitializer": {_name(b"INFERENCE"): _name(b"TOKEN_API")},
    # Models can be registered by HTTP, since `useNativeIo` is true wherever Unix sockets work.
    # The gateway refuses that to others, unless the user has set enable_model_api.
    "http/api/rest/ManagementRequestHandler": {_name(b"isModelApiEnabled"): _name(b"useNativeIo")},
}


def write_patched_classes(frontend: Path, folder: Path, has_gateway: bool) -> Path:
    """Write the changed classes under `folder`, and give that folder."""
    patches = _NO_LOST_REPLIES | (_TRUSTED_SOCKETS if has_gateway else {})
    with zipfile.ZipFile(frontend / "model-server.jar") as jar:
        for name, changes in patches.items():
            path = f"org/pytorch/serve/{name}.class"
            code = jar.read(path)
            for old, new in changes.items():
                if code.count(old) != 1:
                    raise UserError("serve needs TorchServe 0.12.0; pip install torchserve==0.12.0")
                code = code.replace(old, new)
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(code)
    return folder
