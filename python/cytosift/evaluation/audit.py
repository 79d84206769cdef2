"""Which manual gates disagree most with those of the other samples."""

import pandas as pd

from cytosift._util.names import counted

# Added to every gate's size, so that a few events cannot put a tiny gate first.
CHANCE_EVENTS = 50
_COLUMNS = ["sample", "population", "disagreement", "true", "predicted", "f1", "finding"]


def audit(table: pd.DataFrame) -> pd.DataFrame:
    """The gates of a cross-validation's `table`, worst first."""
    rows = []
    for row in table.to_dict("records"):
        true, predicted = row["true"], row["predicted"]
        shared = round(row["f1"] * (true + predicted) / 2)
        extra, missing = true - shared, predicted - shared
        row["disagreement"] = (extra + missing) / (true + predicted + CHANCE_EVENTS)
        rows.append(row | {"finding": _finding(extra, missing)})
    found = pd.DataFrame(rows, columns=_COLUMNS)
    return found.sort_values("disagreement", ascending=False, kind="stable", ignore_index=True)


def _finding(extra: int, missing: int) -> str:
    parts = [
        wording.format(counted(count, "event"))
        for count, wording in (
            (extra, "holds {} that the other gates would leave out"),
            (missing, "leaves out {} that the other gates would hold"),
        )
        if count
    ]
    return "; ".join(parts)
