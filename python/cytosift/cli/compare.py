"""`compare`."""

from pathlib import Path
from typing import Any

import click
from click import option

import cytosift as cs
from cytosift._util.names import counted
from cytosift.cli import options as o
from cytosift.cli.results import say_report
from cytosift.cli.terminal import exit_on, say, table, working


@click.command
@o.together(o.inputs, o.out)
@option("--by", metavar="COLUMN", help="Contrast this column's groups, and not the batches.")
@option("--between", nargs=2, metavar="A B", help="Contrast two samples, or two values of --by.")
@o.together(o.preparing, o.report, o.reading, o.running)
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
