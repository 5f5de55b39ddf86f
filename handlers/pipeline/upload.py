"""Reading a request: its options, and its body as frames."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ...media import signatures
from ...media.body import Body, Buffer, empty_body
from ...media.images import bundles
from ...media.images.reader import StillReader
from ...media.opening import open_images, open_reader
from ...media.reader import Budget, Reader
from ...wire import FrameBatch, InputError, Limits, Notice, Options
from ...wire.errors import brief
from ...wire.options import HEADER, IGNORED_HEADER, ignored, query_pairs
from ...wire.results import to_json
from .messages import Request

_OPTION_BYTES = _SMALL_BYTES = 2**20


@dataclass(frozen=True, slots=True)
class Upload:
    """A request with its options read. `files` are bytes, or else parsed JSON."""

    options: Options
    files: list[Any]
    gone: Callable[[], bool] | None = None
    warnings: tuple[Notice, ...] = ()

    @classmethod
    def of(cls, request: Request, limits: Limits) -> Upload:
        size = sum(len(p.value) for p in request.parts if isinstance(p.value, Buffer | str))
        limits.check_bytes("request_bytes", size, "the request", "send it in parts")
        # Servers read a header as Latin-1, but curl sends what was typed as UTF-8.
        header = request.headers.get(HEADER.lower(), "").encode("latin-1", "replace")
        pairs: list[tuple[str, Any]] = [*query_pairs(header.decode(errors="replace"))]
        files: dict[str, Any] = {}
        for part in request.parts:
            value = part.value.encode() if isinstance(part.value, str) else part.value
            if part.name == "options":
                pairs += _option_pairs(value)
            elif not part.is_file and _is_text(value):
                pairs.append((part.name, bytes(value).decode()))
            elif part.name in files:
                raise InputError(
                    "bad_request",
                    f"the multipart name {brief(part.name)} is repeated, and TorchServe keeps only "
                    "the last such part; give each frame its own name, such as f0, f1, f2",
                )
            else:
                files[part.name] = value
        contents = list(files.values())
        if len(contents) == 1:
            if isinstance(contents[0], Buffer) and _kind(contents[0]) == "json":
                contents = [bundles.parse_json(bytes(contents[0]), limits)]
            if isinstance(contents[0], Mapping):
                raise_carried_error(contents[0])
                if "input" not in contents[0]:  # an earlier node's description lists its options
                    pairs += _option_pairs(contents[0].get("options") or {})
        unknown = query_pairs(request.headers.get(IGNORED_HEADER, ""))
        warnings = tuple(ignored(name) for name, _ in unknown)
        return cls(Options.parse(pairs), contents, request.gone, warnings)

    def open(self, budget: Budget) -> tuple[Reader, Options]:
        """The body's reader, and the options that hold for it."""
        reader = self._reader(budget)
        reader.warnings += [each for each in self.warnings if each not in reader.warnings]
        return reader, batch_of(reader).options or self.options

    @property
    def is_empty(self) -> bool:
        return all(isinstance(file, Buffer) and not len(file) for file in self.files)

    @property
    def opens_at_once(self) -> bool:
        """Whether it is one small JPEG or frame batch, which takes less to open than a thread."""
        [file, *others] = self.files or [None]
        is_small = isinstance(file, Buffer) and len(file) <= _SMALL_BYTES and not others
        return is_small and _kind(file) in ("jpeg", "safetensors")

    @property
    def earlier_facts(self) -> Mapping[str, Any]:
        """What the node before this one answered to `describe`."""
        return next((f for f in self.files if isinstance(f, Mapping) and "input" in f), {})

    def _reader(self, budget: Budget) -> Reader:
        if not self.files:
            raise empty_body()
        if len(self.files) > 1:
            return open_images(
                [f if isinstance(f, Buffer) else to_json(f) for f in self.files], budget
            )
        [file] = self.files
        if isinstance(file, Buffer):
            return open_reader(Body(file), budget)
        return StillReader(bundles.unpack_json(file), budget)


def batch_of(reader: Reader) -> FrameBatch:
    return reader.batch if isinstance(reader, StillReader) else FrameBatch()


def raise_carried_error(document: Mapping[str, Any]) -> None:
    """A workflow ignores statuses, so an earlier node's error arrives as this one's body."""
    error = document.get("error")
    if isinstance(error, Mapping) and {"code", "message", "node"} <= error.keys():
        raise InputError.from_notice(Notice.from_dict(error))


def _kind(data: Buffer) -> str | None:
    return signatures.kind_of(bytes(data[: signatures.HEAD]))


def _is_text(value: Any) -> bool:
    if not isinstance(value, Buffer) or len(value) > _OPTION_BYTES or _kind(value):
        return False
    text = bytes(value).decode(errors="replace")
    return text.strip().isprintable() and "\ufffd" not in text


def _option_pairs(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, Buffer):
        value = bytes(value).decode(errors="replace")
        value = bundles.parse_json(value) if value.lstrip().startswith("{") else value
    if isinstance(value, str):
        return [*query_pairs(value)]
    if not isinstance(value, Mapping):
        message = f"options is {brief(value)}, but must be a query string such as fps=2&start=10"
        raise InputError("bad_option", message)
    return list(value.items())
