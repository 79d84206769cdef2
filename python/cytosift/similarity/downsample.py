"""Faithful downsampling: a few weighted events that stand for all, the rare ones included."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from cytosift import _core
from cytosift._parallel.resources import job, using
from cytosift._util.arrays import Doubles, Indices
from cytosift._util.sampling import checked_seed
from cytosift.data.conversion import as_sample
from cytosift.data.sample import Sample
from cytosift.errors import SettingError
from cytosift.prepare.preparation import Preparation


@dataclass(frozen=True, eq=False)
class Representatives:
    """The result of `faithful_downsample`.

    Attributes
    ----------
    indices
        The row of each representative, in the order of their choice.
    weights
        Each one's share of the events. They sum to 1.
    sigma
        Every event is within this distance of its representative, and no two representatives are.
    assignment
        Per event, the position in `indices` of its representative.

    Examples
    --------
    >>> sorted(faithful_downsample([[0.0], [0.1], [0.2], [9.0]], n=2).weights.tolist())
    [0.25, 0.75]
    """

    indices: Indices
    weights: Doubles
    sigma: float
    assignment: Indices


def faithful_downsample(
    X: Sample | ArrayLike, n: int = 1000, *, n_jobs: int | None = None, random_state: int = 0
) -> Representatives:
    """Choose about `n` events such that every event is near one of them.

    Events are visited in a random order, and each that no representative covers yet becomes one.
    The radius is searched for until their number is within 5% of `n`, or as near as the data allow.

    Parameters
    ----------
    X
        An array of shape (events, markers), taken as it is, or a Sample. One from an FCS file is
        compensated and transformed first, and `sigma` is then in the transformed units.
    n
        How many representatives to aim for. The time taken grows with events times `n` at worst.
    n_jobs, random_state
        The threads to use, by default one per core; and the seed of the order.

    Returns
    -------
    Representatives

    Examples
    --------
    >>> len(faithful_downsample([[0.0], [0.1], [0.2], [9.0]], n=2).indices)
    2
    """
    if not isinstance(n, Integral) or n < 1:
        raise SettingError(f"n is {n!r}; give a whole number of representatives, 1 or more.")
    with using(n_jobs):
        sample = as_sample(X)
        events = Preparation.plan([sample.header]).apply(sample)
        rows, counts, assignment, sigma = _core.faithful_downsample(
            job(), events, min(int(n), len(events)), checked_seed(random_state)
        )
    return Representatives(
        rows.astype(np.int64), counts / len(events), sigma, assignment.astype(np.int64)
    )
