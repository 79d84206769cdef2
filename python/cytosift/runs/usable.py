"""Work on a cohort as a whole, which one bad file must not stop."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from cytosift._parallel.mapping import Failure, map_samples
from cytosift.cohort.cohort import Cohort
from cytosift.cohort.entry import Entry
from cytosift.data.header import Header
from cytosift.errors import CytosiftError, MarkerError
from cytosift.prepare.panel import locate
from cytosift.prepare.preparation import Preparation

T = TypeVar("T")


def on_usable(fit: Callable[[Cohort], T], cohort: Cohort, settings: Mapping[str, Any]) -> T:
    """`fit` the files that can be used. The work on each file then records why others cannot."""
    try:
        return fit(cohort)
    except CytosiftError:
        usable = _usable(cohort, settings)
        if len(usable) in (0, len(cohort)):
            raise
    return fit(cohort.subset(usable))


def _usable(cohort: Cohort, settings: Mapping[str, Any]) -> list[int]:
    """The files with sound headers; if those cannot go together, the ones like the majority."""
    read = enumerate(map_samples(_header, cohort.entries, "Checking files", keep_going=True))
    headers = {i: h for i, h in read if not isinstance(h, Failure) and h.n_events}
    if not headers:
        return []
    with suppress(CytosiftError):
        Preparation.plan(headers.values(), settings["markers"], settings["transform"])
        return list(headers)
    commonest = Counter((h.raw, h.markers) for h in headers.values()).most_common(1)[0][0]
    typical = next(h for h in headers.values() if (h.raw, h.markers) == commonest)
    plan = Preparation.plan([typical], settings["markers"], settings["transform"])
    usable = []
    for i, header in headers.items():
        with suppress(MarkerError):
            locate(plan.features, header)
            usable += [i] * (header.raw == typical.raw)
    return usable


def _header(entry: Entry) -> Header:
    return entry.header(gates=False)
