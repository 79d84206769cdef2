"""`inspect`."""

from typing import TYPE_CHECKING, Any

import click

import cytosift as cs
from cytosift._util.names import counted, listing
from cytosift.cli import options as o
from cytosift.cli.terminal import INPUT_FAILED, complain, say, table, working

if TYPE_CHECKING:
    from cytosift.data.header import Header


@click.command
@o.stacked(o.inputs, o.reading)
def inspect(**given: Any) -> None:
    """Show files' events, channels, markers, spillover and gates; or what a model holds."""
    problems: set[str] = set()
    above = None
    with working(progress=False):
        for found in cs.run_inspect(**given):
            if isinstance(found, cs.Failure):
                if found.message not in problems:
                    complain("error", found.message)
                problems.add(found.message)
                continue
            if isinstance(found, cs.ModelContents):
                say(str(found.path), *_model(found), "")
                continue
            channels = _channels(found.header)
            say(found.header.source, *_facts(found))
            say(*(["  channels as above"] if channels == above else channels), *_gates(found), "")
            above = channels
    if problems:
        raise SystemExit(INPUT_FAILED)


def _model(found: "cs.ModelContents") -> list[str]:
    model = found.model
    settings = (f"{key} {value}" for key, value in model.get_params().items() if value is not None)
    lines = [f"  SHA-256: {found.sha256}", f"  settings: {listing(settings)}"]
    if not isinstance(model, cs.GateEnsemble):
        markers = listing(model.preparation_.markers, 1000)
        return [f"  a model of {counted(model.n_clusters_, 'cluster')}, on {markers}", *lines]
    rules = {row["population"]: row["rule"] for row in model.rule_rows()}
    rows = [
        (name, model.parents_.get(name, "-"), rules.get(name) or listing(model.markers_[name]))
        for name in model.populations_
    ]
    samples = model.training_samples_
    return [
        f"  a model of {counted(len(rows), 'population')}",
        *lines,
        f"  trained on {counted(len(samples), 'sample')}: {listing(samples)}",
        *table(["population", "parent", "gate"], rows),
    ]


def _facts(found: "cs.Contents") -> list[str]:
    header = found.header
    facts = [counted(header.n_events, "event"), counted(len(header.channels), "channel")]
    facts += filter(None, map(header.keywords.get, ("$CYT", "$DATE")))
    if found.datasets > 1:
        facts.append(f"one of {found.datasets} data sets (choose with --dataset)")
    matrix = header.compensation or header.spillover
    whose = "given in place of the file's" if matrix != header.spillover else "from the file"
    size = counted(len(matrix.channels), "channel") if matrix else ""
    spillover = f"{size}, {whose}" if matrix and matrix.fingerprint else "none"
    lines = [", ".join(facts), f"spillover: {spillover}"]
    if header.metadata:
        lines.append(", ".join(f"{key}: {value}" for key, value in header.metadata.items()))
    return [f"  {line}" for line in lines]


def _channels(header: "Header") -> list[str]:
    spills = {}
    if matrix := header.compensation or header.spillover:
        for i, row in enumerate(matrix.matrix):
            others = [(row[j], name) for j, name in enumerate(matrix.channels) if j != i and row[j]]
            if others:
                spills[matrix.channels[i]] = "{:.1%} into {}".format(*max(others))
    rows = [
        (channel, marker if marker != channel else "", spills.get(channel, ""))
        for channel, marker in zip(header.channels, header.markers, strict=True)
    ]
    return table(["channel", "marker", "largest spill" if spills else ""], rows)


def _gates(found: "cs.Contents") -> list[str]:
    parents, stored = found.header.parents, found.flowjo_counts
    rows = [
        (
            name,
            found.counts.get(name, "-"),
            "" if stored.get(name) is None else stored[name],
            parents.get(name, ""),
        )
        for name in {**stored, **found.counts}
    ]
    heading = ["population", "events", found.program if stored else "", "parent" if parents else ""]
    return table(heading, rows) if rows else []
