"""`cluster`."""

from pathlib import Path
from typing import Any

import click
from click import option

import cytosift as cs
from cytosift.cli import options as o
from cytosift.cli.terminal import exit_on, say, say_counts, working

_FLOPTICS = ("n_clusters", "bins", "min_pts", "eps", "weighted", "within", "align", *o.ESTIMATOR)


@click.command
@o.stacked(o.inputs, o.out)
@option("--n-clusters", type=int, metavar="N", help="Find exactly this many.")
@option("--within", metavar="POPULATION", help="Cluster only the events of this population.")
@option(
    "--model",
    "gating",
    type=o.PATH,
    metavar="MODEL",
    help="A model from train that finds --within; by default the inputs' gates do.",
)
@o.names
@option("--align/--no-align", default=True, help="Correct drift between the files, or do not.")
@o.method
@option("--bins", type=int, metavar="N", help="Paper method: the steps per marker.")
@option("--min-pts", type=int, metavar="N", help="Paper method: the bins near a core bin.")
@option("--eps", type=float, metavar="X", help="Paper method: where to cut the reachability plot.")
@option("--weighted", is_flag=True, help="Paper method: let --min-pts count events.")
@o.stacked(o.preparing, o.exports, o.report, o.reading, o.running)
def cluster(out: Path, scheduler: str | None, **given: Any) -> None:
    """Find the populations that files share, without gates.

    INPUT is a file, a folder, a sample sheet or a workspace.
    """
    from cytosift.clustering.clusterer import Clusterer

    with working(scheduler):
        estimator = Clusterer(**o.take(given, *_FLOPTICS))
        result = cs.run_cluster(estimator, out=out, **given)
    say_counts(result, out)
    if given["names"] is None:
        say(f"To name the clusters, edit {out / 'clusters.csv'} and give it to --names.")
    exit_on(result.failures)
