"""Gates that were drawn side by side do not come to overlap when they are moved."""

import numpy as np
import pytest

import cytosift as cs
from cytosift.gates import Dimension, Gate, GateTree, Logicle, Polygon, Rectangle

AXES = tuple(Dimension(marker, marker, transform=Logicle()) for marker in "AB")
LOW, HIGH, HAIR = -3e3, 2e5, 1.0001


def smear(seed, gains):
    rng = np.random.default_rng(seed)
    spread = rng.normal(2.5, 1.5, (8_000, 2)) + 1.5 * rng.integers(0, 2, (8_000, 1))
    return cs.Sample(100 * np.sinh(spread) * gains, ["A", "B"], name=f"s{seed}")


def junction(x, _):
    """Two polygons along the slanted edge of a third."""
    yield AXES, Polygon(((LOW, LOW), (HIGH, HIGH), (LOW, HIGH)))
    yield AXES, Polygon(((0.9 * LOW, LOW), (HIGH, LOW), (HIGH, x), (HAIR * x, x)))
    yield AXES, Polygon(((1.002 * x, 1.001 * x), (HIGH, 1.001 * x), (HIGH, HIGH / HAIR)))


def mixed(x, y):
    yield AXES[:1], Rectangle(((LOW, x),))
    yield AXES, Polygon(((HAIR * x, LOW), (HIGH, LOW), (HIGH, y), (HAIR * x, y)))
    yield AXES[::-1], Rectangle(((HAIR * y, HIGH), (HAIR * x, HIGH)))


def trained(shapes, files):
    rng = np.random.default_rng(files)
    cohort = [smear(seed, rng.uniform(0.7, 1.4, 2)) for seed in range(files)]
    for sample in cohort:
        drawn = zip("abc", shapes(*rng.uniform(600, 2_000, 2)), strict=True)
        sample.gate_tree = GateTree(Gate(name, (name,), *parts) for name, parts in drawn)
        sample.gates = sample.gate_tree.apply(sample)
    return cs.GateEnsemble().fit(cohort)


@pytest.mark.parametrize("shapes", [junction, mixed])
@pytest.mark.parametrize("files", [1, 3])
def test_neighbours_stay_apart_and_lose_few_events(shapes, files):
    model = trained(shapes, files)
    for gains in (1, 1), (0.4, 1), (2.5, 0.5), (2, 2):
        result = model.predict(new := smear(9, np.array(gains)))
        held = sum(mask.astype(int) for mask in result.gate_tree.apply(new).values())
        assert held.max() == 1
        assert held.mean() > 0.95
        assert held.sum() == result.counts["count"].sum()


def test_tubes_from_a_generator_are_trimmed_too():
    model, tubes = trained(junction, 3), [smear(s, np.array([2.5, 0.5])) for s in range(7, 11)]
    assert model.shared_gates(iter(tubes)) == model.shared_gates(tubes)


@pytest.mark.parametrize("shapes", [junction, mixed])
def test_a_group_shares_its_trimmed_gates(shapes):
    tubes = [smear(seed, np.array([2.5, 0.5])) for seed in range(7, 11)]
    for tube in tubes:
        tube.metadata = {"donor": "D1"}
    results = trained(shapes, 3).predict(tubes, together="donor")
    for result in results:
        assert result.gate_tree == results[0].gate_tree
        assert sum(mask.astype(int) for mask in result.masks.values()).max() == 1


def test_a_group_whose_gates_only_touch_is_read_once():
    class Tubes(list):
        passes = 0

        def __iter__(self):
            self.passes += 1
            return super().__iter__()

    gated, new = (cs.datasets.cytokine_tube(n, "SEB", events=20_000).sample for n in (1, 2))
    tubes = Tubes([new])
    cs.GateEnsemble().fit([gated]).shared_gates(tubes)
    assert tubes.passes == 1
