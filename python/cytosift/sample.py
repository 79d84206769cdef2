"""One tube's events, with what is known about them."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cytosift import keywords as fcs
from cytosift.arrays import Floats, Mask
from cytosift.columns import (
    by_name,
    channel_and_marker,
    coded,
    holds_gates,
    in_row_order,
    table_gates,
)
from cytosift.errors import CytosiftWarning, DataError, GateError, MarkerError
from cytosift.header import Header, Spillover
from cytosift.names import Metadata, as_names, listing, spelled, unnamed

__all__ = ["Header", "Sample", "Spillover", "as_sample"]

_LARGEST_TRANSFORMED = 100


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
        The FCS keywords, in upper case. The other attributes are described in `Header`.
    """

    def __init__(
        self,
        events: ArrayLike,
        markers: Sequence[str] | None = None,
        gates: Mapping[str, ArrayLike] | None = None,
        name: str = "sample",
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        self.name = str(name)
        self.path: Path | None = None
        markers = None if markers is None else as_names(markers)
        self.events = _as_events(by_name(events, markers), self.source)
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
        if not isinstance(metadata, Mapping | None) and not hasattr(metadata, "keys"):
            raise DataError(f"{self.source}: give metadata as {{column: value}}.")
        self.metadata: Mapping[str, Any] = Metadata({} if metadata is None else metadata)
        self.keywords: Mapping[str, str] = {}
        self.raw = False
        self.spillover: Spillover | None = None
        self.compensation: Spillover | None = None
        self.labelled = False
        self.parents: Mapping[str, str] = {}
        self.gate_markers: Mapping[str, tuple[str, ...]] = {}

    @classmethod
    def from_header(
        cls, header: Header, events: ArrayLike, gates: Mapping[str, ArrayLike] | None = None
    ) -> "Sample":
        """The sample that `header` describes."""
        sample = cls(events, header.markers, gates, header.name, header.metadata)
        sample.channels = list(header.channels)
        for name in _CARRIED:
            setattr(sample, name, getattr(header, name))
        return sample

    @classmethod
    def from_frame(
        cls,
        frame: Any,
        keywords: Mapping[str, Any] | None = None,
        name: str = "sample",
        metadata: Mapping[str, Any] | None = None,
    ) -> "Sample":
        """A sample from a DataFrame, whose `gate:<name>` and `label` columns become gates.

        Parameters
        ----------
        frame
            A row per event. Columns that hold no numbers are left out.
        keywords
            Those of the FCS file whose stored values `frame` holds, as `fcsparser.parse` returns
            them. $PnE and $PnG are then applied, and the sample is treated as that file would be.
        """
        source = f"Sample {name!r}"
        gating = {str(c): coded(column) for c, column in frame.items() if holds_gates(str(c))}
        gates, labelled = table_gates(gating, source)
        if any(dtype == np.dtype(object) for dtype in frame.dtypes):
            frame = frame.infer_objects()
        numeric = [t.kind in "fiu" and str(c) not in gating for c, t in frame.dtypes.items()]
        if words := [
            c for c, n in zip(frame, numeric, strict=True) if not n and str(c) not in gating
        ]:
            message = f"Columns without numbers are not read as channels: {listing(words)}."
            warnings.warn(message, CytosiftWarning, stacklevel=1)
        sample = cls(frame if all(numeric) else frame.loc[:, numeric], None, gates, name, metadata)
        sample.labelled = labelled
        pairs = [channel_and_marker(column) for column in sample.markers]
        sample.channels, sample.markers = [c for c, _ in pairs], [m for _, m in pairs]
        return sample if keywords is None else _as_fcs(sample, keywords)

    @property
    def header(self) -> Header:
        """Everything but the events and the masks."""
        return Header(
            self.name,
            tuple(self.channels),
            tuple(self.markers),
            len(self.events),
            metadata=self.metadata,
            populations=tuple(self.gates),
            **{name: getattr(self, name) for name in _CARRIED},
        )

    @property
    def source(self) -> str:
        """How a message names this sample."""
        return str(self.path) if self.path else f"Sample {self.name!r}"

    def gated(self, population: str) -> bool:
        """Whether this sample can teach `population`, if only that it has none."""
        return self.header.gated(population)

    def gate(self, population: str) -> Mask:
        """The events of a population that was gated here; none if the labels do not name it."""
        if (name := spelled(population, self.gates)) is None:
            return np.zeros(len(self.events), bool)
        return self._as_mask(name, self.gates[name])

    def checked(self, masks: Mapping[str, ArrayLike]) -> dict[str, Mask]:
        """`masks` as boolean arrays, if each has an entry per event of this sample."""
        if not hasattr(masks, "items"):
            raise GateError(f"{self.source}: give gates as {{population name: boolean mask}}.")
        return {str(name): self._as_mask(name, mask) for name, mask in masks.items()}

    def __repr__(self) -> str:
        events, channels = self.events.shape
        return (
            f"Sample({self.name!r}, {events:,} events, {channels} channels, gates={[*self.gates]})"
        )

    def _as_mask(self, population: object, values: ArrayLike) -> Mask:
        mask = np.asarray(values)
        if mask.shape != (len(self.events),):
            raise GateError(
                f"{self.source} has {len(self.events):,} events, but its gate {population!r} has "
                f"shape {mask.shape}. Give one true or false per event."
            )
        if mask.dtype != bool and not _zeros_and_ones(mask):
            raise GateError(
                f"{self.source}: gate {population!r} holds values other than true and false. "
                "Give a mask, such as `labels == name`."
            )
        return np.ascontiguousarray(mask, bool)


_CARRIED = [
    field.name
    for field in fields(Header)
    if field.name not in {"name", "channels", "markers", "n_events", "metadata", "populations"}
]


def as_sample(x: Any, name: str = "sample") -> Sample:
    """A Sample, array, DataFrame or AnnData as a Sample; C-ordered float32 is not copied."""
    if isinstance(x, Sample):
        return x
    if hasattr(x, "var_names"):
        return _from_anndata(x, name)
    if hasattr(x, "iloc") and x.ndim == 2:
        return Sample.from_frame(x, name=name)
    if isinstance(x, str | os.PathLike):
        raise DataError(f"{x} is a path, and events are needed here. Pass cytosift.read(path).")
    if hasattr(x, "entries") or (isinstance(x, list | tuple) and x and isinstance(x[0], Sample)):
        raise DataError("One sample is needed here, not several. Pass them one at a time.")
    return Sample(x, name=name)


def _zeros_and_ones(values: Any) -> bool:
    if values.dtype == object:
        return {*values} <= {0, 1}
    return bool(np.isin(values, (0, 1)).all())


def _as_events(values: Any, source: str) -> Floats:
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        with np.errstate(over="ignore"):
            events: Floats = np.require(values, np.float32, ["C", "A", "E"])
    except (TypeError, ValueError) as error:
        raise DataError(f"{source}: events must be a table of real numbers ({error}).") from None
    if events.ndim != 2 or not events.shape[1]:
        raise DataError(
            f"{source}: events have shape {events.shape}. Give a row per event and a column of "
            "numbers per channel."
        )
    return events


def _as_fcs(stored: Sample, meta: Mapping[str, Any]) -> Sample:
    """The stored values of an FCS file, in whatever column order, as its reader would give them."""
    keywords = fcs.tidy(meta)
    # With reformat_meta=True, fcsparser moves the keywords of each channel into a table.
    for column, values in meta.get("_channels_", {}).items():
        for j, value in enumerate(values):
            text = ",".join(map(str, value)) if isinstance(value, list) else value
            keywords = fcs.tidy({column.replace("$Pn", f"$P{j + 1}"): text}) | keywords
    count = fcs.channel_count(keywords)
    channels, markers = fcs.channel_names(keywords, count)
    order = list(range(count))
    if stored.channels not in (channels, markers):
        known = {m: j for j, m in enumerate(markers)} | {c: j for j, c in enumerate(channels)}
        if unknown := [column for column in stored.channels if column not in known]:
            raise MarkerError(
                f"{stored.source}: the keywords name no channel {unknown[0]!r}. Pass the frame "
                "with the columns that it was read with."
            )
        order = [known[column] for column in stored.channels]
    events = np.empty_like(stored.events)
    for at, j in enumerate(order):
        events[:, at] = fcs.to_scale(keywords, j, stored.events[:, at])
    header = replace(
        stored.header,
        channels=tuple(channels[j] for j in order),
        markers=tuple(markers[j] for j in order),
        keywords=keywords,
        raw=True,
        spillover=fcs.spillover(keywords, channels, stored.source),
    )
    return Sample.from_header(header, events, stored.gates)


def _from_anndata(adata: Any, name: str) -> Sample:
    """Reads pytometry's slots. X is taken as prepared, unless it is plainly an FCS file's own."""
    if adata.X is None:
        raise DataError(f"Sample {name!r}: the AnnData has no X. Put the events there.")
    events = adata.X.toarray() if hasattr(adata.X, "toarray") else adata.X
    markers = [str(marker) for marker in adata.var_names]
    channels = [str(channel) for channel in adata.var.get("channel", markers)]
    meta = adata.uns["meta"] if isinstance(adata.uns.get("meta"), Mapping) else {}
    keywords = {f"${key.lstrip('$')}": value for key, value in fcs.tidy(meta).items()}
    # pytometry's split_signal moves scatter and other channels into obs.
    recorded = {
        n for names in fcs.channel_names(keywords, fcs.channel_count(keywords)) for n in names
    }
    moved = [
        column
        for column, dtype in adata.obs.dtypes.items()
        if dtype.kind == "f" and (column in recorded or str(column).startswith(("FSC", "SSC")))
        if column not in markers
    ]
    if moved:
        events = np.hstack([events, adata.obs[moved].to_numpy(np.float32)])
    gating = {str(c): coded(column) for c, column in adata.obs.items() if holds_gates(str(c))}
    gates, labelled = table_gates(gating, f"Sample {name!r}")
    sample = Sample(events, markers + moved, gates, name)
    sample.channels, sample.labelled = channels + moved, labelled

    # Compensating leaves the layer "original" behind, and transforming leaves small values.
    spill: Any = meta.get("spill")
    if hasattr(spill, "iloc") and "original" not in adata.layers:
        dyes = [str(column) for column in spill.columns]
        mixed = [j for j, marker in enumerate(sample.markers) if marker in dyes]
        if any(sample.events[:, j].max(initial=0) > _LARGEST_TRANSFORMED for j in mixed):
            detectors = dict(zip(sample.markers, sample.channels, strict=True))
            cells = [len(dyes), *(detectors.get(dye, dye) for dye in dyes), *np.ravel(spill)]
            sample.keywords = keywords | {"$SPILLOVER": ",".join(map(str, cells))}
            sample.spillover = fcs.spillover(sample.keywords, sample.channels, sample.source)
            sample.raw = True
    return sample
