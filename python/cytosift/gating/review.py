"""Why a person should look at a sample before trusting its counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cytosift._util.arrays import Floats
from cytosift.qc.flags import Flag
from cytosift.qc.staining import Staining

# A sample is short below this share of the median training sample, and of the smallest.
SHORT_OF_MEDIAN, SHORT_OF_SMALL = 0.1, 0.5


@dataclass(frozen=True, eq=False)
class Review:
    """What good samples look like, going by the training samples."""

    staining: Staining
    least_events: int
    usual_events: int

    @classmethod
    def of(cls, subsamples: Sequence[Floats], sizes: ArrayLike) -> "Review":
        """From some prepared events of each training sample, and the number of all its events."""
        small, median = np.quantile(np.asarray(sizes), [0.02, 0.5], method="lower")
        least = min(SHORT_OF_MEDIAN * median, SHORT_OF_SMALL * small)
        return cls(Staining.of(subsamples), int(least), int(median))

    def flags(self, subsample: Floats, markers: Sequence[str], events: int) -> list[Flag]:
        """The reasons that concern a whole sample of so many `events`."""
        flags = self.staining.flags(subsample, markers)
        if events <= self.least_events:
            text = f"too few events: {events:,}, against {self.usual_events:,} in training"
            flags.append(Flag("few_events", text))
        return flags

    def on_markers(self, kept: Sequence[int]) -> "Review":
        """For a sample that has only these of the markers."""
        profiles = self.staining.profiles
        markers = profiles.shape[1]
        own = profiles.shape[2] - 3 * markers
        links = [own + block * markers + j for block in range(3) for j in kept]
        profiles = profiles[:, kept][..., [*range(own), *links]]
        return replace(self, staining=Staining(profiles, self.staining.limits))

    def state(self) -> dict[str, Any]:
        staining = {"profiles": self.staining.profiles, "limits": self.staining.limits}
        return vars(self) | {"staining": staining}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Review":
        staining = Staining(**state["staining"])
        return cls(staining, int(state["least_events"]), int(state["usual_events"]))
