"""Choosing the files to gate, among files of which some may be unusable."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

import pandas as pd

from cytosift._parallel.mapping import Failure, map_samples
from cytosift._parallel.resources import using
from cytosift.cohort.cache import rereading
from cytosift.errors import DataError
from cytosift.runs.inputs import Inputs, Reading, Sources
from cytosift.runs.usable import on_usable
from cytosift.similarity.suggest import Request
from cytosift.similarity.summaries import Ground


@dataclass(frozen=True, eq=False)
class SuggestResult:
    """The table of `suggest`, and why each sample that was skipped was skipped."""

    suggestions: pd.DataFrame
    failures: Mapping[str, str]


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
    settings: dict[str, Any] = {"markers": markers, "transform": transform}
    with using(n_jobs, client), rereading():
        request = Request.of(Inputs.open(inputs, reading).cohort, n, gated, reading)
        survey = partial(Ground.survey, random_state=random_state, **settings)
        ground = on_usable(survey, request.cohort, settings)
        entries = request.cohort.entries
        outcomes = map_samples(request.reader(ground), entries, "Comparing", keep_going=True)
        read = dict(zip(entries, outcomes, strict=True))
    failures = {e.name: found.message for e, found in read.items() if isinstance(found, Failure)}
    glances = {e: found for e, found in read.items() if not isinstance(found, Failure)}
    if not glances:
        first = next(iter(failures.values()))
        raise DataError(f"None of the samples can be used. The first: {first}")
    return SuggestResult(request.answer(glances, ground.seed), failures)
