"""The page of `predict`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from statistics import median
from typing import Any
from urllib.parse import quote

from cytosift._util.names import listing, spelled
from cytosift.assay.design import Design
from cytosift.io.tables.results import Row, columns_of
from cytosift.qc.flags import FlagTable
from cytosift.report.frequencies import Conditions, frequency_chart
from cytosift.report.gallery import Galleries, flag_blocks, flagged_samples, pictured
from cytosift.report.page import Link, Page, Section
from cytosift.report.sample_plots import PlotIndex
from cytosift.report.tables import (
    by_population,
    groupings,
    is_blank,
    sample_labels,
    table,
)

_COUNTS = ["sample", "population", "count", "low", "high", "detection_limit", "parent"]
_COUNTS += ["percent_of_parent", "percent", "events", "source"]
_RESPONSES = ["sample", "population", "responder", "net_percent", "net_low", "net_high"]
_RESPONSES += ["percent_of_parent", "control_percent_of_parent", "q_value", "control"]


@dataclass(frozen=True)
class Assay:
    """The rows of responses.csv, the groups of tubes, and the column that names the controls."""

    responses: Sequence[Row]
    design: Design
    column: str


@dataclass(frozen=True)
class Prediction:
    """What a run found. `plots` reads a sample's plots, which its entry in `indexes` lists."""

    counts: Sequence[Row]
    flags: FlagTable
    indexes: Mapping[str, PlotIndex]
    plots: Callable[[str], bytes]
    assay: Assay | None


def predict_page(
    found: Prediction, populations: Sequence[str], trained_on: int, rules: Sequence[Row]
) -> Page:
    counts, flags, assay = found.counts, found.flags, found.assay
    flagged, by = flagged_samples(flags), groupings(counts, "source", "percent")
    galleries, samples = Galleries(), len(found.indexes)
    most_plots = max(len(index.plots) for index in found.indexes.values())
    for name in pictured(list(found.indexes), flagged, most_plots):
        galleries.add(name, found.plots(name), found.indexes[name], flags[name])

    quoted = cache(partial(quote, errors="replace"))

    def link(row: Row) -> str:
        sample, gate = row["sample"], row["population"]
        return (
            galleries.link(sample, gate)
            or f"gates.html#sample={quoted(sample)}&gate={quoted(gate)}"
        )

    grouped = by_population(counts)
    facts = {
        "samples": samples,
        "flagged for a look": len(flagged),
        "populations": len(grouped),
        "training samples": trained_on,
    }
    places = {name: f"#f0-{k}" for k, name in enumerate(grouped)}
    summary: list[Any] = [
        Link("Look through every sample's gates, and correct them", "gates.html"),
        table(overview(counts), lambda row: places[row["population"]]),
        *_uncounted(populations, grouped, samples),
    ]
    legend = "A sample's name leads to its picture."
    if not all(is_blank(row.get("low")) for row in counts):
        legend += " A person's gate is expected to hold between low and high events, nine times in "
        legend += "ten. A count marked ▽ is below its detection limit: it may be only background."
    gates = "Each gate on its parent's events, with its percent of parent."
    if len(galleries.pieces) < samples:
        gates += f" {len(galleries.pieces):,} of the {samples:,} samples are drawn, flagged ones "
        gates += "first. gates.html has them all."
    sections = [
        Section("Counts", [legend, table(counts, link, [*_COUNTS, *by, "review"])]),
        Section("Plots", count_plots(counts, by, assay)),
        Section("Gates", [gates, *galleries.blocks]),
    ]
    if assay and assay.responses:
        sections.insert(0, Section("Responses", _responses(assay, counts, link, places)))
    if rules:
        note = "What the model learned from the manual gates. It moves these for each sample."
        sections.append(Section("Rules", [note, table(rules)]))
    flagged_blocks = flag_blocks(flags, galleries)
    return Page("Predicted populations", facts, summary, flagged_blocks, sections, galleries)


def _uncounted(populations: Sequence[str], counts: Mapping[str, list[Row]], n: int) -> list[str]:
    absent = {name: n - len(counts.get(name, ())) for name in populations}
    gaps = listing(f"{name} in {k:,} of {n:,} samples" for name, k in absent.items() if k)
    return [f"Not counted, for want of a marker: {gaps}."] if gaps else []


