"""What both methods leave behind: bins in an OPTICS ordering, each in a cluster."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from cytosift._util.arrays import Floats, Indices, Labels

NOISE = -1


class Labelled(NamedTuple):
    """The cluster of each fitted event, and some `rows` that each stand for their weight."""

    labels: Labels
    rows: Indices
    weights: Floats


@dataclass(frozen=True, eq=False)
class Bins:
    """One entry per bin in each array."""

    ordering: Indices
    reachability: Floats
    core_distances: Floats
    predecessor: Indices
    counts: Indices
    labels: Labels

    def state(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: Mapping[str, Any], size: int) -> "Bins":
        """Raises ValueError unless `state` describes `size` bins."""
        arrays = {field.name: np.asarray(state[field.name]).reshape(size) for field in fields(cls)}
        arrays["labels"] = arrays["labels"].astype(np.int32)
        bins = cls(**arrays)
        if bins.labels.min() < NOISE or bins.labels.max() >= size:
            raise ValueError("a bin is in no cluster")
        return bins
