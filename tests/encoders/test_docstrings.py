"""`help()` explains every parameter. The examples run as doctests, from `testpaths`."""

import inspect
import re

import pytest

import levelwise as lw

PUBLIC = [
    own
    for own in (getattr(lw, name) for name in lw.__all__)
    if not own.__module__.startswith("levelwise.regression")
]
CALLED = [own for own in PUBLIC if not hasattr(own, "with_traceback")]
MEMBERS = {
    getattr(member, "fget", member).__qualname__: (kind, name)
    for kind in filter(inspect.isclass, CALLED)
    for name, member in inspect.getmembers(kind)
    if not name.startswith("_") and (inspect.isfunction(member) or isinstance(member, property))
}


def explained(text):
    """The names that have an entry of their own, with a description under it."""
    heads = re.findall(r"^\**(\w+(?:, \w+)*)(?: : .*)?\n    \S", text, re.MULTILINE)
    return {name for head in heads for name in head.split(", ")}


def mentioned(text):
    return explained(text) | set(re.findall(r"`(\w+)`", text))


def parameters(function):
    return set(inspect.signature(function).parameters) - {"self"}


@pytest.mark.parametrize(
    "own", [*CALLED, lw.UnseenLevelError, lw.UnseenLevelWarning], ids=lambda own: own.__name__
)
def test_the_docstring_has_the_parameters_and_no_others(own):
    text = inspect.cleandoc(own.__doc__)
    if own is lw.Levels:  # Users read one, and never make one.
        assert parameters(own) <= mentioned(text)
    else:
        section = text.split("Parameters\n----------\n")[1].split("\n\n")[0]
        assert explained(section) == parameters(own)


@pytest.mark.parametrize("own", CALLED, ids=lambda own: own.__name__)
def test_it_has_an_example(own):
    assert ">>> " in own.__doc__


@pytest.mark.parametrize(("kind", "name"), MEMBERS.values(), ids=MEMBERS)
def test_methods_and_attributes_are_explained(kind, name):
    member = getattr(kind, name)
    text = inspect.getdoc(member)
    assert text
    if inspect.isfunction(member):
        assert parameters(member) <= mentioned(text)
