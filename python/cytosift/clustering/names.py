"""The names that a person gives to clusters."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from cytosift._util.files import as_path
from cytosift._util.names import plain, population_key
from cytosift.data.columns import UNGATED
from cytosift.errors import FileError, SettingError
from cytosift.io.tables.delimited import Row, from_text
from cytosift.io.tables.sheets import readings

Names = str | os.PathLike[str] | Mapping[int, str] | Mapping[str, str] | Mapping[int | str, str]
"""A sheet with the columns `cluster` and `name`, or a mapping from the one to the other."""

_CLUSTER = re.compile(r"(?:cluster[ _]?)?(\d{1,9})(?:[.,]0+)?", re.IGNORECASE)
_HEADINGS = {
    "cluster": ("cluster", "clusters", "cluster id", "cluster number", "population"),
    "name": ("name", "names", "cluster name", "cell type", "label", "annotation", "population"),
    "phenotype": ("phenotype",),
}


def numbered(count: int) -> tuple[str, ...]:
    """What clusters are called until they have names."""
    return tuple(f"cluster_{k}" for k in range(count))


def renamed(current: Sequence[str], phenotypes: Sequence[str], names: Names) -> tuple[str, ...]:
    """A name per cluster. One that `names` leaves out or blank keeps its `current` name."""
    if isinstance(names, Mapping):
        rows = [
            ("names", str(k), "" if _is_blank(name) else str(name)) for k, name in names.items()
        ]
    elif isinstance(names, str | os.PathLike):
        rows = _read(as_path(names), phenotypes)
    else:
        raise SettingError("names must be a sheet's path, or a dict such as {0: 'B cells'}.")
    given: dict[int, str] = {}
    for place, cluster, name in rows:
        k, name = _number(cluster), plain(name)
        if k is None or k >= len(current):
            raise SettingError(
                f"{place}: there is no cluster {cluster!r}. Give a number from 0 to "
                f"{len(current) - 1}, as in clusters.csv."
            )
        if name and name.casefold() in UNGATED:
            raise SettingError(
                f"{place}: {name!r} means no population. Use a name such as 'other'."
            )
        if name and population_key(given.setdefault(k, name)) != population_key(name):
            raise SettingError(f"{place}: cluster {k} is both {given[k]!r} and {name!r}. Keep one.")
    spellings = {population_key(name): name for name in [*current, *reversed(given.values())]}
    return tuple(spellings[population_key(given.get(k, name))] for k, name in enumerate(current))


def _is_blank(name: object) -> bool:
    return name is None or name != name


def _number(cluster: str) -> int | None:
    found = _CLUSTER.fullmatch(plain(cluster))
    return int(found[1]) if found else None


def _read(path: Path, phenotypes: Sequence[str]) -> list[tuple[str, str, str]]:
    """Each row's place for a message, its cluster and its name."""
    for rows in readings(path, "a sheet of cluster names"):
        for at, heading in enumerate(rows):
            columns = _columns(heading)
            if "cluster" in columns and "name" in columns:
                body = [row for row in rows[at + 1 :] if _columns(row) != columns]
                _check_phenotypes(path, body, columns, phenotypes)
                cluster, name = columns["cluster"], columns["name"]
                return [
                    (f"{path}, line {row.line}", row.cell(cluster), from_text(row.cell(name)))
                    for row in body
                    if row.cell(name) or (row.filled == 1 and re.match(r"\d+\W+\w", row.cell(0)))
                ]
    raise FileError(
        f"{path} has no columns named cluster and name. Start from a copy of clusters.csv."
    )


def _columns(heading: Row) -> dict[str, int]:
    cells = [population_key(cell.replace("_", " ")) for cell in heading.cells]
    columns: dict[str, int] = {}
    for column, spellings in _HEADINGS.items():
        found = [cells.index(word) for word in spellings if word in cells]
        if free := [j for j in found if j not in columns.values()]:
            columns[column] = free[0]
    return columns


def _check_phenotypes(
    path: Path, rows: Sequence[Row], columns: Mapping[str, int], phenotypes: Sequence[str]
) -> None:
    """Numbers change with the files and the settings, so an old sheet would name wrong cells."""
    if "phenotype" not in columns:
        return
    told = [(_number(row.cell(columns["cluster"])), row) for row in rows]
    for k, row in told:
        text = from_text(row.cell(columns["phenotype"]))
        known = k is not None and k < len(phenotypes)
        if text and known and population_key(text) != population_key(phenotypes[k or 0]):
            raise SettingError(
                f"{path}, line {row.line}: cluster {k} is {text} there, but {phenotypes[k or 0]} "
                "here, so the sheet is for another clustering. Name those of this clusters.csv, "
                "or delete the sheet's phenotype column if its numbers are right."
            )
