"""What the plots of a comparison show, for Matplotlib and for the report alike."""

from typing import NamedTuple

import numpy as np

from cytosift._util.arrays import Floats, Indices, Mask
from cytosift._util.sampling import evenly_spaced
from cytosift.plot.axis import Plane
from cytosift.plot.text import shortened
from cytosift.similarity.comparison import Comparison
from cytosift.similarity.difference import Difference

DIVERGENCE = "Squared Hellinger distance"
MOST_SAMPLES, MOST_MARKERS = 500, 12
_MOST_NAMES, _MOST_CURVES, _MOST_DOTS = 40, 5, 3_000


class Matrix(NamedTuple):
    """The divergences, with like samples together.

    Attributes
    ----------
    order, names
        The positions of the samples that are drawn, and their names unless they are too many.
    top
        The divergence at which the colours end.
    batches
        The first and the last row of each batch.
    """

    values: Floats
    order: Indices
    names: list[str]
    top: float
    batches: list[Indices]

    @classmethod
    def of(cls, comparison: Comparison) -> "Matrix":
        order = comparison.order[evenly_spaced(len(comparison.order), MOST_SAMPLES)]
        values = comparison.divergences.to_numpy()[np.ix_(order, order)]
        names = list(comparison.batches.index[order]) if len(order) <= _MOST_NAMES else []
        found = comparison.batches.to_numpy()[order]
        batches = [np.flatnonzero(found == k)[[0, -1]] for k in np.unique(found[found > 0])]
        # A scale that stretched to fit would make counting noise look like structure.
        return cls(values, order, names, max(0.2, float(values.max())), batches)


def roc_curves(comparison: Comparison, by: str | None) -> list[tuple[str, Floats]]:
    """The label and the two rates of the column `by`, or of each of the most telling ones."""
    areas = {str(c).casefold(): a for c, a in comparison.auc[["column", "auc"]].to_numpy()}
    curves = []
    for column in list(comparison.auc["column"][:_MOST_CURVES]) if by is None else [by]:
        area = areas.get(column.casefold())
        label = shortened(column, 20) + ("" if area is None else f", AUC {area:.2f}")
        curves.append((label, comparison.roc(column).to_numpy().T))
    return curves


def changed_events(found: Difference, pair: tuple[str, str] | None) -> tuple[Plane, Floats, Mask]:
    """The plane, some events of which one side has more, and which of them are the first's."""
    if pair is None:
        best = found.pairs if len(found.pairs) else found.markers[["marker", "marker"]]
        pair = str(best.iat[0, 0]), str(best.iat[0, 1])
    surplus, rng = found.surplus(), np.random.default_rng(0)
    rows = rng.permutation(np.flatnonzero(rng.random(len(surplus)) < surplus**2))[:_MOST_DOTS]
    plane = Plane.around(found.preparation, *pair, found.events, found.events[rows])
    return plane, found.events[rows], rows < len(surplus) // 2
