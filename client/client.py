"""The client's public class."""

from __future__ import annotations

import io
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any, Self, cast

from ..analysis.attributes import check_attributes
from ..drawing.notebook import KEPT_BYTES, InputBytes, InputFile, illustrate
from ..media.body import Body, empty_body, open_body
from ..wire import InputError, Limits, Notice, Options, Prediction
from ..wire.fields import check_options
from .attributes.models import second_models
from .attributes.reply import with_attributes
from .engine import StreamEngine
from .flow.lane import Lane
from .flow.served_model import ServedModel
from .flow.settings import split_settings, tracked
from .flow.shared import Shared
from .http.bodies import Sendable, to_body
from .http.connection import Connection, Target
from .http.retries import on_one_model, retried
from .http.tokens import read_token
from .sources.discovery import Sources, find_sources
from .stream import Stream
from .uploads.long_video import OnProgress, Upload, open_whole

DEFAULT_URL = "http://127.0.0.1:8080"
_TEXTS_A_REQUEST = 256


class Client:
    """A connection to a Framelane server, for sending it videos, images and cameras.

    Several threads may share one. Close it, or use it in a `with` block, to free its sockets.

    Args:
        url: The server's inference address. It may hold a user and password for a proxy.
        token: The server's inference token, if it asks for one.
        timeout: How many seconds an upload may stall, and then how long the reply may take.
    """

    def __init__(
        self, url: str = DEFAULT_URL, *, token: str | None = None, timeout: float = 300
    ) -> None:
        self._connection = Connection(url, token, timeout)

    def predict(
        self,
        name: str,
        source: Sendable,
        *,
        workflow: bool = False,
        attributes: Any = None,
        on_progress: OnProgress | None = None,
        **options: Any,
    ) -> Prediction:
        """Send one video or some images, and wait for all the answers.

        A video that is past the server's limits goes in parts, and gets the same reply.

        Args:
            name: The served model or workflow.
            source: Bytes, a path, a binary file, a PIL image, a uint8 RGB array [H, W, 3], a list
                of any of those but files, an array [T, H, W, 3], a folder of images, or a
                FrameBatch. What a folder holds beside images is named in the `warnings`.
            workflow: Whether `name` is a workflow's.
            attributes: What second models are to say of each object, such as
                `{"colour": {"model": "siglip", "prompts": ["a red car", "a blue car"]}}`.
            on_progress: After each part, is given how many results there are and will be.
            **options: The request options, such as `fps=2`. docs/http.md lists them.

        Raises:
            InputError: The input or an option cannot be used.
            ServerError: The server is at fault, or is not there.
        """
        checked, target = Options.parse(options), Target(name, workflow)
        asked = check_options({"attributes": attributes}, {"attributes": check_attributes})
        if models := second_models(self._connection, asked.get("attributes", {})):
            checked = tracked(checked)
        for model in models:
            model.check()
        is_file = hasattr(source, "read") and not isinstance(source, io.TextIOBase)
        left_out: list[Notice] = []
        data = cast(IO[bytes], source) if is_file else to_body(source, left_out.append)
        file = InputFile(data) if isinstance(data, Path) and data.is_file() else None
        with open_body(data, Limits()) as body:
            if isinstance(data, Path) and not body.size:
                raise empty_body()  # with prompts, the server would answer for the texts
            prediction = on_one_model(
                lambda: Upload(self._connection, target, body, on_progress).answer(checked)
            )
            if models:
                prediction = with_attributes(prediction, open_whole(body, self._connection), models)
            if file or body.size <= KEPT_BYTES:
                sent = file or InputBytes(
                    data if isinstance(data, bytes) else body.read(0, body.size)
                )
                illustrate(prediction, sent, checked)
        prediction.warnings[:0] = left_out
        return prediction

    def describe(self, name: str, *, workflow: bool = False) -> dict[str, Any]:
        """What a model takes and gives: its task, input size, labels, defaults and limits.

        Args:
            name: The served model or workflow.
            workflow: Whether `name` is a workflow's.
        """
        return retried(lambda: self._connection.describe(Target(name, workflow)))

    def models(self) -> list[dict[str, Any]]:
        """The served models and workflows, each with its `name`, `task` and `workflow`.

        Raises:
            ServerError: The server is not there, or has no gateway in front to list them.
        """
        return retried(self._connection.models)

    def embed_texts(self, name: str, texts: Sequence[str]) -> list[list[float]]:
        """An embedding for each text, to compare with an image-text model's frame embeddings.

        Args:
            name: The served image-text model.
            texts: The texts, in any script.
        """
        given = [texts] if isinstance(texts, str) else texts
        # The server is sent each text once, in the form that the option gives it.
        wanted = [text for one in given for text in Options.parse({"prompts": [one]}).prompts or ()]
        distinct, found = list(dict.fromkeys(wanted)), []
        for at in range(0, len(distinct), _TEXTS_A_REQUEST):
            options = Options(prompts=tuple(distinct[at : at + _TEXTS_A_REQUEST]))
            reply = retried(partial(self._connection.predict, Target(name), Body(b""), options))
            found += [result.embedding for result in reply.results if result.embedding is not None]
        if len(found) != len(distinct):
            message = f"{name} did not give an embedding for each text; use an image-text model"
            raise InputError("bad_option", message)
        by_text = dict(zip(distinct, found, strict=True))
        return [by_text[text] for text in wanted]

    def stream(
        self, name: str, sources: Sources, *, workflow: bool = False, **options: Any
    ) -> Stream:
        """Answer the frames of cameras and files as they come, in order for each source.

        Args:
            name: The served model or workflow.
            sources: One source, a list of them, or a dict that names them. A source is a webcam's
                number or device, an RTSP, MJPEG or HLS address, a video file, a folder or glob of
                images, "-" for stdin, or an iterable of uint8 arrays or PIL images.
            workflow: Whether `name` is a workflow's.
            **options: The request options, such as `fps=5`, and the stream's own settings:
                `duration`, `max_latency`, `shrink`, `compress`, `quality`, `mix_sources`,
                `passthrough`, `only_changes`, `min_change`, `live`, `bgr`, `transport`,
                `camera_timeout`, `verify_tls`, `ca_file`, `tls_fingerprint`, `annotate`, `preview`,
                `preview_port`, `pixels`, `stages`, `webhook`, `attributes` and `on_record`.
                docs/streaming.md describes them.
        """
        settings, checked = split_settings(options)
        reads = find_sources(sources, checked)
        served = ServedModel(self._connection, Target(name, workflow), settings, checked)
        engine = StreamEngine(Shared(settings, served))
        for source_name, source in reads.items():
            engine.add(Lane(source_name, source, engine.shared))
        return Stream(engine)

    def close(self) -> None:
        """Close the connections that are kept open. A later request opens a new one."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def client_over(connection: Connection) -> Client:
    """A client whose requests go through `connection`, which may stand in for a server."""
    client = Client.__new__(Client)
    client._connection = connection
    return client


def open_client(url: str, token: str | None, token_file: Path | None) -> Client:
    """The client for a command's --url, --token and --token-file."""
    return Client(url, token=read_token(token, token_file))
