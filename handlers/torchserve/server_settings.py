"""The settings of the TorchServe that started this worker, which it does not pass on."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import javaproperties
import psutil

from ...media.threads import cores

_STOCK_REPLY_BYTES = 6_553_500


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
                    return cls.of(javaproperties.loads(text))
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
