"""Intervals and tests for counts out of a total.

Importing SciPy would add a tenth to a short run of `predict`, so it is only the tests' oracle.
"""

import math
from statistics import NormalDist

import numpy as np

from cytosift._util.arrays import Doubles

ALPHA = 0.05
"""The level of the one-sided test, and the false discovery rate."""
LEAST_DETECTED = 3
_Z_90, _Z_95 = NormalDist().inv_cdf(0.95), NormalDist().inv_cdf(0.975)
# So many terms of the tails fit the processor's cache.
_TERMS_AT_ONCE, _NEGLIGIBLE = 32_768, 1e-11


def wilson(count: float, total: float, z: float) -> tuple[float, float]:
    """Wilson's score interval for a proportion."""
    centre = count + z**2 / 2
    half = z * math.sqrt(count * (total - count) / total + z**2 / 4)
    share = count / total
    # Rounding must not put the estimate outside its interval, nor that outside 0 to 1.
    low, high = (centre - half) / (total + z**2), (centre + half) / (total + z**2)
    return min(max(low, 0.0), share), max(min(high, 1.0), share)


def percent_interval(
    count: float, parent_count: float, low: float = math.nan, high: float = math.nan
) -> tuple[float, float]:
    """A 90% interval for a percent of parent.

    It holds both the counting error and the count's own interval, `low` to `high`, if it has one.
    """
    if not parent_count > 0:
        return math.nan, math.nan
    least, most = wilson(count, parent_count, _Z_90)
    if not math.isnan(low + high):
        least, most = min(least, low / parent_count), max(most, min(high / parent_count, 1.0))
    return 100 * least, 100 * most


def net_interval(
    count: float, total: float, control: float, control_total: float
) -> tuple[float, float]:
    """Newcombe's 95% score interval for a sample's proportion less its control's."""
    share, background = count / total, control / control_total
    low, high = wilson(count, total, _Z_95)
    control_low, control_high = wilson(control, control_total, _Z_95)
    net = share - background
    return (
        net - math.hypot(share - low, control_high - background),
        net + math.hypot(high - share, background - control_low),
    )


def fisher_greater(tables: Doubles) -> Doubles:
    """The p-values of Fisher's exact test that a sample's proportion exceeds its control's.

    A row of `tables` is a count, its total, the control's count and its total.
    """
    count, total, control, control_total = tables.T
    a, b, c, d = count, total - count, control, control_total - control
    # Terms fall away from the mean, so sum whichever tail lies beyond it.
    above = a * d > b * c
    tail = _tail(np.where(above, [a, b, c, d], [b + 1, a - 1, d - 1, c + 1]))
    return np.where(above, tail, 1 - tail)


def _tail(cells: Doubles) -> Doubles:
    """The hypergeometric chance of each table [[a, b], [c, d]], or of one with a greater a."""
    sums = np.zeros(cells.shape[1])
    rows = np.flatnonzero((cells >= 0).all(0))
    a, b, c, d = cells = cells[:, rows]
    margins = _log_factorial(np.array([a + b, c + d, a + c, b + d])).sum(0)
    term = np.exp(margins - _log_factorial(cells).sum(0) - _log_factorial(cells.sum(0)))
    sums[rows] = term
    done = 0
    while len(rows):
        a, b, c, d = cells
        width = min(max(_TERMS_AT_ONCE // len(rows), 4), 256)
        steps = np.arange(done, done + width, dtype=np.float64)[:, None]
        terms = (b - steps) * (c - steps) / ((a + 1 + steps) * (d + 1 + steps))
        terms[0] *= term
        np.cumprod(terms, axis=0, out=terms)
        sums[rows] += terms.sum(0)
        going = terms[-1] > _NEGLIGIBLE * sums[rows]
        rows, cells, term, done = rows[going], cells[:, going], terms[-1, going], done + width
    return sums


def _log_factorial(counts: Doubles) -> Doubles:
    distinct, places = np.unique(counts.ravel(), return_inverse=True)
    logs = np.array([math.lgamma(n + 1) for n in distinct.tolist()], np.float64)
    return logs[places].reshape(counts.shape)


def least_significant_counts(tables: Doubles) -> Doubles:
    """Per row of `tables`, the least count whose p-value is at most `ALPHA`, and 3 or more.

    It is more than the total where no count would do.
    """
    _, total, control, control_total = tables.T
    # Start where the normal approximation, with Yates's correction, reaches the level.
    tried = total * control / control_total
    scale = 1 + total / control_total
    for _ in range(6):
        pooled = np.clip((tried + control) / (total + control_total), 0, 1)
        margin = _Z_90 * np.sqrt(total * scale * pooled * (1 - pooled)) + scale / 2
        tried = total * control / control_total + margin
    # The answer is above `low` and at most `high`. Steps double until they pass it.
    low, high, tried, step = np.zeros(len(tables)), total + 1, np.clip(np.ceil(tried), 1, total), 1
    while len(rows := np.flatnonzero(high - low > 1)):
        found = fisher_greater(np.column_stack([tried[rows], tables[rows, 1:]])) <= ALPHA
        high[rows[found]], low[rows[~found]] = tried[rows[found]], tried[rows[~found]]
        middle = (low + high) // 2
        tried, step = np.clip(middle, tried - step, tried + step), 2 * step
    limits: Doubles = np.maximum(high, LEAST_DETECTED)
    return limits


def benjamini_hochberg(p_values: Doubles) -> Doubles:
    """The least false discovery rate at which each test is called."""
    falling = np.argsort(p_values, kind="stable")[::-1]
    ranks = np.arange(len(p_values), 0, -1)
    q_values = np.empty(len(p_values))
    q_values[falling] = np.minimum.accumulate(p_values[falling] * len(p_values) / ranks)
    return q_values
