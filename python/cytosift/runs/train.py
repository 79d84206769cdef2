"""Training a gating model and saving it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Unpack

from cytosift._parallel.resources import using
from cytosift._util.files import as_path
from cytosift._util.writing import check_writable
from cytosift.cohort.cache import caching
from cytosift.cohort.cohort import PathLike
from cytosift.gating.ensemble import GateEnsemble
from cytosift.persistence.container import holds_model
from cytosift.runs.corrections.given import as_paths
from cytosift.runs.corrections.training import with_corrections
from cytosift.runs.inputs import Inputs, Reading, Sources

if TYPE_CHECKING:
    from distributed import Client


def run_train(
    estimator: GateEnsemble,
    inputs: Sources,
    out: PathLike,
    *,
    corrections: PathLike | Sequence[PathLike] | None = None,
    overwrite: bool = False,
    client: "Client | None" = None,
    **reading: Unpack[Reading],
) -> GateEnsemble:
    """Fit `estimator` to gated files, and save it.

    Every header is checked first, and one error lists all that is wrong with them.

    Parameters
    ----------
    estimator
        Its settings are used, and it is fitted in place.
    out
        The model's file.
    corrections
        The file that `gates.html` saves, or an edited workspace; or several. The samples that
        they correct are learned from too. Those are looked for among the inputs, and then where
        the corrections say that they are.
    overwrite
        Replace a different model at `out`. A file that is no model is never replaced.
    inputs, client, **reading
        As for `run_predict`.

    Returns
    -------
    GateEnsemble
        The `estimator`.

    Examples
    --------
    >>> tube = cs.datasets.cytokine_tube(1, "SEB", events=2_000).sample
    >>> cs.run_train(cs.GateEnsemble(["CD4"]), cs.Cohort([tube]), "cd4.cytosift").populations_
    ['CD4']
    """
    path = as_path(out)
    # Both refuse before the long work, not after it.
    holds_model(path)
    check_writable(path)
    given, files = Inputs.open(inputs, reading), as_paths(corrections)
    with using(estimator.n_jobs, client), caching():
        # The first fit places the gates above the corrected ones.
        estimator.fit(given.cohort)
        if files:
            estimator.fit(with_corrections(estimator, given, files))
    estimator.save(path, overwrite)
    return estimator
