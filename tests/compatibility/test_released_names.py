"""Every name, argument, parameter and flag of a release still takes the calls that it took."""

import functools
import importlib
import json

import pytest

from hornbeam.params import main_name
from tests.compatibility import surface
from tests.compatibility.cases import RELEASE

RELEASED = json.loads((RELEASE / "surface.json").read_text())
ENGINES = {"hornbeam.dask": "distributed", "hornbeam.spark": "pyspark"}


@pytest.mark.parametrize(
    "module_name",
    [pytest.param(m, marks=[pytest.mark.engine] if m in ENGINES else []) for m in surface.MODULES],
)
def test_names_and_arguments(module_name):
    if module_name in ENGINES:
        pytest.importorskip(ENGINES[module_name], reason=f"{module_name} needs its extra")
    module, problems = importlib.import_module(module_name), {}
    for path, signature in RELEASED[module_name].items():
        name, _, member = path.partition(".")
        assert name in module.__all__
        if name.startswith("Dask") and module_name not in ENGINES:
            continue
        if member:
            kind = getattr(module, name)
            assert hasattr(kind, member) or member in surface.members_of(kind), path
        if signature is not None:
            value = functools.reduce(getattr, path.split("."), module)
            problems[path] = surface.incompatibilities(signature, surface.signature_of(value))
    assert {path: found for path, found in problems.items() if found} == {}


def test_parameters_and_their_aliases():
    for name, aliases in RELEASED["parameters"].items():
        assert {main_name(each) for each in (name, *aliases)} == {name}


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_flags(command):
    assert RELEASED["commands"][command].items() <= surface.flags_of(command).items()


@pytest.mark.parametrize(
    ("changed", "compatible"),
    [
        (lambda a, b=1, d=0, *, c=2, e=3, **others: 0, True),
        (lambda a=0, b=1, c=2, **others: 0, True),
        (lambda b=1, a=0, *, c=2, **more: 0, False),
        (lambda a, b=2, *, c=2, **more: 0, False),
        (lambda a, b, *, c=2, **more: 0, False),
        (lambda a, b=1, **more: 0, False),
        (lambda a, /, b=1, *, c=2, **more: 0, False),
        (lambda a, b=1, *, c=2, d, **more: 0, False),
        (lambda a, b=1, *, c=2: 0, False),
    ],
)
def test_the_comparison_of_signatures(changed, compatible):
    old = surface.signature_of(lambda a, b=1, *, c=2, **more: 0)
    assert (not surface.incompatibilities(old, surface.signature_of(changed))) == compatible
