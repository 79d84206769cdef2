"""Samples from AnnData, in the slots that readfcs and pytometry use."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cytosift._util.arrays import Indices
from cytosift._util.names import Metadata, listing, name_key, text_key
from cytosift.data import keywords as fcs
from cytosift.data.channels import is_scatter
from cytosift.data.columns import frame_gates, holds_gates
from cytosift.data.header import Header
from cytosift.data.sample import Sample
from cytosift.data.spillover import Spillover
from cytosift.data.state import already_compensated, with_state
from cytosift.errors import DataError, SettingError

SAMPLE_COLUMNS = ("sample", "sample_id", "sample_name", "file", "filename", "file_name", "batch")
"""Where merging leaves each event's file, in order of preference."""
MAX_SAMPLES = 100_000


def from_anndata(adata: Any, name: str) -> Sample:
    """All of an AnnData's events as one sample."""
    if adata.X is None:
        raise DataError(f"Sample {name!r}: the AnnData has no X. Put the events there.")
    events = adata.X.toarray() if hasattr(adata.X, "toarray") else adata.X
    meta = adata.uns["meta"] if isinstance(adata.uns.get("meta"), Mapping) else {}
    keywords = _keywords(meta)
    channels, markers = _names(adata)
    moved = _moved(adata.obs, keywords, channels, markers)
    if moved:
        events = np.hstack([events, adata.obs[[*moved]].to_numpy(np.float32)])
    gates, labelled = frame_gates(adata.obs, f"Sample {name!r}")
    sample = Sample(events, markers + [marker for _, marker in moved.values()], gates, name)
    sample.channels = channels + [channel for channel, _ in moved.values()]
    header, events = replace(sample.header, labelled=labelled), sample.events
    own = adata.uns.get("cytosift", {})
    if own.get("values") == "prepared":
        return Sample.from_header(header, events, gates)
    if "$PAR" not in keywords and not hasattr(meta.get("spill"), "iloc"):
        return Sample.from_header(with_state(header, events), events, gates)
    header = replace(header, keywords=keywords, raw=True, spillover=_matrix(meta, keywords, header))
    events = events if own.get("values") == "scale" else _scale_values(header, events)
    # pytometry's compensation leaves this layer behind.
    if "original" in adata.layers or own.get("compensated"):
        header = already_compensated(header)
    others = {channel for channel, _ in moved.values()}
    header = with_state(header, events, edited=True, set_aside=others)
    state = header.state
    if state.compensated:
        linear = frozenset(header.channels) if state.linear is None else state.linear
        header = replace(header, raw=False, state=replace(state, linear=linear))
    # split_signal keeps a detector's area or its height, and what it sets aside stays so.
    kept = {channel[:-1] for channel in channels if channel.endswith(("A", "-H"))}
    aside = {c for c in others if c[:-1] in kept and not is_scatter(c)}
    state = replace(header.state, auxiliary=state.auxiliary | aside)
    return Sample.from_header(replace(header, state=state), events, gates)


def _keywords(meta: Mapping[str, Any]) -> dict[str, str]:
    """FlowIO drops the dollar sign of the standard's keywords."""
    tidied = fcs.tidy(meta)
    own = {key for key in tidied if key in ("GUID", "SPILL", "TRANSFORMATION") or not key.isalnum()}
    return {key if key in own else f"${key}": value for key, value in tidied.items()}


def _names(adata: Any) -> tuple[list[str], list[str]]:
    """Detectors and markers. With reindex=False, readfcs only numbers its variables."""
    names = [str(name) for name in adata.var_names]
    channels = [str(channel).strip() for channel in adata.var.get("channel", names)]
    if "channel" in adata.var and (all(map(str.isdecimal, names)) or names == channels):
        labels = [str(label).strip() for label in adata.var.get("marker", channels)]
        pairs = zip(labels, channels, strict=True)
        names = [channel if label in ("", "nan") else label for label, channel in pairs]
    return channels, names


def _moved(
    obs: Any, keywords: Mapping[str, str], channels: Sequence[str], markers: Sequence[str]
) -> dict[Any, tuple[str, str]]:
    """The columns of `obs` that split_signal took from X, each with its detector and marker."""
    recorded = list(zip(*fcs.channel_names(keywords), strict=True))
    known = {
        name: pair
        for j, pair in enumerate(recorded, 1)
        for name in (str(j), *pair)
        if pair[0] not in channels
    }
    scatter = {str(c): (str(c),) * 2 for c in obs.columns if str(c).startswith(("FSC", "SSC"))}
    known = {name: pair for name, pair in scatter.items() if name not in markers} | known
    return {c: known[str(c)] for c, t in obs.dtypes.items() if t.kind in "fiu" and str(c) in known}


