"""Cross-validating on gated files and writing the scores."""

from typing import TYPE_CHECKING, Unpack

from cytosift._parallel.resources import using
from cytosift.cohort.cache import caching
from cytosift.cohort.cohort import PathLike
from cytosift.evaluation.cross_validation import CrossValidation, cross_validate
from cytosift.gating.ensemble import GateEnsemble
from cytosift.runs.inputs import Inputs, Reading, Sources
from cytosift.runs.reporting import REPORT, report_validation
from cytosift.runs.store.resume import Task, estimator_settings, open_run

if TYPE_CHECKING:
    from distributed import Client

SCORES, SUMMARY, AUDIT = "scores.csv", "summary.csv", "audit.csv"


def run_validate(
    estimator: GateEnsemble,
    inputs: Sources,
    out: PathLike,
    *,
    by: str | None = None,
    folds: int | None = None,
    report: bool = True,
    overwrite: bool = False,
    client: "Client | None" = None,
    **reading: Unpack[Reading],
) -> CrossValidation:
    """`cross_validate`, with its tables in `out`: `scores.csv`, `summary.csv` and `audit.csv`.

    Parameters
    ----------
    estimator, by, folds
        As for `cross_validate`.
    inputs, report, overwrite, client, **reading
        As for `run_predict`.

    Returns
    -------
    CrossValidation

    Examples
    --------
    >>> tubes = cs.Cohort(cs.datasets.cytokine_tube(d, "SEB", events=2_000).sample for d in (1, 2))
    >>> check = cs.run_validate(cs.GateEnsemble(["CD4"]), tubes, "check", report=False)
    >>> check.summary[["population", "samples"]].to_numpy().tolist()
    [['CD4', 2]]
    """
    with using(estimator.n_jobs, client), caching():
        given = Inputs.open(inputs, reading)
        settings = {
            "command": "validate",
            **estimator_settings(estimator),
            "by": by,
            "folds": folds,
        }
        summaries = [SCORES, SUMMARY, AUDIT, REPORT]
        with open_run(out, given, settings, summaries, overwrite=overwrite, gated=True) as run:
            run.folder.check_edits(summaries)
            check = cross_validate(estimator, given.cohort, by, folds=folds)
            run.do(_mark_as_used, "Recording")
            run.write_table(SUMMARY, check.summary)
            run.write_table(AUDIT, check.audit)
            run.write_table(SCORES, check.table)
            if report:
                report_validation(run, check, given)
            return check


def _mark_as_used(_task: Task) -> None:
    """A sample's record, though empty, tells the next run which file the scores came from."""
