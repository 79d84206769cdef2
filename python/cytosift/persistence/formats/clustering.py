"""A clustering model."""

from typing import Any

from cytosift.persistence.container import State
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


class ModelV2(Schema):
    settings: SettingsV1
    columns: int
    preparation: PreparationV2
    scale: ValueRangeV1
    grid: GridV1
    digest: str | None


def to_v2(state: State) -> State:
    return state | {"preparation": preparation_to_v2(state["preparation"])}
