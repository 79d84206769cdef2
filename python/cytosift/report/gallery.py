"""Each sample's population as a thumbnail. Thousands are drawn, so dots go straight to pixels."""

import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image, ImageColor

from cytosift._util.arrays import Doubles
from cytosift._util.sampling import evenly_spaced
from cytosift.plot.axis import Plane
from cytosift.plot.scene import Kind, Scene
from cytosift.plot.style import shortened
from cytosift.plot.view import View
from cytosift.prepare.preparation import Preparation
from cytosift.qc.flags import FlagTable
from cytosift.report.page import data_address

Key = Mapping[Kind, tuple[str, str]]
"""The name and colour of each kind of event."""

_SIDE = 144
_MOST_TILES = 1_200
_MOST_FLAGS, _MOST_PICTURED, _TILES_PER_FLAG = 500, 20, 2
# Dots are larger in a population of fewer events than this.
_SPARSE = 120


@dataclass(frozen=True)
class TileAxes:
    """The axes that a gallery's thumbnails share."""

    name: str
    markers: tuple[str, str]
    ticks: tuple[Mapping[float, str], Mapping[float, str]]
    minor_ticks: tuple[Doubles, Doubles]


@dataclass(frozen=True)
class Tile:
    name: str
    sample: str
    population: str
    caption: str
    flagged: bool
    images: Sequence[tuple[str, str]]
    """Per pair of markers, the name of its frame and the address of its dots."""


@dataclass
class Gallery:
    """One population in many samples, all on the same axes."""

    name: str
    population: str
    view: View
    key: Key
    tiles: list[Tile] = field(default_factory=list)

    @classmethod
    def of(
        cls, number: int, population: str, plan: Preparation, scenes: Sequence[Scene], key: Key
    ) -> "Gallery":
        return cls(f"p{number}", population, View.of(plan, Scene.join(scenes)), key)

    @property
    def frames(self) -> list[TileAxes]:
        return [
            TileAxes(
                f"{self.name}-axes{k}",
                (shortened(plane.x.marker, 22), shortened(plane.y.marker, 22)),
                (plane.x.ticks(), plane.y.ticks()),
                (plane.x.minor_ticks(), plane.y.minor_ticks()),
            )
            for k, plane in enumerate(self.view.planes)
        ]

    def add(self, sample: str, scene: Scene, caption: str, flagged: bool) -> None:
        images = [
            (
                f"{self.name}-axes{k}",
                _dots(self.view.among_neighbors(scene, plane), plane, self.key),
            )
            for k, plane in enumerate(self.view.planes)
        ]
        name = f"{self.name}-{len(self.tiles)}"
        self.tiles.append(Tile(name, sample, self.population, caption, flagged, images))


def _dots(scene: Scene, plane: Plane, key: Key) -> str:
    pixels = np.zeros((_SIDE, _SIDE), np.uint8)
    x = (plane.x.shares(scene.events) * (_SIDE - 3)).astype(int)
    y = ((1 - plane.y.shares(scene.events)) * (_SIDE - 3)).astype(int)
    # In any order but by kind, lest mistakes paint over the events of agreement.
    own = np.random.default_rng(0).permutation(np.flatnonzero(scene.kinds >= Kind.CALLED))
    for chosen, size in (
        (scene.kinds == Kind.OTHER, 2),
        (scene.kinds == Kind.NEAR, 2),
        (own, 3 if len(own) < _SPARSE else 2),
    ):
        across, down = np.divmod(np.arange(size**2), size)
        pixels[y[chosen, None] + down, x[chosen, None] + across] = scene.kinds[chosen, None]
    image, buffer = Image.fromarray(pixels), io.BytesIO()
    colors = (key[kind][1] if kind in key else "white" for kind in Kind)
    image.putpalette([part for color in ("white", *colors) for part in ImageColor.getrgb(color)])
    image.save(buffer, "png", bits=4, compress_level=3)
    return data_address("image/png", buffer.getvalue())


def pictured(samples: Sequence[str], first: Iterable[str], populations: int) -> list[str]:
    """The samples that get thumbnails: the `first`, then the others or an even spread of them."""
    room = max(8, _MOST_TILES // max(populations, 1))
    leading = dict.fromkeys(first)
    rest = [name for name in samples if name not in leading]
    # Sound samples are what flagged ones are judged against, so they keep a quarter of the room.
    chosen = list(leading)[: room - min(len(rest), room // 4)]
    return chosen + [rest[i] for i in evenly_spaced(len(rest), room - len(chosen))]


def links(galleries: Iterable[Gallery]) -> dict[tuple[str, str], str]:
    return {(t.sample, t.population): t.name for gallery in galleries for t in gallery.tiles}


@dataclass(frozen=True)
class FlaggedSample:
    """A sample to look at: each reason with the populations it concerns, if not all of them."""

    sample: str
    reasons: Mapping[str, Sequence[str]]
    tiles: Sequence[Tile]


@dataclass(frozen=True)
class FlaggedSamples:
    flags: Sequence[FlaggedSample]
    key: Key
    left_out: int


def flagged_samples(flags: FlagTable) -> list[str]:
    """Those with a reason for review, the ones with most reasons first."""
    totals = {sample: sum(map(len, own.values())) for sample, own in flags.items()}
    return sorted(filter(totals.get, totals), key=lambda sample: -totals[sample])


def flag_blocks(flags: FlagTable, galleries: Sequence[Gallery] = ()) -> list[Any]:
    """The blocks that list the flagged samples; none if there is no such sample."""
    names, listed = flagged_samples(flags), []
    tiles = [tile for gallery in galleries for tile in gallery.tiles if tile.flagged]
    for place, name in enumerate(names[:_MOST_FLAGS]):
        reasons: dict[str, list[str]] = {}
        for population, own in flags[name].items():
            for flag in own:
                reasons.setdefault(flag.text, []).append(population)
        for populations in reasons.values():
            if len(populations) == len(flags[name]):
                populations.clear()
        shown = [tile for tile in tiles if tile.sample == name] if place < _MOST_PICTURED else []
        listed.append(FlaggedSample(name, reasons, shown[:_TILES_PER_FLAG]))
    key = galleries[0].key if tiles else {}
    return [FlaggedSamples(listed, key, len(names) - len(listed))] if names else []
