"""One tube's events, with what is known about them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from cytosift._util.arrays import Floats, Mask
from cytosift._util.names import Metadata, as_names, listing, spelled, unnamed
from cytosift.data.arrays import as_events, as_mask, by_name, in_row_order
from cytosift.data.columns import (
    channel_and_marker,
    frame_gates,
    holds_gates,
    note_words,
)
from cytosift.data.export import as_anndata, as_frame
from cytosift.data.fcsparser import as_fcs
from cytosift.data.header import Header
from cytosift.data.spillover import Spillover
from cytosift.data.state import with_state
from cytosift.errors import DataError, GateError, MarkerError, UnknownGateError

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData

    from cytosift.gates.tree import GateTree

T = TypeVar("T")


class _InHeader(Generic[T]):
    """An attribute of a sample that its header holds."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, sample: "Sample | None", owner: type) -> T:
        return cast(T, self if sample is None else getattr(sample._header, self.name))

    def __set__(self, sample: "Sample", value: Any) -> None:
        sample._header = replace(sample._header, **{self.name: value})


class Sample:
    """Events by channels, with their names, gates and metadata.

    Parameters
    ----------
    events
        Numbers of shape (events, channels). C-ordered float32 is kept without a copy. The values
        are taken as already compensated and transformed, unless an estimator is given `transform`.
    markers
        A name per column; by default a DataFrame's own, or else x0, x1 and so on. Names that are
        all among a DataFrame's choose those columns.
    gates
        Population name to a boolean mask with one entry per event.
    name, metadata
        What result tables call this sample, and the further columns that they give it.

    Attributes
    ----------
    channels, markers
        Of an FCS file, $PnN, and $PnS with $PnN where it is blank.
    keywords
        The FCS keywords, in upper case.
    gate_tree
        The gates with their shapes, from a workspace, FACSDiva or Gating-ML; None for labels.
    header
        Everything but the events and the masks. It describes the other attributes.

    Examples
    --------
    >>> Sample([[0.2, 4.1], [3.8, 0.1]], ["CD4", "CD8"], {"CD4 T": [False, True]}, name="d1")
    Sample('d1', 2 events, 2 channels, gates=['CD4 T'])
    """

    name = _InHeader[str]()
    path = _InHeader[Path | None]()
    source = _InHeader[str]()
    metadata = _InHeader[Mapping[str, Any]]()
    keywords = _InHeader[Mapping[str, str]]()
    raw = _InHeader[bool]()
    spillover = _InHeader[Spillover | None]()
    compensation = _InHeader[Spillover | None]()
    labelled = _InHeader[bool]()
    gate_tree: "_InHeader[GateTree | None]" = _InHeader()
    parents = _InHeader[Mapping[str, str]]()
    gate_markers = _InHeader[Mapping[str, tuple[str, ...]]]()

    def __init__(
        self,
        events: ArrayLike,
        markers: Sequence[str] | None = None,
        gates: Mapping[str, ArrayLike] | None = None,
        name: str = "sample",
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(metadata, Mapping | None) and not hasattr(metadata, "keys"):
            raise DataError(f"Sample {name!r}: give metadata as {{column: value}}.")
        given = Metadata({} if metadata is None else metadata)
        self._header = Header(str(name), (), (), 0, metadata=given)
        markers = None if markers is None else as_names(markers)
        self.events = as_events(by_name(events, markers), self.source)
        width = self.events.shape[1]
        names = getattr(events, "columns", None) if markers is None else markers
        if names is None or (markers is None and list(names) == list(range(width))):
            names = unnamed(width)
        self.markers = [str(name).strip() for name in names]
        if len(self.markers) != width:
            raise MarkerError(
                f"{self.source} has {width} columns and {len(self.markers)} marker names. "
                "Give one name per column."
            )
        self.channels = list(self.markers)
        self.gates = self.checked({} if gates is None else in_row_order(gates, events))

    @classmethod
    def from_header(
        cls, header: Header, events: ArrayLike, gates: Mapping[str, ArrayLike] | None = None
    ) -> "Sample":
        """The sample that `header` describes.

        @private
        """
        sample = cls(events, header.markers, gates, header.name)
        sample.channels = list(header.channels)
        sample._header = replace(header, metadata=Metadata(header.metadata))
        return sample

    @classmethod
    def from_frame(
        cls,
        frame: "pd.DataFrame",
        keywords: Mapping[str, Any] | None = None,
        name: str = "sample",
        metadata: Mapping[str, Any] | None = None,
    ) -> "Sample":
        """A sample from a DataFrame, whose `gate:<name>` and `label` columns become gates.

        Parameters
        ----------
        frame
            A row per event. Columns that hold no numbers are left out. Values that are plainly
            linear will be transformed, as those of a table in a file are.
        keywords
            Those of the FCS file whose stored values `frame` holds, as `fcsparser.parse` returns
            them. $PnE and $PnG are then applied, and the sample is treated as that file would be.
        name, metadata
            As for `Sample`.

        Returns
        -------
        Sample

        Examples
        --------
        >>> Sample.from_frame(pd.DataFrame({"CD4": [0.2, 3.8], "label": ["B", "T"]}))
        Sample('sample', 2 events, 1 channels, gates=['B', 'T'])
        """
        gates, labelled = frame_gates(frame, f"Sample {name!r}")
        if any(dtype == np.dtype(object) for dtype in frame.dtypes):
            frame = frame.infer_objects()
        numeric = [t.kind in "fiu" and not holds_gates(str(c)) for c, t in frame.dtypes.items()]
        columns = zip(frame, numeric, strict=True)
        note_words([name for name, kept in columns if not kept and not holds_gates(str(name))])
        sample = cls(frame if all(numeric) else frame.loc[:, numeric], None, gates, name, metadata)
        sample.labelled = labelled
        pairs = [channel_and_marker(column) for column in sample.markers]
        sample.channels, sample.markers = [c for c, _ in pairs], [m for _, m in pairs]
        header, events = sample.header, sample.events
        if keywords is not None:
            header, events = as_fcs(header, events, keywords)
        elif header.channels == unnamed(len(header.channels)):
            return sample
        header = with_state(header, events)
        return cls.from_header(header, events, sample.gates)

    @property
    def header(self) -> Header:
        # The events, their names and the masks can be changed in place.
        now: dict[str, Any] = {
            "channels": tuple(self.channels),
            "markers": tuple(self.markers),
            "n_events": len(self.events),
            "populations": tuple(self.gates),
        }
        if any(getattr(self._header, field) != value for field, value in now.items()):
            self._header = replace(self._header, **now)
        return self._header

    def gated(self, population: str) -> bool:
        """Whether this sample can train `population`, if only that it has none.

        Returns
        -------
        bool

        Examples
        --------
        >>> Sample([[1]], gates={"T": [False]}).gated("T")
        True
        """
        return self.header.gated(population)

    def gate(self, population: str) -> Mask:
        """The mask of a `population` that was gated here.

        One column of labels gates every population, so one that it does not name is empty.

        Returns
        -------
        ndarray of bool

        Raises
        ------
        UnknownGateError
            This sample has no such gate.

        Examples
        --------
        >>> Sample([[1], [9]], gates={"T": [False, True]}).gate("t")
        array([False,  True])
        """
        if (name := spelled(population, self.gates)) is not None:
            return self._as_mask(name, self.gates[name])
        if self.labelled:
            return np.zeros(len(self.events), bool)
        raise UnknownGateError(
            f"{self.source} has no gate {population!r}. It has {listing(self.gates) or 'none'}."
        )

    def subset(self, which: str | ArrayLike) -> "Sample":
        """Some of the events, with their gates and all that is known of the sample.

        Parameters
        ----------
        which
            A population that was gated here, or a true or false per event, such as one of a
            result's `masks`.

        Returns
        -------
        Sample
            It is compensated and transformed as the whole sample is.

        Examples
        --------
        >>> sample = Sample([[1], [5], [9]], ["CD4"], {"bright": [False, True, True]})
        >>> sample.subset("bright").events.ravel().tolist()
        [5.0, 9.0]
        """
        mask = self.gate(which) if isinstance(which, str) else self._as_mask("subset", which)
        gates = {name: own[mask] for name, own in self.checked(self.gates).items()}
        return Sample.from_header(self.header, self.events[mask], gates)

    def to_frame(
        self, prepared: bool = False, *, transform: str | float | None = None
    ) -> "pd.DataFrame":
        """A copy of the events, with a column per marker and a `gate:<name>` column per gate.

        Parameters
        ----------
        prepared
            Give the markers as an estimator sees them: compensated and transformed, without time
            and the like. By default every channel is as in `events`.
        transform
            Implies `prepared`. An arcsinh cofactor, or "none" for compensated values alone.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> Sample([[1, 2]], ["CD4", "CD8"], {"T": [True]}).to_frame()
           CD4  CD8  gate:T
        0  1.0  2.0    True
        """
        return as_frame(*self._values(prepared, transform), self.checked(self.gates))

    def to_anndata(
        self, prepared: bool = False, *, transform: str | float | None = None
    ) -> "AnnData":
        """A copy of the events in pytometry's slots. Needs `cytosift[anndata]`.

        Parameters
        ----------
        prepared, transform
            As for `to_frame`.

        Returns
        -------
        AnnData
            `obs` holds the sample's name, metadata and gates, and `uns["meta"]` its keywords and
            any matrix that is still to be applied.

        Examples
        --------
        >>> list(Sample([[1, 2]], ["CD4", "CD8"]).to_anndata().var_names)
        ['CD4', 'CD8']
        """
        # Values that are only compensated are still linear, and are read back as such.
        is_final = (prepared or transform is not None) and str(transform).casefold() != "none"
        return as_anndata(*self._values(prepared, transform), self.checked(self.gates), is_final)

    def _values(self, prepared: bool, transform: str | float | None) -> tuple[Header, Floats]:
        if not prepared and transform is None:
            return self.header, self.events
        from cytosift.prepare.preparation import prepared_values

        return prepared_values(self, transform)

    def checked(self, masks: Mapping[str, ArrayLike]) -> dict[str, Mask]:
        """`masks` as boolean arrays, if each has an entry per event of this sample.

        @private
        """
        if not hasattr(masks, "items"):
            raise GateError(f"{self.source}: give gates as {{population name: boolean mask}}.")
        return {str(name): self._as_mask(name, mask) for name, mask in masks.items()}

    def __repr__(self) -> str:
        events, channels = self.events.shape
        return (
            f"Sample({self.name!r}, {events:,} events, {channels} channels, gates={[*self.gates]})"
        )

    def _as_mask(self, population: object, values: ArrayLike) -> Mask:
        return as_mask(values, population, len(self.events), self.source)
