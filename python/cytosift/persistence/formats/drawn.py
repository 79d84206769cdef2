"""The part of a gating model that moves drawn gates."""

from typing import Literal

from cytosift.persistence.formats.common import (
    Floats,
    Integers,
    PreparationV2,
    ReviewV1,
    Schema,
    ValueRangeV1,
)

Point = tuple[float, float]
Path = list[str]


class RectangleV2(Schema, tag="rectangle"):
    bounds: list[Point]


class QuadrantV2(Schema, tag="quadrant"):
    dividers: Point
    above: tuple[bool, bool]
    curly: bool


class PolygonV2(Schema, tag="polygon"):
    vertices: list[Point]
    resolution: int


class EllipseV2(Schema, tag="ellipse"):
    centre: list[float]
    covariance: list[list[float]]


class BooleanV2(Schema, tag="boolean"):
    operator: Literal["and", "or"]
    operands: list[Path]
    complements: list[Path]


class DimensionV2(Schema):
    """`transform` has its `kind` and its parameters by name."""

    marker: str
    detector: str
    compensation: Literal["file"] | None
    transform: dict[str, str | float]
    limits: Point
    factor: float
    ratio: dict[str, str | float] | None


class GateV2(Schema):
    name: str
    path: Path
    dimensions: list[DimensionV2]
    shape: RectangleV2 | QuadrantV2 | PolygonV2 | EllipseV2 | BooleanV2
    inside: bool
    helper: bool
    from_template: bool


class GatesV2(Schema):
    gates: list[GateV2]
    uses: list[list[int | None]]
    matrices: list[tuple[list[str], list[list[float]], list[str]]]


class GatedFileV2(Schema):
    name: str
    fingerprint: str
    matched: str
    gates: GatesV2
    axes: list[list[int]]
    whole: Floats
    plots: Floats
    plot_sizes: list[int]
    plot_numbers: list[int]
    events: int
    counts: list[int]
    leaks: Integers
    pictures: Integers


class ScreeningV2(Schema):
    preparation: PreparationV2
    scale: ValueRangeV1
    review: ReviewV1


class ModelV2(Schema):
    """`axes` has a gate for each shared axis, whose dimensions are its spellings."""

    populations: list[str]
    axes: GatesV2
    files: list[GatedFileV2]
    screening: ScreeningV2
    stretches: dict[str, float]
    backgrounds: dict[str, list[float]]
