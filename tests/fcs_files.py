"""FCS files and FlowJo workspaces, written byte by byte so that tests can give them any quirk."""

from xml.sax.saxutils import quoteattr

import numpy as np

TEXT_START = 64


def fcs_bytes(
    values,
    channels=None,
    markers=(),
    keywords=None,
    *,
    data=None,
    header_span=None,
    data_first=False,
    edit_text=bytes,
    version="3.1",
):
    """One data set of little-endian floats. `keywords` override its own; None removes one."""
    values = np.asarray(values)
    data = values.astype("<f4").tobytes() if data is None else data
    own = {"$MODE": "L", "$DATATYPE": "F", "$BYTEORD": "1,2,3,4", "$NEXTDATA": 0}
    own |= {"$PAR": values.shape[1], "$TOT": len(values)}
    for j, name in enumerate(channels or [f"FL{j + 1}-A" for j in range(values.shape[1])], 1):
        own |= {f"$P{j}N": name, f"$P{j}B": 32, f"$P{j}E": "0,0", f"$P{j}R": 262144}
    own |= {f"$P{j}S": marker for j, marker in enumerate(markers, 1) if marker}

    def text(begin):
        span = {"$BEGINDATA": f"{begin:012}", "$ENDDATA": f"{begin + len(data) - 1:012}"}
        pairs = ((k, v) for k, v in (span | own | (keywords or {})).items() if v is not None)
        body = "".join(f"{key}/{str(value).replace('/', '//')}/" for key, value in pairs)
        return edit_text(f"/{body}".encode())

    size = len(text(0))
    text_at = TEXT_START + data_first * len(data)
    data_at = TEXT_START + (not data_first) * size
    span = (data_at, data_at + len(data) - 1)
    span = header_span(*span) if header_span else span if span[1] < 10**8 else (0, 0)
    offsets = "".join(f"{n:8}" for n in (text_at, text_at + size - 1, *span, 0, 0))
    header = f"FCS{version}    {offsets}".ljust(TEXT_START).encode()
    return header + (data + text(data_at) if data_first else text(data_at) + data)


def write(path, *args, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(fcs_bytes(*args, **options))
    return path


def two_datasets(first, second, **options):
    size = len(fcs_bytes(first, keywords={"$NEXTDATA": "0" * 9}))
    head = fcs_bytes(first, keywords={"$NEXTDATA": f"{size:09}"})
    return head + fcs_bytes(second, **options)


def spill(channels, matrix):
    return ",".join(map(str, [len(channels), *channels, *np.ravel(matrix)]))


def population(name, shape, *children, count=-1):
    return (
        f'<Population name={quoteattr(name)} count="{count}"><Gate>{shape}</Gate>'
        f"<Subpopulations>{''.join(children)}</Subpopulations></Population>"
    )


def boolean(kind, name, *uses):
    dependents = "".join(f"<Dependent name={quoteattr(path)}/>" for path in uses)
    return f'<{kind}Node name="{name}"><Dependents>{dependents}</Dependents></{kind}Node>'


def dimension(channel, low=None, high=None):
    sides = (f' gating:{k}="{v}"' for k, v in (("min", low), ("max", high)) if v is not None)
    return (
        f"<gating:dimension{''.join(sides)}>"
        f'<data-type:fcs-dimension data-type:name="{channel}"/></gating:dimension>'
    )


def vertices(points):
    coordinate = '<gating:coordinate data-type:value="{}"/>'.format
    return "".join(
        f"<gating:vertex>{coordinate(x)}{coordinate(y)}</gating:vertex>" for x, y in points
    )


def shape(kind, *parts, inside=1):
    return f'<gating:{kind}Gate eventsInside="{inside}">{"".join(parts)}</gating:{kind}Gate>'


def above(channel, low):
    return shape("Rectangle", dimension(channel, low))


def flowjo_matrix(rows, detectors, matrix):
    names = "".join(f'<data-type:parameter data-type:name="{row}"/>' for row in rows)
    cell = '<transforms:coefficient data-type:parameter="{}" transforms:value="{}"/>'.format
    body = "".join(
        f'<transforms:spillover data-type:parameter="{row}">'
        f"{''.join(map(cell, detectors, values))}</transforms:spillover>"
        for row, values in zip(rows, matrix, strict=True)
    )
    return (
        '<transforms:spilloverMatrix prefix="Comp-" suffix="" name="edited">'
        f"<data-type:parameters>{names}</data-type:parameters>{body}</transforms:spilloverMatrix>"
    )


def tube(uri, events, *populations, keywords=None, extra=""):
    """`{id}` is filled in by `workspace`."""
    pairs = "".join(f'<Keyword name="{k}" value="{v}"/>' for k, v in (keywords or {}).items())
    return (
        f'<Sample><DataSet uri="{uri}"/>{extra}<Keywords>{pairs}</Keywords>'
        f'<SampleNode name="Specimen_001.fcs" count="{events}" sampleID="{{id}}">'
        f"<Subpopulations>{''.join(populations)}</Subpopulations></SampleNode></Sample>"
    )


NAMESPACES = " ".join(
    f'xmlns:{prefix}="http://www.isac-net.org/std/Gating-ML/v2.0/{name}"'
    for prefix, name in (
        ("gating", "gating"),
        ("transforms", "transformations"),
        ("data-type", "datatypes"),
    )
)


def workspace(path, *tubes, groups=None):
    member = '<SampleRef sampleID="{}"/>'.format
    nodes = "".join(
        f'<GroupNode name="{name}"><Group><SampleRefs>{"".join(map(member, ids))}</SampleRefs>'
        "</Group></GroupNode>"
        for name, ids in ({"All Samples": range(len(tubes))} | (groups or {})).items()
    )
    samples = "".join(text.replace("{id}", str(i)) for i, text in enumerate(tubes))
    path.write_text(
        f'<Workspace flowJoVersion="10.8.1" {NAMESPACES}><Groups>{nodes}</Groups>'
        f"<SampleList>{samples}</SampleList></Workspace>",
        encoding="utf-8",
    )
    return path
