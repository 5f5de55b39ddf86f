"""TorchServe's BaseHandler, imported without OpenVINO.

Where OpenVINO is installed, TorchServe imports it and torch's compiler with it, which slows the
start of every worker. That is for a backend of torch.compile, which torch finds by itself.
"""

import sys

__all__ = ["BaseHandler"]

_BACKEND = "openvino.torch"

sys.modules.setdefault(_BACKEND, None)  # type: ignore[arg-type]
try:
    from ts.torch_handler.base_handler import BaseHandler
finally:
    if sys.modules[_BACKEND] is None:
        del sys.modules[_BACKEND]
