"""Running a model in this process, with no server and no Java."""

try:
    from .model import LocalModel
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError(
        'framelane.local runs models, so it needs the server extra: pip install ".[server]"',
        name=error.name,
    ) from None

__all__ = ["LocalModel"]
