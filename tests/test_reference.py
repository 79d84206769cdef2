"""The API reference is built from the docstrings, so each must be whole, and its example true.

An example runs in an empty folder, with `cs`, `np`, `pd` and the names of its own module.
"""

import doctest
import inspect
import re
import sys

import numpy as np
import pandas as pd
import pytest

import cytosift as cs


def public(module, prefix=""):
    """Every public function, class and method, with the class that a method belongs to."""
    for name in getattr(module, "__all__", vars(module)):
        thing = getattr(module, name)
        home = getattr(thing, "__module__", None) or getattr(thing, "__name__", "")
        listed = hasattr(module, "__all__") or home == module.__name__
        if name.startswith("_") or not listed:
            continue
        if inspect.ismodule(thing):
            yield from public(thing, f"{prefix}{name}.")
        elif callable(thing):
            yield prefix + name, thing, None
            methods = inspect.getmembers(thing, inspect.isroutine) if inspect.isclass(thing) else ()
            for own, method in methods:
                ours = (getattr(method, "__module__", None) or "").startswith("cytosift")
                if ours and not own.startswith("_") and is_shown(method):
                    yield f"{prefix}{name}.{own}", method, thing


def is_shown(method):
    """pdoc leaves out what is marked as private, such as a method that only the package calls."""
    return callable(method) and "@private" not in (method.__doc__ or "")


# A name that two modules export, or a method that several classes inherit, is checked once.
PUBLIC = {getattr(t, "__func__", t): (name, owner) for name, t, owner in [*public(cs)][::-1]}
each_callable = pytest.mark.parametrize("thing", PUBLIC, ids=[name for name, _ in PUBLIC.values()])


def sections(thing):
    parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(thing) or "", flags=re.MULTILINE)
    return {"": parts[0], **dict(zip(parts[1::2], parts[2::2], strict=True))}


@each_callable
def test_the_docstring_is_whole(thing):
    (name, owner), found = PUBLIC[thing], sections(thing)
    assert thing.__doc__, f"{name} in {thing.__module__} lacks a docstring"
    is_class = inspect.isclass(thing)
    if is_class and issubclass(thing, Exception):
        return
    signature = inspect.signature(thing)
    entries = f"{found.get('Parameters', '')}\n{found.get('Attributes', '')}"
    told = re.findall(r"\w+", " ".join(re.findall(r"^\S[^:\n]*", entries, re.MULTILINE)))
    told += ["self", "cls", *re.findall(r"`(\w+)`", found[""])]
    gaps = [f"parameter {p}" for p in signature.parameters if p not in told and p[0] != "_"]
    returns = not is_class and signature.return_annotation not in (None, "None")
    if returns and not {"Returns", "Yields"} & found.keys():
        gaps.append("Returns")
    # A method may be shown in the example of its class, and a class in that of its base.
    others = thing.__mro__[1:] if is_class else [owner] if owner else []
    shown = any(f"{thing.__name__}(" in sections(other).get("Examples", "") for other in others)
    if ">>>" not in found.get("Examples", "") and not shown:
        gaps.append("Examples")
    types = {p.name: p.annotation for p in signature.parameters.values() if p.name[0] != "_"}
    many = [p.name for p in signature.parameters.values() if p.kind == p.VAR_KEYWORD]
    for role, kind in (types | {"the result": signature.return_annotation}).items():
        if str(kind) in ("Any", "typing.Any") and role not in many:
            gaps.append(f"a real type for {role}")
    assert not gaps, f"{name} in {thing.__module__} lacks {', '.join(gaps)}"


@pytest.mark.parametrize(
    "thing",
    [pytest.param(t, id=name) for t, (name, _) in PUBLIC.items() if ">>>" in (t.__doc__ or "")],
)
def test_the_example_runs(thing, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    names = vars(sys.modules[thing.__module__]) | {"cs": cs, "np": np, "pd": pd}
    example = doctest.DocTestParser().get_doctest(thing.__doc__, names, PUBLIC[thing][0], None, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert runner.run(example).failed == 0
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
