"""Arguments as people type them in a notebook: each works, or says what to do."""

import numpy as np
import pandas as pd
import pytest

import cytosift as cs
from blobs import blob_sample
from cytosift.errors import CytosiftWarning, DataError, GateError, MarkerError, SettingError


def sample(seed, **metadata):
    return blob_sample(seed, rare=30, events=1_000, markers=3, **metadata)


def test_naming_a_frames_columns_in_another_order_does_not_relabel_them():
    frame = pd.DataFrame({"CD3": [1.0], "CD4": [2.0], "CD8": [3.0]})
    assert cs.Sample(frame, ["cd8", "CD3", "CD4"]).events.tolist() == [[3, 1, 2]]
    assert cs.Sample(frame, ["CD8", "CD4"]).events.tolist() == [[3, 2]]
    assert cs.Sample(frame, ["a", "b", "c"]).events.tolist() == [[1, 2, 3]]


def test_calls_in_another_librarys_style_say_what_to_do(tmp_path):
    gated = sample(0)
    model = cs.GateEnsemble(pd.Index(["rare"])).fit([gated])
    model.save(tmp_path / "model")
    assert cs.load(tmp_path / "model").populations == ["rare"]
    with pytest.raises(SettingError, match="Gates go with their events"):
        cs.GateEnsemble().fit(gated.events, gated.gates["rare"])
    with pytest.raises(GateError, match="named '3'"):
        cs.GateEnsemble(3).fit([gated])
    with pytest.raises(DataError, match="no samples"):
        cs.GateEnsemble().fit([])
    with pytest.raises(MarkerError, match="columns have no names"):
        model.predict(gated.events)
    for several in [gated], cs.Cohort([gated]):
        assert model.predict(several).counts.equals(model.predict(gated).counts)


def test_a_mask_in_another_order_goes_by_its_index():
    frame = pd.DataFrame({"CD3": [1.0, 2.0, 3.0]})
    mask = frame["CD3"] > 2
    assert cs.Sample(frame, gates={"a": mask[::-1]}).gates["a"].tolist() == [False, False, True]
    with pytest.raises(GateError, match="other than true and false"):
        cs.Sample(frame, gates={"a": pd.array([True, None, False], dtype="boolean")})


def test_no_column_is_dropped_in_silence_and_labels_are_no_feature():
    gated = sample(0)
    frame = pd.DataFrame(gated.events, columns=gated.markers)
    with pytest.warns(CytosiftWarning, match="not read as channels: donor"):
        read = cs.Sample.from_frame(frame.astype({"m1": object}).assign(donor="001"))
    assert read.markers == gated.markers
    leaky = cs.Sample(frame.assign(label=gated.gates["rare"] * 1), gates=gated.gates)
    assert cs.GateEnsemble().fit(leaky).markers_ == {"rare": ("m0", "m1", "m2")}


def test_bare_arrays_of_different_widths_are_not_matched_by_position():
    gated = sample(0)
    wider = np.hstack([gated.events[:, :1], gated.events])
    model = cs.GateEnsemble().fit(cs.Sample(gated.events, gates=gated.gates))
    assert model.predict(gated.events).masks["rare"].sum() == 30
    with pytest.raises(MarkerError, match="3 and of 4 columns"):
        model.predict(wider)
    with pytest.raises(MarkerError, match="3 and of 4 columns"):
        cs.hellinger_matrix([gated.events, wider])


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_a_missing_value_is_no_group(missing):
    cohort = [sample(0, lab="Yale"), sample(1, lab=missing)]
    with pytest.raises(SettingError, match="'s1' has no value for 'lab'"):
        cs.cross_validate(cs.GateEnsemble(), cohort, by="lab")


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    gated = sample(0)
    cs.GateEnsemble().fit(gated).save("~/model")
    cs.write_clr("~/a.csv", gated.gates)
    cs.write_fcs("~/a.fcs", gated)
    cs.write_populations("~/parts", gated, gated.gates)
    assert cs.load("~/model").populations_ == ["rare"]
    assert [path.name for path in tmp_path.iterdir()] == ["home"]


@pytest.mark.parametrize(
    "call",
    [
        lambda: cs.load(None),
        lambda: cs.Sample(np.ones((2, 2)), markers=2),
        lambda: cs.Sample(np.ones((2, 2)), metadata="Yale"),
        lambda: cs.Cohort.open("a.fcs", group="Ann"),
        lambda: cs.cross_validate(cs.GateEnsemble(), [sample(0), sample(1)], by=["lab"]),
    ],
)
def test_an_argument_of_the_wrong_kind_is_refused(call):
    with pytest.raises(cs.CytosiftError):
        call()
