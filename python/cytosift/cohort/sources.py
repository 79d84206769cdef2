"""From what a user names to a cohort's entries: each sample once, under a name of its own."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any

from cytosift._util.files import absolute
from cytosift._util.names import Metadata, listing, text_key
from cytosift.cohort.drawn_gates import DrawnGates, GateDocumentFile
from cytosift.cohort.entry import Entry
from cytosift.cohort.folder import read_file, read_folder
from cytosift.cohort.recorded import recorded_entries
from cytosift.cohort.sheet import is_sheet, read_sheet
from cytosift.data.anndata import split_anndata
from cytosift.data.conversion import as_sample
from cytosift.errors import CytosiftError, FileError, SettingError, note
from cytosift.io.formats import FCS, PARQUET, TEXT, kind_of, sample_name, samples_in
from cytosift.io.gate_files import is_gate_document, read_gate_document
from cytosift.io.tables.spillover import as_spillover


def find_entries(
    source: Any,
    dataset: int | None = None,
    group: str | None = None,
    options: Collection[Path] = (),
    merge: bool = True,
) -> list[Entry]:
    """The samples of one source or of several. A template gives gates to those that have none."""
    if isinstance(source, Mapping):
        found = (
            (name, find_entries([item], dataset, group, options)) for name, item in source.items()
        )
        return [
            replace(entry, name=f"{name}_{entry.name}" if len(own) > 1 else str(name))
            for name, own in found
            for entry in own
        ]
    sources, templates, has_groups = [], [], False
    for position, item in enumerate(_items(source)):
        if not isinstance(item, str | os.PathLike) or not _is_document(absolute(item)):
            sources.append(_entries(item, position, options, whole=dataset is None))
        elif (document := read_gate_document(absolute(item))).samples and (
            document.program != "Gating-ML"
        ):
            sources.append(recorded_entries(document, group, dataset))
            has_groups = True
        else:
            templates.append(GateDocumentFile(absolute(item)))
    entries = _each_file_once(sources) if merge else [entry for own in sources for entry in own]
    if templates and (len(templates) > 1 or all(entry.gates for entry in entries)):
        raise FileError(
            f"{templates[0].path} holds gates but no samples. Give it alone with the files "
            "that it is for, or name it in the `gates` column of their sheet."
        )
    if templates or group is not None:
        entries = [_with_template(entry, templates, group) for entry in entries]
    gates = (source for entry in entries for source in entry.gates)
    if not (group is None or has_groups or any(isinstance(s, GateDocumentFile) for s in gates)):
        raise SettingError(f"group is {group!r}, but only a FlowJo workspace has groups.")
    return entries


def _items(x: Any) -> Iterable[Any]:
    """One sample or source becomes a list of it."""
    single = isinstance(x, str | os.PathLike) or _is_cohort(x) or not isinstance(x, Iterable)
    return [x] if single or 0 < len(getattr(x, "shape", ())) < 3 else x


def _is_cohort(x: Any) -> bool:
    return isinstance(getattr(x, "entries", None), list)


def _entries(item: Any, position: int, options: Collection[Path], whole: bool) -> list[Entry]:
    """With `whole`, every sample of a file that holds several."""
    if isinstance(item, Entry):
        return [item]
    if _is_cohort(item):
        return list(item.entries)
    if not isinstance(item, str | os.PathLike):
        name = f"sample_{position + 1}"
        several = hasattr(item, "var_names")
        samples = split_anndata(item, None, name) if several else [as_sample(item, name)]
        return [Entry(s.name, metadata=Metadata(s.metadata), sample=s) for s in samples]
    path = absolute(item)
    if os.path.isdir(path):  # noqa: PTH112
        entries = read_folder(path, options)
    else:
        entries = read_sheet(path) if is_sheet(path) else [read_file(path)]
    parts = cache(_samples_in)
    return [part for entry in entries for part in _parts(entry, parts)] if whole else entries


def _samples_in(path: Path) -> list[tuple[str, Metadata]]:
    # A bad file fails by name when its turn comes, and spoils no other.
    with suppress(CytosiftError):
        return [*samples_in(path).items()]
    return []


def _parts(entry: Entry, samples: Callable[[Path], list[tuple[str, Metadata]]]) -> list[Entry]:
    """Each well of a plate file, or each sample of a merged .h5ad file, or the one asked for."""
    if entry.path is None or entry.problem or not (found := samples(entry.path)):
        return [entry]
    drawn = tuple(source for source in entry.gates if isinstance(source, GateDocumentFile))
    if entry.dataset is None and drawn != entry.gates:
        # Labels can cover all of a merged .h5ad file, but only one data set of an FCS file.
        if kind_of(entry.path) not in FCS:
            return [entry]
        labels = listing(source.path.name for source in entry.gates if source not in drawn)
        note(
            f"Of the wells in {entry.path}, only the first takes its gates from {labels}. "
            "For another well, give a sheet with the columns file, dataset and gates."
        )
    parts = []
    for index, (name, metadata) in enumerate(found):
        if entry.dataset in (None, index):
            own = f"{entry.name}_{name}" if kind_of(entry.path) in FCS else name
            parts.append(
                replace(
                    entry,
                    name=entry.name if entry.dataset == index and _is_renamed(entry) else own,
                    metadata=Metadata({**metadata, **entry.metadata}),
                    gates=entry.gates if index == (entry.dataset or 0) else drawn,
                    dataset=index,
                    aliases=(name,),
                )
            )
    return parts or [entry]


def _is_document(path: Path) -> bool:
    return is_gate_document(path) and not os.path.isdir(path)  # noqa: PTH112


def _each_file_once(sources: Sequence[list[Entry]]) -> list[Entry]:
    """A file that two sources name, as a workspace and its sheet do, is one sample."""
    if len(sources) == 1:
        return sources[0]
    real = cache(os.path.realpath)
    entries: list[Entry] = []
    earlier: dict[str, list[int]] = {}
    for source in sources:
        added, merged = [], set()
        for entry in source:
            named = earlier.get(text_key(entry.path.name), []) if entry.path else []
            places = [i for i in _same_file(entry, entries, named, real) if i not in merged]
            if (at := next((i for i in places if _same(entries[i], entry)), None)) is None:
                added.append(len(entries))
                entries.append(entry)
            else:
                entries[at] = _merged(entries[at], entry)
                merged.add(at)
        for i in added:
            if path := entries[i].path:
                earlier.setdefault(text_key(path.name), []).append(i)
    return entries


def _same_file(
    entry: Entry, entries: Sequence[Entry], named: list[int], real: Callable[[Path], str]
) -> list[int]:
    """Those of the entries that are `named` as this one's file is, and that mean the same file."""
    if entry.path is None or not named:
        return []
    paths = {i: path for i in named if (path := entries[i].path)}
    same = [i for i, path in paths.items() if real(path.parent) == real(entry.path.parent)]
    if same or len({*paths.values()}) > 1:
        return same
    # A sheet may give only the name of a file that lies in a folder below it.
    outer, inner = sorted((entry.path, paths[named[0]]), key=lambda path: len(path.parts))
    return named if outer.parent in inner.parents and not os.path.lexists(outer) else []


