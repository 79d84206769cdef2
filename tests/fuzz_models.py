"""Damage stored models at random: each must load or give a CytosiftError, quickly.

Half are damaged as bytes. The rest get a wrong value and a right checksum, as a faulty writer's
would. The test suite runs a few hundred seeds. For more: python tests/fuzz_models.py SECONDS
"""

import random
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import numpy as np

import cytosift as cs
from cytosift.io.model_file import encode, read_model
from fuzz_readers import SECONDS_PER_FILE, damaged
from stored_models import FOLDER

WRONG = [None, -1, 0, 10**12, float("nan"), "x", [], {}, np.zeros(0), np.zeros((2, 3), "i8")]


def places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from places(holder[key])


def miswritten(path, rng):
    kind, state = read_model(path)
    holder, key = rng.choice(list(places(state)))
    value, options = holder[key], WRONG
    if isinstance(value, np.ndarray) and rng.random() < 0.7:
        options = [value[1:], value.T, value.ravel(), value[::-1], np.full_like(value, 99)]
    holder[key] = rng.choice(options)
    return encode(kind, state)


def loads(seed, scratch):
    """The damaged model, or None if it is refused; raises anything that is no CytosiftError."""
    rng = random.Random(seed)
    path = rng.choice(sorted(FOLDER.iterdir()))
    scratch.write_bytes(miswritten(path, rng) if seed % 2 else damaged(path.read_bytes(), rng))
    try:
        with warnings.catch_warnings(action="ignore"):
            return cs.load(scratch)
    except cs.CytosiftError:
        return None


def main(seconds):
    with tempfile.TemporaryDirectory() as folder:
        faults, seed, deadline = 0, 0, time.monotonic() + seconds
        while (started := time.monotonic()) < deadline:
            try:
                loads(seed := seed + 1, Path(folder, "model"))
                assert time.monotonic() - started < SECONDS_PER_FILE
            except Exception:
                faults += 1
                print(f"Seed {seed}:\n{traceback.format_exc(-2)}")
    print(f"{seed:,} damaged models, {faults} faults")
    return min(faults, 1)


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1]) if len(sys.argv) > 1 else 600))
