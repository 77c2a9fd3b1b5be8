"""The public names, their arguments and the commands' flags, as plain data."""

import argparse
import dataclasses
import importlib
import inspect

from hornbeam import cli

MODULES = [
    "hornbeam",
    *(f"hornbeam.{name}" for name in ("basic", "callback", "engine", "plotting", "sklearn")),
    *(f"hornbeam.{name}" for name in ("errors", "comm", "launch", "columns", "embedding")),
    *(f"hornbeam.{name}" for name in ("paramserver", "dask", "spark")),
]
_SPECIAL = {"__call__", "__contains__", "__enter__", "__getitem__", "__iter__", "__len__"}


def signature_of(function):
    """Each argument as `name`, or `name=default`, under its kind."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # an exception that keeps the built-in constructor
        return []
    return [f"{each.kind.name} {each.name}{_default(each.default)}" for each in parameters]


def _default(value):
    if value is inspect.Parameter.empty:
        return ""
    return f"={value!r}" if " at 0x" not in repr(value) else "=..."


def members_of(kind):
    """The public members that Hornbeam's own classes give to `kind`."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("hornbeam")]
    names = {name for base in ours for name in vars(base)}
    if dataclasses.is_dataclass(kind):
        names |= {field.name for field in dataclasses.fields(kind)}
    return sorted(name for name in names if not name.startswith("_") or name in _SPECIAL)


def names_in(module_name):
    """Each public name and member, with its signature or, if it is not called, None."""
    module, found = importlib.import_module(module_name), {}
    for name in module.__all__:
        value = getattr(module, name)
        found[name] = signature_of(value) if inspect.isroutine(value) else None
        if inspect.isclass(value):
            found[name] = signature_of(value)
            for member in members_of(value):
                held = getattr(value, member, None)
                is_ours = inspect.isroutine(held) and "hornbeam" in getattr(held, "__module__", "")
                found[f"{name}.{member}"] = signature_of(held) if is_ours else None
    return found


def flags_of(command):
    """Each option of a command, with the number of words that it takes."""
    parser = argparse.ArgumentParser()
    importlib.import_module(cli.COMMANDS[command][0]).add_arguments(parser)
    return {flag: each.nargs for each in parser._actions for flag in each.option_strings}


def incompatibilities(old, new):
    """Why a call that suited the signature `old` might fail, or mean something else, with `new`."""
    old, new = ([tuple(each.split(" ", 1)) for each in signature] for signature in (old, new))
    by_position = [
        [argument for kind, argument in signature if kind.startswith("POSITIONAL")]
        for signature in (old, new)
    ]
    before, after = ([each.partition("=")[0] for each in names] for names in by_position)
    problems = [] if after[: len(before)] == before else [f"{before} became {after}"]
    now = {argument.partition("=")[0]: (kind, argument) for kind, argument in new}
    for kind, argument in old:
        name, optional, _ = argument.partition("=")
        new_kind, new_argument = now.pop(name, (None, None))
        if kind.startswith("VAR"):
            if kind not in dict(new):
                problems.append(f"*{name} is gone")
        elif new_kind not in (kind, "POSITIONAL_OR_KEYWORD"):
            problems.append(f"{name} is no longer {kind}")
        elif optional and new_argument != argument:
            problems.append(f"{argument} became {new_argument}")
    required = (each for kind, each in now.values() if "=" not in each and "VAR" not in kind)
    return problems + [f"{name} is newly required" for name in required]
