"""A small cytokine assay with drawn gates, and the two ways in which a person corrects one."""

import json

from lxml import etree

import cytosift as cs
from cytosift.gates import Rectangle

EVENTS = 6000
GATE = "CD3/CD4/IFNg+"
OPTIONS = {"together": "donor", "control": "stimulation=control", "combine": "IFNg,IL2"}
GATING = "{http://www.isac-net.org/std/Gating-ML/v2.0/gating}"


def write(folder, donors=3):
    """Returns the sheet and a saved model. Two of the first donor's tubes trained it."""
    study = cs.datasets.write_cytokine_study(folder, donors, EVENTS)
    cs.run_train(cs.GateEnsemble(), study.training, folder / "model.cytosift")
    return study.new, folder / "model.cytosift"


def gate_named(tree, ending):
    (gate,) = (gate for gate in tree.values() if "/".join(gate.path).endswith(ending))
    return gate


def save_from_page(path, sample, gate, low):
    """As gates.html saves a range whose lower edge was dragged to `low`. Returns its shape."""
    (axis,) = gate.dimensions
    transform = {"kind": "linear"}
    axes = [
        {"marker": axis.marker, "detector": axis.detector, "compensation": "file"}
        | {"transform": transform, "open_ended": True, "factor": 1}
    ]
    shape = {"type": "rectangle", "bounds": [[low, None]]}
    gates = [{"name": gate.name, "path": gate.path, "axes": axes, "shape": shape}]
    saved = {"sample": sample.name, "events": len(sample.events), "file": str(sample.path)}
    content = {"format": "cytosift corrections", "version": 1}
    path.write_text(json.dumps(content | {"samples": [saved | {"gates": gates}]}))
    return Rectangle(((low, float("inf")),))


def edit_workspace(path, sample, gate, change):
    """Call `change` on one population's element, and save the workspace in its place."""
    root = etree.parse(path)
    steps = "".join(f"/Subpopulations/Population[@name='{name}']" for name in gate.path)
    (population,) = root.xpath(f"//SampleNode[@name='{sample}.fcs']{steps}")
    change(population)
    root.write(path)


def edited_workspace(sheet, model, out):
    """Predict into `out`, and move one donor's CD4 gate in the workspace there."""
    cs.run_predict(model, sheet, out, report=False, **OPTIONS)
    gate = gate_named(cs.Cohort.open(out / "workspace.wsp")["D02_SEB"].gate_tree, "CD3/CD4")
    edit_workspace(out / "workspace.wsp", "D02_SEB", gate, shift_first_axis(3))
    return out / "workspace.wsp"


def shift_first_axis(factor):
    """A change that multiplies a polygon's or a range's coordinates on its first axis."""

    def change(population):
        shape = population.find("Gate")[0]
        for element in [v[0] for v in shape.iter(f"{GATING}vertex")] or shape[:1]:
            for key, value in element.attrib.items():
                element.set(key, repr(float(value) * factor))

    return change
