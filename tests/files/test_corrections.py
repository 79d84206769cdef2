import json

import numpy as np
import pytest

from cytosift.errors import FileError, GateError
from cytosift.gates import Logicle, Rectangle
from cytosift.io.corrections import read_corrections

AXIS = {"marker": "CD4", "detector": "B", "compensation": 0, "transform": {"kind": "logicle"}}
BOX = {"type": "rectangle", "bounds": [[100, None], [None, 2.5e3]]}
GATE = {"name": "CD4/bright", "path": ["CD4", "bright"], "axes": [AXIS, AXIS], "shape": BOX}
MATRIX = {"channels": ["A", "B"], "rows": [[1, 0.25], [0, 1]]}


def text(*gates, copies=1):
    sample = {"sample": "Jörg 1", "events": 50, "gates": gates, "matrices": [MATRIX]}
    content = {"format": "cytosift corrections", "version": 1, "samples": [sample] * copies}
    return json.dumps(content, ensure_ascii=False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_gate_comes_back_whole(tmp_path, encoding):
    (tmp_path / "c.json").write_text(text(GATE), encoding)
    (gate,) = read_corrections(tmp_path / "c.json")["Jörg 1"].gates
    assert gate.path == ("CD4", "bright")
    assert gate.shape == Rectangle(((100, np.inf), (-np.inf, 2500)))
    assert gate.dimensions[0].transform == Logicle()
    assert gate.dimensions[0].compensation.matrix.tolist() == MATRIX["rows"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"shape": {"type": "polygon", "vertices": [[0, 0], [1, 1]]}}, "length >= 3"),
        ({"shape": {"type": "polygon", "vertices": [[0, 0], [1, 1], [0, 0]]}}, "three different"),
        ({"shape": {"type": "polygon", "vertices": [[0, 0], [1, 1], [2, "x"]]}}, "vertices"),
        ({"shape": {"type": "polygon", "vertices": [[0, 0], [1, 1], [2, np.nan]]}}, "finite"),
        ({"shape": {**BOX, "bounds": [[9, 1], [0, 1]]}}, "lower bound"),
        ({"shape": {**BOX, "bounds": [[0, 1]]}}, "number of its axes"),
        ({"shape": {"type": "star"}}, "star"),
        ({"insde": False}, "insde"),
        ({"axes": [AXIS, {**AXIS, "compensation": 3}]}, "matrix is missing"),
        ({"axes": [AXIS, {**AXIS, "transform": {"kind": "log", "decades": -1}}]}, "log axis"),
    ],
)
def test_a_broken_gate_is_named(tmp_path, change, cause):
    (tmp_path / "c.json").write_text(text(GATE | change), "utf-8")
    with pytest.raises(GateError, match=f"c.json.*'CD4/bright' of sample 'Jörg 1'.*{cause}"):
        read_corrections(tmp_path / "c.json")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (text(GATE)[:-20], "cannot be read"),
        ("[" * 100_000, "cannot be read"),
        ('{"a": 1}', "holds no corrections"),
        (text(GATE).replace('"version": 1', '"version": 2'), "Upgrade"),
        (text(GATE, GATE), "listed twice"),
        (text(GATE, copies=2), "listed twice"),
    ],
    ids=range(6),
)
def test_another_or_a_damaged_file_is_refused(tmp_path, content, cause):
    (tmp_path / "c.json").write_text(content, "utf-8")
    with pytest.raises((FileError, GateError), match=f"c.json.*{cause}"):
        read_corrections(tmp_path / "c.json")
