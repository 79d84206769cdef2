"""The FCS reader, on generated quirks and on real instruments' files."""

import json
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cytosift as cs
from cytosift.errors import FileError, SettingError
from fcs_files import fcs_bytes, spill, two_datasets
from reference_data import shared

VALUES = np.array([[1, 200], [30, 4], [1000, 60]])
INTEGERS = {"$DATATYPE": "I", "$P1B": 16, "$P2B": 16, "$P1R": 1024, "$P2R": 1024}
WORDS = VALUES.astype("<u2").tobytes()


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "tube.fcs").write_bytes(content)
        return cs.read(tmp_path / "tube.fcs", **options)

    return read


def stored(*types):
    return np.rec.fromarrays(VALUES.T, np.dtype(",".join(types))).tobytes()


def in_three_bytes(order):
    return b"".join(int(value).to_bytes(3, order) for value in VALUES.ravel())


SAME_VALUES = {
    "plain": {},
    "end one too far": {"header_span": lambda a, b: (a, b + 1)},
    "end one short": {"header_span": lambda a, b: (a, b - 1)},
    "header points into text": {"header_span": lambda a, b: (70, b)},
    "header points past the end": {"header_span": lambda a, b: (a + 900, b + 900)},
    "header wins": {"keywords": {"$BEGINDATA": 58, "$ENDDATA": 81}, "data_first": True},
    "zeroed header": {"header_span": lambda a, b: (0, 0)},
    "nines in header": {"header_span": lambda a, b: (99999999, 99999999)},
    "data before text": {"data_first": True},
    "padded keywords": {"edit_text": lambda t: t.replace(b"$TOT/3", b" $tot /  3 ")},
    "no final delimiter": {"edit_text": lambda t: t[:-1]},
    "doubled final delimiter": {"edit_text": lambda t: t + b"/"},
    "form feed delimiter": {"edit_text": lambda t: t.replace(b"/", b"\f")},
    "backslash delimiter": {"edit_text": lambda t: t.replace(b"/", b"\\")},
    "empty values": {"edit_text": lambda t: t.replace(b"$MODE", b"$SRC//$COM//$MODE")},
    "not UTF-8": {"edit_text": lambda t: t + b"CREATOR/CellQuest\xaa/"},
    "supplement is the text": {"keywords": {"$BEGINSTEXT": 64, "$ENDSTEXT": 200}},
    "supplement is binary": {"keywords": {"$BEGINSTEXT": 65, "$ENDSTEXT": 80}, "data_first": True},
    "supplement is absent": {"keywords": {"$BEGINSTEXT": 9000, "$ENDSTEXT": 9900}},
    "no $TOT in FCS 2.0": {"keywords": {"$TOT": None}, "version": "2.0"},
    "big-endian": {"keywords": {"$BYTEORD": "4,3,2,1"}, "data": stored(">f4", ">f4")},
    "short byte order": {"keywords": INTEGERS | {"$BYTEORD": "1,2"}, "data": WORDS},
    "doubles": {
        "keywords": {"$DATATYPE": "D", "$P1B": 64, "$P2B": 64},
        "data": stored("<f8", "<f8"),
    },
    "24 bits": {"keywords": INTEGERS | {"$P1B": 24, "$P2B": 24}, "data": in_three_bytes("little")},
    "24 bits, big-endian": {
        "keywords": INTEGERS | {"$P1B": 24, "$P2B": 24, "$BYTEORD": "4,3,2,1"},
        "data": in_three_bytes("big"),
    },
    "10 bits in words": {"keywords": INTEGERS | {"$P1B": 10, "$P2B": 10}, "data": WORDS},
    "mixed widths": {"keywords": INTEGERS | {"$P1B": 32, "$P2B": 8}, "data": stored("<u4", "u1")},
    "flag bits": {
        "keywords": INTEGERS | {"$P1R": 1001},
        "data": (VALUES | 0x8400).astype("<u2").tobytes(),
    },
    "floats beyond range": {"keywords": {"$P1R": 16}},
    "integer column in FCS 3.2": {
        "keywords": {"$P2DATATYPE": "I"},
        "data": stored("<f4", "<u4"),
        "version": "3.2",
    },
    "zero gain": {"keywords": {"$P2G": 0}},
    "gain on time": {"keywords": {"$P2N": "Time", "$P2G": 0.01}},
    "broken link to more": {"keywords": {"$NEXTDATA": 10**15}},
}


