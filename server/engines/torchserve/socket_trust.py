"""Making TorchServe trust its two Unix sockets, which only the gateway can reach.

TorchServe has one switch for tokens and one for the model API, and each covers gRPC as well as
HTTP. Its gRPC ports are open to the whole machine, so both switches must stay as the user set them.
The gateway needs them otherwise for HTTP alone. So two classes of the pinned release are copied,
with one name changed in each, and put first on the class path.
"""

from __future__ import annotations

import platform
import struct
import sys
import zipfile
from pathlib import Path

from ....common.errors import UserError

_RENAMED = {
    # The HTTP inference chain checks no key. The gateway has, and a named token must not depend
    # on whether the key file's key has expired or is rotated during an upload.
    "org/pytorch/serve/ServerInitializer.class": (b"INFERENCE", b"TOKEN_API"),
    # Models can be registered by HTTP, since `useNativeIo` is true wherever Unix sockets work.
    # The gateway refuses that to others, unless the user has set enable_model_api.
    "org/pytorch/serve/http/api/rest/ManagementRequestHandler.class": (
        b"isModelApiEnabled",
        b"useNativeIo",
    ),
}


def has_unix_sockets() -> bool:
    """Whether TorchServe ships the native code that Unix sockets need on this machine."""
    machines = {"linux": ("x86_64", "aarch64"), "darwin": ("x86_64",)}
    return platform.machine() in machines.get(sys.platform, ())


def write_trusting_classes(frontend: Path, folder: Path) -> Path:
    """Write the changed classes under `folder`, and give that folder."""
    with zipfile.ZipFile(frontend / "model-server.jar") as jar:
        for name, (old, new) in _RENAMED.items():
            code = jar.read(name)
            if code.count(_constant(old)) != 1:
                raise UserError("the gateway needs TorchServe 0.12.0; install it, or use --direct")
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(code.replace(_constant(old), _constant(new)))
    return folder


def _constant(name: bytes) -> bytes:
    """A name as a class file's constant pool holds it."""
    return struct.pack("!BH", 1, len(name)) + name
