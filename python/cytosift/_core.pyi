from collections.abc import Sequence
from typing import final

import numpy as np
from numpy.typing import NDArray

from cytosift.arrays import Doubles, Floats
from cytosift.gating.paper import Member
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
def all_measurable(job: Job, events: Floats) -> bool: ...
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
