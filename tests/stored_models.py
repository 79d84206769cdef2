"""A model of each kind as format 1 wrote it. Every later version must read these very files.

`python tests/stored_models.py` writes those of the current format, for when the format changes.
"""

from pathlib import Path

import cytosift as cs
import small_study
from cytosift.io.model_file import FORMAT_VERSION

FOLDER = Path(__file__).parent / "models"

if __name__ == "__main__":
    samples = [small_study.sample(index) for index in (50, 51)]
    for name, model in {
        "gating": cs.GateEnsemble(["Th17"], parent="CD4", transform=150),
        "gating-paper": cs.GateEnsemble(["Th17"], method="paper", transform=150),
        "clustering": cs.Floptics(2, transform=150),
    }.items():
        path = FOLDER / f"format-{FORMAT_VERSION}-{name}.cytosift"
        model.fit(samples).save(path, overwrite=True)
