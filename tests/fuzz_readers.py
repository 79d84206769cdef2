"""Damage sound files at random: each must give a result or a CytosiftError, quickly.

The test suite runs a few hundred seeds. For a longer run: python tests/fuzz_readers.py SECONDS
"""

import random
import re
import sys
import tempfile
import time
import traceback
import tracemalloc
import warnings
from pathlib import Path

import numpy as np

import cytosift as cs
import fcs_files as make
from cytosift.prepare.preparation import Preparation

SECONDS_PER_FILE = 5
BYTES_PER_FILE = 64 << 20
TOKENS = [
    *b"0 -1 1 7 24 64 65 99999999 1e308 1e-320 nan inf 0.5 1,5 4,1 I D A".split(),
    *b'/ // , ; " \\ .. ~ < > & file gate: label Comp- \xff \x00 \xef\xbb\xbf'.split(),
    *(b"", b" ", b"\t", b"\n", b"\r", b"9" * 30, b"9" * 5000),
]


def sound_files(folder):
    """Each kind of file, as its name, its bytes and how to read it."""
    values = np.arange(24).reshape(8, 3)
    spill = {"SPILL": make.spill(["FL1-A", "FL2-A"], [[1, 0.1], [0.2, 1]]), "$P3G": 2}
    integers = {"$DATATYPE": "I", "$P1B": 16, "$P2B": 24, "$P3B": 8, "$P1E": "4,0", "$P1R": 1024}
    tube = make.write(folder / "tube.fcs", values, None, ["CD4", "CD8"], spill)
    corners = make.vertices([(0, 0), (20, 1), (9, 30)])
    polygon = make.shape("Polygon", make.dimension("Comp-FL1-A"), make.dimension("FL2-A"), corners)
    gates = make.population("T", polygon, make.population("x", make.above("FL3-A", 2)), count=3)
    matrix = make.flowjo_matrix(["FL1-A", "FL2-A"], ["FL1-A", "FL2-A"], [[1, 0.1], [0, 1]])
    record = make.tube("file:tube.fcs", 8, gates, make.boolean("Not", "y", "T/x"), extra=matrix)
    (folder / "tube.clr").write_text("T,B\n" + "1,0\n0,0.7\n" * 4)

    def cohort(path):
        return list(cs.Cohort.open(path))

    def gates_of_tube(path):
        return [cs.read(tube, gates=path)]

    return {
        "floats.fcs": (tube.read_bytes(), cohort),
        "integers.fcs": (make.fcs_bytes(values, keywords=integers, data=bytes(range(48))), cohort),
        "two.lmd": (make.two_datasets(values, values, data_first=True), cohort),
        "sheet.csv": (b'x\nfile,sample,gates,dataset,lab\ntube.fcs,01,tube.clr,0,"a,b"\n', cohort),
        "events.csv": (b"A;B;gate:T;label\n" + b"1,5;2;true;x\n-3;4e2;0;\n" * 3, cohort),
        "gates.clr": ((folder / "tube.clr").read_bytes(), gates_of_tube),
        "labels.csv": (b"label\n" + b"T\nungated\n" * 4, gates_of_tube),
        "matrix.csv": (
            b",FL1-A,FL2-A\nFL1-A,1,0.1\nFL2-A,0,1\n",
            lambda path: [cs.read(tube, compensation=path)],
        ),
        "study.wsp": (make.workspace(folder / "w.wsp", record).read_bytes(), cohort),
    }


def damaged(content, rng):
    for _ in range(rng.choice([1, 1, 2, 5])):
        words = [word.span() for word in re.finditer(rb"[\w.$-]+", content)] or [(0, 0)]
        start, end = rng.choice(words)
        at, token = rng.randrange(len(content) + 1), rng.choice(TOKENS)
        content = rng.choice(
            [
                content[:start] + token + content[end:],
                # The same length keeps an FCS file's offsets valid.
                content[:start] + token[: end - start].rjust(end - start) + content[end:],
                content[:at] + token + content[at + len(token) :],
                content[:at] + rng.randbytes(1) + content[at + 1 :],
                content[:at] + content[rng.randrange(at + 1) :],
                content[:at],
            ]
        )
    return content


def survives(folder, name, content, read):
    """Whether the file could be used; raises anything that is no CytosiftError."""
    (folder / name).write_bytes(content)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cs.CytosiftWarning)
        warnings.simplefilter("error", RuntimeWarning)
        try:
            for sample in read(folder / name):
                assert np.isfinite(Preparation.plan([sample.header]).apply(sample)).all()
        except cs.CytosiftError:
            return False
    return True


def fuzz(attempt):
    """Call `attempt(seed)` for as many seconds as the command line says, and count its faults."""
    faults, seed = 0, 0
    deadline = time.monotonic() + (float(sys.argv[1]) if len(sys.argv) > 1 else 600)
    while (started := time.monotonic()) < deadline:
        try:
            attempt(seed := seed + 1)
            assert time.monotonic() - started < SECONDS_PER_FILE
        except Exception:
            faults += 1
            print(f"Seed {seed}:\n{traceback.format_exc(-2)}")
    print(f"{seed:,} damaged files, {faults} faults")
    sys.exit(min(faults, 1))


def attempt_reading(folder, files, seed):
    rng = random.Random(seed)
    name = rng.choice(list(files))
    tracemalloc.reset_peak()
    survives(folder, name, damaged(files[name][0], rng), files[name][1])
    assert tracemalloc.get_traced_memory()[1] < BYTES_PER_FILE


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        files = sound_files(folder)
        assert all(survives(folder, name, *file) for name, file in files.items())
        tracemalloc.start()
        fuzz(lambda seed: attempt_reading(folder, files, seed))
