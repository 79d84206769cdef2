"""A study's samples, read on demand."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Union, overload

import numpy as np
from numpy.typing import NDArray

from cytosift._util.files import absolute
from cytosift._util.names import Metadata, as_names, listing, text_key
from cytosift.cohort.checks import check_renaming, read_headers
from cytosift.cohort.entry import Entry
from cytosift.cohort.metadata import Directory, join_metadata
from cytosift.cohort.sources import distinctly_named, find_entries, with_options
from cytosift.data.anndata import split_anndata
from cytosift.data.header import Header
from cytosift.data.keywords import number
from cytosift.data.sample import Sample
from cytosift.data.spillover import Spillover
from cytosift.errors import SettingError

if TYPE_CHECKING:
    import anndata
    import pandas

    import cytosift

PathLike = str | os.PathLike[str]
Table: TypeAlias = Union[PathLike, "pandas.DataFrame"]
Source: TypeAlias = Union[Table, Sample, NDArray[Any], "anndata.AnnData", "cytosift.Cohort", Entry]
Sources: TypeAlias = Source | Iterable[Source] | Mapping[str, Source]


class Cohort:
    """Samples with distinct names. Iterating or indexing reads one at a time.

    A name or a position gives a sample. A slice, a list of those, or a true or false per sample
    gives a smaller cohort.

    Parameters
    ----------
    samples
        Samples, arrays, DataFrames, AnnData or paths; a mapping names them. `Cohort.open` takes
        options for files.

    Examples
    --------
    >>> cohort = Cohort({"a": np.zeros((5, 2)), "b": np.ones((3, 2))})
    >>> cohort["b"]
    Sample('b', 3 events, 2 channels, gates=[])
    """

    def __init__(self, samples: Sources) -> None:
        self.entries: list[Entry] = distinctly_named(find_entries(samples, merge=False))

    @classmethod
    def open(
        cls,
        source: Sources,
        *,
        dataset: int | None = None,
        compensation: Table | Spillover | None = None,
        rename: Mapping[str, str] | None = None,
        group: str | None = None,
        metadata: Table | None = None,
        samples: str | Iterable[str] | None = None,
    ) -> "Cohort":
        """Find the samples of a sheet, folder, workspace or file, or of a list of those.

        No events are read, so a bad file fails only when its turn comes.

        Parameters
        ----------
        source
            A file that two sources name is one sample. A template or a Gating-ML file in the list
            gives its gates to the samples that have none.
        dataset
            Which data set to read of an FCS file that holds several, counting from 0. By default
            each well of a plate is a sample.
        compensation
            A spillover matrix to use instead of the files' and the workspace's, as a CSV or .mtx
            file or a DataFrame; or "none", for values that are compensated already.
        rename
            New marker names, by detector or by old name.
        group
            Take only this group of a workspace.
        metadata
            A sheet or a DataFrame whose columns are joined to the samples, by its `file` or
            `sample` column, or else by a DataFrame's index.
        samples
            Take only these, by sample name or file name.

        Returns
        -------
        Cohort

        Examples
        --------
        >>> cohort = Cohort.open("study.wsp", metadata="donors.xlsx")  # doctest: +SKIP
        """
        files = [absolute(x) for x in (metadata, compensation) if isinstance(x, str | os.PathLike)]
        entries = find_entries(source, dataset, group, files)
        entries = distinctly_named(with_options(entries, dataset, compensation, rename))
        cohort = cls(entries if metadata is None else join_metadata(entries, metadata))
        check_renaming(cohort.entries, rename or ())
        return cohort if samples is None else cohort.select(samples)

    @classmethod
    def from_anndata(cls, adata: "anndata.AnnData", by: str | None = None) -> "Cohort":
        """The samples of one AnnData, in order of appearance.

        Parameters
        ----------
        adata
            Its other `obs` columns become metadata, if they have one value within each sample.
        by
            The `obs` column that names each event's sample. By default `sample`, `sample_id`,
            `file`, `batch` or the like, whichever there is.

        Returns
        -------
        Cohort

        Examples
        --------
        >>> adata = Sample(np.eye(3), ["CD3", "CD4", "CD8"]).to_anndata()
        >>> adata.obs["tube"] = ["a", "a", "b"]
        >>> Cohort.from_anndata(adata, by="tube").names
        ['a', 'b']
        """
        return cls(split_anndata(adata, by, "sample_1"))

    @classmethod
    def of(cls, x: Sources) -> "Cohort":
        """`x` if it is a Cohort, or else `Cohort(x)`.

        @private
        """
        return x if isinstance(x, Cohort) else cls(x)

    def __len__(self) -> int:
        return len(self.entries)

    def __iter__(self) -> Iterator[Sample]:
        return (entry.load() for entry in self.entries)

    @overload
    def __getitem__(self, key: int | str) -> Sample: ...  # type: ignore[overload-overlap]
    @overload
    def __getitem__(self, key: slice | Iterable[int | str | bool]) -> "Cohort": ...
    def __getitem__(self, key: Any) -> "Sample | Cohort":
        if isinstance(key, slice):
            return Cohort(self.entries[key])
        if isinstance(key, str | Integral):
            return self.entries[self._position(key)].load()
        if hasattr(key, "iloc") and sorted(map(str, key.index)) == sorted(self.names):
            key = key.loc[self.names] if key.dtype == bool else key
        if np.asarray(keys := list(key)).dtype != bool:
            return self.subset(map(self._position, keys))
        if len(keys) != len(self):
            raise SettingError(f"There are {len(self)} samples, and {len(keys)} true or false.")
        return self.subset(np.flatnonzero(keys))

    def _position(self, key: Any) -> int:
        if not isinstance(key, str):
            return int(key)
        if key not in self.names:
            raise SettingError(f"There is no sample {key!r}. There are {listing(self.names)}.")
        return self.names.index(key)

    def __repr__(self) -> str:
        return f"Cohort({len(self)} samples: {listing(self.names, 5)})"

    @property
    def names(self) -> list[str]:
        """The samples' names, in order."""
        return [entry.name for entry in self.entries]

    @property
    def metadata(self) -> "pandas.DataFrame":
        """A row per sample, indexed by its name, and a column for each kind of metadata."""
        import pandas as pd

        columns = Metadata()
        for entry in self.entries:
            for column in entry.metadata:
                columns[column] = None
        cells = {c: [entry.metadata.get(c) for entry in self.entries] for c in columns}
        return pd.DataFrame(cells, index=pd.Index(self.names, name="sample"))

    def select(self, samples: str | Iterable[str] | None = None, /, **values: object) -> "Cohort":
        """The samples with these names and these metadata, in the cohort's order.

        Parameters
        ----------
        samples
            Sample names or file names; by default any.
        **values
            For a column of metadata, the value to keep, or a list of them. Letter case makes no
            difference.

        Returns
        -------
        Cohort

        Raises
        ------
        SettingError
            A name, a column or a value fits no sample.

        Examples
        --------
        >>> tubes = [Sample([[1]], name=n, metadata={"dose": d}) for n, d in [("a", 0), ("b", 5)]]
        >>> Cohort(tubes).select(dose=5).names
        ['b']
        """
        kept = set(range(len(self))) if samples is None else self._named(as_names(samples))
        for column, wanted in values.items():
            if not any(column in entry.metadata for entry in self.entries):
                known = listing(self.metadata.columns) or "none"
                raise SettingError(f"There is no column {column!r}. There are: {known}.")
            own = [str(entry.metadata.get(column, "")) for entry in self.entries]
            several = isinstance(wanted, Iterable) and not isinstance(wanted, str)
            found: set[int] = set()
            for value in wanted if isinstance(wanted, Iterable) and several else [wanted]:
                if not (alike := [i for i, cell in enumerate(own) if _means(cell, value)]):
                    known = listing(dict.fromkeys(filter(None, own)))
                    raise SettingError(f"No sample has {column} {value}. There are: {known}.")
                found.update(alike)
            kept &= found
        return self.subset(sorted(kept))

    def _named(self, names: Sequence[str]) -> set[int]:
        directory = Directory(self.entries)
        found = {name: directory.named(name, Path.cwd())[1] for name in names}
        if absent := [name for name, own in found.items() if not own]:
            raise SettingError(
                f"There is no sample {listing(map(repr, absent))}. There are {listing(self.names)}."
            )
        for name, own in found.items():
            if len({self.entries[i].path for i in own}) > 1:
                several = listing(self.entries[i].name for i in own)
                raise SettingError(f"{name!r} could be any of {several}. Give one of those names.")
        return {i for own in found.values() for i in own}

    def subset(self, indices: Iterable[int]) -> "Cohort":
        """The samples at these positions, as a Cohort. Nothing is read or copied.

        @private
        """
        return Cohort(self.entries[i] for i in indices)

    def headers(self, gates: bool = True) -> list[Header]:
        """Every sample's header, or one error that lists every problem.

        @private
        """
        return read_headers(self.entries, gates)


def _means(cell: str, value: object) -> bool:
    """A number that is asked for is found however a sheet writes it."""
    return text_key(cell) == text_key(str(value)) or number(cell, math.nan) == value
