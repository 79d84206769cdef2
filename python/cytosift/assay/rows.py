"""An assay's tables, from rows of counts. They need no pandas, which is slow to import."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from cytosift._util.arrays import Doubles
from cytosift._util.names import listing
from cytosift.assay import statistics
from cytosift.assay.design import Design, SampleMetadata
from cytosift.io.tables.results import Row, with_metadata

RESPONSE_COLUMNS = (
    *("sample", "population", "control"),
    *("percent_of_parent", "control_percent_of_parent", "net_percent", "net_low", "net_high"),
    *("p_value", "q_value", "responder"),
    *("count", "parent_count", "control_count", "control_parent_count", "review"),
)
# A control is not negative for a population that holds this share of its parent there.
COMMON = 0.1


class _Background(NamedTuple):
    """One population in a group's pooled controls."""

    names: str
    events: int
    parent_events: int
    review: str

    @property
    def is_rare(self) -> bool:
        return self.events < COMMON * self.parent_events

    @classmethod
    def of(cls, controls: Sequence[Row]) -> "_Background":
        return cls(
            "; ".join(row["sample"] for row in controls),
            sum(int(row["count"]) for row in controls),
            sum(map(_parent_count, controls)),
            "; ".join(f"control {r['sample']}: {r['review']}" for r in controls if r.get("review")),
        )


def response_rows(
    counts: Iterable[Row],
    design: Design,
    metadata: SampleMetadata,
    populations: Collection[str] | None = None,
) -> tuple[list[dict[str, Any]], list[str]]:
    """A row per stimulated sample and population, and notes on what no control was counted for.

    By default all `populations` are tested but the lineage gates.
    """
    controls = {name for group in design.groups for name in group.controls}
    counts = list(counts)
    if populations is None:
        populations = {row["population"] for row in counts} - _lineages(counts, controls)
    counts = [row for row in counts if row["population"] in populations]
    pairs = [
        pair for pair in _with_backgrounds(counts, design) if pair[0]["sample"] not in controls
    ]
    tested = [(row, pooled) for row, pooled in pairs if pooled.parent_events and _parent_count(row)]
    p_values = statistics.fisher_greater(_tables(tested))
    tests = zip(p_values.tolist(), statistics.benjamini_hochberg(p_values).tolist(), strict=True)
    rows = []
    untested: dict[str, list[str]] = {}
    for row, pooled in pairs:
        if pooled.names:
            test = next(tests) if pooled.parent_events and _parent_count(row) else None
            rows.append(with_metadata(_response(row, pooled, test), metadata[row["sample"]]))
        else:
            untested.setdefault(row["sample"], []).append(row["population"])
    notes = [
        f"No control of {group.name} has a count of {listing(dict.fromkeys(missing), 5)}, so "
        f"that is not tested for a response. Check {listing(group.controls)}."
        for group in design.groups
        if (missing := [name for sample in group.samples for name in untested.get(sample, ())])
    ]
    return rows, notes


def detection_limits(counts: Iterable[Row], design: Design) -> dict[tuple[str, str], int]:
    """By sample and population, the least count that differs from the group's controls.

    A population that is common in the controls has no background there, and is left out.
    """
    pairs = [pair for pair in _with_backgrounds(counts, design) if pair[1].is_rare]
    limits = statistics.least_significant_counts(_tables(pairs)).tolist()
    return {
        (row["sample"], row["population"]): int(limit)
        for (row, _), limit in zip(pairs, limits, strict=True)
    }


def wide_rows(counts: Iterable[Row], metadata: SampleMetadata) -> list[dict[str, Any]]:
    """A row per sample: its metadata, then each population's count and percent of parent.

    All rows have the same columns. A cell without a value holds None, or NaN for a percent of 0.
    """
    cells: dict[str, dict[str, Any]] = {}
    for row in counts:
        own = cells.setdefault(row["sample"], {"events": row["events"]})
        own[f"{row['population']} count"] = row["count"]
        own[f"{row['population']} percent_of_parent"] = _percent(row["count"], _parent_count(row))
    measured = dict.fromkeys(column for own in cells.values() for column in own)
    described = dict.fromkeys(column for sample in cells for column in metadata[sample])
    labels = {c: f"metadata_{c}" if c == "sample" or c in measured else str(c) for c in described}
    return [
        {"sample": sample}
        | {label: metadata[sample].get(column) for column, label in labels.items()}
        | measured
        | own
        for sample, own in cells.items()
    ]


def _lineages(counts: Sequence[Row], controls: Collection[str]) -> set[str]:
    """The parents that are common in the study's controls.

    Two tubes always differ a little in these, and with so many events that is significant.
    """
    parents: dict[str, list[Row]] = {row["parent"]: [] for row in counts if row.get("parent")}
    for row in counts:
        if row["population"] in parents and row["sample"] in controls and _is_number(row["count"]):
            parents[row["population"]].append(row)
    return {name for name, own in parents.items() if not _Background.of(own).is_rare}


def _with_backgrounds(counts: Iterable[Row], design: Design) -> Iterator[tuple[Row, _Background]]:
    """Each count of a group that has controls, with the same population in those."""
    groups = {
        s: i for i, group in enumerate(design.groups) if group.controls for s in group.samples
    }
    controls = {name for group in design.groups for name in group.controls}
    rows = [row for row in counts if row["sample"] in groups and _is_number(row["count"])]
    replicates: dict[tuple[int, str], list[Row]] = {}
    for row in rows:
        own = replicates.setdefault((groups[row["sample"]], row["population"]), [])
        if row["sample"] in controls:
            own.append(row)
    backgrounds = {key: _Background.of(own) for key, own in replicates.items()}
    return ((row, backgrounds[groups[row["sample"]], row["population"]]) for row in rows)


def _tables(pairs: Sequence[tuple[Row, _Background]]) -> Doubles:
    cells = [(row["count"], _parent_count(row), b.events, b.parent_events) for row, b in pairs]
    return np.array(cells, np.float64).reshape(-1, 4)


def _response(row: Row, pooled: _Background, test: tuple[float, float] | None) -> dict[str, Any]:
    table = int(row["count"]), _parent_count(row), pooled.events, pooled.parent_events
    percent, background = _percent(*table[:2]), _percent(*table[2:])
    low, high = statistics.net_interval(*table) if test else (math.nan, math.nan)
    p_value, q_value = test or (math.nan, math.nan)
    reasons = row.get("review"), pooled.review, None if test else "no parent events to test"
    values = (
        *(row["sample"], row["population"], pooled.names),
        *(percent, background, percent - background, 100 * low, 100 * high),
        *(p_value, q_value, q_value <= statistics.ALPHA),
        *table,
        "; ".join(filter(None, reasons)),
    )
    return dict(zip(RESPONSE_COLUMNS, values, strict=True))


def _is_number(value: Any) -> bool:
    return value is not None and not math.isnan(value)


def _parent_count(row: Row) -> int:
    """A population without a parent lies within all events."""
    return int(row["parent_count"] if _is_number(row.get("parent_count")) else row["events"])


def _percent(count: float | None, total: int) -> float:
    return 100 * count / total if total and count is not None else math.nan