def overview(counts: Sequence[Row]) -> list[Row]:
    """A row per population, over all samples."""
    found: list[Row] = []
    for name, rows in by_population(counts).items():
        measure = "percent_of_parent" if "percent_of_parent" in rows[0] else "percent"
        percents = [row[measure] for row in rows if not is_blank(row[measure])] or [float("nan")]
        own: dict[str, Any] = {"population": name}
        if "parent" in rows[0]:
            own["parent"] = rows[0]["parent"]
        own["median count"] = round(median(row["count"] for row in rows))
        own[f"median {measure}"] = median(percents)
        own |= {"lowest": min(percents), "highest": max(percents)}
        if limited := [row for row in rows if not is_blank(row.get("detection_limit"))]:
            faint = sum(row["count"] < row["detection_limit"] for row in limited)
            own["samples below detection limit"] = faint
        if "review" in rows[0]:
            own["samples flagged"] = sum(not is_blank(row["review"]) for row in rows)
        found.append(own)
    return found


def count_plots(counts: Sequence[Row], by: Sequence[str], assay: Assay | None = None) -> list[Any]:
    """Each population's frequency, by stimulation or else by the most telling metadata."""
    grouped = by_population(counts)
    note = "A dot is a sample, and a black line is the median."
    if not assay and any(not is_blank(row.get("detection_limit")) for row in counts):
        note += " Grey dots are below the detection limit."
    responders: dict[str, set[str]] = {}
    if assay:
        conditions = [_stimulations(assay, counts)]
        for row in assay.responses:
            if row["responder"]:
                responders.setdefault(row["population"], set()).add(row["sample"])
        note += " Red dots are responders."
        note += " A thin line joins a control to its stimulations." if conditions[0].donors else ""
    else:
        chosen = by[: 2 if len(grouped) <= 3 else 1]
        conditions = [Conditions(column, sample_labels(counts, column)) for column in chosen]
    plots = [
        frequency_chart(f"f{j}-{k}", rows, own, responders.get(name, ()))
        for j, own in enumerate(
            conditions or [Conditions("", {row["sample"]: "all samples" for row in counts})]
        )
        for k, (name, rows) in enumerate(grouped.items())
    ]
    return [note, plots]


def _stimulations(assay: Assay, counts: Sequence[Row]) -> Conditions:
    columns = columns_of(counts)
    column = spelled(f"metadata_{assay.column}", columns) or spelled(assay.column, columns) or ""
    groups = assay.design.groups
    # Where all controls serve all samples, no two tubes belong together.
    paired = [g for g in groups if g.controls and (len(groups) > 1 or len(g.controls) == 1)]
    return Conditions(
        assay.column,
        sample_labels(counts, column),
        {sample for group in groups for sample in group.controls},
        {sample: k for k, group in enumerate(paired) for sample in group.samples},
    )


def _responses(
    assay: Assay, counts: Sequence[Row], link: Callable[[Row], str], places: Mapping[str, str]
) -> list[Any]:
    """Populations without children come first: responses are sought there, not in lineages."""
    parents = {row.get("parent") for row in counts}
    labels = _stimulations(assay, counts).labels
    grouped = by_population(assay.responses)
    order = sorted(grouped, key=lambda name: (name in parents, "any of " not in name))
    summary = []
    for name in order:
        stimulated: dict[str, list[Row]] = {}
        for row in grouped[name]:
            stimulated.setdefault(labels[row["sample"]], []).append(row)
        for label, rows in stimulated.items():
            nets = [row["net_percent"] for row in rows if row["responder"]]
            own = {"population": name, "stimulation": label, "responders": len(nets)}
            own |= {"of": len(rows), "their median net percent": median(nets) if nets else None}
            summary.append(own)
    note = (
        "A responder has more of a population than its control, by a one-sided exact test at a "
        "false discovery rate of 5% over the study. The net percent is its percent of parent less "
        "the control's."
    )
    ordered = [row for name in order for row in grouped[name]]
    ordered.sort(key=lambda row: not row["responder"])
    return [
        note,
        table(summary, lambda row: places[row["population"]]),
        table(ordered, link, [*_RESPONSES, "review"]),
    ]
