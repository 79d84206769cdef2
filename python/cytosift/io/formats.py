"""The reader for each kind of event file."""

from pathlib import Path

from cytosift._util.files import open_binary, reading
from cytosift._util.names import listing
from cytosift.data.header import Header
from cytosift.data.sample import Sample
from cytosift.errors import FileError
from cytosift.io.anndata import read_h5ad
from cytosift.io.fcs.reader import read_fcs, read_fcs_header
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


def read_sample(path: Path, dataset: int | None = None, gates: bool = True) -> Sample:
    kind = kind_of(path)
    if kind in FCS:
        return read_fcs(path, dataset)
    if kind in PARQUET:
        return read_parquet(path, gates)
    return read_text_table(path, gates) if kind in TEXT else read_h5ad(path)


def read_header(path: Path, dataset: int | None = None, gates: bool = True) -> Header:
    """Reads no events of an FCS or Parquet file; other formats must be read to count them."""
    kind = kind_of(path)
    if kind in FCS:
        return read_fcs_header(path, dataset)
    if kind in PARQUET:
        return read_parquet_header(path, gates)
    return read_sample(path, dataset, gates).header
