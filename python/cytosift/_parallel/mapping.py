"""The one way to do the same work on every file: on threads or on Dask, lazily and in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Literal, TypeVar, overload

from cytosift._core import Job
from cytosift._parallel.resources import Resources, holding, resources
from cytosift._util.context import setting
from cytosift.errors import CytosiftError, OutputError, SchedulerError

Item = TypeVar("Item")
Result = TypeVar("Result")

# Enough that no worker waits on a slower neighbour, and few enough to keep memory flat.
ITEMS_AHEAD_PER_WORKER = 3
_LARGEST_REUSED = 16 << 20

_nested: ContextVar[bool] = ContextVar("cytosift_nested", default=False)


@dataclass(frozen=True)
class Failure:
    """An item that could not be worked on.

    Attributes
    ----------
    item, message
        The input, and what is wrong with it.

    Examples
    --------
    >>> next(cs.run_inspect("absent.cytosift")).message
    'absent.cytosift ...'
    """

    item: object
    message: str


@overload
def map_samples(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    stage: str,
    keep_going: Literal[False] = False,
) -> Generator[Result, None, None]: ...
@overload
def map_samples(
    work: Callable[[Item], Result], items: Iterable[Item], stage: str, keep_going: bool
) -> Generator[Result | Failure, None, None]: ...
def map_samples(
    work: Callable[[Item], Result], items: Iterable[Item], stage: str, keep_going: bool = False
) -> Generator[Result | Failure, None, None]:
    """Yield `work(item)` for each item in order, with the resources of the enclosing block.

    Parameters
    ----------
    work
        A module-level function, or a `functools.partial` of one. Its kernels get their share of
        the threads from `job()`, and any `map_samples` within it runs inline.
    items
        Light, picklable things such as a cohort's entries: all are held at once.
    stage
        The name under which progress is reported.
    keep_going
        Yield a `Failure` for an item that raises an error. A full disk or a lost scheduler is no
        fault of the item's, and always ends the work.
    """
    given, listed = resources(), list(items)
    _reuse_freed_memory()
    if given.client is not None:
        outcomes = _on_dask(work, listed, given.client)
    elif _nested.get() or min(given.job.threads, len(listed)) < 2:
        outcomes = (partial(_call, work, given.job, item) for item in listed)
    else:
        outcomes = _on_threads(work, listed, given.job.threads)

    def collect() -> Generator[Result | Failure, None, None]:
        report = given.progress or (lambda *_: None)
        report(stage, 0, len(listed))
        with closing(outcomes):
            for done, (item, outcome) in enumerate(zip(listed, outcomes, strict=True), 1):
                yield _settle(outcome, item) if keep_going else outcome()
                report(stage, done, len(listed))

    return collect()


Outcomes = Generator[Callable[[], Result], None, None]
"""Per item, a function that waits for its result and returns it, or raises its error."""


@cache
def _reuse_freed_memory() -> None:
    """Once glibc has freed so large a block, it stops returning each file's arrays to the system.

    Asking for them again took a sixth of a run on small files. The block is never touched.
    """
    bytes(_LARGEST_REUSED)


def _settle(outcome: Callable[[], Result], item: Any) -> Result | Failure:
    try:
        return outcome()
    except (OutputError, SchedulerError):
        raise
    except CytosiftError as error:
        return Failure(item, str(error))
    except MemoryError:
        return Failure(item, "There is not enough memory for this file; try fewer jobs at once.")
    except Exception as error:
        # One odd file must not cost the thousands after it, in this run and in every repeat.
        return Failure(item, f"cytosift met a fault of its own; please report it: {error!r}")


def _call(work: Callable[[Item], Result], job: Job, item: Item) -> Result:
    with setting(_nested, True), holding(Resources(job)):
        return work(item)


def _ahead(
    start: Callable[[Item], Callable[[], Result]], items: Sequence[Item], workers: Callable[[], int]
) -> Outcomes[Result]:
    started: deque[Callable[[], Result]] = deque()
    for item in items:
        started.append(start(item))
        while len(started) >= ITEMS_AHEAD_PER_WORKER * workers():
            yield started.popleft()
    while started:
        yield started.popleft()


def _on_threads(
    work: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> Outcomes[Result]:
    workers = min(threads, len(items))
    share = Job(threads // workers)
    pool = ThreadPoolExecutor(workers, thread_name_prefix="cytosift")

    def start(item: Item) -> Callable[[], Result]:
        return pool.submit(copy_context().run, _call, work, share, item).result

    try:
        yield from _ahead(start, items, lambda: workers)
        pool.shutdown()
    finally:
        share.cancel()
        pool.shutdown(cancel_futures=True)


def _on_dask(
    work: Callable[[Item], Result], items: Sequence[Item], client: Any
) -> Outcomes[Result]:
    from cytosift._parallel.dask import Remote

    # A Dask worker runs one task per core, so each task gets one thread.
    remote = Remote(client, partial(_call_on_one_thread, work))
    yield from _ahead(remote.start, items, remote.workers)


def _call_on_one_thread(work: Callable[[Item], Result], item: Item) -> Result:
    return _call(work, Job(1), item)
