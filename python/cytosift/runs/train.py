"""Training a gating model and saving it."""

from typing import Any, Unpack

from cytosift._util.files import as_path, check_writable
from cytosift.cohort.cohort import PathLike
from cytosift.gating.ensemble import GateEnsemble
from cytosift.persistence.container import holds_model
from cytosift.runs.inputs import Inputs, Reading, Sources


def run_train(
    estimator: GateEnsemble,
    inputs: Sources,
    out: PathLike,
    *,
    overwrite: bool = False,
    client: Any = None,
    **reading: Unpack[Reading],
) -> GateEnsemble:
    """Fit `estimator` to gated files, save it as the file `out`, and return it.

    Every header is checked first, and one error lists all that is wrong with them.

    Parameters
    ----------
    overwrite
        Replace a different model at `out`. A file that is no model is never replaced.
    inputs, client, **reading
        As for `run_predict`.
    """
    path = as_path(out)
    # Both refuse before the long work, not after it.
    holds_model(path)
    check_writable(path)
    estimator.fit(Inputs.open(inputs, reading).cohort, client).save(path, overwrite)
    return estimator
