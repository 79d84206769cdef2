"""Looking into files without analysing them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from cytosift._parallel.mapping import Failure, map_samples
from cytosift.cohort.cache import caching
from cytosift.cohort.drawn_gates import DrawnGates, GateDocumentFile
from cytosift.cohort.entry import Entry
from cytosift.data.header import Header
from cytosift.io.fcs.reader import count_datasets
from cytosift.io.formats import FCS, kind_of
from cytosift.runs.inputs import Inputs, Reading, Sources


@dataclass(frozen=True)
class Contents:
    """What one sample holds.

    Attributes
    ----------
    datasets
        How many data sets its file has.
    counts, flowjo_counts
        The events in each population: as gated here, and as `program` has it stored.
    """

    header: Header
    datasets: int
    counts: Mapping[str, int]
    flowjo_counts: Mapping[str, int | None]
    program: str


def run_inspect(inputs: Sources, **reading: Unpack[Reading]) -> Iterator[Contents | Failure]:
    """Each sample's channels, markers, spillover and gates, or else why it cannot be read.

    Events are read only where there are gates to count. The arguments are as for `run_predict`.
    """
    entries = Inputs.open(inputs, reading).cohort.entries
    return map_samples(_contents, entries, "Reading", keep_going=True)


@caching()
def _contents(entry: Entry) -> Contents:
    header = None if entry.gates else entry.header()
    counts = {}
    if header is None or header.populations:
        sample = entry.load()
        header, counts = (
            sample.header,
            {name: int(np.count_nonzero(mask)) for name, mask in sample.gates.items()},
        )
    stored, program = {}, ""
    for source in entry.gates:
        drawn = source.gates_of(header) if isinstance(source, GateDocumentFile) else source
        if isinstance(drawn, DrawnGates) and drawn.program != "Gating-ML":
            stored, program = drawn.stored_counts, drawn.program
    datasets = count_datasets(entry.path) if entry.path and kind_of(entry.path) in FCS else 1
    return Contents(header, datasets, counts, stored, program)
