"""`cluster`."""

from typing import Annotated

from typer import Option

import cytosift as cs
from cytosift.cli import options as o
from cytosift.cli.gating import say_counts
from cytosift.cli.terminal import exit_on, working


def cluster(
    inputs: o.Inputs,
    out: o.Out,
    n_clusters: Annotated[
        int | None, Option(metavar="N", help="Find exactly this many. By default the data decide.")
    ] = None,
    method: o.Method = "default",
    bins: Annotated[int, Option(metavar="N", help="Paper method: steps per marker.")] = 100,
    min_pts: Annotated[int, Option(metavar="N", help="Paper method: bins near a core bin.")] = 10,
    eps: Annotated[
        float | None, Option(metavar="X", help="Paper method: where to cut the reachability plot.")
    ] = None,
    weighted: Annotated[
        bool, Option("--weighted", help="Paper method: let --min-pts count events.")
    ] = False,
    markers: o.Markers = None,
    transform: o.Transform = None,
    seed: o.Seed = 0,
    fcs: o.Fcs = False,
    split: o.Split = False,
    compensation: o.Compensation = None,
    rename: o.Rename = None,
    dataset: o.Dataset = None,
    group: o.Group = None,
    overwrite: o.Overwrite = False,
    jobs: o.Jobs = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Find the populations that files share, without gates."""
    with working(scheduler):
        estimator = cs.Floptics(
            n_clusters,
            method=method,
            bins=bins,
            min_pts=min_pts,
            eps=eps,
            weighted=weighted,
            markers=o.marker_names(markers),
            transform=transform,
            n_jobs=jobs,
            random_state=seed,
        )
        reading = o.reading(compensation, rename, dataset, group)
        result = cs.run_cluster(
            estimator, inputs, out, fcs=fcs, split=split, overwrite=overwrite, **reading
        )
    say_counts(result, out)
    exit_on(result.failures)
