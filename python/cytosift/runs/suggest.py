"""Choosing the files to gate, among files of which some may be unusable."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Unpack

from cytosift._parallel.resources import using
from cytosift.cohort.cache import caching
from cytosift.runs.inputs import Inputs, Reading, Sources
from cytosift.similarity.suggest import Request, SuggestResult

if TYPE_CHECKING:
    from distributed import Client


def run_suggest(
    inputs: Sources,
    n: int = 10,
    *,
    gated: Sources | None = None,
    markers: Sequence[str] | None = None,
    transform: str | float | None = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    client: "Client | None" = None,
    **reading: Unpack[Reading],
) -> SuggestResult:
    """`suggest`, but bad files are skipped. Nothing is written.

    Parameters
    ----------
    n, gated, markers, transform, random_state
        As for `suggest`.
    inputs, n_jobs, client, **reading
        As for `run_predict`.

    Returns
    -------
    SuggestResult

    Examples
    --------
    >>> tubes = cs.Cohort(cs.datasets.cytokine_tube(d, "SEB", events=2_000).sample for d in (1, 2))
    >>> len(cs.run_suggest(tubes, 1).suggestions)
    1
    """
    with using(n_jobs, client), caching():
        request = Request.of(Inputs.open(inputs, reading).cohort, n, gated, reading)
        return request.answer(markers, transform, random_state, keep_going=True)
