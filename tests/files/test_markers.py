"""Matching markers across panels that change."""

import numpy as np
import pytest

import cytosift as cs
from cytosift.data.header import Header
from cytosift.errors import MarkerError
from cytosift.gates import Dimension, Gate, GateTree, Rectangle
from cytosift.prepare.markers import required_markers, shared_markers
from cytosift.prepare.preparation import Preparation

pytestmark = pytest.mark.filterwarnings("ignore::cytosift.CytosiftWarning")


def drawn_on(markers):
    dimensions = tuple(Dimension(marker, marker) for marker in markers)
    return Gate("P", ("P",), dimensions, Rectangle(((0, 1),) * len(markers)))


def panel(text, drawn=None):
    """From "detector=marker,detector"; `drawn` are the markers of its gate "P"."""
    pairs = [item.partition("=") for item in text.split(",")]
    gates = {"populations": ("P",), "gate_tree": GateTree([drawn_on(drawn)])} if drawn else {}
    return Header("a", tuple(p[0] for p in pairs), tuple(p[2] or p[0] for p in pairs), 1, **gates)


def columns(trained, new, **options):
    """The columns of `new` that a model of `trained` takes."""
    header = panel(new)
    sample = cs.Sample.from_header(header, np.arange(len(header.channels))[None])
    plan = Preparation.plan(map(panel, trained), **options)
    return Preparation.from_state(plan.state()).apply(sample)[0].tolist()


@pytest.mark.parametrize(
    ("trained", "new", "expected"),
    [
        ("A=CD4,B=CD8", "A= cd8 ,B=cd4", [1, 0]),
        ("A=CD4,B=CD8", "X=CD19,Y=CD8,Z=CD4", [2, 1]),
        ("A=CD4,B=CD8", "B,A", [1, 0]),
        ("A,B", "B=CD8,A=CD4", [1, 0]),
        ("A=CD3,B=Foxp3-IgM", "B=Foxp3,A=CD3-IgD", [1, 0]),
        ("530/30-A,PE-A", "FJComp-PE-A,Comp-530_30-A", [1, 0]),
        ("A=IFNg,B=TNF-alpha", "A=IFN-g,B=TNFα", [0, 1]),  # noqa: RUF001
        ("A=IFN-γ,B=HLA-DR", "A=HLADR,C=IFN gamma", [1, 0]),  # noqa: RUF001
        ("A=IL2", "A=IL-2 PE", [0]),
        ("FITC-A,PE-A", "PE.A,FITC.A", [1, 0]),
        ("A=l/d", "B=CD4,C=L_D", [1]),
        ("PE-A=CD4", "PE-A=CD4,Comp-PE-A=CD4", [1]),
        ("PE-A=CD4", "PE-H=CD4,PE-A=CD4", [1]),
        ("PE-A=CD4,PE-H=CD4", "PE-H=CD4,PE-A=CD4", [1, 0]),
        ("Time,A=CD4,Event #", "A=CD4", [0]),
    ],
)
def test_markers_are_found_by_name(trained, new, expected):
    assert columns([trained], new) == expected


@pytest.mark.parametrize(
    ("trained", "new", "cause"),
    [
        ("A=CD4", "A=CD45", r"no marker CD4\. It has CD45 \(A\)"),
        ("A=CD45", "A=CD45.1", "no marker CD45"),
        ("A=IFNg", "A=IFN-a", "no marker IFNg"),
        ("A=CD11", "A=CD1-1", "no marker CD11"),
        ("A=CD3", "B=CD3-IgD", "no marker CD3"),
        ("CD4,CD8", "x0,x1", "no marker CD4, CD8"),
        ("A=CD4", "A=CD4,B=CD4", r"could be CD4: CD4 \(A\), CD4 \(B\)"),
        ("A=CD4,B", "B=CD4", "could be CD4 or B"),
    ],
)
def test_missing_and_ambiguous_markers_list_the_candidates(trained, new, cause):
    with pytest.raises(MarkerError, match=cause):
        columns([trained], new)


def test_chosen_markers_may_be_detectors_or_time_but_not_ambiguous():
    tube = "Time,FSC-A=FSC,FSC-H=FSC,PE-A=CD4"
    assert columns([tube], tube, markers=["pe-a", "TIME", "FSC-H"]) == [3, 0, 2]
    with pytest.raises(MarkerError, match="several channels that could be FSC"):
        columns([tube], tube, markers=["FSC"])


def test_every_loose_match_and_every_omission_is_said():
    headers = [panel("A=CD3,B=CD4,C=CD19"), panel("A=CD3-IgD,B")]
    with pytest.warns(cs.CytosiftWarning) as said:
        assert Preparation.plan(headers).markers == ("CD3", "CD4")
    endings = sorted(str(note.message).rpartition(": ")[2] for note in said)
    assert endings == ["B as CD4.", "CD19.", "CD3-IgD as CD3."]


def test_a_detector_that_held_two_markers_is_no_marker():
    assert shared_markers([panel("A=CD4,B=CD3"), panel("A=CD8,B=CD3"), panel("A,B")]) == ("CD3",)


def test_a_marker_that_a_gate_is_drawn_on_is_never_dropped():
    headers = [panel("A=CD25,B=Foxp3", ("CD25", "Foxp3")), panel("A=CD25,C=FP3", ("CD25", "FP3"))]
    assert shared_markers(headers) == ("CD25",)
    with pytest.raises(MarkerError, match="no marker Foxp3"):
        shared_markers(headers, required=required_markers(headers, "P"))


def test_unless_the_files_that_lack_it_were_gated_on_shared_markers():
    headers = [panel("A=CD3,B=CD8,C=CD45", ("CD3", "CD45")), panel("A=CD3,B=CD8", ("CD3", "CD8"))]
    assert required_markers(headers, "P") == ("CD3", "CD8")


def test_a_marker_that_one_file_respells_is_kept():
    headers = [panel("A=IFNg,B=CD4"), panel("A=IFN-g,B=CD4"), panel("C=IFN-gamma,B=CD4")]
    assert shared_markers(headers) == ("IFNg", "CD4")


def test_a_cohorts_markers_are_found_in_any_part_of_it():
    tubes = ["A=CD3,B=Foxp3", "A=CD3-IgD,B=Foxp3-IgM", "A=CD3 BUV395,B=FoxP3"]
    names = shared_markers(map(panel, tubes))
    for trained in tubes:
        assert [columns([trained], new, markers=names) for new in tubes] == [[0, 1]] * 3


def test_one_file_of_another_panel_does_not_leave_scatter_alone():
    headers = [panel("FSC-A,A=CD3,B=CD4")] * 2 + [panel("FSC-A,A=CD14,B=CD19")]
    with pytest.raises(MarkerError, match="another panel is in Sample 'a'"):
        shared_markers(headers)
