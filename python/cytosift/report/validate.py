"""The page of `validate`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace

from cytosift._parallel.mapping import map_samples
from cytosift._util.arrays import Doubles
from cytosift._util.names import spelled
from cytosift.cohort.entry import Entry
from cytosift.evaluation.cross_validation import CrossValidation
from cytosift.gates.density import histograms, plots_of
from cytosift.gates.kernel import evaluate
from cytosift.gates.masks import pack
from cytosift.gates.tree import GateTree
from cytosift.io.tables.results import Row
from cytosift.plot.colors import MEMBERS, MISSED, PALE, palette
from cytosift.plot.outlines import line
from cytosift.plot.text import path_ending
from cytosift.plot.ticks import count_ticks
from cytosift.report.chart import Chart, ChartAxis, dot_size, key_of
from cytosift.report.frequencies import Conditions, score_chart
from cytosift.report.gallery import Galleries, flag_blocks, flagged_samples, pictured
from cytosift.report.page import Page, Section
from cytosift.report.sample_plots import PlotIndex, sample_plots
from cytosift.report.tables import by_population, groupings, rows_of, sample_labels, table

_COLUMNS = ["sample", "population", "true", "predicted", "low", "high", "detection_limit"]
_COLUMNS += ["precision", "recall", "f1"]
_MANUAL = {"true": "manual"}
_MOST_POPULATIONS, _MOST_AUDITED = 12, 10
_CAPTION = "F {f1:.2f}: {predicted:,} against {true:,}"
_KEY = {"only in the manual gate": MISSED, "only called": MEMBERS}


def validate_page(check: CrossValidation) -> Page:
    scores = check.table
    by = groupings(scores, "review", "f1")
    column = check.by or next(iter(by), None)
    audit = check.audit[:_MOST_AUDITED]
    galleries = _galleries(check, [*audit["sample"], *flagged_samples(check.flags)])

    def pictures(row: Row) -> str:
        return galleries.link(row["sample"], row["population"])

    facts: dict[str, int | str] = {
        "samples": scores["sample"].nunique(),
        "flagged for a look": len(flagged_samples(check.flags)),
        "populations": len(check.summary),
        "mean F-measure": f"{check.summary['f1'].mean():.3f}",
    }
    unit = f"any sample of its {check.by}" if check.by else "it"
    summary = (
        f"Each sample was predicted by a model that had not seen {unit}, and compared event by "
        "event with its manual gate. Precision is the share of called events that are in the gate, "
        "recall the share of the gate that was called, and the F-measure their harmonic mean."
    )
    flagged = flag_blocks(check.flags, galleries)
    sections = []
    if len(audit):
        note = "The manual gates that disagree most with what the others teach. Check these first."
        sections.append(Section("Audit", [note, table(audit.rename(columns=_MANUAL), pictures)]))
    shown = scores[[*_COLUMNS, *by, "review"]].dropna(axis=1, how="all")
    note = (
        "A prediction marked ▽ is below its detection limit. A sample's name leads to its picture."
    )
    gates = (
        "Each predicted gate on its parent's events, worst agreement first. A dashed outline is "
        "the manual gate. Above each plot is the predicted count against the manual one."
    )
    sections += [
        Section("Scores", [note, table(shown.rename(columns=_MANUAL), pictures)]),
        Section("Plots", _plots(check, column)),
        Section("Gates", [gates, *galleries.blocks]),
    ]
    overview = [summary, table(_overview(check))]
    return Page("Validation", facts, overview, flagged, sections, galleries)


def _overview(check: CrossValidation) -> pd.DataFrame:
    summary, scores = check.summary.set_index("population"), check.table
    rows = summary[["samples", "precision", "recall", "f1"]].rename(columns={"f1": "F-measure"})
    ends = zip(summary["f1_low"], summary["f1_high"], strict=True)
    rows["95% interval of F"] = [f"{a:.3f} to {b:.3f}" if pd.notna(a) else "" for a, b in ends]
    rows["median manual count"] = scores.groupby("population")["true"].median().round().astype(int)
    if len(given := scores.dropna(subset=["low"])):
        held = given["true"].between(given["low"], given["high"]).groupby(given["population"])
        rows["90% intervals that hold it"] = held.agg(lambda own: f"{own.sum()} of {len(own)}")
    return rows.reset_index()


def _plots(check: CrossValidation, by: str | None) -> list[Any]:
    names = list(check.summary.sort_values("f1", kind="stable")["population"])
    rows = rows_of(check.table)
    column = spelled(by, list(check.table.columns)) if by else None
    labels = sample_labels(rows, column) if column else {row["sample"]: "all" for row in rows}
    conditions, grouped, pictures = Conditions(column or "", labels), by_population(rows), []
    for name in names[:_MOST_POPULATIONS]:
        pictures += [_agreement(grouped[name], conditions), score_chart(grouped[name], conditions)]
    note = "A dot is a left-out sample, and a grey bar is the 90% interval of its count. "
    note += "The hardest population is first"
    more = len(names) > _MOST_POPULATIONS
    return [f"{note}, and {_MOST_POPULATIONS} are drawn." if more else f"{note}.", pictures]


def _agreement(rows: Sequence[Row], conditions: Conditions) -> Chart:
    """One population's predicted counts against its manual ones."""
    columns = "true", "predicted", "low", "high"
    counts = np.array([[row.get(name) for row in rows] for name in columns], float)
    start, end, ticks = count_ticks(counts[:2].ravel())

    def places(values: Doubles) -> Doubles:
        return np.interp(np.arcsinh(values), np.arcsinh([start, end]), [0, 1])

    labels = dict(zip(places(np.array(ticks)).tolist(), map("{:,}".format, ticks), strict=True))
    x, y = ChartAxis("Manual count", labels), ChartAxis("Predicted count", labels)
    name, colors = rows[0]["population"], palette(conditions.labels.values())
    key = key_of(colors, conditions.column or None)
    chart = Chart(f"Counts of {name}", 260, 170, x, y, path_ending(name), key=key)
    true, predicted, low, high = places(counts)
    chart.lines([[(0, 0), (1, 1)]], dashed=True)
    bars = np.transpose([[true, low], [true, high]], (2, 0, 1))
    chart.lines(bars[np.isfinite(low + high)], PALE, 2)
    groups = np.array([conditions.labels[row["sample"]] for row in rows])
    for label, color in colors.items():
        chart.dots(true[groups == label], predicted[groups == label], color, dot_size(len(rows)))
    return chart


