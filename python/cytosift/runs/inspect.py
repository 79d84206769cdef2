"""Looking into files without analysing them."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from cytosift._parallel.mapping import Failure, map_samples
from cytosift._util.files import as_path
from cytosift.cohort.cache import caching
from cytosift.cohort.drawn_gates import DrawnGates, GateDocumentFile
from cytosift.cohort.entry import Entry
from cytosift.data.header import Header
from cytosift.errors import CytosiftError
from cytosift.io.fcs.reader import count_datasets
from cytosift.io.formats import FCS, kind_of
from cytosift.persistence.container import holds_model
from cytosift.runs.inputs import Inputs, Reading, Sources, as_list

if TYPE_CHECKING:
    from cytosift.clustering.clusterer import Clusterer
    from cytosift.gating.ensemble import GateEnsemble


@dataclass(frozen=True)
class Contents:
    """What one sample holds.

    Attributes
    ----------
    header
        Its channels, markers, keywords, spillover and gates.
    datasets
        How many data sets its file has.
    counts, flowjo_counts
        The events in each population: as gated here, and as `program` has it stored.
    program
        The one that its gates were drawn in, if that stores counts.

    Examples
    --------
    >>> tube = cs.Sample([[1.0], [9.0]], ["CD3"], {"T": [False, True]})
    >>> next(cs.run_inspect(cs.Cohort([tube]))).counts
    {'T': 1}
    """

    header: Header
    datasets: int
    counts: Mapping[str, int]
    flowjo_counts: Mapping[str, int | None]
    program: str


@dataclass(frozen=True)
class ModelContents:
    """What a model's file holds.

    Attributes
    ----------
    path, sha256
        The file, and the checksum by which `run.json` knows it.
    model
        The model itself.

    Examples
    --------
    >>> tube = cs.datasets.cytokine_tube(1, "SEB", events=2_000).sample
    >>> cs.GateEnsemble(["CD4"]).fit([tube]).save("cd4.cytosift")
    >>> next(cs.run_inspect("cd4.cytosift")).model.populations_
    ['CD4']
    """

    path: Path
    sha256: str
    model: "GateEnsemble | Clusterer"


def run_inspect(
    inputs: Sources, **reading: Unpack[Reading]
) -> Iterator[Contents | ModelContents | Failure]:
    """Each sample's channels, markers, spillover and gates, or else why it cannot be read.

    Events are read only where there are gates to count.

    Parameters
    ----------
    inputs
        As for `run_predict`, and models' files too.
    **reading
        As for `run_predict`.

    Returns
    -------
    iterator
        A `ModelContents` for each model, then a `Contents` for each sample; or in place of
        either, a `Failure` whose `message` says what is wrong.

    Examples
    --------
    >>> cs.write_fcs("tube.fcs", cs.Sample([[1.0, 2.0]], ["CD3", "CD4"]))
    >>> [found.header.markers for found in cs.run_inspect("tube.fcs")]
    [('CD3', 'CD4')]
    """
    given = as_list(inputs)
    models = [item for item in given if _is_model(item)]
    others: Any = [item for item in given if not _is_model(item)]
    entries = Inputs.open(others, reading).cohort.entries if others or not models else []
    return chain(
        map_samples(_model_contents, map(as_path, models), "Reading", keep_going=True),
        map_samples(_contents, entries, "Reading", keep_going=True),
    )


def _is_model(item: object) -> bool:
    with suppress(CytosiftError, ValueError):
        return as_path(item).suffix == ".cytosift" or holds_model(as_path(item))
    return False


def _model_contents(path: Path) -> ModelContents:
    # Imported here, since looking into files of events needs no estimator.
    from cytosift.clustering.clusterer import Clusterer
    from cytosift.runs.load import load_with

    model = load_with(path, lambda: Clusterer)
    return ModelContents(path, hashlib.sha256(path.read_bytes()).hexdigest(), model)


@caching()
def _contents(entry: Entry) -> Contents:
    header = None if entry.gates else entry.header()
    counts = {}
    if header is None or header.populations:
        sample = entry.load()
        header = sample.header
        counts = {name: int(np.count_nonzero(mask)) for name, mask in sample.gates.items()}
    stored, program = {}, ""
    for source in entry.gates:
        drawn = source.gates_of(header) if isinstance(source, GateDocumentFile) else source
        if isinstance(drawn, DrawnGates) and drawn.program != "Gating-ML":
            stored, program = drawn.stored_counts, drawn.program
    datasets = count_datasets(entry.path) if entry.path and kind_of(entry.path) in FCS else 1
    return Contents(header, datasets, counts, stored, program)
