import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import cytosift as cs
from cytosift import _core, gates, plot
from cytosift.errors import GateError, MarkerError, ModelError, SettingError
from cytosift.gates.density import cells_of, densities

MARKERS = ["noise", "CD4", r"$\bad{$", "IL2", "more noise"]


def sample(k):
    """Instrument values. The rare cells are the CD4+ cells that are also high in IL2."""
    rng = np.random.default_rng(k)
    X, rows = rng.normal(0, 0.4, (6_000, 5)), np.arange(6_000)
    X[:2_000, 1] += 4
    X[3_000:, 2] += 4
    X[(rows < 40 + 10 * k) | (abs(rows - 3_000) < 500), 3] += 4
    X[:, 4] += k % 2
    masks = {"rare": rows < 40 + 10 * k, "CD4": rows < 2_000}
    return cs.Sample(150 * np.sinh(X), MARKERS, masks, f"s{k}", {"lab": "_ab"[k % 2 :]})


SAMPLES = [sample(k) for k in range(4)]


@pytest.fixture
def ax():
    """Whatever is drawn must also render."""
    figure = Figure()
    yield figure.add_subplot()
    FigureCanvasAgg(figure).draw()


@pytest.fixture(scope="module")
def model():
    return cs.GateEnsemble(transform=150).fit(SAMPLES)


@pytest.fixture(scope="module")
def counts(model):
    return pd.concat([model.predict(one).counts for one in SAMPLES])


@pytest.fixture(scope="module")
def comparison():
    return cs.compare(SAMPLES, transform=150)


def dots(ax, layer):
    return np.asarray(ax.collections[layer].get_offsets())


def texts(labels):
    return [label.get_text() for label in labels]


def test_axes_are_in_the_instruments_units_and_spaced_by_the_transform(ax):
    one = SAMPLES[0]
    assert plot.density(one, "cd4", "IL2", {"rare": one.gates["rare"]}, transform=150, ax=ax) is ax
    np.testing.assert_allclose(np.sort(dots(ax, 1)[:, 0]), np.sort(one.events[:40, 1]), rtol=1e-4)
    ticks = dict(zip(texts(ax.get_xticklabels()), ax.get_xticks(), strict=True))
    assert ticks == pytest.approx({"0": 0, "10³": 1_000, "10⁴": 10_000}, abs=1e-6)
    pixels = ax.transData.transform([(150 * np.sinh(step), 0) for step in (0, 2, 4)])[:, 0]
    assert pixels[2] - pixels[1] == pytest.approx(pixels[1] - pixels[0])


def test_histograms_have_a_curve_per_sample_in_its_labs_colour(ax):
    plot.histograms(SAMPLES, "more noise", by="LAB", transform=150, ax=ax)
    peaks = [curve[curve[:, 1].argmax(), 0] for curve in ax.collections[0].get_segments()]
    assert peaks == pytest.approx(150 * np.sinh([0, 1, 0, 1]), abs=45)
    colors = ax.collections[0].get_colors().tolist()
    assert colors[0] == colors[2] != colors[1]
    assert [text.strip() for text in texts(ax.get_legend().texts)] == ["_ab", "ab"]


def test_a_population_is_drawn_in_its_gates_markers_among_its_neighbours(model, ax):
    assert set(plot.best_pairs(model, SAMPLES[0], "rare")[0]) == {"CD4", "IL2"}
    plot.population(model, SAMPLES[0], "rare", ("IL2", "noise"), ax=ax)
    others, called = dots(ax, 0), dots(ax, 2)
    assert len(called) == model.predict(SAMPLES[0]).masks["rare"].sum() > 30
    # The thousand CD4- cells that are as high in IL2 would bury it.
    assert len(others) > 1_500 and (others[:, 0] > 1_000).sum() < 10


def test_counts_by_group_and_hollow_below_the_detection_limit(counts, ax):
    plot.counts(counts.assign(detection_limit=45), "rare", by="lab", value="count", ax=ax)
    assert dots(ax, 0)[:, 1].tolist() == [50, 60, 70]
    assert dots(ax, 0)[:, 0].round().tolist() == [1, 0, 1]
    assert dots(ax, 1)[:, 1].tolist() == [40]


def test_count_pairs_match_rows_by_sample(counts, ax):
    plot.count_pairs(counts[::-1][1:], "rare", "CD4", by="lab", ax=ax)
    wide = counts.pivot(index="sample", columns="population", values="count")
    assert sorted(dots(ax, 0).tolist()) == wide[["rare", "CD4"]][:3].to_numpy().tolist()


def test_validation_figures(ax):
    check = cs.cross_validate(cs.GateEnsemble(["rare"], transform=150), SAMPLES, by="lab")
    plot.agreement(check, "rare", ax=ax)
    np.testing.assert_array_equal(dots(ax, 1), check.table[["true", "predicted"]])
    ax.clear()
    plot.scores(check, "rare", by="lab", ax=ax)
    np.testing.assert_array_equal(dots(ax, 0)[:, 1], check.table["f1"])


def test_comparison_figures(comparison, ax):
    plot.sorted_divergence(comparison, "s0", by="lab", ax=ax)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), np.sort(comparison.divergences["s0"])[1:])
    assert dots(ax, 0)[:, 0].tolist() == [1]
    ax.clear()
    assert texts(plot.roc(comparison, "lab", ax=ax).get_legend().texts) == ["lab, AUC 1.00"]
    ax.clear()
    names = texts(plot.divergence_matrix(comparison, "lab", ax=ax).get_yticklabels())
    np.testing.assert_array_equal(
        ax.images[0].get_array(), comparison.divergences.loc[names, names]
    )


