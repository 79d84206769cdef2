"""`train`, `predict` and `validate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import cytosift as cs
from cytosift.cli import options as o
from cytosift.cli.terminal import counted, exit_on, say, table, working

Gated = Annotated[
    list[Path],
    Argument(
        metavar="COHORT...", readable=False, help="Gated files: a workspace, sheet or folder."
    ),
]
Populations = Annotated[
    list[str] | None,
    Option(
        "--population", "-p", metavar="NAME", help="A gate to learn; by default all. Repeatable."
    ),
]
Parent = Annotated[
    str | None,
    Option(
        metavar="NAME", help="The population that holds the others. By default, the workspace's."
    ),
]
Match = Annotated[
    str | None,
    Option(
        metavar="COLUMN", help="Take a sample's neighbours from those that share its value here."
    ),
]


def train(
    cohort: Gated,
    out: Annotated[Path, Option("--out", "-o", metavar="MODEL", help="The model file to write.")],
    population: Populations = None,
    parent: Parent = None,
    method: o.Method = "default",
    markers: o.Markers = None,
    transform: o.Transform = None,
    match: Match = None,
    seed: o.Seed = 0,
    compensation: o.Compensation = None,
    rename: o.Rename = None,
    dataset: o.Dataset = None,
    group: o.Group = None,
    overwrite: o.Overwrite = False,
    jobs: o.Jobs = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Learn gates from gated files, and save the model."""
    with working(scheduler):
        estimator = _estimator(population, parent, method, markers, transform, match, seed, jobs)
        reading = o.reading(compensation, rename, dataset, group)
        model = cs.run_train(estimator, cohort, out, overwrite=overwrite, **reading)
    rows = [
        (name, model.parents_.get(name, "-"), ", ".join(model.markers_[name]))
        for name in model.populations_
    ]
    say(f"Saved the model as {out}.", *table(["population", "parent", "markers"], rows))


def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model from train or cluster.")],
    inputs: o.Inputs,
    out: o.Out,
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
    """Find a model's populations in new files."""
    with working(scheduler):
        reading = o.reading(compensation, rename, dataset, group)
        result = cs.run_predict(
            model, inputs, out, fcs=fcs, split=split, overwrite=overwrite, n_jobs=jobs, **reading
        )
    say_counts(result, out)
    exit_on(result.failures)


def validate(
    cohort: Gated,
    out: o.Out,
    by: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Leave out together the samples that share a value here."),
    ] = None,
    population: Populations = None,
    parent: Parent = None,
    method: o.Method = "default",
    markers: o.Markers = None,
    transform: o.Transform = None,
    match: Match = None,
    seed: o.Seed = 0,
    compensation: o.Compensation = None,
    rename: o.Rename = None,
    dataset: o.Dataset = None,
    group: o.Group = None,
    overwrite: o.Overwrite = False,
    jobs: o.Jobs = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Score each gated file with a model that has not seen it."""
    with working(scheduler):
        estimator = _estimator(population, parent, method, markers, transform, match, seed, jobs)
        reading = o.reading(compensation, rename, dataset, group)
        check = cs.run_validate(estimator, cohort, out, by=by, overwrite=overwrite, **reading)
    scores = "{precision:.3f}|{recall:.3f}|{f1:.3f}|{f1_low:.3f} to {f1_high:.3f}"
    rows = [
        (row["population"], row["samples"], *scores.format_map(row).split("|"))
        for _, row in check.summary.iterrows()
    ]
    say(*table(["population", "samples", "precision", "recall", "F1", "95% interval"], rows))
    say(f"Each sample's scores are in {out / 'scores.csv'}.")


def say_counts(result: "cs.RunResult", out: Path) -> None:
    counts = result.counts
    done = counts["sample"].nunique()
    summary = f"Counted {counted(counts['population'].nunique(), 'population')}"
    summary += f" in {counted(done, 'sample')}: {out / 'counts.csv'}"
    say(summary + f" ({result.reused:,} done earlier)" * bool(result.reused))
    if "review" in counts and (flagged := counts["sample"][counts["review"] != ""].nunique()):
        say(f"Flagged {counted(flagged, 'sample')} for a look; the review column says why.")
    if result.failures:
        say(f"Skipped {counted(len(result.failures), 'sample')}: {out / 'failures.csv'}")


def _estimator(
    populations: list[str] | None,
    parent: str | None,
    method: str,
    markers: list[str] | None,
    transform: str | None,
    match: str | None,
    seed: int,
    jobs: int | None,
) -> "cs.GateEnsemble":
    return cs.GateEnsemble(
        populations or None,
        method=method,
        markers=o.marker_names(markers),
        transform=transform,
        match=match,
        parent=parent,
        n_jobs=jobs,
        random_state=seed,
    )
