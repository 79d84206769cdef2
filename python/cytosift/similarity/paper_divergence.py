"""What the published divergence (Qiu 2015, equation 5) needs to know of one sample."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cytosift import _core
from cytosift._parallel.resources import job
from cytosift._util.arrays import Floats

REPRESENTATIVES = 1000


@dataclass(frozen=True, eq=False)
class Density:
    """A weighted sum of Gaussians of width `sigma`, one at each point."""

    points: Floats
    weights: Floats
    sigma: float


@dataclass(frozen=True, eq=False)
class Summary:
    """A sample's density estimate, and the root of its unnormalised value at each of its points."""

    density: Density
    roots: Floats

    @classmethod
    def of(cls, events: Floats, seed: int) -> "Summary":
        """From prepared events. A small sample keeps half of them, so that sigma stays a width."""
        target = max(1, min(REPRESENTATIVES, len(events) // 2))
        rows, counts, _, sigma = _core.faithful_downsample(job(), events, target, seed)
        # With the heaviest first, a sum of equation 5 shows early that it will be large.
        order = np.argsort(-counts.astype(np.int64), kind="stable")
        weights = (counts[order] / len(events)).astype(np.float32)
        density = Density(events[rows[order]], weights, sigma)
        return cls(density, _core.own_roots(job(), density))

    def state(self) -> dict[str, Any]:
        return {"density": dict(vars(self.density)), "roots": self.roots}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Summary":
        return cls(Density(**state["density"]), state["roots"])