@pytest.mark.filterwarnings("ignore:.*disagree on where")
@pytest.mark.parametrize("quirk", SAME_VALUES)
def test_quirks_of_storage_leave_the_values_alone(read, quirk):
    sample = read(fcs_bytes(VALUES, **SAME_VALUES[quirk]))
    assert_array_equal(sample.events, VALUES.astype(np.float32), strict=True)
    assert sample.channels[0] == "FL1-A"


def test_offsets_that_disagree_are_noted_and_the_one_of_the_right_length_is_used(read):
    content = fcs_bytes(VALUES, header_span=lambda a, b: (a + 8, b + 40)) + bytes(40)
    with pytest.warns(cs.CytosiftWarning, match="disagree on where its events begin"):
        assert_array_equal(read(content).events, VALUES)


@pytest.mark.parametrize("bits", [(9, 9, 9), (10, 16, 3), (1, 21, 12)])
def test_packed_bits(read, tmp_path, bits):
    values = np.random.default_rng(0).integers(0, 2 ** np.array(bits), (70_003, 3))
    text = "".join(
        f"{v:0{b}b}"[::-1] for row in values.tolist() for v, b in zip(row, bits, strict=True)
    )
    data = int(text[::-1], 2).to_bytes(-(-len(text) // 8), "little")
    keywords = {f"$P{j}{k}": v for j, b in enumerate(bits, 1) for k, v in (("B", b), ("R", 2**b))}
    keywords |= {"$DATATYPE": "I", "$BYTEORD": "4,3,2,1"}
    assert_array_equal(read(fcs_bytes(values, keywords=keywords, data=data)).events, values)
    assert cs.Cohort.open(tmp_path / "tube.fcs").headers()[0].n_events == len(values)


def test_log_amplifiers_and_gains_give_scale_values(read):
    for offset, factor in ("0", 1), ("0.1", 0.1):
        keywords = INTEGERS | {"$P1E": f"4,{offset}", "$P1G": 7, "$P2G": 8}
        events = read(fcs_bytes(VALUES, keywords=keywords, data=WORDS)).events
        assert_allclose(events[:, 0], factor * 10 ** (4 * VALUES[:, 0] / 1024), 1e-6)
        assert_allclose(events[:, 1], VALUES[:, 1] / 8)


def test_floats_that_claim_to_be_logarithmic_are_not_decoded(read):
    with pytest.warns(cs.CytosiftWarning, match="FL1-A logarithmic"):
        assert_array_equal(read(fcs_bytes(VALUES, keywords={"$P1E": "4,1"})).events, VALUES)


def test_events_span_several_blocks(read):
    values = np.arange(300_001 * 2).reshape(-1, 2)
    content = fcs_bytes(
        values, keywords={"$BYTEORD": "4,3,2,1"}, data=values.astype(">f4").tobytes()
    )
    assert_array_equal(read(content).events, values)


def test_names(read):
    sample = read(fcs_bytes(VALUES, ["530/30-A", "PE-A"], ["Alexa™ l/d", " "], {"$FIL": "other"}))
    assert (sample.channels, sample.markers) == (["530/30-A", "PE-A"], ["Alexa™ l/d", "PE-A"])
    assert (sample.name, sample.keywords["$FIL"]) == ("tube", "other")


def test_supplemental_keywords_are_read(read):
    size = len(fcs_bytes(VALUES, keywords={"$BEGINSTEXT": "0000", "$ENDSTEXT": "0000"}))
    span = {"$BEGINSTEXT": f"{size:04}", "$ENDSTEXT": f"{size + 16:04}"}
    sample = read(fcs_bytes(VALUES, keywords=span) + b"/$P1S/CD4/$TOT/9/")
    assert (sample.markers[0], len(sample.events)) == ("CD4", 3)


def test_spillover_keywords(read):
    matrix = [[1, 0.2], [0.1, 1]]
    numbered = read(fcs_bytes(VALUES, keywords={"$SPILLOVER": spill([2, 1], matrix)}))
    assert numbered.spillover.channels == ("FL2-A", "FL1-A")
    assert_array_equal(numbered.spillover.matrix, matrix)
    assert_array_equal(numbered.events, VALUES)
    with pytest.warns(cs.CytosiftWarning, match="no full matrix"):
        assert read(fcs_bytes(VALUES, keywords={"SPILL": "2,FL1-A,FL2-A"})).spillover is None


def test_each_data_set_can_be_chosen(read):
    content = two_datasets(VALUES, VALUES[:2] + 1, data_first=True)
    with pytest.warns(cs.CytosiftWarning, match="2 data sets, and the first was read"):
        assert_array_equal(read(content).events, VALUES)
    assert_array_equal(read(content, dataset=1).events, VALUES[:2] + 1)
    with pytest.raises(SettingError, match="no data set 2"):
        read(content, dataset=2)


REFUSED = {
    "is empty": b"",
    "not an FCS file": b"<html>" * 20,
    "ends inside its keywords": fcs_bytes(VALUES)[:100],
    "claims 3 events": fcs_bytes(VALUES)[:-1],
    "claims 99,000,000 events": fcs_bytes(VALUES, keywords={"$TOT": 99_000_000}),
    "limit is 100,000,000": fcs_bytes(VALUES, keywords={"$TOT": 10**12}),
    "limit is 1,000": fcs_bytes(VALUES, keywords={"$PAR": 10**9}),
    "number of events is '-3'": fcs_bytes(VALUES, keywords={"$TOT": -3}),
    "byte order": fcs_bytes(VALUES, keywords={"$BYTEORD": "3,4,1,2"}),
    "data type 'A'": fcs_bytes(VALUES, keywords={"$DATATYPE": "A"}),
    "histograms": fcs_bytes(VALUES, keywords={"$MODE": "U"}),
    "packed": fcs_bytes(VALUES, keywords=INTEGERS | {"$P1B": 10}, data=bytes(4)) + bytes(99),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_bad_files_are_refused_by_name_before_anything_is_allocated(read, cause):
    read(fcs_bytes(VALUES))
    tracemalloc.start()
    with pytest.raises(FileError, match=rf"tube\.fcs.*{cause}"):
        read(REFUSED[cause])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20


def real_datasets():
    files = json.loads(shared("fcs/expected.json").read_text("utf-8"))["files"]
    for name, file in files.items():
        for index, expected in enumerate(file["datasets"]):
            yield shared(f"fcs/{name}"), index, expected


@pytest.mark.filterwarnings("ignore::cytosift.CytosiftWarning")
def test_real_instruments():
    for path, index, expected in real_datasets():
        sample = cs.read(path, dataset=index)
        assert (len(sample.events), sample.channels) == (expected["events"], expected["PnN"])
        names = zip(expected["PnS"], expected["PnN"], strict=True)
        assert sample.markers == [marker or channel for marker, channel in names]
        means = sample.events.mean(axis=0, dtype=np.float64)
        assert_allclose(means, expected["mean_scale"], 1e-6, err_msg=path.name)
        matrix = sample.spillover
        assert (matrix and list(matrix.channels)) == expected["spillover_channels"]


# fcsparser refuses or misreads these; a second data set inherits the first one's gains.
BEYOND_FCSPARSER = {
    ("bd_facscalibur_empty_values.fcs", 0),
    ("coulter_fc500_10bit.lmd", 0),
    ("partec_cyflow.fcs", 0),
    ("coulter_fc500_10bit.lmd", 1),
    ("coulter_gallios.lmd", 1),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("reformat", [False, True])
def test_fcsparser_agrees(tmp_path, reformat):
    fcsparser = pytest.importorskip("fcsparser", reason="fcsparser needs NumPy 1: make fcsparser")
    keywords = INTEGERS | {"$P1E": "4,0", "$P2G": 2, "SPILL": spill([1, 2], [[1, 0.2], [0, 1]])}
    made = tmp_path / "made.fcs"
    made.write_bytes(fcs_bytes(VALUES, None, ["CD4"], keywords, data=WORDS))

    def compare(path, index):
        meta, frame = fcsparser.parse(str(path), data_set=index, reformat_meta=reformat)
        theirs, ours = cs.Sample.from_frame(frame, keywords=meta), cs.read(path, dataset=index)
        assert_allclose(theirs.events, ours.events, 1e-6, err_msg=path.name)
        # Reformatting overwrites $PnS where some are blank or repeated.
        assert theirs.channels == ours.channels and (reformat or theirs.markers == ours.markers)
        assert (theirs.spillover, theirs.raw) == (ours.spillover, True)

    compare(made, 0)
    for path, index, _ in real_datasets():
        if (path.name, index) not in BEYOND_FCSPARSER:
            compare(path, index)
