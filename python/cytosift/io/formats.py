"""The reader for each kind of event file."""

import re
from contextlib import suppress
from pathlib import Path

from cytosift._util.files import open_binary, reading
from cytosift._util.names import Metadata, listing
from cytosift.data.header import Header
from cytosift.data.sample import Sample
from cytosift.errors import FileError
from cytosift.io.anndata import h5ad_samples, read_h5ad
from cytosift.io.fcs.reader import read_fcs, read_fcs_header, wells
from cytosift.io.tables.events import read_parquet, read_parquet_header, read_text_table

FCS = (".fcs", ".lmd")
PARQUET = (".parquet", ".pq")
# These tell their channels and size without their events being read.
HEADED = (*FCS, *PARQUET)
TEXT = (".csv", ".tsv", ".txt")
BINARY = (*HEADED, ".h5ad")


def kind_of(path: Path) -> str:
    """The suffix that says how to read a file. Older instruments number their FCS files instead."""
    if (suffix := path.suffix.lower()) in BINARY + TEXT:
        return suffix
    with reading(path, "a file of events"), open_binary(path) as file:
        if file.read(3) == b"FCS":
            return ".fcs"
    raise FileError(f"{path} is not a file of events. These are read: {listing(BINARY + TEXT)}.")


def _is_numbered(path: Path) -> bool:
    return re.fullmatch(r"\.\d{3,4}", path.suffix) is not None


def is_numbered_fcs(path: Path) -> bool:
    """Whether it is an FCS file without that suffix, as CellQuest's Data.001 is."""
    if _is_numbered(path) or not path.suffix:
        with suppress(FileError):
            return kind_of(path) in FCS
    return False


def sample_name(path: Path) -> str:
    """A file's name without its suffix, unless that is the number which tells it from others."""
    return path.name if _is_numbered(path) else path.stem


def samples_in(path: Path) -> dict[str, Metadata]:
    """The name and metadata of each data set, if a file holds several that are distinct samples."""
    if (kind := kind_of(path)) in FCS:
        return {well: Metadata() for well in wells(path)}
    return h5ad_samples(path) if kind == ".h5ad" else {}


def read_sample(path: Path, dataset: int | None = None, gates: bool = True) -> Sample:
    kind = kind_of(path)
    if kind in FCS:
        return read_fcs(path, dataset)
    if kind in PARQUET:
        return read_parquet(path, gates)
    return read_text_table(path, gates) if kind in TEXT else read_h5ad(path, dataset)


def read_header(path: Path, dataset: int | None = None, gates: bool = True) -> Header:
    """Reads no events of an FCS or Parquet file; other formats must be read to count them."""
    kind = kind_of(path)
    if kind in FCS:
        return read_fcs_header(path, dataset)
    if kind in PARQUET:
        return read_parquet_header(path, gates)
    return read_sample(path, dataset, gates).header
