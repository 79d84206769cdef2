"""A time gate in a new file cuts a disturbed stretch, and nothing of a sound one."""

import numpy as np
import pytest

import cytosift as cs
from cytosift.gates import Dimension
from cytosift.gating.drawn.time_gates import Flow

EVENTS, BAD = 20_000, slice(9_050, 10_050)


def kept(seed, slower=1.0, spread=1.0, shift=0.0):
    random = np.random.default_rng(seed)
    gaps, signals = random.exponential(1, EVENTS), random.normal(size=(EVENTS, 12))
    gaps[BAD] *= slower
    signals[BAD, 3] = spread * signals[BAD, 3] + shift
    sample = cs.Sample(np.column_stack([gaps.cumsum(), signals]), ["Time", *"abcdefghijkl"])
    return Flow.of(Dimension("Time", "Time"), sample, sample.events, range(1, 13)).kept


def test_a_sound_file_keeps_everything():
    assert all(kept(seed).all() for seed in range(10))


@pytest.mark.parametrize("fault", [{"slower": 5}, {"slower": 0.2}, {"spread": 3}, {"shift": -1}])
def test_a_disturbed_stretch_is_cut_whole(fault):
    found = kept(0, **fault)
    assert not found[BAD].any() and found.mean() > 0.9
