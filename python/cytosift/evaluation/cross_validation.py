"""Scores of a gating model on each sample, from a fit that did not see it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import pandas as pd

from cytosift._parallel.resources import using
from cytosift._util.names import listing
from cytosift.cohort.cache import caching
from cytosift.cohort.cohort import Cohort, Sources
from cytosift.cohort.entry import Entry
from cytosift.data.header import Header
from cytosift.errors import MarkerError, SettingError, note
from cytosift.evaluation.audit import audit
from cytosift.evaluation.folds import SCORES, Folds, Mistakes
from cytosift.gates.tree import GateTree
from cytosift.gating.ensemble import GateEnsemble
from cytosift.gating.populations import chosen, known_populations
from cytosift.gating.training import matched_value
from cytosift.metrics import bootstrap_interval
from cytosift.qc.flags import FlagTable

if TYPE_CHECKING:
    from distributed import Client

# Up to so many samples or groups, each has a fit of its own. More share so many fits, or the time
# would grow with the square of the files. A prime, so that no plate's rows line up with the folds.
MOST_ALONE, SHARED_FOLDS = 20, 19


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    """The result of `cross_validate`.

    Attributes
    ----------
    table
        A row per sample and population gated in it: `sample`, `population`, `true`, `predicted`,
        `precision`, `recall` and `f1`, then the other columns of a prediction's counts.
    summary
        A row per population: the mean of each score over the samples, with a 95% bootstrap
        interval in `f1_low`, `f1_high` and so on.
    audit
        The manual gates, those that disagree most with the other samples' gates first: `sample`,
        `population`, `disagreement` (0 to 1), `true`, `predicted`, `f1`, and a `finding` in words.
    mistakes
        By (sample, population), the events behind the scores.
    neighbors
        Per sample, the training samples of its fold that are nearest, with their divergences.
    flags
        By sample and population, the reasons for review.
    trees
        Per sample, the gates that the model of its fold gave it.
    estimator, cohort, by
        As they were given.

    Examples
    --------
    >>> tubes = [cs.datasets.cytokine_tube(n, "SEB", events=3_000).sample for n in (1, 2)]
    >>> cs.cross_validate(cs.GateEnsemble(["CD4"]), tubes).summary["samples"].tolist()
    [2]
    """

    estimator: GateEnsemble
    cohort: Cohort
    by: str | None
    table: pd.DataFrame
    mistakes: Mapping[tuple[str, str], Mistakes]
    neighbors: Mapping[str, Mapping[str, float]]
    flags: FlagTable
    trees: Mapping[str, GateTree]

    @cached_property
    def summary(self) -> pd.DataFrame:
        rows = []
        for population, scores in self.table.groupby("population", sort=False):
            row: dict[str, Any] = {"population": population, "samples": len(scores)}
            for name in SCORES:
                low, high = bootstrap_interval(scores[name])
                row |= {name: scores[name].mean(), f"{name}_low": low, f"{name}_high": high}
            rows.append(row)
        return pd.DataFrame(rows)

    @cached_property
    def audit(self) -> pd.DataFrame:
        return audit(self.table)

    def __repr__(self) -> str:
        return f"CrossValidation by {self.by or 'sample'}\n{self.summary.round(3)}"


def cross_validate(
    estimator: GateEnsemble,
    cohort: Sources,
    by: str | None = None,
    client: "Client | None" = None,
    *,
    folds: int | None = None,
) -> CrossValidation:
    """Score each gated sample with a model that was fitted without it.

    Each fold gives what a fresh fit on its training samples would. Work that depends on one
    sample alone is done once.

    Parameters
    ----------
    estimator
        Only its settings are used, and it is left as it is.
    cohort
        A `Cohort`, a list of Samples, or the path of a sheet, folder or workspace.
    by
        A metadata column, such as "lab": samples that share a value are left out together.
        By default each sample is left out alone.
    client
        A Dask client, to spread each fold's work over its workers.
    folds
        The most models to fit. The samples, or the groups of `by`, are dealt out among them. By
        default each has its own model, but more than 20 share 19.

    Returns
    -------
    CrossValidation

    Examples
    --------
    >>> tubes = [cs.datasets.cytokine_tube(n, "SEB", events=3_000).sample for n in (1, 2)]
    >>> check = cs.cross_validate(cs.GateEnsemble(["CD4"]), tubes)
    >>> bool(check.table["f1"].min() > 0.9)
    True
    """
    if not isinstance(estimator, GateEnsemble):
        raise SettingError(f"Give cross_validate a GateEnsemble, not {estimator!r:.60}.")
    if folds is not None and not (isinstance(folds, Integral) and folds >= 2):
        raise SettingError(f"folds is {folds!r}; give a whole number from 2 up.")
    cohort = Cohort.of(cohort)
    with using(estimator.n_jobs, client), caching():
        headers = cohort.headers()
        wanted = chosen(estimator.populations, known_populations(headers))
        gated = [i for i, header in enumerate(headers) if any(map(header.gated, wanted))]
        held_out = _dealt(_units(cohort.entries, headers, gated, by), headers, folds)
        found = Folds.of(estimator, cohort, headers, wanted).run(held_out)
    outcomes = sorted(found, key=lambda outcome: outcome.position)
    rows = [row for outcome in outcomes for row in outcome.rows]
    if not rows:
        raise MarkerError("No sample has the markers that the others' gates are drawn on.")
    columns = dict.fromkeys(key for row in [max(rows, key=len), *rows] for key in row)
    return CrossValidation(
        estimator,
        cohort,
        by,
        pd.DataFrame(rows, columns=list(columns)),
        {key: events for outcome in outcomes for key, events in outcome.mistakes.items()},
        {headers[outcome.position].name: outcome.nearest for outcome in outcomes},
        {headers[outcome.position].name: outcome.flags for outcome in outcomes},
        {headers[outcome.position].name: outcome.tree for outcome in outcomes},
    )


def _units(
    entries: Sequence[Entry], headers: Sequence[Header], gated: Sequence[int], by: str | None
) -> list[list[int]]:
    """The samples that must be left out together. One with no gate to score is in none."""
    columns = dict.fromkeys(key for header in headers for key in header.metadata)
    if by is not None and not (isinstance(by, str) and any(by in h.metadata for h in headers)):
        choices = f"Choose among: {listing(columns)}." if columns else "Add it to the sheet."
        raise SettingError(f"No sample has a metadata column {by!r}. {choices}")
    units: dict[object, list[int]] = {}
    for i in gated:
        # A file that is listed twice, as with two people's gates, must not train its own model.
        events = entries[i].path or id(entries[i].sample), entries[i].dataset or 0
        units.setdefault(events if by is None else matched_value(headers[i], by), []).append(i)
    if len(units) < 2:
        cause = "Only one sample is gated" if by is None else f"All gated samples have one {by}"
        raise SettingError(f"{cause}, so leaving it out leaves nothing to learn from. Add another.")
    return list(units.values())


def _dealt(units: list[list[int]], headers: Sequence[Header], most: int | None) -> list[list[int]]:
    """The samples that each fold leaves out. They go by name, so their order is irrelevant."""
    count = most or (len(units) if len(units) <= MOST_ALONE else SHARED_FOLDS)
    if count >= len(units):
        return units
    if most is None:
        note(
            f"There are over {MOST_ALONE} samples or groups, so they are left out in {count} "
            f"folds. To leave out each alone, which takes longer, ask for {len(units)} folds."
        )
    units = sorted(units, key=lambda unit: min(headers[i].name for i in unit))
    return [[i for unit in units[k::count] for i in unit] for k in range(count)]
