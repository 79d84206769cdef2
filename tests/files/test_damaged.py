"""Any bytes give a result or a CytosiftError."""

import random

import pytest

from fuzz_readers import damaged, sound_files, survives

KINDS = "floats.fcs integers.fcs two.lmd sheet.csv events.csv gates.clr labels.csv matrix.csv"


@pytest.mark.parametrize("name", [*KINDS.split(), "study.wsp"])
def test_damaged_files(tmp_path, name):
    if name.endswith(".wsp"):
        pytest.importorskip("flowkit")
    content, read = sound_files(tmp_path)[name]
    assert survives(tmp_path, name, content, read)
    rng = random.Random(0)
    outcomes = {survives(tmp_path, name, damaged(content, rng), read) for _ in range(100)}
    assert outcomes == {True, False}
