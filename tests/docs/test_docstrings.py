"""A public docstring has a `name: meaning` line for each parameter, and says what is returned."""

import inspect
import re

import pytest

import preshape
from preshape import files
from preshape.files.datasets import DatasetOptions


def public_callables():
    for module in (preshape, files):
        for name in module.__all__:
            if callable(value := getattr(module, name)):
                yield f"{module.__name__}.{name}", value
    for owner in (preshape.Recipe, preshape.Transform):
        for name in vars(owner):
            if (name == "__call__" or not name.startswith("_")) and callable(value := getattr(owner, name)):
                yield f"{owner.__name__}.{name}", value


PUBLIC = dict(public_callables())
del PUBLIC["preshape.PreshapeWarning"]  # its signature is the built-in one


def listed(documented):
    lines = re.findall(r"^(\w+(?:, \w+)*): \S", inspect.cleandoc(documented.__doc__), re.MULTILINE)
    return {name for line in lines for name in line.split(", ")}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_lists_the_parameters_and_the_result(name):
    value = PUBLIC[name]
    signature = inspect.signature(value)
    parameters = signature.parameters.keys() - {"self"}
    shared = DatasetOptions.__annotations__.keys() if "options" in parameters else set()
    assert parameters <= listed(value) <= parameters | shared
    if not inspect.isclass(value) and signature.return_annotation is not None:
        assert re.search(r"^Returns\b", inspect.cleandoc(value.__doc__), re.MULTILINE)


def test_the_files_module_lists_the_shared_parameters():
    assert listed(files) == {"inputs", "output", *DatasetOptions.__annotations__}
