"""A stored model gives the scores, intervals and flags that it gave when it was written."""

import json
import shutil

import pytest

import cytosift as cs
import stored_models
from stored_models import FOLDER, KINDS, outcome

pytestmark = pytest.mark.filterwarnings("ignore::cytosift.CytosiftWarning")


@pytest.mark.parametrize("results", sorted(FOLDER.glob("*.json")), ids=lambda path: path.stem)
def test_results_are_as_they_were(results):
    model = cs.load(results.with_suffix(".cytosift"))
    trials = KINDS[results.stem.split("-", 2)[2]][2]()
    for sample, expected in zip(trials, json.loads(results.read_text()), strict=True):
        for row in expected.get("rows", ()):
            # Processors with and without fused multiply-add round differently.
            row["scores"] = pytest.approx(row["scores"], abs=5e-4)
        assert outcome(model, sample) == expected


def test_storing_again_replaces_nothing(tmp_path, monkeypatch):
    shutil.copytree(FOLDER, tmp_path, dirs_exist_ok=True)
    for path in tmp_path.iterdir():
        path.write_bytes(b"released")
    monkeypatch.setattr(stored_models, "FOLDER", tmp_path)
    for name in KINDS:
        stored_models.store(name)
    assert {path.read_bytes() for path in tmp_path.iterdir()} == {b"released"}
