"""Lists what a program or a shell script may rely on: names, parameters, commands and flags."""

import dataclasses
import importlib
import inspect
import os
import re

from support.server import framelane

PACKAGES = ("analysis", "client", "handlers", "media", "media.datasets", "wire", "workflows")
_PROTOCOLS = ("__call__", "__enter__", "__exit__", "__getitem__", "__iter__", "__len__", "__next__")


def python_names():
    """A description of each name in each package's `__all__`, by its full name."""
    packages = [importlib.import_module(f"framelane.{package}") for package in PACKAGES]
    return {
        f"{package.__name__}.{name}": _describe(getattr(package, name))
        for package in packages
        for name in package.__all__
    }


def shown_in(docs, names):
    """Those of `python_names` that the text `docs` shows. Only they are promised to stay."""
    words = {*re.findall(r"\w+", docs), *_PROTOCOLS}
    shown = {name: about for name, about in names.items() if name.rpartition(".")[2] in words}
    for about in shown.values():
        if "members" in about:
            about["members"] = {k: v for k, v in about["members"].items() if k in words}
        if "fields" in about:
            about["fields"] = [field for field in about["fields"] if field in words]
    return shown


def commands():
    """The names of the commands in `framelane --help`."""
    return re.findall(r"^. ([a-z]+)  ", _help().partition("Commands")[2], re.MULTILINE)


def flags(command):
    """The flags that a command's help offers, without those that it only mentions."""
    rows = re.findall(r"^\W[ *]{1,4}(--[a-z-]+)(?: +(--[a-z-]+))?", _help(command), re.MULTILINE)
    return sorted(flag for row in rows for flag in row if flag)


def _help(*command):
    plain = {"COLUMNS": "250", "TERMINAL_WIDTH": "250", "TERM": "dumb", "PYTHONUTF8": "1"}
    done = framelane(*command, "--help", env=os.environ | plain, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return done.stdout


def _describe(value):
    about = {"parameters": _parameters(value)}
    if inspect.isfunction(value):
        return about
    if not inspect.isclass(value):  # a workflow node, whose class is not public
        return about | {"members": {"using": _parameters(value.using)}}
    fields = [f.name for f in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
    ours = [base for base in value.__mro__ if base.__module__.startswith("framelane.")]
    names = {name for base in ours for name in vars(base) if name[0] != "_" or name in _PROTOCOLS}
    members = {name: _parameters(getattr(value, name)) for name in sorted(names - set(fields))}
    bases = [base.__name__ for base in value.__mro__ if base.__module__ == "builtins"]
    return about | {"fields": fields, "members": members, "bases": bases}


def _parameters(value):
    """Each parameter as "name kind", and then its default. None for what cannot be called."""
    if not callable(value):
        return None
    return [
        f"{p.name} {p.kind.name}" + ("" if p.default is p.empty else f" {_default(p.default)}")
        for p in inspect.signature(value).parameters.values()
    ]


def _default(value):
    return repr(value) if isinstance(value, str | int | float | None) else "..."
