"""The part of a gating model that is learned from labels."""

from cytosift.persistence.container import State
from cytosift.persistence.formats.common import (
    Booleans,
    Doubles,
    Floats,
    Integers,
    Schema,
    renamed,
)


class LandmarksV1(Schema):
    low: Floats
    high: Floats
    mean: Floats
    gain: Floats
    points: Floats


class MixtureV1(Schema):
    landmarks: LandmarksV1
    means: Floats
    variances: Floats
    shares: Floats


class EmbeddingV1(Schema):
    signature: Floats
    shift: Floats
    means: Floats
    trust: Floats


class ReferenceV1(Schema):
    frame: MixtureV1
    known: EmbeddingV1


class BoundaryV1(Schema):
    markers: Integers
    weights: Doubles
    sharpness: Doubles
    or_previous: Booleans
    centre: Floats


class ProcessV1(Schema):
    samples: Integers
    middles: Doubles
    offsets: Doubles
    noise: Doubles
    witnesses: Doubles
    drifts: Doubles
    ranges: Doubles
    likeness: Doubles
    variances: Doubles


class DensityPriorV1(Schema):
    usual: Doubles
    variance: Doubles


class RegionV1(Schema):
    outline: BoundaryV1
    cuts: Doubles
    purity: float


class SvmsV1(Schema):
    weights: Floats
    support: Floats
    coefficients: Floats
    bias: float
    vote: float


class CalibrationV1(Schema):
    stretch: float
    usual_gap: float
    usual_doubt: float
    background: float
    background_spread: float


class PopulationV1(Schema):
    outline: BoundaryV1
    placement: ProcessV1
    clearance: DensityPriorV1
    purity: float
    fence: RegionV1
    svms: SvmsV1 | None
    island: RegionV1 | None
    calibration: CalibrationV1


class LandmarksV2(Schema):
    low: Floats
    high: Floats
    mean: Floats
    inverse_sd: Floats
    points: Floats


class MixtureV2(Schema):
    landmarks: LandmarksV2
    means: Floats
    variances: Floats
    shares: Floats
    signature_events: int


class ReferenceV2(Schema):
    mixture: MixtureV2
    known: EmbeddingV1
    histograms: Integers | None


class ProcessV2(Schema):
    samples: Integers
    middles: Doubles
    offsets: Doubles
    noise: Doubles
    component_weights: Doubles
    drifts: Doubles
    ranges: Doubles
    kernel: Doubles
    variances: Doubles


class OuterBoundsV2(Schema):
    markers: Integers
    weights: Doubles
    thresholds: Doubles


class PopulationV2(Schema):
    boundary: BoundaryV1
    placement: ProcessV2
    density_prior: DensityPriorV1
    purity: float
    outer_bounds: OuterBoundsV2
    within_parent: bool
    svms: SvmsV1 | None
    calibration: CalibrationV1
    rivals: list[int]
    caution: str


class MethodV2(Schema, tag="boundaries", tag_field="kind"):
    reference: ReferenceV2
    populations: list[PopulationV2]


def to_v2(state: State) -> State:
    mixture = state["atlas"]["frame"]
    landmarks = renamed(mixture["landmarks"], inverse_sd="gain")
    mixture = mixture | {"landmarks": landmarks, "signature_events": 10_000}
    return {
        "kind": "boundaries",
        "reference": {"mixture": mixture, "known": state["atlas"]["known"], "histograms": None},
        "populations": [_population_to_v2(population) for population in state["populations"]],
    }


def _population_to_v2(state: State) -> State:
    state = renamed(state, boundary="outline", density_prior="clearance")
    state["placement"] = renamed(
        state["placement"], component_weights="witnesses", kernel="likeness"
    )
    fence, island = state.pop("fence"), state.pop("island")
    markers, weights = (fence["outline"][key][:, 0].copy() for key in ("markers", "weights"))
    state["outer_bounds"] = {"markers": markers, "weights": weights, "thresholds": fence["cuts"]}
    caution = ""
    if state["purity"] <= 0.5 and not state["svms"]:
        caution = "the model does not reproduce its training gates: train it again"
    elif island and island["purity"] > 0.5:
        caution = "training events that lay far from the rest are no longer called: train again"
    return state | {"within_parent": False, "rivals": [], "caution": caution}