def test_gain_and_loss_lie_on_either_side_of_a_shift(comparison, ax):
    found = comparison.difference("ab", by="lab")
    assert texts(plot.marker_ranks(found, ax=ax).get_yticklabels())[0] == "more noise"
    ax.clear()
    assert plot.difference(found, ax=ax).get_xlabel() == "more noise"
    red, _, blue, _ = ax.collections[1].get_facecolors().T
    across = dots(ax, 1)[:, 0]
    assert np.median(across[red > blue]) > 140 > 30 > np.median(across[red < blue])


def test_wrong_names_get_the_choices(model, counts, comparison, ax):
    for error, call in [
        (MarkerError, lambda: plot.density(SAMPLES[0], "CD4", "CD99", ax=ax)),
        (MarkerError, lambda: plot.population(model, SAMPLES[0], "rare", ("CD4", "CD99"), ax=ax)),
        (GateError, lambda: plot.counts(counts, "CD99", ax=ax)),
        (SettingError, lambda: plot.counts(counts, "rare", by="CD99", ax=ax)),
        (SettingError, lambda: plot.sorted_divergence(comparison, "CD99", ax=ax)),
    ]:
        with pytest.raises(error, match="CD99"):
            call()
    with pytest.raises(ModelError):
        plot.heatmap(cs.Floptics(), ax=ax)


@pytest.mark.parametrize(
    "scale",
    [gates.Linear(-1e3, 1e3), gates.Linear(5e3, 5.1e3), gates.Log(), gates.Logicle(), gates.Biex()],
)
def test_densities_are_the_parents_events_on_flowjos_grid(scale):
    # Enough events for several threads, some of them exactly on the edges of channels.
    values = (100 * np.sinh(np.random.default_rng(0).normal(2, 3, (300_001, 2)))).round()
    axes = tuple(gates.Dimension(marker, marker, None, scale) for marker in "AB")
    top = gates.Gate("top", ("top",), axes[:1], gates.Rectangle(((-50, np.inf),)))
    child = gates.Gate("child", ("top", "child"), axes, gates.Rectangle(((0, 9e3), (0, 9e3))))
    _, found = densities(cs.Sample(values, ["A", "B"]), gates.GateTree([top, child]))
    parent = values[values[:, 0] >= -50].astype(np.float32)
    half = 0 if isinstance(scale, gates.Biex) else 0.5
    channels = np.floor(scale.forward(parent) * 256 + half).clip(0, 255)
    x, y, counts = cells_of(found.parent)
    np.testing.assert_array_equal(
        np.histogram2d(x, y, np.arange(257), weights=counts)[0],
        np.histogram2d(*channels.T, np.arange(257))[0],
    )
    assert found.events == len(parent)


def test_many_plots_are_counted_a_few_at_a_time(monkeypatch):
    sample = cs.Sample(np.arange(200.0)[:, None], ["A"])
    axis = (gates.Dimension("A", "A", None, gates.Linear(0, 256)),)
    paths = [("g",) * depth for depth in range(1, 41)]
    tree = gates.GateTree(
        gates.Gate(str(k), path, axis, gates.Rectangle(((k, np.inf),)))
        for k, path in enumerate(paths, 1)
    )
    passes, count = [], _core.gate_histograms
    monkeypatch.setattr(_core, "gate_histograms", lambda *a: passes.append(len(a[-1])) or count(*a))
    shown = [cells_of(density.parent)[0].tolist() for density in densities(sample, tree)]
    assert shown == [list(range(k, 200)) for k in range(40)] and passes == [32, 8]


def test_a_gate_is_drawn_on_its_own_axes_with_its_percent_of_parent(ax):
    tube = cs.datasets.cytokine_tube(1, "SEB", events=5_000).sample
    tree = tube.gate_tree
    assert plot.gate(tube, tree, "cd4", ax=ax) is ax
    assert (ax.get_xlabel(), ax.get_ylabel()) == tree["CD4"].markers
    parent = tube.gates["CD3"].sum()
    assert ax.get_title() == f"CD3, n = {parent:,}"
    assert f"CD4\n{100 * tube.gates['CD4'].sum() / parent:.1f}%" in texts(ax.texts)
    ax.set_xlim(100, 1e5)
    drawn = ax.patches[0].get_verts()[:-1]
    np.testing.assert_allclose(drawn, ax.transData.transform(tree["CD4"].shape.vertices), atol=0.01)

    figure = plot.strategy(tube, tree)
    pyplot.close(figure)
    labelled = [text.partition("\n")[0] for panel in figure.axes for text in texts(panel.texts)]
    assert sorted(labelled) == sorted(gate.path[-1] for gate in tree.values())


def test_a_gate_without_a_shape_is_shown_by_its_events(ax):
    one = SAMPLES[0]
    shape = gates.Membership.of(one.gates["rare"])
    step = gates.Gate("step", ("step",), (), shape, helper=True)
    tree = gates.GateTree([step, gates.Gate("rare", ("step", "rare"), (), shape)])
    assert texts(plot.gate(one, tree, "rare", ax=ax).texts) == ["rare\n0.667%"]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("CD4", "IL2")
    values = ax.transData.inverted().transform(
        ax.collections[1].get_offset_transform().transform(dots(ax, 1))
    )
    assert 30 < len(values) <= 40 and values.min() > 1_000
    with pytest.raises(GateError, match="no gates to draw"):
        plot.gate(one, one.gate_tree, "rare")
