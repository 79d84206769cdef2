"""Mapping work over items on threads."""

import threading
import time

import pytest

from cytosift._parallel.mapping import ITEMS_AHEAD_PER_WORKER, Failure, map_samples
from cytosift._parallel.resources import job, using
from cytosift.errors import DataError, OutputError


def fail_on_three(item):
    if item == 3:
        raise DataError("three is bad")
    time.sleep(0.002 * (item % 3))
    return item * item


@pytest.mark.parametrize("n_jobs", [1, 2, 5])
def test_results_keep_their_order_and_failures_their_place(n_jobs):
    heard = []
    with using(n_jobs, progress=lambda *event: heard.append(event)):
        results = list(map_samples(fail_on_three, range(20), "squaring", keep_going=True))
    assert results == [Failure(3, "three is bad") if i == 3 else i * i for i in range(20)]
    assert heard == [("squaring", done, 20) for done in range(21)]


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_error_ends_the_work_unless_asked_otherwise(n_jobs):
    with using(n_jobs), pytest.raises(DataError, match="three"):
        list(map_samples(fail_on_three, range(20), "squaring"))


def test_an_unforeseen_error_costs_only_its_own_item():
    first, second = map_samples(lambda x: 1 / x, [0, 2], "dividing", keep_going=True)
    assert "ZeroDivisionError" in first.message and second == 0.5


def test_a_full_disk_is_never_blamed_on_an_item():
    def write(item):
        raise OutputError("no room")

    with using(2), pytest.raises(OutputError):
        list(map_samples(write, range(4), "writing", keep_going=True))


def test_work_stays_a_bounded_way_ahead_of_its_consumer():
    started = []
    with using(2):
        results = map_samples(started.append, range(1000), "counting")
        next(results)
        time.sleep(0.05)
        results.close()
    assert len(started) == 2 * ITEMS_AHEAD_PER_WORKER


@pytest.mark.parametrize(("n_items", "share"), [(1, 8), (2, 4), (20, 1)])
def test_items_share_the_threads_and_nested_work_runs_inline(n_items, share):
    def work(item):
        inner = set(map_samples(lambda _: threading.get_ident(), range(4), "inner"))
        return job().threads, inner == {threading.get_ident()}

    with using(8):
        assert set(map_samples(work, range(n_items), "outer")) == {(share, True)}
