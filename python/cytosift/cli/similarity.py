"""`compare` and `suggest`, which ask how alike files are."""

from pathlib import Path
from typing import Any

import click
from click import option

import cytosift as cs
from cytosift._util.names import counted
from cytosift.cli import options as o
from cytosift.cli.terminal import exit_on, say, say_report, table, working

_SUGGESTED = ["sample", "events", "represents", "file"]


@click.command
@o.stacked(o.inputs, o.out)
@option("--by", metavar="COLUMN", help="Contrast this column's groups, and not the batches.")
@option("--between", nargs=2, metavar="A B", help="Contrast two samples, or two values of --by.")
@o.stacked(o.preparing, o.report, o.reading, o.running)
def compare(out: Path, scheduler: str | None, **given: Any) -> None:
    """Find how much files differ, their batches, and where they differ.

    INPUT is a file, a folder, a sample sheet or a workspace.
    """
    with working(scheduler):
        result = cs.run_compare(out=out, **o.take(given, *given))
    comparison = result.comparison
    samples, batches = counted(len(comparison.samples), "sample"), comparison.batches.max()
    say(f"Compared {samples}: {out / 'divergences.csv'}")
    say(f"They fall into {batches} batches." if batches > 1 else "They form no clear batches.")
    if rows := [(name, groups, f"{auc:.3f}") for name, auc, groups in comparison.auc.to_numpy()]:
        say(*table(["column", "groups", "AUC"], rows))
    contrasts = [
        (*found.names, f"{found.distance:.3f}", ", ".join(found.markers["marker"][:3]))
        for found in result.differences
    ]
    say(*table(["first", "second", "distance", "leading markers"], contrasts))
    say_report(out)
    exit_on(result.failures)


@click.command
@o.inputs
@option("-n", type=int, metavar="N", help="How many files to suggest; 10 if unset.")
@option(
    "--gated",
    multiple=True,
    metavar="INPUT|NAME",
    help="Gated already; by default the inputs with gates, unless all have. May be repeated.",
)
@o.stacked(o.preparing, o.reading, o.jobs, o.scheduler)
def suggest(scheduler: str | None, **given: Any) -> None:
    """Choose the files to gate by hand, so that every other file has a gated one like it.

    INPUT is a file, a folder, a sample sheet or a workspace.
    """
    with working(scheduler):
        result = cs.run_suggest(**o.take(given, *given))
    say("Gate these, the most useful first:")
    say(*table(_SUGGESTED, result.suggestions[_SUGGESTED].itertuples(index=False)))
    exit_on(result.failures)
