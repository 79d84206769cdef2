"""A study's samples, read on demand."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any, overload

from cytosift._parallel.mapping import map_samples
from cytosift._util.files import as_path
from cytosift._util.names import Metadata, listing, name_key
from cytosift.cohort.drawn_gates import GateDocumentFile
from cytosift.cohort.entry import Entry, gate_source
from cytosift.cohort.folder import read_file, read_folder
from cytosift.cohort.recorded import recorded_entries
from cytosift.cohort.sheet import is_sheet, read_sheet
from cytosift.data.conversion import as_sample
from cytosift.data.header import Header
from cytosift.data.sample import Sample
from cytosift.errors import CytosiftError, DataError, FileError, SettingError, note
from cytosift.io.formats import BINARY, FCS, TEXT
from cytosift.io.gate_files import is_gate_document, read_gate_document
from cytosift.io.tables.spillover import as_spillover

PathLike = str | os.PathLike[str]


def read(
    path: PathLike,
    *,
    gates: PathLike | Mapping[str, PathLike] | None = None,
    dataset: int | None = None,
    compensation: Any = None,
    rename: Mapping[str, str] | None = None,
) -> Sample:
    """Read one sample from an FCS, LMD, CSV, TSV, Parquet or .h5ad file.

    Its events are scale values, not compensated: estimators compensate them.

    Parameters
    ----------
    gates
        A CLR or label file; a FlowJo, FACSDiva or Gating-ML file; or, by population name, FCS
        files of their events.
    dataset, compensation, rename
        As for `Cohort.open`.
    """
    file = _absolute(path)
    given: Mapping[Any, Any] = gates if isinstance(gates, Mapping) else {None: gates}
    pairs = () if gates is None else given.items()
    sources = tuple(gate_source(_absolute(source), file, name) for name, source in pairs)
    entry = Entry(file.stem, file, gates=sources)
    return _with_options([entry], dataset, compensation, rename)[0].load()


class Cohort:
    """Samples with distinct names. Iterating or indexing reads one at a time.

    Parameters
    ----------
    samples
        Samples, arrays, DataFrames or paths. `Cohort.open` takes options for files.
    """

    def __init__(self, samples: Iterable[Any]) -> None:
        found = [entry for i, item in enumerate(_items(samples)) for entry in _entries(item, i)]
        self.entries: list[Entry] = _distinctly_named(found)

    @classmethod
    def open(
        cls,
        source: PathLike | Iterable[PathLike],
        *,
        dataset: int | None = None,
        compensation: Any = None,
        rename: Mapping[str, str] | None = None,
        group: str | None = None,
    ) -> "Cohort":
        """Find the samples of a sheet, folder, workspace or file, or of a list of those.

        A template or a Gating-ML file in the list gives its gates to the samples that have none.

        No events are read, so a bad file fails only when its turn comes.

        Parameters
        ----------
        dataset
            Which data set to read of an FCS file that holds several, counting from 0.
        compensation
            A spillover matrix to use instead of the files' and the workspace's, as a CSV file or
            a DataFrame; or "none", for values that are compensated already.
        rename
            New marker names, by detector or by old name.
        group
            Take only this group of a workspace.
        """
        entries, templates, has_groups = [], [], False
        for position, item in enumerate(_items(source)):
            if not isinstance(item, str | os.PathLike) or not _is_document(_absolute(item)):
                entries += _entries(item, position)
            elif (document := read_gate_document(_absolute(item))).samples and (
                document.program != "Gating-ML"
            ):
                entries += recorded_entries(document, group, dataset)
                has_groups = True
            else:
                templates.append(GateDocumentFile(_absolute(item)))
        if templates and (len(templates) > 1 or all(entry.gates for entry in entries)):
            raise FileError(
                f"{templates[0].path} holds gates but no samples. Give it alone with the files "
                "that it is for, or name it in the `gates` column of their sheet."
            )
        entries = [_with_template(entry, templates, group) for entry in entries]
        sources = (source for entry in entries for source in entry.gates)
        if (
            group is not None
            and not has_groups
            and not any(isinstance(s, GateDocumentFile) for s in sources)
        ):
            raise SettingError(f"group is {group!r}, but only a FlowJo workspace has groups.")
        return cls(_with_options(entries, dataset, compensation, rename))

    @classmethod
    def of(cls, x: Any) -> "Cohort":
        """A Cohort, path, Sample, array, DataFrame or AnnData, or a list of them, as a Cohort."""
        return x if isinstance(x, Cohort) else cls(x)

    def __len__(self) -> int:
        return len(self.entries)

    def __iter__(self) -> Iterator[Sample]:
        return (entry.load() for entry in self.entries)

    @overload
    def __getitem__(self, key: int | str) -> Sample: ...
    @overload
    def __getitem__(self, key: slice) -> "Cohort": ...
    def __getitem__(self, key: int | str | slice) -> "Sample | Cohort":
        if isinstance(key, slice):
            return Cohort(self.entries[key])
        if isinstance(key, str) and key not in self.names:
            raise SettingError(f"There is no sample {key!r}. There are {listing(self.names)}.")
        return self.entries[self.names.index(key) if isinstance(key, str) else key].load()

    def __repr__(self) -> str:
        return f"Cohort({len(self)} samples: {listing(self.names, 5)})"

    @property
    def names(self) -> list[str]:
        return [entry.name for entry in self.entries]

    def subset(self, indices: Iterable[int]) -> "Cohort":
        """Some of the samples, sharing their entries."""
        return Cohort(self.entries[i] for i in indices)

    def headers(self, gates: bool = True) -> list[Header]:
        """Every sample's header, or one error that lists every problem."""
        if not self.entries:
            raise DataError("There are no samples. Give at least one.")
        headers, problems = [], []
        work = partial(_checked_header, gates=gates)
        # Only tables and gate files take long enough for threads to help.
        slow = any(e.path and (e.gates or e.path.suffix.lower() not in FCS) for e in self.entries)
        for found in (
            map_samples(work, self.entries, "Checking") if slow else map(work, self.entries)
        ):
            if isinstance(found, Header):
                headers.append(found)
            else:
                problems.append(found)
        if len(problems) > 1:
            kinds = {type(problem) for problem in problems}
            lines = "".join(f"\n  {line}" for line in dict.fromkeys(map(str, problems)))
            kind = kinds.pop() if len(kinds) == 1 else FileError
            raise kind(f"{len(problems)} of {len(self)} samples cannot be used:{lines}")
        if problems:
            raise problems[0]
        _check_renaming(self.entries, headers)
        return headers


