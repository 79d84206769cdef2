"""The page of `compare`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cytosift._util.names import listing
from cytosift._util.sampling import evenly_spaced
from cytosift.cohort.groups import group_labels
from cytosift.plot import comparing as plot
from cytosift.plot.axis import Axis
from cytosift.plot.events import draw_histograms
from cytosift.plot.style import legend, palette
from cytosift.report.gallery import flag_blocks, flagged_samples
from cytosift.report.page import Page, Picture, Section, picture
from cytosift.report.tables import table
from cytosift.similarity.comparison import BATCH, Comparison
from cytosift.similarity.difference import Difference

_MOST_CONTRASTS, _MOST_HISTOGRAMS, _MOST_CURVES, _MOST_COLUMNS = 4, 6, 60, 4
_CURVE_EVENTS, _TELLING_AUC = 10_000, 0.7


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
    pictures = [
        picture(partial(plot.divergence_matrix, comparison, column), "Divergences", (7.4, 4.8))
    ]
    if len(auc):
        pictures.append(picture(partial(plot.roc, comparison), "ROC curves", (4.9, 4.8)))
    summary = [note, pictures, *[table(auc)] * bool(len(auc))]

    shown = ["sample", "events", BATCH, "nearest", "divergence", *auc["column"][:_MOST_COLUMNS]]
    sections = [
        Section("Samples", [table(samples[[*shown, "review"]])]),
        Section("Differences", _differences(found)),
        Section("Histograms", _histograms(comparison, column, found)),
    ]
    return Page("Comparison of samples", facts, summary, flag_blocks(comparison.flags), sections)


def _differences(found: Sequence[Difference]) -> list[Any]:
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
        pictures = [picture(partial(plot.marker_ranks, one), f"Markers of {title}", (4.1, 3.7))]
        pictures += [
            picture(partial(plot.difference, one, pair), f"Gain and loss of {title}", (4.1, 3.7))
            for pair in (None, *second)
        ]
        blocks += [f"{title}: {one.distance:.3f}, mostly in {listing(top[:3])}.", pictures]
    return blocks


def _histograms(comparison: Comparison, by: str | None, found: Sequence[Difference]) -> list[Any]:
    preparation, count = comparison.common.preparation, len(comparison.samples)
    scores = pd.concat(one.markers for one in found).groupby("marker")["score"].sum()
    markers = scores.sort_values(ascending=False, kind="stable").index[:_MOST_HISTOGRAMS]
    labels = group_labels(comparison.samples, by or "sample")
    chosen = comparison.order[evenly_spaced(count, _MOST_CURVES)]
    subsamples, colors = comparison.subsamples(chosen, _CURVE_EVENTS), palette(labels)
    pooled = np.concatenate([subsample[:1000] for subsample in subsamples])

    def draw(marker: str, ax: Axes) -> None:
        axis = Axis.around(preparation, marker, pooled)
        draw_histograms(ax, axis, subsamples, [colors[label] for label in labels[chosen]])
        legend(ax, colors, by)

    pictures: list[Picture] = [
        picture(partial(draw, m), f"Histograms of {m}", (6.2, 3)) for m in markers
    ]
    note = "The markers that differ most, with a curve per sample"
    return [f"{note} for {len(chosen)} of them." if len(chosen) < count else f"{note}.", pictures]
