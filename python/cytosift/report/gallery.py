"""A report's plots of events, which its script draws, and its list of flagged samples."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cytosift._util.sampling import evenly_spaced
from cytosift.qc.flags import FlagTable
from cytosift.report.sample_plots import PlotIndex, PlottedGate

MOST_TILES = 400
_MOST_FLAGS, _MOST_PICTURED, _TILES_PER_FLAG = 500, 20, 3


@dataclass(frozen=True)
class Tile:
    """One of the plots in the element `source`. Its axes are `side` pixels long."""

    name: str
    title: str
    source: str
    plot: int
    caption: str
    flagged: bool = False
    side: int = 176


@dataclass
class Gallery:
    """The same plot in many samples. `key` names the colours of its events and lines."""

    title: str
    key: Mapping[str, str] = field(default_factory=dict)
    tiles: list[Tile] = field(default_factory=list)


@dataclass
class Galleries:
    """Some samples' plots, as `sample_plots` makes them, and the places where a page shows them."""

    galleries: dict[str, Gallery] = field(default_factory=dict)
    pieces: dict[str, bytes] = field(default_factory=dict)
    scales: list[str] = field(default_factory=list)
    tiles: dict[tuple[str, str], Tile] = field(default_factory=dict)

    def add(
        self,
        sample: str,
        plots: bytes,
        index: PlotIndex,
        flags: Mapping[str, Sequence[object]],
        captions: Mapping[str, str] | None = None,
    ) -> None:
        source = f"s{len(self.pieces)}"
        self.pieces[source] = plots
        self.scales += index.scales
        for k, gates in enumerate(index.plots):
            # A sample may lack some of a plot's gates, and is shown with those that have them all.
            known = (self.galleries[gate.key] for gate in gates if gate.key in self.galleries)
            gallery = next(known, None) or Gallery(_title(gates))
            self.galleries |= {gate.key: gallery for gate in gates}
            flagged = any(flags.get(gate.population) for gate in gates)
            caption = captions[gates[0].population] if captions else ""
            tile = Tile(f"{source}-{k}", sample, source, k, caption, flagged)
            gallery.tiles.append(tile)
            self.tiles |= {(sample, gate.population): tile for gate in gates}

    def add_single(self, plot: bytes, title: str, caption: str, side: int = Tile.side) -> Tile:
        """A plot from `overlay_plot`, which is in no gallery."""
        source = f"s{len(self.pieces)}"
        self.pieces[source] = plot
        return Tile(f"{source}-0", title, source, 0, caption, side=side)

    @property
    def blocks(self) -> list[Gallery]:
        return list({id(gallery): gallery for gallery in self.galleries.values()}.values())

    def link(self, sample: str, population: str) -> str:
        tile = self.tiles.get((sample, population))
        return f"#{tile.name}" if tile else ""


def _title(gates: Sequence[PlottedGate]) -> str:
    names, parent = ", ".join(gate.path[-1] for gate in gates), gates[0].path[-2:-1]
    return names if parent and parent[0].startswith(names) else " in ".join([names, *parent])


def pictured(samples: Sequence[str], first: Iterable[str], plots: int) -> list[str]:
    """The samples that get pictures: the `first`, then the others or an even spread of them."""
    room = max(8, MOST_TILES // max(plots, 1))
    leading = dict.fromkeys(first)
    rest = [name for name in samples if name not in leading]
    # Sound samples are what flagged ones are judged against, so they keep a quarter of the room.
    chosen = list(leading)[: room - min(len(rest), room // 4)]
    return chosen + [rest[i] for i in evenly_spaced(len(rest), room - len(chosen))]


@dataclass(frozen=True)
class FlaggedSample:
    """A sample to look at: each reason with the populations it concerns, if not all of them."""

    sample: str
    reasons: Mapping[str, Sequence[str]]
    tiles: Mapping[Tile, str]


@dataclass(frozen=True)
class FlaggedSamples:
    flags: Sequence[FlaggedSample]
    left_out: int


def flagged_samples(flags: FlagTable) -> list[str]:
    """Those with a reason for review, the ones with most reasons first."""
    totals = {sample: sum(map(len, own.values())) for sample, own in flags.items()}
    return sorted(filter(totals.get, totals), key=lambda sample: -totals[sample])


def flag_blocks(flags: FlagTable, galleries: Galleries | None = None) -> list[Any]:
    """The blocks that list the flagged samples; none if there is no such sample."""
    names, listed = flagged_samples(flags), []
    for place, name in enumerate(names[:_MOST_FLAGS]):
        reasons: dict[str, list[str]] = {}
        shown: dict[Tile, str] = {}
        for population, own in flags[name].items():
            for flag in own:
                reasons.setdefault(flag.text, []).append(population)
        # Flags on the whole sample say nothing of which gate to look at; further ones do.
        for population, own in sorted(flags[name].items(), key=lambda item: -len(item[1])):
            tile = galleries and galleries.tiles.get((name, population))
            if tile and own and place < _MOST_PICTURED and len(shown) < _TILES_PER_FLAG:
                shown.setdefault(tile, population)
        for populations in reasons.values():
            if len(populations) == len(flags[name]):
                populations.clear()
        listed.append(FlaggedSample(name, reasons, shown))
    return [FlaggedSamples(listed, len(names) - len(listed))] if names else []