def _check_renaming(entries: Sequence[Entry], headers: Sequence[Header]) -> None:
    asked = {old: new for entry in entries for old, new in entry.rename.items()}
    held = {name_key(marker) for panel in {h.markers for h in headers} for marker in panel}
    if idle := [old for old, new in asked.items() if name_key(new) not in held]:
        note(f"Not renamed, since no file has such a marker or detector: {listing(idle)}.")


def _checked_header(entry: Entry, gates: bool) -> Header | CytosiftError:
    try:
        header = entry.header(gates)
    except CytosiftError as error:
        return error
    return header if header.n_events else DataError(f"{header.source} holds no events. Omit it.")


def _absolute(path: Any) -> Path:
    # Links stay as they are: a file is named, and finds its gates, by where the user keeps it.
    return Path(os.path.abspath(as_path(path)))  # noqa: PTH100


def _items(x: Any) -> Iterable[Any]:
    """One sample or source becomes a list of it; the keys of a mapping name its samples."""
    if isinstance(x, Mapping):
        return (replace(e, name=str(name)) for name, item in x.items() for e in _entries(item, 0))
    single = isinstance(x, str | os.PathLike | Cohort) or not isinstance(x, Iterable)
    return [x] if single or 0 < len(getattr(x, "shape", ())) < 3 else x


def _entries(item: Any, position: int) -> list[Entry]:
    if isinstance(item, Entry):
        return [item]
    if isinstance(item, Cohort):
        return item.entries
    if not isinstance(item, str | os.PathLike):
        sample = as_sample(item, f"sample_{position + 1}")
        return [Entry(sample.name, metadata=Metadata(sample.metadata), sample=sample)]
    path = _absolute(item)
    if os.path.isdir(path):  # noqa: PTH112
        return read_folder(path)
    if is_gate_document(path):
        return Cohort.open(path).entries
    return read_sheet(path) if is_sheet(path) else [read_file(path)]


def _is_document(path: Path) -> bool:
    return is_gate_document(path) and not os.path.isdir(path)  # noqa: PTH112


def _with_template(entry: Entry, templates: Sequence[GateDocumentFile], group: str | None) -> Entry:
    sources = [
        replace(source, group=group) if isinstance(source, GateDocumentFile) else source
        for source in entry.gates or templates
    ]
    return replace(entry, gates=tuple(sources)) if sources else entry


def _with_options(
    entries: Sequence[Entry], dataset: int | None, compensation: Any, rename: Any
) -> list[Entry]:
    matrix = as_spillover(compensation)
    texts = isinstance(rename, Mapping) and all(
        isinstance(s, str) for p in rename.items() for s in p
    )
    if rename is not None and not texts:
        raise SettingError(f"rename is {rename!r:.60}; give {{old name or detector: new name}}.")
    if dataset is not None:
        _check_dataset(entries, dataset)
    from_file = matrix and matrix.channels and isinstance(compensation, str | os.PathLike)
    settings = (_absolute(compensation),) if from_file else ()
    return [
        replace(
            entry,
            dataset=dataset if entry.dataset is None else entry.dataset,
            compensation=matrix or entry.compensation,
            rename={**entry.rename, **(rename or {})},
            settings=entry.settings + settings,
        )
        for entry in entries
    ]


def _check_dataset(entries: Sequence[Entry], dataset: int) -> None:
    if own := [entry.name for entry in entries if entry.dataset not in (None, dataset)]:
        note(f"The dataset option is not used for {listing(own, 5)}: a sheet gives another.")
    tables = [
        e.name for e in entries if e.path and e.path.suffix.lower() in set(BINARY + TEXT) - set(FCS)
    ]
    if tables and dataset:
        note(
            f"The dataset option is not used for {listing(tables, 5)}: only FCS files have several."
        )


def _distinctly_named(entries: list[Entry]) -> list[Entry]:
    """Samples of one name are told apart by their folders, or else by a number."""
    names = [entry.name for entry in entries]
    groups: dict[str, list[int]] = {}
    for i, name in enumerate(names):
        groups.setdefault(name.casefold(), []).append(i)
    for group in (group for group in groups.values() if len(group) > 1):
        folders = [path.parent.parts if (path := entries[i].path) else () for i in group]
        common = len([*takewhile(lambda level: len({*level}) == 1, zip(*folders, strict=False))])
        for i, parts in zip(group, folders, strict=True):
            names[i] = "_".join(
                [*filter(None, (p.strip("/\\:") for p in parts[common:])), names[i]]
            )
    taken, uses = {name.casefold() for name in names}, Counter[str]()
    for i, name in enumerate(names):
        key = name.casefold()
        uses[key] += 1
        if uses[key] > 1:
            while f"{key}_{uses[key]}" in taken:
                uses[key] += 1
            names[i] = f"{name}_{uses[key]}"
            taken.add(names[i].casefold())
    return [e if e.name == n else replace(e, name=n) for e, n in zip(entries, names, strict=True)]
