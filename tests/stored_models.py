"""Models as each released format wrote them, and the results that they gave then.

Every later version must read these very files. `python tests/stored_models.py` adds those that the
current format lacks, and never replaces one.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import cytosift as cs
import small_study
from blobs import SHAPES, blob_sample, regated
from cytosift.datasets.challenge import MARKERS, challenge_sample
from cytosift.persistence.container import FORMAT_VERSION

FOLDER = Path(__file__).parent / "models"
SCORES_KEPT = 24


def ringed(seed):
    """With a gate that takes SVMs."""
    sample = blob_sample(seed, events=800)
    return regated(sample, ring=SHAPES["ring"])


def assay(index, events=30_000):
    """A cytokine assay as an instrument wrote it, whose gates cut a continuum."""
    sample = challenge_sample(index, events=events)
    sample.raw = True
    return sample


def with_faults(sample):
    """Copies with exchanged markers, with spillover, and with few events."""
    events = sample.events
    spilt = events + np.outer(events[:, 2], [0, 0, 0, 0, 0.3, 0])
    for values in events[:, [0, 1, 3, 2, 4, 5]], spilt, events[:1_500]:
        copy = cs.Sample(values, MARKERS, metadata=sample.metadata)
        copy.raw = True
        yield copy


def stretched(sample, factor):
    """Wider clouds, which put events near every edge."""
    return cs.Sample(150 * np.sinh(np.arcsinh(sample.events / 150) * factor), sample.markers)


def study_training():
    return [small_study.sample(index) for index in (50, 51)]


def study_trials():
    sample = small_study.sample(0)
    return [sample, *(stretched(sample, factor) for factor in (0.55, 0.7, 1.3))]


def assay_training():
    matrix = pd.DataFrame([[1, 0.002], [0, 1]], columns=["IFNg", "IL2"])
    return cs.Cohort.open([assay(index) for index in (0, 3, 6, 27, 30, 33)], compensation=matrix)


def assay_trials():
    return [*map(assay, (1, 4, 34, 58)), *with_faults(assay(4))]


def drawn_training():
    return [cs.datasets.cytokine_tube(donor, "SEB", events=4_000).sample for donor in (1, 2)]


def drawn_trials():
    return [cs.datasets.cytokine_tube(3, tube, events=4_000).sample for tube in ("control", "SEB")]


# By name: the estimator, what it is fitted to, and the samples whose results are kept.
KINDS = {
    "gating": (
        cs.GateEnsemble(["Th17"], parent="CD4", transform=150),
        study_training,
        study_trials,
    ),
    "gating-paper": (
        cs.GateEnsemble(["Th17"], method="paper", transform=150),
        study_training,
        study_trials,
    ),
    "gating-svms": (
        cs.GateEnsemble(),
        lambda: [ringed(seed) for seed in range(3)],
        lambda: [ringed(9), ringed(10)],
    ),
    "gating-assay": (cs.GateEnsemble(match="lab"), assay_training, assay_trials),
    "gating-drawn": (cs.GateEnsemble(), drawn_training, drawn_trials),
    "clustering": (cs.Floptics(2, transform=150), study_training, study_trials),
    "clustering-paper": (
        cs.Floptics(method="paper", bins=12, min_pts=4, transform=150),
        study_training,
        study_trials,
    ),
}


def outcome(model, sample):
    """What a user sees of one sample, as JSON."""
    if isinstance(model, cs.Floptics):
        labels = model.predict(sample)
        return {"sizes": np.bincount(labels + 1).tolist(), "labels": labels[::100].tolist()}
    result = model.predict(sample)
    table = result.counts[["population", "count", "low", "high", "detection_limit", "review"]]
    rows = json.loads(table.to_json(orient="records"))
    for row in rows:
        scores = np.sort(result.scores[row["population"]])[::-1].astype(float)
        ranks = np.geomspace(1, len(scores), SCORES_KEPT).astype(int) - 1
        row["scores"] = scores[ranks].round(4).tolist()
    return {"rows": rows}


def store(name):
    """Write a kind's model and results, unless the current format has them."""
    estimator, training, trials = KINDS[name]
    path = FOLDER / f"format-{FORMAT_VERSION}-{name}.cytosift"
    if not path.exists():
        estimator.fit(training()).save(path)
    if not path.with_suffix(".json").exists():
        lines = (json.dumps(outcome(cs.load(path), sample)) for sample in trials())
        path.with_suffix(".json").write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore", cs.CytosiftWarning)
    for kind in KINDS:
        store(kind)
