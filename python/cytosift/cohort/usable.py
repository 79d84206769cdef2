"""Work on a cohort as a whole, which one bad file must not stop."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from cytosift._parallel.mapping import Failure, map_samples
from cytosift.cohort.cohort import Cohort
from cytosift.cohort.entry import Entry
from cytosift.data.header import Header
from cytosift.errors import CytosiftError, MarkerError
from cytosift.prepare.markers import strays
from cytosift.prepare.panel import locate
from cytosift.prepare.preparation import Preparation


def usable(cohort: Cohort, markers: Sequence[str] | None, transform: str | float | None) -> Cohort:
    """The files with valid headers; if those cannot go together, the ones like the majority.

    The work on each file then records why the others cannot be used. If none can, this is the
    whole cohort, whose errors say why.
    """
    read = enumerate(map_samples(_header, cohort.entries, "Checking files", keep_going=True))
    headers = {i: h for i, h in read if not isinstance(h, Failure) and h.n_events}
    if not headers:
        return cohort
    if markers is None:
        odd = set(strays([*headers.values()]))
        headers = {i: header for i, header in headers.items() if header not in odd}
    with suppress(CytosiftError):
        Preparation.plan(headers.values(), markers, transform)
        return cohort.subset(headers)
    commonest = Counter((h.raw, h.markers) for h in headers.values()).most_common(1)[0][0]
    typical = next(h for h in headers.values() if (h.raw, h.markers) == commonest)
    plan = Preparation.plan([typical], markers, transform)
    alike = []
    for i, header in headers.items():
        with suppress(MarkerError):
            locate(plan.features, header)
            if header.raw == typical.raw:
                alike.append(i)
    return cohort.subset(alike)


def _header(entry: Entry) -> Header:
    return entry.header(gates=False)
