"""Where work runs and who hears of its progress, set once for a block of code."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from cytosift._core import Job
from cytosift._util.context import setting
from cytosift.errors import SettingError

Progress = Callable[[str, int, int], None]
"""Called with the name of a stage, the items done and the items in all."""


@dataclass(frozen=True)
class Resources:
    """What the running code may use: threads, a Dask client, and a listener for progress."""

    job: Job
    client: Any = None
    progress: Progress | None = None


_active: ContextVar[Resources | None] = ContextVar("cytosift_resources", default=None)


def resources() -> Resources:
    """Those of the enclosing `using` block, or else every core of this machine."""
    return _active.get() or Resources(Job(_threads(-1)))


def job() -> Job:
    """The first argument of every kernel in `_core`."""
    return resources().job


def holding(given: Resources) -> AbstractContextManager[Resources]:
    """Run a block with exactly these resources."""
    return setting(_active, given)


@contextmanager
def using(
    n_jobs: int | None = None, client: Any = None, progress: Progress | None = None
) -> Iterator[None]:
    """Run a block on `n_jobs` threads, or on a Dask `client`, reporting to `progress`.

    None keeps the enclosing block's setting. As in scikit-learn, -1 is every core, -2 all but one.
    """
    if client is not None and not hasattr(client, "submit"):
        raise SettingError(
            f"client must be a Dask client, not a {type(client).__name__}. Gates go with their "
            "events: cytosift.Sample(X, gates={name: mask})."
        )
    outer = resources()
    inner = outer.job if n_jobs is None else Job(_threads(n_jobs))
    with holding(Resources(inner, client or outer.client, progress or outer.progress)):
        yield


def _threads(n_jobs: int) -> int:
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise SettingError(f"n_jobs is {n_jobs!r}; give a number of threads, or -1 for every core.")
    # A scheduler may grant a job fewer cores than the machine has.
    granted = getattr(os, "sched_getaffinity", None)
    cores = len(granted(0)) if granted else os.cpu_count() or 1
    return int(n_jobs) if n_jobs > 0 else max(1, cores + 1 + int(n_jobs))
