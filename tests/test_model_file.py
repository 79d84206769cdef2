"""The model container: what goes in comes out, and no other bytes get past the reader."""

import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import cytosift as cs
import fuzz_models
import small_study
from blobs import f1
from cytosift._util.writing import atomic_path
from cytosift.errors import ModelError, OutputError
from cytosift.persistence import container as model_file
from cytosift.persistence import models
from cytosift.persistence.container import decode, encode
from stored_models import FOLDER, ringed

STATE = {"markers": ["CD3", "CD4"], "trees": [{"cuts": np.arange(12, dtype="f4").reshape(3, 4)}]}
CONTENT = encode("gating", STATE)

scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)
numeric = arrays.arrays(
    st.sampled_from(["?", "u1", "i4", "i8", "f4", "f8"]),
    arrays.array_shapes(min_dims=0, min_side=0, max_side=3),
)


def nested(leaves):
    return st.recursive(
        leaves,
        lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=3), inner),
        max_leaves=6,
    )


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("models") / "m.cytosift"


def with_header(change):
    """The model's bytes after `change` has edited its safetensors header."""
    end = 8 + int.from_bytes(CONTENT[:8], "little")
    header = json.loads(CONTENT[8:end])
    change(header)
    text = json.dumps(header, separators=(",", ":")).encode()
    return len(text).to_bytes(8, "little") + text + CONTENT[end:]


@given(nested(scalars | numeric | numeric.map(np.transpose)))
def test_any_state_survives(path, value):
    path.write_bytes(encode("gating", {"value": value}))
    np.testing.assert_equal(decode(path)[1:], ("gating", {"value": value}))


def test_every_cut_and_every_changed_byte_is_refused(path):
    cuts = [CONTENT[:end] for end in range(len(CONTENT))]
    changes = [CONTENT[:i] + bytes([b ^ 1]) + CONTENT[i + 1 :] for i, b in enumerate(CONTENT)]
    for content in cuts + changes:
        path.write_bytes(content)
        with pytest.raises(ModelError, match=r"m\.cytosift"):
            decode(path)


@settings(max_examples=10 * settings().max_examples)
@given(st.integers(0, len(CONTENT)), st.integers(0, 12), st.binary(max_size=12))
def test_any_splice_gives_the_model_or_an_error(path, start, length, inserted):
    path.write_bytes(CONTENT[:start] + inserted + CONTENT[start + length :])
    try:
        found = decode(path)[1:]
    except ModelError:
        return
    np.testing.assert_equal(found, ("gating", STATE))


@given(st.sampled_from(["format", "kind", "state", "arrays", "checksum"]), nested(scalars))
def test_a_manifest_of_another_shape_is_refused(path, key, value):
    def change(header):
        manifest = json.loads(header["__metadata__"]["cytosift"])
        header["__metadata__"]["cytosift"] = json.dumps(manifest | {key: [value]})

    path.write_bytes(with_header(change))
    with pytest.raises(ModelError):
        decode(path)


@pytest.mark.parametrize(
    "claim",
    [
        {"shape": [10**9, 4], "data_offsets": [0, 16 * 10**9]},
        {"shape": [2**62, 2**62]},
        {"dtype": "BF16", "shape": [24]},
    ],
)
def test_a_claim_of_more_than_the_file_holds_allocates_nothing(path, claim):
    path.write_bytes(with_header(lambda header: header["0"].update(claim)))
    tracemalloc.start()
    with pytest.raises(ModelError, match="damaged"):
        decode(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000


def test_a_newer_format_says_to_upgrade(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT_VERSION", 99)
        path.write_bytes(encode("gating", STATE))
    with pytest.raises(ModelError, match=r"newer cytosift.*format 99"):
        cs.load(path)


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    for absent in (tmp_path / "none", tmp_path):
        with pytest.raises(ModelError, match=f"{absent.name} cannot be read"):
            cs.load(absent)


def test_only_a_model_is_replaced_and_only_when_asked(tmp_path):
    path, notes = tmp_path / "model", tmp_path / "notes.csv"
    model, other = small_study.model(), cs.load(FOLDER / "format-1-clustering.cytosift")
    model.save(path)
    model.save(path)
    with pytest.raises(OutputError, match="different model"):
        other.save(path)
    assert decode(path).kind == "gating"
    other.save(path, overwrite=True)
    assert decode(path).kind == "clustering"

    notes.write_text("file\na.fcs\n")
    with pytest.raises(OutputError, match="not a model"):
        model.save(notes, overwrite=True)
    assert notes.read_text() == "file\na.fcs\n"


def test_a_state_that_departs_from_its_schema_is_not_written(tmp_path):
    with pytest.raises(ValueError, match="unknown field `extra`"):
        models.write_model(tmp_path / "m", "gating", small_study.model().state() | {"extra": 1})


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    counts = tmp_path / "counts.csv"
    counts.write_text("old")
    with pytest.raises(OutputError, match="No space"), atomic_path(counts) as temporary:
        temporary.write_text("half")
        raise OSError(28, "No space left on device")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("counts.csv", "old")]


@pytest.mark.parametrize("name", ["gating", "gating-paper", "clustering"])
def test_a_stored_model_of_format_1_still_finds_its_cells(name):
    model, sample = cs.load(FOLDER / f"format-1-{name}.cytosift"), small_study.sample(0)
    if name == "clustering":
        np.testing.assert_array_equal(model.predict(sample) == 0, sample.gates["CD4"])
    else:
        np.testing.assert_array_equal(model.predict(sample).masks["Th17"], sample.gates["Th17"])


def test_stored_svms_of_format_1_still_find_their_cells():
    assert f1(cs.load(FOLDER / "format-1-gating-svms.cytosift"), ringed(9), "ring") > 0.85


def test_damaged_and_miswritten_models_load_or_are_refused(path):
    refused = [fuzz_models.loads(seed, path) is None for seed in range(300)]
    assert sum(refused) > 150


@pytest.mark.parametrize(
    ("name", "digest"),
    [
        ("gating", "31d27b2c87ca2d51c5f95cfd80a7f5e3"),
        ("gating-assay", "fa70f0498a3ab541490863e4e117e686"),
        ("gating-paper", "b4e9a72152435dbb4e8db07ad0eda2b1"),
        ("clustering", "77fb2d51c7501799c5fc4b403a51438e"),
    ],
)
def test_output_folders_know_a_model_in_every_version(tmp_path, name, digest):
    cs.load(FOLDER / f"format-1-{name}.cytosift").save(tmp_path / "again")
    assert models.model_digest(cs.load(tmp_path / "again").state()) == digest


def test_a_new_format_keeps_the_output_folders_of_the_last(tmp_path, monkeypatch):
    inputs, path = small_study.write(tmp_path / "new", [0]), tmp_path / "m.cytosift"
    small_study.model().save(path)
    cs.run_predict(path, inputs, tmp_path / "out", report=False)
    formats = models.FORMATS["gating"]
    monkeypatch.setitem(models.FORMATS, "gating", [*formats, formats[-1]._replace(migrate=dict)])
    monkeypatch.setattr(model_file, "FORMAT_VERSION", len(formats) + 1)
    assert cs.run_predict(path, inputs, tmp_path / "out", report=False).reused == 1
