"""Each population's median marker values."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from cytosift._util.arrays import Doubles, Indices
from cytosift.data.sample import Sample
from cytosift.prepare.preparation import Preparation

if TYPE_CHECKING:
    import pandas as pd

_LEAST_ROOM = 32 << 20


def medians(
    sample: Sample, masks: Mapping[str, ArrayLike], preparation: Preparation | None = None
) -> "pd.DataFrame":
    """Each population's median marker values, compensated and not transformed.

    Parameters
    ----------
    preparation
        A model's, to use its markers and its compensation; by default the sample's own.

    Returns
    -------
    DataFrame
        Columns `sample`, `population`, then one per marker; NaN for an empty population.
    """
    import pandas as pd

    plan = preparation or Preparation.plan([sample.header], transform="none")
    values = pd.DataFrame(median_values(sample, masks, plan), columns=list(plan.markers))
    names = pd.DataFrame({"sample": sample.name, "population": list(masks)})
    return pd.concat([names, values], axis=1)


def median_values(sample: Sample, masks: Mapping[str, ArrayLike], plan: Preparation) -> Doubles:
    """The numbers of `medians`, as (populations, markers)."""
    values = np.full((len(masks), len(plan.markers)), np.nan)
    room = max(_LEAST_ROOM, sample.events.nbytes // 8)
    for row, mask in zip(values, sample.checked(masks).values(), strict=True):
        if len(members := np.flatnonzero(mask)):
            # Markers take turns, so that a large population is never a second copy of the file.
            step = max(room // (4 * len(members)), 1)
            for j in range(0, len(row), step):
                some = plan.features[j : j + step]
                linear = Preparation(some, (1.0,) * len(some), (False,) * len(some), plan.overrides)
                row[j : j + step] = _column_medians(linear, sample, members)
    return values


def _column_medians(plan: Preparation, sample: Sample, members: Indices) -> Doubles:
    columns = np.empty((len(plan.markers), len(members)), np.float32)
    for start in range(0, len(members), 1 << 14):
        block = slice(start, start + (1 << 14))
        columns[:, block] = plan.apply(sample, members[block]).T
    upper = len(members) // 2
    # One rank at a time, which NumPy selects with vector instructions.
    columns.partition(upper, axis=1)
    lower = columns[:, : len(members) - upper].max(axis=1)
    middles: Doubles = (lower.astype(np.float64) + columns[:, upper]) / 2
    return middles
