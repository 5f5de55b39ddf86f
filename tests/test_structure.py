"""The rules that keep the code easy to find one's way in. import-linter holds the rest."""

import importlib
import inspect
import tomllib
from collections import Counter

import pytest

from support.source import PACKAGES, ROOT

PUBLIC = ["wire", "media", "analysis", "handlers", "workflows", "client", "local"]
FILES = [path.relative_to(ROOT) for name in PACKAGES for path in (ROOT / name).rglob("*.py")]


def test_no_folder_is_crowded():
    sizes = Counter(path.parent for path in FILES if path.name != "__init__.py")
    assert {str(folder): size for folder, size in sizes.items() if size > 16} == {}


def test_the_wheel_gets_every_folder():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {".".join(("framelane", *path.parent.parts)) for path in FILES}
    assert set(listed) == {"framelane", *found}


def public_things(package_name):
    package = importlib.import_module(f"framelane.{package_name}")
    for name in package.__all__:
        thing = getattr(package, name)
        yield name, thing
        for member, value in inspect.getmembers(thing) if inspect.isclass(thing) else ():
            home = getattr(getattr(value, "fget", value), "__module__", None) or ""
            is_code = inspect.isroutine(value) or isinstance(value, property)
            if is_code and home.startswith("framelane") and member[0] != "_":
                yield f"{name}.{member}", value


def arguments(thing):
    if inspect.isclass(thing):
        thing = thing.__init__
    return list(inspect.signature(thing).parameters) if inspect.isroutine(thing) else []


@pytest.mark.parametrize("package", PUBLIC)
def test_everything_public_says_what_it_is_and_what_it_takes(package):
    faults = {}
    for name, thing in public_things(package):
        texts = [inspect.getdoc(each) or "" for each in getattr(thing, "__mro__", [thing])]
        # An option's meaning stands beside its declaration, from where --help takes it.
        fields = getattr(thing, "__dataclass_fields__", {}).values()
        known = {"self", "args", "kwargs", *(f.name for f in fields if f.metadata.get("meaning"))}
        missing = [
            each
            for each in arguments(thing)
            if each not in known and not any(f"{each}:" in t or f"`{each}`" in t for t in texts)
        ]
        if missing or not texts[0]:
            faults[name] = missing
    assert faults == {}
