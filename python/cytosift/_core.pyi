from collections.abc import Sequence
from typing import Any, Self, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

from cytosift._util.arrays import Doubles, Floats, Indices, Labels, Mask
from cytosift.gates.kernel import BoundGate, Parameter
from cytosift.gating.drawn.core_arguments import BoundEvents, Node
from cytosift.gating.qiu2015.method import Member
from cytosift.similarity.paper_divergence import Density, Summary

__version__: str

@final
class Job:
    def __new__(cls, threads: int) -> Job: ...
    @property
    def threads(self) -> int: ...
    def cancel(self) -> None: ...

LARGEST_VALUE: float

def prepare_events(
    job: Job,
    events: Floats,
    sources: Sequence[int],
    mixing: Floats | None,
    gains: Sequence[float],
    curved: Sequence[bool],
    out: Floats,
) -> bool: ...
def population_medians(
    job: Job,
    events: Floats,
    sources: Sequence[int],
    mixing: Floats | None,
    masks: Sequence[NDArray[np.uint64]],
) -> Doubles: ...
def spaced_members(mask: NDArray[np.uint64], most: int) -> Indices: ...
def append_clr_lines(
    job: Job, path: str, masks: Sequence[NDArray[np.uint64]], events: int
) -> None: ...

@final
class Curve:
    def __new__(cls, kind: str, parameters: Sequence[float]) -> Curve: ...
    def forward(self, values: Doubles) -> Doubles: ...
    def positions(self, values: Sequence[float]) -> list[float]: ...
    def inverse(self, positions: Doubles) -> Doubles: ...

def apply_gates(
    job: Job,
    events: Floats,
    parameters: Sequence[Parameter],
    gates: Sequence[BoundGate],
    masks: NDArray[np.uint64],
) -> tuple[list[int], bool]: ...
def all_measurable(job: Job, events: Floats) -> bool: ...
def distinct_rows(
    job: Job, text: bytes, separator: int, skip: int, width: int
) -> tuple[list[tuple[list[bytes], NDArray[np.uint32]]], Indices]: ...
def faithful_downsample(
    job: Job, events: Floats, target: int, seed: int
) -> tuple[NDArray[np.uint32], NDArray[np.uint32], NDArray[np.uint32], float]: ...
def own_roots(job: Job, density: Density) -> Floats: ...
def divergence_matrix(
    job: Job, rows: Sequence[Summary], columns: Sequence[Summary] | None
) -> Doubles: ...
def least_divergent(
    job: Job, query: Summary, candidates: Sequence[Summary], count: int
) -> tuple[list[int], list[float]]: ...
def densest_events(
    job: Job, events: Floats, densities: Sequence[Density], keep: int
) -> list[NDArray[np.uint32]]: ...
def majority_votes(
    job: Job, events: Floats, ensembles: Sequence[Sequence[Member]], keep: int
) -> list[tuple[NDArray[np.uint32], NDArray[np.uint32]]]: ...
def adaptive_fit(
    job: Job,
    events: Floats,
    weights: Floats | None,
    sources: NDArray[np.uint32] | None,
    n_clusters: int | None,
    seed: int,
) -> dict[str, Any]: ...
def adaptive_labels(
    job: Job, events: Floats, grid: dict[str, NDArray[Any]], bin_labels: Labels, out: Labels
) -> None: ...
def nearest_bins(
    job: Job, events: Floats, grid: dict[str, NDArray[Any]], bin_labels: Labels
) -> tuple[Indices, Floats]: ...
def warp_events(job: Job, events: Floats, low: Floats, high: Floats, moves: Floats) -> None: ...
def uniform_rows(job: Job, events: Floats, chance: float) -> Indices: ...
def equal_width_bins(
    job: Job, events: Floats, low: Floats, high: Floats, steps: int
) -> tuple[NDArray[np.uint16], Labels]: ...
def optics_ordering(
    job: Job, points: Floats, weights: Indices, min_pts: int
) -> dict[str, NDArray[Any]]: ...
def nearest_within(job: Job, points: Floats, queries: Floats, radius: float) -> Indices: ...
def representatives(job: Job, events: Floats, size: int, seed: int) -> tuple[Indices, Floats]: ...

