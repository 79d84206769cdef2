"""Damage sound files at random: each must give a result or a CytosiftError, quickly.

The test suite runs a few hundred seeds. For a longer run:
python tests/fuzz_readers.py SECONDS [FILE...]
"""

import copy
import random
import re
import sys
import tempfile
import time
import traceback
import tracemalloc
import warnings
import zipfile
from pathlib import Path

import numpy as np
from lxml import etree

import cytosift as cs
import fcs_files as make
import gate_files as drawn
from cytosift.io.flowjo.writer import workspace_part
from cytosift.io.gatingml.writer import GatingMLPlan
from cytosift.prepare.preparation import Preparation

SECONDS_PER_FILE = 5
BYTES_PER_FILE = 64 << 20
TOKENS = [
    *b"0 -1 1 7 24 64 65 99999999 1e308 1e-320 nan inf 0.5 1,5 4,1 I D A".split(),
    *b'/ // , ; " \\ .. ~ < > & file gate: label Comp- \xff \x00 \xef\xbb\xbf'.split(),
    *(b"", b" ", b"\t", b"\n", b"\r", b"9" * 30, b"9" * 5000),
]
GATING_ML = """
<transformation id="t" boundMin="0.1"><hyperlog T="1000" W="1" M="4" A="0"/></transformation>
<transformation id="l"><flog T="1000" M="4"/></transformation>
<transformation id="r"><fratio A="1" B="0" C="-1"><fcs-dimension name="FL1-A"/>
  <fcs-dimension name="FL2-A"/></fratio></transformation>
<spectrumMatrix id="m" matrix-inverted-already="false">
  <fluorochromes><fcs-dimension name="PE"/></fluorochromes>
  <detectors><fcs-dimension name="FL1-A"/><fcs-dimension name="FL2-A"/></detectors>
  <spectrum><coefficient value="1"/><coefficient value="0.2"/></spectrum></spectrumMatrix>
<RectangleGate id="a"><custom_info>{"name": "T", "gateid": 4}</custom_info>
  <dimension min="0.5" transformation-ref="l"><new-dimension transformation-ref="r"/></dimension>
</RectangleGate>
<QuadrantGate id="q" parent_id="a"><divider id="d" compensation-ref="m" transformation-ref="t">
  <fcs-dimension name="PE"/><value>0.3</value></divider>
  <Quadrant id="b"><position divider_ref="d" location="1"/></Quadrant></QuadrantGate>
<EllipsoidGate id="e"><dimension compensation-ref="FCS"><fcs-dimension name="FL1-A"/></dimension>
  <dimension transformation-ref="t"><fcs-dimension name="FL2-A"/></dimension>
  <mean><coordinate value="9"/><coordinate value="0.5"/></mean><covarianceMatrix>
  <row><entry value="60"/><entry value="1"/></row><row><entry value="1"/><entry value="2"/></row>
  </covarianceMatrix><distanceSquare value="1"/></EllipsoidGate>
<BooleanGate id="n"><or><gateReference ref="e" use-as-complement="true"/><gateReference ref="b"/>
  </or></BooleanGate>
"""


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
    } | gate_files(folder, cohort, gates_of_tube)


def gate_files(folder, cohort, gates_of_tube):
    """Those with every kind of shape and axis, for the tube in `folder`."""
    names = "FL1-A", "FL2-A"
    sides, corners = [*map(make.dimension, names)], [(0, 0), (20, 1), (9, 30)]
    foci = f"<gating:foci>{make.vertices([(1, 2), (3, 4)])}</gating:foci>"
    edge = f"<gating:edge>{make.vertices([(0, 1), (4, 5), (1, 4), (3, 2)])}</gating:edge>"
    arms = make.dimension(names[0], 3) + make.dimension(names[1], high=9)
    polygon = make.shape("Polygon", *sides, make.vertices(corners), inside=0)
    shapes = (
        make.population("e", make.shape("Ellipsoid", *sides, foci, edge))
        + make.population("c", f"<gating:CurlyQuad>{arms}</gating:CurlyQuad>")
        + make.population("m", polygon.replace("events", 'adjustX="2" gateResolution="64" events'))
        + make.boolean("And", "both", "e", "m")
    )
    scales = drawn.axes("biex", 'maxRange="262144" pos="4.5" neg="0" width="-10"', names[:1])
    scales += drawn.axes("logicle", 'T="1000" W="1" M="4" A="0"', names[1:])
    study = make.workspace(folder / "w.wsp", make.tube("file:tube.fcs", 8, shapes, extra=scales))
    rule = '<Criterion keyword="$MODE" function="Contains" value="L"/>'
    with zipfile.ZipFile(folder / "w.acs", "w") as archive:
        for path in study, folder / "tube.fcs":
            archive.writestr(zipfile.ZipInfo(path.name), path.read_bytes(), zipfile.ZIP_DEFLATED)
    log = {"is_x_parameter_log": "true", "is_x_parameter_scaled": "true", "num_events": 3}
    diva = (
        drawn.diva(
            "tube.fcs",
            8,
            [
                drawn.diva_gate(
                    "P",
                    region=drawn.diva_region("POLYGON", corners, *names),
                    x_parameter_scale_value=90,
                    **log,
                ),
                drawn.diva_gate("P/R", region=drawn.diva_region("INTERVAL", corners[:2], *names)),
                drawn.diva_gate("N", "NOT", inputs=["P"]),
            ],
            inverse=np.array([[1, -0.1], [0, 1]]),
        )
        .replace('name="A"', 'name="FL1-A"')
        .replace('name="B"', 'name="FL2-A"')
    )
    sample = cs.Cohort.open(study)[0]
    cs.write_workspace(folder / "ours.wsp", sample, sample.gate_tree.replace("both", inside=False))
    cs.write_gating_ml(folder / "ours.xml", sample)
    return {
        "shapes.wsp": (study.read_bytes(), cohort),
        "template.wspt": (drawn.template({"All": (rule, shapes)}).encode(), gates_of_tube),
        "study.acs": ((folder / "w.acs").read_bytes(), cohort),
        "diva.xml": (diva.encode(), cohort),
        "gates.xml": (drawn.gating_ml(GATING_ML).encode(), gates_of_tube),
        "ours.wsp": ((folder / "ours.wsp").read_bytes(), cohort),
        "ours.xml": ((folder / "ours.xml").read_bytes(), gates_of_tube),
    }


def rearranged(content, rng):
    """Still XML, but with an attribute or an element changed, lost, doubled or moved."""
    root = etree.fromstring(content)
    for _ in range(rng.choice([1, 1, 2, 5])):
        element, other = rng.choices(list(root.iter())[1:] or [root], k=2)
        token, choice = rng.choice(TOKENS[:19]).decode(), rng.randrange(6)
        if choice < 2 and element.attrib:
            element.set(rng.choice(element.keys()), rng.choice([token, *other.values()]))
        elif choice == 2 and element.attrib:
            del element.attrib[rng.choice(element.keys())]
        elif choice < 3:
            element.text = token
        elif choice == 3 and element is not root:
            element.getparent().remove(element)
        else:
            twin = copy.deepcopy(element)
            other.append(twin) if choice == 4 or element is root else element.addnext(twin)
    return etree.tostring(root)


def damaged(content, rng):
    if content.startswith(b"<") and rng.random() < 0.7:
        return rearranged(content, rng)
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
                if sample.gate_tree is not None:
                    workspace_part(sample.header, sample.gate_tree, {})
                    GatingMLPlan(sample.gate_tree, sample.header).text()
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
    name = rng.choice(sys.argv[2:] or list(files))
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
