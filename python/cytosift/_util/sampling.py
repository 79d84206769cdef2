"""Choosing a few of many events or samples, the same way every time."""

from numbers import Integral
from typing import Any

import numpy as np
import xxhash

from cytosift._util.arrays import Floats, Indices
from cytosift.errors import SettingError

SUBSAMPLE_EVENTS = 10_000


def subsample_rows(n_events: int, seed: int, size: int = SUBSAMPLE_EVENTS) -> Indices:
    """Up to `size` distinct rows in random order, so that any first few are a fair draw too."""
    return np.random.default_rng(seed).choice(n_events, min(size, n_events), replace=False)


def evenly_spaced(count: int, most: int) -> Indices:
    """All of `range(count)`, or `most` of them from first to last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


def fingerprint(events: Floats) -> str:
    """A checksum of a few events, by which they are known again. Model files store it."""
    some = np.ascontiguousarray(events[evenly_spaced(len(events), 256)], "<f4")
    return f"{len(events)}-{xxhash.xxh3_128_hexdigest(some.tobytes())}"


def checked_seed(random_state: Any) -> int:
    """`random_state` as NumPy and the kernels take it. None or a RandomState draws one."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int((random_state or np.random.RandomState()).randint(2**31))
    if not isinstance(random_state, Integral) or not 0 <= int(random_state) < 2**64:
        raise SettingError(f"random_state is {random_state!r}; give a whole number, 0 or more.")
    return int(random_state)
