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
from cytosift.io.tables.rows import Row
from cytosift.plot import clustering as plot
from cytosift.plot.cluster_events import Dots, draw_cluster
from cytosift.plot.cluster_map import bin_map
from cytosift.report.page import Page, Section, picture
from cytosift.report.predict import count_plots, overview
from cytosift.report.tables import Rows, by_population, groupings, rows_of, table

_SPREAD_FILES, _MOST_FILES = 6, 12
_DOTS, _MEMBER_DOTS, _ENOUGH_EVENTS = 5_000, 1_500, 50
_MOST_PICTURES = 48
_COLUMNS = ["sample", "population", "count", "percent", "percent_of_parent", "events"]


def cluster_page(estimator: Clusterer, given: Rows, entries: Sequence[Entry]) -> Page:
    # Metadata under the name of a prediction's column must not be read as that.
    own = {"detection_limit": "metadata_detection_limit"}
    counts = [{own.get(key, key): value for key, value in row.items()} for row in rows_of(given)]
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
        [
            picture(
                partial(plot.heatmap, estimator), "Each cluster's markers", plot.heatmap_size(model)
            )
        ],
        "To name or merge clusters, edit the name column of clusters.csv and give it to --names.",
        table(model.rows(), columns=["cluster", "name", "phenotype", "percent", "review"]),
    ]
    tables = [table(counts, columns=[*_COLUMNS, *by, "review"])]
    if len(entries) > 1:
        tables.insert(0, table(overview(counts)))
    sections = [
        Section("Clusters", _each_cluster(model, counts, entries)),
        Section("Counts", tables),
        Section("Plots", [*_bins(estimator), *(count_plots(counts, by) if by else ())]),
    ]
    return Page("Clusters", facts, summary, _misfits(model, counts), sections)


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
    model: ClusterModel, counts: Sequence[Row], entries: Sequence[Entry]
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
    pictures = [
        picture(
            partial(draw_cluster, model=model, dots=dots, numbers=[k]), f"Cluster {k}", (3, 2.9)
        )
        for k in range(min(len(model.names), _MOST_PICTURES))
    ]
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
    return Dots.of(model, sample, _DOTS // files, _MEMBER_DOTS // files, aligned=True)


def _bins(estimator: Clusterer) -> list[object]:
    return [
        "The map: a dot is a bin of like events, and a disc is a cluster. Like clusters lie near "
        "each other, and lines join the nearest.",
        [picture(partial(bin_map, estimator), "Map of the bins", (7.5, 6.5))],
        "The reachability plot: each valley is a dense region, and each peak a gap between two.",
        [picture(partial(plot.reachability, estimator), "Reachability plot", (12.6, 2.6))],
    ]
