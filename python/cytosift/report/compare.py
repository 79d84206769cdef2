"""The page of `compare`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cytosift._util.names import listing
from cytosift._util.sampling import evenly_spaced
from cytosift.cohort.groups import group_labels
from cytosift.plot.axis import Axis
from cytosift.plot.colors import BLUE, GREY, PALE, RED, opacity, palette
from cytosift.plot.comparison_layout import (
    DIVERGENCE,
    MOST_MARKERS,
    Matrix,
    changed_events,
    roc_curves,
)
from cytosift.report.chart import Chart, ChartAxis, key_of
from cytosift.report.gallery import Galleries, Tile, flag_blocks, flagged_samples
from cytosift.report.page import Page, Section
from cytosift.report.sample_plots import overlay_plot
from cytosift.report.tables import table
from cytosift.similarity.comparison import BATCH, Comparison
from cytosift.similarity.difference import Difference

_MOST_CONTRASTS, _MOST_HISTOGRAMS, _MOST_CURVES, _MOST_COLUMNS = 4, 6, 60, 4
_CURVE_EVENTS, _TELLING_AUC = 10_000, 0.7
# In pixels.
_SQUARE, _TILE = 380, 270
_BLUES = ("#08306b", "#2171b5", "#6baed6", "#c6dbef", "#f7fbff")


def compare_page(comparison: Comparison, by: str | None, found: Sequence[Difference]) -> Page:
    """`found` has the differences of the groups in `by`, or of the batches or samples."""
    samples, auc = comparison.samples, comparison.auc
    batches = int(comparison.batches.max())
    facts: dict[str, int | str] = {
        "samples": len(samples),
        "flagged for a look": len(flagged_samples(comparison.flags)),
        "markers": len(comparison.common.preparation.markers),
        "batches found": batches if batches > 1 else "none",
    }
    telling = list(auc["column"][auc["auc"] >= _TELLING_AUC])
    column = by or next(iter(telling), BATCH if batches > 1 else None)
    note = "Like samples are side by side, darker is more alike, and each batch is outlined. "
    if telling:
        note += f"Of the metadata, {telling[0]} explains most (AUC {auc['auc'][0]:.2f}). "
    if len(auc):
        note += "An AUC is the chance that a sample is nearer to one of its own group than to one "
        note += "of another: 1 is always, and 0.5 is a coin's toss."
    summary: list[Any] = [note, [_matrix(comparison, column)]]
    if len(auc):
        summary[1].append(_roc(comparison))
        summary.append(table(auc))

    shown = ["sample", "events", BATCH, "nearest", "divergence", *auc["column"][:_MOST_COLUMNS]]
    galleries = Galleries()
    sections = [
        Section("Samples", [table(samples[[*shown, "review"]])]),
        Section("Differences", _differences(found, galleries)),
        Section("Histograms", _histograms(comparison, column, found)),
    ]
    flagged = flag_blocks(comparison.flags)
    return Page("Comparison of samples", facts, summary, flagged, sections, galleries)


def _matrix(comparison: Comparison, by: str | None) -> Chart:
    values, order, names, top, batches = Matrix.of(comparison)
    labels = group_labels(comparison.samples, by or "sample")
    colors, side = palette(labels), max(_SQUARE, 12 * len(names))
    up, key = ChartAxis.categories("", names[::-1], 24), key_of(colors, by)
    chart = Chart("Divergences", side, side, y=up, key=key, has_frame=False, top=24)
    chart.image(values / top, _BLUES, f"{DIVERGENCE}: 0", f"{top:.2g}")
    edges = np.linspace(0, 1, len(order) + 1)
    for first, last in batches:
        a, b = edges[first], edges[last + 1]
        chart.lines([[(a, 1 - a), (b, 1 - a), (b, 1 - b), (a, 1 - b), (a, 1 - a)]], RED, 1.5)
    for label, color in colors.items() if by else ():
        own = labels[order] == label
        chart.boxes(edges[:-1][own], 1 + 5 / side, edges[1:][own], 1 + 19 / side, color)
    return chart


def _roc(comparison: Comparison) -> Chart:
    curves = roc_curves(comparison, None)
    colors = palette(label for label, _ in curves)
    x, y = (ChartAxis.linear(f"{kind} positive rate", 1) for kind in ("False", "True"))
    chart = Chart("ROC curves", _SQUARE, _SQUARE, x, y, key=colors, top=24)
    chart.lines([[(0, 0), (1, 1)]], PALE, dashed=True)
    for label, rates in curves:
        chart.lines([rates.T], colors[label], 2)
    return chart


def _differences(found: Sequence[Difference], galleries: Galleries) -> list[Any]:
    blocks: list[Any] = [
        "A marker's bars show the distance in its own histogram, and what it adds among events "
        "that are alike in all other markers; the second finds a shift within one small "
        "population. Coloured dots are events in regions where one side has clearly more. "
        "Counting noise is allowed for, but variation between a group's samples is not."
    ]
    if len(found) > _MOST_CONTRASTS:
        blocks[0] += f" The {_MOST_CONTRASTS} largest are drawn, and differences.csv has the rest."
    for one in sorted(found, key=lambda one: -one.distance)[:_MOST_CONTRASTS]:
        title = "{} against {}".format(*one.names)
        if not (one.regions["change"] != "").any():
            blocks.append(f"{title}: no region differs by more than counting noise.")
            continue
        top = one.markers[one.markers["score"] >= one.markers["score"][0] / 2]["marker"]
        pairs = [(str(x), str(y)) for x, y in one.pairs[["x", "y"]][:12].to_numpy()]
        # The second picture shares as few markers with the first as it can.
        second = sorted(pairs[1:], key=lambda pair: len({*pair} & {*pairs[0]}))[:1]
        pictures = [_marker_ranks(one), *(_changes(one, p, galleries) for p in (None, *second))]
        blocks += [f"{title}: {one.distance:.3f}, mostly in {listing(top[:3])}.", pictures]
    return blocks


def _marker_ranks(found: Difference) -> Chart:
    markers = found.markers[:MOST_MARKERS]
    bars = markers[["alone", "given_others"]].to_numpy().T
    top, count = max(1.05 * bars.max(), 0.01), len(markers)
    across = ChartAxis.linear(DIVERGENCE, top)
    up = ChartAxis.categories("", list(markers["marker"])[::-1], 20)
    key = {"alone": GREY, "given the others": PALE}
    chart = Chart("Markers of {} against {}".format(*found.names), 260, _TILE, across, up, key=key)
    middles = 1 - (np.arange(count) + 0.5) / count
    for lengths, color, side in zip(bars, key.values(), (1, -1), strict=True):
        chart.boxes(0, middles, lengths / top, middles + side * 0.38 / count, color)
    return chart


def _changes(found: Difference, pair: tuple[str, str] | None, galleries: Galleries) -> Tile:
    plane, events, is_first = changed_events(found, pair)
    layers = {RED: events[is_first], BLUE: events[~is_first]}
    # The fewer go on top, where the others cannot hide them.
    layers = dict(sorted(layers.items(), key=lambda layer: -len(layer[1])))
    plot = overlay_plot("{} against {}".format(*found.names), plane, found.events, layers)
    caption = "Red: more in {}. Blue: more in {}.".format(*found.names)
    return galleries.add_single(plot, "", caption, _TILE)


def _histograms(comparison: Comparison, by: str | None, found: Sequence[Difference]) -> list[Any]:
    preparation, count = comparison.common.preparation, len(comparison.samples)
    scores = pd.concat(one.markers for one in found).groupby("marker")["score"].sum()
    markers = scores.sort_values(ascending=False, kind="stable").index[:_MOST_HISTOGRAMS]
    labels = group_labels(comparison.samples, by or "sample")
    chosen = comparison.order[evenly_spaced(count, _MOST_CURVES)]
    subsamples, colors = comparison.subsamples(chosen, _CURVE_EVENTS), palette(labels)
    pooled = np.concatenate([subsample[:1000] for subsample in subsamples])

    pictures = []
    for marker in markers:
        axis = Axis.around(preparation, marker, pooled)
        curves = np.array([np.column_stack(axis.histogram(events)) for events in subsamples])
        top = 1.05 * curves[..., 1].max()
        x, y = ChartAxis(marker, axis.ticks.labels), ChartAxis.linear("% of events", top)
        chart = Chart(f"Histograms of {marker}", 500, 200, x, y, key=key_of(colors, by or "sample"))
        for curve, label in zip(curves, labels[chosen], strict=True):
            chart.lines([curve / [1, top]], colors[label], 1.2, opacity=opacity(len(curves)))
        pictures.append(chart)
    note = "The markers that differ most, with a curve per sample"
    return [f"{note} for {len(chosen)} of them." if len(chosen) < count else f"{note}.", pictures]