PROFILE_BINS: int
PROFILE_STEP: float

_Edge: TypeAlias = tuple[Sequence[int], Sequence[float], float, bool]
_Mixture: TypeAlias = tuple[Floats, Floats, Floats]

def learn_boundary(
    job: Job,
    events: Floats,
    members: Mask,
    weights: Floats,
    sizes: Sequence[int],
    shifts: Floats,
    seed: int,
) -> list[tuple[_Edge, list[float], list[float], list[float]]]: ...
def boundary_scores(
    job: Job,
    events: Floats,
    boundary: Sequence[_Edge],
    thresholds: Sequence[float],
    reaches: Sequence[float],
) -> tuple[Indices, Floats]: ...
def boundary_profiles(
    job: Job,
    events: Floats,
    weights: Floats,
    boundary: Sequence[_Edge],
    thresholds: Sequence[float],
    middles: Sequence[float],
) -> Floats: ...
def standardise(job: Job, events: Floats, units: Sequence[Floats]) -> Floats: ...
def marker_histograms(
    job: Job, events: Floats, low: Sequence[float], high: Sequence[float], bins: int
) -> Floats: ...
def nearest_landmarks(
    job: Job, events: Floats, units: Sequence[Floats], landmarks: Floats
) -> NDArray[np.uint32]: ...
def refit_mixture(job: Job, start: _Mixture, events: Floats, steps: int) -> _Mixture: ...
def mixture_drift(
    job: Job, reference: _Mixture, events: Floats, units: Sequence[Floats]
) -> tuple[Floats, Floats, Floats]: ...
def mask_overlaps(job: Job, masks: Sequence[NDArray[np.uint64]]) -> Indices: ...
def laplacian_gram(job: Job, points: Floats) -> Floats: ...
def laplacian_decisions(
    job: Job, events: Floats, support: Floats, coefficients: Floats
) -> Floats: ...

WARP_BINS: int

def warps(job: Job, old: Floats, new: Floats) -> tuple[Floats, list[list[float]]]: ...
def gate_histograms(
    job: Job,
    events: Floats,
    parameters: Sequence[Parameter],
    axes: Sequence[tuple[int, Doubles]],
    requests: Sequence[tuple[NDArray[np.uint64], Sequence[int]]],
) -> list[tuple[NDArray[np.uint32], NDArray[np.uint32]]]: ...

MARGIN_STEP: float
FEWEST_EVENTS: float

@final
class Placed:
    @property
    def drawing(self) -> int: ...
    @property
    def numbers(self) -> list[float] | None: ...
    @property
    def distance(self) -> float: ...
    @property
    def fit(self) -> float: ...
    @property
    def drift(self) -> float: ...
    @property
    def ignored(self) -> float: ...
    @property
    def forced(self) -> bool: ...

@final
class PanelTree:
    def __new__(
        cls, axes: Sequence[Curve], files: Sequence[Sequence[Floats | None]], nodes: Sequence[Node]
    ) -> Self: ...
    def place(
        self,
        job: Job,
        events: BoundEvents,
        given: Sequence[BoundGate | None],
        preferred: Sequence[bool],
        mode: tuple[bool, bool],
    ) -> tuple[list[float], list[Placed | None]]: ...

def plot_counts(
    job: Job,
    events: BoundEvents,
    gates: Sequence[BoundGate],
    plots: Sequence[tuple[int | None, Sequence[int]]],
) -> list[Floats]: ...
def plot_distance(a: Floats, b: Floats, axes: int) -> float: ...
def gate_margins(
    job: Job, events: BoundEvents, gates: Sequence[BoundGate], edge: tuple[int, Sequence[int]]
) -> Floats: ...
def margin_profiles(
    job: Job,
    events: BoundEvents,
    gates: Sequence[BoundGate],
    edges: Sequence[tuple[int, Sequence[int]]],
) -> tuple[NDArray[np.uint32], list[int]]: ...
