"""What several benchmarks share.

The challenge's samples take 3 GB, in pytest's cache or in the folder CYTOSIFT_CHALLENGE.
"""

import compileall
import os
from pathlib import Path

import numpy as np
import pytest

import cytosift as cs
from cytosift.datasets import challenge as design


@pytest.fixture(scope="session", autouse=True)
def bytecode():
    """An installed wheel has it, and without it every command would start slower."""
    compileall.compile_dir(Path(cs.__file__).parent, quiet=1)


def cached_sample(folder, index):
    values, labels = folder / f"x_{index}.npy", folder / f"y_{index}.npy"
    if not labels.exists():
        sample = design.challenge_sample(index)
        first, second = sample.gates.values()
        np.save(values, np.arcsinh(sample.events / design.COFACTOR))
        np.save(labels, (first + 2 * second).astype(np.uint8))
    gates = {name: np.load(labels) == p for p, name in enumerate(design.POPULATIONS, 1)}
    metadata = design.challenge_metadata(index)
    return cs.Sample(np.load(values), design.MARKERS, gates, f"sim{index}", metadata)


@pytest.fixture(scope="session")
def challenge(pytestconfig):
    """The training samples and the test samples."""
    folder = Path(os.environ.get("CYTOSIFT_CHALLENGE") or pytestconfig.cache.mkdir("challenge"))
    samples = [cached_sample(folder, index) for index in range(design.N_SAMPLES)]
    return [[s for s in samples if s.metadata["train"] is half] for half in (True, False)]
