"""A study small enough to run many times over, and ways to compare output folders."""

from functools import cache

import numpy as np

import cytosift as cs
from cytosift.io.clr import write_clr

MARKERS = ["CD3", "CD4", "CD8", "IL17"]
EVENTS = 3000


def sample(index):
    """Two common populations and a rare one of 30 + `index` events, all far apart."""
    random = np.random.default_rng(index)
    kind = np.repeat([0, 1, 2], [1800, 1170 - index, 30 + index])
    random.shuffle(kind)
    centres = np.array([[4, 4, 0, 0], [4, 0, 4, 0], [4, 4, 0, 4]])
    events = 150 * np.sinh(centres[kind] + random.normal(0, 0.25, (EVENTS, 4)))
    tube = cs.Sample(events, MARKERS, {"CD4": kind != 1, "Th17": kind == 2}, f"s{index}")
    tube.channels = ["FITC-A", "PE-A", "APC-A", "BV421-A"]
    return tube


def write(folder, indices, gates=False):
    """FCS files in `folder`, and with `gates` their CLR files and a sheet."""
    rows = ["file,gates,lab"]
    for index in indices:
        cs.write_fcs(folder / f"s{index}.fcs", sample(index))
        if gates:
            write_clr(folder / f"s{index}.clr", sample(index).gates)
            rows.append(f"s{index}.fcs,s{index}.clr,{'AB'[index % 2]}")
    if gates:
        (folder / "samples.csv").write_text("\n".join(rows))
    return folder


@cache
def model():
    samples = [sample(index) for index in range(50, 54)]
    return cs.GateEnsemble(["Th17"], transform=150).fit(samples)


def contents(folder):
    """The bytes of every result in an output folder, by its path there.

    run.json is left out, since it gives the time.
    """
    files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    results = (file for file in files if file.parts[0] != ".cytosift" and file.name != "run.json")
    return {file.as_posix(): (folder / file).read_bytes() for file in results}
