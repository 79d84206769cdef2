"""FACSDiva experiments, against gates computed by hand and Diva's own counts."""

import numpy as np
import pytest
from numpy.testing import assert_equal

import cytosift as cs
from cytosift.errors import FileError
from cytosift.gates import Logicle
from fcs_files import write
from gate_files import EVENTS, diva, diva_gate, diva_region
from reference_data import shared

A, B = EVENTS.T
MATRIX = np.array([[1, 0.3], [0.1, 1]])
BOX = diva_gate(
    "P1", region=diva_region("RECTANGLE", [(200, 100), (900, 100), (900, 700), (200, 700)])
)
IN_BOX = (A >= 200) & (A < 900) & (B >= 100) & (B < 700)


def read(folder, *gates, events=EVENTS, channels="AB", **options):
    write(folder / "123.fcs", events, list(channels))
    (folder / "study.xml").write_text(diva("123.fcs", len(events), gates, **options))
    return cs.Cohort.open(folder / "study.xml")[0]


def test_each_kind_of_scale_and_the_tubes_matrix(tmp_path):
    log = {"is_x_parameter_log": "true", "is_y_parameter_log": "true"}
    biexponential = log | {"is_x_parameter_scaled": "true", "x_parameter_scale_value": 200}
    sample = read(
        tmp_path,
        BOX,
        diva_gate("P1/P2", region=diva_region("POLYGON", [(0, 0), (5.5, 0), (0, 5.5)]), **log),
        diva_gate("P3", region=diva_region("INTERVAL", [(1500, 0), (4096, 0)]), **biexponential),
        events=EVENTS @ MATRIX,
        inverse=np.linalg.inv(MATRIX),
    )
    scale = Logicle(262144, (4.5 - np.log10(262144 / 200)) / 2, 4.5, 0)
    expected = {
        "P1": IN_BOX,
        "P2": IN_BOX & (A * B < 10**5.5),
        "P3": scale.forward(A) >= 1500 / 4096,
    }
    assert_equal(sample.gates, expected)
    assert (sample.parents, sample.metadata["group"]) == ({"P2": "P1"}, "Blood")
    assert all(100 < mask.sum() < 1900 for mask in expected.values())


def test_booleans_quadrants_and_a_gate_of_an_unknown_kind(tmp_path):
    corners = [(500, 400), (500, 262143), (-100, 262143), (-100, 400)]
    with pytest.warns(cs.CytosiftWarning, match=r"'snap' .* left out: its kind of gate \(SnapTo\)"):
        sample = read(
            tmp_path,
            BOX,
            diva_gate("Q1", region=diva_region("POLYGON", corners), inputs=["crosshair"]),
            diva_gate("both", "AND", inputs=["P1", "Q1"]),
            diva_gate("either", "OR", inputs=["P1", "Q1"]),
            diva_gate("rest", "RestOf", inputs=["P1", "Q1"]),
            diva_gate("snap", "SnapTo"),
        )
    q1 = (A < 500) & (B >= 400)
    expected = {"P1": IN_BOX, "Q1": q1, "both": IN_BOX & q1, "either": IN_BOX | q1}
    assert_equal(sample.gates, expected | {"rest": ~(IN_BOX | q1)})
    assert sample.gate_tree["Q1"].kind == "quadrant"


def test_a_tube_without_gates_has_those_of_the_global_sheet(tmp_path):
    sample = read(tmp_path, sheet=[BOX])
    assert_equal(sample.gates, {"P1": IN_BOX})
    assert sample.gate_tree["P1"].from_template


def test_divas_counts_tell_where_heights_and_widths_are_exchanged(tmp_path):
    region = diva_region("INTERVAL", [(0, 0), (800, 0)], "FSC-H")
    for inside in A < 800, 2 * B < 800:
        gate = diva_gate("P1", region=region, num_events=inside.sum())
        sample = read(tmp_path, gate, events=np.c_[A, 2 * B], channels=["FSC-H", "FSC-W"])
        assert_equal(sample.gates["P1"], inside)


def test_limits(tmp_path):
    deep = [diva_gate("/".join("x" * (i + 1)), "SnapTo") for i in range(101)]
    for gates, cause in (deep, "more than 100 deep"), ([BOX] * 1001, "more than 1,000 gates"):
        with pytest.raises(FileError, match=cause):
            read(tmp_path, *gates)


@pytest.mark.filterwarnings("ignore:.*are left out")
def test_a_real_experiment_gives_divas_counts():
    [found] = cs.run_inspect(shared("gates/diva/PE_2.xml"))
    assert len(found.counts) == 5
    assert found.counts == pytest.approx(found.flowjo_counts, rel=0.005)
