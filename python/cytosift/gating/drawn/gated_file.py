"""What a model keeps of one gated file: its gates and histograms, and none of its events."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from cytosift import _core
from cytosift._parallel.resources import job
from cytosift._util.arrays import Floats, Indices
from cytosift._util.sampling import fingerprint
from cytosift.data.sample import Sample
from cytosift.gates.density import Density, densities
from cytosift.gates.gate import Dimension, Gate
from cytosift.gates.kernel import evaluate
from cytosift.gates.shapes import Boolean, GatePath
from cytosift.gates.stored import StoredGates
from cytosift.gates.tree import GateTree
from cytosift.gating.drawn.axes import SharedAxis, as_gated, in_sample
from cytosift.gating.drawn.core_arguments import bind, spaced
from cytosift.gating.drawn.projection import on_axes
from cytosift.gating.drawn.time_gates import on_time, rows_in_windows
from cytosift.similarity.warp import BINS

NO_AXIS = -1
"""In `GatedFile.leaks`, a gate that is left out whole."""


@dataclass(frozen=True, eq=False)
class GatedFile:
    """
    Attributes
    ----------
    fingerprint
        Tells this file's events from others, under any name.
    matched
        Its value of the `match` column, or nothing.
    axes
        Per gate and dimension, the number of its shared axis, or -1 for time.
    whole
        (shared axes, bins): the histograms of all its events; zero where it lacks the marker.
    plots, plot_numbers
        The histograms of each plot, and each gate's plot; -1 for one that has none.
    counts
        The events in each gate, of the `events` that were looked at.
    leaks
        Rows of a gate, the one dimension of it that is kept, a gate below it, and the events that
        this one then gains.
    pictures
        Its `densities`, packed.
    """

    name: str
    fingerprint: str
    matched: str
    gates: tuple[Gate, ...]
    axes: Sequence[tuple[int, ...]]
    whole: Floats
    plots: Sequence[Floats]
    plot_numbers: Sequence[int]
    events: int
    counts: Sequence[int]
    leaks: Indices
    pictures: NDArray[np.uint8]

    @classmethod
    def of(
        cls,
        sample: Sample,
        gates: Sequence[Gate],
        numbers: dict[Dimension, int],
        shared: Sequence[SharedAxis],
        matched: str,
    ) -> "GatedFile":
        """`numbers` has the place of each of the gates' dimensions among the `shared` axes."""
        header = sample.header
        values = sample.events[spaced(len(sample.events))]
        values = values[rows_in_windows(gates, header, values)]
        present = in_sample(shared, header, as_gated(header).compensation)
        places = {gate.path: i for i, gate in enumerate(gates)}
        axes = [tuple(numbers[dimension] for dimension in gate.dimensions) for gate in gates]
        keys = [
            (places.get(gate.parent), tuple(axis for axis in own if axis >= 0))
            for gate, own in zip(gates, axes, strict=True)
        ]
        plots = {key: i for i, key in enumerate(dict.fromkeys(key for key in keys if key[1]))}
        held = [k for k, axis in enumerate(present) if axis]
        wanted = [*((None, (k,)) for k in held), *plots]
        found = _core.plot_counts(job(), *bind(header, values, present, gates), wanted)
        whole = np.zeros((len(shared), BINS), np.float32)
        whole[held] = np.reshape(found[: len(held)], (-1, BINS))
        counts, leaks = _leaks(gates, sample, values)
        pictures = msgspec.msgpack.encode(densities(sample, GateTree(gates)))
        return cls(
            sample.name,
            fingerprint(sample.events),
            matched,
            tuple(gates),
            axes,
            whole,
            found[len(held) :],
            [plots.get(key, -1) for key in keys],
            len(values),
            counts,
            leaks,
            np.frombuffer(pictures, np.uint8),
        )

    @cached_property
    def paths(self) -> set[GatePath]:
        return {gate.path for gate in self.gates}

    @cached_property
    def piled(self) -> list[bool]:
        """Per gate, whether most of its parent lies in one bin of an axis, as zeros do."""
        found = []
        for number, axes in zip(self.plot_numbers, self.axes, strict=True):
            plotted = sum(axis >= 0 for axis in axes)
            counts = self.plots[number][: plotted * BINS] if plotted else np.zeros(1)
            found.append(bool(2 * plotted * counts.max() > counts.sum()))
        return found

    @cached_property
    def densities(self) -> list[Density]:
        return msgspec.msgpack.decode(self.pictures.tobytes(), type=list[Density])

    def state(self) -> dict[str, Any]:
        return {
            **{name: getattr(self, name) for name in self.__dataclass_fields__},
            "gates": msgspec.to_builtins(StoredGates.of(self.gates)),
            "plots": np.concatenate([np.empty(0, np.float32), *self.plots]),
            "plot_sizes": [len(plot) for plot in self.plots],
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "GatedFile":
        parts = {name: state[name] for name in cls.__dataclass_fields__}
        parts["gates"] = tuple(msgspec.convert(state["gates"], StoredGates).restored())
        parts["axes"] = [tuple(own) for own in state["axes"]]
        parts["plots"] = np.split(state["plots"], np.cumsum(state["plot_sizes"], dtype=int))[:-1]
        return cls(**parts)


def _leaks(gates: Sequence[Gate], sample: Sample, values: Floats) -> tuple[list[int], Indices]:
    """The gates' counts, and what each gains when a gate above it loses one marker or all."""
    places = {gate.path: i for i, gate in enumerate(gates)}
    trials = [replace(gate, name=str(i), helper=False) for i, gate in enumerate(gates)]

    def add(gate: Gate) -> GatePath:
        name = str(len(trials))
        trials.append(replace(gate, name=name, path=(f"\0{name}",), helper=False))
        return trials[-1].path

    # Each gate on all events, so that any ancestors can be put together.
    alone = [add(gate) for gate in gates]
    shadows: dict[tuple[int, int], tuple[GatePath, ...]] = {}
    rows = []
    for below, gate in enumerate(gates):
        line = [places[gate.path[:n]] for n in range(1, len(gate.path) + 1)]
        for above in line[:-1]:
            for kept in _may_keep(gates[above]):
                if (above, kept) not in shadows:
                    shadow = () if kept == NO_AXIS else (add(on_axes(gates[above], [kept])),)
                    shadows[above, kept] = shadow
                others = tuple(alone[i] for i in line if i != above)
                add(Gate("", (), (), Boolean("and", others + shadows[above, kept])))
                rows.append((above, kept, below, trials[-1].name))
    counts = evaluate(trials, sample.header, values)[0].counts
    own = [counts[str(i)] for i in range(len(gates))]
    gains = [(above, kept, below, counts[name] - own[below]) for above, kept, below, name in rows]
    return own, np.array(gains, np.int64).reshape(-1, 4)


def _may_keep(gate: Gate) -> list[int]:
    """A gate on two markers still does something with one, unless it holds what is outside it."""
    partial = len(gate.dimensions) == 2 and gate.inside and not on_time(gate)
    return [NO_AXIS, 0, 1] if partial else [NO_AXIS]
