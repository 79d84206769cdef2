"""Result tables and file names in which users' text stays text."""

import hashlib
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cytosift._util.files import atomic_path
from cytosift.io.tables.delimited import as_text, is_number

if TYPE_CHECKING:
    import pandas as pd

_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
_LONGEST_NAME = 100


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
