"""A model's config, and reading the YAML files that hold it. None of this needs torch."""

from .model_config import (
    DEADLINE,
    FILE,
    FILL,
    FIT_CHECKS,
    VERSION,
    ModelConfig,
    check_config,
    check_defaults,
    check_limits,
    check_mapping,
    check_version,
    read_settings,
)

__all__ = [
    "DEADLINE",
    "FILE",
    "FILL",
    "FIT_CHECKS",
    "VERSION",
    "ModelConfig",
    "check_config",
    "check_defaults",
    "check_limits",
    "check_mapping",
    "check_version",
    "read_settings",
]
