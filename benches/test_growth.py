"""How commands grow with markers, populations and gated files: docs/benchmarks/scale.md."""

import pytest

import cytosift as cs
from processes import command, fresh
from tubes import linear, tube, write_gated

# Events, markers and populations. After the first, which shows the cost of starting, 24 MB each.
SHAPES = [(500, 4, 4), (200_000, 30, 30), (20_000, 300, 30), (200_000, 30, 300)]

pytestmark = pytest.mark.parametrize("kind", ["drawn", "labels"])


def test_markers_and_populations(tmp_path, kind):
    print(f"\n{kind}: train on three files, and predict one")
    peaks = []
    for number, shape in enumerate(SHAPES):
        model, new = tmp_path / f"{number}.cytosift", tmp_path / f"{number}.fcs"
        gated = write_gated(tmp_path / str(number), kind, 3, *shape)
        training = command("train", gated, "--out", model)
        cs.write_fcs(new, linear(tube(9, *shape[:2], 0)))
        cost = fresh(tmp_path / "out", "predict", model, new)
        peaks.append(cost.peak)
        times = (cost.peak - peaks[0]) / new.stat().st_size
        print(f"  {shape}: train {training}; predict {cost}, {times:.1f} times the file")


def test_gated_files(tmp_path, kind):
    print(f"\n{kind}: files of 20,000 events, 12 markers and 4 populations")
    for files in 10, 100, 400:
        gated = write_gated(tmp_path / str(files), kind, files, 20_000, 12, 4)
        print(f"  {files}: train {command('train', gated, '--out', tmp_path / f'{files}.model')}")
        print(f"  {files}: validate {fresh(tmp_path / 'out', 'validate', gated, '--no-report')}")
