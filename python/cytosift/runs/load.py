"""Opening a saved model of either kind."""

import os
from typing import TYPE_CHECKING

from cytosift.errors import ModelError
from cytosift.io.model_file import MALFORMED, damaged, read_model

if TYPE_CHECKING:
    from cytosift import Floptics, GateEnsemble


def load(path: str | os.PathLike[str]) -> "GateEnsemble | Floptics":
    """Read a model that `save` or `cytosift train` wrote. Loading runs no code from the file.

    Raises
    ------
    ModelError
        The file is missing, damaged, no model, or from a newer version.
    """
    import cytosift

    kind, state = read_model(path)
    if kind not in ("gating", "clustering"):
        raise ModelError(f"{path} holds a model of the unknown kind {kind!r}. Upgrade cytosift.")
    estimator = cytosift.GateEnsemble if kind == "gating" else cytosift.Floptics
    try:
        return estimator.from_state(state)
    except MALFORMED as error:
        raise damaged(path) from error
