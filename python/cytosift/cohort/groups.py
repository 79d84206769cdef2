"""The groups of samples that a metadata column names."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cytosift._util.arrays import Indices
from cytosift._util.names import Metadata, listing, plain
from cytosift.errors import SettingError


def group_labels(table: pd.DataFrame, column: str) -> NDArray[Any]:
    """A column as text, empty where it is blank. Values that differ only in case become one."""
    columns = Metadata({str(name): name for name in table.columns})
    if column not in columns:
        raise SettingError(f"There is no column {column!r}. Choose among: {listing(columns)}.")
    texts = (plain(str(value)) for value in table[columns[column]].astype("string").fillna(""))
    spellings: dict[str, str] = {}
    return np.array([spellings.setdefault(text.casefold(), text) for text in texts], object)


def select(labels: NDArray[Any], wanted: Any, by: str | None) -> tuple[Indices, str]:
    """The positions of the wanted labels, and a name for them."""
    several = isinstance(wanted, Iterable) and not isinstance(wanted, str)
    known = {plain(label).casefold(): label for label in labels if label}
    chosen = [known.get(plain(str(name)).casefold()) for name in (wanted if several else [wanted])]
    if None in chosen or not chosen:
        raise SettingError(
            f"{wanted!r:.200} names no {by or 'sample'}. Choose among: {listing(known.values())}."
        )
    name = listing(chosen, 3)
    positions = np.flatnonzero(np.isin(labels, np.array(chosen)))
    return positions, f"{by.replace('_', ' ')} {name}" if by else name
