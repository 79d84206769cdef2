"""A stored model gives the scores, intervals and flags that it gave when it was written."""

import json

import pytest

import cytosift as cs
import stored_models
from cytosift.persistence.container import FORMAT_VERSION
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
    monkeypatch.setattr(stored_models, "FOLDER", tmp_path)
    for name in KINDS:
        for suffix in ".cytosift", ".json":
            (tmp_path / f"format-{FORMAT_VERSION}-{name}{suffix}").write_bytes(b"released")
        stored_models.store(name)
    assert {path.read_bytes() for path in tmp_path.iterdir()} == {b"released"}
