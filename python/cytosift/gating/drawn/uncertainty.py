"""How far a person's gate may lie from a moved one, and what it would then hold.

The person's edge lies a distance d outside ours, where |d| is exponential: in nine cases of ten it
is below a width w. The profile of the events' margins turns a width into a range of counts.
"""

from collections.abc import Mapping, Sequence
from math import hypot
from typing import NamedTuple

import numpy as np

from cytosift import _core
from cytosift._util.arrays import Doubles, Floats

# The constants of this file were tuned on the cohorts of docs/benchmarks/moved-gates.md.
# A width, in lengths of an axis, grows with a drift that fits badly, and with the plot's distance.
LEAST_WIDTH, PER_DRIFT, PER_DISTANCE = 0.018, 1.15, 0.055
# That width has the weight of so many gated files; and all gates together that of so many, in one.
PRIOR_FILES, POOLED_FILES = 3.0, 4.0
# The 90th percentile of an exponential, over its mean. No one gate counts for more than the most.
NINE_IN_TEN, MOST_NEED = np.log(10), 3.0
# A gate inherits this much of its parent's relative error. Any count may be off by this share.
INHERITED, STRAY = 0.4, 0.02
# And by so many times its root, since the events near an edge are few.
CHANCE = 1.4


class Spread(NamedTuple):
    """By what share of its count, plus one, a person's gate may hold fewer events, and more."""

    fewer: float
    more: float

    def within(self, parent: "Spread") -> "Spread":
        return Spread(
            hypot(self.fewer, min(INHERITED * parent.fewer, 1.0)),
            hypot(self.more, min(INHERITED * parent.more, 1.0)),
        )

    def interval(self, count: int, events: int) -> tuple[int, int]:
        stray, chance = STRAY * (count + 1), CHANCE * count**0.5
        low = count - hypot(self.fewer * (count + 1), stray, chance)
        high = count + hypot(self.more * (count + 1), stray, chance) + 0.5
        return max(round(low), 0), min(round(high), events)


EXACT = Spread(0.0, 0.0)


def prior_width(placed: _core.Placed) -> float:
    doubtful = placed.drift * max(1 - placed.fit, 0) ** 0.5
    return hypot(LEAST_WIDTH, PER_DRIFT * doubtful, PER_DISTANCE * placed.distance**0.5)


def held_by_offset(profiles: np.ndarray) -> Doubles:
    """Per gate, its count with the edge at each step, from the innermost to the outermost."""
    held: Doubles = np.cumsum(profiles[:, :0:-1], axis=1, dtype=np.float64)
    return held


def spreads(held: Doubles, widths: Sequence[float]) -> list[Spread]:
    """Of each gate by itself, from `held_by_offset`."""
    middle, gates = held.shape[1] // 2, np.arange(len(held))
    steps = np.minimum(np.array(widths) / _core.MARGIN_STEP, middle - 1)
    whole, part = steps.astype(int), steps % 1
    low, high = (
        held[gates, middle + side * whole] * (1 - part)
        + held[gates, middle + side * (whole + 1)] * part
        for side in (-1, 1)
    )
    count = held[:, middle]
    shares = np.column_stack([count - low, high - count]) / (count[:, None] + 1)
    return [Spread(*pair) for pair in shares.tolist()]


def needed_width(held: Doubles, gained: float) -> float:
    """How far one gate's edge had to move to gain so many events, or to lose them."""
    middle = len(held) // 2
    changes = np.abs((held[middle:] if gained > 0 else held[middle::-1]) - held[middle])
    slack = 0.25 * (STRAY * held[middle] + CHANCE * held[middle] ** 0.5)
    return float(np.searchsorted(changes, abs(gained) - slack) * _core.MARGIN_STEP)


def stretches(needs: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """What each gate's prior width is multiplied by; under "", that of any other gate.

    `needs` has, for each gated file that was left out, the multiple that each gate needed.
    """
    each = [
        {name: NINE_IN_TEN * min(n, MOST_NEED) for name, n in own.items()} for own in needs if own
    ]
    pooled = (sum(np.mean([*own.values()]) for own in each) + PRIOR_FILES) / (
        len(each) + PRIOR_FILES
    )
    found = {"": float(pooled)}
    for name in dict.fromkeys(name for own in each for name in own):
        seen = [own[name] for own in each if name in own]
        found[name] = float((sum(seen) + POOLED_FILES * pooled) / (len(seen) + POOLED_FILES))
    return found


def chances(margins: Floats, width: float) -> Floats:
    """That a person's gate holds events with these margins."""
    beyond = np.exp(np.abs(margins) * np.float32(-NINE_IN_TEN / width)) / 2
    chance: Floats = np.where(np.signbit(margins), beyond, 1 - beyond)
    return chance
