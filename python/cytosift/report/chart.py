"""A report's charts, as SVG. Matplotlib takes longer to draw them than a small study takes."""

import base64
import io
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cytosift.plot.colors import GREY
from cytosift.plot.text import shortened
from cytosift.plot.ticks import round_step

# In pixels: the width of a letter of a tick's label.
_LETTER = 6.4
_MOST_KEYS = 32


class ChartAxis(NamedTuple):
    """`ticks` are labels by their places, from 0 to 1."""

    title: str = ""
    ticks: Mapping[float, str] = {}

    @classmethod
    def linear(cls, title: str, top: float, steps: int = 5) -> "ChartAxis":
        """From zero to `top`."""
        step = round_step(top / steps)
        values = (k * step for k in range(math.floor(top / step + 1e-9) + 1))
        return cls(title, {value / top: decimal(value) for value in values})

    @classmethod
    def categories(cls, title: str, names: Sequence[str], longest: int) -> "ChartAxis":
        labels = enumerate(shortened(name, longest) or "(blank)" for name in names)
        return cls(title, {(k + 0.5) / len(names): label for k, label in labels})


class Mark(NamedTuple):
    """An element of the SVG."""

    tag: str
    attributes: Mapping[str, object]
    text: str = ""


@dataclass
class Chart:
    """Its methods take places from 0 to 1, from the bottom left of the axes.

    Attributes
    ----------
    description
        For those who cannot see it.
    width, height, right, top
        In pixels: the size of the axes, and the room for marks beside and above them.
    name
        What a link calls it.
    key
        A colour by what it stands for. It is left out if there are too many.
    scale
        What the two ends of an image's colours stand for, and those colours.
    """

    description: str
    width: int
    height: int
    x: ChartAxis = field(default_factory=ChartAxis)
    y: ChartAxis = field(default_factory=ChartAxis)
    title: str = ""
    name: str = ""
    key: Mapping[str, str] = field(default_factory=dict)
    scale: tuple[str, str, Sequence[str]] | None = None
    has_frame: bool = True
    right: int = 12
    top: int = 8
    marks: list[Mark] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.key = self.key if len(self.key) <= _MOST_KEYS else {}

    @property
    def is_slanted(self) -> bool:
        """Whether the labels of the x axis would touch if they lay flat."""
        pairs = pairwise(sorted(self.x.ticks.items()))
        return any(len(a + b) * _LETTER / 2 + 2 > (q - p) * self.width for (p, a), (q, b) in pairs)

    @property
    def left(self) -> int:
        """The room for the y axis, in pixels."""
        return max(60, round(12 + _longest(self.y) + (16 if self.y.title else 0)))

    @property
    def bottom(self) -> int:
        labels = 0.72 * _longest(self.x) if self.is_slanted else 4
        return round(18 + labels + (16 if self.x.title else 0))

    @property
    def view_box(self) -> tuple[int, int, int, int]:
        """In pixels from the top left of the axes: the left, top, width and height of it all."""
        width, height = self.left + self.width + self.right, self.top + self.height + self.bottom
        return -self.left, -self.top, width, height

    def all_marks(self) -> Iterator[Mark]:
        """What was drawn, and then the axes."""
        yield from self.marks
        across = {round(at * self.width, 1): text for at, text in self.x.ticks.items()}
        down = {round((1 - at) * self.height, 1): text for at, text in self.y.ticks.items()}
        if self.has_frame:
            ticks = [*(f"M{x} {self.height}v4" for x in across), *(f"M0 {y}h-4" for y in down)]
            path = f"M0 0V{self.height}H{self.width}{''.join(ticks)}"
            yield Mark("path", {"class": "frame", "d": path})
        drop, angle, anchor = (12, -45, "end") if self.is_slanted else (16, 0, "middle")
        yield from (_label(x, self.height + drop, own, angle, anchor) for x, own in across.items())
        yield from (_label(-7, y + 4, own, 0, "end") for y, own in down.items())
        yield _label(self.width / 2, self.height + self.bottom - 5, self.x.title, 0, "middle")
        yield _label(13 - self.left, self.height / 2, self.y.title, -90, "middle")

    def dots(self, x: ArrayLike, y: ArrayLike, color: str, size: float) -> None:
        """Those that fall on one pixel are drawn once, which bounds the size for any study."""
        path = "".join(dict.fromkeys(f"M{i:.0f} {j:.0f}h0" for i, j in self._pixels(x, y)))
        self._add(path, {"stroke": color, "stroke-width": size, "stroke-linecap": "round"})

    def lines(
        self,
        lines: Iterable[ArrayLike],
        color: str = GREY,
        width: float = 1,
        dashed: bool = False,
        opacity: float = 1,
    ) -> None:
        """Each line is a sequence of points."""
        points = (self._pixels(*np.transpose(line)) for line in lines)
        paths = ("M" + "L".join(f"{i:.1f} {j:.1f}" for i, j in own) for own in points)
        style = {"stroke": color, "stroke-width": width, "stroke-opacity": opacity}
        dashes = {"stroke-dasharray": "4 3"} if dashed else {}
        self._add("".join(dict.fromkeys(paths)), style | dashes)

    def boxes(
        self, left: ArrayLike, bottom: ArrayLike, right: ArrayLike, top: ArrayLike, color: str
    ) -> None:
        left, bottom, right, top = np.broadcast_arrays(left, bottom, right, top)
        corners = zip(self._pixels(left, bottom), self._pixels(right, top), strict=True)
        path = "".join(f"M{a:.1f} {b:.1f}H{c:.1f}V{d:.1f}H{a:.1f}" for (a, b), (c, d) in corners)
        self._add(path, {"fill": color})

    def text(self, x: float, y: float, text: str, look: str) -> None:
        """Centred on a place. `look` is a class of the style sheet."""
        place = {"x": round(x * self.width), "y": round((1 - y) * self.height + 3.5)}
        self.marks.append(Mark("text", {**place, "class": look}, text))

    def image(self, levels: ArrayLike, colors: Sequence[str], low: str, high: str) -> None:
        """Fill the axes with a table of levels from 0 to 1, whose first row is on top."""
        from PIL import Image

        stops = np.array([list(bytes.fromhex(color[1:])) for color in colors])
        steps = np.linspace(0, len(stops) - 1, 256)
        ramp = np.column_stack([np.interp(steps, range(len(stops)), own) for own in stops.T])
        picture, png = Image.fromarray((255 * np.asarray(levels)).astype(np.uint8)), io.BytesIO()
        picture.putpalette(ramp.astype(np.uint8).tobytes())
        picture.save(png, "png")
        source = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
        size = {"width": self.width, "height": self.height, "preserveAspectRatio": "none"}
        self.marks.append(Mark("image", {"href": source, **size}))
        self.scale = low, high, colors

    def _pixels(self, x: ArrayLike, y: ArrayLike) -> Iterable[tuple[float, float]]:
        across, down = np.ravel(x) * self.width, (1 - np.ravel(y)) * self.height
        return zip(across.tolist(), down.tolist(), strict=True)

    def _add(self, path: str, style: Mapping[str, object]) -> None:
        if path:
            self.marks.append(Mark("path", {"fill": "none", **style, "d": path}))


def decimal(value: float) -> str:
    return np.format_float_positional(value, 6, trim="-")


def key_of(colors: Mapping[str, str], column: str | None) -> dict[str, str]:
    """A chart's key for the values of a metadata column."""
    if column is None:
        return {}
    return {f"{column} {value or '(blank)'}": color for value, color in colors.items()}


def dot_size(dots: int) -> float:
    return 6 if dots < 100 else 4.5 if dots < 500 else 3


def _label(x: float, y: float, text: str, angle: int, anchor: str) -> Mark:
    place = f"translate({x:g} {y:g}) rotate({angle})"
    return Mark("text", {"transform": place, "text-anchor": anchor}, text)


def _longest(axis: ChartAxis) -> float:
    return _LETTER * max(map(len, axis.ticks.values()), default=0)
