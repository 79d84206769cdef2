"""A clustering model."""

from typing import Any

import numpy as np

from cytosift.persistence.container import State
from cytosift.persistence.formats import gating
from cytosift.persistence.formats.common import (
    Floats,
    Integers,
    PreparationV1,
    PreparationV2,
    Schema,
    ValueRangeV1,
    preparation_to_v2,
)


class SettingsV1(Schema):
    bins: int
    eps: float | None
    markers: list[str] | None
    method: str
    min_pts: int
    n_clusters: int | None
    random_state: int | None
    transform: str | float | None
    weighted: Any


class BinsV1(Schema):
    ordering: Integers
    reachability: Floats
    core_distances: Floats
    predecessor: Integers
    counts: Integers
    labels: Integers


class AdaptiveGridV1(Schema):
    cut_markers: Integers
    cuts: Floats
    below: Integers
    around: Integers
    centres: Floats
    limits: Floats
    origin: Floats
    factor: Floats


class GridV1(Schema):
    """The default method has `grid`; the published one has the keys after it."""

    bins: BinsV1
    grid: AdaptiveGridV1 | None = None
    low: Floats | None = None
    high: Floats | None = None
    steps: int | None = None
    cells: Integers | None = None
    eps: float | None = None


class ModelV1(Schema):
    settings: SettingsV1
    columns: int
    preparation: PreparationV1
    scale: ValueRangeV1
    grid: GridV1


class SettingsV2(SettingsV1):
    within: str | None
    align: bool


class AdaptiveGridV2(AdaptiveGridV1):
    means: Floats
    margins: Floats


class GridV2(GridV1):
    grid: AdaptiveGridV2 | None = None


class ReferenceV2(Schema):
    low: Floats
    high: Floats
    counts: Floats


class ProfilesV2(Schema):
    quartiles: Floats
    medians: Floats


class FlagV2(Schema):
    kind: str
    text: str


class ModelV2(Schema):
    settings: SettingsV2
    columns: int
    column_names: list[str] | None
    preparation: PreparationV2
    scale: ValueRangeV1
    gating: gating.ModelV2 | None
    reference: ReferenceV2 | None
    grid: GridV2
    profiles: ProfilesV2 | None
    names: list[str]
    flags: list[FlagV2 | None]
    digest: str | None


def to_v2(state: State) -> State:
    grid = state["grid"]
    if "grid" in grid:
        # With no cluster means, every event goes through the grid, as it did.
        none = np.zeros((0, len(state["preparation"]["markers"])), np.float32)
        grid = grid | {"grid": grid["grid"] | {"means": none, "margins": none.ravel()}}
    clusters = range(min(grid["bins"]["labels"].max() + 1, grid["bins"]["labels"].size))
    return state | {
        "settings": state["settings"] | {"within": None, "align": False},
        "preparation": preparation_to_v2(state["preparation"]),
        "grid": grid,
        "names": [f"cluster_{k}" for k in clusters],
        "flags": [None for _ in clusters],
        **dict.fromkeys(["column_names", "gating", "reference", "profiles"]),
    }
