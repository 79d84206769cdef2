"""Called events that come in a burst, as they do in a clog or a bubble."""

from dataclasses import dataclass

import numpy as np

from cytosift import _core
from cytosift._util.arrays import Floats, Indices
from cytosift.data.channels import is_clock
from cytosift.data.sample import Sample
from cytosift.gates.masks import Words
from cytosift.qc.flags import Flag

SLICES, TICKS, MOST_CALLS = 64, 1_024, 1_000
# A burst lasts up to a quarter of the acquisition.
_STARTS, _ENDS = np.array(
    [(i, i + width) for width in (1, 2, 4, 8, 16) for i in range(SLICES - width + 1)]
).T
# It has this many times its due, an excess of this share of all calls, and this log-likelihood
# ratio, which chance reaches in fewer than one sample in 10,000.
LEAST_FOLD, LEAST_EXCESS, LEAST_EVIDENCE = 2.0, 0.1, 14.0


@dataclass(frozen=True, eq=False)
class Timeline:
    """When each event came; with no `clock`, its row tells.

    `edges` cut the acquisition into slices, and `before` counts the `ticks` ahead of each slice.
    """

    clock: Floats | None
    edges: Floats | Indices
    before: Indices

    @classmethod
    def of(cls, sample: Sample) -> "Timeline | None":
        """None for a table without a time column, since its rows may have been sorted."""
        times = [
            j
            for j, names in enumerate(zip(sample.channels, sample.markers, strict=True))
            if any(map(is_clock, names))
        ]
        if not times and not sample.raw:
            return None
        clock = sample.events[:, times[0]] if times else None
        rows = np.linspace(0, len(sample.events) - 1, TICKS).astype(np.int64)
        ticks = rows if clock is None else np.sort(clock[rows])
        edges = ticks[TICKS // SLICES :: TICKS // SLICES]
        # A coarse clock ties many events, and its slices are then unequal.
        return cls(clock, edges, np.concatenate([[0], np.searchsorted(ticks, edges), [TICKS]]))

    def bunched_mask(self, words: Words) -> list[Flag]:
        """As `bunched`, for a packed mask."""
        return self.bunched(_core.spaced_members(words, MOST_CALLS))

    def bunched(self, rows: Indices) -> list[Flag]:
        """A reason for review, if these `rows` gather in one stretch of the acquisition."""
        rows = rows[:: len(rows) // MOST_CALLS + 1]
        times = np.sort(rows if self.clock is None else self.clock[rows])
        before = np.concatenate([[0], np.searchsorted(times, self.edges), [len(rows)]])
        found = before[_ENDS] - before[_STARTS]
        # One tick more, since a slice may hold events and no tick.
        shares = (self.before[_ENDS] - self.before[_STARTS] + 1) / TICKS
        due = shares * len(rows)
        dense = np.flatnonzero(found > np.maximum(LEAST_FOLD * due, due + LEAST_EXCESS * len(rows)))
        if not len(dense):
            return []
        found, due = found[dense], due[dense]
        evidence = found * np.log(found / due) - found + due
        if evidence.max() < LEAST_EVIDENCE:
            return []
        worst = evidence.argmax()
        text = (
            f"called events are bunched in time, as in a clog: {found[worst] / len(rows):.0%} of "
            f"them came with {max(shares[dense[worst]], 0.01):.0%} of all events"
        )
        return [Flag("clog", text)]
