"""Any bytes give a result or a CytosiftError."""

import random

import pytest

from fuzz_readers import damaged, sound_files, survives

KINDS = "floats.fcs integers.fcs two.lmd sheet.csv events.csv gates.clr labels.csv matrix.csv"
GATES = "study.wsp shapes.wsp template.wspt study.acs diva.xml gates.xml ours.wsp ours.xml"


@pytest.mark.parametrize("name", [*KINDS.split(), *GATES.split()])
def test_damaged_files(tmp_path, name):
    content, read = sound_files(tmp_path)[name]
    assert survives(tmp_path, name, content, read)
    rng = random.Random(0)
    outcomes = {survives(tmp_path, name, damaged(content, rng), read) for _ in range(60)}
    # An archive's checksums find nearly all damage.
    assert outcomes == {True, False} or name.endswith(".acs")
