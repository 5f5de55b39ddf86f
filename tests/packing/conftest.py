import io

import numpy as np
import pytest

from framelane.client.http.replies import parse_reply
from framelane.handlers.archive import load_pipeline
from framelane.handlers.pipeline.messages import Part, Request
from framelane.handlers.unpacking import unpack


@pytest.fixture
def run(tmp_path):
    """The results of an archive for some frames."""

    def answer(archive, frames, **options):
        unpack(archive, tmp_path / archive.stem)
        body = io.BytesIO()
        np.save(body, np.stack(frames))
        request = Request(parts=[Part("body", body.getvalue()), Part("options", options)])
        [reply] = load_pipeline(archive.stem, tmp_path / archive.stem, 1).answer([request])
        return parse_reply(reply.body, reply.content_type).results

    return answer
