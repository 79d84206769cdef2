"""Each axis against its published equation, solved here by SciPy, and against FlowKit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq

import cytosift as cs
from cytosift.errors import DataError
from cytosift.gates import (
    Arcsinh,
    Biex,
    Dimension,
    Gate,
    GateTree,
    Hyperlog,
    Linear,
    Log,
    Logicle,
    Polygon,
)

VALUES = np.r_[-np.geomspace(3e3, 0.01, 40), 0, np.geomspace(0.01, 2.6e5, 60)]
POSITIONS = np.linspace(0, 1, 41)
LN10 = np.log(10)
SETTINGS = [(262144, 0.5, 4.5, 0), (1000, 1, 4, 1), (1e7, 2, 6, 0), (1e4, 0.1, 4, 0.3)]
AXES = [Linear(-5, 900), Log(3, 5), Arcsinh(1e5, 3, 1), Logicle(), Hyperlog(), Biex()]


def test_linear_log_and_arcsinh():
    assert_allclose(Linear(-100, 900).forward([-100, 0, 400, 1900]), [0, 0.1, 0.5, 2])
    assert_allclose(Log(10, 4).forward([1, 10, 1e3, 0, -5]), [-0.25, 0, 0.5, -np.inf, -np.inf])
    expected = (np.arcsinh(VALUES * np.sinh(4 * LN10) / 1000) + LN10) / (5 * LN10)
    assert_allclose(Arcsinh(1000, 4, 1).forward(VALUES), expected, atol=1e-12)


@pytest.mark.parametrize(("top", "width", "decades", "extra"), SETTINGS)
def test_logicle_is_parks_and_moores(top, width, decades, extra):
    """Their equation, in decades from the position of zero."""
    p = brentq(lambda p: 2 * p * np.log10(p) / (p + 1) - width, 1, 1e3)

    def curve(beyond):
        return np.sign(beyond) * (10 ** abs(beyond) - p**2 * 10 ** (-abs(beyond) / p) + p**2 - 1)

    expected = top * curve(POSITIONS * (decades + extra) - width - extra) / curve(decades - width)
    scale = Logicle(top, width, decades, extra)
    assert_allclose(scale.inverse(POSITIONS), expected, 1e-9, 1e-12 * top)


@pytest.mark.parametrize(("top", "width", "decades", "extra"), SETTINGS)
def test_hyperlog_is_bagwells(top, width, decades, extra):
    def curve(beyond):
        return np.sign(beyond) * (10 ** abs(beyond) - 1 + 10**width * abs(beyond) / width)

    expected = top * curve(POSITIONS * (decades + extra) - width - extra) / curve(decades - width)
    scale = Hyperlog(top, width, decades, extra)
    assert_allclose(scale.inverse(POSITIONS), expected, 1e-9, 1e-12 * top)


@pytest.mark.parametrize("basis", [-10, -100, -1000])
def test_biex_is_a_table_of_a_logicle(basis):
    scale, width = Biex(262144, 4.5, 0, basis), np.log10(-basis) / 2
    assert scale.forward(0) * 4096 == int(4096 * width / 4.5)
    assert_allclose(scale.inverse(scale.forward(0) + np.array([-0.1, 0.1])).sum(), 0, atol=1e-6)
    curve = Logicle(262144, width, 4.5, 0)
    assert_allclose(scale.forward(curve.inverse(POSITIONS)), POSITIONS, atol=0.005)


def test_flowkit_agrees():
    from flowkit import transforms

    values = VALUES[:, None]
    for settings in SETTINGS:
        for ours, theirs in (Logicle, "LogicleTransform"), (Hyperlog, "HyperlogTransform"):
            expected = getattr(transforms, theirs)(*settings).apply(values)
            assert_allclose(ours(*settings).forward(values), expected, atol=1e-9)
    for positive, negative, basis in (4.418539922, 0, -100), (4.5, 1, -10), (5, 0, -1000):
        scale = Biex(262144, positive, negative, basis)
        values = scale.inverse(POSITIONS[1:-1, None])
        theirs = transforms.WSPBiexTransform(negative, basis, positive, 262144).apply(values)
        # FlowKit's table is up to a few of its 4,096 steps from FlowJo's.
        assert_allclose(theirs / 4096, POSITIONS[1:-1, None], atol=1e-3)


@pytest.mark.parametrize("scale", AXES, ids=lambda scale: scale.kind)
def test_inverse_undoes_forward_beyond_the_axis_too(scale):
    positions = np.linspace(-0.3, 1.3, 162).reshape(2, -1)
    values = scale.inverse(positions)
    assert (np.diff(values.ravel()) > 0).all()
    assert_allclose(scale.forward(values), positions, atol=1e-10)
    assert np.isnan(scale.forward(np.nan)) and scale.inverse(np.inf) == np.inf


@pytest.mark.parametrize("scale", AXES, ids=lambda scale: scale.kind)
def test_gates_place_events_as_forward_does(scale):
    """The core places events by a faster approximation, which a diagonal edge shows."""
    along = np.random.default_rng(0).uniform(0.02, 0.98, 3000)
    events = scale.inverse(np.c_[along, along + np.tile([1e-4, -1e-4], 1500)])
    corners = tuple(map(tuple, scale.inverse([(0, 0), (1, 1), (0, 1)])))
    axes = tuple(Dimension(name, name, None, scale) for name in "AB")
    tree = GateTree([Gate("above", ("above",), axes, Polygon(corners))])
    assert tree.apply(cs.Sample(events, [*"AB"]))["above"].tolist() == [True, False] * 1500


@pytest.mark.parametrize(
    "scale",
    [
        Linear(5, 5),
        Log(0, 4),
        Arcsinh(0),
        Logicle(width=-1),
        Hyperlog(width=0),
        Biex(width_basis=1),
    ],
)
def test_parameters_that_make_no_axis_are_refused(scale):
    with pytest.raises(DataError, match=f"a {scale.kind} axis cannot have"):
        scale.forward(1)
