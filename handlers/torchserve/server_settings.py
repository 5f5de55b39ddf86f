"""The settings of the TorchServe that started this worker, which it does not pass on."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from ...media.threads import cores

_STOCK_REPLY_BYTES = 6_553_500

# A backslash at a line's end joins the next line to it, except in a comment.
_LINE = re.compile(r"(?:[ \t\f]|\\\n)*(?:[#!].*|((?:\\[\s\S]|[^\\\n])*))")
_PAIR = re.compile(r"((?:\\.|[^\\=: \t\f])*)[ \t\f]*[=:]?[ \t\f]*(.*)")
_ESCAPES = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}


def read_properties(text: str) -> dict[str, str]:
    r"""The names and values in a Java properties file. A malformed \u escape raises ValueError."""
    lines = _LINE.findall(re.sub(r"\r\n?", "\n", text))
    joined = (re.sub(r"(\\.)|\\\n[ \t\f]*", r"\1", line) for line in lines)
    pairs = (_PAIR.findall(line)[0] for line in joined if line)
    return {_unescaped(name): _unescaped(value) for name, value in pairs}


def write_properties(properties: Mapping[str, str]) -> str:
    """The text of a Java properties file. It is all ASCII, since Java reads Latin-1."""

    def escaped(text: str, special: str) -> str:
        def units(letter: re.Match[str]) -> str:
            digits = letter[0].encode("utf-16-be", "surrogatepass").hex(" ", 2)
            return "".join(f"\\u{unit}" for unit in digits.split())

        return re.sub(rf"[^ -~]|\\|{special}", units, text)

    return "".join(f"{escaped(k, '[ =:#!]')}={escaped(v, '^ ')}\n" for k, v in properties.items())


def _unescaped(text: str) -> str:
    def letter(escape: re.Match[str]) -> str:
        if escape[2] == "u":
            raise ValueError(rf"{text} has \u without four hex digits; write a backslash as \\")
        return chr(int(escape[1], 16)) if escape[1] else _ESCAPES.get(escape[2], escape[2])

    units = re.sub(r"\\(?:u([0-9a-fA-F]{4})|(.))", letter, text)
    return units.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


@dataclass(frozen=True, slots=True)
class ServerSettings:
    """With no sign of a setting, TorchServe's own default is assumed, which is the safe side."""

    reply_bytes: int = _STOCK_REPLY_BYTES
    workers: int | None = None
    prometheus: bool = False

    @classmethod
    def find(cls) -> ServerSettings:
        with suppress(psutil.Error, OSError, ValueError, IndexError):
            for parent in psutil.Process().parents():
                command = parent.cmdline()
                if "org.pytorch.serve.ModelServer" in command:
                    given = command[command.index("-f") + 1] if "-f" in command else None
                    name = os.environ.get("TS_CONFIG_FILE") or given or "config.properties"
                    text = (Path(parent.cwd()) / name).read_text("latin-1")
                    return cls.of(read_properties(text))
        return cls()

    @classmethod
    def of(cls, properties: Mapping[str, str]) -> ServerSettings:
        def setting(name: str) -> str:
            by_environment = properties.get("enable_envvars_config") == "true"
            override = os.environ.get(f"TS_{name.upper()}") if by_environment else None
            return override or properties.get(name, "")

        return cls(
            int(setting("max_response_size") or _STOCK_REPLY_BYTES),
            int(setting("default_workers_per_model") or 0) or None,
            setting("metrics_mode") == "prometheus"
            and setting("model_metrics_auto_detect") == "true",
        )

    def threads(self, gpus: int = 0) -> int:
        """A worker's share of the cores. TorchServe starts one for each GPU, or else each core."""
        return max(1, cores() // (self.workers or gpus or cores()))
