"""One inference request, from its bytes to those of its response."""

from __future__ import annotations

import asyncio
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

from ....handlers.pipeline.replies import JSON_LINES
from ....web.answers import Answer
from ....wire import InputError
from ...store.builds import Build
from ..calls import Call, by_size
from ..compression import compress, encoding_of
from ..forms import media_type
from ..uploads import BodyReader
from . import request, response
from .metadata import JSON_LENGTH_HEADER

# Longer JSON takes several times its size while it is read. So it is read by one thread, a request
# at a time, while the other requests go on.
_SHORT_JSON_BYTES = 2**16
_LONG_JSON = ThreadPoolExecutor(1, "framelane-json")


class Inference:
    """Makes `call`, which has no body yet, into a prediction by `build`."""

    def __init__(self, call: Call, build: Build) -> None:
        self._call, self._build = call, build
        self._encoding = encoding_of(call.headers.pop("content-encoding", ""))
        self._accepted = call.headers.pop("accept-encoding", "")
        call.path = f"/{'wfpredict' if build.is_workflow else 'predictions'}/{quote(build.name)}"

    async def read(self, reader: BodyReader) -> None:
        """Give the call its body and its options."""
        call, loop = self._call, asyncio.get_running_loop()
        call.body = await reader.read(self._encoding)
        if request.json_length(call) > _SHORT_JSON_BYTES:
            self._wanted = await loop.run_in_executor(_LONG_JSON, request.translate, call)
        else:
            self._wanted = await by_size(request.translate, call)
        call.headers.pop(JSON_LENGTH_HEADER, None)
        reader.check_size(len(call.body))

    async def rewrite(self, answer: Answer) -> None:
        """Make the engine's answer the protocol's. A failure gets its form as it is sent."""
        if media_type(answer.headers) == JSON_LINES:
            message = "this protocol gives whole replies; leave stream out, or use /predictions"
            raise InputError("bad_option", message)
        is_long = len(await answer.gather()) > _SHORT_JSON_BYTES
        if answer.status != 200:
            return
        if is_long:
            await asyncio.to_thread(self._respond, answer)
        else:
            self._respond(answer)

    def _respond(self, answer: Answer) -> None:
        response.translate(answer, self._build, self._wanted)
        compress(answer, self._accepted)
