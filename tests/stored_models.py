"""A model of each kind as format 1 wrote it. Every later version must read these very files.

`python tests/stored_models.py` writes those of the current format, for when the format changes.
"""

from pathlib import Path

import cytosift as cs
import small_study
from blobs import SHAPES, blob_sample, regated
from cytosift.io.model_file import FORMAT_VERSION

FOLDER = Path(__file__).parent / "models"


def ringed(seed):
    """With a gate that takes SVMs."""
    sample = blob_sample(seed, events=800)
    return regated(sample, ring=SHAPES["ring"])


if __name__ == "__main__":
    samples = [small_study.sample(index) for index in (50, 51)]
    for name, model in {
        "gating": cs.GateEnsemble(["Th17"], parent="CD4", transform=150),
        "gating-paper": cs.GateEnsemble(["Th17"], method="paper", transform=150),
        "clustering": cs.Floptics(2, transform=150),
    }.items():
        path = FOLDER / f"format-{FORMAT_VERSION}-{name}.cytosift"
        model.fit(samples).save(path, overwrite=True)
    model = cs.GateEnsemble().fit([ringed(seed) for seed in range(3)])
    model.save(FOLDER / f"format-{FORMAT_VERSION}-gating-svms.cytosift", overwrite=True)
