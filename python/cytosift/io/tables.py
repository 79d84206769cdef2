"""Result tables and file names in which users' text stays text."""

import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from cytosift.io.atomic import atomic_path
from cytosift.io.delimited import as_text, is_number
from cytosift.prepare.preparation import Preparation
from cytosift.sample import Sample

if TYPE_CHECKING:
    import pandas as pd

_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
_LONGEST_NAME = 100
_LEAST_ROOM = 32 << 20


def safe_name(text: str) -> str:
    """`text` as one part of a path on any system. A name that had to change gets a short digest."""
    name = re.sub(r"[^\w .,+()#-]|^[ .+-]|[ .]$", "_", text)
    name = name.encode()[:_LONGEST_NAME].decode(errors="ignore")
    if name and name == text and not _RESERVED.match(name):
        return name
    digest = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:8]
    return f"{name.replace('.', '_')}-{digest}" if name else digest


def write_table(path: str | os.PathLike[str], frame: "pd.DataFrame") -> None:
    """Write a CSV file, without the index, in which no text can run as a formula."""

    def cell(value: Any) -> Any:
        return as_text(value) if isinstance(value, str) and not is_number(value) else value

    safe = frame.copy()
    for j, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "biufmM":
            safe.isetitem(j, frame.iloc[:, j].astype(object).map(cell).array)
    with atomic_path(Path(path)) as temporary:
        header = [str(cell(name)) for name in frame.columns]
        safe.to_csv(temporary, index=False, header=header, errors="replace", lineterminator="\r\n")


def medians(
    sample: Sample, masks: Mapping[str, ArrayLike], preparation: Preparation | None = None
) -> "pd.DataFrame":
    """Each population's median marker values, compensated and not transformed.

    Parameters
    ----------
    preparation
        A model's, to use its markers and its compensation; by default the sample's own.

    Returns
    -------
    DataFrame
        Columns `sample`, `population`, then one per marker; NaN for an empty population.
    """
    import pandas as pd

    plan = preparation or Preparation.plan([sample.header], transform="none")
    values = np.full((len(masks), len(plan.markers)), np.nan)
    room = max(_LEAST_ROOM, sample.events.nbytes // 8)
    for row, mask in zip(values, sample.checked(masks).values(), strict=True):
        if len(members := np.flatnonzero(mask)):
            # Markers take turns, so that a large population is never a second copy of the file.
            step = max(room // (4 * len(members)), 1)
            for j in range(0, len(row), step):
                some = plan.features[j : j + step]
                linear = Preparation(
                    some, (1.0,) * len(some), (False,) * len(some), plan.precedents
                )
                row[j : j + step] = _column_medians(linear, sample, members)
    names = pd.DataFrame({"sample": sample.name, "population": list(masks)})
    return pd.concat([names, pd.DataFrame(values, columns=list(plan.markers))], axis=1)


def _column_medians(plan: Preparation, sample: Sample, members: Any) -> Any:
    columns = np.empty((len(plan.markers), len(members)), np.float32)
    for start in range(0, len(members), 1 << 14):
        block = slice(start, start + (1 << 14))
        columns[:, block] = plan.apply(sample, members[block]).T
    upper = len(members) // 2
    # One rank at a time, which NumPy selects with vector instructions.
    columns.partition(upper, axis=1)
    lower = columns[:, : len(members) - upper].max(axis=1)
    return (lower.astype(np.float64) + columns[:, upper]) / 2
