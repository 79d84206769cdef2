"""Time gates of every kind, in another acquisition."""

import numpy as np
import pytest

from cytosift.gates import Boolean, Gate, Polygon, Quadrant, Rectangle
from test_moved_gates import INF, f1, fit, kinds, on, tree, tube, without

pytestmark = pytest.mark.filterwarnings("ignore::cytosift.CytosiftWarning")

BOX = Polygon(((-9e3, 40), (-9e3, 50), (2e5, 50), (2e5, 40)))


def window(name, start, end):
    return Gate(name, (name,), on("Time"), Rectangle(((start, end),)))


def combined(name, *operands, without=()):
    shape = Boolean("or", tuple((n,) for n in operands), tuple((n,) for n in without))
    return Gate(name, (name,), (), shape)


WAYS = {
    "outside": [Gate("sound", ("sound",), on("CD3", "Time"), BOX, inside=False)],
    "not": [Gate("a", ("a",), on("CD3", "Time"), BOX), combined("sound", without="a")],
    "neither": [
        *(window("a", 0, 5), window("b", 40, 50)),
        *(combined("c", "a", "b"), combined("sound", without="c")),
    ],
    "either": [window("a", 0, 40), window("b", 50, 100), combined("sound", "a", "b")],
    "with its complement": [window("sound", 10, 90), combined("rest", without=["sound"])],
    "beside a clog": [window("sound", 0, 80), window("clog", 80, 100)],
}


@pytest.mark.parametrize("way", WAYS)
def test_however_the_sound_events_were_chosen_all_are_kept_but_for_a_clog(way):
    model, new = fit([*WAYS[way], *tree(top=("sound",))]), tube(9, 0.2, events=20_000)
    for sample in new, without(new, "Time"):
        result = model.predict(sample)
        assert result.masks["sound"].all()
        assert f1(result, new, "IFNg+") > 0.97
        assert "time_window" not in kinds(result, "IFNg+")
    new.events[12_000:14_000, :5] += 2_000
    kept = model.predict(new).masks["sound"]
    assert kept.mean() > 0.85
    assert not kept[12_000:14_000].any()


def test_siblings_that_divide_time_stay_exclusive_and_are_flagged():
    sides = [(a, b) for a in (False, True) for b in (False, True)]
    quadrants = [
        Gate(f"Q{k}", ("T", f"Q{k}"), on("Time", "CD4"), Quadrant((30, 1_500), side))
        for k, side in enumerate(sides)
    ]
    new = tube(9)
    result = fit([*tree(), *quadrants]).predict(new)
    assert np.array_equal(sum(result.masks[q.name].astype(int) for q in quadrants), new.gate("T"))
    result = fit([window("early", 0, 20), window("late", 40, INF)]).predict(new)
    assert np.array_equal(result.masks["early"], new.events[:, -1] < 30)
    assert np.array_equal(result.masks["late"], ~result.masks["early"])
    assert "time_window" in kinds(result, "late")


def test_a_time_polygon_serves_without_its_other_marker():
    model = fit([Gate("sound", ("sound",), on("Dump", "Time"), BOX), *tree(top=("sound",))])
    assert "Dump" in model.predict(without(tube(9), "Dump")).left_out["sound"]
