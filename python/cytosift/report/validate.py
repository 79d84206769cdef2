"""The page of `validate`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from cytosift._parallel.mapping import map_samples
from cytosift._util.sampling import evenly_spaced
from cytosift.cohort.entry import Entry
from cytosift.evaluation.cross_validation import CrossValidation, Mistakes
from cytosift.gating.populations import by_markers
from cytosift.plot import tables as plot
from cytosift.plot.events import VALIDATED
from cytosift.plot.scene import Scene, against_gate
from cytosift.prepare.preparation import Preparation
from cytosift.report.gallery import Gallery, flag_blocks, flagged_samples, links, pictured
from cytosift.report.page import Page, Section, picture
from cytosift.report.tables import groupings, table

_COLUMNS = ["sample", "population", "true", "predicted", "low", "high", "detection_limit"]
_COLUMNS += ["precision", "recall", "f1"]
_MANUAL = {"true": "manual"}
_MOST_POPULATIONS, _MOST_AUDITED, _PILOTS = 12, 10, 8

_Item = tuple[Entry, dict[str, tuple[Mistakes, int]]]
"""A sample, and per population its known mistakes and the number of them all."""


def validate_page(check: CrossValidation) -> Page:
    scores = check.table
    by = groupings(scores, "review", "f1")
    column = check.by or next(iter(by), None)
    audit = check.audit[:_MOST_AUDITED]
    galleries = _galleries(check, [*audit["sample"], *flagged_samples(check.flags)])
    pictures = links(galleries)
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
    gates = "Each population in the two pairs of markers that show it best, worst agreement first."
    sections += [
        Section("Scores", [note, table(shown.rename(columns=_MANUAL), pictures)]),
        Section("Plots", _plots(check, column)),
        Section("Gates", [gates, *galleries]),
    ]
    return Page("Validation", facts, [summary, table(_overview(check))], flagged, sections)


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
    pictures = []
    for name in names[:_MOST_POPULATIONS]:
        pictures += [
            picture(partial(plot.agreement, check, name, by), f"Counts of {name}", (4.2, 3.1)),
            picture(
                partial(plot.scores, check, name, by),
                f"F-measure of {name}",
                (2.35, 3.1),
            ),
        ]
    note = "A dot is a left-out sample, and a grey bar is the 90% interval of its count. "
    note += "The hardest population is first"
    more = len(names) > _MOST_POPULATIONS
    return [f"{note}, and {_MOST_POPULATIONS} are drawn." if more else f"{note}.", pictures]


def _galleries(check: CrossValidation, first: Sequence[str]) -> list[Gallery]:
    scores, plans = check.table, _plans(check)
    worst = scores.groupby("sample", sort=False)["f1"].mean().sort_values(kind="stable")
    chosen = pictured(list(worst.index), first, 4 * len(plans))
    entries = {entry.name: entry for entry in check.cohort.entries}
    rows = {(row["sample"], row["population"]): row for row in scores.to_dict("records")}

    def item(sample: str) -> _Item:
        gated = [name for name in plans if (sample, name) in rows]
        return entries[sample], {
            n: (check.mistakes[sample, n], _wrong(rows[sample, n])) for n in gated
        }

    drawn = list(map_samples(partial(_scenes, plans), map(item, chosen), "Drawing"))
    galleries = []
    for k, name in enumerate(plans):
        own = {sample: s[name] for sample, s in zip(chosen, drawn, strict=True) if name in s}
        if own:
            order = sorted(own, key=lambda sample: rows[sample, name]["f1"])
            pilots = [own[order[i]] for i in evenly_spaced(len(own), 2 * _PILOTS)]
            galleries.append(gallery := Gallery.of(k, name, plans[name], pilots, VALIDATED))
            for sample in order:
                row = rows[sample, name]
                caption = "F {f1:.2f}: {true:,} manual, {predicted:,} called".format_map(row)
                gallery.add(sample, own[sample], caption, bool(row["review"]))
    return galleries


def _wrong(row: Mapping[Any, Any]) -> int:
    return round(float((row["true"] + row["predicted"]) * (1 - row["f1"])))


def _plans(check: CrossValidation) -> dict[str, Preparation]:
    """Per population, the markers and transform that a fit to the whole cohort would use."""
    headers, settings = check.cohort.headers(), check.estimator
    names, plans = list(check.summary["population"]), dict[str, Preparation]()
    for group in by_markers(names, headers, settings.markers):
        gated = [header for header in headers if any(map(header.gated, group))]
        plans |= dict.fromkeys(group, Preparation.plan(gated, settings.markers, settings.transform))
    return {name: plans[name] for name in names}


def _scenes(plans: Mapping[str, Preparation], item: _Item) -> dict[str, Scene]:
    sample, scenes = item[0].load(), {}
    for name, (known, wrong) in item[1].items():
        share = len(known.rows) / wrong if wrong else 1.0
        scenes[name] = against_gate(plans[name], sample, sample.gate(name), known.rows, share)
    return scenes
