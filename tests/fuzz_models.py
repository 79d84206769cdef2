"""Damage stored models at random: each must load or give a CytosiftError, quickly.

Half are damaged as bytes. The rest get a wrong value and a right checksum, as a faulty writer's
would. The test suite runs a few hundred seeds. For more: python tests/fuzz_models.py SECONDS
"""

import random
import tempfile
import warnings
from pathlib import Path

import numpy as np

import cytosift as cs
from cytosift.persistence.container import decode, encode
from fuzz_readers import damaged, fuzz
from stored_models import FOLDER

WRONG = [None, -1, 0, 10**12, float("nan"), "x", [], {}, np.zeros(0), np.zeros((2, 3), "i8")]


def places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from places(holder[key])


def miswritten(path, rng):
    version, kind, state = decode(path)
    holder, key = rng.choice(list(places(state)))
    value, options = holder[key], WRONG
    if isinstance(value, np.ndarray) and rng.random() < 0.7:
        options = [value[1:], value.T, value.ravel(), value[::-1], np.full_like(value, 99)]
    holder[key] = rng.choice(options)
    return encode(kind, state, version)


def loads(seed, scratch):
    """The damaged model, or None if it is refused; raises anything that is no CytosiftError."""
    rng = random.Random(seed)
    path = rng.choice(sorted(FOLDER.glob("*.cytosift")))
    scratch.write_bytes(miswritten(path, rng) if seed % 2 else damaged(path.read_bytes(), rng))
    try:
        with warnings.catch_warnings(action="ignore"):
            return cs.load(scratch)
    except cs.CytosiftError:
        return None


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        fuzz(lambda seed: loads(seed, Path(folder, "model")))
