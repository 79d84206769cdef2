"""Greedy k-means++. scikit-learn has it too, but importing that outlasts most trainings."""

import numpy as np

from cytosift.arrays import Doubles, Floats, Indices


def spread_rows(events: Floats, count: int, seed: int) -> Indices:
    """`count` rows far apart. Each is the best of a few that are drawn by squared distance."""
    # The legacy generator, so that a seed gives the rows that scikit-learn's does.
    random, points = np.random.RandomState(seed), events.astype(np.float64)
    lengths = np.einsum("ij,ij->i", points, points)

    def squared_distances(rows: Indices) -> Doubles:
        products = np.einsum("ik,jk->ij", points[rows], points)
        squares: Doubles = lengths[rows, None] - 2 * products + lengths
        return squares.clip(0)

    chosen = [int(random.uniform() * len(points))]
    gaps = squared_distances(np.array(chosen))[0]
    while len(chosen) < count:
        draws = random.uniform(size=2 + int(np.log(count))) * gaps.sum()
        trials = np.searchsorted(gaps.cumsum(), draws).clip(max=len(points) - 1)
        outcomes = np.minimum(gaps, squared_distances(trials))
        best = outcomes.sum(axis=1).argmin()
        chosen.append(trials[best])
        gaps = outcomes[best]
    return np.array(chosen)
