"""Each population's median marker values."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from cytosift import _core
from cytosift._parallel.resources import job
from cytosift._util.arrays import Doubles
from cytosift.data.sample import Sample
from cytosift.errors import DataError
from cytosift.gates.masks import PackedMasks, Words, pack
from cytosift.prepare.compensation import matrix_for, unmixing
from cytosift.prepare.panel import locate
from cytosift.prepare.preparation import Preparation, row_blocks

if TYPE_CHECKING:
    import pandas as pd


def medians(
    sample: Sample, masks: Mapping[str, ArrayLike], preparation: Preparation | None = None
) -> "pd.DataFrame":
    """Each population's median marker values, compensated and not transformed.

    Parameters
    ----------
    sample
        The events.
    masks
        Population name to a boolean mask, such as a result's `masks`.
    preparation
        A model's, to use its markers and its compensation; by default the sample's own.

    Returns
    -------
    DataFrame
        Columns `sample`, `population`, then one per marker; NaN for an empty population.

    Examples
    --------
    >>> medians(Sample([[1], [2], [9]], ["CD4"]), {"dim": [True, True, False]})
       sample population  CD4
    0  sample        dim  1.5
    """
    import pandas as pd

    plan = preparation or Preparation.plan([sample.header], transform="none")
    values = pd.DataFrame(median_values(sample, masks, plan), columns=list(plan.markers))
    names = pd.DataFrame({"sample": sample.name, "population": list(masks)})
    return pd.concat([names, values], axis=1)


def median_values(sample: Sample, masks: Mapping[str, ArrayLike], plan: Preparation) -> Doubles:
    """The numbers of `medians`, as (populations, markers)."""
    header, words = sample.header, _words(sample, masks)
    columns = [channel.column for channel in locate(plan.features, header)]
    sources, mixing = unmixing(header, matrix_for(header, plan.overrides)[0], columns)
    events = np.require(sample.events, np.float32, ["C", "A"])
    try:
        return _core.population_medians(job(), events, sources, mixing, words)
    except DataError:
        # Preparing the events names the marker and the event that cannot be used.
        for rows in row_blocks(sample):
            plan.apply(sample, rows)
        raise


def _words(sample: Sample, masks: Mapping[str, ArrayLike]) -> list[Words]:
    if isinstance(masks, PackedMasks) and masks.events == len(sample.events):
        return list(masks.words.values())
    if not isinstance(masks, Mapping):
        masks = sample.checked(masks)
    # One at a time, since a mapping may make each mask only when it is asked for.
    return [pack(*sample.checked({name: masks[name]}).values()) for name in masks]
