"""Stand-ins for methods that the model is about to get."""

from typing import Any

from cytosift.gates.gate import Gate
from cytosift.gates.shapes import Membership
from cytosift.gates.tree import GateTree
from cytosift.gating.ensemble import GateEnsemble
from cytosift.gating.populations import lineage


def _tree_for(model: Any, header: Any) -> GateTree:
    names = dict.fromkeys(n for p in model.populations_ for n in lineage(p, model.parents_))
    paths = {n: tuple(lineage(n, model.parents_)[::-1]) for n in names}
    return GateTree(Gate(n, path, (), Membership(b"", 0)) for n, path in paths.items())


def _preparation_for(model: Any, header: Any) -> Any:
    countable = {*model.labelled_.countable(header)}
    return max(model.groups_, key=lambda g: len(countable & {*g.populations})).preparation


for _name, _method in {
    "tree_for": _tree_for,
    "preparation_for": _preparation_for,
    "manual_gates": lambda model, sample: None,
    "training_samples_": property(lambda m: [s for g in m.groups_ for s in g.samples]),
}.items():
    if not hasattr(GateEnsemble, _name):
        setattr(GateEnsemble, _name, _method)
