"""The checks of staining, from very few gated files and on very many markers."""

import tracemalloc

import numpy as np

from cytosift.datasets import cytokine_tube
from cytosift.prepare.preparation import Preparation
from cytosift.qc import staining
from cytosift.qc.staining import Staining, profile


def prepared(donor, tube):
    sample = cytokine_tube(donor, tube, events=2_000).sample
    return Preparation.plan([sample.header]).apply(sample)


def test_negative_markers_with_other_gains_are_not_swapped():
    known = Staining.of([prepared(1, "control"), prepared(1, "SEB")])

    def swapped(events):
        return "swapped_markers" in [flag[0] for flag in known.flags(events, "abcdefghij")]

    resting = [prepared(donor, "control") for donor in range(2, 41)]
    assert not any(map(swapped, resting))
    cd8_for_ifng = [0, 1, 2, 3, 4, 5, 7, 6, 8, 9]
    assert all(swapped(events[:, cd8_for_ifng]) for events in resting)


def test_markers_in_turns_give_the_same_profile(monkeypatch):
    events = prepared(1, "SEB")
    whole = profile(events)
    monkeypatch.setattr(staining, "_VALUES_AT_ONCE", 3_000)
    np.testing.assert_allclose(profile(events), whole, atol=1e-6)


def test_memory_does_not_grow_with_the_cube_of_the_markers():
    gated, new = np.random.default_rng(0).normal(size=(2, 500, 200)).astype(np.float32)
    known = Staining.of([gated])
    tracemalloc.start()
    flags = known.flags(new, list(map(str, range(200))))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert flags == [] and peak < 20e6
