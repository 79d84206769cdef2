"""Times reading and preparing an FCS file, and checks workspaces' counts."""

from functools import partial

import flowio
import numpy as np
import pandas as pd
import pytest

import cytosift as cs
from cytosift.prepare.preparation import Preparation
from reference_data import shared
from timing import show
from tubes import linear, tube

EVENTS, CHANNELS = 1_000_000, 30


def big_endian_copy(source, target):
    content = source.read_bytes()
    start = len(content) - EVENTS * CHANNELS * 4
    swapped = np.frombuffer(content, "<f4", offset=start).astype(">f4").tobytes()
    target.write_bytes(content[:start].replace(b"/1,2,3,4/", b"/4,3,2,1/") + swapped)


def test_files(tmp_path):
    sample, little, big = (
        linear(tube(0, EVENTS, CHANNELS, 0)),
        tmp_path / "little.fcs",
        tmp_path / "big.fcs",
    )
    cs.write_fcs(little, sample)
    big_endian_copy(little, big)
    assert np.array_equal(cs.read(big).events, sample.events)
    matrix = np.eye(CHANNELS) + np.random.default_rng(0).uniform(0, 0.02, (CHANNELS, CHANNELS))
    np.fill_diagonal(matrix, 1)
    spilled = cs.read(little, compensation=pd.DataFrame(matrix, sample.markers, sample.markers))
    plan, inverse = Preparation.plan([spilled.header], transform=150), np.linalg.inv(matrix)
    jobs = {
        "read": (partial(cs.read, little), "np.fromfile", partial(np.fromfile, little, np.float32)),
        "read, big-endian": (
            partial(cs.read, big),
            "FlowIO",
            lambda: flowio.FlowData(str(big)).as_array(False),
        ),
        "compensate and transform": (
            partial(plan.apply, spilled),
            "NumPy",
            lambda: np.arcsinh(spilled.events @ (inverse / 150).astype(np.float32)),
        ),
    }
    show(f"{EVENTS:,} events x {CHANNELS}", jobs)


@pytest.mark.filterwarnings("ignore:.*FCS files are left out")
@pytest.mark.parametrize(
    ("path", "shown"),
    [
        ("flowatlas_tissue_t/raw/workspace.wsp", ["CD4 | Th22", "CD4 | Th17", "CD4 | Tfh"]),
        ("flowsom_mouse_spleen/raw/gating.wsp", ["NK cells"]),
    ],
)
def test_workspace_counts(path, shown):
    rows = [
        (name, count, found.flowjo_counts[name])
        for found in cs.run_inspect(shared(f"data/{path}"))
        for name, count in found.counts.items()
    ]
    table = pd.DataFrame(rows, columns=["population", "cytosift", "FlowJo"])
    gap = (table["cytosift"] - table["FlowJo"]).abs().sum() / table["FlowJo"].sum()
    print(f"\n{table.groupby('population').sum().loc[shown]}\nall gates differ by {gap:.2%}")
