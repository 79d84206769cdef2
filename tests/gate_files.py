"""Gate files as FlowJo, FACSDiva and writers of Gating-ML lay them out, for tests to vary."""

import numpy as np

import cytosift as cs
from fcs_files import NAMESPACES, tube, workspace, write

EVENTS = np.random.default_rng(0).uniform(1, 1000, (2000, 2)).astype(np.float32)


def axes(kind, parameters, channels="AB"):
    scale = '<transforms:{0} {1}><data-type:parameter data-type:name="{2}"/></transforms:{0}>'
    return "<Transformations>{}</Transformations>".format(
        "".join(scale.format(kind, parameters, name) for name in channels)
    )


def linear(top, channels="AB"):
    return axes("linear", f'transforms:minRange="0" transforms:maxRange="{top}"', channels)


def gated(folder, *populations, events=EVENTS, channels="AB", keywords=None, extra=""):
    """The sample of a workspace with these populations."""
    write(folder / "fcs/a b.fcs", events, list(channels), (), keywords)
    record = tube("file:/C:/Users/x/a%20b.fcs", len(events), *populations, extra=extra)
    return cs.Cohort.open(workspace(folder / "w.wsp", record))[0]


def template(groups, matrices=""):
    """A .wspt file's text. `groups` gives, by name, the criteria and the populations."""
    nodes = "".join(
        f'<GroupNode name="{name}"><Subpopulations>{populations}</Subpopulations>'
        f"<Group><Criteria>{criteria}</Criteria></Group></GroupNode>"
        for name, (criteria, populations) in groups.items()
    )
    return (
        f'<Workspace flowJoVersion="10.8.1" {NAMESPACES}><Matrices>{matrices}</Matrices>'
        f"<Groups>{nodes}</Groups><SampleList/></Workspace>"
    )


def gating_ml(*elements):
    return f"<gating:Gating-ML {NAMESPACES}>{''.join(elements)}</gating:Gating-ML>"


def gml_gate(kind, name, *content, parent=None):
    link = f' gating:parent_id="{parent}"' if parent else ""
    return f'<gating:{kind}Gate gating:id="{name}"{link}>{"".join(content)}</gating:{kind}Gate>'


def gml_boolean(operator, name, *operands, info=""):
    """An operand that starts with ! is complemented."""
    listed = "".join(
        f'<gating:gateReference gating:ref="{operand.lstrip("!")}" '
        f'gating:use-as-complement="{str(operand[0] == "!").lower()}"/>'
        for operand in operands
    )
    return gml_gate("Boolean", name, info, f"<gating:{operator}>{listed}</gating:{operator}>")


def elements(**values):
    return "".join(f"<{tag}>{value}</{tag}>" for tag, value in values.items())


def diva_gate(path, kind="Region", region="", inputs=(), **settings):
    """`path` is below All Events, with slashes."""
    names = ["All Events", *path.split("/")]
    whole, parent = "\\".join(names), "\\".join(names[:-1])
    sources = "".join(elements(input="\\".join(["All Events", *i.split("/")])) for i in inputs)
    return (
        f'<gate fullname="{whole}" type="{kind}_Classifier">'
        f"{elements(name=names[-1], parent=parent, **settings)}{region}{sources}</gate>"
    )


def diva_region(kind, points, x="A", y="B"):
    listed = "".join(f'<point x="{a}" y="{b}"/>' for a, b in points)
    return (
        f'<region type="{kind}_REGION" xparm="{x}" yparm="{y}"><points>{listed}</points></region>'
    )


def diva(file, events, gates=(), sheet=(), inverse=None):
    """An experiment of one tube. `inverse` is the matrix that compensates channels A and B."""
    top = f'<gate fullname="All Events">{elements(name="All Events", num_events=events)}</gate>'
    parameters = "".join(
        f'<parameter name="{name}"><compensation>'
        f"{''.join(elements(compensation_coefficient=value) for value in column)}"
        "</compensation></parameter>"
        for name, column in zip("AB", () if inverse is None else inverse.T, strict=False)
    )
    return (
        '<bdfacs version="6.1"><experiment name="study"><acquisition_worksheets>'
        f'<worksheet_template name="Global"><gates>{top}{"".join(sheet)}</gates>'
        '</worksheet_template></acquisition_worksheets><specimen name="Blood"><tube name="Tube 1">'
        f"{elements(data_filename=file, instrument_settings=parameters)}"
        f"<gates>{top}{''.join(gates)}</gates></tube></specimen></experiment></bdfacs>"
    )
