"""An assay's tables as DataFrames, from the counts of a prediction."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from cytosift._util.names import as_names, listing, spelled
from cytosift.assay import rows
from cytosift.assay.design import Design
from cytosift.errors import DataError, UnknownGateError, note

_NEEDED = ("sample", "population", "count", "events")
# Every other column that has one value per sample is metadata.
_RESULTS = {
    *_NEEDED,
    *("percent", "path", "parent", "parent_count", "percent_of_parent"),
    *("percent_of_parent_low", "percent_of_parent_high", "low", "high"),
    *("detection_limit", "source", "review"),
}


def responses(
    counts: pd.DataFrame,
    control: str,
    together: str | None = None,
    populations: str | Iterable[str] | None = None,
) -> pd.DataFrame:
    """Test whether each population is more frequent in a sample than in its negative controls.

    Frequencies are percents of the parent. A group's replicate controls are pooled. A group with
    no control is left out, and named in a warning.

    Parameters
    ----------
    counts
        A row per sample and population, with the metadata, as in `counts.csv`.
    control
        "COLUMN=VALUE", which the negative controls have.
    together
        The column, such as the donor, whose value a sample shares with its controls. By default
        all controls serve all samples.
    populations
        Those to test, and so to adjust the p-values over. By default, all but the lineage gates:
        those that have children, and hold 10% or more of their parent in the controls.

    Returns
    -------
    DataFrame
        As `responses.csv`. `net_low` and `net_high` are a 95% interval for `net_percent`.
        `p_value` is from Fisher's one-sided exact test, and `q_value` from Benjamini and
        Hochberg's method over all rows. A `responder` has a `q_value` of at most 0.05.

    Examples
    --------
    >>> import pandas as pd
    >>> counts = pd.DataFrame({"sample": ["a", "b"], "stim": ["none", "CMV"], "count": [4, 60]})
    >>> counts = counts.assign(population="IFNg+", events=50_000)
    >>> responses(counts, "stim=none")[["sample", "control", "net_percent", "responder"]]
      sample control  net_percent  responder
    0      b       a        0.112       True
    """
    records, metadata = _read(counts)
    chosen = None
    if populations is not None:
        chosen = _chosen(as_names(populations), list(dict.fromkeys(counts["population"])))
    design = Design.of(metadata, together, control)
    found, notes = rows.response_rows(records, design, metadata, chosen)
    for message in *design.notes, *notes:
        note(message)
    return pd.DataFrame(found, columns=None if found else list(rows.RESPONSE_COLUMNS))


def with_detection_limits(
    counts: pd.DataFrame, control: str, together: str | None = None
) -> pd.DataFrame:
    """Take each count's detection limit from the negative controls of its group.

    Parameters
    ----------
    counts, control, together
        As for `responses`.

    Returns
    -------
    DataFrame
        A copy of `counts`. Its `detection_limit` is the least count whose p-value would be 0.05
        or less, and is at least 3. A group with no control keeps the limits that it had, and so
        does a population that holds 10% or more of its parent in the controls.

    Examples
    --------
    >>> import pandas as pd
    >>> counts = pd.DataFrame({"sample": ["a", "b"], "stim": ["none", "CMV"], "count": [4, 60]})
    >>> counts = counts.assign(population="IFNg+", events=50_000)
    >>> with_detection_limits(counts, "stim=none")["detection_limit"].tolist()
    [12, 12]
    """
    records, metadata = _read(counts)
    design = Design.of(metadata, together, control)
    for message in design.notes:
        note(message)
    limits = rows.detection_limits(records, design)
    column = [limits.get((r["sample"], r["population"]), r.get("detection_limit")) for r in records]
    return counts.assign(detection_limit=pd.to_numeric(pd.Series(column)).to_numpy())


def table(counts: pd.DataFrame) -> pd.DataFrame:
    """Turn counts into a table with one row per sample.

    Parameters
    ----------
    counts
        A row per sample and population, with the metadata, as in `counts.csv`.

    Returns
    -------
    DataFrame
        As `table.csv`: the metadata, then each population's count and percent of parent.

    Examples
    --------
    >>> import pandas as pd
    >>> counts = pd.DataFrame({"sample": ["a", "b"], "stim": ["none", "CMV"], "count": [4, 60]})
    >>> table(counts.assign(population="IFNg+", events=50_000))
      sample  stim  events  IFNg+ count  IFNg+ percent_of_parent
    0      a  none   50000            4                    0.008
    1      b   CMV   50000           60                    0.120
    """
    return pd.DataFrame(rows.wide_rows(*_read(counts)))


def _read(counts: pd.DataFrame) -> tuple[list[dict[Any, Any]], dict[str, dict[str, Any]]]:
    """The rows, with None for a missing value, and each sample's metadata."""
    if missing := [name for name in _NEEDED if name not in getattr(counts, "columns", ())]:
        raise DataError(
            f"The counts have no column {listing(missing)}. Give a DataFrame like counts.csv."
        )
    if len(twice := counts["sample"][counts.duplicated(["sample", "population"])].unique()):
        raise DataError(
            f"The counts have several rows for one population of {listing(twice)}. "
            "Give each sample a name of its own."
        )
    named = counts.astype({"sample": str})
    cells = named.to_numpy(object, copy=True)
    cells[named.isna().to_numpy()] = None
    names = list(named)
    records = [dict(zip(names, row, strict=True)) for row in cells.tolist()]
    for row in records:
        whole = row["events"] if row.get("parent_count") is None else row["parent_count"]
        if row["count"] is not None and not 0 <= row["count"] <= whole:
            raise DataError(
                f"{row['sample']} has {row['count']} events of {row['population']}, out of "
                f"{whole}. A count must lie between 0 and its parent's."
            )
    others = [column for column in named if column not in _RESULTS]
    values = named.groupby("sample")[others].nunique(dropna=False).max()
    columns = [column for column, most in zip(others, values, strict=True) if most == 1]
    by_sample = {row["sample"]: row for row in records}
    return records, {name: {str(c): row[c] for c in columns} for name, row in by_sample.items()}


def _chosen(wanted: list[str], known: list[str]) -> set[str]:
    if unknown := [name for name in wanted if spelled(name, known) is None]:
        raise UnknownGateError(
            f"There is no count of {listing(unknown)}. There are {listing(known)}."
        )
    return {spelled(name, known) or name for name in wanted}
