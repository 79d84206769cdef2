"""The page of `cluster`, and of `predict` with a clustering."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from cytosift._parallel.mapping import map_samples
from cytosift._util.arrays import Floats, Labels
from cytosift._util.names import counted
from cytosift._util.sampling import evenly_spaced
from cytosift.clustering.clusterer import Clusterer
from cytosift.cohort.entry import Entry
from cytosift.plot import clustering as plot
from cytosift.report.page import Page, Section, picture
from cytosift.report.predict import count_plots, overview
from cytosift.report.tables import groupings, table

_MOST_READ, _DOTS, _PAIRS = 8, 16_000, 3


def cluster_page(model: Clusterer, counts: pd.DataFrame, entries: Sequence[Entry]) -> Page:
    # Metadata under the names of a prediction's columns must not be read as those.
    counts = counts.rename(columns={c: f"metadata_{c}" for c in ("review", "detection_limit")})
    markers, by = model.preparation_.markers, groupings(counts, "percent", "percent")
    facts = {
        "samples": len(entries),
        "events": int(counts.groupby("sample")["events"].first().sum()),
        "markers": len(markers),
        "clusters": model.n_clusters_,
    }
    rows = min(model.n_clusters_, plot.MOST_CLUSTERS)
    size = min(3.0 + 0.36 * len(markers), 13), 1.6 + 0.22 * rows
    heatmap = picture(partial(plot.heatmap, model), "Each cluster's markers", size)
    summary = ["Clusters are numbered by size, and mean the same in every sample.", [heatmap]]

    read = [entries[i] for i in evenly_spaced(len(entries), _MOST_READ)]
    work = partial(_subsample, model, _DOTS // len(read))
    events, labels = map(np.concatenate, zip(*map_samples(work, read, "Drawing"), strict=True))
    planes = [
        picture(
            partial(plot.draw_clusters, model=model, events=events, labels=labels, pair=pair),
            "Clusters in {} and {}".format(*pair),
            (4.2, 3.9),
        )
        for pair in plot.cluster_pairs(model, _PAIRS)
    ]
    valleys = picture(partial(plot.reachability, model), "Reachability plot", (12.6, 2.6))
    plots = [
        f"{len(events):,} events from {counted(len(read), 'sample')}, in the pairs of "
        "markers that best tell the clusters apart.",
        planes,
        "The reachability plot: each valley is a dense region, and each peak a gap between two.",
        [valleys],
        *(count_plots(counts, by) if by else ()),
    ]
    shown = counts[["sample", "population", "count", "percent", "events", *by]]
    tables = [table(overview(counts))] * (len(entries) > 1) + [table(shown)]
    return Page(
        "Clusters", facts, summary, [], [Section("Counts", tables), Section("Plots", plots)]
    )


def _subsample(model: Clusterer, size: int, entry: Entry) -> tuple[Floats, Labels]:
    return plot.labelled_subsample(model, entry.load(gates=False), size)
