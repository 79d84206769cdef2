"""Which manual gates disagree most with those of the other samples."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from cytosift.arrays import Floats

# Added to every gate's size, so that a few events cannot put a tiny gate first.
CHANCE_EVENTS = 20
_COLUMNS = ["sample", "population", "disagreement", "true", "predicted", "f1", "finding"]


def audit(table: pd.DataFrame, mistakes: Mapping[tuple[str, str], Floats]) -> pd.DataFrame:
    """The gates of a cross-validation's `table`, worst first.

    `mistakes` has the scores of some of the events on which each gate and its model differ. An
    event counts by how sure the model was, so a cut that is merely uncertain counts for little.
    """
    rows = []
    for row in table.to_dict("records"):
        true, predicted = row["true"], row["predicted"]
        shared = round(row["f1"] * (true + predicted) / 2)
        extra, missing = true - shared, predicted - shared
        scores = mistakes[row["sample"], row["population"]]
        sureness = float(np.abs(2 * scores - 1).mean()) if len(scores) else 0.0
        row["disagreement"] = sureness * (extra + missing) / (true + predicted + CHANCE_EVENTS)
        rows.append(row | {"finding": _finding(extra, missing)})
    found = pd.DataFrame(rows, columns=_COLUMNS)
    return found.sort_values("disagreement", ascending=False, kind="stable", ignore_index=True)


def _finding(extra: int, missing: int) -> str:
    parts = [
        wording.format(f"{count:,} event" + "s" * (count != 1))
        for count, wording in (
            (extra, "holds {} that the other gates would leave out"),
            (missing, "leaves out {} that the other gates would hold"),
        )
        if count
    ]
    return "; ".join(parts)
