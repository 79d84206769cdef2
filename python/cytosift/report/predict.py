"""The page of `predict`."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pandas as pd

from cytosift._util.names import counted, listing
from cytosift._util.sampling import evenly_spaced
from cytosift.gating.ensemble import GateEnsemble
from cytosift.plot import tables as plot
from cytosift.plot.events import PREDICTED, preparations
from cytosift.plot.scene import Scene
from cytosift.qc.flags import FlagTable
from cytosift.report.gallery import Gallery, flag_blocks, flagged_samples, links, pictured
from cytosift.report.page import Page, Picture, Section, picture
from cytosift.report.tables import groupings, table

Scenes = Callable[[str], Mapping[str, Scene]]
"""Reads a sample's scene of each population."""

_COLUMNS = ["sample", "population", "count", "low", "high", "detection_limit", "percent"]
_COLUMNS += ["parent", "percent_of_parent", "events"]
_MOST_PICTURES, _PILOTS = 12, 12


def predict_page(
    model: GateEnsemble, counts: pd.DataFrame, flags: FlagTable, scenes: Scenes
) -> Page:
    flagged, by = flagged_samples(flags), groupings(counts, "review", "percent")
    galleries = _galleries(model, counts, flagged, scenes)
    shown = counts[[*(c for c in _COLUMNS if c in counts), *by, "review"]].dropna(axis=1, how="all")
    samples, seen = (
        counts["sample"].nunique(),
        len({tile.sample for gallery in galleries for tile in gallery.tiles}),
    )
    facts = {
        "samples": samples,
        "flagged for a look": len(flagged),
        "populations": len(model.populations_),
        "training samples": len({name for group in model.groups_ for name in group.samples}),
    }
    legend = (
        "A person's gate is expected to hold between low and high events, nine times in ten. "
        "A count marked ▽ is below its detection limit: it cannot be told from background. "
    ) * ("low" in shown)
    gates = (
        "Each population is drawn in the two pairs of markers that show it best, on the same axes "
        "in every sample. Large groups of events are thinned, so read the shapes and not the "
        "number of dots."
    ) + f" {seen:,} of the {samples:,} samples are drawn, flagged ones first." * (seen < samples)
    sections = [
        Section(
            "Counts",
            [f"{legend}A sample's name leads to its picture.", table(shown, links(galleries))],
        ),
        Section("Plots", count_plots(counts, by)),
        Section("Gates", [gates, *galleries]),
    ]
    if len(rules := model.describe()):
        note = "The edges that the model found in the manual gates. It moves them for each sample."
        sections.append(Section("Rules", [note, table(rules)]))
    return Page(
        "Predicted populations",
        facts,
        [table(overview(counts)), *_uncounted(model, counts)],
        flag_blocks(flags, galleries),
        sections,
    )


def _uncounted(model: GateEnsemble, counts: pd.DataFrame) -> list[str]:
    rows, samples = counts["population"].value_counts(), counts["sample"].nunique()
    absent = {name: samples - rows.get(name, 0) for name in model.populations_}
    gaps = listing(f"{name} in {n:,} of {samples:,} samples" for name, n in absent.items() if n)
    return [f"Not counted, for want of a marker: {gaps}."] if gaps else []


def overview(counts: pd.DataFrame) -> pd.DataFrame:
    """A row per population, over all samples."""
    each = counts.groupby("population", sort=False)
    columns: dict[str, pd.Series[Any]] = {
        "median count": each["count"].median().round().astype(int)
    }
    for name, statistic in {"median": "median", "lowest": "min", "highest": "max"}.items():
        columns[f"{name} percent"] = each["percent"].agg(statistic)
    if "detection_limit" in counts and counts["detection_limit"].notna().any():
        faint = counts["count"] < counts["detection_limit"]
        columns["samples below detection limit"] = faint.groupby(counts["population"]).sum()
    if "review" in counts:
        columns["samples flagged"] = (counts["review"] != "").groupby(counts["population"]).sum()
    return pd.DataFrame(columns, columns["median count"].index).reset_index()


def count_plots(counts: pd.DataFrame, by: list[str]) -> list[Any]:
    """Each population's frequency by the most telling metadata columns."""
    names = list(counts["population"].unique())
    columns: list[str | None] = [*by[: 2 if len(names) <= 3 else 1]] or [None]
    pictures: list[Picture] = [
        picture(partial(plot.counts, counts, name, column), f"{name} by {column or 'sample'}")
        for column in columns
        for name in names[:_MOST_PICTURES]
    ]
    if len(names) == 2:
        draw = partial(plot.count_pairs, counts, names[0], names[1], columns[0])
        pictures.append(picture(draw, "The two populations' counts", (4.9, 3.2)))
    note = "A dot is a sample, and a line is the median."
    note += " Hollow dots are below the detection limit." * ("detection_limit" in counts)
    note += f" The first {_MOST_PICTURES} populations are drawn." * (len(names) > _MOST_PICTURES)
    return [note, pictures]


def _galleries(
    model: GateEnsemble, counts: pd.DataFrame, flagged: list[str], scenes: Scenes
) -> list[Gallery]:
    sound = counts[counts["review"] == ""]
    sound = sound if len(sound) else counts
    # Axes come from a spread of sound samples, and from one that surely holds the population.
    usual = sound["sample"].unique()
    pilots = [scenes(usual[i]) for i in evenly_spaced(len(usual), _PILOTS)]
    plans, galleries = preparations(model), []
    for k, (name, rows) in enumerate(counts.groupby("population", sort=False)):
        richest = scenes(rows.sort_values("count", kind="stable")["sample"].iloc[-1])
        own = [pilot[str(name)] for pilot in (*pilots, richest) if name in pilot]
        galleries.append(Gallery.of(k, str(name), plans[str(name)], own, PREDICTED))
    chosen = pictured(list(counts["sample"].unique()), flagged, len(galleries))
    kept = counts[counts["sample"].isin(chosen)].to_dict("records")
    found = {(row["sample"], row["population"]): row for row in kept}
    for sample in chosen:
        drawn = scenes(sample)
        for gallery in galleries:
            if row := found.get((sample, gallery.population)):
                gallery.add(sample, drawn[gallery.population], _caption(row), bool(row["review"]))
    return galleries


def _caption(row: Mapping[Any, Any]) -> str:
    text = counted(row["count"], "event")
    if pd.notna(row["low"]):
        text += f" ({row['low']:,.0f} to {row['high']:,.0f})"
    return text + ", ▽ below detection limit" * bool(row["count"] < row["detection_limit"])
