"""One file as one sample."""

from collections.abc import Mapping
from typing import Any

from cytosift._util.files import absolute
from cytosift.cohort.checks import check_renaming
from cytosift.cohort.cohort import PathLike, Table
from cytosift.cohort.entry import Entry, gate_source
from cytosift.cohort.sources import with_options
from cytosift.data.sample import Sample
from cytosift.data.spillover import Spillover
from cytosift.io.fcs.reader import wells
from cytosift.io.formats import FCS, kind_of, sample_name


def read(
    path: PathLike,
    *,
    gates: PathLike | Mapping[str, PathLike] | None = None,
    dataset: int | None = None,
    compensation: Table | Spillover | None = None,
    rename: Mapping[str, str] | None = None,
) -> Sample:
    """Read one sample from an FCS, LMD, CSV, TSV, Parquet or .h5ad file.

    Parameters
    ----------
    path
        The file. Of a plate, one well is read, and the sample is named after it: by default the
        first. `Cohort.open` gives them all.
    gates
        A CLR or label file; a FlowJo, FACSDiva or Gating-ML file; or, by population name, FCS
        files of their events.
    dataset, compensation, rename
        As for `Cohort.open`.

    Returns
    -------
    Sample
        Its events are scale values, not compensated: estimators compensate them.

    Examples
    --------
    >>> sample = cytosift.read("tube.fcs", gates="study.wsp")  # doctest: +SKIP
    """
    file = absolute(path)
    given: Mapping[Any, Any] = gates if isinstance(gates, Mapping) else {None: gates}
    pairs = () if gates is None else given.items()
    sources = tuple(gate_source(absolute(source), file, name) for name, source in pairs)
    entry = Entry(sample_name(file), file, gates=sources)
    [entry] = with_options([entry], dataset, compensation, rename)
    sample = entry.load()
    check_renaming([entry], rename or ())
    # Results must not pass one well off as the whole plate.
    if kind_of(file) in FCS and (names := wells(file)):
        sample.name += f"_{names[entry.chosen_dataset() or 0]}"
    return sample
