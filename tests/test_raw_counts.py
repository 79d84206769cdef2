"""From instrument files and no options to the counts of the person who gated them."""

import numpy as np
import pandas as pd

import cytosift as cs
from reference_data import shared

POPULATIONS = ["Dendritic Cells", "CD69+ CD4 T Cells", "CD69+ CD8 T Cells"]


def test_counts_of_left_out_raw_files_are_close_to_the_manual_ones(tmp_path):
    study, rows = shared("data/ot_activation"), []
    for file in sorted(study.glob("raw/*.fcs")):
        number = int(file.stem.split("_")[1])
        gates = tmp_path / f"{number}.csv"
        masks = cs.read(study / f"Activation_{number:02}.parquet").gates
        cs.write_clr(gates, {name: masks[name] for name in POPULATIONS})
        rows.append({"file": file, "gates": gates})
    pd.DataFrame(rows).to_csv(tmp_path / "samples.csv", index=False)

    table = cs.cross_validate(cs.GateEnsemble(), tmp_path / "samples.csv").table

    assert len(table) == 6 * 3
    allowed = np.maximum(0.15 * table["true"], 3 * np.sqrt(table["true"]))
    far = table[(table["predicted"] - table["true"]).abs() > allowed]
    assert far.empty, far[["sample", "population", "true", "predicted"]]
