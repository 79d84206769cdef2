"""The populations found in one sample."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from cytosift._util.arrays import Floats, Mask
from cytosift.data.counts import count_row, with_metadata
from cytosift.gating.method import Calls
from cytosift.qc.flags import Flag, review_text

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class GatingResult:
    """What `GateEnsemble.predict` found in one sample.

    Attributes
    ----------
    masks, scores
        Per population and parent, an entry per event in file order: whether it is called, and
        its chance of being in a person's gate. Called events are those that score above 0.5.
    counts
        A row per population.
    flags
        Per population, the reasons why a person should look.
    neighbors
        The training samples that are most like this one, nearest first.
    """

    sample: str
    events: int
    metadata: Mapping[str, Any]
    populations: Sequence[str]
    parents: Mapping[str, str]
    calls: Mapping[str, Calls]
    flags: Mapping[str, Sequence[Flag]]
    nearest: Mapping[str, float]

    @cached_property
    def masks(self) -> dict[str, Mask]:
        masks = {name: np.zeros(self.events, bool) for name in self.calls}
        for name, calls in self.calls.items():
            masks[name][calls.rows] = calls.scores > 0.5
        return masks

    @cached_property
    def scores(self) -> dict[str, Floats]:
        scores = {name: np.zeros(self.events, np.float32) for name in self.calls}
        for name, calls in self.calls.items():
            scores[name][calls.rows] = calls.scores
        return scores

    @cached_property
    def counts(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.count_rows())

    def count_rows(self) -> list[dict[str, Any]]:
        """The rows of `counts`, which are far quicker to make than the DataFrame."""
        return [self._row(name) for name in self.populations]

    @cached_property
    def neighbors(self) -> "pd.DataFrame":
        import pandas as pd

        rows = [(self.sample, name, divergence) for name, divergence in self.nearest.items()]
        return pd.DataFrame(rows, columns=["sample", "neighbor", "divergence"])

    def __repr__(self) -> str:
        found = ", ".join(f"{name}: {self._count(name):,}" for name in self.populations)
        return f"GatingResult({self.sample!r}, {self.events:,} events; {found})"

    def _count(self, name: str) -> int:
        return int(np.count_nonzero(self.calls[name].scores > 0.5))

    def _row(self, name: str) -> dict[str, Any]:
        count, calls = self._count(name), self.calls[name]
        row = count_row(self.sample, name, count, self.events)
        if any(name in self.parents for name in self.populations):
            # A population at the top of a hierarchy lies within all events.
            whole = self._count(self.parents[name]) if name in self.parents else self.events
            row["parent"], row["parent_count"] = self.parents.get(name, ""), whole
            row["percent_of_parent"] = 100 * count / whole if whole else np.nan
        row["low"] = row["high"] = row["detection_limit"] = np.nan
        if calls.calibration:
            row["low"], row["high"] = calls.calibration.interval(calls.scores, self.events)
            row["detection_limit"] = calls.calibration.detection_limit(self.events)
        row["review"] = review_text(self.flags[name])
        return with_metadata(row, self.metadata)
