"""Opening a saved model of either kind."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import cytosift
from cytosift.clustering.clusterer import Clusterer
from cytosift.gating.ensemble import GateEnsemble
from cytosift.persistence.container import MALFORMED, damaged
from cytosift.persistence.models import read_model

if TYPE_CHECKING:
    from cytosift.clustering.floptics import Floptics

Kind = TypeVar("Kind", bound=Clusterer)


def load(path: str | os.PathLike[str]) -> "GateEnsemble | Floptics":
    """Read a model that `save` or `cytosift train` wrote. Loading runs no code from the file.

    Parameters
    ----------
    path
        The model's file.

    Returns
    -------
    GateEnsemble or Floptics

    Raises
    ------
    ModelError
        The file is missing, damaged, no model, or from a newer version.

    Examples
    --------
    >>> tube = cs.datasets.cytokine_tube(1, "SEB", events=2_000).sample
    >>> cs.GateEnsemble(["CD4"]).fit([tube]).save("cd4.cytosift")
    >>> cs.load("cd4.cytosift").populations_
    ['CD4']
    """
    return load_with(path, lambda: cytosift.Floptics)


def load_with(
    path: str | os.PathLike[str], clusterer: Callable[[], type[Kind]]
) -> GateEnsemble | Kind:
    """`load`, where `clusterer` gives the class of a clustering if one is needed."""
    kind, state = read_model(path)
    try:
        return GateEnsemble.from_state(state) if kind == "gating" else clusterer().from_state(state)
    except MALFORMED as error:
        raise damaged(path) from error
