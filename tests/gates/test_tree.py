"""The gate tree as users hold it. The core's tests check each shape event by event."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal

import cytosift as cs
from cytosift.errors import GateError, MarkerError, UnknownGateError
from cytosift.gates import (
    Boolean,
    Dimension,
    Gate,
    GateTree,
    Membership,
    Quadrant,
    Ratio,
    Rectangle,
)

EVENTS = np.random.default_rng(0).integers(1, 100, (1000, 2)).astype(np.float32)
A, B = EVENTS.T
SAMPLE = cs.Sample(EVENTS, ["CD3", "CD4"])
CD3, CD4 = Dimension("CD3", "FL1"), Dimension("CD4", "FL2")
T = Gate("T", ("T",), (CD3,), Rectangle(((50, np.inf),)))
HELPER = Gate("Th", ("T", "Th"), (CD4,), Rectangle(((20, 60),)))


def test_gates_come_in_any_order_and_are_found_by_name_or_path():
    tree = GateTree([HELPER, T])
    assert tree["th"] is tree["T", "Th"] is HELPER and tree.parents == {"Th": "T"}
    expected = {"Th": (A >= 50) & (B >= 20) & (B < 60), "T": A >= 50}
    assert_equal(tree.apply(SAMPLE), expected)
    assert_equal(tree.apply(pd.DataFrame({"CD4": B, "CD3": A})), expected)


def test_replace_leaves_the_tree_as_it_was():
    tree = GateTree([T, HELPER])
    assert_equal(
        tree.replace("T", inside=False).apply(SAMPLE)["Th"], (A < 50) & (B >= 20) & (B < 60)
    )
    assert tree == GateTree([HELPER, T]) != tree.replace("T", inside=False)


def test_quadrants_share_out_their_parent_even_on_the_dividers():
    for curly in False, True:
        sides = [(x, y) for x in (False, True) for y in (False, True)]
        quadrants = (
            Gate(str(above), ("T", str(above)), (CD3, CD4), Quadrant((70, 40), above, curly))
            for above in sides
        )
        masks = GateTree([T, *quadrants]).apply(SAMPLE)
        assert_equal(sum(masks[str(above)].astype(int) for above in sides), masks["T"])


def test_booleans_helpers_masks_and_ratios():
    odd = Gate("odd", ("odd",), (), Membership.of(A % 2 == 1), helper=True)
    either = Gate("either", ("either",), (), Boolean("or", (("odd",),), (("T",),)))
    over = Dimension("CD3", "FL1", ratio=Ratio("CD4", 2, 1, -3))
    ratio = Gate("ratio", ("ratio",), (over,), Rectangle(((1.01, np.inf),)))
    tree = GateTree([either, odd, T, ratio])
    expected = {
        "T": A >= 50,
        "either": (A % 2 == 1) | (A < 50),
        "ratio": 2 * (A - 1) / (B + 3) > 1.01,
    }
    assert_equal(tree.apply(SAMPLE), expected)
    with pytest.raises(GateError, match="events of another sample"):
        tree.apply(cs.Sample(EVENTS[:9], ["CD3", "CD4"]))


def test_what_is_missing_is_an_error():
    with pytest.raises(UnknownGateError, match=r"no gate 'B'\. There are T"):
        GateTree([T])["B"]
    with pytest.raises(UnknownGateError, match=r"no gate 'B'\. It has T"):
        cs.Sample(EVENTS, gates={"T": A > 3}).gate("B")
    with pytest.raises(MarkerError, match="no one channel for CD3"):
        GateTree([T]).apply(cs.Sample(EVENTS, ["CD8", "CD4"]))
    circle = Gate("x", ("x",), (), Boolean("and", (("x",),)))
    for gates, cause in (
        ([HELPER], "not in the tree"),
        ([T, T], "Several"),
        ([circle], "each other"),
    ):
        with pytest.raises(GateError, match=cause):
            GateTree(gates)