def _galleries(check: CrossValidation, first: Sequence[str]) -> Galleries:
    scores, trees = check.table, check.trees
    worst = scores.groupby("sample", sort=False)["f1"].mean().sort_values(kind="stable")
    chosen = pictured(list(worst.index), first, len(check.summary))
    entries = {entry.name: entry for entry in check.cohort.entries}
    rows: dict[str, dict[str, Any]] = {}
    for row in scores.to_dict("records"):
        rows.setdefault(row["sample"], {})[row["population"]] = row
    items = [(entries[sample], trees[sample], list(rows[sample])) for sample in chosen]
    galleries = Galleries()
    for sample, drawn in zip(chosen, map_samples(_compared, items, "Drawing"), strict=True):
        captions = {name: _CAPTION.format_map(row) for name, row in rows[sample].items()}
        galleries.add(sample, *drawn, check.flags.get(sample, {}), captions)
    f1 = {tile: rows[sample][name]["f1"] for (sample, name), tile in galleries.tiles.items()}
    for gallery in galleries.blocks:
        gallery.key = _KEY
        gallery.tiles.sort(key=f1.__getitem__)
    return galleries


def _compared(item: tuple[Entry, GateTree, list[str]]) -> tuple[bytes, PlotIndex]:
    """A plot per predicted gate, with the manual outline and the events on which the two differ."""
    entry, tree, names = item
    sample = entry.load()
    called = evaluate(tree.gates, sample.header, sample.events)[0]
    gates = {tree[name].path: name for name in names if name in tree}
    plots = plots_of(sample, tree, called, gates)
    found, wanted, additions = [], [], list[dict[str, Any]]()
    for dimensions, density in plots:
        for path, count in zip(density.gates, density.counts, strict=True):
            if path in gates:
                found.append(replace(density, gates=(path,), counts=(count,), members=b""))
                manual, own = pack(sample.gate(gates[path])), called.words[tree[path].name]
                wanted += [(manual & ~own, dimensions), (own & ~manual, dimensions)]
                drawn = sample.gate_tree.get(gates[path]) if sample.gate_tree else None
                is_alike = drawn and drawn.markers == tuple(d.marker for d in dimensions)
                additions.append(
                    {"others": [line(drawn, density.axes)] if drawn and is_alike else []}
                )
    layers = iter(histograms(sample, wanted))
    for addition in additions:
        addition["layers"] = [{"density": next(layers), "color": c} for c in (MISSED, MEMBERS)]
    return sample_plots(entry.name, len(sample.events), tree, found, additions)
