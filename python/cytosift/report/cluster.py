"""The page of `cluster`, and of `predict` with a clustering."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from cytosift._parallel.mapping import map_samples
from cytosift._util.names import counted
from cytosift._util.sampling import evenly_spaced
from cytosift.clustering.clusterer import Clusterer
from cytosift.clustering.model import ClusterModel
from cytosift.cohort.entry import Entry
from cytosift.io.tables.results import Row
from cytosift.plot.cluster_events import MEMBER_DOTS, Dots
from cytosift.plot.cluster_layout import BinMap, Heatmap, Reachability, cluster_colors, title
from cytosift.plot.colors import BLUE, DISC, PALE
from cytosift.plot.text import brief
from cytosift.report.chart import Chart, ChartAxis
from cytosift.report.gallery import Galleries
from cytosift.report.page import Page, Section
from cytosift.report.predict import count_plots, overview
from cytosift.report.sample_plots import overlay_plot
from cytosift.report.tables import by_population, groupings, table

_SPREAD_FILES, _MOST_FILES = 6, 12
_DOTS, _ENOUGH_EVENTS = 5_000, 50
_MOST_PICTURES = 48
# In pixels.
_CELL_WIDTH, _CELL_HEIGHT, _TREE, _MAP = 30, 20, 70, 600
_VIRIDIS = ("#440154", "#414487", "#2a788e", "#22a884", "#7ad151", "#fde725")
_COLUMNS = ["sample", "population", "count", "percent", "percent_of_parent", "events"]


def cluster_page(estimator: Clusterer, given: Sequence[Row], entries: Sequence[Entry]) -> Page:
    # Metadata under the name of a prediction's column must not be read as that.
    own = {"detection_limit": "metadata_detection_limit"}
    counts = [{own.get(key, key): value for key, value in row.items()} for row in given]
    model, by = estimator.model_, groupings(counts, "review", "percent")
    facts: dict[str, int | str] = {
        "samples": len(entries),
        "events": sum({row["sample"]: row["events"] for row in counts}.values()),
        "markers": len(model.preparation.markers),
        "clusters": len(model.names),
        "clusters flagged": sum(flag is not None for flag in model.flags),
    }
    within = f" They lie within {model.parent.name}." if model.parent.name else ""
    summary = [
        f"Clusters are numbered by size, and mean the same in every sample.{within} The numbers "
        "are medians as measured, and the colours span each marker's range.",
        [_heatmap(model)] if model.names else [],
        "To name or merge clusters, edit the name column of clusters.csv and give it to --names.",
        table(model.rows(), columns=["cluster", "name", "phenotype", "percent", "review"]),
    ]
    tables = [table(counts, columns=[*_COLUMNS, *by, "review"])]
    if len(entries) > 1:
        tables.insert(0, table(overview(counts)))
    galleries = Galleries()
    sections = [
        Section("Clusters", _each_cluster(model, counts, entries, galleries)),
        Section("Counts", tables),
        Section("Plots", [*_bins(estimator), *(count_plots(counts, by) if by else ())]),
    ]
    return Page("Clusters", facts, summary, _misfits(model, counts), sections, galleries)


def _misfits(model: ClusterModel, counts: Sequence[Row]) -> list[object]:
    """A row per reason that is a sample's own, and not a cluster's."""
    of_clusters = {flag.text for flag in model.flags if flag}
    found: dict[tuple[str, str], list[str]] = {}
    for row in counts:
        if row["review"] and row["review"] not in of_clusters:
            found.setdefault((row["sample"], row["review"]), []).append(row["population"])
    rows = [
        {
            "sample": sample,
            "review": text,
            "in": names[0] if len(names) == 1 else counted(len(names), "cluster"),
        }
        for (sample, text), names in found.items()
    ]
    return [table(rows)] if rows else []


def _each_cluster(
    model: ClusterModel, counts: Sequence[Row], entries: Sequence[Entry], galleries: Galleries
) -> list[object]:
    # A spread of the samples, and the richest in each cluster that those hardly have.
    chosen = {entries[i].name for i in evenly_spaced(len(entries), _SPREAD_FILES)}
    for rows in by_population(counts).values():
        seen = sum(row["count"] for row in rows if row["sample"] in chosen)
        if seen < _ENOUGH_EVENTS and len(chosen) < _MOST_FILES:
            chosen.add(max(rows, key=lambda row: row["count"])["sample"])
    read = [entry for entry in entries if entry.name in chosen]
    parts = map_samples(partial(_dots, model, len(read)), read, "Drawing")
    dots = Dots(*map(np.concatenate, zip(*parts, strict=True)))
    if not len(dots.events):
        return ["There are no events to draw."]
    pictures, percents = [], model.percents
    for k in range(min(len(model.names), _MOST_PICTURES)):
        (plane, members, others), name = dots.split(model, [k]), title(model, k, 60)
        plot = overlay_plot(name, plane, others, {BLUE: members})
        caption = f"{percents[k]:.2g}%" + ("" if len(members) else ", with no events here")
        pictures.append(galleries.add_single(plot, name, caption))
    note = (
        f"Each cluster is drawn in blue, in the two markers that set it apart best, with events "
        f"from {counted(len(read), 'sample')}{' after aligning' if model.reference else ''}. "
        "Large groups of events are thinned, so read the shapes and not the number of dots."
    )
    if len(pictures) < len(model.names):
        note += f" The {len(pictures)} largest are drawn."
    return [note, pictures]


def _dots(model: ClusterModel, files: int, entry: Entry) -> Dots:
    sample = entry.load(gates=model.parent.needs_gates)
    return Dots.of(model, sample, _DOTS // files, MEMBER_DOTS // files, aligned=True)


def _bins(estimator: Clusterer) -> list[object]:
    return [
        "The map: a dot is a bin of like events, and a disc is a cluster. Like clusters lie near "
        "each other, and lines join the nearest.",
        [_map(estimator.model_, drawn)] if (drawn := BinMap.of(estimator.model_)) else [],
        "The reachability plot: each valley is a dense region, and each peak a gap between two.",
        [_reachability(estimator.model_, estimator.eps_)],
    ]


def _heatmap(model: ClusterModel) -> Chart:
    titles, levels, numbers, links = Heatmap.of(model)
    rows, columns = levels.shape
    across = ChartAxis.categories("", model.preparation.markers, 20)
    up = ChartAxis.categories("", titles[::-1], 64)
    width = columns * (_CELL_WIDTH if numbers else _CELL_HEIGHT)
    chart = Chart("Each cluster's markers", width, rows * _CELL_HEIGHT, across, up)
    chart.has_frame, chart.right = False, _TREE + 8
    chart.image(levels, _VIRIDIS, "low", "high")
    for i, j, median in numbers:
        look = "cell" if levels[i, j] > 0.6 else "cell on-dark"
        chart.text((j + 0.5) / columns, 1 - (i + 0.5) / rows, brief(median), look)
    chart.lines(links * [_TREE / width, -1 / rows] + [1 + 3 / width, 1 - 0.5 / rows])
    return chart


def _map(model: ClusterModel, drawn: BinMap) -> Chart:
    low, size = drawn.corners[0], np.ptp(drawn.corners, axis=0)
    unit = _MAP / size.max()
    width, height = (round(side * unit) for side in size.tolist())
    chart = Chart("Map of the bins", width, height, has_frame=False)
    chart.lines((drawn.links - low) / size, PALE, 1.5)
    for (x, y), radius in zip((drawn.centres - low) / size, drawn.radii * unit, strict=True):
        chart.dots(x, y, PALE, round(2 * radius) + 2)
        chart.dots(x, y, DISC, round(2 * radius))
    (x, y), colors = ((drawn.places - low) / size).T, cluster_colors(model)
    widths = np.sqrt(drawn.areas).round().astype(int)
    for k, dot in dict.fromkeys(zip(drawn.labels.tolist(), widths.tolist(), strict=True)):
        own = (drawn.labels == k) & (widths == dot)
        chart.dots(x[own], y[own], colors[k], dot)
    for k, (x, y) in enumerate((drawn.centres + drawn.radii[:, None] * [0, 1] - low) / size):
        chart.text(x, y, str(k), "tag")
    return chart


def _reachability(model: ClusterModel, eps: float | None) -> Chart:
    heights, labels, top, bins = Reachability.of(model, eps)
    axes = (
        ChartAxis.linear("Bins, in OPTICS order", bins, min(bins, 10)),
        ChartAxis.linear("Reachability", top),
    )
    chart, edges = Chart("Reachability plot", 1080, 170, *axes), np.linspace(0, 1, len(heights) + 1)
    colors = np.array(cluster_colors(model))[labels]
    for color in dict.fromkeys(colors.tolist()):
        own = colors == color
        chart.boxes(edges[:-1][own], 0, edges[1:][own], heights[own] / top, color)
    if eps is not None:
        chart.lines([[(0, eps / top), (1, eps / top)]], dashed=True)
    return chart
