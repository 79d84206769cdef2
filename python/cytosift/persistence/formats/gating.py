"""A gating model, and the part of it that the published method learns."""

from cytosift.persistence.container import State
from cytosift.persistence.formats import boundaries, drawn
from cytosift.persistence.formats.common import (
    Doubles,
    Floats,
    PreparationV1,
    PreparationV2,
    ReviewV1,
    Schema,
    ValueRangeV1,
    preparation_to_v2,
)


class SettingsV1(Schema):
    populations: list[str] | None
    method: str
    markers: list[str] | None
    transform: str | float | None
    match: str | None
    parent: str | None
    n_jobs: None
    random_state: int


class DensityV1(Schema):
    points: Floats
    weights: Floats
    sigma: float


class SummaryV1(Schema):
    density: DensityV1
    roots: Floats


class MemberV1(Schema):
    rare: DensityV1
    coefficients: Doubles
    intercept: float


class MethodV1(Schema):
    """The default method has the first two keys, and the published one the rest."""

    atlas: boundaries.ReferenceV1 | None = None
    populations: list[boundaries.PopulationV1] | None = None
    summaries: list[SummaryV1] | None = None
    members: list[list[MemberV1 | None]] | None = None
    gated: list[list[bool]] | None = None
    seed: int | None = None


class PanelV1(Schema):
    populations: list[str]
    samples: list[str]
    matched: list[str]
    preparation: PreparationV1
    scale: ValueRangeV1
    review: ReviewV1
    method: MethodV1


class ModelV1(Schema):
    settings: SettingsV1
    populations: list[str]
    parents: dict[str, str]
    groups: list[PanelV1]


class PaperMethodV2(Schema, tag="paper", tag_field="kind"):
    summaries: list[SummaryV1]
    members: list[list[MemberV1 | None]]
    gated: list[list[bool]]
    seed: int


class PanelV2(Schema):
    populations: list[str]
    samples: list[str]
    matched: list[str]
    preparation: PreparationV2
    scale: ValueRangeV1
    review: ReviewV1
    method: boundaries.MethodV2 | PaperMethodV2


class ModelV2(Schema):
    settings: SettingsV1
    populations: list[str]
    parents: dict[str, str]
    groups: list[PanelV2]
    drawn: drawn.ModelV2 | None
    digest: str | None


def to_v2(state: State) -> State:
    return state | {"groups": [_panel_to_v2(panel) for panel in state["groups"]], "drawn": None}


def _panel_to_v2(state: State) -> State:
    method = state["method"]
    return state | {
        "preparation": preparation_to_v2(state["preparation"]),
        "method": boundaries.to_v2(method) if "atlas" in method else {"kind": "paper", **method},
    }
