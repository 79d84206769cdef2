"""Choosing the files to gate, among files of which some may be unusable."""

from collections.abc import Sequence
from typing import Any, Unpack

from cytosift._parallel.resources import using
from cytosift.cohort.cache import caching
from cytosift.runs.inputs import Inputs, Reading, Sources
from cytosift.similarity.suggest import Request, SuggestResult


def run_suggest(
    inputs: Sources,
    n: int = 10,
    *,
    gated: Any = None,
    markers: Sequence[str] | None = None,
    transform: str | float | None = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    client: Any = None,
    **reading: Unpack[Reading],
) -> SuggestResult:
    """`suggest`, but bad files are skipped. Nothing is written.

    Parameters
    ----------
    n, gated, markers, transform, random_state
        As for `suggest`.
    inputs, n_jobs, client, **reading
        As for `run_predict`.
    """
    with using(n_jobs, client), caching():
        request = Request.of(Inputs.open(inputs, reading).cohort, n, gated, reading)
        return request.answer(markers, transform, random_state, keep_going=True)