def _matrix(
    meta: Mapping[str, Any], keywords: Mapping[str, str], header: Header
) -> Spillover | None:
    """readfcs labels the matrix as it does the variables: by marker, or by detector."""
    spill = meta.get("spill")
    if spill is None or not hasattr(spill, "iloc"):
        return fcs.spillover(keywords, header.channels, header.source)
    names = [str(column) for column in spill.columns]
    by_detector = {name_key(channel): channel for channel in header.channels}
    if not all(name_key(name) in by_detector for name in names):
        unused = list(zip(header.channels, header.markers, strict=True))
        for i, name in enumerate(names):
            if pair := next((p for p in unused if name_key(p[1]) == name_key(name)), None):
                names[i] = pair[0]
                unused.remove(pair)
    text = ",".join([str(len(names)), *names, *map(str, np.ravel(spill))])
    return fcs.spillover({"$SPILLOVER": text}, header.channels, header.source)


def _scale_values(header: Header, events: Any) -> Any:
    """readfcs applies neither $PnE nor $PnG. Whole numbers are plainly still as stored."""
    keywords, some = header.keywords, events[:: len(events) // 2_048 + 1]
    stored = [
        (column, j)
        for column, j in enumerate(fcs.channel_numbers(keywords, header.channels))
        if j is not None and (fcs.is_log(keywords, j) or fcs.gain(keywords, j) != 1)
        if fcs.stored_range(keywords, j) and (some[:, column] == np.rint(some[:, column])).all()
    ]
    events = events.copy() if stored else events
    for column, j in stored:
        events[:, column] = fcs.to_scale(keywords, j, events[:, column])
    return events


def sample_column(obs: Any) -> str | None:
    """The column that tells which of several files each event came from, if there is one."""
    columns = {text_key(str(column)): column for column in obs.columns}
    named = (columns[key] for key in SAMPLE_COLUMNS if key in columns)
    return next((column for column in named if obs[column].nunique() > 1), None)


def is_merged(adata: Any) -> bool:
    """Whether it holds several files. readfcs numbers each file's events from 0."""
    names = adata.obs.index
    ends = [str(names[i]) for i in (0, -1)] if len(names) else ["", ""]
    restarts = ends[0] == "0" and ends[1].isdecimal() and int(ends[1]) < len(names) - 1
    return sample_column(adata.obs) is not None or (restarts and not names.is_unique)


def sample_rows(obs: Any, by: str, source: str) -> dict[str, Indices]:
    """The rows of each value of a column, in order of appearance."""
    if by not in obs.columns:
        raise SettingError(f"{source} has no column {by!r} in obs. It has {listing(obs.columns)}.")
    codes, values = obs[by].factorize()
    if (codes < 0).any():
        raise DataError(
            f"{source}: {np.count_nonzero(codes < 0):,} events have no value in obs[{by!r}]. "
            "Fill it in, or remove those events."
        )
    if len(values) > MAX_SAMPLES:
        raise SettingError(
            f"{source}: obs[{by!r}] has {len(values):,} values, and the limit is "
            f"{MAX_SAMPLES:,}. Give the column that names the samples."
        )
    parts = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return dict(zip(map(str, values), parts, strict=False))


def sample_metadata(obs: Any, by: str, rows: Mapping[str, Indices]) -> dict[str, Metadata]:
    """Per sample, its value in each other column that has one value within every sample."""
    found = {name: Metadata() for name in rows}
    for column in (c for c in obs.columns if c != by and not holds_gates(str(c))):
        codes, values = obs[column].factorize()
        if all((codes[own] == codes[own[0]]).all() for own in rows.values()):
            cells = [*values.tolist(), ""]
            for name, own in rows.items():
                found[name][str(column)] = cells[codes[own[0]]]
    return found


def split_anndata(adata: Any, by: str | None, name: str) -> list[Sample]:
    """A sample for each value of `obs[by]`; by default, of the column that names the files."""
    by = sample_column(adata.obs) if by is None else by
    if by is None and is_merged(adata):
        raise DataError(
            "The AnnData holds several files, since its obs_names repeat, and no column of obs "
            "names them. Use Cohort.from_anndata(adata, by=column), or make the names unique."
        )
    whole = from_anndata(adata, name)
    if by is None:
        return [whole]
    rows = sample_rows(adata.obs, by, "The AnnData")
    samples = []
    for (value, own), metadata in zip(
        rows.items(), sample_metadata(adata.obs, by, rows).values(), strict=True
    ):
        # A file's events mostly lie together, and then they need no copy.
        chosen = slice(own[0], own[-1] + 1) if own[-1] - own[0] < len(own) else own
        gates = {population: mask[chosen] for population, mask in whole.gates.items()}
        header = replace(whole.header, name=value, metadata=metadata)
        samples.append(Sample.from_header(header, whole.events[chosen], gates))
    return samples