def _same(first: Entry, second: Entry) -> bool:
    """Not so where each has gates of its own, as when two people gated one file."""
    if None not in (first.dataset, second.dataset) and first.dataset != second.dataset:
        return False
    if _is_renamed(first) and _is_renamed(second) and first.name != second.name:
        return False
    ours, theirs = ({source.path for source in entry.gates} for entry in (first, second))
    return ours <= theirs or theirs <= ours or _is_drawn(first) != _is_drawn(second)


def _is_drawn(entry: Entry) -> bool:
    return any(isinstance(source, DrawnGates | GateDocumentFile) for source in entry.gates)


def _is_renamed(entry: Entry) -> bool:
    own = sample_name(entry.path) if entry.path else entry.name
    return entry.name not in (own, *(f"{own}_{well}" for well in entry.aliases))


def _merged(first: Entry, second: Entry) -> Entry:
    """The workspace says how to read the file, and the sheet what to call it."""
    recorded = any(isinstance(source, DrawnGates) for source in second.gates)
    base, other = (second, first) if recorded else (first, second)
    metadata = Metadata(base.metadata)
    for column, value in other.metadata.items():
        if value != "" or column not in metadata:
            metadata[column] = value
    known = {source.path for source in base.gates}
    return replace(
        base,
        path=max(base.path or Path(), other.path or Path(), key=os.path.lexists),
        name=other.name if _is_renamed(other) else base.name,
        metadata=metadata,
        gates=(*base.gates, *(source for source in other.gates if source.path not in known)),
        dataset=other.dataset if base.dataset is None else base.dataset,
        compensation=other.compensation or base.compensation,
        rename={**base.rename, **other.rename},
        settings=other.settings if other.compensation else base.settings,
    )


def _with_template(entry: Entry, templates: Sequence[GateDocumentFile], group: str | None) -> Entry:
    sources = [
        replace(source, group=group) if isinstance(source, GateDocumentFile) else source
        for source in entry.gates or templates
    ]
    return replace(entry, gates=tuple(sources)) if sources else entry


def with_options(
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
    settings = (absolute(compensation),) if from_file else ()
    return [
        replace(
            entry,
            dataset=dataset if entry.dataset is None else entry.dataset,
            compensation=matrix or entry.compensation,
            rename={**entry.rename, **(rename or {})},
            settings=entry.settings if matrix is None else settings,
        )
        for entry in entries
    ]


def _check_dataset(entries: Sequence[Entry], dataset: int) -> None:
    if own := [entry.name for entry in entries if entry.dataset not in (None, dataset)]:
        note(f"The dataset option is not used for {listing(own, 5)}: a sheet gives another.")
    tables = [e.name for e in entries if e.path and e.path.suffix.lower() in PARQUET + TEXT]
    if tables and dataset:
        note(f"The dataset option is not used for {listing(tables, 5)}: a table has only one.")


def distinctly_named(entries: list[Entry]) -> list[Entry]:
    """Samples of one name are told apart by their folders, or else by a number."""
    names = [_as_unicode(entry.name) for entry in entries]
    groups: dict[str, list[int]] = {}
    for i, name in enumerate(names):
        groups.setdefault(text_key(name), []).append(i)
    for group in (group for group in groups.values() if len(group) > 1):
        folders = [path.parent.parts if (path := entries[i].path) else () for i in group]
        common = len([*takewhile(lambda level: len({*level}) == 1, zip(*folders, strict=False))])
        for i, parts in zip(group, folders, strict=True):
            names[i] = "_".join(
                [*filter(None, (p.strip("/\\:") for p in parts[common:])), names[i]]
            )
    taken, uses = {text_key(name) for name in names}, Counter[str]()
    for i, name in enumerate(names):
        key = text_key(name)
        uses[key] += 1
        if uses[key] > 1:
            while f"{key}_{uses[key]}" in taken:
                uses[key] += 1
            names[i] = f"{name}_{uses[key]}"
            taken.add(text_key(names[i]))
    return [e if e.name == n else replace(e, name=n) for e, n in zip(entries, names, strict=True)]


def _as_unicode(name: str) -> str:
    """A file's name on Linux may be in an older encoding, which no result file can hold."""
    try:
        return name.encode().decode()
    except UnicodeEncodeError:
        return os.fsencode(name).decode("cp1252", "replace")
