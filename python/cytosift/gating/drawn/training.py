"""Reads the gated files into a model."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from cytosift._util.arrays import Floats
from cytosift._util.names import as_names, name_key, spelled
from cytosift.cohort.entry import Entry
from cytosift.data.header import Header
from cytosift.data.sample import Sample
from cytosift.errors import DataError, note
from cytosift.gates.gate import Dimension, with_needs
from cytosift.gates.kernel import evaluate
from cytosift.gates.shapes import GatePath, Membership, Point
from cytosift.gating.drawn.axes import SharedAxis, as_gated, is_time, number_axes
from cytosift.gating.drawn.calibration import calibrate
from cytosift.gating.drawn.gated_file import GatedFile
from cytosift.gating.drawn.model import DrawnModel
from cytosift.gating.drawn.projection import span
from cytosift.gating.drawn.sample_checks import SampleChecks, subsample
from cytosift.gating.populations import lineage
from cytosift.gating.training import Memo, Settings, map_memoized, matched_value
from cytosift.prepare.preparation import Preparation


def shaped_populations(
    entries: Sequence[Entry], headers: Sequence[Header], settings: Settings, memo: Memo | None
) -> list[set[str]]:
    """Per file, the populations that a shape explains, with all the gates that they rest on.

    A shape does not serve if it is on a marker that the user left out, or outside their `parent`.
    """
    if settings.method == "paper":
        return [set() for _ in entries]
    markers = (
        None if settings.markers is None else frozenset(map(name_key, as_names(settings.markers)))
    )
    known = {} if memo is None else memo.setdefault(("Shapes", markers, settings.parent), {})
    for entry, header in zip(entries, headers, strict=True):
        if entry not in known:
            known[entry] = _shaped(entry, header, markers, settings.parent)
    return [known[entry] for entry in entries]


def drawn_populations(
    headers: Sequence[Header], shaped: Sequence[set[str]], wanted: Sequence[str]
) -> list[str]:
    """Those of `wanted` that are `shaped` in at least half of the files that gate them."""
    drawn = []
    for name in wanted:
        gated = [own for own, header in zip(shaped, headers, strict=True) if header.gated(name)]
        if 2 * sum(spelled(name, own) is not None for own in gated) >= max(len(gated), 1):
            drawn.append(name)
    return drawn


def train(
    entries: Sequence[Entry],
    headers: Sequence[Header],
    shaped: Sequence[set[str]],
    drawn: Sequence[str],
    settings: Settings,
    memo: Memo | None,
) -> DrawnModel:
    """A model of the `drawn` populations and their ancestors."""
    axes: list[SharedAxis] = []
    tasks = []
    for entry, header, its_own in zip(entries, headers, shaped, strict=True):
        if names := [own for name in drawn if (own := spelled(name, its_own))]:
            tasks.append(_Task.of(entry, header, names, axes, settings.match))
    gated = [as_gated(task.header) for task in tasks]
    preparation = _preparation(gated, axes, settings.transform)
    by_name = {task.entry.name: task for task in tasks}
    summarize = partial(_summarize, by_name, axes, preparation)
    setting = tuple(axis.spellings[0] for axis in axes), preparation, tuple(drawn)
    read = map_memoized(summarize, (task.entry for task in tasks), "Reading gates", memo, setting)
    files, subsamples = zip(*read, strict=True)
    checks = SampleChecks.of(preparation, gated, subsamples)
    populations = [*drawn]
    for name in dict.fromkeys(g.name for file in files for g in file.gates if not g.helper):
        if spelled(name, populations) is None:
            populations.append(name)
    moving = settings.method != "copy"
    model = DrawnModel(populations, moving, settings.match, axes, list(files), checks)
    for text in model.drawings.notes():
        note(text)
    calibrate(model, [task.entry for task in tasks])
    return model


class _Task(NamedTuple):
    """A gated file, and the shared axis of each dimension of the gates that are needed of it."""

    entry: Entry
    header: Header
    paths: frozenset[GatePath]
    axes: dict[Dimension, int]
    matched: str

    @classmethod
    def of(
        cls,
        entry: Entry,
        header: Header,
        names: Sequence[str],
        shared: list[SharedAxis],
        match: str | None,
    ) -> "_Task":
        """Adds to the `shared` axes those that no earlier file had."""
        tree = header.gate_tree
        assert tree is not None
        if not header.n_events:
            raise DataError(f"{header.source} holds no events. Leave it out.")
        paths = with_needs(tree.gates, (tree[name].path for name in names))
        known = len(shared)
        drawn_on = (d for gate in tree.gates if gate.path in paths for d in gate.dimensions)
        axes = number_axes(shared, header, drawn_on)
        if shared[known:]:
            sample = entry.load()
            gated, spans = as_gated(header), dict[int | None, list[Point]]()
            for gate in tree.gates:
                for k, dimension in enumerate(gate.dimensions):
                    spans.setdefault(axes.get(dimension), []).append(span(gate, k))
            for number, axis in enumerate(shared[known:], known):
                axis.rescale(gated, sample.events, spans[number])
        matched = "" if match is None else matched_value(header, match)
        return cls(entry, header, frozenset(paths), axes, matched)


def _shaped(
    entry: Entry, header: Header, markers: frozenset[str] | None, top: str | None
) -> set[str]:
    if (tree := header.gate_tree) is None:
        return set()
    edited = _edited(entry.sample) if entry.sample else set()
    sound: set[GatePath] = set()
    for gate in tree.gates:
        names = [
            {name_key(d.marker), name_key(d.detector)} for d in gate.dimensions if not is_time(d)
        ]
        if (
            sound.issuperset(gate.needs)
            and not isinstance(gate.shape, Membership)
            and gate.name not in edited
            and (markers is None or all(markers & own for own in names))
        ):
            sound.add(gate.path)
    shaped = {name for name, gate in tree.items() if gate.path in sound}
    if top is None:
        return shaped
    parent = spelled(top, tree)
    return {
        n
        for n in shaped
        if parent and (parent in lineage(n, tree.parents) or n in lineage(parent, tree.parents))
    }


def _edited(sample: Sample) -> set[str]:
    """The populations whose masks someone has changed since they came from the tree."""
    if not sample.gate_tree or not len(sample.events):
        return set()
    masks = evaluate(sample.gate_tree.gates, sample.header, sample.events)[0]
    return {n for n in masks if n in sample.gates and not np.array_equal(masks[n], sample.gate(n))}


def _preparation(
    headers: Sequence[Header], axes: Sequence[SharedAxis], transform: str | float | None
) -> Preparation:
    """Of the markers that gates are drawn on and that all the files have."""
    panels = list({(header.channels, header.markers): header for header in headers}.values())
    found = [[axis.in_sample(header) for header in panels] for axis in axes]
    markers = [own[0].marker for own in found if own[0] and all(own)]
    return Preparation.plan(headers, markers or None, transform)


def _summarize(
    tasks: Mapping[str, _Task], axes: Sequence[SharedAxis], preparation: Preparation, entry: Entry
) -> tuple[GatedFile, Floats]:
    task, sample = tasks[entry.name], entry.load()
    some = subsample(preparation, sample)
    assert sample.gate_tree is not None
    gates = [gate for gate in sample.gate_tree.gates if gate.path in task.paths]
    return GatedFile.of(sample, gates, task.axes, axes, task.matched), some
