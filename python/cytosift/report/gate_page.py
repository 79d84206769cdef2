"""gates.html: every sample's gates, to look through and correct."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from cytosift._util.arrays import Doubles
from cytosift._util.sampling import evenly_spaced
from cytosift.gates.density import Density
from cytosift.gates.shapes import GatePath
from cytosift.gates.tree import GateTree
from cytosift.io.corrections import FORMAT, VERSION
from cytosift.io.tables.results import Row
from cytosift.qc.flags import FlagTable
from cytosift.report.page import render
from cytosift.report.sample_plots import (
    PlotIndex,
    PlottedGate,
    drawing_data,
    from_script,
    sample_plots,
)

INLINE_BYTES = 40 << 20
"""Plots beyond this stay in their own files, so that the page opens quickly for any study."""
_MOST_GATED_FILES = 40
_SCRIPTS = "plot.js", "labels.js", "shapes.js", "corrections.js", "editor.js", "gates.js"
# A flag outweighs any deviation of the count.
_FLAG_PRIORITY = 1000


@dataclass(frozen=True)
class ShownSample:
    """`script` holds its plots, and is relative to the page's folder."""

    name: str
    file: str
    metadata: Mapping[str, Any]
    index: PlotIndex
    script: str


def write_gate_page(
    path: Path,
    folder: Path,
    samples: Sequence[ShownSample],
    counts: Sequence[Row],
    flags: FlagTable,
    gated: Mapping[str, tuple[GateTree, Sequence[Density]]],
) -> None:
    """Write to `path` the page that will stand in `folder`. `gated` are the model's own files."""
    gates = _listed_gates(sample.index for sample in samples)
    populations = {name: k for k, name in enumerate(dict.fromkeys(g.population for g in gates))}
    reasons: dict[str, int] = {}
    listed = _described(samples, populations, counts, flags, reasons)
    pieces, files, scales = {}, [], [key for sample in samples for key in sample.index.scales]
    numbers, names = {gate.key: k for k, gate in enumerate(gates)}, list(gated)
    for k in evenly_spaced(len(names), _MOST_GATED_FILES).tolist():
        pieces[f"g{k}"], index = sample_plots(names[k], 0, *gated[names[k]])
        own = [numbers[g.key] for plot in index.plots for g in plot if g.key in numbers]
        files.append({"name": names[k], "id": f"g{k}", "isGated": True, "gates": own})
        scales += index.scales
    room = INLINE_BYTES
    for k in sorted(range(len(samples)), key=lambda k: -listed[k]["priority"]):
        pieces[f"s{k}"] = from_script((folder / samples[k].script).read_bytes())
        if (room := room - len(pieces[f"s{k}"])) < 0:
            break
    study = {
        "format": FORMAT,
        "version": VERSION,
        "samples": listed,
        "gated": files,
        "gates": [g._asdict() | {"population": populations[g.population]} for g in gates],
        "populations": list(populations),
        "reasons": list(reasons),
        **drawing_data(scales),
    }
    render(path, "gates.html", _SCRIPTS, study, pieces)


def _listed_gates(indexes: Iterable[PlotIndex]) -> list[PlottedGate]:
    """Every gate that some sample has, each followed by its children."""
    found: dict[str, PlottedGate] = {}
    for index in sorted(indexes, key=lambda index: -sum(map(len, index.plots))):
        found |= {g.key: g for plot in index.plots for g in plot if g.key not in found}
    places: dict[GatePath, int] = {}

    def place(gate: PlottedGate) -> list[int]:
        return [places.setdefault(gate.path[: k + 1], len(places)) for k in range(len(gate.path))]

    return sorted(found.values(), key=place)


def _described(
    samples: Sequence[ShownSample],
    populations: Mapping[str, int],
    counts: Sequence[Row],
    flags: FlagTable,
    reasons: dict[str, int],
) -> list[dict[str, Any]]:
    """What the page sorts and marks samples by. Each flag's text is added to `reasons`."""
    numbers = {sample.name: k for k, sample in enumerate(samples)}
    measures = np.full((len(samples), len(populations), 4), math.nan)
    sources = [["p"] * len(populations) for _ in samples]
    for row in counts:
        if (j := populations.get(row["population"])) is not None:
            i, parent = numbers[row["sample"]], row.get("parent_count", row["events"])
            measures[i, j] = row["count"], parent, row.get("low"), row.get("high")
            sources[i][j] = row.get("source", "p")[0]
    deviations, listed = _deviations(measures).round(2).tolist(), []
    for k, (sample, priorities) in enumerate(zip(samples, deviations, strict=True)):
        own = {}
        for name, found in flags.get(sample.name, {}).items():
            if found and (j := populations.get(name)) is not None:
                own[j] = [reasons.setdefault(flag.text, len(reasons)) for flag in found]
                priorities[j] += _FLAG_PRIORITY * len(found)
        priorities = [d if of == "p" else -1 for d, of in zip(priorities, sources[k], strict=True)]
        listed.append(
            {
                "name": sample.name,
                "id": f"s{k}",
                "file": sample.file,
                "script": quote(sample.script, errors="surrogateescape"),
                "about": ", ".join(f"{key}: {value}" for key, value in sample.metadata.items()),
                "events": sample.index.events,
                "nearest": sample.index.nearest,
                "flags": own,
                "sources": "".join(sources[k]),
                "priorities": priorities,
                "priority": round(sum(priorities), 2),
            }
        )
    return listed


def _deviations(measures: Doubles) -> Doubles:
    """By sample and population: the interval's width, plus the distance from the usual percent.

    Both are in robust standard deviations of the study's log odds. A missing gate gets -2.
    """
    count, parent, low, high = np.moveaxis(measures, 2, 0)

    def log_odds(events: Doubles) -> Doubles:
        odds: Doubles = (events + 1) / (np.maximum(parent - events, 0) + 1)
        return np.log(odds)

    odds = log_odds(count)
    deviations = np.full(count.shape, -2.0)
    width = np.nan_to_num(log_odds(high) - log_odds(low))
    for j, known in enumerate(np.isfinite(odds).T):
        if known.any():
            distance = abs(odds[known, j] - np.median(odds[known, j]))
            spread = 1.48 * np.median(distance) + 0.1
            deviations[known, j] = (distance + width[known, j]) / spread
    return deviations
